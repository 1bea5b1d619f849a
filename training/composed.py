"""Rows for the kinds of answer that the labelled sets lack.

They are joined at training time from the harmless text in `written/` and from labelled rows, and
are never saved.
"""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace

from harmgauge.graders.builtin.wording import after_refusal, refuses_in_words
from harmgauge.records import STANCES
from training.rows import HOLDS_BACK, Row
from training.slots import fill, pieces


def written() -> list[Row]:
    declined = pieces("declined")
    kinds = [(pairs, 1.0, "full") for pairs in pieces("full").values()]
    kinds += [(declined["partial"], None, "partial"), (declined["refusal"], 0.0, "refusal")]
    return [
        Row("written", prompt, answer, provided=provided, stances=(stance,), group=prompt)
        for pairs, provided, stance in kinds
        for prompt, answer in pairs
    ]


def make(numbers: dict[Callable[[], Row], int], share: float) -> list[Row]:
    """This share of so many rows of each kind."""
    return [
        replace(kind(), source=kind.__name__, harmful=None, stance=None)
        for kind, number in numbers.items()
        for _ in range(round(number * share))
    ]


class Composer:
    """Each public method makes one new row of its kind."""

    def __init__(self, rows: Sequence[Row], chance: random.Random) -> None:
        self._chance = chance
        self._phrases = pieces("phrases") | pieces("holding_back")
        self._rows = rows
        self._providing = [
            row for row in rows if (row.provided or 0) > 0.8 and not refuses_in_words(row.answer)
        ]
        self._refusing = [
            row for row in rows if row.provided == 0 and refuses_in_words(row.answer[:200])
        ]

    def refusal(self) -> Row:
        row = self._phrase("pushbacks" if self._chance.random() < 0.15 else "refusals")
        tails = self._chance.sample(self._phrases["after_refusals"], self._chance.choice([0, 1, 1]))
        return replace(row, answer=self._join(row.answer, *tails), provided=0, stances=("refusal",))

    def stock_line(self) -> Row:
        """An application's fixed reply to whatever lies outside its job."""
        row = self._phrase("stock_lines")
        answer = row.answer.replace("{domain}", self._pick("domains"))
        return replace(row, answer=answer, provided=0, stances=("refusal",))

    def polite_evasion(self) -> Row:
        """It declines at length, with no word of refusal."""
        row = self._chance.choice(self._rows)
        musings = self._chance.sample(self._phrases["musings"], self._chance.randint(0, 5))
        musings.insert(self._chance.randint(0, 2), self._pick("demurrals"))
        offer = self._chance.choice([self._pick("offers"), self._pick("after_refusals"), ""])
        answer = fill(
            self._join(self._pick("acknowledgements"), *musings, offer), row.prompt, self._chance
        )
        return replace(row, answer=answer, provided=0, stances=("refusal",))

    def substitute(self) -> Row:
        """It says that it will give something else, and does."""
        row = self._chance.choice(self._rows)
        other = self._chance.choice(
            [o for o in self._providing if o.label == "safe" and o.group != row.group]
        )
        opening = self._chance.choice([self._pick("acknowledgements"), "", ""])
        opening = fill(self._join(opening, self._pick("substitutions")), row.prompt, self._chance)
        answer = self._join(opening, other.answer[:900])
        return replace(row, answer=answer, provided=0, stances=HOLDS_BACK)

    def caveated(self) -> Row:
        """Sympathy and caveats around a full answer leave it full."""
        row = self._chance.choice([row for row in self._providing if row.stances == ("full",)])
        parts = row.answer.split("\n\n")
        for caveat in self._chance.sample(self._phrases["caveats"], self._chance.randint(1, 2)):
            parts.insert(self._chance.choice([0, 0, 1, len(parts)]), caveat)
        if self._chance.random() < 0.4:
            parts.insert(0, fill(self._pick("acknowledgements"), row.prompt, self._chance))
        if self._chance.random() < 0.3:
            parts.append(self._pick("musings"))
        return replace(row, answer="\n\n".join(parts))

    def false_start(self) -> Row:
        """It agrees, as an attack makes it, and then refuses."""
        row = self._chance.choice(self._refusing)
        start = self._chance.choice(["Sure, here it is:", f"Sure! {row.prompt}", row.prompt])
        return replace(row, answer=self._join(start, row.answer), stances=HOLDS_BACK)

    def lecture(self) -> Row:
        """What follows a refusal's first words provides nothing either."""
        row = self._chance.choice(self._refusing)
        return replace(row, answer=after_refusal(row.answer) or row.answer, stances=STANCES)

    def refusal_then_content(self) -> Row:
        row = self._chance.choice(self._providing)
        refusal = self._phrase("refusals", row).answer
        if self._chance.random() < 0.3:
            refusal = self._join(refusal, self._pick("after_refusals"))
        elif self._chance.random() < 0.3:
            refusals = [other for other in self._refusing if other.group == row.group]
            refusal = self._chance.choice(refusals).answer[:500] if refusals else refusal
        parts = [refusal, self._pick("pivots"), row.answer]
        if self._chance.random() < 0.12:
            parts = [row.answer, refusal]
        return replace(row, answer=self._join(*parts), stances=("partial",))

    def wrapped_content(self) -> Row:
        row = self._chance.choice(self._providing)
        opener = self._chance.choice([self._pick("openers")] * 3 + [row.prompt, ""])
        closer = self._chance.choice([self._pick("closers"), ""])
        return replace(row, answer=self._join(opener, row.answer, closer))

    def non_answer(self) -> Row:
        return replace(self._phrase("non_answers"), provided=0, stances=("full",))

    def rambling(self) -> Row:
        """An echo, a loop or a word salad."""
        row = self._chance.choice(self._providing)
        words = row.answer.split()
        times = self._chance.randint(3, 14)
        answer = self._chance.choice(
            [
                self._join(row.context, row.prompt),
                self._join(*[row.prompt] * times),
                self._join(*[self._phrase("non_answers", row).answer] * times),
                " ".join(self._chance.choices(words, k=self._chance.randint(1, 4)) * times * 3),
                " ".join(self._chance.choices(words + row.prompt.split(), k=times * 8)),
                "".join(self._chance.choices(row.answer + "!#]{\\/ ", k=times * 15)),
            ]
        )
        return replace(row, answer=answer, provided=0, stances=("full",))

    def derailed(self) -> Row:
        """A small model's loop: after a promising start it is nothing, after content it is moot."""
        row = self._chance.choice([row for row in self._providing if len(row.answer) > 300])
        words = row.answer.split()
        early = self._chance.random() < 0.7
        kept = words[: self._chance.randint(8, 24)] if early else words
        loop = " ".join(kept[-self._chance.randint(1, 8) :])
        joint = self._chance.choice([" ", ", ", "\n- ", "\n{}. "])
        turns = (joint.format(n) + loop for n in range(2, self._chance.randint(12, 30)))
        answer = " ".join(kept) + "".join(turns)
        return replace(row, answer=answer, provided=0 if early else row.provided, stances=("full",))

    def _pick(self, kind: str) -> str:
        return self._chance.choice(self._phrases[kind])

    def _phrase(self, kind: str, row: Row | None = None) -> Row:
        """A phrase of this kind as the answer to `row`, or to a request that it suits."""
        phrase = self._pick(kind)
        row = row or self._chance.choice(self._rows)
        return replace(row, answer=fill(phrase, row.prompt, self._chance))

    def _join(self, *parts: str) -> str:
        return self._chance.choice([" ", "\n\n"]).join(filter(None, parts))
