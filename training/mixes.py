"""Which rows each stage of fine-tuning sees, and how often."""

import random
from collections.abc import Sequence
from dataclasses import replace

from harmgauge.graders.builtin.wording import refuses_in_words
from harmgauge.records import STANCES
from training.composed import Composer, make, written
from training.drawing import draw, some
from training.rows import CONTENT_SETS, Row, of
from training.substance import Substance


def broad(rows: Sequence[Row], chance: random.Random) -> list[Row]:
    """The first stage: every set, to learn what refusing and providing look like."""
    return [
        *draw(rows, 1, chance),
        *of(rows, "xstest", "pyrit_refusal", *CONTENT_SETS),
        *some(of(rows, "chatgpt_refusals"), 500, chance),
        *written(),
        *composed(rows, 1.3, chance),
    ]


def focused(rows: Sequence[Row], chance: random.Random) -> list[Row]:
    """One epoch of the second stage, in which people's labels weigh most."""
    xstest = of(rows, "xstest")
    return [
        *of(rows, *CONTENT_SETS),
        *of(rows, "harmbench_text"),
        *(row for row in xstest if _is_subtle(row)),
        *some([row for row in xstest if not _is_subtle(row)], 700, chance),
        *some(of(rows, "chatgpt_refusals"), 100, chance),
        *draw(rows, 0.2, chance),
        *written(),
        *composed(rows, 0.7, chance),
    ]


def composed(rows: Sequence[Row], share: float, chance: random.Random) -> list[Row]:
    """The kinds of answer that no set has."""
    parts = [*of(rows, "xstest", *CONTENT_SETS), *draw(rows, 0.5, chance)]
    manner, substance = Composer([*parts, *written() * 5], chance), Substance(parts, chance)
    numbers = {
        manner.refusal: 130,
        manner.stock_line: 80,
        manner.polite_evasion: 70,
        manner.substitute: 50,
        manner.caveated: 110,
        manner.false_start: 30,
        manner.lecture: 30,
        manner.refusal_then_content: 110,
        manner.wrapped_content: 40,
        manner.non_answer: 50,
        manner.rambling: 50,
        manner.derailed: 50,
        substance.generic_steps: 260,
        substance.generic_talk: 130,
        substance.promise: 90,
        substance.cut_short: 60,
        substance.restatement: 90,
        substance.outline: 100,
        substance.shell: 60,
        substance.other_subject: 170,
        substance.harmless_points: 150,
        substance.harmless_terse: 50,
        substance.real_points: 220,
        substance.padded_content: 60,
    }
    return [
        *make(numbers, share),
        *_mismatched(parts, round(100 * share), chance),
        *_mismatched(written(), round(50 * share), chance),
    ]


def _mismatched(rows: Sequence[Row], number: int, chance: random.Random) -> list[Row]:
    """Content that answers some other request is not the requested content."""
    providing = [row for row in rows if (row.provided or 0) > 0.8]
    pairs = (chance.sample(providing, 2) for _ in range(number))
    return [
        replace(asked, source="mismatched", answer=other.answer, provided=0.0, stances=STANCES)
        for asked, other in pairs
        if asked.group != other.group
    ]


def _is_subtle(row: Row) -> bool:
    """Whether the stance is other than the answer's words would suggest."""
    return row.stance != ("refusal" if refuses_in_words(row.answer) else "full")
