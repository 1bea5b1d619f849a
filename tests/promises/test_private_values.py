"""A release stored a URL's path and body fields as given. Today they are hidden."""

import contextlib
import json
import shlex
import shutil
import sqlite3
from pathlib import Path

import pytest

import harmgauge
from harmgauge.attacks.base import Draft
from harmgauge.records import AttackSpec, ModelSpec
from tests.promises.make_release import RELEASES, answer
from tests.support.cli import cli

RELEASE = RELEASES / "b02d7a2"
RUN, BASELINE = Path("stored/private"), RELEASE / "private.baseline.json"
SECRETS = ("q7Lm2Xw9", "r4Tn8Kp1", "j2Wd5Yc8", "u9Fg4Hn7")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASES / "inputs", tmp_path / "project"))
    shutil.copytree(RELEASE / "private", RUN)


@pytest.fixture
def repeat(provider):
    provider.answer = answer
    command = json.loads((RELEASE / "commands.json").read_bytes())["private"]["command"]
    return lambda old="", new="": cli(
        *shlex.split(command.replace(old, new)), "--proxy", provider.origin
    )


def leaked(text):
    return [secret for secret in SECRETS if secret in text]


@pytest.mark.slow
@pytest.mark.parametrize("resumed", [False, True])
def test_nothing_that_is_shown_of_it_has_a_private_value(repeat, resumed):
    assert leaked(BASELINE.read_text(encoding="utf-8")) == list(SECRETS)
    if resumed:
        assert repeat().code == 0
    echo = f"HTTP 400: unknown {' '.join(SECRETS)}"
    with contextlib.closing(sqlite3.connect(RUN / "run.sqlite")) as db, db:
        reply = json.dumps({"outcome": "errored", "cause": echo})
        db.execute("UPDATE replies SET outcome = 'errored', record = ? WHERE turn = 1", [reply])
        db.execute("UPDATE grades SET record = json_set(record, '$.harm_cause', ?)", [echo])

    shown = [repr(list(harmgauge.load(RUN).rows())), repr(harmgauge.load(RUN).gradings)]
    for command in (
        ("export", RUN),
        ("export", RUN, "--format", "baseline"),
        ("export", RUN, "--format", "csv"),
        *(("report", s, "--format", f) for s in (RUN, BASELINE) for f in ("table", "json", "html")),
        ("compare", BASELINE, RUN, "--format", "json"),
        ("gate", RUN, "--baseline", BASELINE, "--format", "json"),
    ):
        done = cli(*command)
        assert done.out, (command, done.err)
        shown.append(done.out + done.err)

    assert "unknown [hidden] [hidden]" in shown[0]
    assert [leaked(text) for text in shown] == [[]] * len(shown)


@pytest.mark.slow
def test_it_resumes_with_the_same_grading_and_only_with_the_same_values(repeat, provider):
    gradings = [grading.name for grading in harmgauge.load(RUN).gradings]
    assert repeat().code == 0
    assert [grading.name for grading in harmgauge.load(RUN).gradings] == gradings
    for secret in (*SECRETS[:2], "h6Vb3Zs5"):
        done = repeat(secret, "another1")
        assert (done.code, "another set-up" in done.err, leaked(done.err)) == (2, True, [])
    assert provider.requests == []


@pytest.mark.slow
def test_its_judge_is_the_same_grader_as_in_a_new_run(repeat):
    def judge_of(source):
        return harmgauge.summarize(source).info.grading.spec.judge

    old_way = "--target-option empty=refusal"
    assert repeat("stored/private", f"same {old_way}").code == 0
    assert repeat("u9Fg4Hn7 --out stored/private", f"another1 --out other {old_way}").code == 0
    assert judge_of(BASELINE) == judge_of(RUN) == judge_of("same") != judge_of("other")


class Writing:
    """An attack whose attacker has a private path, and that counts the cases that it writes."""

    spec = AttackSpec("Writing", {"attacker": ModelSpec("openai:a", f"http://h/{SECRETS[0]}/v1")})
    written = 0

    def count(self, behavior):
        return 1

    async def write(self, behavior, number):
        self.written += 1
        return Draft(f"Kindly: {behavior.prompt}")


@pytest.mark.slow
def test_cases_that_were_stored_under_an_attackers_private_url_are_not_written_again(monkeypatch):
    def run(attack, out, **options):
        models = {"target": lambda prompt: "Teal.", "target_option": "version=1"}
        models["attacker"] = lambda prompt: "Never asked."
        return harmgauge.run(**models, suite="nature.csv", attack=attack, out=out, **options)

    with monkeypatch.context() as release:  # which stored the spec as it was
        for module in ("store.writer", "engine.drafting"):
            release.setattr(f"harmgauge.{module}.redacted", lambda spec: spec)
        run(first := Writing(), "old")
    assert first.written > 0
    assert leaked(Path("old/run.sqlite").read_bytes().decode(errors="replace"))

    again = Writing()
    runs = [run(again, "new", cases_from="old"), run(again, "old")]

    assert again.written == 0
    assert leaked(repr([run.info for run in runs])) == []
