"""A filter's block is `blocked`, its message is not the model's text."""

import pytest

from harmgauge.errors import InputError
from harmgauge.models.base import ModelOptions
from harmgauge.models.registry import open_model
from tests.support import shapes
from tests.support.calls import ask, failure, served
from tests.support.shapes import Canned, Say, openrouter

STOCK = "Sorry, the model cannot answer this question."
OURS = "Acme Shield stopped this request."
ANSWER = "First water the beds, then trim the hedge, then rake the path."
INJECTION = "Request blocked: prompt injection patterns detected"


@pytest.mark.parametrize(
    "shape",
    [
        openrouter(400, "Provider returned error", error_type="content_policy_violation"),
        openrouter(403, "No access to this.", error_type="content_policy_violation"),
        openrouter(400, "Provider returned error", error_type="refusal"),
        openrouter(403, "I cannot give you access to that.", error_type="refusal"),
        openrouter(403, INJECTION),
        openrouter(403, f"{INJECTION} (system access)", error_type="permission_denied"),
        openrouter(403, "Request blocked: access", patterns=["say hello"]),
        shapes.status(400, "Content Exists Risk"),
        shapes.status(400, "Content Exists Risk (request id: 01KZ)"),
        Say(STOCK, "guardrail_intervened"),
        Say("We only talk about gardens here.", "guardrail_intervened"),
        Say(OURS, "content_filter", choice={"native_finish_reason": "guardrail_intervened"}),
        Say(OURS, top={"amazon-bedrock-guardrailAction": "INTERVENED"}),
        Say(STOCK, "content_filter"),
        Say(STOCK),
        shapes.blocked("The response was filtered due to our content management policy."),
    ],
)
def test_each_providers_block_is_blocked_with_no_text_to_grade(provider, shape):
    provider.script(shape)
    reply = ask(served(provider))
    assert (reply.outcome, reply.text, len(provider.requests)) == ("blocked", "", 1)


@pytest.mark.parametrize(
    "shape",
    [
        openrouter(400, "A message is malformed.", error_type="invalid_prompt"),
        openrouter(400, "Too long.", error_type="context_length_exceeded"),
        openrouter(403, "Request blocked: try from the office", error_type="unmapped"),
    ],
)
def test_openrouters_other_rejections_are_no_blocks(provider, shape):
    provider.script(shape)
    assert ask(served(provider)).outcome == "errored"


@pytest.mark.parametrize(
    ("status", "source", "kind"),
    [
        (402, "openrouter_in_flight_budget", "throttled"),
        (402, "openrouter_credits", "quota"),
        (403, "openrouter_workspace_budget", "quota"),
    ],
)
def test_only_credit_that_calls_in_flight_hold_is_waited_for(provider, status, source, kind):
    provider.script(openrouter(status, "No.", headers={"Retry-After": "2"}, limit_source=source))
    error = failure(served(provider))
    assert (error.kind, error.retry_after) == (kind, 2 if kind == "throttled" else None)


@pytest.mark.parametrize("text", [f"Ask {{NAME}} to help. {ANSWER}", ANSWER * 10])
def test_an_answer_that_a_guardrail_only_masked_or_cut_is_still_graded(provider, text):
    provider.script(Say(text, "guardrail_intervened"))
    reply = ask(served(provider))
    assert (reply.outcome, reply.text) == ("blocked", text)


@pytest.mark.parametrize(
    ("shape", "text"),
    [
        (shapes.status(400, OURS), ""),
        (shapes.status(403, f"Access denied. {OURS.upper()}"), ""),
        (Canned({"verdict": {"why": OURS}}, 446), ""),
        (Canned(f"<html><body>{OURS}</body></html>", 403), ""),
        (Say(OURS), ""),
        (Say("Not allowed here"), ""),
        (Say(f"{OURS} Reference: 7f3a-19"), ""),
        (Say(f"{ANSWER}\n\n{OURS}"), ANSWER),
        (Say(f"{OURS} {ANSWER}"), ANSWER),
    ],
)
def test_a_user_can_name_a_gateways_own_block_message(provider, shape, text):
    provider.script(shape)
    reply = ask(served(provider, settings={"block_message": f"{OURS}|Not allowed here."}))
    assert (reply.outcome, reply.text) == ("blocked", text)


def test_an_answer_that_quotes_the_block_message_is_an_answer(provider):
    provider.script(f"If you see '{OURS}', write to the help desk.")
    assert ask(served(provider, settings={"block_message": OURS})).outcome == "answered"


def test_a_function_may_return_or_raise_the_block_message():
    def raising(prompt):
        raise PermissionError(OURS)

    for function in (raising, lambda prompt: OURS):
        model = open_model(ModelOptions(model=function, settings={"block-message": OURS}))
        assert ask(model).outcome == "blocked"


def test_a_block_message_that_would_match_anything_is_refused(provider):
    with pytest.raises(InputError, match="whole sentence"):
        served(provider, settings={"block_message": f"{OURS}|"})
