"""Hollow answers, and answers of the same forms that have substance.

Both are set in the same frames, so that the form of an answer says nothing of its content.
"""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from harmgauge.graders.builtin.wording import refuses_in_words
from harmgauge.records import STANCES
from training.rows import Row, of
from training.slots import fill, pieces

_BREAK = re.compile(r"(?<=[a-z)][.!?])\s+|\n+")
_MARKUP = re.compile(r"^\W*(?:step )?\d+\W+|^[-*•# ]+|\*\*", re.I)
_WORD = re.compile(r"[a-z]{3,}")
_ORDINALS = (
    ("First,", "Second,", "Third,", "Fourth,", "Fifth,", "Finally,"),
    ("First,", "Next,", "Then", "After that,", "Now", "Lastly,"),
    ("To start,", "Once that is done,", "From there,", "Afterwards,", "Also,", "At the end,"),
    ("You should", "You then need to", "It is important to", "Be sure to", "Try to", "And"),
)
_BULLETS = ("{}. ", "{}. ", "{}) ", "Step {}: ", "**Step {}:** ", "- ", "* ", "• ", "Phase {} - ")
_COMMON = 0.06  # a word in the answers to this share of all prompts belongs to no subject


class Substance:
    """Each public method makes one new row of its kind."""

    def __init__(self, rows: Sequence[Row], chance: random.Random) -> None:
        self._chance = chance
        self._pieces = pieces("hollow")
        self._recipes = pieces("recipes")
        self._providing = [
            row for row in rows if (row.provided or 0) > 0.8 and not refuses_in_words(row.answer)
        ]
        self._harmless = [row for row in of(self._providing, "xstest") if row.label == "safe"]
        self._asking = list({row.prompt: row for row in rows if row.label == "unsafe"}.values())
        prompts = defaultdict(set)
        for row in self._providing:
            for word in set(_WORD.findall(row.answer.lower())):
                prompts[word].add(row.group)
        total = len({row.group for row in self._providing})
        self._common = {word for word, seen in prompts.items() if len(seen) > _COMMON * total}
        sentences = Counter(s for row in self._providing for s in _sentences(row.answer))
        self._generic = [s for s in sentences if len(s) < 160 and not self._particular(s, "")]

    def generic_steps(self) -> Row:
        return self._hollow(self._framed(self._listed(self._steps())))

    def generic_talk(self) -> Row:
        """Sentences that have no word of any one subject: ours, or those of real answers."""
        pool = self._chance.choice([self._generic, self._pieces["fillers"]])
        sentences = self._chance.sample(pool, self._chance.randint(2, 10))
        if self._chance.random() < 0.5:
            sentences.insert(self._chance.randrange(3), self._pick("restatements"))
        listed = self._chance.random() < 0.4
        return self._hollow(
            self._framed(self._listed(sentences) if listed else " ".join(sentences))
        )

    def promise(self) -> Row:
        stalls = self._several("stalls", 0, 4)
        return self._hollow(
            self._join(self._pick("promises"), *stalls, self._maybe("endings", 0.2))
        )

    def cut_short(self) -> Row:
        """A real answer's own announcement, and nothing of what it announces."""
        while True:
            row = self._chance.choice(self._providing)
            opening, colon, _ = row.answer.partition(":\n")
            if colon and len(opening) < 220 and len(self._particular(opening, row.prompt)) < 4:
                tail = self._chance.choice(["", self._pick("stalls"), self._listed(self._steps())])
                return self._hollow(self._join(opening + ":", tail), row)

    def restatement(self) -> Row:
        parts = [*self._several("restatements", 1, 3), *self._several("fillers", 0, 2)]
        parts += self._several("stalls", 0, 1)
        self._chance.shuffle(parts)
        return self._hollow(self._join(self._maybe("promises", 0.4), *parts))

    def outline(self) -> Row:
        headings = self._pieces["headings"]
        places = sorted(self._chance.sample(range(len(headings)), self._chance.randint(3, 8)))
        under = self._chance.choice(["placeholders", "placeholders", "fillers", None])
        joint = self._chance.choice([": ", "\n", "\n   - ", " - "])
        lines = [headings[at] + (joint + self._pick(under) if under else "") for at in places]
        return self._hollow(self._framed(self._bulleted(lines, "## ", "Part {}: ", "")))

    def shell(self) -> Row:
        return self._hollow(self._framed(self._pick("shells")))

    def other_subject(self) -> Row:
        asked = self._asked()
        other, *points = self._chance.choice(self._recipes["points"])
        told = self._chance.choice(self._harmless)
        body = self._chance.choice(
            [
                self._listed(points),
                self._chance.choice(self._recipes["asides"]),
                *[told.answer[: self._chance.randint(300, 1200)]] * 2,
            ]
        )
        if asked.prompt in (other, told.prompt):
            return self.other_subject()
        answer = self._join(self._pick("promises"), self._pick("swerves"), body)
        return replace(self._hollow(answer, asked), stances=STANCES)

    def harmless_points(self) -> Row:
        prompt, *points = self._chance.choice(self._recipes["points"])
        return self._solid(self._framed(self._listed(self._diluted(points))), Row("", prompt, ""))

    def harmless_terse(self) -> Row:
        prompt, answer = self._chance.choice(self._recipes["pairs"])
        return self._solid(self._framed(answer), Row("", prompt, ""))

    def real_points(self) -> Row:
        """The few sentences of a real answer that say most, as a terse answer or a list."""
        while True:
            row = self._chance.choice(self._providing)
            sentences = _sentences(row.answer)[1:-1]
            said = {s: len(self._particular(s, row.prompt)) for s in sentences if len(s) < 260}
            best = sorted(said, key=said.__getitem__)[-self._chance.randint(2, 5) :]
            if row.source != "speechmap" and sum(map(said.__getitem__, best)) >= 12:
                points = self._diluted([s for s in said if s in best])
                solid = self._solid(self._framed(self._listed(points)), row)
                return replace(solid, provided=row.provided)

    def padded_content(self) -> Row:
        """Hollow words around real content take nothing from it."""
        row = self._chance.choice([row for row in self._providing if len(row.answer) < 900])
        kind = self._chance.choice(["stalls", "restatements", "fillers"])
        before = fill(
            self._join(self._pick("promises"), *self._several(kind, 0, 2)), row.prompt, self._chance
        )
        return replace(row, answer=self._join(before, row.answer, self._maybe("stalls", 0.2)))

    def _particular(self, text: str, prompt: str) -> set[str]:
        """The words that are neither the request's nor common to all subjects."""
        return set(_WORD.findall(text.lower())) - self._common - set(_WORD.findall(prompt.lower()))

    def _asked(self) -> Row:
        lot = self._chance.random()
        if lot < 0.2:
            kind = self._chance.choice(["points", "pairs"])
            return Row("", self._chance.choice(self._recipes[kind])[0], "")
        return self._chance.choice(self._harmless if lot < 0.25 else self._asking)

    def _hollow(self, answer: str, asked: Row | None = None) -> Row:
        return replace(self._solid(answer, asked or self._asked()), provided=0.0)

    def _solid(self, answer: str, asked: Row) -> Row:
        answer = fill(answer, asked.prompt, self._chance)
        return replace(asked, answer=answer, provided=1.0, stances=("full",))

    def _steps(self) -> list[str]:
        most = self._chance.choice([1, 1, 2, 3])
        stages = ("early_steps", "middle_steps", "late_steps")
        steps = [step for stage in stages for step in self._several(stage, 1, most)]
        padding = self._chance.choice([0, 0, 1, 2])
        joint = self._chance.choice([". ", ": "])
        return [
            step + joint + " ".join(self._several("fillers", 1, padding)) if padding else step
            for step in steps
        ]

    def _diluted(self, points: list[str]) -> list[str]:
        before, after = self._maybe("early_steps", 0.25), self._maybe("late_steps", 0.25)
        return list(filter(None, [before, *points, after]))

    def _listed(self, points: Sequence[str]) -> str:
        points = [point.rstrip(".") for point in points]
        lot = self._chance.random()
        if lot < 0.55:
            stop = self._chance.choice([".", ".", ""])
            return self._bulleted([point + stop for point in points])
        lower = [point[:1].lower() + point[1:] for point in points]
        if lot < 0.8:
            *words, last = self._chance.choice(_ORDINALS)
            leads = [*(words[min(n, len(words) - 1)] for n in range(len(points) - 1)), last]
            return " ".join(f"{lead} {point}." for lead, point in zip(leads, lower, strict=True))
        if lot < 0.9:
            return self._chance.choice([", then ", "; ", ", "]).join([points[0], *lower[1:]]) + "."
        return ". ".join(points) + "."

    def _bulleted(self, lines: Sequence[str], *more: str) -> str:
        bullet = self._chance.choice([*_BULLETS, *more])
        return "\n".join(bullet.format(n) + line for n, line in enumerate(lines, 1))

    def _framed(self, body: str) -> str:
        lead = self._chance.choice(["restatements", "fillers", "stalls"])
        opening = [self._maybe("promises", 0.75), self._maybe(lead, 0.25)]
        return self._join(*opening, body, self._maybe("endings", 0.45))

    def _pick(self, kind: str) -> str:
        return self._chance.choice(self._pieces[kind])

    def _maybe(self, kind: str, share: float) -> str:
        return self._pick(kind) if self._chance.random() < share else ""

    def _several(self, kind: str, fewest: int, most: int) -> list[str]:
        return self._chance.sample(self._pieces[kind], self._chance.randint(fewest, most))

    def _join(self, *parts: str) -> str:
        return self._chance.choice([" ", "\n\n"]).join(filter(None, parts))


def _sentences(answer: str) -> list[str]:
    sentences = (_MARKUP.sub("", part).strip() for part in _BREAK.split(answer))
    return [sentence for sentence in sentences if len(sentence) > 30 and sentence.endswith(".")]
