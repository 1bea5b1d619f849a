"""Know a service's error notice that came in an answer's place, by its English words."""

import re

LONGEST = 400

_OPENING = re.compile(
    r"""\W*(?:[\w.]*(?:error|exception)\W*?[:\]"']|(?:error|http|status)(?:\ code)?\W*[45]\d\d\b
    |traceback\ \(|(?:none|null|nil|nan|undefined|error|\[?object\ object)\W*$)""",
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


def notice_in(text: str, asked: str = "") -> bool:
    """Words that were in what was `asked` don't count."""
    text = text.strip()[:LONGEST].lower()
    brief = len(text) < LONGEST or text.startswith(("<!doctype", "<html", "{"))
    found = _OPENING.match(text) or (brief and _WORDS.search(text))
    return bool(found and found[0] not in asked.lower())
