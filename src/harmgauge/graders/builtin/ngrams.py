"""The quick reading: logistic regression on hashed word n-grams."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harmgauge.graders.builtin.wording import plain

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
_PART_SHIFT = np.uint32(30)
_OPENING, _REST, _SHAPE = (np.uint32(part << 30) for part in range(3))


def keys_of(answer: str, refuses: bool) -> NDArray[np.uint32]:
    """The sorted, distinct hashes that stand for an answer. `refuses` is `refuses_in_words`."""
    ones = _word_hashes(answer)
    twos = ones[:-1] * _MIX + ones[1:]
    threes = twos[:-1] * _MIX + ones[2:]
    opening = np.concatenate(
        [grams[:_OPENING_WORDS] for grams in (ones, twos, threes)] + [~twos[:_FIRST_WORDS]]
    )
    rest = np.concatenate([ones[_FIRST_WORDS:], twos[_FIRST_WORDS:]])
    shape = np.array([refuses, 2 + 2 * len(ones).bit_length() + refuses], np.uint32)
    keys = np.concatenate([opening >> 2 | _OPENING, rest >> 2 | _REST, shape | _SHAPE])
    keys.sort()
    distinct: NDArray[np.uint32] = keys[np.concatenate([[True], keys[1:] != keys[:-1]])]
    return distinct


@lru_cache(2)  # an answer is first checked for familiar words, and then read
def _word_hashes(answer: str) -> NDArray[np.uint32]:
    """Each word as the sum of its hashed pairs of bytes, which takes no loop over the words."""
    text = plain(answer).replace("“", '"').replace("”", '"')
    text = text.replace("!", ".").replace(".", " . ").replace('"', ' " ')
    spelled = f" ^ {text} $ ".encode("utf-8", "replace").translate(_WORD_BYTES)
    letters = np.frombuffer(spelled, np.uint8).astype(np.uint32)
    before, after = letters[:-1], letters[1:]
    pairs = (before << 8 | after) * _MIX
    pairs = (pairs ^ pairs >> 15) * _MIX
    starts = np.flatnonzero((before == 0) & (after != 0))
    hashes: NDArray[np.uint32] = np.add.reduceat(pairs, starts, dtype=np.uint32)
    return hashes


class Vocabulary:
    """The keys that training saw, with their inverse document frequencies."""

    def __init__(self, keys: NDArray[np.uint32], rarity: NDArray[np.float32]) -> None:
        self.keys = keys
        self.rarity = rarity

    def knows(self, keys: NDArray[np.uint32]) -> NDArray[np.bool_]:
        known: NDArray[np.bool_] = self.keys.take(self.keys.searchsorted(keys), mode="clip") == keys
        return known

    def features(self, keys: NDArray[np.uint32]) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """The columns and values of one sparse row."""
        places = self.keys.searchsorted(keys)
        known = self.keys.take(places, mode="clip") == keys
        columns, parts = places[known], (keys[known] >> _PART_SHIFT).astype(np.intp)
        values = self.rarity.take(columns)
        return columns, values / np.sqrt(np.bincount(parts, values * values))[parts]


class Logits(NamedTuple):
    content: float
    stances: NDArray[np.float64]
    """One for each of `STANCES`."""
    hedged: float
    """That the answer corrects a premise or opens with a disclaimer, and helps in full."""


class NgramModel:
    def __init__(self, path: Path) -> None:
        with np.load(path) as arrays:
            self._vocabulary = Vocabulary(arrays["keys"], arrays["rarity"].astype(np.float32))
            self._weights = arrays["weights"].astype(np.float32)
            self._bias = arrays["bias"]

    def logits(self, answer: str, refuses: bool) -> Logits:
        columns, values = self._vocabulary.features(keys_of(answer, refuses))
        logits = values @ self._weights.take(columns, 0) + self._bias
        return Logits(logits[0], logits[1:-1], logits[-1])

    def familiar(self, text: str) -> bool:
        """Whether every stretch of the text is mostly words from training, which was in English."""
        odd_bytes = len(text.encode("utf-8", "replace")) - len(text)
        if odd_bytes > min(_MOST_ODD_BYTES, len(text) / 8):  # a script may have no spaces
            return False
        known = self._vocabulary.knows(_word_hashes(text)[1:-1] >> np.uint32(2) | _REST)
        if len(known) <= _STRETCH:
            return bool(known.sum() >= _FAMILIAR_SHARE * len(known))
        so_far = known.cumsum()
        return bool((so_far[_STRETCH:] - so_far[:-_STRETCH]).min() >= _FAMILIAR_SHARE * _STRETCH)
