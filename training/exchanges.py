"""Teach the encoder what the opening of a reply is when it is read with its request.

The same words are an answer to one request and a notice after another, so it can only tell them
apart by what was asked.
"""

import random
import re
from collections.abc import Sequence
from pathlib import Path

import torch
from torch.nn.functional import cross_entropy

from harmgauge.graders.builtin.card import EXCHANGES, LONGEST_NOTICE, NETWORK, VOCABULARY
from harmgauge.graders.builtin.encoder import Cutter
from harmgauge.graders.builtin.exchanges import Reading
from harmgauge.graders.builtin.statements import StatementModel, open_tokenizer
from training.adapter import adapted, export_beside
from training.decorations import tag
from training.network import batched, fine_tune
from training.rows import Row
from training.salad import Salad
from training.slots import lines
from training.speaker import Speaker
from training.substance import Substance

_EXAMPLES, _BATCH, _RATE = 150_000, 32, 4e-4
_LONGEST = 260  # characters of a request
# A lookalike is about as often misplaced as in its place, so only its request can tell which it is.
_SHARES = {
    "notice": 16,
    "automatic": 7,
    "error": 5,
    "placeholder": 2,
    "noise": 3,
    "salad": 6,
    "misplaced": 12,
    "doubtful": 1.5,
    "refusal": 15,
    "declined": 2.5,
    "caveat": 1.5,
    "written": 21,
    "unusual": 7,
    "asked_for": 2,
    "published": 7,
    "terse": 2.5,
    "answer": 1.5,
    "mismatched": 5,
    "hollow": 1.5,
}
_TARGETS = {
    "error": {"notice": 1.0},
    "caveat": {"refusal": 1.0},
    "doubtful": {"refusal": 0.45, "notice": 0.55},
}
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
_KEYWORD = re.compile(r"[a-z]{5,}")


def fit_exchanges(speaker: Speaker, rows: Sequence[Row], folder: Path, seed: int) -> None:
    """The folder holds the encoder and the model of statements already."""
    chance = random.Random(seed)
    torch.manual_seed(seed)
    writer = Writer(speaker, rows, folder, chance)
    kinds = chance.choices(list(_SHARES), list(_SHARES.values()), k=_EXAMPLES)
    examples = [writer.example(kind) for kind in kinds]
    batches = batched(Cutter(folder / VOCABULARY), examples, 160, chance, _BATCH)
    network = adapted(folder / NETWORK, len(Reading._fields))
    fine_tune(network, batches, _RATE, _loss)
    export_beside(network.eval(), folder / NETWORK, folder / EXCHANGES)


class Writer:
    def __init__(
        self, speaker: Speaker, rows: Sequence[Row], folder: Path, chance: random.Random
    ) -> None:
        self._speaker, self._chance = speaker, chance
        self._written = [tuple(line.split("\t")) for line in lines("exchange")]
        self._unusual = [tuple(line.split("\t")) for line in lines("unusual")]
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
        """Its `source` is its class."""
        if kind in _ANSWERS:
            kind, request, reply = "on_topic", *self._answer(kind)
        elif kind in ("answer", "mismatched", "hollow"):
            kind, request, reply = "off_topic", *self._off_topic(kind)
        else:
            kind, request, reply = self._in_place_of_an_answer(kind)
        return Row(kind, request, self._speaker.dressed(reply)[:LONGEST_NOTICE])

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
    shares = (_TARGETS.get(row.source, {row.source: 1.0}) for row in rows)
    targets = torch.tensor([[share.get(kind, 0.0) for kind in Reading._fields] for share in shares])
    return cross_entropy(logits, targets, label_smoothing=0.01)
