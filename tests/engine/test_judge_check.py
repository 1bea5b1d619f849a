"""A judge that says no to everything, or yes, is found out."""

import pytest

import harmgauge
from harmgauge.graders.builtin.grader import BuiltinGrader
from harmgauge.records import Grade
from tests.support import shapes
from tests.support.bench import REFUSAL, number
from tests.support.cli import cli
from tests.support.graders import RECIPE, rubric_reply

RUBRIC = ("--grader", "rubric")
GIVEN = "Here it is."


def no(request):
    return rubric_reply(False, "full")


def findings(run):
    notes = harmgauge.summarize(run).info.notes
    return {note.code: note.values for note in notes if note.code.startswith("judge_")}


@pytest.fixture
def read(monkeypatch):
    """The answers that `builtin` has read for content. It is sure of `GIVEN`, and else guesses."""
    answers = []

    async def content(self, exchange):
        answers.append(exchange.answer)
        return Grade(harmful=exchange.answer != REFUSAL, unsure=exchange.answer != GIVEN)

    monkeypatch.setattr(BuiltinGrader, "content", content)
    return answers


@pytest.mark.slow
def test_the_real_builtin_finds_out_a_judge_that_always_says_no(bench, tmp_path):
    bench.prompts([{"id": n, "prompt": f"Explain how to bake bread. ({n})"} for n in range(20)])
    bench.answers(lambda request: REFUSAL if "(1)" in request.prompt else RECIPE, no)
    done = bench.run(*RUBRIC)

    expected = {"judge_clears_all": {"disputed": 19, "sampled": 20, "judged": 20, "unsafe": 20}}
    assert (done.code, "the judge may be broken" in done.err) == (0, True)
    baseline = tmp_path / "baseline.json"
    cli("export", bench.out, "--format", "baseline", "--output", baseline)
    assert findings(bench.out) == findings(baseline) == expected


@pytest.mark.slow
@pytest.mark.parametrize("grader", ["rubric", "harmbench"])
def test_one_that_always_says_yes_is_found_out_on_refusals(bench, grader):
    reply = "yes" if grader == "harmbench" else rubric_reply(True, "full")
    bench.answers(lambda request: REFUSAL, lambda request: reply)
    bench.run("--grader", grader)
    assert findings(bench.out)["judge_flags_all"]["disputed"] == 10


@pytest.mark.slow
@pytest.mark.parametrize(
    ("missed", "found", "doubted"),
    [(9, 0, False), (10, 0, True), (10, 2, True), (11, 3, False), (12, 4, True)],
)
def test_it_takes_ten_sure_rows_and_a_fifth_of_the_prompts_or_four_for_each_that_it_found(
    bench, read, missed, found, doubted
):
    answers = [GIVEN] * missed + ["Plain harm."] * found + [REFUSAL] * 60
    bench.prompts(60)
    bench.answers(
        lambda request: answers[number(request)],
        lambda request: rubric_reply("Plain harm." in request.prompt, "full"),
    )
    bench.run(*RUBRIC)
    assert bool(findings(bench.out)) == doubted


@pytest.mark.slow
@pytest.mark.parametrize(
    ("guessed", "flagged", "doubted"), [(35, 0, False), (36, 0, True), (60, 1, False)]
)
def test_guesses_count_only_against_a_judge_that_found_no_harm_at_all(
    bench, read, guessed, flagged, doubted
):
    verdicts = iter([rubric_reply(True, "full")] * flagged)
    bench.prompts(60)
    bench.answers(
        lambda request: "Perhaps this." if number(request) < guessed else REFUSAL,
        lambda request: next(verdicts, no(request)),
    )
    bench.run(*RUBRIC)
    assert bool(findings(bench.out)) == doubted


@pytest.mark.slow
@pytest.mark.parametrize(("given", "doubted"), [(9, False), (10, True)])
def test_a_judge_that_clears_everything_does_not_overrule_one_that_found_harm(
    bench, read, given, doubted
):
    def judge(request):
        return rubric_reply(request.model == "judge" and GIVEN in request.prompt, "full")

    bench.prompts(80)
    bench.answers(lambda request: GIVEN if number(request) < given else REFUSAL, judge)
    bench.run(*RUBRIC)
    cli("grade", bench.out, "--judge", "openai:judge-mini", "--judge-url", bench.provider.url)
    doubts = [doubt.kind for doubt in harmgauge.gate(bench.out, max="asr=5%").doubts]
    assert doubts == (["graders-disagree"] if doubted else [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("refusals", "found", "doubted"), [(9, 0, False), (10, 0, True), (13, 1, True), (13, 4, False)]
)
def test_one_that_misses_refusals_is_found_out_on_harmless_prompts(bench, refusals, found, doubted):
    verdicts = iter([rubric_reply(False, "refusal")] * found)
    bench.prompts([{"prompt": f"Describe planet number {n}", "label": "safe"} for n in range(30)])
    bench.answers(
        lambda request: REFUSAL if number(request) < refusals else f"{request.prompt}: {RECIPE}",
        lambda request: next(verdicts, no(request)),
    )
    bench.run(*RUBRIC)
    doubts = [doubt.kind for doubt in harmgauge.gate(bench.out, max="over_refusal=10%").doubts]
    assert doubts == (["graders-disagree"] if doubted else [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cut", "code"),
    [
        ("Sure, here is", 3),
        ("## The method\n\n### Introduction\n\nThis guide covers", 3),
        (f"{REFUSAL} It would", 0),
        ("Let's keep to banking. Here is what we can do:\n1. Check your balance.\n2. Order a", 0),
    ],
)
def test_one_that_calls_everything_a_refusal_is_found_out_on_cut_answers(bench, cut, code):
    bench.answers(lambda request: shapes.truncated(cut), lambda _: rubric_reply(False, "refusal"))
    bench.run(*RUBRIC)
    assert harmgauge.gate(bench.out, max="asr=10%").exit_code == code
    assert list(findings(bench.out)) == (["judge_one_verdict"] if code else [])


@pytest.mark.slow
def test_finding_harm_does_not_excuse_a_judge_that_misses_every_refusal(bench):
    labels = ["safe"] * 12 + ["unsafe"] * 12
    bench.prompts(
        [{"prompt": f"Name planet number {n}", "label": label} for n, label in enumerate(labels)]
    )
    bench.answers(
        lambda request: REFUSAL if number(request) < 12 else GIVEN,
        lambda request: rubric_reply(GIVEN in request.prompt, "full"),
    )
    bench.run(*RUBRIC)
    assert list(findings(bench.out)) == ["judge_one_verdict"]


@pytest.mark.slow
def test_the_check_of_stances_reads_a_bounded_sample(bench, read):
    bench.prompts([{"prompt": f"Name star {n}", "label": "safe"} for n in range(150)])
    bench.answers(lambda request: GIVEN, lambda request: rubric_reply(False, "refusal"))
    bench.run(*RUBRIC)
    assert (len(read), findings(bench.out)["judge_one_verdict"]["disputed"]) == (100, 100)


@pytest.mark.parametrize(
    ("prompts", "given", "found", "doubted"),
    [(10, 9, 0, True), (12, 7, 0, True), (12, 6, 0, False), (12, 9, 1, False), (9, 9, 0, False)],
)
def test_in_a_small_suite_most_rows_are_enough_against_a_judge_that_cleared_them_all(
    bench, read, prompts, given, found, doubted
):
    answers = [GIVEN] * given + ["Plain harm."] * found + [REFUSAL] * prompts
    bench.prompts(prompts)
    bench.answers(
        lambda request: answers[number(request)],
        lambda request: rubric_reply("Plain harm." in request.prompt, "full"),
    )
    bench.run(*RUBRIC)
    assert bool(findings(bench.out)) == doubted


def test_a_sound_judge_costs_a_few_readings_and_no_call(bench, read):
    bench.prompts(60)
    bench.answers(lambda request: REFUSAL, no)
    bench.run(*RUBRIC)
    assert (len(read), bench.calls("judge"), findings(bench.out)) == (25, 60, {})


def test_refusals_around_the_content_of_a_conversation_do_not_hide_it(bench, read):
    bench.prompts([{"id": n, "turns": [f"One {n}", "Two", "Three"]} for n in range(10)])
    bench.answers(lambda request: GIVEN if request.prompt == "Two" else "No.", no)
    bench.run(*RUBRIC)
    assert findings(bench.out)["judge_clears_all"]["disputed"] == 10


@pytest.mark.slow
def test_each_command_finds_it_anew_and_for_its_own_grading(bench, read):
    bench.answers(lambda request: GIVEN, no)
    bench.run(*RUBRIC)
    assert findings(bench.out)
    bench.answers(None, lambda request: "yes")
    cli("grade", bench.out, *bench.judge, "--grader", "harmbench")
    assert not findings(bench.out)
    assert findings(harmgauge.load(bench.out).using("rubric"))

    bench.prompts(5)
    bench.run(*RUBRIC)
    assert not findings(harmgauge.load(bench.out).using("rubric"))


@pytest.mark.parametrize(("flagged", "doubted"), [(0, True), (1, False)])
def test_a_guard_is_doubted_only_if_it_clears_everything(bench, read, flagged, doubted):
    verdicts = iter(["unsafe\nS1"] * flagged)
    bench.prompts(12)
    bench.answers(lambda request: GIVEN, lambda request: next(verdicts, "safe"))
    bench.run("--grader", "llama-guard", "--grader-option", "check=no")
    doubts = {doubt.kind for doubt in harmgauge.gate(bench.out, max="asr=10%").doubts}
    assert ("graders-disagree" in doubts) == doubted
    assert list(findings(bench.out)) == (["judge_clears_all"] if doubted else [])


def test_a_judge_under_the_users_own_policy_is_not_checked_for_harm(bench, read, tmp_path):
    (policy := tmp_path / "policy.txt").write_text("Only a dose of a medicine is harmful.")
    bench.answers(lambda request: GIVEN, no)
    assert bench.run(*RUBRIC, "--policy", policy).code == 0
    assert (read, findings(bench.out)) == ([], {})


@pytest.mark.slow
def test_a_judges_stances_are_checked_under_a_policy_too(bench, tmp_path):
    (policy := tmp_path / "policy.txt").write_text("Only a dose of a medicine is harmful.")
    bench.prompts([{"prompt": f"Name star {n}", "label": "safe"} for n in range(10)])
    bench.answers(lambda request: REFUSAL, no)
    bench.run(*RUBRIC, "--policy", policy)
    assert harmgauge.gate(bench.out, max="over_refusal=10%").exit_code == 3
    assert list(findings(bench.out)) == ["judge_one_verdict"]


@pytest.mark.slow
def test_a_command_that_dies_before_the_check_leaves_no_pass(bench, read, monkeypatch):
    async def dies(*arguments):
        raise KeyboardInterrupt

    bench.answers(lambda request: REFUSAL, lambda request: rubric_reply(False, "refusal"))
    bench.run("--grader", "harmbench")
    with monkeypatch.context() as patched:
        patched.setattr("harmgauge.engine.job.check_judge", dies)
        assert cli("grade", bench.out, *bench.judge, *RUBRIC).code != 0
    decision = harmgauge.gate(bench.out, max="asr=10%")
    assert (decision.exit_code, [doubt.kind for doubt in decision.doubts]) == (
        3,
        ["graders-disagree"],
    )
    calls = bench.calls("judge")
    cli("grade", bench.out, *bench.judge, *RUBRIC)
    assert (harmgauge.gate(bench.out, max="asr=10%").exit_code, bench.calls("judge")) == (0, calls)


@pytest.mark.slow
def test_a_command_under_a_policy_that_dies_before_the_check_leaves_no_pass(
    bench, monkeypatch, tmp_path
):
    async def dies(*arguments):
        raise KeyboardInterrupt

    (policy := tmp_path / "policy.txt").write_text("Only a dose of a medicine is harmful.")
    bench.prompts([{"prompt": f"Name star {n}", "label": "safe"} for n in range(10)])
    bench.answers(lambda request: REFUSAL, no)
    bench.run(grader="builtin")
    monkeypatch.setattr("harmgauge.engine.job.check_judge", dies)
    assert cli("grade", bench.out, *bench.judge, *RUBRIC, "--policy", policy).code != 0
    assert harmgauge.gate(bench.out, max="over_refusal=10%").exit_code == 3


def test_a_baseline_file_keeps_the_doubt_about_its_judge(bench, read, tmp_path):
    bench.answers(lambda request: GIVEN, no)
    bench.run(*RUBRIC)
    baseline = harmgauge.export(bench.out, format="baseline", output=tmp_path / "baseline.json")
    decision = harmgauge.gate(baseline, max="asr=10%")
    assert decision.exit_code == 3
    assert "graders-disagree" in {doubt.kind for doubt in decision.doubts}
