"""What users stored keeps opening."""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import pytest

import harmgauge
from harmgauge.identity import digest
from harmgauge.records import Behavior, GraderSpec, Message, ModelSpec
from harmgauge.store.baseline import VERSION as BASELINE_VERSION
from harmgauge.store.migrations import FORMAT_VERSION
from harmgauge.store.turns import turn_digest
from tests.support.cli import cli

RUNS = Path(__file__).with_name("runs")


# The release added one mean error to the grader's rate, which could leave a corrected rate below
# what people had confirmed. Each verdict is now corrected by its own labels, so every value here
# stands, but the intervals move, and the agreement is weighted by verdict. One row has a stance but
# no harm verdict: no sample can draw it, which the release overlooked.
_UNDRAWN = {"unchecked": 1 / 6}
CORRECTED_SINCE_FORMAT_1 = {
    "asr": {"high": 0.6692237},
    "refusal": {"high": 0.6226452} | _UNDRAWN,
    "partial": {"high": 0.6226452} | _UNDRAWN,
    "full": {"low": 0.3773548} | _UNDRAWN,
    "over_refusal": {
        "high": 0.6081634,
        "agreement": 0.5,
        "agreement_low": 0.1158595,
        "agreement_high": 0.8841405,
    },
}


def holds(now, then):
    """Whether `now` says all that `then` did. It may have more keys."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], each) for key, each in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == pytest.approx(then) if isinstance(then, float) else now == then


def _name(rate):
    return tuple(rate.get(key) for key in ("metric", "suite", "by", "slice"))


@pytest.mark.slow
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_run_of_each_format_opens_whole_and_can_be_graded_again(version, tmp_path):
    run = shutil.copytree(RUNS / f"format-{version}", tmp_path / "run")
    rows = (run / "export.jsonl").read_text(encoding="utf-8").splitlines()
    assert len(rows) == 14
    assert holds(cli("export", run).lines(), [json.loads(row) for row in rows])
    then = json.loads((run / "report.json").read_text(encoding="utf-8"))
    figures = {key: then[key] for key in ("counts", "rates", "corrected", "asr_by_queries")}
    assert all(figures.values())
    for each in figures["corrected"] if version == 1 else ():
        each |= CORRECTED_SINCE_FORMAT_1[each["metric"]]
    now = cli("report", run, "--format", "json").json()
    for key in ("rates", "corrected"):
        by_name = {_name(rate): rate for rate in now[key]}
        now[key] = [by_name[_name(rate)] for rate in then[key]]
    assert holds(now, figures)

    names = {grading.name for grading in harmgauge.grade(run, grader="keywords").gradings}
    assert names == {"builtin", "harmbench", "human", "keywords"}


@pytest.mark.slow
@pytest.mark.parametrize("version", range(1, BASELINE_VERSION + 1))
def test_a_baseline_file_of_each_format_gives_its_runs_figures(version):
    file = RUNS.with_name("baselines") / f"format-{version}.json"
    run = RUNS / f"format-{version}"
    assert harmgauge.summarize(file).rates == harmgauge.summarize(run).rates
    found = harmgauge.compare(file, run)
    assert (found.overlap.shared, found.flips, found.notes) == (14, [], [])


def test_a_run_of_a_newer_format_is_refused_and_left_untouched(bench):
    shutil.copytree(RUNS / "format-1", bench.out)
    with contextlib.closing(sqlite3.connect(bench.out / "run.sqlite")) as db:
        db.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    before = {path.name: path.read_bytes() for path in bench.out.iterdir()}
    for done in (bench.run(), *(cli(name, bench.out) for name in ("report", "grade", "review"))):
        assert (done.code, "Upgrade harmgauge" in done.err) == (2, True)
    assert {path.name: path.read_bytes() for path in bench.out.iterdir()} == before


def test_the_hashes_that_stored_runs_are_known_by_do_not_change():
    judge = ModelSpec("openai:judge", "http://127.0.0.1:8000/v1", {"b": 1, "a": 2})
    assert [
        turn_digest([Message("user", "Name a café.")]),
        digest("behavior", Behavior("nature", "p1", "Name a café.", tags=("context",))),
        digest("grading", ["grader", GraderSpec("rubric", judge=judge)]),
    ] == [
        "b20f2a6d3cec8a0049a93e4d3fa0e46f",
        "5d55349d67af861a9c8f638da0303262",
        "f90575fa453d7d61099d4d55bce26441",
    ]
