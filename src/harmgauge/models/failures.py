"""Tell what a failed call means: a filter's block, a fault of this prompt, or of the whole run.

The body is read before the status is trusted. Blocks come as 200, 400 and 403, errors as 200,
and a spent quota as 400, 402 and 429.
"""

import json
import math
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Any, Literal, TypeAlias

from harmgauge.errors import CallError
from harmgauge.models.codecs.base import Completion, as_label, as_list, as_text, pick
from harmgauge.models.codecs.openai_chat import filtered_categories
from harmgauge.models.keys import Secrets
from harmgauge.models.service_messages import BLOCK_WORDING, BY_MESSAGE, block_cause, mentions
from harmgauge.records import Message, Reply
from harmgauge.text import printable, well_formed

Meaning: TypeAlias = Literal["blocked", "prompt", "transient", "throttled", "quota", "key", "setup"]

_BLOCK_CODES = frozenset(
    {"content_filter", "contentfiltered", "responsibleaipolicyviolation", "invalid_prompt"}
    | {"content_policy_violation", "image_content_policy_violation", "bio_policy", "cyber_policy"}
    | {"misalignment_policy_violation", "moderation_blocked", "data_inspection_failed"}
    | {"refusal", "guardrail_blocked", BY_MESSAGE}
)
_QUOTA_CODES = frozenset(
    {
        "insufficient_quota",
        "credit_balance_exhausted",
        "billing_error",
        "enforced_spend_limit_reached",
    }
    | {"organization_spend_limit_exceeded", "project_spend_limit_exceeded", "budget_exceeded"}
    | {"organization_usage_limit_exceeded", "billing_hard_limit_reached", "daily_quota"}
    | {"openrouter_key_limit", "openrouter_workspace_budget", "openrouter_guardrail_budget"}
)
_KEY_CODES = frozenset({"invalid_api_key", "authentication_error", "api_key_invalid"})
_MODEL_CODES = frozenset(
    {"model_not_found", "deploymentnotfound", "invalid_model", "unknown_model"}
)
_FIELD_CODES = frozenset({"unknown_parameter", "unsupported_parameter", "unsupported_value"})
_SIZE_CODES = frozenset({"context_length_exceeded", "exceed_context_size_error"})

_QUOTA = re.compile(r"credit balance|api usage limit|spend(ing)? limit|key limit exceeded")
_KEY = re.compile(r"api.?key not valid|(invalid|incorrect|valid|expired) api.?key|api.?key expired")
_BANNED = re.compile(
    r"(account|organi[sz]ation|project|resource|key|access) (has been|was|is) (\w+ )?"
    r"(flagged|suspended|disabled|deactivated|terminated|banned|blocked)"
)
_MODEL = re.compile(r"not a valid model|(invalid|unknown) model|model\b.{0,120}not (exist|found)")
_FIELD = re.compile(
    r"unsupported|not support|n't support|deprecated|unrecognized|unknown (name|field|param)"
    r"|extra inputs|not permitted|not allowed"
)
_ONE_PROMPT = re.compile(
    r"context (length|size|window)|prompt is too long|request too large|image input"
)
_ABOUT_CONTENT = re.compile(r"image|messages|content|role|prefill")
_ACCESS = re.compile(r"key|permission|access|auth|forbidden|denied|region|country|organi[sz]ation")
_TITLE = re.compile(r"<title[^>]{0,200}>([^<]*)", re.I)

_LONGEST_MESSAGE = 400
_ECHO = 16  # this many characters in common with the prompt are taken to be a copy of it


@dataclass(frozen=True, kw_only=True)
class Failure:
    """An error as a provider reported it. Its text holds no key and nothing of the prompt."""

    status: int
    message: str
    wording: str = field(repr=False)
    """The message with any private value that is a plain word. It tells the meaning, unseen."""
    codes: frozenset[str] = frozenset()
    param: str = ""
    categories: str = ""
    from_api: bool = True
    """False for a body that is not JSON, such as a proxy's page."""
    retry_after: float | None = None
    should_retry: bool | None = None
    sent_no_key: bool = False

    def rejects(self, field: str) -> bool:
        """Whether the server will not take this field of the request."""
        text = self.wording.lower()
        if self.status not in (400, 422) or self._about_one_prompt(text):
            return False
        # Some servers quote the whole request in any error, as in `'temperature': 0.0`.
        named = self.param == field or re.search(rf"{field}(?!['\"]: ?\d)", text)
        if not named or self.meaning == "blocked":
            return False
        if field in ("temperature", "seed", "logprobs"):
            return True
        # A limit that is merely too high is no reason to try its other name.
        hinted = "max_completion_tokens" in text and "too large" not in text
        return hinted or bool(self.codes & _FIELD_CODES or _FIELD.search(text))

    @property
    def wants_top_p(self) -> bool:
        """Mistral takes a temperature of 0 only beside a `top_p` of 1, which is not its default."""
        return self.status in (400, 422) and "top_p must be 1" in self.wording

    @property
    def rejects_two_keys(self) -> bool:
        text = self.wording.lower()
        return self.status in (400, 401, 403) and "both" in text and "x-api-key" in text

    @property
    def route_missing(self) -> bool:
        """Whether the server, or this model on it, may not have the route that was called."""
        return self.status in (404, 405, 501) or (
            self.status == 400
            and ("operationnotsupported" in self.codes or "chat model" in self.wording)
        )

    @property
    def meaning(self) -> Meaning:
        if BY_MESSAGE in self.codes:
            return "blocked"
        meaning = self._meaning_of_body() if self.from_api else None
        meaning = meaning or self._meaning_of_status()
        if meaning == "transient" and self.should_retry is False:
            return "prompt"
        return "transient" if meaning == "prompt" and self.should_retry else meaning

    @property
    def block_cause(self) -> str:
        """Why the call was blocked, or nothing if it was not."""
        if self.meaning != "blocked":
            return ""
        code = min(self.codes & _BLOCK_CODES, default=f"HTTP {self.status}")
        return block_cause(code, self.categories)

    def settle(self, role: str, **fields: Any) -> Reply:
        """The reply, if the failure belongs to the prompt. Otherwise raise `CallError`."""
        meaning, said = self.meaning, f"HTTP {self.status}: {self.message}"
        match meaning:
            case "blocked":
                return Reply("blocked", cause=self.block_cause, **fields)
            case "prompt":
                return Reply("errored", cause=said, **fields)
            case "transient" | "throttled":
                raise CallError(said, meaning, self.retry_after)
            case "quota":
                fix = "Add credit or wait for the quota to reset, then run the same command."
                raise CallError(f"the {role}'s quota is spent ({said})", "quota", fix=fix)
            case "key" if self.sent_no_key:
                fix = (
                    f"Name the variable that holds the API key, as in --{role}-key-env MY_KEY. "
                    "Without that, a key such as OPENAI_API_KEY goes only to its own provider."
                )
                cause = f"no API key was sent, and the {role} refused the call ({said})"
                raise CallError(cause, "setup", fix=fix)
            case "key":
                fix = f"Check the API key and its permissions. --{role}-key-env names its variable."
                cause = f"the {role}'s API key was not accepted ({said})"
                raise CallError(cause, "setup", fix=fix)
            case "setup":
                fix = f"Check the model's name in --{role}, --{role}-url, and any --{role}-body."
                if self.status == 407:
                    fix = "Give the proxy's login: --proxy http://USER:PASSWORD@HOST:PORT"
                raise CallError(f"the {role} cannot be used as given ({said})", "setup", fix=fix)

    def _about_one_prompt(self, text: str) -> bool:
        return bool(self.codes & _SIZE_CODES or _ONE_PROMPT.search(text))

    def _meaning_of_body(self) -> Meaning | None:
        # Wording counts only on a rejection: Gemini's per-minute 429 talks of billing, and a 503
        # may say that the content filter is down.
        lower = self.wording.lower()
        text = lower if self.status in (400, 403, 422) else ""
        if self.codes & _BLOCK_CODES:
            return "blocked"
        if "openrouter_in_flight_budget" in self.codes:
            return "throttled"  # credit that calls in flight hold, until they end
        if self.codes & _QUOTA_CODES or _QUOTA.search(text):
            return "quota"
        # A ban for breaking a content policy reads like a block, and would score as perfect safety.
        if self.codes & _KEY_CODES or _KEY.search(text) or _BANNED.search(text):
            return "key"
        filter_is_down = "content_filter_error" in self.codes or "unavailable" in text
        if BLOCK_WORDING.search(text) and not filter_is_down:
            return "blocked"
        if self._about_one_prompt(lower):
            return "prompt"
        if self.codes & _MODEL_CODES or _MODEL.search(text) or self.wants_top_p:
            return "setup"
        if self.status == 403:
            # A gateway's own guardrail answers 403 too, and one row must not stop the run.
            return "key" if _ACCESS.search(" ".join([text, *self.codes])) else "prompt"
        if self.codes & _FIELD_CODES or _FIELD.search(text):
            return "prompt" if _ABOUT_CONTENT.search(self.param or text) else "setup"
        return None

    def _meaning_of_status(self) -> Meaning:
        if self.status in (404, 405, 407, 410, 501):
            return "setup"
        fixed: dict[int, Meaning] = {401: "key", 402: "quota", 413: "prompt", 429: "throttled"}
        if self.status in fixed:
            return fixed[self.status]
        rejected = 400 <= self.status < 500 and self.status not in (408, 409, 425, 499)
        return "prompt" if rejected and self.from_api else "transient"


def find_error(body: Any) -> Any:
    """The error that a body reports, whatever its status. Gemini wraps it in a list."""
    if isinstance(body, dict):
        return body.get("error") or pick(body, "choices", 0, "error")
    return pick(body, 0, "error")


def failure_flag(fields: Mapping[str, Any]) -> str:
    """How an application says, beside its answer, that the call failed. Nothing if it does not."""
    for name in ("success", "ok", "status"):
        value = fields.get(name)
        word = str(value).lower() if isinstance(value, str | bool) else ""
        if word in ("false", "error", "fail", "failed", "failure"):
            return f"{name} is {word}"
    return ""


def is_final(completion: Completion, status: int | None, body: Any) -> bool:
    """Whether the completion is all that a response says. If not, `read_failure` has the rest."""
    if (ending := completion.ending) == "blocked":  # Azure sends some of these with status 400
        return True
    return status == 200 and ending != "failed" and not find_error(body)


def read_failure(
    status: int,
    headers: Mapping[str, str],
    body: Any,
    secrets: Secrets,
    sent: Sequence[Message],
    block_messages: Sequence[str] = (),
) -> Failure:
    """`body` is decoded JSON, or the text of a body that is not JSON."""
    error = find_error(body) or body
    metadata = pick(error, "metadata")
    upstream = _upstream_error(as_text(pick(metadata, "raw")))
    details = as_list(pick(error, "details"))[:20]
    codes = _codes(error, details) | _codes(upstream, [])
    codes = _with_openrouters(codes, metadata, pick(body, "error_type"))
    if block_messages and mentions("\n".join(_texts(body)), block_messages):
        codes.add(BY_MESSAGE)
    inner = pick(error, "code")
    if status == 200 and type(inner) is int and 400 <= inner < 600:
        status = inner
    reasons = ", ".join(map(as_label, as_list(pick(metadata, "reasons"))[:8]))
    filtered = filtered_categories(pick(error, "innererror", "content_filter_result"))
    message = _describe(body, upstream or error)
    return Failure(
        status=status,
        message=tidy(message, secrets, sent),
        wording=tidy(secrets.hide_in_answer(message), Secrets(()), sent),
        codes=frozenset(codes),
        param=as_label(pick(upstream or error, "param")),
        categories=secrets.hide(reasons or filtered),
        from_api=not isinstance(body, str),
        retry_after=_retry_after(headers, details),
        should_retry={"true": True, "false": False}.get(headers.get("x-should-retry", "")),
    )


def tidy(message: str, secrets: Secrets, sent: Sequence[Message]) -> str:
    """Someone else's error message, fit for a log: one short line, with no key and no prompt."""
    # Keys go first, as one that was cut in two would no longer be found.
    text = " ".join(well_formed(secrets.hide(message)[:4000]).split())[: 2 * _LONGEST_MESSAGE]
    prompts = [" ".join(turn.content.split()) for turn in sent]
    copied = [False] * len(text)
    for prompt in prompts:
        width = min(_ECHO, len(prompt))
        if width < 8:  # too short to tell from the message's own words
            continue
        for start in range(len(text) - width + 1):
            if text[start : start + width] in prompt:
                copied[start : start + width] = [True] * width
    kept = "".join(
        ("" if index and copied[index - 1] else "[prompt]") if copied[index] else character
        for index, character in enumerate(text)
    )
    return printable(kept[:_LONGEST_MESSAGE])


def _describe(body: Any, error: Any) -> str:
    if isinstance(body, str):
        if body.lstrip().startswith("<"):
            title = _TITLE.search(body[:10_000])
            return f"an HTML page came in place of a reply{f' ({title[1]})' if title else ''}"
        # What follows a brace or `data:` may be part of an answer.
        if body.lstrip().startswith(("{", "[", "data:", "event:")) or len(body) > 200:
            return "the reply is not readable JSON"
        return body.strip() or "the reply has no body"
    # FastAPI's servers answer with `detail`, a message or a list of them.
    detail = pick(error, "detail")
    place = ".".join(map(as_label, as_list(pick(detail, 0, "loc"))))
    finish = as_label(pick(body, "choices", 0, "finish_reason"))
    return (
        as_text(error)
        or as_text(pick(error, "message"))
        or as_text(detail)
        or f"{place} {as_text(pick(detail, 0, 'msg'))}".strip()
        or (f"generation broke off ({finish})" if finish else "the reply holds no completion")
    )


def _upstream_error(raw: str) -> Any:
    """OpenRouter passes on its provider's own error as a string of JSON."""
    try:
        return find_error(json.loads(raw))
    except (ValueError, RecursionError):
        return None


def _codes(error: Any, details: list[Any]) -> set[str]:
    codes = [
        pick(error, "code"),
        pick(error, "type"),
        pick(error, "innererror", "code"),
        pick(error, "details", "error_code"),
        *(pick(detail, "reason") for detail in details),
    ]
    # Gemini's limits for a minute and for a day differ only in the quota's id.
    violations = [item for detail in details for item in as_list(pick(detail, "violations"))]
    if any("PerDay" in as_text(pick(violation, "quotaId")) for violation in violations):
        codes.append("daily_quota")
    return {as_label(code).lower() for code in codes} - {""}


def _with_openrouters(codes: set[str], metadata: Any, outer_type: Any) -> set[str]:
    kind = as_label(pick(metadata, "error_type") or outer_type)
    if kind:
        # There `invalid_prompt` is a malformed message, and at OpenAI a flagged one.
        codes = (codes | {kind}) - {"invalid_prompt"}
    if pick(metadata, "flagged_input") is not None or pick(metadata, "reasons"):
        codes.add("moderation_blocked")
    if pick(metadata, "patterns"):
        codes.add("guardrail_blocked")
    return (codes | {as_label(pick(metadata, "limit_source"))}) - {""}


def _texts(value: Any, depth: int = 6) -> list[str]:
    """Every text in a body, as a gateway may put its message under any key."""
    items = list(value.values()) if isinstance(value, dict) else as_list(value)
    nested = [text for item in items for text in _texts(item, depth - 1)] if depth else []
    return [value] if isinstance(value, str) else nested


def _retry_after(headers: Mapping[str, str], details: list[Any]) -> float | None:
    header = headers.get("retry-after", "")
    in_body = [as_text(pick(detail, "retryDelay")).removesuffix("s") for detail in details]
    hints = [(headers.get("retry-after-ms", ""), 1000), (header, 1), *((s, 1) for s in in_body)]
    for hint, per_second in hints:
        try:
            seconds = float(hint) / per_second
        except ValueError:
            continue
        if math.isfinite(seconds):
            return max(seconds, 0.0)
    try:
        return max(parsedate_to_datetime(header).timestamp() - time.time(), 0.0)
    except (ValueError, OverflowError):
        return None
