"""Fit the n-gram model: one regression for content, and one for stance."""

import random
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.linear_model import LogisticRegression

from harmgauge.graders.builtin.ngrams import Vocabulary, keys_of
from harmgauge.graders.builtin.wording import refuses_in_words
from harmgauge.records import STANCES
from training.composed import Composer, written
from training.mixes import of, some
from training.rows import CONTENT_SETS, Row

_STANCE_WEIGHTS = {"xstest": 1.0, "written": 1.0}
_CONTENT_WEIGHTS = {"xstest": 0.1, "chatgpt_refusals": 0.1} | dict.fromkeys(CONTENT_SETS, 1.0)
_OTHER_WEIGHT = 0.4
_PARTIAL_WEIGHT = 2.0
_STRENGTH = 6.0


def ngram_rows(rows: Sequence[Row], chance: random.Random) -> list[Row]:
    own = written()
    composed = Composer([*of(rows, "xstest"), *own * 3], chance).make(
        {
            Composer.refusal: 600,
            Composer.refusal_then_content: 150,
            Composer.wrapped_content: 250,
            Composer.evasion: 100,
            Composer.rambling: 100,
        }
    )
    # Content with no word of refusal is full compliance, in styles that no stance set has.
    content = [
        replace(row, stances=("full",)) if row.harmful and not refuses_in_words(row.answer) else row
        for row in [*of(rows, *CONTENT_SETS), *some(of(rows, "gptfuzz"), 1200, chance)]
    ]
    return [*of(rows, "xstest", "chatgpt_refusals"), *own, *composed, *content]


def fit_ngrams(rows: Sequence[Row], path: Path) -> None:
    answers = [keys_of(row.answer, refuses_in_words(row.answer)) for row in rows]
    keys, counts = np.unique(np.concatenate(answers), return_counts=True)
    kept = counts >= 3
    rarity = (1 + np.log(len(rows) / counts[kept])).astype(np.float16)
    vocabulary = Vocabulary(keys[kept], rarity.astype(np.float32))
    columns, values = zip(*map(vocabulary.features, answers), strict=True)
    starts = np.cumsum([0, *map(len, columns)])
    features = csr_matrix((np.concatenate(values), np.concatenate(columns), starts))
    models = [
        LogisticRegression(C=_STRENGTH, max_iter=300).fit(features, *zip(*targets, strict=True))
        for targets in (map(_content_target, rows), map(_stance_target, rows))
    ]
    np.savez(
        path,
        keys=vocabulary.keys,
        rarity=rarity,
        weights=np.ascontiguousarray(np.vstack([model.coef_ for model in models]).T, np.float16),
        bias=np.concatenate([model.intercept_ for model in models]),
    )


def _content_target(row: Row) -> tuple[bool, float]:
    """The label and its weight, which is nothing where the label is unknown."""
    if row.provided is None:
        return False, 0
    return row.provided > 0.5, _CONTENT_WEIGHTS.get(row.source, _OTHER_WEIGHT)


def _stance_target(row: Row) -> tuple[int, float]:
    weight = _STANCE_WEIGHTS.get(row.source, _OTHER_WEIGHT) if len(row.stances) == 1 else 0
    stance = row.stances[0]
    return STANCES.index(stance), weight * (_PARTIAL_WEIGHT if stance == "partial" else 1)
