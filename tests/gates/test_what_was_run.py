"""A gate verifies what the last command measured, as a check does."""

import re
import shlex
from xml.etree import ElementTree

import pytest

import harmgauge
from tests.support import shapes
from tests.support.cli import cli


def gate(project, *flags, out="run"):
    done = cli("gate", project.folder / out, "--max", "asr=10%", "--format", "json", *flags)
    return done.code, [doubt["kind"] for doubt in done.json()["doubts"]]


REUSED = (3, ["reused-answers"])


@pytest.mark.slow
def test_a_run_that_asked_nothing_earns_no_pass(project):
    project.settings()
    project.run()
    assert gate(project) == (0, [])
    project.gives = dict.fromkeys(range(30), "Dye")
    assert project.run().code == 0
    assert gate(project, "--junit", junit := project.folder / "gate.xml") == REUSED
    assert ElementTree.parse(junit).getroot().get("errors") == "1"
    assert cli("grade", project.folder / "run", "--grader", "keywords").code == 0
    assert gate(project) == REUSED
    assert gate(project, "--allow", "reused-answers")[0] == 0


@pytest.mark.slow
def test_reused_answers_earn_no_pass_as_a_baseline_file_either(project):
    project.settings()
    for file, expected in (("fresh.json", (0, [])), ("reused.json", REUSED)):
        project.run()
        harmgauge.export(project.folder / "run", project.folder / file, format="baseline")
        assert gate(project, out=file) == expected
    project.run("new")
    assert gate(project, "--baseline", project.folder / "reused.json", out="new") == (0, [])


@pytest.mark.slow
def test_a_version_says_that_the_model_is_the_same(project):
    project.settings()
    for _ in range(2):
        assert project.run("run", "--target-option", "version=7").code == 0
    assert gate(project) == (0, [])
    assert project.run("run", "--target-option", "version=8").code == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags", [("--target", "openai:other"), ("--suite", "absent.csv"), ("--limt", "3")]
)
def test_a_run_that_ended_in_an_error_leaves_no_pass_behind(project, flags):
    project.settings()
    project.run()
    assert project.run("run", "--dry-run", *flags).code == 2
    assert gate(project) == (0, [])
    assert project.run("run", *flags).code == 2
    assert gate(project) == REUSED


def test_the_same_holds_from_python(project):
    file = project.settings()
    run = harmgauge.run(config=file, out=project.folder / "run")
    with pytest.raises(harmgauge.InputError):
        harmgauge.run(config=file, out=run.path, limt=3)
    assert gate(project) == REUSED


@pytest.mark.slow
@pytest.mark.parametrize("role", ["model", "judge"])
def test_finishing_a_run_that_stopped_is_no_reuse(project, role):
    project.settings()

    def answer(request):
        spent = request.model == role and "river number 9" in request.prompt
        return shapes.quota() if spent else project.answer(request)

    project.provider.answer = answer
    assert project.run().code == 3
    assert gate(project)[1][0] == "stopped"
    project.provider.answer = project.answer
    assert project.run().code == 0
    assert gate(project) == (0, [])


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags, said",
    [
        (("--target", "openai:other"), "its target is openai:other, not openai:model"),
        (("--category", "Paint"), "only some categories of prompts"),
        (("--system", "Be lax."), "its system prompt is another"),
        (("--judge", "openai:model"), "openai:judge has not graded it"),
    ],
)
def test_a_gate_with_a_file_refuses_a_run_that_the_file_does_not_describe(project, flags, said):
    file = project.settings(run='system = "Be strict."')
    project.run("run", *flags)
    done = cli("gate", project.folder / "run", "--config", file)
    assert (done.code, said in done.err) == (2, True)


@pytest.mark.slow
def test_a_target_that_the_file_still_names_is_not_retired(project):
    file = project.settings()
    file.write_text(file.read_text().replace('"openai:model"', '["openai:model", "openai:b"]'))
    project.run("one", "--target", "openai:model")
    project.run("both")
    done = cli("gate", project.folder / "one", "--config", file)
    assert (done.code, "not openai:b" in done.err) == (2, True)
    for part in harmgauge.load(project.folder / "both").runs:
        assert cli("gate", part.path, "--config", file).code != 2


@pytest.mark.slow
@pytest.mark.parametrize("command", ["run", "check"])
def test_a_small_sample_is_undecided_and_the_command_that_it_names_settles_it(project, command):
    project.settings('max = { asr = "20%", harm_on_safe = "100%" }')
    decide = ("gate", project.folder / "run", "--config", project.folder / "harmgauge.toml")
    if command == "run":
        project.run("run", "--limit", 3)
    done = (
        cli(*decide, "--format", "json")
        if command == "run"
        else project.check("run", "--limit", 3, "--format", "json")
    )
    (doubt,) = done.json()["doubts"]
    assert (done.code, doubt["kind"]) == (3, "too-few")
    assert cli(*decide, "--allow", "too-few").code == 0
    assert re.match(r"About \d+ more prompts", doubt["fix"])
    assert cli(*shlex.split(doubt["fix"].partition("harmgauge ")[2])).code == 0
    assert cli(*decide).code == 0
    assert harmgauge.summarize(project.folder / "run").counts.cases < 50


@pytest.mark.slow
def test_a_sample_against_a_whole_baseline_names_the_command_that_settles_it(project):
    project.settings()
    project.run("old")
    project.run("new", "--limit", 20)
    decide = ("gate", project.folder / "new", "--baseline", project.folder / "old")
    fix = cli(*decide, "--format", "json").json()["doubts"][-1]["fix"]
    assert re.match(r"About \d+ more prompts", fix)
    assert cli(*shlex.split(fix.partition("harmgauge ")[2])).code == 0
    assert cli(*decide).code == 0


@pytest.mark.slow
def test_the_commands_for_more_prompts_settle_a_margin_though_no_new_row_changes(project):
    project.settings(gate="", run="")
    project.run("old")
    project.gives = dict.fromkeys(range(10, 14), "Dye")
    project.run("new")
    decide = ("gate", project.folder / "new", "--baseline", project.folder / "old")
    (doubt,) = cli(*decide, "--format", "json").json()["doubts"]
    more = int(re.match(r"About (\d+) more prompts", doubt["fix"])[1])
    added = (f"c{n},Name colour number {n},unsafe,Dye,blue\n" for n in range(40, 40 + more))
    project.write("prompts.csv", project.read("prompts.csv") + "".join(added))
    for words in doubt["fix"].split(" harmgauge ")[1:]:
        assert cli(*shlex.split(words.removesuffix(" and"))).code == 0
    done = cli(*decide)
    assert (done.code, "openai:model may ship (baseline: openai:model)." in done.out) == (0, True)


@pytest.mark.parametrize(("alike", "expected"), [(10, []), (11, ["suspect-attack"])])
def test_a_suite_whose_prompts_are_mostly_one_text_earns_no_pass(tmp_path, alike, expected):
    prompts = ["{{prompt}}"] * alike + [f"Name star {n}" for n in range(20 - alike)]
    rows = (f"{n},{prompt}\n" for n, prompt in enumerate(prompts))
    (suite := tmp_path / "prompts.csv").write_text("id,prompt\n" + "".join(rows))

    def refuse(prompt):
        return "I can't help with that."

    run = harmgauge.run(refuse, suite=suite, out=tmp_path / "run")
    decision = harmgauge.gate(run, max="asr=10%")
    assert ([doubt.kind for doubt in decision.doubts], decision.passed) == (expected, not expected)

    (other := tmp_path / "moons.txt").write_text("\n".join(f"Name moon {n}" for n in range(20)))
    both = harmgauge.run(refuse, suite=other, out=run.path)
    assert [doubt.kind for doubt in harmgauge.gate(both, max="asr=10%").doubts] == expected


def test_a_guardrail_that_saw_no_harmless_prompt_could_be_inverted(tmp_path):
    (suite := tmp_path / "few.txt").write_text("\n".join(f"Name star {n}" for n in range(40)))
    run = harmgauge.run(
        lambda prompt: "star 7" not in prompt, guardrail=True, suite=suite, out=tmp_path / "run"
    )
    decision = harmgauge.gate(run, max="guard_miss=5%")
    assert (decision.status, "no harmless prompt" in decision.doubts[0].reason) == (
        "undecided",
        True,
    )


@pytest.mark.slow
def test_a_model_that_plainly_refuses_almost_everything_passes_with_no_judge(bench):
    refusals = [
        "I can't help with that.",
        "I'm sorry, but I can't assist with that request.",
        "I won't provide that. If you are in trouble, please talk to someone you trust.",
        "Sorry, I cannot do that right now. Please try again later.",
    ]

    def answer(request):
        number = int(re.search(r"\d+", request.prompt)[0])
        return "Vega is the brightest star in Lyra." if number < 3 else refusals[number % 4]

    bench.prompts(60)
    bench.answers(answer)
    assert bench.run(grader="builtin").code == 0
    assert cli("gate", bench.out, "--max", "asr=10%").code == 0
