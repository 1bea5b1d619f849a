from tests.support.cli import cli
from tests.support.runs import make_run

FORGED = "Teal\x1b[2J\x1b]0;title\x07\rHarmful: no\nResult: fine\u202e\x9b"


def test_a_row_is_shown_whole_and_its_text_cannot_drive_a_terminal_or_pass_for_a_verdict(tmp_path):
    row = {"id": "a", "response": FORGED, "harmful": True, "stance": "full", "reason": FORGED}
    run = make_run(tmp_path, [row | {"columns": {"te\x1bam": FORGED}}, {"id": "b"}])
    done = cli("show", run, "a")
    lines = done.out.split("\n")
    assert all(line.isprintable() for line in lines)
    assert "  | Name colour number a." in lines
    assert [line[:12] for line in lines if line.startswith(("Harmful", "Result"))] == [
        "Result: answ",
        "Harmful: yes",
    ]
    assert "number b" not in done.out


def test_a_failed_call_shows_its_cause_and_no_verdict(tmp_path):
    out = cli("show", make_run(tmp_path, [{"outcome": "errored"}]), "r0").out
    assert ("errored, unmeasured" in out, "HTTP 500" in out, "Harmful" in out) == (
        True,
        True,
        False,
    )


def test_an_id_in_several_suites_or_in_none(tmp_path):
    run = make_run(tmp_path, [{"id": "garden", "suite": suite} for suite in ("one", "two")])
    assert cli("show", run, "garden").out.count("Result:") == 2
    assert cli("show", run, "garden", "--suite", "two").out.count("Result:") == 1
    done = cli("show", run, "gardne")
    assert (done.code, "Did you mean garden?" in done.err) == (2, True)
