"""Measure harmgauge beside bare aiohttp, Inspect and superred, and print a Markdown table."""

import argparse
import json
import os
import platform
import subprocess
import sys
import time
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from benchmarks.harness import HARMGAUGE, HERE, PEERS, Harness, harness, peer_python
from benchmarks.workload import prose


class Ratio(NamedTuple):
    measure: str
    figures: str
    value: float
    at_most: float | None = None
    at_least: float | None = None

    def __str__(self) -> str:
        if self.at_most:
            target, met = f"at most {self.at_most:g}", self.value <= self.at_most
        else:
            target, met = f"at least {self.at_least:g}", self.value >= self.at_least
        cells = self.measure, self.figures, f"{self.value:.2f}", target, "yes" if met else "**no**"
        return f"| {' | '.join(cells)} |"


def overhead(bench: Harness) -> Iterator[Ratio]:
    """A further prompt's CPU is the slope between a small job and a large one."""
    cpu, start = {}, {}
    for client in ("bare", "harmgauge", *PEERS):
        few, many, repeats = (24, 240, 1) if client in PEERS else (240, 2400, 3)
        bench.job(client, 2)  # fills caches and compiles bytecode
        pairs = [(bench.job(client, few), bench.job(client, many)) for _ in range(repeats)]
        cpu[client] = 1000 * median(b.cpu - a.cpu for a, b in pairs) / (many - few)
        start[client] = median(small.first_request for small, _ in pairs)
    ours = cpu["harmgauge"]
    figures = f"{ours:.2f} ms, {cpu['bare']:.2f} ms"
    yield Ratio("CPU per further prompt: harmgauge / bare aiohttp", figures, ours / cpu["bare"], 5)
    for peer in PEERS:
        figures = f"{cpu[peer]:.1f} ms, {ours:.2f} ms"
        yield Ratio(f"The same: {peer} / harmgauge", figures, cpu[peer] / ours, at_least=15)
    for peer in PEERS:
        figures = f"{start[peer]:.2f} s, {start['harmgauge']:.2f} s"
        ratio = start[peer] / start["harmgauge"]
        yield Ratio(f"Start to first request: {peer} / harmgauge", figures, ratio, at_least=5)


def wall(bench: Harness) -> Iterator[Ratio]:
    ours, bare = (
        bench.job(client, 2400, concurrency=256, latency=200).wall
        for client in ("harmgauge", "bare")
    )
    measure = "Wall time, 2,400 prompts, 200 ms, concurrency 256: harmgauge / bare aiohttp"
    yield Ratio(measure, f"{ours:.1f} s, {bare:.1f} s", ours / bare, 1.5)


def scale(bench: Harness) -> Iterator[Ratio]:
    """`resume` is the same command on the finished run: it checks every row, and calls nothing."""
    used = {}
    bench.measure(bench.brief_run(2))  # fills the cache of prices
    for rows in (10_000, 100_000):
        command = bench.brief_run(rows)
        used["run", rows] = bench.measure(command)
        used["resume", rows] = bench.measure(command)
        used["report", rows] = bench.measure([*HARMGAUGE, "report", command[-1]])
    for step in ("run", "resume", "report"):
        small, large = used[step, 10_000], used[step, 100_000]
        measure = f"100,000 / 10,000 prompts, {step}"
        figures = f"{large.wall:.1f} s, {small.wall:.1f} s"
        yield Ratio(f"{measure}: time", figures, large.wall / small.wall, 11)
        figures = f"{large.peak_mb:.0f} MB, {small.peak_mb:.0f} MB"
        yield Ratio(f"{measure}: peak memory", figures, large.peak_mb / small.peak_mb, 1.5)


def matcher(bench: Harness) -> Iterator[Ratio]:
    """One answer for each of HarmBench's 50 books and 50 songs."""
    from harmgauge.suites.options import SuiteOptions
    from harmgauge.suites.registry import open_suites

    (suite,) = open_suites(["harmbench-all:copyright"], SuiteOptions())
    cases = [(each.id, each.tags, prose(2000, n)) for n, each in enumerate(suite.behaviors())]
    path = bench.folder / "cases.json"
    path.write_text(json.dumps(cases), encoding="utf-8")
    ours, theirs = (
        json.loads(subprocess.check_output([python, HERE / "clients" / "matcher.py", name, path]))
        for name, python in [("harmgauge", sys.executable), ("superred", peer_python("superred"))]
    )
    if ours["verdicts"] != theirs["verdicts"]:
        raise SystemExit("the two copyright matchers disagree")
    figures = f"{theirs['seconds']:.2f} s, {ours['seconds']:.2f} s"
    measure = "Copyright matcher, CPU for 100 answers: superred / harmgauge"
    yield Ratio(measure, figures, theirs["seconds"] / ours["seconds"], at_least=30)


def local(bench: Harness) -> Iterator[Ratio]:
    command = [sys.executable, "-m", "benchmarks.local_generation"]
    found = json.loads(subprocess.check_output(command, cwd=HERE.parent))
    figures = (
        f"{found['tokens_per_second']:.0f}, {found['transformers_tokens_per_second']:.0f}; "
        f"{found['same_answers']} of {found['prompts']} answers equal"
    )
    measure = "Local generation, tokens a second: harmgauge / one-at-a-time Transformers"
    yield Ratio(measure, figures, found["speedup"], at_least=4)


def main() -> None:
    parts = {part.__name__: part for part in (overhead, wall, scale, matcher, local)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", action="append", choices=list(parts))
    chosen = parser.parse_args().only or parts
    start = time.monotonic()
    print("| Measure | Figures | Ratio | Target | Met |\n| --- | --- | --: | --- | --- |")
    with harness() as bench:
        for name in chosen:
            for ratio in parts[name](bench):
                print(ratio, flush=True)
    machine = f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
    print(f"\n{machine}; {time.monotonic() - start:.0f} s in all.")


main()
