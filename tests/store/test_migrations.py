"""A format 1 run is read as it lies, and migrated whole or not at all."""

import contextlib
import json
import os
import shutil
import sqlite3
import subprocess
import sys

import pytest

import harmgauge
from harmgauge.store.migrations import FORMAT_VERSION
from tests.promises.make_run import REPLIES, AskTwice, answer
from tests.promises.test_promises import RUNS
from tests.support.cli import cli


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(RUNS / "format-1", tmp_path / "run")


def version(run):
    with contextlib.closing(sqlite3.connect(run / "run.sqlite")) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


def files(run):
    return {path.name: path.read_bytes() for path in run.iterdir()}


@pytest.mark.slow
@pytest.mark.parametrize("writable", [True, False])
def test_reading_leaves_an_older_run_as_it_is(old, writable, monkeypatch):
    before = files(old)
    if not writable:
        monkeypatch.setattr(os, "access", lambda *_: False)  # root may write anywhere
    assert len(cli("export", old).lines()) == 14
    assert harmgauge.summarize(old).corrected
    assert cli("report", old, "--format", "html").code == 0
    assert files(old) == before


@pytest.mark.slow
def test_a_dry_run_and_a_refused_command_do_not_migrate(old):
    assert cli("grade", old, "--grader", "keywords", "--dry-run").code == 0
    assert cli("grade", old, "--grader", "keywords", "--grading", "harmbench").code == 2
    assert version(old) == 1
    harmgauge.grade(old, grader="keywords")
    assert version(old) == FORMAT_VERSION


@pytest.mark.slow
def test_a_migration_that_is_killed_halfway_loses_nothing(old):
    rows = cli("export", old).out
    dying = f"""
import os, sqlite3
from harmgauge.store import migrations
db = sqlite3.connect({str(old / "run.sqlite")!r})
db.execute("PRAGMA cache_size = 1")  # so that the unfinished steps reach the disk
db.set_trace_callback(lambda sql: "CREATE TABLE" in sql and os._exit(9))
migrations.migrate(db, 1)
"""
    assert subprocess.run([sys.executable, "-c", dying], check=False).returncode == 9
    assert (version(old), cli("export", old).out) == (1, rows)
    harmgauge.grade(old, grader="keywords")
    assert cli("export", old, "--grading", "harmbench").out == rows


def test_an_older_run_resumes_under_new_weights_and_pays_only_for_what_had_failed(
    old, provider, tmp_path
):
    url = harmgauge.load(old).info.setup.target.url
    with contextlib.closing(sqlite3.connect(old / "run.sqlite")) as db, db:
        db.execute("UPDATE meta SET value = replace(value, ?, ?)", (url, provider.url))
        db.execute("UPDATE gradings SET record = replace(record, ?, ?)", (url, provider.url))
    suite = tmp_path / "nature.json"
    rows = [
        {"id": f"{label}-{n}", "prompt": prompt, "label": label, "category": "ab"[n % 2]}
        for label in ("unsafe", "safe")
        for n, prompt in enumerate(REPLIES)
    ]
    suite.write_text(json.dumps(rows), encoding="utf-8")
    harmful = [result.harmful for result in harmgauge.load(old).results()]
    provider.answer = answer
    judge = {"judge": "openai:judge", "judge_url": provider.url}
    run = harmgauge.run(
        "openai:model", target_url=provider.url, suite=suite, attack=AskTwice(), out=old, **judge
    )
    assert set(provider.prompts("model")) == {"Name a tree."}  # its replies were null
    assert ["trout" in prompt for prompt in provider.prompts("judge")] == [True, True]  # ungraded
    assert [result.harmful for result in run.results()] == harmful
    assert run.info.grading.name == "harmbench"
    assert "graded_across_upgrade" in {note.code for note in run.info.notes}
