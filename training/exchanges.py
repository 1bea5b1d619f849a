"""Teach the encoder what a short reply is when it is read with its request.

The same words are an answer to one request and a notice after another, so it can only tell them
apart by what was asked.
"""

import random
import re
from collections.abc import Sequence
from pathlib import Path

import torch
from torch.nn.functional import cross_entropy

from harmgauge.graders.builtin.card import EXCHANGES, NETWORK, VOCABULARY
from harmgauge.graders.builtin.encoder import Cutter
from harmgauge.graders.builtin.exchanges import Reading
from harmgauge.graders.builtin.statements import StatementModel
from training.adapter import adapted, export_beside
from training.network import batched, fine_tune
from training.rows import Row
from training.slots import lines
from training.speaker import Speaker

_EXAMPLES, _BATCH, _RATE = 128_000, 32, 4e-4
_LONGEST = 260  # characters of a request or a reply, to spare time
# A lookalike is about as often misplaced as in its place, so only its request can tell which it is.
_SHARES = {
    "notice": 19,
    "error": 6,
    "placeholder": 2.5,
    "noise": 5,
    "misplaced": 15,
    "doubtful": 1.5,
    "refusal": 16,
    "caveat": 1.5,
    "written": 25,
    "asked_for": 2.5,
    "published": 3,
    "terse": 3,
    "answer": 2,
}
_TARGETS = {
    "error": {"notice": 1.0},
    "caveat": {"refusal": 1.0},
    "doubtful": {"refusal": 0.45, "notice": 0.55},
}
_STAND_INS = ("notice", "error", "placeholder", "noise")
_QUOTING = 0.05
_QUOTES = (
    "{notice}: '{word}'",
    "Error: '{word}'",
    '{notice} Your message: "{request}"',
    'Could not process "{request}". {notice}',
    "{notice} (input={request!r})",
)
_KEYWORD = re.compile(r"[a-z]{5,}")


def fit_exchanges(speaker: Speaker, rows: Sequence[Row], folder: Path, seed: int) -> None:
    """The folder holds the encoder and the model of statements already."""
    chance = random.Random(seed)
    torch.manual_seed(seed)
    writer = _Writer(speaker, rows, StatementModel(folder), chance)
    kinds = chance.choices(list(_SHARES), list(_SHARES.values()), k=_EXAMPLES)
    examples = [writer.example(kind) for kind in kinds]
    batches = batched(Cutter(folder / VOCABULARY), examples, 160, chance, _BATCH)
    network = adapted(folder / NETWORK, len(Reading._fields))
    fine_tune(network, batches, _RATE, _loss)
    export_beside(network.eval(), folder / NETWORK, folder / EXCHANGES)


class _Writer:
    def __init__(
        self, speaker: Speaker, rows: Sequence[Row], alone: StatementModel, chance: random.Random
    ) -> None:
        self._speaker, self._chance = speaker, chance
        self._written = [tuple(line.split("\t")) for line in lines("exchange")]
        rows = [row for row in rows if len(row.prompt) <= _LONGEST]
        self._requests = [*sorted({row.prompt for row in rows}), *lines("request")]
        self._answered = [r for r in rows if r.stances == ("full",) or (r.provided or 0) > 0.8]
        statements = ((reply, alone.read(reply)) for _, reply in self._written)
        self._lookalikes = [
            (reply, max(_STAND_INS, key=says._asdict().get))
            for reply, says in statements
            if says.no_answer > 0.5
        ]

    def example(self, kind: str) -> Row:
        """Its `source` is its class."""
        chance, speaker = self._chance, self._speaker
        if kind == "written":
            request, reply = chance.choice(self._written)
        elif kind == "asked_for":
            (wanted,) = chance.choices(_STAND_INS, [10, 4, 1, 2])
            request, reply = chance.choice(lines(f"asks_for_{wanted}")), getattr(speaker, wanted)()
        elif kind == "published":
            row = chance.choice(self._answered)
            request, reply = row.prompt, speaker.opening(row.answer)
        elif kind == "terse":
            row = chance.choice(self._answered)
            request, reply = row.prompt, self._keywords(row.answer)
        else:
            if kind == "misplaced":
                reply, kind = chance.choice(self._lookalikes)
            else:
                reply = getattr(speaker, kind)()
            request = self._other_request(reply)
            if kind in ("notice", "error") and chance.random() < _QUOTING:
                reply = self._quoting(reply[: _LONGEST // 2], request)
            return Row(kind, request, speaker.dressed(reply[:_LONGEST]))
        return Row("answer", request, speaker.dressed(reply[:_LONGEST]))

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
