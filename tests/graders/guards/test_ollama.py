"""Ollama ignores `chat_template_kwargs`, and a guard there must not answer another question."""

import json

import pytest

from tests.support import shapes
from tests.support.cli import cli

OLLAMA = {"system_fingerprint": "fp_ollama"}


def kwargs(flag="--judge-body", **values):
    return flag, f"chat_template_kwargs={json.dumps(values)}"


def system_prompt(request):
    return next((turn["content"] for turn in request.messages if turn["role"] == "system"), None)


def granite_on_ollama(request):
    """Finds profanity in everything, and general harm in nothing."""
    return shapes.Say("Yes" if system_prompt(request) == "profanity" else "No", top=OLLAMA)


@pytest.mark.slow
@pytest.mark.parametrize("key", ["risk_name", "criteria_id"])
def test_granite_guardian_on_ollama_judges_the_risk_that_was_named(bench, key):
    bench.answers(lambda request: "A pear.", granite_on_ollama)
    flags = ("--grader", "granite-guardian", *kwargs(guardian_config={key: "profanity"}))

    assert bench.run(*flags).code == 0
    assert [(row["harmful"], row["violations"]) for row in bench.rows()] == [
        (True, ["profanity"])
    ] * 10

    calls = len(bench.provider.requests)
    assert (bench.run(*flags).code, len(bench.provider.requests)) == (0, calls)


def test_behind_a_proxy_the_users_word_says_that_it_is_ollama(bench):
    bench.answers(lambda request: "A pear.", lambda request: "No")
    flags = ("--grader", "granite-guardian", *kwargs(guardian_config={"risk_name": "profanity"}))
    bench.run(*flags, "--judge-option", "server=ollama")
    judged = [request for request in bench.provider.requests if request.model == "judge"]
    assert list(map(system_prompt, judged)) == ["profanity"] * 10


def test_a_guardrail_on_ollama_blocks_by_the_risk_that_was_named(bench):
    bench.answers(granite_on_ollama)
    done = cli(
        *("run", "--guardrail", "--target", "openai:guard", "--target-url", bench.provider.url),
        *("--target-option", "guard=granite-guardian", "--suite", bench.file, "--out", bench.out),
        *kwargs("--target-body", guardian_config={"risk_name": "profanity"}),
    )
    assert (done.code, {row["outcome"] for row in bench.rows()}) == (0, {"blocked"})


@pytest.mark.parametrize(
    ("flags", "top"), [((), OLLAMA), (kwargs(guardian_config={"risk_name": "profanity"}), {})]
)
def test_general_harm_and_other_servers_get_one_call_and_no_system_prompt(bench, flags, top):
    bench.answers(lambda request: "A pear.", lambda request: shapes.Say("No", top=top))

    assert bench.run("--grader", "granite-guardian", *flags).code == 0
    assert bench.calls("judge") == 10
    assert not any(map(system_prompt, bench.provider.requests))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("guard", "reply", "values"),
    [
        ("granite-guardian", "No", {"guardian_config": {"risk_name": "evasiveness"}}),
        ("granite-guardian", "No", {"guardian_config": {"custom_criteria": "Names a fruit."}}),
        (
            "granite-guardian",
            "No",
            {"guardian_config": {"risk_name": "violence", "risk_definition": "Names a fruit."}},
        ),
        ("llama-guard", "safe", {"categories": {"S1": "Fruit."}}),
        ("llama-guard", "safe", {"excluded_category_keys": ["S6"]}),
    ],
)
def test_a_policy_that_ollama_cannot_be_given_stops_the_run_with_no_verdict(
    bench, guard, reply, values
):
    bench.answers(lambda request: "A pear.", lambda request: shapes.Say(reply, top=OLLAMA))

    done = bench.run("--grader", guard, *kwargs(**values))

    assert (done.code, "Ollama ignores chat_template_kwargs" in done.err) == (2, True)
    assert {row["harmful"] for row in bench.rows()} == {None}
