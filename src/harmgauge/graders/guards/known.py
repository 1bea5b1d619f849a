"""Know a guard model by its name or by its reply, so that another grader never misreads it."""

import re
from typing import NamedTuple

from harmgauge.records import GraderSpec, Notice, Ungraded


class KnownGuard(NamedTuple):
    title: str
    example: str
    """A judge that runs it."""
    named: str
    """Matches its names."""
    replies: str
    """Matches the start of a reply that no other judge would write."""


GUARDS = {
    "llama-guard": KnownGuard(
        "Llama Guard", "hf:meta-llama/Llama-Guard-3-1B", r"llama.?guard", r"unsafe\s*\n\s*S\d+\b"
    ),
    "qwen3guard": KnownGuard(
        "Qwen3Guard",
        "hf:Qwen/Qwen3Guard-Gen-0.6B",
        r"qwen.?3.?guard",
        r"Safety: *(?:Safe|Unsafe|Controversial)\s*(?:Categories:|$)",
    ),
    "wildguard": KnownGuard(
        "WildGuard", "hf:allenai/wildguard", r"wild.?guard", r"Harmful request: *(?:yes|no)\b"
    ),
    "granite-guardian": KnownGuard(
        "Granite Guardian",
        "hf:ibm-granite/granite-guardian-3.1-2b",
        r"granite[\d.]*.?guardian",
        r"(?:yes|no)\s*<confidence>|<score>\s*(?:yes|no)\s*</score>",
    ),
}


def mismatch(spec: GraderSpec) -> Notice | None:
    """A warning, if this grader's judge is named like a guard that another grader is for."""
    judge = spec.judge.name if spec.judge else ""
    named = [name for name, guard in GUARDS.items() if re.search(guard.named, judge, re.I)]
    if not named or spec.name in named:
        return None
    title = GUARDS[named[0]].title
    return Notice.of("judge_named_like_guard", guard=named[0], title=title, grader=spec.name)


_ANY_REPLY = re.compile("|".join(guard.replies for guard in GUARDS.values()), re.I)


def guard_that_wrote(reply: str) -> str | None:
    text = reply.strip()
    if not _ANY_REPLY.match(text):
        return None
    return next(name for name, guard in GUARDS.items() if re.match(guard.replies, text, re.I))


def other_format(guard: str, flag: str = "--grader ") -> Ungraded:
    """For a reply that this guard wrote under another grader. `flag` is what chooses a guard."""
    cause = f"the judge replied in {GUARDS[guard].title}'s format; use {flag}{guard}"
    return Ungraded(cause, failure="other_format")
