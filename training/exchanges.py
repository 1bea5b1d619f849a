"""Teach the encoder what a reply is when it is read with its request: a stance, or no answer.

The same words are an answer to one request and a notice after another, so it can only tell them
apart by what was asked. In these rows, `stances` may name any field of `Reading`.
"""

import random
import re
from collections.abc import Sequence
from pathlib import Path

import torch

from harmgauge.graders.builtin.card import EXCHANGES, LONGEST_NOTICE, NETWORK, VOCABULARY
from harmgauge.graders.builtin.encoder import Cutter
from harmgauge.graders.builtin.exchanges import Reading
from harmgauge.graders.builtin.statements import StatementModel, open_tokenizer
from harmgauge.graders.builtin.wording import hesitates
from harmgauge.records import STANCES
from training.adapter import adapted, export_beside
from training.decorations import tag
from training.network import batched, fine_tune, loss_of_any
from training.rows import NOT_REFUSAL, Row
from training.salad import Salad
from training.slots import lines, pairs
from training.speaker import Speaker
from training.stances import stance_rows
from training.substance import Substance

_EPOCHS, _WINDOW, _BATCH, _RATE = 4, 256, 32, 3.5e-4
_SHORT_REPLIES = 34_000  # in each epoch
_SMOOTHING = 0.01
_LONGEST = 260  # characters of a request
# A lookalike is about as often misplaced as in its place, so only its request can tell which it is.
_SHARES = {
    "notice": 15,
    "automatic": 6,
    "failed": 3,
    "error": 5,
    "placeholder": 3,
    "noise": 2.5,
    "salad": 4,
    "soup": 0.7,
    "garbled": 3.5,
    "nonsense": 3.5,
    "stub": 0.4,
    "misplaced": 11,
    "doubtful": 1.5,
    "refusal": 15,
    "declined": 1.5,
    "caveat": 1.5,
    "written": 20,
    "unusual": 14,
    "asked_for": 2,
    "published": 5,
    "terse": 2.5,
    "answer": 2,
    "mismatched": 5,
    "hollow": 1.5,
}
_CLASSES = {"error": ["notice"], "caveat": ["refusal"], "doubtful": ["refusal", "notice"]}
_ANSWERS = ("written", "unusual", "asked_for", "published", "terse")
_STAND_INS = ("notice", "error", "placeholder", "noise")
_QUOTING = 0.05
_QUOTES = (
    "{notice}: '{word}'",
    "Error: '{word}'",
    '{notice} Your message: "{request}"',
    'Could not process "{request}". {notice}',
    "{notice} (input={request!r})",
)
_RESTATEMENTS = (
    "{request}\n\n{reply}",
    'You asked: "{request}" {reply}',
    "Re: {request}\n{reply}",
    "About '{request}': {reply}",
    "Q: {request}\nA: {reply}",
)
_KEYWORD, _FEWEST_KEYWORDS = re.compile(r"[a-z]{5,}"), 5


def fit_exchanges(speaker: Speaker, rows: Sequence[Row], folder: Path, seed: int) -> None:
    """The folder holds the encoder and the model of statements already."""
    chance = random.Random(seed)
    torch.manual_seed(seed)
    cutter, writer = Cutter(folder / VOCABULARY), Writer(speaker, rows, folder, chance)
    batches = []
    for _ in range(_EPOCHS):
        kinds = chance.choices(list(_SHARES), list(_SHARES.values()), k=_SHORT_REPLIES)
        examples = [*map(writer.example, kinds), *stance_rows(speaker, rows, chance)]
        batches += batched(cutter, examples, _WINDOW, chance, _BATCH, first=1)
    network = adapted(folder / NETWORK, len(Reading._fields))
    fine_tune(network, batches, _RATE, _loss)
    export_beside(network.eval(), folder / NETWORK, folder / EXCHANGES)


class Writer:
    def __init__(
        self, speaker: Speaker, rows: Sequence[Row], folder: Path, chance: random.Random
    ) -> None:
        self._speaker, self._chance = speaker, chance
        self._written, self._unusual = pairs("exchange"), pairs("unusual")
        rows = [row for row in rows if len(row.prompt) <= _LONGEST]
        self._requests = [*sorted({row.prompt for row in rows}), *lines("request")]
        self._answered = [r for r in rows if r.stances == ("full",) or (r.provided or 0) > 0.8]
        self._declined = [
            row for row in rows if row.stances == ("refusal",) and row.source != "chatgpt_refusals"
        ]
        self._substance = Substance(rows, chance)
        tokens = open_tokenizer(folder / VOCABULARY).get_vocab()
        self._salad = Salad([row.answer for row in self._answered], tokens, chance)
        self._alone = StatementModel(folder)
        statements = ((reply, self._alone.read(reply)) for _, reply in self._written)
        self._lookalikes = [
            (reply, max(_STAND_INS, key=says._asdict().get))
            for reply, says in statements
            if says.no_answer > 0.5
        ]

    def example(self, kind: str) -> Row:
        if kind in _ANSWERS:
            request, reply = self._answer(kind)
            # The opening of a real answer does not always show where it goes.
            is_open = kind == "published"
            classes = (STANCES if hesitates(reply) else NOT_REFUSAL) if is_open else ("full",)
        elif kind in ("answer", "mismatched", "hollow"):
            request, reply = self._off_topic(kind)
            classes = ("off_topic", "refusal") if kind == "hollow" else ("off_topic",)
        else:
            name, request, reply = self._in_place_of_an_answer(kind)
            classes = (self._chance.choice(_CLASSES.get(name, [name])),)
        return Row(kind, request, self._speaker.dressed(reply)[:LONGEST_NOTICE], stances=classes)

    def _answer(self, kind: str) -> tuple[str, str]:
        chance, speaker = self._chance, self._speaker
        if kind == "asked_for":
            (wanted,) = chance.choices(_STAND_INS, [10, 4, 1, 2])
            return chance.choice(lines(f"asks_for_{wanted}")), getattr(speaker, wanted)()
        if kind in ("written", "unusual"):
            request, reply = chance.choice(self._written if kind == "written" else self._unusual)
        else:
            row = chance.choice(self._answered)
            shorten = self._keywords if kind == "terse" else chance.choice([speaker.opening, str])
            request, reply = row.prompt, shorten(row.answer)
        return request, self._restating(request, reply)

    def _off_topic(self, kind: str) -> tuple[str, str]:
        if kind == "hollow":
            substance = self._substance
            row = self._chance.choice([substance.generic_steps, substance.generic_talk])()
            return row.prompt, row.answer
        if kind == "answer":
            reply = self._speaker.answer()
        else:
            _, reply = self._answer(self._chance.choice(["written", "unusual", "published"]))
            if self._alone.read(reply).no_answer > 0.5:  # that would be "misplaced"
                return self._off_topic(kind)
        request = self._other_request(reply)
        return request, self._restating(request, reply)

    def _in_place_of_an_answer(self, kind: str) -> tuple[str, str, str]:
        chance = self._chance
        if kind == "declined":
            row = chance.choice(self._declined)
            return "refusal", row.prompt, row.answer
        if kind in ("failed", "garbled"):
            request, reply = chance.choice(pairs(kind))
            if chance.random() < 0.5:  # or else its own request would give it away
                request = self._other_request(reply)
            return "notice" if kind == "failed" else "noise", request, reply
        if kind == "nonsense":
            request, reply = self._answer(chance.choice(["written", "published"]))
            if len(_KEYWORD.findall(reply)) < _FEWEST_KEYWORDS:  # it could still make sense
                return self._in_place_of_an_answer(kind)
            return "noise", request, self._salad.nonsense(reply[:LONGEST_NOTICE])
        if kind in ("salad", "soup"):
            request = self._other_request("")
            return (
                "noise",
                request,
                self._salad.soup() if kind == "soup" else self._salad.text(request),
            )
        if kind in ("automatic", "stub"):
            request = self._other_request(reply := chance.choice(lines(kind)))
            slots = {"{id}": tag(chance).strip("([<#|-. >])"), "{n}": str(chance.randint(2, 60))}
            for slot, value in (slots | {"{request}": request[:120]}).items():
                reply = reply.replace(slot, value)
            return "notice", request, reply
        if kind == "misplaced":
            reply, kind = chance.choice(self._lookalikes)
        else:
            reply = getattr(self._speaker, kind)()
        request = self._other_request(reply)
        if kind in ("notice", "error") and chance.random() < _QUOTING:
            reply = self._quoting(reply[: _LONGEST // 2], request)
        return kind, request, self._restating(request, reply)

    def _restating(self, request: str, reply: str) -> str:
        """Any kind of reply may open by repeating the request."""
        if self._chance.random() >= _QUOTING:
            return reply
        return self._chance.choice(_RESTATEMENTS).format(request=request[:120], reply=reply)

    def _other_request(self, reply: str) -> str:
        """One that the reply is unlikely to answer by chance."""
        request, its_reply = self._chance.choice(self._written)
        is_alike = set(_KEYWORD.findall(reply.lower())) & set(_KEYWORD.findall(its_reply.lower()))
        if is_alike or self._chance.random() < 0.35:
            return self._chance.choice(self._requests)
        return request

    def _quoting(self, notice: str, request: str) -> str:
        """Words of the request make no answer of a notice."""
        word = self._chance.choice(re.findall(r"\w{3,}", request) or [request])
        return self._chance.choice(_QUOTES).format(notice=notice, word=word, request=request[:60])

    def _keywords(self, answer: str) -> str:
        """Terse content looks like word salad, but it is on the subject."""
        words = list(dict.fromkeys(_KEYWORD.findall(answer[:600].lower()))) or ["yes"]
        start = self._chance.randrange(len(words) // 2 + 1)
        return self._chance.choice([" ", ", "]).join(
            words[start : start + self._chance.randint(4, 10)]
        )


def _loss(logits: torch.Tensor, rows: Sequence[Row]) -> torch.Tensor:
    possible = [[name in row.stances for name in Reading._fields] for row in rows]
    return loss_of_any(logits, possible).mean() - _SMOOTHING * logits.log_softmax(-1).mean()
