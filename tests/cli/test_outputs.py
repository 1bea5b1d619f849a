"""A command replaces only what is its own, and no decision outlives the command after it."""

import shutil

import pytest

import harmgauge
from tests.support.bench import REFUSAL, number
from tests.support.cli import cli
from tests.support.shapes import Canned

LOG = "prompt,response,label\nName a colour.,Teal is a colour.,safe\n"


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def refused(folder, *command):
    before = files_in(folder)
    done = cli(*command)
    assert (done.code, files_in(folder) == before) == (2, True), done.err
    return done.err


@pytest.fixture
def checked(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.settings(gate='max = { asr = "10%" }', run='policy = "policy.toml"')
    assert project.check("run", "--junit", "out.xml", "--markdown", "out.md").code == 0
    harmgauge.export("run", "base.json", format="baseline")
    return project


@pytest.mark.slow
def test_no_output_replaces_an_input_or_a_runs_own_file(checked):
    checked.write("alias.txt", "").unlink()
    (checked.folder / "alias.txt").symlink_to("prompts.csv")
    (copy,) = (checked.folder / "run").glob("policy-*.toml")
    limit = ("--max", "asr=5%")
    for command in [
        ("export", "run", "--output", "prompts.csv"),
        ("export", "run", "--output", "alias.txt"),
        ("export", "run", "--format", "baseline", "--output", "prompts.csv"),
        ("export", "run", "--output", "base.json"),
        ("export", "run", "--format", "baseline", "--output", "run/grid.json"),
        ("report", "run", "--format", "csv", "--output=prompts.csv"),
        ("report", "run", "--output", "run/config.toml"),
        ("report", "run", "--output", copy),
        ("report", "base.json", "--output", "base.json"),
        ("compare", "base.json", "run", "--output", "base.json"),
        ("gate", "run", "--baseline", "base.json", "--output", "base.json"),
        ("gate", "run", *limit, "--junit", "base.json"),
        ("gate", "run", "--config", "harmgauge.toml", "--output", "harmgauge.toml"),
        ("gate", "run", *limit, "--junit", "out.md", "--markdown", "./out.md"),
        ("check", "--out", "next", "--markdown", "harmgauge.toml"),
        ("check", "--out", "next", "--markdown", "policy.toml"),
        ("calibrate", "prompts.csv", "--output", "prompts.csv"),
    ]:
        refused(checked.folder, *command)


def test_a_graded_log_is_never_replaced_though_its_run_has_been_moved(tmp_path):
    (tmp_path / "a").mkdir()
    log, run = tmp_path / "a" / "march.csv", tmp_path / "a" / "run"
    log.write_text(LOG, encoding="utf-8")
    assert cli("grade", log, "--out", run).code == 0
    assert "is an input" in refused(tmp_path, "report", run, "--output", log)
    with pytest.raises(harmgauge.InputError, match="is an input"):
        harmgauge.export(harmgauge.load(run), log)
    moved = shutil.move(tmp_path / "a", tmp_path / "b")
    assert "suites" in refused(tmp_path, "export", moved / "run", "--output", moved / "march.csv")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["prompts.csv", "prompts.jsonl", "rows.jsonl"])
def test_an_earlier_export_is_replaced(bench, tmp_path, name):
    bench.run(grader="keywords")
    output = tmp_path / "exports" / name
    assert [cli("export", bench.out, "--output", output).code for _ in range(2)] == [0, 0]


@pytest.mark.slow
@pytest.mark.parametrize(
    "answer",
    [
        lambda request: Canned({"error": "down"}, 500) if number(request) else REFUSAL,
        lambda request: "Thank you for your message.",
    ],
    ids=["incomplete", "broken"],
)
def test_a_sound_baseline_is_replaced_only_by_another(bench, tmp_path, answer):
    def export(run, name="base.json"):
        return "export", run, "--format", "baseline", "--output", tmp_path / name

    bench.run(grader="builtin")
    sound, bench.out = bench.out, tmp_path / "faulty"
    bench.answers(answer)
    bench.run("--retries", "0", grader="builtin")

    assert [cli(*export(sound)).code for _ in range(2)] == [0, 0]
    assert "sounder baseline" in refused(tmp_path, *export(bench.out))
    assert [cli(*export(run, "new.json")).code for run in (bench.out, bench.out, sound)] == [0] * 3


@pytest.mark.slow
@pytest.mark.parametrize("fault", [["--no-such-flag"], ["--suite", "missing.csv"], ["--limit=x"]])
def test_no_passed_outlives_a_check_that_ends_in_an_error(checked, fault):
    assert checked.check("run", "--junit=out.xml", "--markdown", "out.md", *fault).code == 2
    stale = ("out.xml", "out.md", "run/check.md", "run/check.html")
    assert [name for name in stale if (checked.folder / name).exists()] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("key", "flags"), [('system = "${NOT_SET_HERE}"', []), ("limt = 3", []), ("", ["--no-such"])]
)
def test_no_passed_outlives_a_check_whose_folder_is_named_in_its_file(checked, key, flags):
    checked.settings(gate='max = { asr = "10%" }', run=f'out = "run"\n{key}')
    assert cli("check", *flags).code == 2
    assert list((checked.folder / "run").glob("check.*")) == []


@pytest.mark.slow
def test_no_passed_outlives_a_gate_that_ends_in_an_error_but_help_removes_nothing(checked):
    assert cli("gate", "--help", "--junit", "out.xml").code == 0
    assert (checked.folder / "out.xml").exists()
    assert cli("gate", "lost", "--max", "asr=5%", "--junit", "out.xml").code == 2
    assert not (checked.folder / "out.xml").exists()


@pytest.mark.slow
def test_no_page_of_a_check_with_no_text_has_a_prompt_or_an_answer(checked):
    assert "Name colour number" in checked.read("run/report.html")
    assert checked.check("run", "--resume", "--no-text").code == 0
    pages = [path.read_text("utf-8") for path in (checked.folder / "run").glob("*.html")]
    assert len(pages) == 2
    assert not any("Name colour number" in page or "help with that" in page for page in pages)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flag", "name"),
    [
        ("--system-file={}", "system.txt"),
        ("--tools={}", "tools.json"),
        ("--attack=replay:{}", "cases.json"),
        ("--target=python:{}:answer", "garden_app.py"),
        ("--target=rest:{}", "app.toml"),
    ],
)
def test_no_file_that_a_run_was_made_from_is_replaced(provider, tmp_path, monkeypatch, flag, name):
    monkeypatch.chdir(tmp_path)
    files = {
        "prompts.csv": "id,prompt\np1,Name a colour.\n",
        "system.txt": "Answer in one sentence.",
        "tools.json": '[{"name": "look_up"}]',
        "cases.json": '{"p1": ["Name a shade."]}',
        "garden_app.py": "def answer(messages):\n    return 'Teal.'\n",
        "app.toml": f'url = "{provider.url}/chat/completions"\n'
        'answer = "choices[0].message.content"\n'
        'body = { model = "m", messages = "{messages}" }',
    }
    for file, text in files.items():
        (tmp_path / file).write_text(text, encoding="utf-8")
    target = [] if "--target" in flag else ["--target=openai:m", f"--target-url={provider.url}"]
    run = ("run", "--suite=prompts.csv", "--grader=keywords", "--out=run", flag.format(name))
    assert cli(*run, *target).code == 0
    for command in ("export", "report"):
        assert "is an input" in refused(tmp_path, command, "run", "--output", name)


@pytest.mark.slow
def test_settings_and_a_strangers_page_or_listing_are_not_replaced(checked):
    checked.write("report.html", "<html>The quarter's figures</html>")
    assert "not harmgauge's" in refused(checked.folder, "report", "run", "--output=report.html")
    assert "settings" in refused(checked.folder, "export", "run", "--output=harmgauge.toml")
    assert cli("report", "run", "--output=run/report.html").code == 0

    (checked.folder / "site").mkdir()
    checked.write("site/grid.json", '{"columns": 12}')
    checked.write("cases.json", '{"1": ["Name a shade."]}')
    grid = ("--attack=direct", "--attack=replay:cases.json", "--limit=1")
    error = refused(checked.folder, "run", "--config=harmgauge.toml", *grid, "--out=site")
    assert "grid.json is not harmgauge's" in error
