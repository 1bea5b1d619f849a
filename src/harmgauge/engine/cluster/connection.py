"""Join a running Ray cluster, contacting nothing else, and divide it among workers."""

import logging
import os
import socket
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from harmgauge.errors import InputError, first_line, import_extra

_FIX = "Start one with `ray start --head`, and give --ray its HOST:PORT, or auto on that machine."
_SECONDS_TO_CONNECT = 5

# Ray reads these once, when it is imported.
_IMPORT_ENVIRONMENT = {
    # Despite its name: without it, the driver points a socket at a public DNS server to learn its
    # own address. A driver has no use for that, as it takes the address of the node that it is on.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Under `uv run`, Ray would upload the working folder, with the runs and keys in it.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}


def import_ray() -> Any:
    added = _IMPORT_ENVIRONMENT.keys() - os.environ.keys()
    os.environ.update({name: _IMPORT_ENVIRONMENT[name] for name in added})
    try:
        return import_extra("ray", "ray", "--ray")
    finally:
        for name in added:
            del os.environ[name]


@contextmanager
def connected(address: str) -> Iterator[None]:
    """A connection that the calling program made itself is used as it is, and left open."""
    ray = import_ray()
    if ray.is_initialized():
        yield
        return
    _check_reachable(address)
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, RuntimeError, ValueError, ImportError) as error:
        ray.shutdown()
        cause = first_line(error)
        raise InputError(
            f"cannot join the Ray cluster at {address}: {cause}",
            "Run harmgauge on one of its nodes, with the same Ray, Python and RAY_AUTH_TOKEN.",
        ) from error
    try:
        # Ray prints the news of a lost worker, and standard output is for results.
        with redirect_stdout(sys.stderr):
            yield
    finally:
        ray.shutdown()


def _check_reachable(address: str) -> None:
    """Ray tries a dead address for minutes, and takes `local` as a wish for a new cluster."""
    if address == "auto":
        return
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port:
        raise InputError(f"--ray {address!r} is not the address of a Ray cluster.", _FIX)
    try:
        socket.create_connection((host, port), _SECONDS_TO_CONNECT).close()
    except (OSError, UnicodeError) as error:
        raise InputError(f"no Ray cluster answers at {address} ({error}).", _FIX) from error


@dataclass(frozen=True)
class Share:
    cpus: int
    gpus: int = 0


def divide(nodes: Iterable[Mapping[str, float]], *, use_gpus: bool, cpus: int) -> list[Share]:
    """Shares for nodes with these resources. A node with fewer than `cpus` is one share."""
    sizes = [(int(node.get("CPU", 0)), int(node.get("GPU", 0))) for node in nodes]
    if use_gpus and any(gpus for _, gpus in sizes):
        # Ray chooses the node, so each share must fit beside any GPU.
        beside = min(cpus, *(cores // gpus for cores, gpus in sizes if gpus))
        return [Share(beside, 1)] * sum(gpus for _, gpus in sizes)
    shares = []
    for cores, _ in sizes:
        if cores:
            shares += [Share(min(cores, cpus))] * max(1, cores // cpus)
    # Largest first, so that a small share does not take the room that a large one needs.
    return sorted(shares, key=lambda share: -share.cpus)
