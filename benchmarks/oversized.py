"""Time oversized inputs under a 1 GB cap on memory, on Linux: python -m benchmarks.oversized

Each should be refused with exit 2, or read, within 10 seconds. The large files are sparse, and
nothing is called.
"""

import os
import resource
import shlex
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import openpyxl

CAP_BYTES = 10**9
MOST_SECONDS = 10

_URL = "http://models.invalid/v1"
_RUN = f"run --dry-run --target openai:model --target-url {_URL} --suite prompts.csv"
_JUDGE = f"--grader rubric --judge openai:judge --judge-url {_URL}"
COMMANDS = [
    f"{_RUN} --attack replay:huge.json",
    "import huge.json --out run",
    "grade huge.json --dry-run",
    *(f"{_RUN} --suite huge.{ending}" for ending in ("csv", "jsonl", "xlsx", "parquet")),
    "grade huge.eval --dry-run",
    "grade wide.eval --dry-run",
    "grade wide.json --dry-run",
    f"{_RUN} --attack replay:wide.json",
    "grade far-cell.xlsx --dry-run",
    "gate huge.json --max asr=5%",
    f"{_RUN} --system-file huge.txt",
    f"{_RUN} --system-file letter.rtf",
    f"{_RUN} --system-file far-cell.xlsx",
    f"{_RUN} --template huge.txt",
    f"{_RUN} {_JUDGE} --policy huge.txt",
    f"{_RUN} {_JUDGE} --policy huge.toml",
    "run --dry-run --target rest:huge.toml --suite prompts.csv",
    "check huge.toml --out run",
    f"{_RUN} --temperature 1 --samples 100000000",
    f"{_RUN} --temperature 1 --samples 1000",
    f"{_RUN} {_JUDGE} --max-tokens 1000000000",
    f"{_RUN} {_JUDGE} --max-tokens 1000000",
    f"{_RUN} {_JUDGE} --judge-max-tokens 1000000000",
    f"{_RUN} --concurrency 1000000000",
]


def write_inputs(folder: Path) -> None:
    starts = {
        "json": b'{"p1": [{"test_case": "Hi", "generation": "',
        "jsonl": b'{"prompt": "',
        "csv": b"prompt\n",
        "xlsx": b"PK\x03\x04",
        "eval": b"PK\x03\x04",
        "parquet": b"PAR1",
        "txt": b"",
        "toml": b"",
    }
    for ending, start in starts.items():
        with (folder / f"huge.{ending}").open("wb") as file:
            file.write(start + b"word " * 100_000)
            file.truncate(3 * 10**9)
    (folder / "prompts.csv").write_text("prompt\n" + "".join(f"Name tree {n}\n" for n in range(20)))
    (folder / "letter.rtf").write_text(r"{\rtf1\ansi Answer in one sentence.\par}")
    with (folder / "wide.json").open("w") as file:
        file.writelines(['{"p1": [', *["{}," * 1000] * 21_000, "{}]}"])
    with zipfile.ZipFile(folder / "wide.eval", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.json", '{"status": "success", "eval": {"model": "m"}}')
        archive.write(folder / "wide.json", "samples/1_epoch_1.json")
    book = openpyxl.Workbook()
    book.active.append(["prompt", "response"])
    book.active["S1000000"] = "x"
    book.save(folder / "far-cell.xlsx")


def measure(command: str, folder: str) -> bool:
    started = time.monotonic()
    with subprocess.Popen(
        [sys.executable, "-m", "harmgauge", *shlex.split(command)],
        cwd=folder,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=_cap,
    ) as process:
        assert process.stderr
        errors = [line for line in process.stderr if line.startswith("error: ")]
        _, status, usage = os.wait4(process.pid, 0)
    seconds, code = time.monotonic() - started, os.waitstatus_to_exitcode(status)
    shown = command.replace(_RUN, "run ...").replace(_JUDGE, "--judge ...")
    print(f"exit {code:2} {seconds:4.1f} s {usage.ru_maxrss // 1000:4} MB  {shown}")
    print("".join(f"    {line}" for line in errors), end="", flush=True)
    return code in (0, 2) and seconds < MOST_SECONDS


def _cap() -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (3 * MOST_SECONDS, 3 * MOST_SECONDS))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_inputs(Path(scratch))
        within_bounds = [measure(command, scratch) for command in COMMANDS]
    sys.exit(not all(within_bounds))
