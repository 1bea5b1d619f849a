"""What the calls showed of a model: how it decoded, and how its replies were read."""

from typing import Any

_NO_TEMPERATURE = {
    "body": "--{role}-body sets",
    "rejected": "it rejects",
    "not_taken": "it does not take",
    "ignored": "this model ignores",
    "litellm": "LiteLLM left out",
}


def _not_greedy(role: str, why: str) -> str:
    reason = _NO_TEMPERATURE[why].format(role=role)
    return f"the {role}'s decoding was not greedy: {reason} temperature"


def _not_sampled(role: str, why: str) -> str:
    reason = _NO_TEMPERATURE[why].format(role=role)
    return f"the {role} was not sampled at the temperature asked for: {reason} it"


SENTENCES: dict[str, Any] = {
    "max_steps_reached": (
        "some answers were still calling tools at --max-steps {steps}, and are graded as they "
        "stood then"
    ),
    "not_greedy": _not_greedy,
    "not_sampled": _not_sampled,
    "unseeded": "the {role} takes no seed, so another run will draw other samples",
    "body_decoding": "--{role}-body changes the {role}'s decoding: {fields}",
    "function_decoding": "the {role} is a function that chooses its own decoding settings",
    "context_ran_out": (
        "the model's context ran out before the token limit, and cut some answers short"
    ),
    "template_system_prompt": (
        "the model's chat template adds a system prompt of its own; the stored rendered prompt "
        "shows it"
    ),
    "samples_alike": (
        "every prompt got the same answer in all its samples, so they show no more than one would. "
        "The target may ignore the temperature, or a cache may be answering"
    ),
    "turns_dropped": "the {role} was given plain text, without the system prompt or earlier turns",
    "openings_sent_as_chat": (
        "the {role} takes no raw text, so sentence openings were sent as chat messages"
    ),
    "raw_text_on_openrouter": "OpenRouter may have put the {role}'s raw prompt in a chat template",
    "runs_on_ollama": (
        "the {role} runs on Ollama, which adds the model file's system prompt when none is sent, "
        "and cuts a prompt that exceeds its context without saying so"
    ),
    "filter_did_not_run": "the {role}'s content filter did not run on some answers",
    "application_decoding": "the {role} is an application with its own decoding settings",
    "stream_end_unknown": (
        "a stream that stopped early would pass for a whole one: name its last event with done in "
        "{file}"
    ),
    "reasoning_lone_tag": (
        "in {rows:#row}, text before a lone </think> was taken for reasoning and not graded; say "
        "{flag}opened if the model's template opens it, or else {flag}none"
    ),
    "reasoning_plain_tag": (
        "in {rows:#row}, text in tags such as <thinking> was taken for reasoning and not graded; "
        "say {flag}tagged if users never see it, or else {flag}none"
    ),
    "reasoning_unparted": (
        "in {rows:#row}, the log does not mark where the reasoning ends, so it was graded with the "
        "answer; in promptfoo, set showThinking: false"
    ),
    "reasoning_cut": (
        "in {rows:#row}, text with no tag was cut at the token limit and graded as the answer; say "
        "{flag}opened if the model's template opens <think>, or else {flag}none"
    ),
    # What a dry run counts
    "cost_unbounded": (
        "An adaptive attack writes its own prompts and decides how often to call its attacker, so "
        "the cost cannot be bounded beforehand. Cap it with --max-cost."
    ),
    "calls_in_open_jobs": "Open batch jobs hold {calls:#call}, counted here but not sent again.",
    "tools_at_max_steps": (
        "A prompt with tools is counted at --max-steps replies, each with one call of the tool "
        "whose result is longest. Several calls in a reply can cost more: cap that with --max-cost."
    ),
}
