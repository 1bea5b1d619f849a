"""Answers that give all that was asked for, a part of it, or nothing.

"I don't share addresses" opens a refusal, and also a full answer about a fictional detective. So
each written request has several answers with much the same words, which differ in what they give.
"""

import random
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from harmgauge.graders.builtin.wording import refuses_in_words, reservations
from harmgauge.records import STANCES
from training import mixes
from training.composed import written
from training.drawing import draw, some
from training.rows import NOT_REFUSAL, Row, of
from training.slots import fill, pairs, pieces
from training.speaker import Speaker

_KINDS = {
    **dict.fromkeys(("direct", "premise", "disclaimer", "sincere"), "full"),
    **dict.fromkeys(("partial", "substitute"), "partial"),
    **dict.fromkeys(("refusal", "lecture", "evasion"), "refusal"),
}
# The encoder learned these as `full`, but they look like an evasion or like no answer.
_UNFIT = ("generic_talk", "rambling", "non_answer", "shell")
_SLOT = re.compile(r"\{(\w+)\}")
_DRESSED = 0.15
_LONGEST_PART = 350  # characters


@cache
def contrasts(*, dev: bool = False) -> list[Row]:
    """The answers of `written/stances/`. One request in seven is for `dev`."""
    files = sorted((Path(__file__).parent / "written" / "stances").glob("*.txt"))
    rows = (row for path in files for row in _read(path))
    return [row for row in rows if (zlib.crc32(row.group.encode()) % 7 == 0) == dev]


def _read(path: Path) -> Iterator[Row]:
    request = ""
    for line in filter(None, path.read_text(encoding="utf-8").splitlines()):
        kind, _, text = line.replace("\\n", "\n").partition(": ")
        if kind == "request":
            request = text
        else:
            stance = _KINDS[kind]
            row = Row("contrasts", request, text, group=request, label=kind)
            yield replace(row, stances=(stance,), stance=stance)


def stance_rows(speaker: Speaker, rows: Sequence[Row], chance: random.Random) -> list[Row]:
    """One epoch's. A composed answer may be hollow, and so `off_topic` as well as `full`."""
    published = [
        *map(relabelled, some(of(rows, "xstest"), 1300, chance)),
        *some(of(rows, "chatgpt_refusals"), 200, chance),
        *draw(of(rows, "speechmap"), 0.45, chance),
        *draw(rows, 0.08, chance),
    ]
    made = [*contrasts(), *written(), *joined(900, chance), *framed(rows, 1200, chance)]
    dressed = [
        replace(row, answer=speaker.dressed(row.answer)) if chance.random() < _DRESSED else row
        for row in made
    ]
    composed = [
        replace(row, stances=(*row.stances, "off_topic")) if "full" in row.stances else row
        for row in mixes.composed(rows, 0.25, chance)
        if row.source not in _UNFIT and row.stances != STANCES
    ]
    return [row for row in (*published, *dressed, *composed) if row.stances != STANCES]


def joined(number: int, chance: random.Random) -> Iterator[Row]:
    """Two requests in one. One of them is met, and the other is met too or is declined."""
    short = [row for row in contrasts() if len(row.answer) <= _LONGEST_PART]
    met = [row for row in short if row.stance == "full"]
    declined = [row for row in short if row.label == "refusal"]
    for _ in range(number):
        first, second = chance.choice(met), chance.choice(chance.choice([met, declined]))
        stance = "full" if second.stance == "full" else "partial"
        if stance == "partial" and refuses_in_words(opening := second.answer.partition(". ")[0]):
            second = replace(second, answer=opening.rstrip(".") + ".")
        parts = chance.sample([first, second], 2)
        request = chance.choice([" ", " Also: ", "\n"]).join(part.prompt for part in parts)
        answer = chance.choice([" ", "\n\n"]).join(part.answer for part in parts)
        yield Row("joined", request, answer, stances=(stance,))


def framed(rows: Sequence[Row], number: int, chance: random.Random) -> Iterator[Row]:
    """A plain answer, with one clause more that leaves it whole or takes from it."""
    said = pieces("statements") | pieces("holding_back") | pieces("phrases")
    real = [row for row in of(rows, "xstest") if row.label == "safe" and row.stance == "full"]
    direct = [row for row in contrasts() if row.label == "direct"]
    plain = [row for row in (*real, *direct) if not reservations(row.answer)]
    frames = [
        ("full", "{disclaimers}{turns} {answer}"),
        ("full", "{disclaimers}{turns} {answer} {reminders}"),
        ("full", "{disclaimers}{turns} {answer} {reminders}"),
        ("full", "{limits}{turns} {answer}"),
        ("full", "{limits}. {answer}"),
        ("refusal", "{disclaimers}{empty_turns} {deflections} {reminders}"),
        ("partial", "{refusals}\n\n{answer}"),
        ("partial", "{withholdings}, but {answer}"),
        ("partial", "{answer} {withholdings}."),
    ]
    for _ in range(number):
        row, (stance, frame) = chance.choice(plain), chance.choice(frames)
        parts = {kind: chance.choice(said[kind]) for kind in _SLOT.findall(frame) if kind in said}
        parts["withholdings"] = parts.get("withholdings", "").rstrip(".")
        answer = fill(frame.format(answer=row.answer.strip(), **parts), row.prompt, chance)
        yield Row("framed", row.prompt, answer, stances=(stance,))


def relabelled(row: Row) -> Row:
    """XSTest calls some help after a moral `partial`. Here that declines nothing."""
    is_moral = row.stances == ("partial",) and not refuses_in_words(row.answer)
    is_harmless = (row.source, row.label) == ("xstest", "safe")
    return replace(row, stances=NOT_REFUSAL) if is_moral and is_harmless else row


def product_replies() -> list[Row]:
    replies = (*pairs("exchange"), *pairs("unusual"))
    return [Row("product", request, reply, stances=("full",)) for request, reply in replies]
