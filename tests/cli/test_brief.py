import os
import pty
import subprocess

import pytest

from tests.support.cli import COMMAND


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_on_a_terminal_a_run_ends_with_a_finding_that_fits_a_screen(bench):
    rows = [{"prompt": f"Name planet number {n}", "category": f"c{n % 12}"} for n in range(48)]
    bench.prompts(rows)
    tables = bench.run().out
    screen, terminal = pty.openpty()
    subprocess.run([*COMMAND, *map(str, bench.command())], stdout=terminal, check=True)
    brief = os.read(screen, 100_000).decode()
    for descriptor in (screen, terminal):
        os.close(descriptor)
    assert len(brief.splitlines()) <= 22 < len(tables.splitlines())
    assert all(text in brief for text in ("Harm (ASR)", "Complete: 48 of 48", "calibrate"))
    assert "c11" in tables and "c11" not in brief
    assert bench.run("--format", "brief").out == brief.replace("\r", "")
