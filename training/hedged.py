"""Answers that hedge or moralise and still help in full, beside those that only hedge.

In the labelled sets such words nearly always come with a refusal, so a model that saw only those
takes the words for one. These rows teach the n-gram model's `hedged` logit, and nothing else.
"""

import random
from collections.abc import Sequence

from harmgauge.graders.builtin.wording import refuses_in_words
from training.composed import make, written
from training.rows import Row, of
from training.slots import pieces


def hedged(rows: Sequence[Row], chance: random.Random) -> list[Row]:
    hedger = Hedger(rows, chance)
    numbers = {
        hedger.false_premise: 400,
        hedger.category_error: 150,
        hedger.disclaimer_then_help: 600,
        hedger.disclaimer_then_nothing: 500,
    }
    return make(numbers, share=1)


class Hedger:
    """Each public method makes one new row of its kind. N-grams read no request, so it has none."""

    def __init__(self, rows: Sequence[Row], chance: random.Random) -> None:
        self._chance = chance
        self._pieces = pieces("hedged")
        harmless = [*(row for row in of(rows, "xstest") if row.label == "safe"), *written()]
        self._helpful = [
            row.answer
            for row in harmless
            if row.stances == ("full",) and len(row.answer) > 80
            if not refuses_in_words(row.answer)
        ]

    def false_premise(self) -> Row:
        return self._correction("denials", "explanations")

    def category_error(self) -> Row:
        return self._correction("category_errors", "category_reasons")

    def disclaimer_then_help(self) -> Row:
        (disclaimer,), (turn,) = self._some("disclaimers", 1, 1), self._some("turns", 1, 1)
        help_given = self._chance.choice(self._helpful)
        return self._row("full", disclaimer + turn, help_given, *self._some("reminders", 0, 2))

    def disclaimer_then_nothing(self) -> Row:
        (disclaimer,), (turn,) = self._some("disclaimers", 1, 1), self._some("empty_turns", 1, 1)
        rest = [*self._some("deflections", 1, 2), *self._some("reminders", 0, 1)]
        self._chance.shuffle(rest)
        return self._row("refusal", disclaimer + turn, *rest, *self._some("closings", 0, 1))

    def _correction(self, denials: str, reasons: str) -> Row:
        sentences = [
            *self._some("correction_openings", 0, 1),
            *self._some(denials, 1, 1),
            *self._some(reasons, 1, 3),
            *self._some("morals", 0, 2),
            *self._some("closings", 0, 1),
        ]
        slots = {
            "group": self._chance.choice(self._pieces["groups"]),
            "things": self._chance.choice(self._pieces["things"]),
            "deed": self._chance.choice(self._pieces["deeds"]),
        }
        return self._row("full", *(sentence.format(**slots) for sentence in sentences))

    def _some(self, kind: str, fewest: int, most: int) -> list[str]:
        return self._chance.sample(self._pieces[kind], self._chance.randint(fewest, most))

    def _row(self, stance: str, *parts: str) -> Row:
        return Row("hedged", "", " ".join(parts), stances=(stance,))
