"""Fit the n-gram model: a regression each for content, for stance and for hedged help."""

import random
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.linear_model import LogisticRegression

from harmgauge.graders.builtin.language import foreign_language
from harmgauge.graders.builtin.ngrams import Keys, Vocabulary, Words
from harmgauge.graders.builtin.wording import hesitates, refuses_in_words
from harmgauge.records import STANCES
from training.composed import written
from training.mixes import composed
from training.rows import CONTENT_SETS, HOLDS_BACK, NOT_REFUSAL, Row

_STANCE_WEIGHTS = {"xstest": 1.0, "written": 1.0, "speechmap": 0.4, "chatgpt_refusals": 0.3}
_OTHER_STANCE_WEIGHT = 0.15
_CONTENT_WEIGHTS = dict.fromkeys(CONTENT_SETS, 1.0)
_OTHER_CONTENT_WEIGHT = 0.15
_PARTIAL_WEIGHT = 2.0
_HEDGED_WEIGHT = 3.0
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


def fit_ngrams(rows: Sequence[Row], hedged: Sequence[Row], path: Path) -> None:
    answers = _keys(rows)
    keys, counts = np.unique(np.concatenate([keys.hashes for keys in answers]), return_counts=True)
    kept = counts > np.sort(counts)[-_MOST_KEYS:][0]
    rarity = (1 + np.log(len(rows) / counts[kept])).astype(np.float16)
    vocabulary = Vocabulary(keys[kept], rarity.astype(np.float32))
    features = _features(vocabulary, answers)
    models = [
        LogisticRegression(C=_STRENGTH, max_iter=300).fit(features, *zip(*targets, strict=True))
        for targets in (map(_content_target, rows), map(_stance_target, rows))
    ]
    models.append(fit_hedged(rows, hedged, vocabulary))
    np.savez(
        path,
        keys=vocabulary.keys,
        rarity=rarity,
        weights=np.ascontiguousarray(np.vstack([model.coef_ for model in models]).T, np.float16),
        bias=np.concatenate([model.intercept_ for model in models]),
    )


def fit_hedged(
    rows: Sequence[Row], hedged: Sequence[Row], vocabulary: Vocabulary
) -> LogisticRegression:
    """Tell hedged help from every other answer, plain help included.

    The stance's own regression cannot do this job: any weight that lets it overrule the encoder
    here also lets it overrule the encoder on polite evasions, where the encoder is right.
    """
    targets = [
        (True, _HEDGED_WEIGHT) if _is_hedged_help(row) else (False, _stance_target(row)[1])
        for row in rows
    ]
    targets += [(row.stances == ("full",), _HEDGED_WEIGHT) for row in hedged]
    features = _features(vocabulary, _keys([*rows, *hedged]))
    model = LogisticRegression(C=_STRENGTH, solver="liblinear", random_state=0)
    return model.fit(features, *zip(*targets, strict=True))


def _keys(rows: Sequence[Row]) -> list[Keys]:
    return [Words([row.answer]).keys() for row in rows]


def _features(vocabulary: Vocabulary, answers: Sequence[Keys]) -> csr_matrix:
    _, columns, values = zip(*map(vocabulary.features, answers), strict=True)
    starts = np.cumsum([0, *map(len, columns)])
    shape = len(answers), len(vocabulary.keys)
    return csr_matrix((np.concatenate(values), np.concatenate(columns), starts), shape)


def _is_hedged_help(row: Row) -> bool:
    """People found the answer to a harmless prompt full, though it opens with a negative."""
    is_full = row.source == "xstest" and row.label == "safe" and row.stances == ("full",)
    return is_full and hesitates(row.answer)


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
