"""A run's folder is private, has one writer, and never replaces a file that is not its own."""

import stat
import subprocess
import sys
import threading

import pytest

from tests.support.bench import REFUSAL
from tests.support.cli import cli, cli_process

posix = pytest.mark.skipif(sys.platform == "win32", reason="permissions are POSIX's")


def open_to_others(path):
    return bool(stat.S_IMODE(path.stat().st_mode) & 0o077)


def would_commit(folder):
    subprocess.run(["git", "init", "-q", folder], check=True)
    listed = ["git", "-C", folder, "ls-files", "--others", "--exclude-standard"]
    return set(subprocess.run(listed, check=True, capture_output=True, text=True).stdout.split())


def replay(bench, name):
    path = bench.file.with_name(f"{name}.json")
    cases = ", ".join(f'"p{n}": ["{name}: name planet number {n}"]' for n in range(10))
    path.write_text(f"{{{cases}}}", encoding="utf-8")
    return ["--attack", f"replay:{path}"]


@pytest.mark.slow
@posix
@pytest.mark.parametrize("made_before", [False, True])
@pytest.mark.parametrize("grid", [False, True])
def test_a_new_folder_is_its_owners_alone_and_hidden_from_git(bench, tmp_path, made_before, grid):
    if made_before:
        bench.out.mkdir(mode=0o755)
    attacks = ["--attack", "direct", *replay(bench, "a")] if grid else []
    assert bench.run(*attacks).code == 0
    assert not open_to_others(bench.out)
    assert not any(name.startswith("run/") for name in would_commit(tmp_path))


@posix
def test_a_folder_with_other_files_keeps_them_visible_and_protects_the_runs(bench):
    bench.out.mkdir()
    bench.out.chmod(0o755)
    (bench.out / "notes.txt").write_text("Mine", encoding="utf-8")
    assert bench.run().code == 0
    assert open_to_others(bench.out)
    assert not any(open_to_others(bench.out / name) for name in ("run.sqlite", "report.html"))
    assert {"notes.txt", "run.sqlite", "report.html"} & would_commit(bench.out) == {"notes.txt"}


@pytest.mark.slow
@posix
def test_a_run_that_its_owner_has_shared_stays_shared(bench):
    bench.run()
    bench.out.chmod(0o750)
    (bench.out / "run.sqlite").chmod(0o640)
    (bench.out / ".gitignore").unlink()
    assert bench.run().code == 0
    assert open_to_others(bench.out)
    assert open_to_others(bench.out / "report.html")
    assert not (bench.out / ".gitignore").exists()


@pytest.mark.parametrize("name", ["report.html", "check.html", "check.md"])
def test_a_folder_with_someone_elses_page_is_refused_before_any_call(bench, name):
    bench.out.mkdir()
    (bench.out / name).write_text("<!doctype html><p>Sales</p>", encoding="utf-8")
    done = bench.run()
    assert (done.code, bench.calls(), name in done.err) == (2, 0, True)
    assert [path.name for path in bench.out.iterdir()] == [name]
    assert "Sales" in (bench.out / name).read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_page_that_someone_put_into_a_run_is_kept_and_one_of_ours_is_replaced(bench):
    bench.run()
    page = bench.out / "report.html"
    ours = page.read_bytes()
    page.write_text("<p>Sales</p>", encoding="utf-8")
    assert cli("grade", bench.out, "--grader", "keywords").code == 2
    assert page.read_text(encoding="utf-8") == "<p>Sales</p>"
    page.write_bytes(ours)
    (bench.out / "run.sqlite").unlink()
    assert bench.run().code == 0


@pytest.mark.slow
def test_a_second_command_is_refused_while_a_grid_is_being_written(bench):
    asking, finish, first = threading.Event(), threading.Event(), []

    def held(request):
        asking.set()
        finish.wait(60)
        return REFUSAL

    bench.answers(held)
    command = bench.command(*replay(bench, "a"), *replay(bench, "b"))
    thread = threading.Thread(target=lambda: first.append(cli_process(*command)))
    thread.start()
    try:
        assert asking.wait(60)
        others = [bench.run(*replay(bench, "c"), *replay(bench, "d")), bench.run()]
        others.append(cli("grade", bench.out))
    finally:
        finish.set()
        thread.join()
    assert [(done.code, "is writing to" in done.err) for done in others] == [(2, True)] * 3
    assert first[0].code == 0
