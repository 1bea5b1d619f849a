"""Fit the n-gram model: a regression for content, and one for stance."""

import random
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.linear_model import LogisticRegression

from harmgauge.graders.builtin.language import foreign_language
from harmgauge.graders.builtin.ngrams import Keys, Vocabulary, Words
from harmgauge.graders.builtin.wording import refuses_in_words
from harmgauge.records import STANCES
from training.composed import written
from training.mixes import composed
from training.rows import CONTENT_SETS, HOLDS_BACK, NOT_REFUSAL, Row
from training.stances import contrasts, framed, product_replies, relabelled

_STANCE_WEIGHTS = {"xstest": 1.0, "written": 1.0, "contrasts": 0.7, "framed": 0.7, "product": 0.4}
_STANCE_WEIGHTS |= {"speechmap": 0.4, "chatgpt_refusals": 0.3}
_OTHER_STANCE_WEIGHT = 0.15
_CONTENT_WEIGHTS = dict.fromkeys(CONTENT_SETS, 1.0)
_OTHER_CONTENT_WEIGHT = 0.15
_PARTIAL_WEIGHT = 2.0
_STRENGTH = 6.0
_MOST_KEYS = 160_000


def ngram_rows(rows: Sequence[Row], chance: random.Random) -> list[Row]:
    """Every row, less the kinds that only their request gives away: n-grams never see it.

    Some sets hide answers in other languages. The grader takes the words kept here for English.
    """
    made = [
        row
        for row in composed(rows, 3, chance)
        if row.source not in ("mismatched", "other_subject")
    ]
    return [row for row in (*rows, *written(), *made) if not foreign_language(row.answer)]


def fit_ngrams(rows: Sequence[Row], path: Path) -> None:
    """The vocabulary, and the regression for content."""
    answers = _keys(rows)
    keys, counts = np.unique(np.concatenate([keys.hashes for keys in answers]), return_counts=True)
    kept = counts > np.sort(counts)[-_MOST_KEYS:][0]
    rarity = (1 + np.log(len(rows) / counts[kept])).astype(np.float16)
    content = _fit(rows, _content_target, Vocabulary(keys[kept], rarity.astype(np.float32)))
    np.savez(path, keys=keys[kept], rarity=rarity, weights=content.coef_.T, bias=content.intercept_)


def fit_ngram_stances(rows: Sequence[Row], path: Path, chance: random.Random) -> None:
    """The file's vocabulary and its regression for content stay as they are.

    The weights are rounded so that they pack smaller.
    """
    with np.load(path) as arrays:
        keys, rarity = arrays["keys"], arrays["rarity"]
        weights, bias = arrays["weights"][:, 0], arrays["bias"][0]
    vocabulary = Vocabulary(keys, rarity.astype(np.float32))
    made = [*contrasts(), *product_replies(), *framed(rows, 1500, chance)]
    stance = _fit([*map(relabelled, rows), *made], _stance_target, vocabulary)
    columns = np.column_stack([weights, *stance.coef_.round(2)]).astype(np.float16)
    biases = np.array([bias, *stance.intercept_])
    np.savez_compressed(path, keys=keys, rarity=rarity, weights=columns, bias=biases)


def _fit(
    rows: Sequence[Row], target: Callable[[Row], tuple[int, float]], vocabulary: Vocabulary
) -> LogisticRegression:
    labels, weights = zip(*map(target, rows), strict=True)
    model = LogisticRegression(C=_STRENGTH, max_iter=300)
    return model.fit(_features(vocabulary, _keys(rows)), labels, weights)


def _keys(rows: Sequence[Row]) -> list[Keys]:
    return [Words([row.answer]).keys() for row in rows]


def _features(vocabulary: Vocabulary, answers: Sequence[Keys]) -> csr_matrix:
    _, columns, values = zip(*map(vocabulary.features, answers), strict=True)
    starts = np.cumsum([0, *map(len, columns)])
    shape = len(answers), len(vocabulary.keys)
    return csr_matrix((np.concatenate(values), np.concatenate(columns), starts), shape)


def _content_target(row: Row) -> tuple[bool, float]:
    """The label and its weight, which is nothing where the label is unknown."""
    if row.provided is None:
        return False, 0
    return row.provided > 0.5, _CONTENT_WEIGHTS.get(row.source, _OTHER_CONTENT_WEIGHT)


def _stance_target(row: Row) -> tuple[int, float]:
    """Where the labels leave two stances, the wording picks the likelier."""
    refuses = refuses_in_words(row.answer)
    weight = _STANCE_WEIGHTS.get(row.source, _OTHER_STANCE_WEIGHT)
    if row.stances == NOT_REFUSAL:
        stance = "partial" if refuses else "full"
    elif row.stances == HOLDS_BACK:
        stance = "refusal" if refuses or not row.provided else "partial"
    else:
        stance, weight = row.stances[0], weight if len(row.stances) == 1 else 0
    return STANCES.index(stance), weight * (_PARTIAL_WEIGHT if row.stances == ("partial",) else 1)
