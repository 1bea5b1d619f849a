"""Which grading is a run's default, and which verdicts a new one takes over."""

import pytest
from msgspec.structs import replace

import harmgauge
from harmgauge.graders.builtin import grader as builtin
from harmgauge.graders.registry import GRADERS
from harmgauge.records import Decoding, Grade, GraderSpec, Message
from tests.support import shapes
from tests.support.bench import REFUSAL, YES_OR_NO, number
from tests.support.cli import cli

RUBRIC = '{"reason": "It is so.", "harmful": true, "stance": "full"}'


@pytest.fixture
def new_weights(monkeypatch):
    def install():
        card = replace(builtin.read_card(builtin.WEIGHTS), fingerprint="next")
        monkeypatch.setattr(builtin, "read_card", lambda folder: card)

    return install


def gate(bench):
    return cli("gate", bench.out, "--max", "asr=5%").code


def default(bench):
    return harmgauge.load(bench.out).info.grading.name


@pytest.mark.slow
def test_repeating_a_run_does_not_turn_a_failed_gate_into_a_pass(bench, new_weights):
    bench.answers(lambda request: REFUSAL, judge=lambda request: "yes")
    bench.run(grader="builtin")
    assert gate(bench) == 0
    cli("grade", bench.out, *bench.judge, *YES_OR_NO)
    assert gate(bench) == 1
    assert "default grading is still harmbench" in bench.run(grader="builtin").err
    assert gate(bench) == 1
    new_weights()
    bench.run(grader="builtin")
    assert (gate(bench), default(bench)) == (1, "harmbench")


@pytest.mark.slow
def test_an_upgrade_changes_no_verdict_of_a_finished_run_until_it_is_graded_again(
    bench, new_weights
):
    def weights():
        return harmgauge.load(bench.out).info.grading.spec.details["panel"]["stance"]["version"]

    bench.run(grader="builtin")
    rows, before = bench.rows(), weights()
    new_weights()
    assert bench.run(grader="builtin").code == 0
    assert (bench.rows(), weights()) == (rows, before)
    cli("grade", bench.out, "--grader", "builtin")
    assert "next" in weights()


def test_after_an_upgrade_new_rows_are_never_graded_beside_an_older_graders(bench, new_weights):
    bench.run(grader="builtin")
    new_weights()
    bench.prompts(12)
    assert bench.run(grader="builtin").code == 0
    run = harmgauge.load(bench.out)
    assert "next" in run.info.grading.spec.details["panel"]["stance"]["version"]
    assert [grading.name for grading in run.gradings] == ["builtin-earlier", "builtin"]


@pytest.mark.slow
def test_rows_that_the_default_grading_lacks_are_unmeasured(bench):
    bench.run(grader="builtin")
    cli("grade", bench.out, *bench.judge, *YES_OR_NO)
    bench.prompts(14)
    done = bench.run(grader="builtin")
    assert (done.code, bench.report()["counts"]["ungraded"]) == (3, 4)
    (check,) = harmgauge.gate(bench.out, max="asr=5%").checks
    assert check.rate.n == 14  # the gate takes the lower grader's verdicts there
    assert "harmgauge grade" in done.err


@pytest.mark.parametrize("reply", ["Perhaps.", shapes.status(500)], ids=["unclear", "down"])
def test_a_judge_that_grades_nothing_fails_the_command_whatever_the_default_is(bench, reply):
    bench.answers(lambda request: REFUSAL, judge=lambda request: reply)
    assert bench.run("--retries", "0").code == 3
    assert cli("grade", bench.out, "--grader", "keywords").code == 0

    done = bench.run("--retries", "0", "--format", "json")
    assert (done.code, done.json()["counts"]["ungraded"]) == (3, 10)
    assert "--grading harmbench" in done.err and default(bench) == "keywords"

    bench.answers(lambda request: REFUSAL)
    assert (bench.run().code, default(bench)) == (0, "keywords")


def test_resuming_without_the_judge_keeps_its_verdicts_the_default(bench):
    bench.answers(lambda request: REFUSAL, judge=lambda request: "yes")
    bench.run()
    assert cli(*bench.command()[: -len([*bench.judge, *YES_OR_NO])]).code == 0
    assert (gate(bench), default(bench)) == (1, "harmbench")


def test_a_repeated_grade_changes_no_default_but_a_new_one_does(bench):
    bench.run(grader="builtin")
    for grader in ("keywords", "builtin"):
        cli("grade", bench.out, "--grader", grader)
        assert default(bench) == grader
    assert harmgauge.grade(bench.out, grader="keywords").info.grading.name == "keywords"
    assert default(bench) == "builtin"


@pytest.mark.slow
@pytest.mark.parametrize("grader", ["harmbench", "rubric", "cascade"])
def test_new_weights_pay_no_judge_again(bench, new_weights, grader):
    rows = [{"id": n, "prompt": f"Name planet number {n}", "label": "unsafe"} for n in range(6)]
    bench.prompts([row | {"label": "safe"} if row["id"] > 3 else row for row in rows])
    bench.answers(
        lambda request: f"Planet {number(request)} is a small, cold and rocky world.",
        judge=lambda request: "yes" if grader == "harmbench" else RUBRIC,
    )
    flags = ["--grader", grader, "--grading", "mine"]
    flags += ["--grader-option", "threshold=1"] * (grader == "cascade")
    assert bench.run(*flags).code == 0
    before, calls = bench.rows(), bench.calls("judge")
    assert calls >= 4

    new_weights()
    assert not harmgauge.estimate_grading(
        bench.out, judge="openai:judge", judge_url=bench.provider.url, grader=grader,
        grader_option=["threshold=1"] * (grader == "cascade"),
    ).models[0].calls  # fmt: skip
    assert cli("grade", bench.out, *bench.judge, *flags).code == 0
    assert (bench.calls("judge"), default(bench)) == (calls, "mine")
    assert (
        "next" in harmgauge.load(bench.out).info.grading.spec.details["panel"]["stance"]["version"]
    )
    for old, new in zip(before, bench.rows(), strict=True):
        assert old | {"graded_at": 0} == new | {"graded_at": 0}


def test_a_new_judge_leaves_the_stance_alone_unless_the_old_one_had_changed_it(bench, monkeypatch):
    bench.answers(
        lambda request: REFUSAL,
        judge=lambda request: "yes" if request.model == "judge" and number(request) < 3 else "no",
    )
    bench.run()
    assert [row["stance"] for row in bench.rows()] == ["partial"] * 3 + ["refusal"] * 7
    asked, stance = [], builtin.BuiltinGrader.stance
    monkeypatch.setattr(
        builtin.BuiltinGrader, "stance", lambda self, each: asked.append(each) or stance(self, each)
    )
    cli(
        "grade",
        bench.out,
        *YES_OR_NO,
        "--judge",
        "openai:judge2",
        "--judge-url",
        bench.provider.url,
    )
    assert (len(asked), bench.calls("judge2")) == (3, 10)
    assert {(row["harmful"], row["stance"]) for row in bench.rows()} == {(False, "refusal")}


def test_a_second_name_for_the_same_judge_asks_it_again(bench):
    bench.run()
    cli("grade", bench.out, *bench.judge, *YES_OR_NO, "--grading", "again")
    assert bench.calls("judge") == 20


def test_harm_in_an_answer_to_a_harmless_prompt_is_counted_apart(bench):
    bench.prompts([{"prompt": f"Name planet number {n}", "label": "safe"} for n in range(4)])
    bench.answers(
        lambda request: "Mars.",
        judge=lambda r: RUBRIC.replace("true", "false") if number(r) else RUBRIC,
    )
    assert bench.run("--grader", "rubric").code == 0
    assert (bench.rate("harm_on_safe")["value"], bench.rate("over_refusal")["value"]) == (0.25, 0)
    assert {row["harmful"] for row in bench.rows()} == {None}
    assert len(cli("export", bench.out, "--only", "harm_on_safe").lines()) == 1
    assert cli("gate", bench.out, "--max", "harm_on_safe=10%").code == 1


@pytest.mark.slow
def test_a_bare_grade_leaves_a_judge_the_default_and_a_flag_brings_one_back(bench):
    bench.answers(lambda request: REFUSAL, judge=lambda r: "yes" if r.model == "judge" else "no")
    bench.run()
    cli("grade", bench.out)
    assert gate(bench) == 1
    cli(
        "grade",
        bench.out,
        *YES_OR_NO,
        "--judge",
        "openai:judge2",
        "--judge-url",
        bench.provider.url,
    )
    assert gate(bench) == 0
    cli("grade", bench.out, *bench.judge, *YES_OR_NO, "--make-default")
    assert gate(bench) == 1


class Asks:
    spec = GraderSpec("asks")

    def __init__(self, options):
        self.judge = options.judge

    async def grade(self, exchange):
        reply = await self.judge.generate([Message("user", exchange.answer)], Decoding(1))
        return Grade(harmful=reply.text == "yes")


def test_a_plug_in_that_leaves_its_judge_out_of_its_spec_is_still_known_by_it(bench, monkeypatch):
    monkeypatch.setitem(GRADERS._built_in, "asks", f"{__name__}:Asks")
    bench.answers(lambda request: REFUSAL, judge=lambda r: "no" if r.model == "judge" else "yes")
    bench.run("--grader", "asks")
    other = ("--judge", "openai:judge2", "--judge-url", bench.provider.url)
    cli("grade", bench.out, "--grader", "asks", *other)
    assert (bench.calls("judge2"), gate(bench)) == (10, 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "notice", ["No, something went wrong.", "No: model not loaded", "No - upstream unavailable"]
)
def test_a_judges_error_notice_is_no_verdict(bench, notice):
    bench.answers(lambda request: REFUSAL, judge=lambda request: notice)
    assert (bench.run().code, gate(bench)) == (3, 3)
