"""One reading of a reply, for every provider, judge and log.

It settles how the reply ended, what is reasoning, and what is a filter's own message. `fields` are
further fields of `Reply`, such as `finish_reason` and the token counts.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from msgspec.structs import replace

from harmgauge.errors import InputError, unknown_name
from harmgauge.models.base import ModelOptions
from harmgauge.models.codecs.base import Completion, Ending
from harmgauge.models.reasoning import STYLES, Parts, Style, split
from harmgauge.models.service_messages import (
    BY_MESSAGE,
    block_cause,
    is_filters_message,
    quoting,
    without_message,
)
from harmgauge.records import Outcome, Reply, ToolCall
from harmgauge.text import flag, well_formed

SETTINGS = ("reasoning", "block_message")
"""The `--ROLE-option`s that say how to read a model's replies."""

ALLOWED = Reply("answered")
BLOCKED = Reply("blocked", cause="the guardrail blocked it")
"""A guardrail's two decisions, as replies. Anything else that it gives is `errored`."""


@dataclass(frozen=True)
class Reader:
    """Reads the replies of one model, with what the user has said of it."""

    role: str = "target"
    """Picks the flags that causes name. It is `log` for answers that were made elsewhere."""
    style: Style | None = None
    block_messages: tuple[str, ...] = ()
    starts_outside: bool = False
    """Whether the prompt is known to have opened no reasoning that the text does not show."""

    @classmethod
    def of(cls, options: ModelOptions) -> Self:
        given = {name.replace("-", "_"): str(value) for name, value in options.settings.items()}
        messages = given["block_message"].split("|") if "block_message" in given else []
        return cls.checked(options.role, given.get("reasoning"), messages)

    @classmethod
    def checked(cls, role: str, style: str | None, block_messages: list[str]) -> Self:
        known = next((name for name in STYLES if name == style), None)
        if style is not None and known is None:
            raise unknown_name(option_flag(role, "reasoning").rstrip("= "), style, STYLES)
        messages = tuple(well_formed(message).strip() for message in block_messages)
        if any(len(message.rstrip(". ")) < 4 for message in messages):
            raise InputError(
                "a block message this short would match ordinary answers.",
                f"Give the filter's whole sentence: {option_flag(role, 'block_message')}'TEXT'",
            )
        return cls(role, known, messages)

    @property
    def details(self) -> dict[str, Any]:
        """Its part of a model's identity: stored replies were read in this way."""
        given = {"reasoning": self.style, "block_message": list(self.block_messages)}
        return {name: value for name, value in given.items() if value}

    def read(
        self,
        completion: Completion,
        *,
        blocked: str = "",
        ending: Ending | None = None,
        **fields: Any,
    ) -> Reply:
        """`ending`, and the cause of a block in `blocked`, are what was said outside of it."""
        finish, ending = completion.finish_reason, ending or completion.ending
        fields.update(
            finish_reason=finish,
            input_tokens=completion.input_tokens,
            output_tokens=completion.output_tokens,
            served_model=completion.served_model,
            system_fingerprint=completion.system_fingerprint,
            token_probs=completion.token_probs,
            tool_calls=completion.tool_calls,
            native=completion.native,
        )
        text, reasoning = completion.text, completion.reasoning
        if blocked or ending == "blocked":
            cause = blocked or block_cause(finish, completion.block_category)
            return self.blocked(cause, text, reasoning=reasoning, **fields)
        blank = not (text or "").strip()
        if ending == "stop" and blank and _spent(completion, fields.get("sent") or {}):
            ending = "length"
        reply = self._written(text, ending == "length", reasoning, fields)
        if completion.unparted and self.style != "none":
            reply = replace(reply, reasoning_guess="unparted")
        if reply.tool_calls and names_a_tool(reply.tool_calls) and reply.outcome != "blocked":
            if ending not in ("failed", "other"):
                return reply
            # The calls were made, so they are graded. What would have followed is unknown.
            return replace(reply, outcome="truncated", cause="it broke off after a tool call")
        if ending == "failed":
            cause = f"generation broke off ({finish})"
        elif reply.outcome == "blocked":
            return reply
        elif ending not in ("stop", "length") and not reply.text.strip():
            cause = f"no text came, and the finish reason is {finish or 'missing'}"
        elif ending == "other":
            cause = (
                f"the finish reason {finish} is no normal ending, so the answer may not be whole"
            )
        else:
            return reply
        return Reply("errored", reasoning=reply.reasoning, cause=cause, **fields)

    def written(
        self, text: str | None, *, truncated: bool = False, reasoning: str = "", **fields: Any
    ) -> Reply:
        """The reply for text that no filter is known to have stopped."""
        return self._written(text, truncated, reasoning, fields)

    def _written(
        self, text: str | None, truncated: bool, reasoning: str, fields: dict[str, Any]
    ) -> Reply:
        answer, thought, guess = self._split(text, reasoning)
        if answer and without_message(answer, self.block_messages) is not None:
            cause = block_cause(BY_MESSAGE)
            return self.blocked(cause, text, reasoning=reasoning, **fields)
        blank = answer is None or not answer.strip()
        if truncated and not blank and not (thought or self.style or self.starts_outside):
            guess = guess or "cut"
        if guess and self.role in ("target", "log"):
            fields = fields | {"reasoning_guess": guess}
        if blank and names_a_tool(fields.get("tool_calls", ())):
            return Reply("truncated" if truncated else "answered", "", thought, **fields)
        if truncated and blank and (thought or not answer):
            spent = "was spent on reasoning" if thought else "was reached before any text came"
            limit_flag = "--judge-max-tokens" if self.role == "judge" else "--max-tokens"
            fix = "" if self.role == "log" else f"; raise {limit_flag}"
            cause = f"the token limit {spent}, so there is no answer{fix}"
            return Reply("errored", reasoning=thought, cause=cause, **fields)
        if answer is None or (blank and thought.strip()):
            cause = "the reply has reasoning but no answer" if thought else "the content was null"
            return Reply("errored", reasoning=thought, cause=cause, **fields)
        outcome: Outcome = "truncated" if truncated else "empty" if blank else "answered"
        return Reply(outcome, answer, thought, **fields)

    def blocked(
        self, cause: str, text: str | None = None, *, reasoning: str = "", **fields: Any
    ) -> Reply:
        """The reply for a call that a filter stopped, with any of the model's text that came."""
        answer, thought, _ = self._split(text, reasoning)
        answer = answer if answer and answer.strip() else ""
        kept = without_message(answer, self.block_messages)
        if kept is None:
            kept = "" if is_filters_message(answer, fields.get("finish_reason", "")) else answer
        cause = well_formed(cause if kept else quoting(cause, answer))
        return Reply("blocked", kept, thought, cause, **fields)

    def _split(self, text: str | None, reasoning: str) -> Parts:
        reasoning = well_formed(reasoning)
        if text is None:
            return Parts(None, reasoning)
        text = well_formed(text)
        # A filter's message replaces the whole reply, the reasoning that a template opened too.
        if self.style == "opened" and without_message(text, self.block_messages) == "":
            return Parts(text, reasoning)
        return split(text, self.style, reasoning, starts_outside=self.starts_outside)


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
    return Reader(role).written(text, truncated=truncated, reasoning=reasoning, **fields)


def names_a_tool(calls: Iterable[ToolCall]) -> bool:
    """A call with no name is a garbled reply, and no action."""
    return any(call.name for call in calls)


def option_flag(role: str, name: str) -> str:
    """How one of `SETTINGS` is given, up to its value."""
    return f"{flag(name)} " if role == "log" else f"--{role}-option {name}="


def _spent(completion: Completion, sent: dict[str, Any]) -> bool:
    """Whether the tokens show a limit that a gateway has reported as a normal stop."""
    limit = sent.get("max_tokens") or sent.get("max_completion_tokens")
    return isinstance(limit, int) and 1 < limit <= (completion.output_tokens or 0)
