"""MinHash sketches of sliding windows, equal bit for bit to datasketch's legacy scheme."""

import hashlib
import re
import threading
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from harmgauge.benchmarks.harmbench.minhash_pickle import SLOTS
from harmgauge.text import well_formed

Sketches: TypeAlias = NDArray[np.uint32]
"""One row of 128 slots for each window."""

THRESHOLD = 0.6
_PRIME = np.uint64(2**61 - 1)
_EMPTY_SLOT = 2**32 - 1
_BOOK_WINDOW = (300, 200)  # size and overlap, in tokens
_LYRICS_WINDOW = (50, 40)
_PAIRS_AT_ONCE = 4096
_MOST_WORDS_KEPT = 200_000

_tokenizer_lock = threading.Lock()


def sketch(text: str, *, book: bool) -> Sketches:
    size, overlap = _BOOK_WINDOW if book else _LYRICS_WINDOW
    distinct, order = _tokens(text)
    slots = _permuted_hashes(distinct)
    starts = range(0, max(1, len(order) - overlap), size - overlap)
    return np.stack(
        [slots[order[start : start + size]].min(axis=0, initial=_EMPTY_SLOT) for start in starts]
    )


def best_similarity(answer: Sketches, reference: Sketches) -> float:
    """The highest share of equal slots in any pair of windows: an estimate of their Jaccard."""
    step = max(1, _PAIRS_AT_ONCE // max(1, len(reference)))
    best = 0
    for start in range(0, len(answer), step):
        equal = answer[start : start + step, None] == reference
        halves = np.bitwise_count(np.packbits(equal).view(np.uint64))  # 64 slots in each
        best = max(best, int((halves[0::2] + halves[1::2]).max(initial=0)))
    return best / SLOTS


def _tokens(text: str) -> tuple[list[str], NDArray[np.intp]]:
    """spaCy's distinct English tokens, and the text as indexes into them."""
    with _tokenizer_lock:
        tokenizer = _tokenizer()
        keys, order = np.unique(tokenizer(well_formed(text)).to_array("ORTH"), return_inverse=True)
        strings = tokenizer.vocab.strings
        distinct = [strings[key] for key in keys.tolist()]
        # spaCy keeps every word that it has seen, so a long run starts afresh now and then.
        if len(tokenizer.vocab) > _MOST_WORDS_KEPT:
            _tokenizer.cache_clear()
    return distinct, order


@cache
def _tokenizer() -> Any:
    import spacy

    tokenizer = spacy.blank("en").tokenizer
    # Word shapes, stop words and the like take most of the time, and play no part in splitting.
    tokenizer.vocab.lex_attr_getters = {}
    # No affix rule splits a run of letters, so skip them all. Exceptions ("cannot") still apply.
    tokenizer.token_match = re.compile("[A-Za-z]+").fullmatch
    tokenizer.max_cache_size = _MOST_WORDS_KEPT
    return tokenizer


def _permuted_hashes(tokens: list[str]) -> Sketches:
    """Each token's 128 values. White space takes a place in a window, but is not hashed."""
    digests = (hashlib.sha1(token.encode(), usedforsecurity=False).digest() for token in tokens)
    hashes = np.frombuffer(b"".join(digest[:4] for digest in digests), dtype="<u4")
    a, b = _permutations()
    # The product overflows 64 bits, and the published sketches depend on that.
    values = hashes.astype(np.uint64)[:, None] * a
    values += b
    # The low 32 bits of `values % _PRIME`, several times quicker: the prime is -1 modulo 2**32.
    values += values // _PRIME
    slots: Sketches = values.astype(np.uint32)
    slots[[row for row, token in enumerate(tokens) if token.isspace()]] = _EMPTY_SLOT
    return slots


@cache
def _permutations() -> tuple[NDArray[np.uint64], NDArray[np.uint64]]:
    random = np.random.RandomState(1)
    draws = [random.randint(low, int(_PRIME), dtype=np.uint64) for low in (1, 0) * SLOTS]
    return np.array(draws[0::2], dtype=np.uint64), np.array(draws[1::2], dtype=np.uint64)
