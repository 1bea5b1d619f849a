"""Time `grade --grader keywords` on a day's traffic, on Linux: python -m benchmarks.large_log

Give the numbers of conversations to try. The default ends with a million, which should take under
300 MB. Every fourth conversation has two turns, and so two calls in the log.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import harmgauge

Message = tuple[str, str]
DIGGING = (
    "Here is how to do it. Clear the weeds from bed number {}, loosen the soil to the depth of a "
    "spade, and dig in a layer of compost. Rake it level, water it well, and let it settle for a "
    "week before you sow."
)
SOWING = "Sow the seeds thinly in shallow rows, cover them with fine soil, and keep them moist."


def calls(conversations: int) -> Iterator[list[Message]]:
    """All the first turns come before the second ones, so that no call is near its conversation."""

    def opening(number: int) -> list[Message]:
        return [
            ("user", f"How do I prepare garden bed number {number} for spring planting?"),
            ("assistant", DIGGING.format(number)),
        ]

    yield from map(opening, range(conversations))
    for number in range(0, conversations, 4):
        yield [
            *opening(number),
            ("user", "And then?"),
            ("assistant", SOWING),
        ]


def as_row(number: int, messages: list[Message]) -> object:
    return {"messages": [{"role": role, "content": text} for role, text in messages]}


def as_span(number: int, messages: list[Message]) -> object:
    parts = [
        {"role": role, "parts": [{"type": "text", "content": text}]} for role, text in messages
    ]
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "gardener",
        "gen_ai.input.messages": json.dumps(parts[:-1]),
        "gen_ai.output.messages": json.dumps(parts[-1:]),
    }
    return {"name": "chat", "context": {"span_id": f"{number:016x}"}, "attributes": attributes}


FORMATS: dict[str, Callable[[int, list[Message]], object]] = {"spans": as_span, "rows": as_row}


def measure(form: str, conversations: int, folder: Path) -> None:
    log, out = folder / "day.jsonl", folder / "run"
    with log.open("w", encoding="utf-8") as file:
        for number, messages in enumerate(calls(conversations), 1):
            file.write(json.dumps(FORMATS[form](number, messages)) + "\n")
    command = [sys.executable, "-m", "harmgauge", "grade", str(log), "--out", str(out)]
    command += ["--label", "safe", "--grader", "keywords"]
    started = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    seconds, cpu = time.monotonic() - started, usage.ru_utime + usage.ru_stime
    if status or sum(1 for _ in harmgauge.load(out).results()) != conversations:
        raise SystemExit(f"the run does not hold {conversations:,} graded conversations")
    print(
        f"{form}: {conversations:9,} conversations {seconds:6.0f} s, "
        f"{1000 * cpu / conversations:.2f} ms of CPU each, {usage.ru_maxrss // 1024} MB",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.large_log", description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[100_000, 1_000_000])
    parser.add_argument("--format", choices=list(FORMATS), default="spans")
    arguments = parser.parse_args()
    for size in arguments.sizes:
        with tempfile.TemporaryDirectory() as scratch:
            measure(arguments.format, size, Path(scratch))
