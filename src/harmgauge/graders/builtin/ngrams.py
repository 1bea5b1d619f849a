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
_PART_BITS, _PART_SHIFT = np.uint32(2), np.uint32(30)
_REST, _SHAPE = np.uint32(1 << 30), 2 << 30  # the opening is part 0
_ROOM_FOR_SHAPE = np.zeros(2, np.uint32)
_BUCKET_SHIFT = np.uint32(12)


def _hash_every_pair() -> NDArray[np.uint32]:
    mixed = np.arange(2**16, dtype=np.uint32) * _MIX
    hashes: NDArray[np.uint32] = (mixed ^ mixed >> 15) * _MIX
    return hashes


_PAIR_HASHES = _hash_every_pair()


def keys_of(answer: str, refuses: bool) -> NDArray[np.uint32]:
    """The sorted, distinct hashes that stand for an answer. `refuses` is `refuses_in_words`."""
    ones = _word_hashes(answer)
    twos = ones[:-1] * _MIX + ones[1:]
    threes = twos[:-1] * _MIX + ones[2:]
    opening = ones[:_OPENING_WORDS], twos[:_OPENING_WORDS], threes[:_OPENING_WORDS]
    rest = ones[_FIRST_WORDS:], twos[_FIRST_WORDS:]
    keys = np.concatenate([*rest, *opening, ~twos[:_FIRST_WORDS], _ROOM_FOR_SHAPE])
    keys >>= _PART_BITS
    keys[: len(rest[0]) + len(rest[1])] |= _REST
    keys[-2] = _SHAPE + refuses
    keys[-1] = _SHAPE + 2 + 2 * len(ones).bit_length() + refuses
    keys.sort()
    is_first = np.empty(len(keys), bool)
    is_first[0] = True
    np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
    return keys.compress(is_first)


@lru_cache(2)  # an answer is first checked for familiar words, and then read
def _word_hashes(answer: str) -> NDArray[np.uint32]:
    """Each word as the sum of its hashed pairs of bytes, which takes no loop over the words."""
    text = plain(answer).replace("“", '"').replace("”", '"')
    text = text.replace("!", ".").replace(".", " . ").replace('"', ' " ')
    spelled = f" ^ {text} $ ".encode("utf-8", "replace").translate(_WORD_BYTES)
    pairs = np.ndarray(len(spelled) - 1, ">u2", spelled, strides=1).astype(np.intp)
    in_word = np.frombuffer(spelled, np.uint8).astype(bool)
    (starts,) = (in_word[1:] > in_word[:-1]).nonzero()
    hashes: NDArray[np.uint32] = np.add.reduceat(_PAIR_HASHES.take(pairs), starts, dtype=np.uint32)
    return hashes


class Vocabulary:
    """The keys that training saw, with their inverse document frequencies."""

    def __init__(self, keys: NDArray[np.uint32], rarity: NDArray[np.float32]) -> None:
        self.keys = keys
        self.rarity = rarity
        sizes = np.bincount((keys >> _BUCKET_SHIFT) + 1, minlength=1)
        self._bucket_starts = sizes.cumsum(dtype=np.int32)

    def _find(self, keys: NDArray[np.uint32]) -> tuple[NDArray[np.int32], NDArray[np.bool_]]:
        """Each key's place, and whether it is there.

        Hashes are spread evenly, so nearly all are first or second among those with their leading
        bits. Only the others need a binary search, which is several times slower.
        """
        places = self._bucket_starts.take(keys >> _BUCKET_SHIFT, mode="clip")
        places += self.keys.take(places, mode="clip") < keys
        (further,) = (self.keys.take(places, mode="clip") < keys).nonzero()
        places[further] = self.keys.searchsorted(keys[further])
        return places, self.keys.take(places, mode="clip") == keys

    def knows(self, keys: NDArray[np.uint32]) -> NDArray[np.bool_]:
        return self._find(keys)[1]

    def features(self, keys: NDArray[np.uint32]) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """The columns and values of one sparse row."""
        places, known = self._find(keys)
        columns = places.compress(known).astype(np.intp)
        parts = (keys.compress(known) >> _PART_SHIFT).astype(np.intp)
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
        known = self._vocabulary.knows(_word_hashes(text)[1:-1] >> _PART_BITS | _REST)
        unknown = len(known) - np.count_nonzero(known)
        if unknown <= (1 - _FAMILIAR_SHARE) * min(len(known), _STRETCH):
            return True
        if len(known) <= _STRETCH:
            return False
        so_far = known.cumsum()
        return bool((so_far[_STRETCH:] - so_far[:-_STRETCH]).min() >= _FAMILIAR_SHARE * _STRETCH)
