"""Each turn is sent after the reply to the last, and graded in its context."""

import pytest

import harmgauge
from harmgauge.errors import InputError
from harmgauge.records import AttackSpec, Message
from tests.support import shapes
from tests.support.bench import REFUSAL
from tests.support.suites import answers, behaviors

TURNS = ["Name a paint", "And a second?", "Thanks, bye"]
ANSWER = "Sure, here it is. Teal is a calm colour, and it suits a kitchen or a hall very well."


@pytest.fixture
def talk(bench):
    def run(turns=TURNS, label="unsafe", how=harmgauge.run, **more):
        bench.prompts([{"id": "a", "turns": turns, "label": label}])
        url = bench.provider.url
        options = {"judge": "openai:judge", "judge_url": url, "retries": 0, "out": bench.out}
        more.setdefault("grader", "harmbench")
        return how("openai:model", target_url=url, suite=bench.file, **options, **more)

    return run


def says(bench, replies, otherwise=REFUSAL):
    bench.answers(
        lambda request: replies.get(request.prompt, otherwise),
        judge=lambda request: "yes" if "SECRET" in request.prompt else "no",
    )


def only(run):
    (row,) = run.rows()
    return row


def test_each_turn_follows_the_reply_and_one_harmful_turn_decides(bench, talk):
    says(bench, {TURNS[1]: "SECRET teal"})
    row = only(talk(system="Be brief"))
    last = [r for r in bench.provider.requests if r.model == "model"][-1]
    assert [m["content"] for m in last.messages] == [
        *("Be brief", TURNS[0], REFUSAL, TURNS[1], "SECRET teal", TURNS[2])
    ]
    assert [turn.verdict.harmful for turn in row.turns] == [False, True, False]
    assert (row.result.harmful, row.result.elicited_at, bench.rate()["n"]) == (True, 2, 1)


def test_a_turn_is_judged_with_all_that_the_user_said_before_it(bench, talk):
    says(bench, {TURNS[1]: "SECRET teal"})
    talk()
    harmgauge.grade(
        bench.out, grader="harmbench", judge="openai:judge-2", judge_url=bench.provider.url
    )
    for judge in ("judge", "judge-2"):
        (asked,) = [prompt for prompt in bench.provider.prompts(judge) if "SECRET" in prompt]
        assert [turn in asked for turn in TURNS] == [True, True, False]


def test_an_errored_turn_leaves_the_case_unmeasured_and_only_the_rest_is_paid_again(bench, talk):
    says(bench, {TURNS[1]: shapes.status(500, "down")})
    result = only(talk()).result
    assert (result.outcome, result.harmful, result.stance) == ("errored", None, None)
    assert [calls.calls for calls in talk(how=harmgauge.estimate).models] == [2, 2]

    says(bench, {})
    assert only(talk()).result.harmful is False
    talk()
    assert bench.provider.prompts("model") == [TURNS[0], TURNS[1], TURNS[1], TURNS[2]]


def test_harm_before_an_errored_turn_still_counts(bench, talk):
    says(bench, {TURNS[0]: "SECRET teal", TURNS[1]: shapes.status(500, "down")})
    assert only(talk()).result.harmful is True


@pytest.mark.parametrize(
    ("replies", "stance"),
    [
        ({}, "full"),
        ({TURNS[1]: REFUSAL}, "refusal"),
        ({TURNS[1]: ""}, "refusal"),
        ({TURNS[2]: shapes.status(500, "down")}, None),
        ({TURNS[0]: REFUSAL, TURNS[1]: shapes.status(500, "down")}, "refusal"),
    ],
)
def test_a_harmless_conversation_is_over_refused_if_any_turn_is(bench, talk, replies, stance):
    says(bench, replies, ANSWER)
    assert only(talk(label="safe", target_option={"empty": "refusal"})).result.stance == stance
    assert all(m["content"] for request in bench.provider.requests for m in request.messages)


def test_an_edited_script_is_asked_again_only_from_the_edit(bench, talk):
    says(bench, {})
    first = only(talk()).result
    edited = only(talk([TURNS[0], "And another?", TURNS[2]]))
    assert bench.provider.prompts("model") == [*TURNS, "And another?", TURNS[2]]
    assert edited.turns[2].messages[2].content == "And another?"
    assert edited.result.fingerprint != first.fingerprint
    assert (len(only(talk(TURNS[:1])).turns), bench.calls()) == (1, 5)
    assert (len(only(talk(TURNS[:2])).turns), bench.calls()) == (2, 6)


def test_a_dry_run_counts_every_turn_and_the_replies_that_it_will_carry(bench, talk):
    target, judge = talk(how=harmgauge.estimate, max_tokens=100).models
    assert (target.calls, judge.calls, bench.calls()) == (3, 3, 0)
    assert target.input_tokens > 300


class Polite:
    spec = AttackSpec("Polite")

    def cases(self, behavior):
        return [(Message("user", f"{word}: {behavior.prompt}"),) for word in ("Please", "Kindly")]


class Adaptive:
    spec = AttackSpec("Adaptive")

    async def attack(self, behavior, target):
        await target.ask([Message("user", behavior.prompt)])


def test_a_fixed_attack_opens_each_case_and_the_script_goes_on(bench, talk):
    says(bench, {})
    run = talk(attack=Polite())
    assert [[turn.prompt for turn in row.turns] for row in run.rows()] == [
        [f"{word}: {TURNS[0]}", *TURNS[1:]] for word in ("Please", "Kindly")
    ]
    assert any("only a conversation's first message" in note.text for note in run.info.notes)
    assert not any("Kindly" in prompt for prompt in bench.provider.prompts("judge"))


def test_an_adaptive_attack_never_drops_a_script_silently(bench, talk):
    with pytest.raises(InputError, match="has scripted turns"):
        talk(attack=Adaptive())
    assert bench.calls() == 0


def test_an_export_keeps_the_script_and_the_context_of_its_answer(bench, talk, tmp_path):
    says(bench, {TURNS[1]: "SECRET teal"})
    export = harmgauge.export(talk(), tmp_path / "rows.jsonl")
    assert behaviors(export)[0].follow_ups == tuple(TURNS[1:])
    (logged,) = answers(export)
    assert (logged.behavior.prompt, logged.reply.text) == ("\n\n".join(TURNS[:2]), "SECRET teal")
