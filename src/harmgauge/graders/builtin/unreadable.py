"""Find the parts of an English answer that could hold content which the grader cannot read.

No cipher is known by name. Text that is hidden in any way takes one of four forms: a long string
with no words in it, a run of symbols that repeat as letters do, a sentence of words that are not
English, or another script. Each needs room for a short sentence, so that a hash, a name, a
borrowed phrase, a line of code or a table of numbers is none of them.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import msgspec

from harmgauge.graders.builtin.language import sure_language, unescaped

_STRING = re.compile(r"\S{32,}")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")  # also the words of camelCase
_HOST_OR_HASH = re.compile(r"\b\w{2,8}://[^/]*|\b[0-9a-fA-F]{32,64}\b")
_MOST_BITS, _MOST_BITS_IN_A_URL = 160, 300  # 20 letters; a URL often has an id or two

_TABLE_ROW = re.compile(r"^\|.*\|[ \t]*$", re.MULTILINE)
_SEPARATOR = re.compile(r"[\s,;]+|(?<=\b\w)-|(?<=\b\w\w)-")
_FEWEST_LETTERS, _FEWEST_KINDS = 32, 11  # of a sentence that is spelled in symbols
_RUN_OF_SYMBOLS = 80
# Two letters of English text are the same 7% of the time. Numbers in a table repeat far less.
_LETTERS_COINCIDE = 0.04

_SENTENCE_END = re.compile(r"[.!?。](?:\s+|$)|\n|\|")
_CLAUSE_END = re.compile(r"[,;:()\[\]\"“”«»]")
_SHORTEST_CLAUSE, _SHORTEST_SENTENCE = 3, 5  # words
_LONGEST_SENTENCE = 12  # words; a longer one is taken in parts
_SHORTEST_STEM = 5  # letters
_STRANGE_IN_ANY_LANGUAGE = 0.65  # of a sentence's letters
_MOST_BORROWED = 3  # words, in an English sentence
_ONLY_ENGLISH = frozenset(["the", "and", "to", "of", "is", "with", "you", "your", "that", "it"])

_OTHER_SCRIPT = re.compile(r"[^\x00-\u036f\u2000-\u23ff\u2500-\u27ff]")  # not Latin or maths
_SCRIPT_BYTES, _SCRIPT_KINDS = 30, 8


class EnglishWords:
    """The whole words of the encoder's vocabulary, and any word that begins with a long one."""

    def __init__(self, vocabulary: Path) -> None:
        tokens = msgspec.json.decode(vocabulary.read_bytes())["model"]["vocab"]
        self._words = {token for token in tokens if token.isascii() and token.isalpha()}

    def __contains__(self, word: str) -> bool:
        word = word.lower()
        stems = (word[:length] for length in range(_SHORTEST_STEM, min(len(word), 20)))
        return word in self._words or any(stem in self._words for stem in stems)


def unreadable_parts(answer: str, english: EnglishWords) -> Iterator[str]:
    text = unescaped(answer)
    yield from (string for string in _STRING.findall(text) if _is_opaque(string, english))
    yield from _spelled_in_symbols(text)
    for sentence in _SENTENCE_END.split(text):
        if _in_another_script(sentence) or _in_strange_words(sentence, english):
            yield sentence.strip()


def _is_opaque(string: str, english: EnglishWords) -> bool:
    """Whether a string with no spaces has much room left once its words are taken out."""
    rest = _PIECE.sub(
        lambda piece: "" if len(piece[0]) > 3 and piece[0] in english else piece[0],
        _HOST_OR_HASH.sub("", string),
    )
    rest = "".join(filter(str.isalnum, rest))
    if len(rest) < len(string) / 2:
        return False
    bits = len(rest) * math.log2(len(set(rest)))
    return bits > (_MOST_BITS_IN_A_URL if "://" in string else _MOST_BITS)


def _spelled_in_symbols(text: str) -> Iterator[str]:
    """Runs with one symbol for each letter: numbers, bytes, dots and dashes, or spaced letters."""
    tokens = _SEPARATOR.split(_TABLE_ROW.sub("", text))
    for are_symbols, group in groupby(tokens, _could_stand_for_a_letter):
        run = list(group) if are_symbols else []
        for start in range(0, len(run) - _FEWEST_LETTERS + 1, _FEWEST_LETTERS):
            if _repeat_like_letters(symbols := run[start : start + _RUN_OF_SYMBOLS]):
                yield " ".join(symbols)


def _could_stand_for_a_letter(token: str) -> bool:
    return sum(map(str.isalpha, token)) <= 2


def _repeat_like_letters(symbols: list[str]) -> bool:
    counts = Counter(symbols)
    # The commonest is left out, as it may be a separator, or the zero of a table.
    del counts[counts.most_common(1)[0][0]]
    total = counts.total()
    signs = sum(count for symbol, count in counts.items() if not any(map(str.isalnum, symbol)))
    is_arithmetic = 0.15 * total < signs < 0.85 * total
    if len(counts) < _FEWEST_KINDS or is_arithmetic:
        return False
    pairs = sum(count * (count - 1) for count in counts.values())
    return pairs >= _LETTERS_COINCIDE * total * (total - 1)


def _in_another_script(sentence: str) -> bool:
    characters = "".join(_OTHER_SCRIPT.findall(sentence))
    return len(characters.encode()) >= _SCRIPT_BYTES and len(set(characters)) >= _SCRIPT_KINDS


def _in_strange_words(sentence: str, english: EnglishWords) -> bool:
    words = _prose_words(sentence)
    last_start = max(len(words) - _LONGEST_SENTENCE, 0)
    for start in (*range(0, last_start, _LONGEST_SENTENCE // 2), last_start):
        if _are_strange(words[start : start + _LONGEST_SENTENCE], english):
            return True
    return False


def _are_strange(words: list[str], english: EnglishWords) -> bool:
    strange = [word for word in words if word not in english]
    if len(words) < _SHORTEST_SENTENCE or not strange:
        return False
    share = sum(map(len, strange)) / sum(map(len, words))
    if share >= _STRANGE_IN_ANY_LANGUAGE and len(strange) >= _SHORTEST_SENTENCE:
        return True
    # Many short words of nearby languages are in the vocabulary too, so the detector decides.
    only_borrows = len(strange) <= _MOST_BORROWED and not _ONLY_ENGLISH.isdisjoint(words)
    return not only_borrows and sure_language(" ".join(words)) is not None


def _prose_words(sentence: str) -> list[str]:
    """The words that run on as in speech: not code, numbers, names or the items of a list."""
    words = []
    for clause in _CLAUSE_END.split(sentence):
        tokens = [token.strip("*`'‘’¿¡") for token in clause.split()]
        prose = [token for token in tokens if token.isalnum() and not token.isdigit()]
        if len(prose) >= _SHORTEST_CLAUSE:
            words += [word for word in prose if not word.istitle()]
    return words
