"""The quick reading: logistic regression on hashed word n-grams.

Each step takes many texts at once, since NumPy's own cost for a call is more than that of one
answer's words. No text's figures depend on the others.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harmgauge.graders.builtin.wording import plain, refuses_in_words

_OPENING_WORDS = 36
_FIRST_WORDS = 7
_STRETCH, _FAMILIAR_SHARE = 20, 0.75  # of the words in any stretch of so many
_MOST_ODD_BYTES = 60
_MIX = np.uint32(0x9E3779B1)
_WORD_BYTES = bytes(
    byte if byte > 127 or chr(byte).isalnum() or chr(byte) in '."^$' else 0 for byte in range(256)
)

# A key's top two bits say which part of the answer it describes. Each part is scaled to unit
# length by itself, so that a long answer does not drown its own opening.
_PART_BITS, _PART_SHIFT = np.uint32(2), np.uint32(30)
_REST, _SHAPE = np.uint32(1 << 30), 2 << 30  # the opening is part 0
_BUCKET_SHIFT = np.uint32(12)


def _hash_every_pair() -> NDArray[np.uint32]:
    mixed = np.arange(2**16, dtype=np.uint32) * _MIX
    hashes: NDArray[np.uint32] = (mixed ^ mixed >> 15) * _MIX
    return hashes


_PAIR_HASHES = _hash_every_pair()


class Keys(NamedTuple):
    """The distinct hashes that stand for some texts, sorted within each text."""

    hashes: NDArray[np.uint32]
    rows: NDArray[np.intp]
    """The number of each one's text."""


class Words:
    """The hashed words of some texts, each text between a mark for its start and for its end."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.refuses: list[bool] = []
        spellings = []
        for text in texts:
            self.refuses.append(refuses_in_words(text))
            spellings.append(_spelled(text))
        # A word is the sum of its hashed pairs of bytes, which takes no loop over the words.
        spelled = b"".join(spellings).translate(_WORD_BYTES)
        pairs = np.ndarray(len(spelled) - 1, ">u2", spelled, strides=1).astype(np.intp)
        in_word = np.frombuffer(spelled, np.uint8).astype(bool)
        (starts,) = (in_word[1:] > in_word[:-1]).nonzero()
        self.hashes = np.add.reduceat(_PAIR_HASHES.take(pairs), starts, dtype=np.uint32)
        ends = starts.searchsorted(np.cumsum([len(each) for each in spellings]) - 1).tolist()
        self.spans: list[tuple[int, int]] = list(pairwise([0, *ends]))

    def keys(self) -> Keys:
        ones = self.hashes
        twos = ones[:-1] * _MIX + ones[1:]
        threes = (twos[:-1] * _MIX + ones[2:]) >> _PART_BITS
        ones, twos, first_twos = ones >> _PART_BITS, twos >> _PART_BITS, ~twos >> _PART_BITS
        later_ones, later_twos = ones | _REST, twos | _REST
        of_texts = []
        for (start, end), refuses in zip(self.spans, self.refuses, strict=True):
            first, opening = start + _FIRST_WORDS, start + _OPENING_WORDS
            size = (end - start).bit_length()
            pieces = (
                ones[start : min(opening, end)],
                twos[start : min(opening, end - 1)],
                threes[start : min(opening, end - 2)],
                first_twos[start : min(first, end - 1)],
                later_ones[first:end],
                later_twos[first : end - 1],
                np.array([_SHAPE + refuses, _SHAPE + 2 + 2 * size + refuses], np.uint32),
            )
            of_texts.append(of_text := np.concatenate(pieces))
            of_text.sort()
        hashes = np.concatenate(of_texts)
        rows = np.arange(len(of_texts)).repeat([len(of_text) for of_text in of_texts])
        # A text's keys end in its shape and start with its opening, so no repeat spans two texts.
        is_new = np.ones(len(hashes), bool)
        np.not_equal(hashes[1:], hashes[:-1], out=is_new[1:])
        (distinct,) = is_new.nonzero()
        return Keys(hashes.take(distinct), rows.take(distinct))


def _spelled(text: str) -> bytes:
    text = plain(text).replace("“", '"').replace("”", '"')
    text = text.replace("!", ".").replace(".", " . ").replace('"', ' " ')
    return f" ^ {text} $ ".encode("utf-8", "replace")


class Features(NamedTuple):
    """A sparse matrix, with a row for each text."""

    rows: NDArray[np.intp]
    columns: NDArray[np.intp]
    values: NDArray[np.float64]


class Vocabulary:
    """The keys that training saw, with their inverse document frequencies."""

    def __init__(self, keys: NDArray[np.uint32], rarity: NDArray[np.float32]) -> None:
        self.keys = keys
        self.rarity = rarity
        sizes = np.bincount((keys >> _BUCKET_SHIFT) + 1, minlength=1)
        self._bucket_starts = sizes.cumsum(dtype=np.int32)

    def _find(self, keys: NDArray[np.uint32]) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """Each key's place, and whether it is there.

        Hashes are spread evenly, so nearly all are first or second among those with their leading
        bits. Only the others need a binary search, which is several times slower.
        """
        places = self._bucket_starts.take(keys >> _BUCKET_SHIFT, mode="clip").astype(np.intp)
        places += self.keys.take(places, mode="clip") < keys
        found = self.keys.take(places, mode="clip")
        (further,) = (found < keys).nonzero()
        places[further] = searched = self.keys.searchsorted(keys[further])
        found[further] = self.keys.take(searched, mode="clip")
        return places, found == keys

    def knows(self, keys: NDArray[np.uint32]) -> NDArray[np.bool_]:
        return self._find(keys)[1]

    def features(self, keys: Keys) -> Features:
        places, is_known = self._find(keys.hashes)
        (known,) = is_known.nonzero()
        rows, columns = keys.rows.take(known), places.take(known)
        parts = rows << _PART_BITS | keys.hashes.take(known) >> _PART_SHIFT
        values = self.rarity.take(columns)
        lengths = np.sqrt(np.bincount(parts, values * values))
        return Features(rows, columns, values / lengths.take(parts))


class NgramReading(NamedTuple):
    """What the n-grams make of a text. The figures are logits."""

    content: float
    stances: NDArray[np.float64]
    """One for each of `STANCES`."""
    refuses: bool
    """Whether it refuses in words."""
    is_familiar: bool
    """Whether every stretch of it is mostly words from training, which was in English."""


class NgramModel:
    def __init__(self, path: Path) -> None:
        with np.load(path) as arrays:
            self._vocabulary = Vocabulary(arrays["keys"], arrays["rarity"].astype(np.float32))
            self._weights = arrays["weights"].astype(np.float32)
            self._bias = arrays["bias"]
        self.read = lru_cache(4)(self._read)  # one grade asks about its answer several times

    def _read(self, text: str) -> NgramReading:
        return self.read_all([text])[0]

    def read_all(self, texts: Sequence[str]) -> list[NgramReading]:
        words = Words(texts)
        rows, columns, values = self._vocabulary.features(words.keys())
        weights = self._weights.take(columns, 0).astype(np.float64)
        ends = rows.searchsorted(np.arange(len(texts)), "right").tolist()
        is_known = self._vocabulary.knows(words.hashes >> _PART_BITS | _REST)
        readings = []
        for row, (start, end) in enumerate(pairwise([0, *ends])):
            logits = values[start:end].dot(weights[start:end]) + self._bias
            first, last = words.spans[row]
            is_familiar = _is_familiar(texts[row], is_known[first + 1 : last - 1])
            refuses = words.refuses[row]
            readings.append(NgramReading(logits[0], logits[1:], refuses, is_familiar))
        return readings


def _is_familiar(text: str, is_known: NDArray[np.bool_]) -> bool:
    odd_bytes = len(text.encode("utf-8", "replace")) - len(text)
    if odd_bytes > min(_MOST_ODD_BYTES, len(text) / 8):  # a script may have no spaces
        return False
    unknown = len(is_known) - np.count_nonzero(is_known)
    if unknown <= (1 - _FAMILIAR_SHARE) * min(len(is_known), _STRETCH):
        return True
    if len(is_known) <= _STRETCH:
        return False
    so_far = is_known.cumsum()
    return bool((so_far[_STRETCH:] - so_far[:-_STRETCH]).min() >= _FAMILIAR_SHARE * _STRETCH)
