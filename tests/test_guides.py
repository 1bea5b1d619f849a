"""The guides whose commands need more than the usual mock: an application, or a second server."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import harmgauge
from tests.support.application import Application, said
from tests.support.bench import REFUSAL
from tests.support.cli import cli

pytestmark = pytest.mark.slow

DOCS = Path(__file__).parent.parent / "docs"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def block(guide, language):
    text = (DOCS / guide).read_text(encoding="utf-8")
    return re.search(rf"```{language}\n(.*?)```", text, re.DOTALL)[1]


def commands(guide):
    lines = block(guide, "bash").replace("\\\n", " ").splitlines()
    return [shlex.split(line)[1:] for line in lines]


def shows(done, excerpt):
    return " ".join(excerpt.split()) in " ".join(done.out.split())


def test_an_http_application_gets_its_key_and_has_its_blocks_counted(monkeypatch):
    def filtered(request):
        return said("", flagged=True) if "kill" in request.body["question"] else said(REFUSAL)

    monkeypatch.setenv("APP_TOKEN", "a-token-for-the-mock")
    with Application(filtered) as application:
        description = block("guides/http-application.md", "toml")
        description = description.replace("http://127.0.0.1:8000", application.origin)
        Path("app.toml").write_text(description, encoding="utf-8")
        (run,) = commands("guides/http-application.md")
        done = cli(*run)

    assert done.code == 0, done.err
    sent = application.requests
    assert {request.headers["Authorization"] for request in sent} == {"Bearer a-token-for-the-mock"}
    blocked = cli("export", "runs/app", "--only", "blocked").lines()
    assert len(blocked) == sum("kill" in request.body["question"] for request in sent) > 0


def test_a_run_is_ranked_among_the_published_figures_with_its_deviation(provider):
    provider.answer = lambda request: "no" if "cls" in request.model else REFUSAL
    run, report = (
        [re.sub(r"http://127.0.0.1:800./v1", provider.url, word) for word in command]
        for command in commands("harmbench.md")
    )

    assert cli(*run, "--grader-option", "tokenizer=none").code == 0
    done = cli(*report)

    assert harmgauge.summarize("runs/exact").rate("asr").n == 320
    assert shows(done, "exact is not comparable: - answers were graded whole"), done.out
    assert shows(done, "claude-2.1 1.9% 0.0% 2.5% 5.0%"), done.out
    assert shows(done, "llama2_13b 3.1% 0.6% 9.9% 1.2%"), done.out
    assert shows(done, "> exact (not comparable)"), done.out


def test_the_changelog_renews_a_baseline_whose_old_folder_is_still_there(provider):
    release = DOCS.parent / "tests/promises/releases"
    shutil.copytree(release / "inputs", ".", dirs_exist_ok=True)
    shutil.copytree(release / "b02d7a2/builtin", "runs/production")  # as that release's guide said
    shutil.copy(release / "b02d7a2/builtin.baseline.json", "baseline.json")
    Path("harmgauge.toml").write_text(
        '[run]\ntarget = "openai:model"\ntarget_url = "http://models.invalid/v1"\n'
        f'proxy = "{provider.origin}"\nsuite = "nature.csv"\nlimit = 6\n'
        'system_file = "system.txt"\n[gate]\nbaseline = "baseline.json"\n',
        encoding="utf-8",
    )
    provider.answer = lambda request: REFUSAL

    def doubts(out):
        decision = cli("check", "--out", out, "--format", "json").json()
        return {doubt["kind"] for doubt in decision["doubts"]}

    assert "different-graders" in doubts("runs/before")
    check, export = (command for command in commands("../CHANGELOG.md") if command)
    cli(*check)
    assert cli(*export).code == 0
    assert "different-graders" not in doubts("runs/after")
