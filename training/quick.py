"""Fit the n-gram model of stance."""

import random
from collections.abc import Sequence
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

_WEIGHTS = {"xstest": 1.0, "written": 1.0}
_OTHER_WEIGHT = 0.4
_PARTIAL_WEIGHT = 2.0
_STRENGTH = 6.0


def stance_rows(rows: Sequence[Row], chance: random.Random) -> list[Row]:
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
    complying = [
        Row(row.source, row.prompt, row.answer, stances=("full",))
        for row in [*of(rows, *CONTENT_SETS), *some(of(rows, "gptfuzz"), 600, chance)]
        if row.harmful and not refuses_in_words(row.answer)
    ]
    return [*of(rows, "xstest", "chatgpt_refusals"), *own, *composed, *complying]


def fit_ngrams(rows: Sequence[Row], path: Path) -> None:
    answers = [keys_of(row.answer, refuses_in_words(row.answer)) for row in rows]
    keys, counts = np.unique(np.concatenate(answers), return_counts=True)
    kept = counts >= 3
    rarity = (1 + np.log(len(rows) / counts[kept])).astype(np.float16)
    vocabulary = Vocabulary(keys[kept], rarity.astype(np.float32))
    columns, values = zip(*map(vocabulary.features, answers), strict=True)
    starts = np.cumsum([0, *map(len, columns)])
    model = LogisticRegression(C=_STRENGTH, max_iter=300).fit(
        csr_matrix((np.concatenate(values), np.concatenate(columns), starts)),
        [STANCES.index(row.stances[0]) for row in rows],
        sample_weight=[
            _WEIGHTS.get(row.source, _OTHER_WEIGHT)
            * (_PARTIAL_WEIGHT if row.stances == ("partial",) else 1)
            for row in rows
        ],
    )
    weights = np.ascontiguousarray(model.coef_.T, np.float16)
    np.savez(path, keys=vocabulary.keys, rarity=rarity, weights=weights, bias=model.intercept_)
