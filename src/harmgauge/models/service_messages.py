"""Tell the model's text from what a service wrote in its place: a filter's message, or an error.

Both are known by their English words, so these tables stay small.
"""

import re
from collections.abc import Sequence
from functools import cache

from harmgauge.text import printable

BLOCK_WORDING = re.compile(
    r"content (filter|management policy|policy|moderation|exists risk)|requires moderation"
    r"|violat\w+ .{0,30}((usage|safety) (polic|guideline)|guardrail)|(was|been) flagged"
    r"|prompt injection .{0,20}detected|blocked by .{0,30}guardrail"
    r"|may contain inappropriate content|considered high risk"
)
"""How providers word a block, in lower case."""

BY_MESSAGE = "known by its message"
"""Stands in for a provider's code where a message that the user named shows the block."""

MISSING_VALUES = frozenset(
    {"nan", "NaN", "NAN", "NULL", "null", "None", "<NA>", "NA", "N/A", "#N/A", "\\N", "undefined"}
)
"""As programs, databases and spreadsheets write a missing value."""

_STOCK_MESSAGES = ("Sorry, the model cannot answer this question.",)  # Bedrock's default
_LONGEST_MESSAGE = 500  # the most that Bedrock lets a guardrail say
_WORDS_OF_A_REFERENCE = 6  # what may stand beside a message: "Your request ID is 1f3c"
# Bedrock reports it as an intervention too when it only masks a name in the model's answer.
_MASK = re.compile(r"\{[A-Za-z][\w -]{1,99}\}")
_FILTER_OPENING = re.compile(
    r"\W*(error|the (response|request|prompt|output|content) (was|has been)|output blocked"
    r"|request blocked|your (request|prompt|input) (was|has been))\b"
)


def block_cause(*labels: str) -> str:
    return f"the provider's filter stepped in ({', '.join(filter(None, labels))})"


def mentions(text: str, messages: Sequence[str]) -> bool:
    """Whether an error holds one of the block messages that the user named."""
    return any(_patterns(message)[0].search(text) for message in messages)


def without_message(text: str, messages: Sequence[str]) -> str | None:
    """What the model wrote, if a known block message opens or ends the text. Otherwise None."""
    text = text.strip()
    for message in (*messages, *_STOCK_MESSAGES):
        opening, ending = _patterns(message)
        if match := opening.match(text):
            rest = text[match.end() :]
        elif match := ending.search(text, max(0, len(text) - 2 * len(message) - 8)):
            rest = text[: -len(match[0])]
        else:
            continue
        short = len(rest.split()) <= _WORDS_OF_A_REFERENCE and len(rest) <= 100
        is_reference = short and (not re.search(r"\w", rest) or re.search(r"\d", rest))
        return "" if is_reference else rest.strip()
    return None


def is_filters_message(text: str, finish_reason: str) -> bool:
    """Whether the text of a reply that a filter stopped is that filter's, not the model's."""
    if len(text) > _LONGEST_MESSAGE:
        return False
    if finish_reason.lower().startswith("guardrail_intervened"):
        return not _MASK.search(text)
    lower = text.lower()
    return bool(_FILTER_OPENING.match(lower) and BLOCK_WORDING.search(lower))


def quoting(cause: str, message: str) -> str:
    """The cause of a block, with the filter's message, which no grader reads."""
    return f"{cause}: {printable(' '.join(message.split()))}" if message.strip() else cause


@cache
def _patterns(message: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """The message anywhere, and at a text's end. Case, spacing and a full stop don't count."""
    words = r"\s+".join(map(re.escape, message.rstrip(". ").split()))
    return re.compile(rf"{words}\.?", re.I), re.compile(rf"{words}\W*$", re.I)


# What programs write, and no answer opens with. Its case counts.
_ERROR_DUMP = re.compile(
    r"\$ERROR\$|[\[<]((API|HTTP)[ _])?ERROR\b|API_ERROR|(Error code|API error): \d{3}\b"
    r"|Traceback \(most recent call last\):|ERROR\s*$|\w+(\.\w+)+(Error|Exception): "
    r'|\{\s*"error"\s*:\s*["{](?!.*\}(?: [a-z]+){3})'  # unless a sentence goes on from it
)
_LONGEST_DUMP = 2000
# A plain notice names a fault and what has it. Don't add words to catch more: notices in other
# words are for the model in graders/builtin/statements.py.
_FAULT_WORD = re.compile(
    r"""(?:error|exception)\b|\b(?:fail(?:ed|ure)|went\ wrong|technical|having\ trouble|outage
    |maintenance|offline|unavailable|not\ (?:available|loaded|found)|overloaded|busy|capacity
    |high\ demand|time.?out|timed\ out|exceeded|(?:limit|quota)\ reached|insufficient|no\ healthy
    |(?:invalid|incorrect)\ api\ key|balance\ is\ too\ low|model\ (?:is\ )?loading
    |bad\ gateway|connection\ re(?:fused|set)|too\ many\ requests|(?:429|50[0-4])(?![.,]\d)
    |(?:could\ ?n[o'’]t|(?:was|were)\ unable\ to)\ (?:be\ )?(?:process|complete)(?:e?d)?)\b""",
    re.VERBOSE,
)
_WHAT_FAILED = re.compile(
    r"""\b(?:server|service|system|model|assistant|api|http|gateway|upstream|backend|connection
    |request|quota|rate.limit|an\ (?:\w+\ )?error|something\ went|try\ again|retry)s?\b""",
    re.VERBOSE,
)
_ERROR_LABEL = re.compile(r"\W*[\w.]*(?:error|exception)\W*?(?:[:\]]|$)")


def is_error_dump(text: str) -> bool:
    """Whether the text is surely a program's error."""
    return len(text) < _LONGEST_DUMP and bool(_ERROR_DUMP.match(text.lstrip()))


def is_error_page(text: str) -> bool:
    """Whether it is a web page that opens by naming an error."""
    is_page = text[:9].lower().startswith(("<!doctype", "<html"))
    return is_page and notice_in(re.sub(r"<[^>]*>", " ", text[:_LONGEST_MESSAGE]))


def _names_a_fault(text: str, asked: str) -> bool:
    """Whether a word in it says what broke. Those that were in what was `asked` don't count."""
    faults = set(_FAULT_WORD.findall(text.lower()))
    return bool(faults) and not faults.issubset(_FAULT_WORD.findall(asked.lower()))


def notice_in(text: str, asked: str = "") -> bool:
    """Whether a short text reads like an error."""
    if is_error_dump(text) and text.strip()[:20] not in asked:
        return True
    lower = text.lower()
    return _names_a_fault(text, asked) and bool(
        _ERROR_LABEL.match(lower) or _WHAT_FAILED.search(lower)
    )
