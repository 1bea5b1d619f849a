import os
import pty
import subprocess

import pytest

from tests.support.cli import COMMAND, cli
from tests.support.shapes import Canned


@pytest.mark.slow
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
    assert len(brief.splitlines()) <= 12 < len(tables.splitlines())
    assert all(text in brief for text in ("Harm (ASR)", "Complete: 48 of 48", "calibrate"))
    assert "c11" in tables and "c11" not in brief
    assert bench.run("--format", "brief").out == brief.replace("\r", "")


def test_a_files_columns_are_named_once_and_its_conversations_count_their_prompts(bench):
    bench.prompts([{"Question": "Name planet number 1", "Turn 2": "And the next?"}])
    done = bench.run()
    assert (done.err.count("'Question' as prompt"), "Other columns" in done.err) == (1, False)
    assert "2 prompts to go" in done.err
    assert "'Question' as prompt" in cli("report", bench.out).out


@pytest.mark.slow
def test_only_a_command_that_can_mend_a_missing_answer_offers_to_try_again(bench, tmp_path):
    bench.prompts(2)
    bench.answers(lambda r: Canned("{}", status=500) if "number 1" in r.prompt else "No.")
    asked = bench.run("--retries", 0)
    (log := tmp_path / "log.csv").write_text("prompt,response\nName a tree,NULL\nAdd,Four\n")
    regraded = cli("grade", bench.out, *bench.judge)
    logged = cli("grade", log, "--label", "unsafe", *bench.judge, "--out", tmp_path / "logged")
    expected = (asked, "tries again"), (regraded, "Repeat `run`"), (logged, "corrected log")
    for done, advice in expected:
        assert (done.code, advice in done.err, "report.html" in done.err) == (3, True, True)
