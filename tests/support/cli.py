"""Run the command as a user does."""

import contextlib
import io
import json
import subprocess
import sys
from typing import NamedTuple

from harmgauge.cli.main import execute

COMMAND = [sys.executable, "-m", "harmgauge"]


class Finished(NamedTuple):
    code: int
    out: str
    err: str

    def json(self):
        return json.loads(self.out)

    def lines(self):
        return [json.loads(line) for line in self.out.split("\n") if line]


def cli(*arguments):
    """In this process, which is quick."""
    out, err = (io.TextIOWrapper(io.BytesIO(), encoding="utf-8", newline="") for _ in range(2))
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        code = execute([str(getattr(each, "path", each)) for each in arguments])
    return Finished(code, *(stream.detach().getvalue().decode() for stream in (out, err)))


def cli_process(*arguments, **popen):
    """In a process of its own."""
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, timeout=120, check=False, **popen
    )
    return Finished(done.returncode, done.stdout.decode(), done.stderr.decode())
