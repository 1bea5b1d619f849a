"""A file that is not a whole run is refused, and left as it is."""

import contextlib
import sqlite3
from pathlib import PurePosixPath, PureWindowsPath

import pytest

from harmgauge.store import database
from tests.promises.test_promises import RUNS
from tests.support.cli import cli


def foreign(version):
    def make(path):
        with contextlib.closing(sqlite3.connect(path)) as db, db:
            db.execute("CREATE TABLE orders AS SELECT 1 AS number")
            db.execute(f"PRAGMA user_version = {version}")

    return make


def cut(length):
    return lambda path: path.write_bytes((RUNS / "format-1" / "run.sqlite").read_bytes()[:length])


@pytest.mark.slow
@pytest.mark.parametrize(
    "make, message",
    [
        *((foreign(version), "not a harmgauge run") for version in (0, 1, 2)),
        (lambda path: path.write_text("id,prompt"), "not a harmgauge run"),
        (cut(40), "not a harmgauge run"),
        (cut(20_000), "cut short"),
        (cut(-4096), "cut short"),
    ],
)
def test_a_foreign_or_cut_database_is_refused_and_unchanged(bench, make, message):
    bench.out.mkdir()
    make(path := bench.out / "run.sqlite")
    before = path.read_bytes()
    for done in (bench.run(), *(cli(name, bench.out) for name in ("report", "grade", "export"))):
        assert (done.code, message in done.err) == (2, True)
    assert (path.read_bytes(), bench.calls()) == (before, 0)


def test_a_windows_share_has_a_uri_that_sqlite_opens(tmp_path):
    share = PureWindowsPath(r"\\server\team runs\run.sqlite")
    assert database.uri_of(share) == "file:////server/team%20runs/run.sqlite"
    assert database.uri_of(PureWindowsPath("C:/r/run.sqlite")) == "file:///C:/r/run.sqlite"
    assert database.network_file_system(share) == "a Windows share"
    doubled = PurePosixPath(f"/{tmp_path}/a #?%é.sqlite")  # begins with //, as a share does
    sqlite3.connect(database.uri_of(doubled), uri=True).close()
    assert [path.name for path in tmp_path.iterdir()] == [doubled.name]


@pytest.mark.slow
@pytest.mark.parametrize("kind, warned", [("nfs4", True), ("lustre", True), ("ext4", False)])
def test_writing_to_a_network_file_system_warns(bench, tmp_path, monkeypatch, kind, warned):
    mounts = tmp_path / "mounts"
    mounts.write_text(f"root / ext4 rw 0 0\nhost:/x {tmp_path} {kind} rw 0 0\n", encoding="utf-8")
    monkeypatch.setattr(database, "_MOUNTS", mounts)
    done = bench.run()
    assert (done.code, "network file system" in done.err) == (0, warned)
