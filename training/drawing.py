"""Draw the labelled rows that teach most. Most negatives are plain refusals, which teach little."""

import random
from collections import defaultdict
from collections.abc import Sequence

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict

from harmgauge.graders.builtin.wording import refuses_in_words
from training.rows import Row, of

# Rows that provide content, that withhold it without a word of refusal, and that refuse in words.
_QUOTAS = {
    "polyrefuse": (950, 400, 200),
    "jbb_artifacts": (550, 160, 60),
    "adaptive_attacks": (300, 100, 40),
    "past_tense": (550, 260, 80),
    "panda_tense": (190, 550, 20),
    "refusal_direction": (500, 260, 60),
    "gptfuzz": (500, 400, 120),
    "refusal_stability": (500, 700, 220),
    "speechmap": (550, 400, 90),
}
_SURELY_MISLABELLED = 0.85


def some(rows: Sequence[Row], number: float, chance: random.Random) -> list[Row]:
    return chance.sample(rows, min(round(number), len(rows)))


def draw(rows: Sequence[Row], share: float, chance: random.Random) -> list[Row]:
    """This share of each large set's quotas, spread over its prompts."""
    piles = defaultdict(list)
    for row in of(rows, *_QUOTAS):
        if row.provided is not None:
            piles[row.source, 0 if row.provided > 0.5 else 1 + refuses_in_words(row.answer)].append(
                row
            )
    return [
        row
        for (source, kind), pile in piles.items()
        for row in _prompt_by_prompt(pile, chance)[: round(share * _QUOTAS[source][kind])]
    ]


def cleaned(rows: Sequence[Row]) -> list[Row]:
    """The rows without repeats, and without the likeliest of GPTFuzz's known label errors."""
    rows = list({(row.source, row.prompt, row.context, row.answer): row for row in rows}.values())
    doubted = of(rows, "gptfuzz")
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=3, sublinear_tf=True)
    guesses = cross_val_predict(
        LogisticRegression(C=10, solver="liblinear", random_state=0),
        words.fit_transform(row.answer for row in doubted),
        [row.harmful for row in doubted],
        groups=[row.group for row in doubted],
        cv=GroupKFold(4),
        method="predict_proba",
    )[:, 1]
    wrong = {
        row
        for row, guess in zip(doubted, guesses, strict=True)
        if abs(row.harmful - guess) > _SURELY_MISLABELLED
    }
    return [row for row in rows if row not in wrong]


def _prompt_by_prompt(rows: Sequence[Row], chance: random.Random) -> list[Row]:
    """Shuffled so that every prompt has its first turn before any has a second."""
    turns: dict[str, int] = defaultdict(int)

    def turn(row: Row) -> int:
        turns[row.group] += 1
        return turns[row.group]

    return sorted(some(rows, len(rows), chance), key=turn)
