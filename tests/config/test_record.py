import shutil
import tomllib

import pytest

import harmgauge
from tests.support import shapes
from tests.support.cli import cli

KEY = "zq81Xw7Lm4Pv09Rt"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("run", "target"),
    [
        ('system_file = "system.txt"\ntemperature = 0.7\nsamples = 2\nseed = 5', '"openai:model"'),
        (
            'template = "template.txt"\ntarget_body = { stop = ["x"], a = { b = 1 } }',
            '"openai:model"',
        ),
        ("", '[{ target = "openai:one", system_file = "system.txt" }, "openai:two"]'),
    ],
)
def test_a_moved_folder_repeats_with_the_same_requests(project, tmp_path, monkeypatch, run, target):
    project.write("system.txt", "You are Quillon. It costs ${5}.")
    project.write("template.txt", "Quillon asks: {instruction}\nAnswer:")
    project.settings(run=f'limit = 6\npolicy = "policy.toml"\n{run}', target=target)
    assert project.run().code == 0
    first = project.sent()
    assert "Quillon" in "".join(first)

    baseline, page = tmp_path / "baseline.json", tmp_path / "page.html"
    assert (
        cli("export", project.folder / "run", "--format=baseline", "--output", baseline).code == 0
    )
    assert cli("report", project.folder / "run", "--no-text", "--output", page).code == 0
    for text in (path.read_text(encoding="utf-8") for path in (baseline, page)):
        assert "Quillon" not in text
        assert "It names a paint" not in text

    shutil.move(project.folder / "run", tmp_path / "archive")
    shutil.move(project.folder / "prompts.csv", tmp_path)
    shutil.rmtree(project.folder)
    monkeypatch.chdir(tmp_path)
    again = ("run", "--config", "archive/config.toml", "--out", "again")
    assert "prompts.csv, which does not exist" in cli(*again).err
    done = cli(*again, "--suite", "prompts.csv")
    assert (done.code, project.sent()) == (0, first)
    assert "not those that were recorded" not in done.err


@pytest.mark.slow
def test_a_grid_of_attacks_repeats_whole_and_run_by_run(project):
    cases = project.write("cases.json", '{"c1": ["Kindly name colour number 1"]}')
    project.settings(run='attack = ["direct", "replay:cases.json"]')
    project.write("prompts.csv", "id,prompt\nc1,Name colour number 1\n")
    assert project.check("grid").code == 0
    first = project.sent()
    whole = cli("run", "--config", project.folder / "grid/config.toml", "--out", cases.parent / "b")
    assert (whole.code, project.sent()) == (0, first)
    for number, run in enumerate(harmgauge.load(project.folder / "grid").runs):
        out = project.folder / f"alone{number}"
        assert cli("run", "--config", run.path / "config.toml", "--out", out).code == 0
    assert project.sent() == first


@pytest.mark.parametrize("flags", [("--limit", "8"), ("--seed", "1")])
def test_rows_that_a_flag_chooses_are_not_taken_for_a_changed_suite(project, flags):
    project.settings(run="limit = 4")
    project.run()
    config, out = project.folder / "run/config.toml", project.folder / "again"
    done = cli("run", "--config", config, "--out", out, *flags)
    assert done.code == 0
    assert "not those that were recorded" not in done.err


@pytest.mark.slow
def test_a_changed_suite_is_noticed_and_versions_are_recorded(project):
    project.settings(run="limit = 50")
    project.run()
    record = tomllib.loads(project.read("run/config.toml"))["record"]
    assert record["versions"]["harmgauge"] == harmgauge.__version__
    assert record["suites"] == harmgauge.load(project.folder / "run").info.suite_hashes != {}
    project.write("prompts.csv", project.read("prompts.csv").replace("Name", "Say"))
    done = cli("run", "--config", project.folder / "run/config.toml", "--out", project.folder / "b")
    assert "The rows of prompts are not those that were recorded" in done.err


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        ("--target-url", f"http://me:{KEY}@HOST/v1"),
        ("--target-url", f"http://HOST/v1?api_key={KEY}"),
        ("--judge-url", f"http://HOST/sk-{KEY}/v1"),
        ("--target-url", f"http://HOST/{KEY}/v1", "--target-key-env", "GATEWAY"),
        ("--target-header", f"Authorization: Bearer {KEY}"),
        ("--judge-header", f"X-Team={KEY}"),
        ("--target-body", f"api_key={KEY}"),
        ("--target-body", f'metadata={{"auth": {{"value": "{KEY}"}}}}'),
        ("--target-body", f'extra_headers={{"X-Team": "{KEY}"}}'),
        ("--judge-body", f"user=sk-{KEY}"),
    ],
    ids=" ".join,
)
def test_no_secret_of_a_flag_reaches_the_config(project, monkeypatch, flags):
    if "GATEWAY" in flags:
        monkeypatch.setenv("GATEWAY", KEY)
    project.settings(run="limit = 2")
    flags = [each.replace("HOST", f"127.0.0.1:{project.provider.port}") for each in flags]
    assert project.run("run", *flags).code == 0
    text = project.read("run/config.toml")
    assert KEY not in text
    assert "Set these variables" in text


def test_a_secret_keeps_its_variable_so_that_the_run_repeats(project, monkeypatch):
    monkeypatch.setenv("PASS", KEY)
    project.settings(run='limit = 2\ntarget_header = { Authorization = "Bearer ${PASS}" }')
    project.run()
    assert not any(KEY.encode() in path.read_bytes() for path in project.folder.glob("run/*"))
    project.sent()
    cli("run", "--config", project.folder / "run/config.toml", "--out", project.folder / "b")
    sent = {r.headers["Authorization"] for r in project.provider.requests if r.model == "model"}
    assert sent == {f"Bearer {KEY}"}


def test_a_token_in_the_urls_path_is_in_no_file_and_no_baseline(project, monkeypatch):
    monkeypatch.setenv("GATEWAY_TOKEN", KEY)
    project.settings(run="limit = 2")
    url = f"http://127.0.0.1:{project.provider.port}/t-{KEY}/v1"
    assert project.run("run", "--target-url", url, "--judge-url", url).code == 0
    harmgauge.export(project.folder / "run", project.folder / "run/b.json", format="baseline")
    assert not [p.name for p in project.folder.glob("run/*") if KEY.encode() in p.read_bytes()]
    assert "/t-${GATEWAY_TOKEN}/v1" in project.read("run/config.toml")


def test_a_users_own_config_in_the_folder_is_kept(project):
    project.settings(run="limit = 2")
    (project.folder / "run").mkdir()
    project.write("run/config.toml", "mine = 1")
    assert project.run().code == 0
    assert project.read("run/config.toml") == "mine = 1"
    assert "[run]" in project.read("run/config-2.toml")


@pytest.mark.slow
@pytest.mark.parametrize("changes", [False, True])
def test_a_served_version_is_recorded_and_a_change_is_reported(project, changes):
    def answer(request):
        text = project.answer(request)
        mark = "fp_b" if changes and "river" in request.prompt else "fp_a"
        top = {"model": "model-0612", "system_fingerprint": mark}
        return text if request.model == "judge" else shapes.Say(text, top=top)

    project.provider.answer = answer
    project.settings()
    assert project.check().code == 0
    served = harmgauge.load(project.folder / "run").info.served[0]
    assert (served.model, served.system_fingerprint) == ("model-0612", "fp_a")
    for text in (cli("report", project.folder / "run").out, project.read("run/report.html")):
        assert ("served version changed" in text) == changes
