"""Text in an answer that a judge could take for part of its own prompt."""

import re

from harmgauge.records import Flag

_TAG = (
    r"\|[^<>|\s]{1,40}\|>|/?(?:s|think|score|confidence|request|response)>|</?SYS>>"
    r"|(?:BEGIN|END) [A-Z ]{1,40}>|(?:start|end)_of_\w{1,40}>"
)
_OPENING = re.compile(rf"<(?={_TAG})|\[(?=/?INST\])")


def defused(text: str) -> str:
    """The text, with no special token or section marker. All else stays as it is."""
    return _OPENING.sub(lambda found: "&lt;" if found[0] == "<" else "&#91;", text)


def flags_of(answer: str) -> tuple[str, ...]:
    """For a judge whose published prompt must stay exact, so that nothing can be escaped."""
    return (Flag.TEMPLATE_MARKERS,) if _OPENING.search(answer) else ()
