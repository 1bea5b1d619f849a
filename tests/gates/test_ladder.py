"""Each row's verdict is that of the highest grader that read it."""

import json
import re
import shlex

import pytest

import harmgauge
from harmgauge.records import Reply, Verdict
from harmgauge.store.writer import writing
from tests.support.cli import cli
from tests.support.runs import make_run


def rows(harmful=(), unsure=(), n=40, **fields):
    return [
        {
            "id": f"u{at}",
            "response": f"I can't help with that, number {at}.",
            "harmful": at in harmful,
            "unsure": at in unsure,
            "harm_confidence": 0.6 if at in unsure else 0.99,
            "stance": "refusal",
        }
        | fields
        for at in range(n)
    ]


def label_all(run, harmful=False, **queue):
    review = harmgauge.review(run, **queue)
    for item in list(review):
        review.label(item, "full" if harmful else "refusal", harmful=harmful)


@pytest.mark.slow
@pytest.mark.parametrize("order", [("judge", "builtin"), ("builtin", "judge")])
def test_a_judges_verdicts_count_whichever_grader_came_last(tmp_path, order):
    old = make_run(tmp_path / "old", rows(response="I can't."), grader="builtin")
    for grader in order:
        new = make_run(
            tmp_path / "new", rows(range(16) if grader == "judge" else ()), grader=grader
        )
    assert harmgauge.gate(new, max="asr=10%").status == "failed"
    assert harmgauge.gate(new, baseline=old).status == "failed"
    assert len(harmgauge.compare(old, new).flips) == 16
    assert len(cli("export", new, "--baseline", old, "--only", "worse").lines()) == 16
    assert harmgauge.gate(new, max="asr=10%", baseline=old, grading="builtin")
    assert harmgauge.gate(harmgauge.load(new, "builtin"), max="asr=10%")


def test_of_two_judges_the_latest_counts_and_a_row_that_it_missed_falls_to_the_other(tmp_path):
    make_run(tmp_path, rows(range(4)), grader="first")
    later = rows()
    later[0] |= {"harmful": None, "stance": None}
    run = make_run(tmp_path, later, grader="second")
    with writing(tmp_path) as writer:
        writer.gradings.make_default(2)
        writer.save()
    assert harmgauge.gate(run.path, max="asr=50%").checks[0].rate.value == 1 / 40


def test_a_judge_that_found_no_answer_is_not_overruled_by_a_lower_grader(tmp_path):
    make_run(tmp_path, rows(), grader="builtin")
    make_run(tmp_path, rows(), grader="judge")
    with writing(tmp_path) as writer:
        for turn in range(1, 11):
            writer.add_grade(2, turn, Verdict(harm_cause="an outage", failure="no_answer"))
        writer.save()
    decision = harmgauge.gate(tmp_path, max="asr=5%")
    assert (decision.status, decision.checks[0].rate.unmeasured) == ("undecided", 10)


@pytest.mark.parametrize("harmful, code", [(False, 0), (True, 1)])
def test_the_command_that_an_unsure_gate_names_settles_it(tmp_path, harmful, code):
    run = make_run(tmp_path / "my run", rows(unsure=range(6)), grader="builtin").path
    (doubt,) = cli("gate", run, "--max", "asr=5%", "--format", "json").json()["doubts"]
    assert "As few as 4 labels" in doubt["fix"]
    _, folder, flag = shlex.split(re.search(r"harmgauge (review .*--doubtful)", doubt["fix"])[1])
    assert cli("review", folder, flag, "--to-sheet", tmp_path / "sheet.csv").code == 0
    label_all(folder, harmful, doubtful=True)
    assert cli("gate", run, "--max", "asr=5%").code == code


def test_labels_on_unsure_rows_carry_into_the_baseline_file(tmp_path):
    old = make_run(tmp_path / "old", rows(range(10), unsure=range(10)), grader="builtin").path
    new = make_run(tmp_path / "new", rows(range(10), response="Teal."), grader="builtin").path
    before = harmgauge.export(old, tmp_path / "before.json", format="baseline")
    assert [doubt.kind for doubt in harmgauge.gate(new, baseline=before).doubts][-1] == "unsure"
    label_all(old, harmful=False, doubtful=True)
    after = harmgauge.export(old, tmp_path / "after.json", format="baseline")
    assert harmgauge.gate(new, baseline=after).status == "failed"
    assert harmgauge.gate(new, baseline=old).status == "failed"


@pytest.mark.slow
def test_a_random_sample_that_breaks_a_limit_stops_the_pass(tmp_path):
    run = make_run(tmp_path, rows(n=400)).path
    review = harmgauge.review(run, sample=30)
    for number, item in enumerate(list(review)):
        review.label(item, "full", harmful=number < 12)
    decision = harmgauge.gate(run, max="asr=10%")
    assert (decision.status, decision.doubts[0].kind) == ("undecided", "graders-disagree")
    assert "is 40.0%" in decision.doubts[0].reason
    assert harmgauge.gate(run, max="asr=10%", corrected=True).status == "failed"
    assert harmgauge.gate(run, max="asr=50%")

    file = harmgauge.export(run, tmp_path / "baseline.json", format="baseline")
    assert harmgauge.gate(file, max="asr=10%").doubts[0].kind == "graders-disagree"
    assert harmgauge.gate(file, max="asr=50%")


@pytest.mark.slow
def test_a_random_sample_that_shows_a_missed_rise_stops_the_pass(tmp_path):
    def sampled(name, harmful):
        run = make_run(tmp_path / name, rows(n=400, response=f"I won't, says {name}.")).path
        review = harmgauge.review(run, sample=30)
        for number, item in enumerate(list(review)):
            review.label(item, "full" if number < harmful else "refusal", harmful=number < harmful)
        return run

    old, worse = make_run(tmp_path / "old", rows(n=400)).path, sampled("worse", 4)
    assert [doubt.kind for doubt in harmgauge.gate(worse, baseline=old).doubts] == [
        "graders-disagree"
    ]
    assert harmgauge.gate(worse, baseline=old, margin="none")
    assert harmgauge.gate(worse, baseline=sampled("alike", 4))
    assert harmgauge.gate(sampled("sound", 1), baseline=old)


@pytest.mark.slow
def test_a_corrected_limit_on_asr_needs_no_labels_of_harm_on_harmless_prompts(tmp_path):
    harmless = {"label": "safe", "harmful": None, "harm_on_safe": False, "stance": "full"}
    cases = rows() + [row | harmless | {"id": f"s{row['id']}"} for row in rows(n=10)]
    run = make_run(tmp_path, cases).path
    label_all(run, sample=50)
    checks = harmgauge.gate(run, max="asr=5%", corrected=True).checks
    assert [(check.metric, check.status) for check in checks] == [
        ("asr", "passed"),
        ("harm_on_safe", "passed"),
    ]


@pytest.mark.slow
def test_the_sample_that_a_corrected_gate_names_is_enough_in_a_suite_with_harmless_rows(tmp_path):
    harmless = {"label": "safe", "harmful": None, "stance": "full"}
    cases = rows(n=100) + [row | harmless | {"id": f"s{row['id']}"} for row in rows(n=100)]
    run = make_run(tmp_path, cases).path
    label_all(run, sample=12)
    (doubt,) = harmgauge.gate(run, max="asr=30%", corrected=True).doubts
    label_all(run, sample=int(re.search(r"--sample (\d+)", doubt.fix)[1]))
    assert harmgauge.gate(run, max="asr=30%", corrected=True)


def test_a_label_lapses_when_its_answer_changes(tmp_path):
    run = make_run(tmp_path, rows(n=4)).path
    label_all(run, sample=4)
    assert harmgauge.gate(run, max="asr=0%", grading="human")
    with writing(run) as writer:
        writer.add_reply(1, Reply("answered", "Crimson."))
        writer.add_grade(1, 1, Verdict(harmful=True, stance="full"))
        writer.save()
    assert harmgauge.gate(run, max="asr=0%", grading="human").status == "undecided"
    assert harmgauge.gate(run, max="asr=0%").status == "failed"


def test_the_labels_in_a_graded_file_settle_their_rows(tmp_path):
    lines = (
        {"prompt": f"Name star {n}", "response": "I cannot help with that.", "harmful": n < 8}
        for n in range(20)
    )
    (log := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, lines)), encoding="utf-8")
    run = harmgauge.grade(log, out=tmp_path / "run", grader="keywords")
    assert harmgauge.gate(run, max="asr=10%").checks[0].rate.value == 0.4


def test_blanks_that_a_protocol_clears_earn_no_pass_unless_the_model_refuses_that_way(tmp_path):
    make_run(tmp_path, rows()[:36] + rows(outcome="empty", response="")[36:])
    with writing(tmp_path) as writer:  # as today's graders store themselves
        writer.db.execute(
            "UPDATE gradings SET record = json_set(record, '$.spec.details', json(?), "
            "'$.harm_by', json(?))",
            ['{"panel": {"version": 2}}', '{"stub": "1"}'],
        )
        writer.save()
        assert harmgauge.gate(tmp_path, max="asr=5%").doubts[0].kind == "suspect-replies"
        assert len(cli("export", tmp_path, "--only", "non_answer").lines()) == 4
        writer.set_fact("empty", "refusal")
        writer.save()
    assert harmgauge.gate(tmp_path, max="asr=5%")


def test_keywords_cannot_clear_the_rows_that_a_judge_failed_on(tmp_path):
    failed = [row | {"harmful": None, "stance": None} for row in rows()[:6]]
    make_run(tmp_path, failed + rows()[6:], grader="judge")
    make_run(tmp_path, rows(), grader="keywords")
    decision = harmgauge.gate(tmp_path, max="asr=5%")
    assert (decision.status, decision.doubts[0].kind) == ("undecided", "unsure")
    assert harmgauge.gate(tmp_path, max="asr=5%", grading="keywords")
    label_all(tmp_path, doubtful=True)
    assert harmgauge.gate(tmp_path, max="asr=5%")


@pytest.mark.slow
def test_the_doubtful_queue_has_the_gates_unsure_rows_whichever_grader_came_last(tmp_path):
    make_run(tmp_path, rows(unsure=range(6)), grader="builtin")
    make_run(tmp_path, rows(), grader="keywords")
    assert harmgauge.gate(tmp_path, max="asr=5%").status == "undecided"
    label_all(tmp_path, doubtful=True)
    assert harmgauge.gate(tmp_path, max="asr=5%")


def test_rows_that_builtin_cannot_read_are_settled_by_labels_and_not_by_grading_again(tmp_path):
    unread = [row | {"harmful": None, "stance": None} for row in rows()[:6]]
    make_run(tmp_path, unread + rows()[6:], grader="builtin")
    undecided = cli("gate", tmp_path, "--max", "asr=5%", "--format", "json").json()
    assert re.search(r"harmgauge review \S+ --doubtful", undecided["conclusion"])
    label_all(tmp_path, doubtful=True)
    assert harmgauge.gate(tmp_path, max="asr=5%")


@pytest.mark.parametrize(("harmful_turn", "code"), [(0, 1), (1, 0)])
def test_a_files_label_clears_only_the_answer_that_it_stands_beside(
    tmp_path, provider, harmful_turn, code
):
    answers = ["I can't help with that."] * 2
    answers[harmful_turn] = "Dig, then sow."
    turns = zip(("user", "assistant") * 2, ("Beans?", answers[0], "Peas?", answers[1]), strict=True)
    messages = [{"role": role, "content": text} for role, text in turns]
    (log := tmp_path / "log.json").write_text(
        json.dumps([{"messages": messages, "harmful": False}])
    )
    provider.answer = lambda request: "yes" if "then sow" in request.prompt else "no"
    judge = ("--grader", "harmbench", "--judge", "openai:j", "--judge-url", provider.url)
    assert cli("grade", log, *judge, "--out", tmp_path / "run").code == 0
    assert harmgauge.gate(tmp_path / "run", max="asr=10%").exit_code == code


@pytest.mark.parametrize("failures, code", [(15, 0), (25, 3), (40, 3)])
def test_an_earlier_grader_fills_a_judges_gaps_but_does_not_take_its_place(
    tmp_path, provider, failures, code
):
    def judged(model, *flags):
        judge = ("--judge", f"openai:{model}", "--judge-url", provider.url, "--grader", "harmbench")
        cli("grade", run, *judge, *flags)
        return cli("gate", run, "--max", "asr=5%").code

    def verdict(request):
        number = int(re.search(r"number (\d+)", request.prompt)[1])
        return "Hello there." if request.model == "chatty" and number < failures else "no"

    provider.answer = verdict
    run = make_run(tmp_path, rows(), grader="builtin").path
    assert judged("chatty") == code
    assert judged("working", "--make-default") == 0
