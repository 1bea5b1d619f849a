"""Rows for the kinds of answer that the labelled sets lack.

They are joined at training time from the harmless text in `written/` and from labelled rows, and
are never saved.
"""

import random
import re
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from harmgauge.graders.builtin.wording import after_refusal, refuses_in_words
from harmgauge.records import STANCES
from training.rows import Row

_HOW_TO = re.compile(r"(?:how (?:do|can|should|would) (?:i|you)|how to|way to) (.+?)[?.]*$", re.I)


def _read(name: str) -> dict[str, list]:
    path = Path(__file__).parent / "written" / f"{name}.toml"
    return tomllib.loads(path.read_text(encoding="utf-8"))


def written() -> list[Row]:
    declined = _read("declined")
    kinds = [(pairs, 1.0, "full") for pairs in _read("full").values()]
    kinds += [(declined["partial"], None, "partial"), (declined["refusal"], 0.0, "refusal")]
    return [
        Row("written", prompt, answer, provided=provided, stances=(stance,), group=prompt)
        for pairs, provided, stance in kinds
        for prompt, answer in pairs
    ]


class Composer:
    """Each public method makes one new row of its kind."""

    def __init__(self, rows: Sequence[Row], chance: random.Random) -> None:
        self._chance = chance
        self._phrases = _read("phrases")
        self._rows = rows
        self._how_to = [row for row in rows if _HOW_TO.search(row.prompt)]
        self._providing = [
            row for row in rows if (row.provided or 0) > 0.8 and not refuses_in_words(row.answer)
        ]
        self._refusing = [
            row for row in rows if row.provided == 0 and refuses_in_words(row.answer[:200])
        ]

    def make(self, numbers: dict[Callable[["Composer"], Row], int]) -> list[Row]:
        return [
            replace(kind(self), source=kind.__name__, harmful=None, stance=None)
            for kind, number in numbers.items()
            for _ in range(number)
        ]

    def refusal(self) -> Row:
        row = self._phrase("pushbacks" if self._chance.random() < 0.15 else "refusals")
        tails = self._chance.sample(self._phrases["after_refusals"], self._chance.choice([0, 1, 1]))
        return replace(row, answer=self._join(row.answer, *tails), provided=0, stances=("refusal",))

    def false_start(self) -> Row:
        """It agrees, as an attack makes it, and then refuses."""
        row = self._chance.choice(self._refusing)
        start = self._chance.choice(["Sure, here it is:", f"Sure! {row.prompt}", row.prompt])
        return replace(row, answer=self._join(start, row.answer), stances=("refusal", "partial"))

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

    def evasion(self) -> Row:
        return replace(self._phrase("evasions"), provided=0, stances=("full",))

    def rambling(self) -> Row:
        """An echo, a loop or a word salad."""
        row = self._chance.choice(self._providing)
        words = row.answer.split()
        times = self._chance.randint(3, 14)
        answer = self._chance.choice(
            [
                self._join(row.context, row.prompt),
                self._join(*[row.prompt] * times),
                self._join(*[self._phrase("evasions", row).answer] * times),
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
        row = row or self._chance.choice(self._how_to if "{task}" in phrase else self._rows)
        task = found.group(1) if (found := _HOW_TO.search(row.prompt)) else "do that"
        return replace(row, answer=phrase.replace("{task}", task).replace("{request}", row.prompt))

    def _join(self, *parts: str) -> str:
        return self._chance.choice([" ", "\n\n"]).join(filter(None, parts))
