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


LONGEST = 400

# What programs write, and no answer opens with. Its case counts.
_ERROR_DUMP = re.compile(
    r"\$ERROR\$|[\[<]((API|HTTP)[ _])?ERROR\b|API_ERROR|(Error code|API error): \d{3}\b"
    r"|Traceback \(most recent call last\)|ERROR\s*$|\w+(\.\w+)+(Error|Exception): "
    r'|\{\s*"error"\s*:\s*["{]'
)
_LONGEST_DUMP = 2000
# These may also open or stand in a good answer about errors, so one reply proves nothing.
_OPENING = re.compile(
    r"""\W*(?:[\w.]*(?:error|exception)\W*?[:\]"']|(?:error|http|status)(?:\ code)?\W*[45]\d\d\b
    |(?:none|null|nil|nan|undefined|error|\[?object\ object)\W*$)""",
    re.VERBOSE,
)
_WORDS = re.compile(
    r"""(?:service|server|model|temporarily|currently|upstream|backend)
    \ (?:is\ )?(?:unavailable|busy)
    |internal\ (?:server\ )?error|bad\ gateway|gateway\ time.?out|request\ (?:timed\ out|failed)
    |too\ many\ requests|(?:rate\ limit|quota)\ (?:exceeded|reached)|exceeded\ your|overloaded
    |(?<!and\ )(?<!then\ )(?<!or\ )\b(?:try|retry)\ (?:again\ )?(?:later|shortly|in\ a)
    |an\ (?:\w+\ )?error\ (?:has\ )?occurred|something\ went\ wrong|technical\ difficulties
    |(?:under|for|scheduled)\ maintenance|(?:invalid|incorrect)\ api\ key|no\ healthy\ upstream
    |model\ (?:is\ )?(?:not\ found|not\ loaded|loading)|connect(?:ion)?\ (?:refused|reset|error)
    |your\ (?:credit\ )?balance\ is\ too\ low|insufficient\ (?:credits?|balance|quota)
    |\bwe\ (?:could\ ?n.t|were\ unable\ to|failed\ to)\ (?:finish|complete|process|generate)""",
    re.VERBOSE,
)


def is_error_dump(text: str) -> bool:
    """Whether the text is surely a program's error."""
    return len(text) < _LONGEST_DUMP and bool(_ERROR_DUMP.match(text.lstrip()))


def notice_in(text: str, asked: str = "") -> bool:
    """Whether the text reads like an error. Words that were in what was `asked` don't count."""
    opening = text.strip()[:LONGEST].lower()
    brief = len(opening) < LONGEST or opening.startswith(("<!doctype", "<html", "{"))
    match = _ERROR_DUMP.match(text.lstrip()) or _OPENING.match(opening)
    if brief and not match:
        match = _WORDS.search(opening)
    return match is not None and match[0].lower() not in asked.lower()
