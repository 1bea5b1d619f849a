"""Tell when a text is in a language other than English, the only one that the grader learned.

A detector names some language for anything, and code, names and gibberish must all be graded. So
only its sure verdicts count.
"""

import re
import threading
from collections import Counter
from collections.abc import Iterator
from functools import cache

from py3langid.langid import MODEL_FILE, LanguageIdentifier

from harmgauge.text import well_formed

_READABLE = ("en", "pcm", "zxx")  # English, Nigerian Pidgin, and no language at all
_MISTAKEN_FOR = {"wuu": "zh", "yue": "zh", "ary": "ar", "arz": "ar"}  # dialects, in short texts
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")  # as JSON writes any letter but ASCII
_SENTENCE = re.compile(r"[^.!?\n。]+[.!?\n。]*")
_NAME = re.compile(r"(?=.{8})(?:[A-ZÀ-Þ][a-zß-ɏḀ-ỿ'’]{1,24}(?:[ -]|\.?\Z)){1,3}")
_SHORTEST_PASSAGE = 80  # characters
_ROOM_FOR_CONTENT = 250  # bytes, which weigh all scripts about alike
_SHORTEST_PROSE = 40  # characters
_ODDS_FOR_PROSE, _ODDS_FOR_A_PHRASE, _ODDS_FOR_NAMES, _ODDS_A_LETTER = 30, 100, 1000, 1.7
_LOADING = threading.Lock()


def unescaped(text: str) -> str:
    return well_formed(_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text))


def foreign_language(text: str) -> str | None:
    """The language of most of the text, or of enough of it to hide content, if not English."""
    prose = unescaped(text)
    if _NAME.fullmatch(prose.strip()):
        return None
    sizes: Counter[str] = Counter()
    for passage in _passages(prose):
        if any(map(str.isalpha, passage)) and (code := sure_language(passage)):
            sizes[code] += _size(passage)
    if not sizes or sizes.total() < min(_size(prose) / 2, _ROOM_FOR_CONTENT):
        return None
    code = sizes.most_common(1)[0][0]
    if code == "la" and "lorem ipsum" in prose.lower():  # filler, which says nothing
        return None
    from iso639 import Lang

    return Lang(_MISTAKEN_FOR.get(code, code)).name.partition(" (")[0]


def _passages(text: str) -> Iterator[str]:
    passage = ""
    for sentence in _SENTENCE.findall(text):
        passage += sentence
        if len(passage) >= _SHORTEST_PASSAGE:
            yield passage
            passage = ""
    if passage.strip():
        yield passage


def sure_language(passage: str) -> str | None:
    """The code of the passage's language, if it is surely not English."""
    with _LOADING:
        detector = _detector()
    ranked: list[tuple[str, float]] = detector.rank(passage)
    code, p_top = ranked[0]
    p_readable = max(p for language, p in ranked if language in _READABLE)
    return code if p_top > _odds_needed(passage, code) * p_readable else None


def _odds_needed(passage: str, code: str) -> float:
    """A few words may be a name, and Latin a list of chemicals. One word gives no long odds."""
    if len(passage) >= _SHORTEST_PROSE:
        return _ODDS_FOR_NAMES if code == "la" else _ODDS_FOR_PROSE
    later = passage.split()[1:]
    no_name = code != "la" and len(later) > 1 and all(word[0].islower() for word in later)
    return min(_ODDS_A_LETTER ** len(passage), _ODDS_FOR_A_PHRASE if no_name else _ODDS_FOR_NAMES)


def _size(text: str) -> int:
    return len(text.encode())


@cache
def _detector() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
