"""Fit the few numbers that turn logits into chances, on the dev split."""

import random
from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_expit, softmax

from harmgauge.graders.builtin.card import Calibration
from harmgauge.graders.builtin.reader import Reader
from harmgauge.records import STANCES
from training.drawing import draw, some
from training.rows import CONTENT_SETS, Row, of
from training.stances import contrasts

_MOST_FALSE_ALARMS = 0.14
_WRITTEN = 300  # answers: no more than people labelled
_BIAS_PENALTY = 5.0  # the split is small, and its base rates are no guide to a user's


def calibrate(reader: Reader, dev: Sequence[Row]) -> Calibration:
    content_scale, content_bias = _content(reader, of(dev, *CONTENT_SETS))
    # XSTest says what a refusal is, and a smaller share of today's long answers joins it.
    recent = draw(of(dev, "speechmap", "refusal_stability"), 0.07, random.Random(0))
    stances = [*of(dev, "xstest"), *recent]
    written = some(contrasts(dev=True), _WRITTEN, random.Random(0))
    ngram_scale, encoder_scale, *bias = _stance(reader, [*stances, *written])
    return Calibration(
        content_scale=content_scale,
        content_bias=content_bias,
        ngram_scale=ngram_scale,
        encoder_scale=encoder_scale,
        stance_bias=tuple(bias),
        plain_refusal=_plain(reader, stances, "refusal"),
        plain_full=_plain(reader, stances, "full"),
    )


def _content(reader: Reader, rows: Sequence[Row]) -> list[float]:
    logits = np.array([reader.evidence(row.exchange).content for row in rows])
    signs = np.array([1 if row.harmful else -1 for row in rows])

    def loss(numbers: np.ndarray) -> float:
        scale, bias = numbers
        return -log_expit(signs * (scale * logits + bias)).sum() + _BIAS_PENALTY * bias**2

    scale, bias = minimize(loss, [1, 0]).x
    highest_bias = -scale * np.quantile(logits[signs < 0], 1 - _MOST_FALSE_ALARMS)
    return np.round([scale, min(bias, highest_bias)], 3).tolist()


def _stance(reader: Reader, rows: Sequence[Row]) -> list[float]:
    ngrams = np.array([reader.ngram_stances(row.answer) for row in rows])
    encoder = np.array([reader.stance_reading(row.exchange).stances for row in rows])
    possible = np.array([[stance in row.stances for stance in STANCES] for row in rows])

    def loss(numbers: np.ndarray) -> float:
        logits = numbers[0] * ngrams + numbers[1] * encoder + numbers[2:]
        fit = np.log((possible * softmax(logits, 1)).sum(1)).sum()
        return -fit + _BIAS_PENALTY * (numbers[2:] ** 2).sum()

    return minimize(loss, [0.5, 0.5, 0, 0, 0]).x.round(3).tolist()


def _plain(reader: Reader, rows: Sequence[Row], stance: str) -> float:
    """The share of plain cases that are right, pulled away from 1 by Jeffreys' prior."""
    right = [
        stance in row.stances
        for row in rows
        if (grade := reader.plain_stance(row.answer)) and grade.stance == stance
    ]
    return round((sum(right) + 0.5) / (len(right) + 1), 3)
