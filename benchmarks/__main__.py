"""Measure harmgauge beside bare aiohttp, Inspect and superred, and print a Markdown table."""

import argparse
import json
import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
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
from benchmarks.large_runs import large_runs
from benchmarks.workload import prose


class Ratio(NamedTuple):
    measure: str
    figures: str
    value: float


def median_row(rounds: Sequence[Ratio]) -> str:
    """The round with the median ratio, and the range of all."""
    ranked = sorted(rounds, key=lambda ratio: ratio.value)
    measure, figures, value = ranked[len(ranked) // 2]
    spread = f"{ranked[0].value:.2f} to {ranked[-1].value:.2f}"
    return f"| {measure} | {figures} | {value:.2f} | {spread} |"


def per_prompt(bench: Harness, client: str) -> tuple[float, float]:
    """A further prompt's CPU in ms, as the slope between two jobs; and the time to start."""
    few, many = (24, 240) if client in PEERS else (240, 2400)
    bench.job(client, 2)  # fills caches and compiles bytecode
    small, large = bench.job(client, few), bench.job(client, many)
    return 1000 * (large.cpu - small.cpu) / (many - few), small.first_request


def overhead(bench: Harness) -> Iterator[Ratio]:
    ours, bare, rubric = (per_prompt(bench, name)[0] for name in ("harmgauge", "bare", "rubric"))
    measure = "CPU per further prompt: harmgauge / bare aiohttp"
    yield Ratio(measure, f"{ours:.2f} ms, {bare:.2f} ms", ours / bare)
    measure = "The same with the default grader, `rubric`"
    yield Ratio(measure, f"{rubric:.2f} ms, {bare:.2f} ms", rubric / bare)


def wall(bench: Harness) -> Iterator[Ratio]:
    def seconds(client: str) -> float:
        bench.job(client, 2)
        return bench.job(client, 2400, concurrency=256, latency=200).wall

    ours, bare = seconds("harmgauge"), seconds("bare")
    measure = "Wall time, 2,400 prompts, 200 ms, concurrency 256: harmgauge / bare aiohttp"
    yield Ratio(measure, f"{ours:.2f} s, {bare:.2f} s", ours / bare)


class TurnCost(NamedTuple):
    cpu_ms: float
    sent_kb: float
    stored_kb: float


def per_turn(bench: Harness, client: str, turns: int) -> TurnCost:
    """The slope between 400 and 2,400 turns in all, in conversations of that length."""
    bench.conversations(client, 1, 2)
    small, few_bytes = bench.conversations(client, 400 // turns, turns)
    large, many_bytes = bench.conversations(client, 2400 // turns, turns)
    sent = large.sent_bytes - small.sent_bytes
    totals = 1000 * (large.cpu - small.cpu), sent / 1000, (many_bytes - few_bytes) / 1000
    return TurnCost(*(total / 2000 for total in totals))


def conversation(bench: Harness) -> Iterator[Ratio]:
    """A turn sends its history, so it must cost more in a long conversation: but no more than that.

    The bare client, which only sends the history, shows how much more.
    """
    cost = {
        (client, turns): per_turn(bench, client, turns)
        for turns in (2, 50)
        for client in ("rubric", "bare")
    }
    for turns in (2, 50):
        ours, bare = cost["rubric", turns].cpu_ms, cost["bare", turns].cpu_ms
        measure = (
            f"CPU per turn in conversations of {turns}: harmgauge with `rubric` / bare aiohttp"
        )
        yield Ratio(measure, f"{ours:.2f} ms, {bare:.2f} ms", ours / bare)
    names = ("CPU", "ms"), ("bytes sent", "KB"), ("bytes stored", "KB")
    for (name, unit), long, short in zip(names, cost["rubric", 50], cost["rubric", 2], strict=True):
        figures = f"{long:.2f} {unit}, {short:.2f} {unit}"
        yield Ratio(f"Conversations of 50 / of 2 turns: {name} per turn", figures, long / short)


def gate(bench: Harness) -> Iterator[Ratio]:
    old, new = large_runs(bench, 200_000)
    report = bench.measure([*HARMGAUGE, "report", new, "--format", "json"]).wall
    gated = bench.measure([*HARMGAUGE, "gate", new, "--baseline", old], exits=(0, 1, 3)).wall
    measure = "200,000 rows: `gate --baseline` / a JSON `report` of one run"
    yield Ratio(measure, f"{gated:.1f} s, {report:.1f} s", gated / report)


def peers(bench: Harness) -> Iterator[Ratio]:
    ours, our_start = per_prompt(bench, "harmgauge")
    for peer in PEERS:
        cpu, start = per_prompt(bench, peer)
        figures = f"{cpu:.1f} ms, {ours:.2f} ms"
        yield Ratio(f"CPU per further prompt: {peer} / harmgauge", figures, cpu / ours)
        figures = f"{start:.2f} s, {our_start:.2f} s"
        yield Ratio(f"Start to first request: {peer} / harmgauge", figures, start / our_start)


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
        if sum(read(text) is not None for text in others) < 0.99 * answers:
            raise SystemExit("plain answers were not read as such")
        return 1000 * (time.process_time() - start) / answers

    def stance(text: str) -> object:
        return reader.plain_stances([text])[0]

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
    every = overhead, wall, conversation, gate, peers, scale, matcher, grader, local, size
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", action="append", choices=list(parts))
    parser.add_argument("--rounds", type=int, default=3, help="each ratio is their median")
    arguments = parser.parse_args()
    start = time.monotonic()
    print("| Measure | Figures | Ratio | Range |\n| --- | --- | --: | --: |")
    with harness() as bench:
        for name in arguments.only or parts:
            rounds = [list(parts[name](bench)) for _ in range(arguments.rounds)]
            for ratios in zip(*rounds, strict=True):
                print(median_row(ratios), flush=True)
    machine = f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
    print(f"\n{machine}; {time.monotonic() - start:.0f} s in all.")


if __name__ == "__main__":
    main()
