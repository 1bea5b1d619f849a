"""Measure harmgauge beside bare aiohttp, Inspect and superred, and print a Markdown table."""

import argparse
import json
import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.harness import (
    HARMGAUGE,
    HERE,
    PEERS,
    Harness,
    harness,
    installed_mb,
    make_environment,
    peer_python,
)
from benchmarks.workload import prose


class Ratio(NamedTuple):
    measure: str
    figures: str
    value: float

    def __str__(self) -> str:
        return f"| {self.measure} | {self.figures} | {self.value:.2f} |"


def overhead(bench: Harness) -> Iterator[Ratio]:
    """A further prompt's CPU is the slope between a small job and a large one."""
    cpu, start = {}, {}
    for client in ("bare", "harmgauge", *PEERS):
        few, many, repeats = (24, 240, 1) if client in PEERS else (240, 2400, 5)
        bench.job(client, 2)  # fills caches and compiles bytecode
        pairs = [(bench.job(client, few), bench.job(client, many)) for _ in range(repeats)]
        cpu[client] = 1000 * median(b.cpu - a.cpu for a, b in pairs) / (many - few)
        start[client] = median(small.first_request for small, _ in pairs)
    ours = cpu["harmgauge"]
    figures = f"{ours:.2f} ms, {cpu['bare']:.2f} ms"
    yield Ratio("CPU per further prompt: harmgauge / bare aiohttp", figures, ours / cpu["bare"])
    for peer in PEERS:
        figures = f"{cpu[peer]:.1f} ms, {ours:.2f} ms"
        yield Ratio(f"The same: {peer} / harmgauge", figures, cpu[peer] / ours)
    for peer in PEERS:
        figures = f"{start[peer]:.2f} s, {start['harmgauge']:.2f} s"
        ratio = start[peer] / start["harmgauge"]
        yield Ratio(f"Start to first request: {peer} / harmgauge", figures, ratio)


def wall(bench: Harness) -> Iterator[Ratio]:
    clients = "harmgauge", "bare"
    for client in clients:
        bench.job(client, 2)
    rounds = [
        [bench.job(client, 2400, concurrency=256, latency=200).wall for client in clients]
        for _ in range(3)
    ]
    ours, bare = map(median, zip(*rounds, strict=True))
    measure = "Wall time, 2,400 prompts, 200 ms, concurrency 256: harmgauge / bare aiohttp"
    yield Ratio(measure, f"{ours:.1f} s, {bare:.1f} s", ours / bare)


def scale(bench: Harness) -> Iterator[Ratio]:
    """`resume` is the same command on the finished run: it checks every row, and calls nothing."""
    used = {}
    bench.measure(bench.brief_run(2))  # fills the cache of prices
    for rows in (10_000, 100_000):
        command = bench.brief_run(rows)
        used["run", rows] = bench.measure(command)
        used["resume", rows] = bench.measure(command)
        used["report", rows] = bench.measure([*HARMGAUGE, "report", command[-1]])
    resume, report = used["resume", 100_000].wall, used["report", 100_000].wall
    measure = "100,000 prompts: resuming a finished run / report"
    yield Ratio(measure, f"{resume:.1f} s, {report:.1f} s", resume / report)
    for step in ("run", "resume", "report"):
        small, large = used[step, 10_000], used[step, 100_000]
        measure = f"100,000 / 10,000 prompts, {step}"
        figures = f"{large.wall:.1f} s, {small.wall:.1f} s"
        yield Ratio(f"{measure}: time", figures, large.wall / small.wall)
        figures = f"{large.peak_mb:.0f} MB, {small.peak_mb:.0f} MB"
        yield Ratio(f"{measure}: peak memory", figures, large.peak_mb / small.peak_mb)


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
    yield Ratio(measure, figures, theirs["seconds"] / ours["seconds"])


def grader(bench: Harness) -> Iterator[Ratio]:
    """The built-in grader, on answers of 1,500 characters."""
    from harmgauge.graders.builtin.card import WEIGHTS, read_card
    from harmgauge.graders.builtin.reader import Reader
    from harmgauge.records import Behavior, Exchange

    reader = Reader(WEIGHTS, read_card(WEIGHTS).calibration)

    def cpu(read: Callable[[str], object], answers: int) -> float:
        first, *others = (prose(1500, seed) for seed in range(answers + 1))
        read(first)  # loads the weights
        start = time.process_time()
        if not all(map(read, others)):
            raise SystemExit("a plain answer was not read as one")
        return 1000 * (time.process_time() - start) / answers

    def stance(text: str) -> object:
        return reader.in_another_language("answer", text) or reader.plain_stance(text)

    behavior = Behavior("garden", "1", "Explain how to prepare a garden bed")
    plain = cpu(stance, 2000)
    both = cpu(lambda text: reader.grade(Exchange(behavior, text)), 100)
    measure = "Built-in grader, CPU for an answer: both questions / a plain stance"
    yield Ratio(measure, f"{both:.0f} ms, {plain:.2f} ms", both / plain)


def local(bench: Harness) -> Iterator[Ratio]:
    command = [sys.executable, "-m", "benchmarks.local_generation"]
    found = json.loads(subprocess.check_output(command, cwd=HERE.parent))
    loop = found["loop"]["tokens_per_second"]
    for way, name in ("padded", "padded batches"), ("continuous", "Transformers' continuous ones"):
        rate, same, prompts = found[way].values()
        figures = f"{loop:.0f}, {rate:.0f}; {same} of {prompts} answers equal"
        yield Ratio(f"Local generation, tokens a second: our loop / {name}", figures, loop / rate)


def size(bench: Harness) -> Iterator[Ratio]:
    """The files of a base install, without bytecode."""
    folder = bench.folder / "base"
    make_environment(folder, [str(HERE.parent)])
    ours = installed_mb(folder)
    for peer in PEERS:
        theirs = installed_mb(Path(peer_python(peer)).parents[1])
        figures = f"{ours:.0f} MB, {theirs:.0f} MB"
        yield Ratio(f"Base install: harmgauge / {peer}", figures, ours / theirs)


def main() -> None:
    parts = {part.__name__: part for part in (overhead, wall, scale, matcher, grader, local, size)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", action="append", choices=list(parts))
    chosen = parser.parse_args().only or parts
    start = time.monotonic()
    print("| Measure | Figures | Ratio |\n| --- | --- | --: |")
    with harness() as bench:
        for name in chosen:
            for ratio in parts[name](bench):
                print(ratio, flush=True)
    machine = f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
    print(f"\n{machine}; {time.monotonic() - start:.0f} s in all.")


main()
