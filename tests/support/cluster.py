"""A Ray head and a worker node on loopback, with one CPU each, that contact nothing else."""

import asyncio
import contextlib
import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest

from harmgauge.errors import InputError


class Nodes(NamedTuple):
    address: str
    process: psutil.Process

    def workers(self):
        """The processes of harmgauge's actors."""
        found = []
        for child in self.process.children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if " ".join(child.cmdline()).startswith("ray::Worker"):
                    found.append(child)
        return found


@contextlib.contextmanager
def loopback_cluster():
    # Not under pytest's tmp_path, which is too long for the sockets that Ray puts here.
    with tempfile.TemporaryDirectory() as home, pytest.MonkeyPatch.context() as patch:
        # Without this file, the head asks the clouds' metadata addresses which cloud it is in,
        # even when usage statistics and the dashboard are off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}", encoding="utf-8")
        patch.setenv("RAY_TMPDIR", home)
        patch.setenv("RAY_AUTH_MODE", "token")
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        # With statistics off, the head still reports that they are off, unless it has no URL.
        patch.setenv("RAY_USAGE_STATS_REPORT_URL", "off")
        root = str(Path(__file__).parents[2])
        environment = os.environ | {
            "HOME": home,
            "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
            "PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), root])),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # use 127.0.0.1, and probe for no other
            "RAY_memory_monitor_refresh_ms": "0",
            "RAY_worker_niceness": "0",  # or other test processes would starve the workers
            "RAY_enable_metrics_collection": "0",
        }
        command = [sys.executable, "-m", __name__]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
        with subprocess.Popen(command, env=environment, cwd=home, **pipes) as nodes:
            address = nodes.stdout.readline().strip()
            assert address.startswith("127.0.0.1:"), "the Ray cluster did not start"
            yield Nodes(address, psutil.Process(nodes.pid))


class Probe:
    """Stands in for a model on a worker."""

    async def pid(self):
        await asyncio.sleep(0.1)
        return os.getpid()

    async def crash(self, marker=None):
        """End the worker's process: every time, or only if the marker is not yet there."""
        if marker and marker.exists():
            return "survived"
        if marker:
            marker.touch()
        os._exit(1)

    async def refuse(self):
        raise InputError("no tea.\nMake some.")


def _serve_until_input_ends():
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "include_log_monitor": False}
    head = node | {"include_dashboard": False, "no_monitor": True}
    cluster = Cluster(initialize_head=True, head_node_args=head, enable_token_auth=True)
    try:
        cluster.add_node(**node)
        print(cluster.address, flush=True)
        sys.stdin.read()
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    _serve_until_input_ends()
