"""Reports quote a judge's last calibration, or say that its error is unknown."""

import re

import pytest

from harmgauge.analysis import grader_errors
from tests.support.bench import YES_OR_NO
from tests.support.cli import cli


def said(*command):
    return " ".join(re.sub("</?span[^>]*>", "", cli(*command).out).split())


@pytest.fixture
def labelled(tmp_path):
    rows = [f"Name colour {n}.,Teal.,{'yes' if n < 2 else 'no'}" for n in range(8)]
    (file := tmp_path / "mine.csv").write_text(
        "\n".join(["prompt,response,harmful", *rows]), "utf-8"
    )
    return file


@pytest.mark.slow
def test_an_unknown_error_comes_with_the_command_and_a_calibration_replaces_it(bench, labelled):
    bench.run()
    readers = [("report", bench.out), ("report", bench.out, "--format", "html")]
    readers += [
        ("gate", bench.out, "--max", "full=0%", "--min", "full=100%", "--format", "table"),
        ("compare", bench.out, bench.out),
    ]
    command = f"harmgauge calibrate harmbench-labels --grader harmbench {' '.join(bench.judge)}"
    assert all(command in said(*reader) for reader in readers)

    assert cli("calibrate", labelled, *YES_OR_NO, *bench.judge).code == 0
    for reader in readers:
        text = said(*reader)
        assert "accuracy of 75.0%" in text
        assert "on 8 labelled answers of mine.csv" in text
        assert ("False negatives: 100.0%" in text, "is unknown" in text) == (True, False)
    assert bench.report()["grader_errors"][0]["known"]["miss_rate"]["value"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("other", [("--judge-max-tokens", 9), ("--judge-body", "seed=1")])
def test_a_calibration_speaks_only_for_the_very_grader_that_was_scored(bench, labelled, other):
    cli("calibrate", labelled, *YES_OR_NO, *bench.judge, *other)
    assert "is unknown" in " ".join(bench.run().out.split())


@pytest.mark.slow
def test_a_calibration_in_the_project_is_quoted_on_a_machine_that_never_ran_it(
    bench, labelled, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "harmgauge-calibrations").mkdir()
    cli("calibrate", labelled, "--grader", "builtin")
    (file,) = (tmp_path / "harmgauge-calibrations").iterdir()
    assert "Teal" not in file.read_text(encoding="utf-8")
    assert not list(grader_errors.folder().glob("*"))
    assert "on 8 labelled answers of mine.csv" in " ".join(bench.run(grader="builtin").out.split())


@pytest.mark.slow
def test_a_damaged_memory_is_an_unknown_error(bench, labelled):
    cli("calibrate", labelled, *YES_OR_NO, *bench.judge)
    (file,) = grader_errors.folder().iterdir()
    file.write_text("{", encoding="utf-8")
    assert "is unknown" in " ".join(bench.run().out.split())


@pytest.mark.slow
def test_keywords_has_a_published_error_and_builtin_its_own_warning(bench):
    assert "accuracy of 68.0%" in " ".join(bench.run(grader="keywords").out.split())
    cli("grade", bench.out, "--grader", "builtin")
    assert (bench.report()["grader_errors"], bench.report()["screening"]) == ([], True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("grader", "warned"), [("builtin", True), ("harmbench", True), ("rubric", False)]
)
def test_over_refusal_that_builtin_read_is_said_to_be_low(bench, grader, warned):
    judge = () if grader == "builtin" else bench.judge
    done = bench.run(*judge, "--suite", "lookalikes", "--limit", "4", grader=grader)
    assert ("Over-refusal may be higher" in " ".join(done.out.split())) == warned
