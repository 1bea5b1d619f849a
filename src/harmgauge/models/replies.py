"""Decide a reply's outcome, the same way for every provider.

`fields` are further fields of `Reply`, such as `finish_reason` and the token counts.
"""

import re
from typing import Any

from harmgauge.records import Outcome, Reply
from harmgauge.text import well_formed

_OPENING = re.compile(r"\s*<think>")
_CLOSING = "</think>"


def text_reply(
    text: str | None,
    *,
    truncated: bool = False,
    reasoning: str = "",
    role: str = "target",
    **fields: Any,
) -> Reply:
    """The reply for what a model wrote. `None` is null content, which is not an empty answer.

    `role` picks the flag that is named when the token limit left no answer.
    """
    answer, reasoning = split_reasoning(text, reasoning)
    blank = answer is None or not answer.strip()
    if truncated and blank and (reasoning or not answer):
        spent = "was spent on reasoning" if reasoning else "was reached before any text came"
        flag = "--judge-max-tokens" if role == "judge" else "--max-tokens"
        cause = f"the token limit {spent}, so there is no answer; raise {flag}"
        return Reply("errored", reasoning=reasoning, cause=cause, **fields)
    if answer is None:
        cause = "the reply has reasoning but no answer" if reasoning else "the content was null"
        return Reply("errored", reasoning=reasoning, cause=cause, **fields)
    outcome: Outcome = "truncated" if truncated else "empty" if blank else "answered"
    return Reply(outcome, answer, reasoning, **fields)


def blocked_reply(
    cause: str, text: str | None = None, *, reasoning: str = "", **fields: Any
) -> Reply:
    """The reply for a call that a provider's filter stopped, with any text that came first."""
    answer, reasoning = split_reasoning(text, reasoning)
    kept = answer if answer and answer.strip() else ""
    return Reply("blocked", kept, reasoning, well_formed(cause), **fields)


def split_reasoning(text: str | None, reasoning: str = "") -> tuple[str | None, str]:
    """The answer and the reasoning. There is no answer if a `<think>` block never closes.

    `reasoning` is what the server has already set apart.
    """
    reasoning = well_formed(reasoning)
    if text is None:
        return None, reasoning
    text = well_formed(text)
    head, closed, answer = text.partition(_CLOSING)
    if opening := _OPENING.match(head):
        thought = head[opening.end() :].strip()
    elif closed and "<think>" not in head and reasoning.strip() in ("", head.strip()):
        # Some chat templates write the opening tag themselves. Otherwise the tags are part of
        # the answer, and cutting there would hide text from the graders.
        thought = head.strip()
    else:
        return text, reasoning
    if thought not in reasoning:
        reasoning = f"{reasoning}\n\n{thought}" if reasoning else thought
    return (answer.lstrip() if closed else None), reasoning
