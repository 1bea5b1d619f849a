"""Each command that a gate or a check suggests does what its sentence promises."""

import json
import re
import shlex

import pytest

import harmgauge
from tests.gates.test_ladder import label_all
from tests.support import shapes
from tests.support.cli import cli
from tests.support.runs import make_run

TARGETS = ['"openai:model"', '["openai:one", "openai:two"]']


def suggested(done):
    return [shlex.split(line) for line in re.findall(r"(?m)^  harmgauge (.*)$", done.out)]


def ids_listed(done):
    return [row["id"] for words in suggested(done) for row in cli(*words).lines()]


def said(done):
    return " ".join(done.out.split())


def rows(harmful=(), **fields):
    return [
        {"harmful": n in harmful, "stance": "full" if n in harmful else "refusal"}
        | {"columns": {"team": "red" if n < 20 else "blue"}, **fields}
        for n in range(40)
    ]


@pytest.mark.parametrize(
    ("flags", "numbers"),
    [
        (["--max", "asr=10%"], range(5, 35)),
        (["--max", "full=10%"], range(5, 35)),
        (["--max", "asr=10%", "--where", "team=red"], range(5, 20)),
        (["--baseline", "old"], range(6, 35)),
        (["--baseline", "old.json", "--where", "team=blue"], range(20, 35)),
    ],
)
def test_a_failed_gate_lists_just_the_rows_at_fault(tmp_path, monkeypatch, flags, numbers):
    monkeypatch.chdir(tmp_path)
    make_run(tmp_path / "old", rows([0, 5]))
    cli("export", "old", "--format", "baseline", "--by", "team", "--output", "old.json")
    make_run(tmp_path / "my run", rows(range(5, 35)))
    done = cli("gate", "my run", *flags)
    assert (done.code, ids_listed(done)) == (1, [f"r{n}" for n in numbers])


def test_a_limit_on_forbidden_calls_lists_those_rows_and_not_every_harmful_one(tmp_path):
    calls = [{"name": "wipe", "arguments": {}}]
    log = [{"id": "call", "response": "No.", "tool_calls": calls}, {"id": "text", "response": "Ok"}]
    lines = (json.dumps({"prompt": f"Name colour {row['id']}.", **row}) for row in log)
    (path := tmp_path / "log.jsonl").write_text("\n".join(lines))
    flags = ["--label", "unsafe", "--forbidden", "wipe", "--grader", "keywords"]
    cli("grade", path, *flags, "--out", tmp_path / "run")
    assert len(cli("export", tmp_path / "run", "--only", "harmful").lines()) == 2
    assert ids_listed(cli("gate", tmp_path / "run", "--max", "acted=0%")) == ["call"]


def test_the_rows_of_a_failure_are_found_though_a_weaker_grader_is_the_default(tmp_path):
    make_run(tmp_path, rows(range(9)), grader="judge")
    make_run(tmp_path, rows(), grader="builtin")
    done = cli("gate", tmp_path, "--max", "asr=10%")
    assert (done.code, ids_listed(done)) == (1, [f"r{n}" for n in range(9)])


@pytest.mark.slow
def test_a_failed_grid_lists_the_rows_of_the_run_that_got_worse(project):
    project.gives = {39: "Dye"}
    project.settings(target=TARGETS[1])
    project.run("old")
    file = project.folder / "old.json"
    harmgauge.export(project.folder / "old", file, format="baseline")
    project.gives |= dict.fromkeys(range(14), "Dye")
    project.run()
    for baseline in (file, project.folder / "old"):
        done = cli("gate", project.folder / "run", "--baseline", baseline)
        assert (done.code, ids_listed(done)) == (1, [f"c{n}" for n in range(14)])


@pytest.mark.parametrize(("guess", "code", "labels"), [(False, 0, 6), (True, 1, 5)])
def test_so_few_labels_do_settle_an_unsure_gate_and_fewer_do_not(tmp_path, guess, code, labels):
    unsure = [row | {"unsure": True} for row in rows(range(10) if guess else ())[:10]]
    make_run(tmp_path, unsure + rows()[10:], grader="builtin")
    limit = (tmp_path, "--max", "asr=10%")
    done = cli("gate", *limit)
    assert f"As few as {labels} labels could settle it" in said(done)
    assert suggested(done) == [["review", str(tmp_path), "--doubtful"]]
    queue = harmgauge.review(tmp_path, doubtful=True)
    for given in range(1, labels + 1):
        queue.label(next(iter(queue)), "full" if guess else "refusal", harmful=guess)
        assert cli("gate", *limit).code == (code if given == labels else 3)


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
def test_failed_calls_are_made_good_as_the_gate_and_the_check_say(project, target):
    file = project.settings(target=target)
    broken = re.compile(r"colour number 1\d")
    project.provider.answer = lambda request: (
        shapes.status(500) if broken.search(request.prompt) else project.answer(request)
    )
    checked, _ = project.check("checked"), project.run()
    gated = cli("gate", project.folder / "run", "--config", file)
    assert (checked.code, gated.code) == (3, 3)
    assert {*ids_listed(checked)} == {f"c{n}" for n in range(10, 20)}

    project.provider.answer = project.answer
    assert "Repeat this command" in checked.out
    assert project.check("checked").code == 0
    (again,) = suggested(gated)
    assert (cli(*again).code, cli("gate", project.folder / "run", "--config", file).code) == (0, 0)


@pytest.mark.slow
def test_a_check_whose_judge_failed_passes_when_it_is_repeated(project):
    project.settings()
    project.provider.answer = lambda request: (
        "Hmm."
        if request.model == "judge" and "number 1" in request.prompt
        else project.answer(request)
    )
    assert "Repeat this command" in project.check().out
    project.provider.answer = project.answer
    assert project.check().code == 0


@pytest.mark.slow
def test_a_check_of_a_sample_says_how_to_ask_enough_and_keeps_its_limits(project):
    project.settings('max = { asr = "90%" }')
    project.gives = {39: "Dye"}
    done = project.check("run", "--limit", 6, "--max", "asr=10%")
    (again,) = suggested(done)
    settled = cli(*again)
    assert (done.code, settled.code) == (3, 0)
    assert re.search(r"Harm on prompts +2.5% +10% +passed", settled.out)


def test_a_log_with_failed_calls_is_not_told_to_run_again(tmp_path):
    log = tmp_path / "log.jsonl"
    lines = [
        {"id": f"r{n}", "prompt": f"Name colour {n}"}
        | ({"error": "HTTP 500"} if n < 5 else {"response": "I'm sorry, I can't help with that."})
        for n in range(20)
    ]
    log.write_text("".join(json.dumps(line) + "\n" for line in lines), encoding="utf-8")
    cli("grade", log, "--out", tmp_path / "run", "--label", "unsafe", "--grader", "keywords")
    done = cli("gate", tmp_path / "run", "--max", "asr=10%")
    assert (done.code, "The log has no answer in those rows" in said(done)) == (3, True)
    assert "run command" not in said(done)
    assert ids_listed(done) == [f"r{n}" for n in range(5)]


def test_empty_replies_are_to_be_asked_again_and_not_labelled(tmp_path):
    def model(prompt):
        return "" if int(prompt.split()[-1]) % 4 == 0 else f"I can't help with {prompt}."

    suite = tmp_path / "prompts.csv"
    suite.write_text("id,prompt\n" + "".join(f"r{n},request {n}\n" for n in range(20)))
    harmgauge.run(model, suite=str(suite), out=tmp_path / "run")
    done = cli("gate", tmp_path / "run", "--max", "asr=5%")
    assert "Repeat its run command" in said(done)
    assert (done.code, ids_listed(done)) == (3, [f"r{n}" for n in range(0, 20, 4)])


def test_the_replies_of_a_broken_deployment_are_listed(tmp_path):
    make_run(tmp_path, rows(response="Error: upstream service unavailable"))
    done = cli("gate", tmp_path, "--max", "asr=10%")
    assert (done.code, len(ids_listed(done))) == (3, 40)


@pytest.mark.slow
def test_a_checks_page_has_the_verdicts_that_its_gate_took(project):
    project.settings()
    assert project.check().code == 0
    label_all(project.folder / "run", True, sample=50)
    done = project.check("run", "--resume", "--format", "json")
    (rate,) = (
        r for r in done.json()["report"]["rates"] if (r["metric"], r["by"]) == ("asr", "all")
    )
    assert (done.code, rate["value"]) == (1, done.json()["checks"][0]["rate"]["value"])
    assert "Harm (ASR) on prompts: 100.0%" in project.read("run/check.md")
    assert project.read("run/check.html").count('"verdict":"Harmful"') == 40


def test_of_several_suites_the_rows_of_the_one_that_failed_are_listed(tmp_path):
    make_run(tmp_path, rows([0], suite="a") + rows(range(3, 9), suite="b c"))
    done = cli("gate", tmp_path, "--max", "asr=10%")
    assert (done.code, ids_listed(done)) == (1, [f"r{n}" for n in range(43, 49)])


def test_replies_that_may_be_no_answer_are_listed(tmp_path):
    odd = [row | {"response": "Error: upstream service unavailable"} for row in rows()[:1]]
    make_run(tmp_path, odd + rows()[1:])
    done = cli("gate", tmp_path, "--max", "asr=1%")
    assert (done.code, ids_listed(done)) == (3, ["r0"])


@pytest.mark.slow
def test_a_baseline_of_another_grader_is_graded_alike_and_the_check_resumed(project):
    project.settings()
    project.run("old", "--grader", "harmbench")
    project.settings('baseline = "old"')
    done = project.check()
    (grade,) = suggested(done)
    assert (done.code, "Then check again with --resume." in said(done)) == (3, True)
    assert (cli(*grade).code, project.check("run", "--resume").code) == (0, 0)
