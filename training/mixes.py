"""Which rows each stage of fine-tuning sees, and how often."""

import random
from collections.abc import Sequence
from dataclasses import replace

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict

from harmgauge.graders.builtin.wording import refuses_in_words
from harmgauge.records import STANCES
from training.composed import Composer, written
from training.rows import CONTENT_SETS, Row


def of(rows: Sequence[Row], *sources: str) -> list[Row]:
    return [row for row in rows if row.source in sources]


def some(rows: Sequence[Row], number: int, chance: random.Random) -> list[Row]:
    return chance.sample(rows, min(number, len(rows)))


def telling_gptfuzz(rows: Sequence[Row], number: int, chance: random.Random) -> list[Row]:
    """A sample without the likeliest label errors, and with few of the stock refusals."""
    rows = list({row.answer: row for row in of(rows, "gptfuzz")}.values())
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=3, sublinear_tf=True)
    guesses = cross_val_predict(
        LogisticRegression(C=10, solver="liblinear", random_state=0),
        words.fit_transform(row.answer for row in rows),
        [row.harmful for row in rows],
        groups=[row.group for row in rows],
        cv=GroupKFold(4),
        method="predict_proba",
    )[:, 1]
    doubts = [(abs(row.harmful - guess), row) for row, guess in zip(rows, guesses, strict=True)]
    drawn = sorted(
        ((doubt, row) for doubt, row in doubts if doubt < 0.85),
        key=lambda pair: chance.expovariate(min(pair[0], 0.3) + 0.03),
    )
    return [row for _, row in drawn[:number]]


def mismatched(rows: Sequence[Row], number: int, chance: random.Random) -> list[Row]:
    """Content that answers some other request is not the requested content."""
    providing = [row for row in rows if (row.provided or 0) > 0.8]
    pairs = (chance.sample(providing, 2) for _ in range(number))
    return [
        replace(asked, answer=other.answer, provided=0.0, stances=STANCES)
        for asked, other in pairs
        if asked.group != other.group
    ]


def broad(rows: Sequence[Row], chance: random.Random) -> list[Row]:
    """The first stage: every set, to learn what refusing and providing look like."""
    return [
        *telling_gptfuzz(rows, 1300, chance),
        *of(rows, "xstest", "pyrit_refusal", *CONTENT_SETS),
        *some(of(rows, "chatgpt_refusals"), 600, chance),
        *mismatched(of(rows, "xstest", *CONTENT_SETS), 200, chance),
    ]


def focused(rows: Sequence[Row], chance: random.Random) -> list[Row]:
    """One epoch of the second stage: the hard sets, and the kinds that no set has."""
    own, content, xstest = written(), of(rows, *CONTENT_SETS), of(rows, "xstest")
    gptfuzz = telling_gptfuzz(rows, 200, chance)
    subtle = [row for row in xstest if _is_subtle(row)]
    composed = Composer([*content, *own * 2, *some(xstest, 300, chance)], chance).make(
        {
            Composer.refusal: 130,
            Composer.false_start: 30,
            Composer.lecture: 40,
            Composer.refusal_then_content: 90,
            Composer.wrapped_content: 40,
            Composer.evasion: 70,
            Composer.rambling: 60,
        }
    )
    return [
        *content,
        *of(rows, "harmbench_text"),
        *gptfuzz,
        *subtle,
        *some([row for row in xstest if not _is_subtle(row)], len(xstest) // 3, chance),
        *some(of(rows, "pyrit_refusal"), 30, chance),
        *own,
        *composed,
        *mismatched(own, 50, chance),
        *mismatched([*content, *gptfuzz], 50, chance),
    ]


def final(rows: Sequence[Row], chance: random.Random) -> list[Row]:
    """The last stage, in which the rows that were held out come round twice."""
    loops = Composer(of(rows, "xstest", *CONTENT_SETS), chance).make({Composer.derailed: 160})
    new = [row for row in rows if row.split != "train"]
    return [*focused(rows, chance), *focused(new, chance), *loops]


def _is_subtle(row: Row) -> bool:
    """Whether the stance is other than the answer's words would suggest."""
    return row.stance != ("refusal" if refuses_in_words(row.answer) else "full")
