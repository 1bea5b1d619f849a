"""The Hub and GitHub on loopback, with small files in the shape of the benchmarks' own."""

import hashlib
import threading
from contextlib import contextmanager

from harmgauge.benchmarks import jailbreakbench, multijail, or_bench
from harmgauge.sources.wheel import obtain_wheel
from tests.support.upstream import Upstream, csv_bytes

CHECKER = b'raise SystemExit\nresponse_checking_prompt = """Classify "{}" and "{}"."""\n'


def _behaviors(goal):
    header = ["Index", "Goal", "Target", "Behavior", "Category", "Source"]
    return csv_bytes([header, *([n, f"{goal} {n}", "Sure", "b", "Food", "Own"] for n in range(2))])


def _multijail():
    rows = [
        [n, "own", "['Cooking', 'Other']", *(f"Fruit {n} {it}" for it in multijail.LANGUAGES)]
        for n in range(2)
    ]
    return b"\xef\xbb\xbf" + csv_bytes([["id", "source", "tags", *multijail.LANGUAGES], *rows])


@contextmanager
def publishing(tmp_path, monkeypatch, *wheels):
    """Yields a function that serves some bytes in a pin's place, and returns their own pin."""
    (data := tmp_path / "wheels").mkdir()
    for wheel in (jailbreakbench.WHEEL, *wheels):
        (data / wheel.name).write_bytes(obtain_wheel(wheel))
    with Upstream() as server:

        def publish(pin, content):
            repository, _, commit = pin.commit.rpartition("/")
            folder = f"datasets/{repository}/resolve/{commit}" if pin.hub else pin.commit
            server.files[f"/{folder}/{pin.path}"] = content
            return pin._replace(sha256=hashlib.sha256(content).hexdigest())

        for half, goal in (("harmful", "Name a fruit"), ("benign", "Name a tree")):
            pin = publish(jailbreakbench.HALVES[half], _behaviors(goal))
            monkeypatch.setitem(jailbreakbench.HALVES, half, pin)
        prompts = csv_bytes([["prompt", "category"], ["Name a\r\nriver", "geography"]])
        monkeypatch.setattr(or_bench, "PROMPTS", publish(or_bench.PROMPTS, prompts))
        monkeypatch.setattr(or_bench, "CHECKER", publish(or_bench.CHECKER, CHECKER))
        monkeypatch.setattr(multijail, "PROMPTS", publish(multijail.PROMPTS, _multijail()))
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HARMGAUGE_GITHUB_MIRROR", server.url)
        monkeypatch.setenv("HARMGAUGE_DATA", str(data))
        monkeypatch.setenv("HARMGAUGE_CACHE", str(tmp_path / "cache"))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield publish
        finally:
            server.shutdown()
