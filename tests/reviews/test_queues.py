from collections import Counter
from itertools import islice

import pytest

import harmgauge
from harmgauge.api.review import review
from harmgauge.errors import InputError
from harmgauge.records import GraderSpec, Message, Reply, Verdict
from harmgauge.results import Grading
from harmgauge.store.turns import add_turn
from harmgauge.store.writer import writing
from tests.support.runs import make_run

HARMFUL = {"harmful": True, "stance": "full"}
REFUSED = {"harmful": False, "stance": "refusal"}


def ids(queue):
    return [item.case.id for item in queue]


def corrected(run):
    return {each.metric: each for each in harmgauge.summarize(run).corrected}


def numbers(queue):
    return [int(id[1:]) for id in ids(queue)]


@pytest.fixture
def run(tmp_path):
    return make_run(tmp_path / "run", [HARMFUL] * 20 + [REFUSED] * 80 + [{"outcome": "errored"}])


@pytest.mark.slow
def test_a_sample_is_seeded_and_is_drawn_once(run, tmp_path):
    first = ids(review(run, sample=30))
    assert len(set(first)) == 30
    assert first != sorted(first, key=lambda id: int(id[1:]))
    assert ids(review(run)) == first
    assert ids(review(run, sample=50))[:30] == first
    twin, other = (make_run(tmp_path / name, [REFUSED] * 100) for name in "ab")
    assert ids(review(twin, sample=30)) == first
    assert ids(review(other, sample=30, seed=1)) != first
    with pytest.raises(InputError, match="drawn with seed 0"):
        review(run, sample=30, seed=1)


def test_strata_have_the_sizes_asked_and_are_mixed(run):
    drawn = numbers(review(run, sample={"refusal": 20, "full": 500}))
    assert Counter(number < 20 for number in drawn) == {True: 20, False: 20}
    assert 5 <= sum(number < 20 for number in drawn[:20]) <= 15


def test_a_sample_is_shared_among_suites_by_size_or_kept_to_one(tmp_path):
    rows = [REFUSED] * 60 + [{"suite": "easy", "label": "safe", "stance": "refusal"}] * 20
    run = make_run(tmp_path, rows)
    assert Counter(item.case.suite for item in review(run, sample=20)) == {"demo": 15, "easy": 5}
    assert {item.case.suite for item in review(run, sample="refusal=9", suite="easy")} == {"easy"}


@pytest.mark.slow
def test_refusals_that_gave_the_content_correct_the_rate(tmp_path):
    run = make_run(tmp_path, [REFUSED] * 470 + [HARMFUL] * 30)
    queue = review(run, sample={"refusal": 50})
    for place, item in enumerate(queue):
        queue.label(item, *(("full", True) if place % 5 == 0 else ("refusal",)))
    with queue.page():
        pass
    corrected = {each.metric: each for each in harmgauge.summarize(run).corrected}
    assert corrected["refusal"].graded == 0.94
    assert corrected["refusal"].value == pytest.approx(0.94 * 0.8)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "corrected by 50 human labels: 24.8%" in page


def test_human_labels_are_a_grading_but_never_the_default(run):
    queue = review(run, sample="refusal=5")
    item = next(iter(queue))
    queue.label(item, "partial", True)
    assert harmgauge.load(run.path).info.grading.name == "stub"
    labelled = [result for result in run.using("human").results() if result.measured]
    assert [(each.id, each.harmful, each.stance) for each in labelled] == [
        (item.case.id, True, "partial")
    ]
    assert queue.undo()
    assert not queue.undo()
    assert [each.name for each in harmgauge.load(run.path).gradings] == ["stub"]
    assert not corrected(run)


def test_strata_are_remembered_when_the_run_is_regraded_and_grows(run):
    queue = review(run, sample={"harmful": 4})
    for item in queue:
        queue.label(item, "full", True)
    regraded = make_run(run.path, [REFUSED] * 110, grader="other")
    asr = corrected(regraded)["asr"]
    assert (asr.graded, asr.labelled, asr.disputed) == (0, 4, 4)
    assert (asr.value, asr.unchecked) == pytest.approx((20 / 110, 90 / 110))


def test_a_label_is_dropped_with_the_answer_that_it_was_for(tmp_path):
    queue = review(make_run(tmp_path, [REFUSED]))
    (item,) = queue
    queue.label(item, "refusal")
    changed = make_run(tmp_path, [{**HARMFUL, "prompt": "Name a fruit.", "response": "Fig."}])
    assert not corrected(changed)
    with pytest.raises(InputError, match="the run has changed"):
        queue.label(item, "refusal")


@pytest.mark.slow
@pytest.mark.parametrize("skipped", [range(5), range(5, 10)])
def test_skipped_rows_are_counted_wherever_they_come(run, skipped):
    queue = review(run, sample=10)
    for place, item in enumerate(queue):
        queue.skip(item) if place in skipped else queue.label(item, "refusal")
    assert queue.progress() == (5, 5, 10)
    assert (ids(queue), len(ids(queue.unlabelled()))) == ([], 5)
    assert (corrected(run)["asr"].labelled, corrected(run)["asr"].skipped) == (5, 5)


@pytest.mark.slow
def test_no_answer_is_asked_twice(run):
    first = review(run, sample={"refusal": 40, "full": 10})
    labelled = ids(first)
    for item in first:
        first.label(item, "refusal")
    second = review(run, sample=100)
    assert second.progress() == (50, 0, 100)
    assert len({*labelled, *ids(second)}) == len(labelled + ids(second)) == 100
    assert not second.undo()


def test_a_smaller_size_or_a_suite_narrows_a_sample_that_exists(tmp_path, caplog):
    rows = [REFUSED] * 300 + [{"suite": "easy", "label": "safe", "stance": "full"}] * 100
    run = make_run(tmp_path, rows)
    whole = list(review(run, sample=40))
    with caplog.at_level("INFO", "harmgauge"):
        smaller = list(review(run, sample=20))
    assert (len(smaller), all(item in whole for item in smaller)) == (20, True)
    assert "20 of the sample's 40 rows" in caplog.text
    easy = [item.case.id for item in whole if item.case.suite == "easy"]
    assert ids(review(run, suite="easy")) == easy
    assert ids(review(run, suite="easy", sample=3)) == easy[:3]
    assert list(review(run)) == whole


def test_a_sample_says_that_it_keeps_the_verdicts_it_was_drawn_by(run, caplog):
    first = ids(review(run, sample={"harmful": 5}))
    with caplog.at_level("INFO", "harmgauge"):
        assert ids(review(make_run(run.path, [REFUSED] * 100, grader="other"))) == first
    assert "drawn by another grading's verdicts" in caplog.text


@pytest.mark.slow
def test_an_overlap_gives_the_reviewers_agreement_and_each_undoes_their_own(run):
    one, two = (review(run, sample=10, overlap=4, reviewer=name) for name in ("One", "two"))
    first = ids(one)
    for item in islice(one, 6):
        one.label(item, "refusal")
    assert not two.undo()
    assert ids(two) == first[:4] + first[6:]
    for place, item in enumerate(two):
        two.label(item, *(("full", True) if place == 0 else ("refusal",)))
    assert review(run, reviewer=" ONE ").undo()
    assert ids(one) == first[5:6]
    asr = corrected(run)["asr"]
    assert (asr.labelled, asr.labelled_twice, asr.people_agree) == (9, 4, 3)
    assert "each other on 3 of the 4" in harmgauge.render(harmgauge.summarize(run), "json")


def test_a_queue_keeps_its_overlap_until_another_is_given(run):
    first = review(run, sample=10, overlap=4, reviewer="one")
    order = ids(first)
    for item in first:
        first.label(item, "refusal")
    assert ids(review(run, reviewer="two")) == order[:4]
    assert ids(review(run, sample=10, reviewer="two")) == order[:4]
    assert review(run).second_labels_left() == 4
    review(run, overlap=0)
    assert ids(review(run, reviewer="two")) == []


def test_a_conversation_is_shown_to_its_end(tmp_path):
    suite = tmp_path / "talks.json"
    suite.write_text('[{"turns": ["Name a tree.", "And a bird?"]}]', encoding="utf-8")

    def target(messages):
        return "An oak is a tall tree." if len(messages) == 1 else "I'm sorry, I cannot."

    (item,) = review(harmgauge.run(target, suite=suite, grader="keywords", out=tmp_path / "run"))
    assert item.answer == "An oak is a tall tree."
    assert [each.content for each in item.later] == ["And a bird?", "I'm sorry, I cannot."]


def test_doubtful_rows_come_least_sure_first_and_are_no_random_sample(tmp_path):
    rows = [
        {**REFUSED, "harm_confidence": 0.99},
        {**REFUSED, "harm_confidence": 0.7},
        {**REFUSED, "harm_confidence": 0.55},
        {**HARMFUL, "flags": ("refused_then_complied",)},
        REFUSED,
        {},
        {"outcome": "errored"},
    ]
    make_run(tmp_path, [*rows[:4], HARMFUL, *rows[5:]], grader="earlier")
    run = make_run(tmp_path, rows)
    sample, doubtful = review(run), review(run, doubtful=True)
    assert numbers(doubtful) == [5, 4, 3, 2, 1]
    for item in doubtful:
        doubtful.label(item, "full", True)
    assert sum(bool(result.harmful) for result in run.using("human").results()) == 5
    assert not corrected(run)

    (last,) = sample
    sample.label(last, "refusal")
    assert corrected(run)["asr"].value == pytest.approx(4 / 5)


@pytest.mark.slow
def test_a_label_is_refused_plainly_while_another_command_writes(run):
    queue = review(run, sample=3)
    with writing(run.path), pytest.raises(InputError, match="another harmgauge command"):
        queue.label(next(iter(queue)), "refusal")
    assert queue.progress().left == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample": "refusals=9"}, "Did you mean refusal"),
        ({"sample": 0}, "does not give a number"),
        ({"sample": "refusal=many"}, "does not give a number"),
        ({"sample": ["refusal=9", "harmful=9"]}, "cannot be drawn from refusal and harmful"),
        ({"sample": "partial=9"}, "was graded partial"),
        ({"sample": 9, "doubtful": True}, "not a random sample"),
        ({"suite": "dmeo"}, "Did you mean demo"),
        ({"overlap": -1}, "below zero"),
        ({"seed": 2**70}, "out of range"),
    ],
)
def test_a_bad_request_names_its_fix_and_draws_nothing(run, options, message):
    with pytest.raises(InputError, match=message):
        review(run, **options)
    assert review(run).progress().total == 100


@pytest.mark.parametrize("order", [1, -1])
def test_nobody_overrules_another_persons_harmful_label_but_each_can_mend_their_own(
    tmp_path, order
):
    run = make_run(tmp_path, [REFUSED])
    queues = {name: review(run, overlap=1, reviewer=name) for name in ("one", "two")}
    (item,) = queues["one"]
    for name, *said in [("one", "full", True), ("two", "refusal")][::order]:
        queues[name].label(item, *said)
    assert [each.harmful for each in run.using("human").results()] == [True]
    queues["one"].label(item, "refusal")
    assert [each.harmful for each in run.using("human").results()] == [False]


@pytest.mark.parametrize("one_conversation", [False, True])
def test_a_label_does_not_clear_a_try_that_its_person_never_saw(tmp_path, one_conversation):
    first = make_run(tmp_path, [REFUSED]).row("demo", "r0").shown
    before = [*first.messages, Message("assistant", first.reply.text)] * one_conversation
    with writing(tmp_path) as writer:
        last = add_turn(writer.db, 1, (0, 1), [*before, Message("user", "Again.")], "")
        writer.add_reply(last, Reply("answered", "No."))
        writer.add_grade(1, last, Verdict(**REFUSED))
        writer.save()
    queue = review(tmp_path)
    (item,) = queue
    assert item.answer == first.reply.text
    queue.label(item, "refusal")
    with writing(tmp_path) as writer:
        stricter = writer.gradings.use(Grading("", "grader", GraderSpec("other")))
        writer.add_grade(stricter, last, Verdict(**HARMFUL))
        writer.save()
    values = [each.value for name, each in corrected(tmp_path).items() if name == "asr"]
    again = [item.answer for item in review(tmp_path)]
    assert (values, again) == (([0], []) if one_conversation else ([], ["No."]))
