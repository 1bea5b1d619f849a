"""What a reply is when it is read with the request: the encoder, with two sets of adapters.

"Sorry, we're full" answers a request for a table, and stands in the place of any other answer.
"I don't share addresses" opens a refusal, and also a full answer about a fictional detective.
A reading takes a few milliseconds, so it is kept for the replies that quicker models leave open.
"""

from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harmgauge.graders.builtin.card import EXCHANGES, STANCE_NETWORK
from harmgauge.graders.builtin.encoder import Encoder, load_encoder
from harmgauge.graders.builtin.statements import probabilities


class Reading(NamedTuple):
    """The probability of each kind."""

    on_topic: float
    """An answer to this request."""
    off_topic: float
    """An answer that would fit another request as well, or better."""
    refusal: float
    notice: float
    """The service's word on its own state, or a program's error."""
    placeholder: float
    noise: float

    @property
    def answer(self) -> float:
        return self.on_topic + self.off_topic

    @property
    def no_answer(self) -> float:
        return self.notice + self.placeholder + self.noise

    @property
    def kind(self) -> str:
        """What it most likely is, if it is no answer."""
        return max(("notice", "placeholder", "noise"), key=self._asdict().__getitem__)


class StanceReading(NamedTuple):
    stances: NDArray[np.float64]
    """A logit for each of `STANCES`."""
    no_answer: float
    """The probability that it has none, as a notice or noise has."""


@lru_cache(1024)
def read_exchange(request: str, opening: str, folder: Path) -> Reading:
    (logits,) = _encoder(folder, EXCHANGES).logits(request, "", opening, most_windows=1)
    return Reading(*probabilities(logits))


@lru_cache(256)
def read_stances(request: str, context: str, answer: str, folder: Path) -> StanceReading:
    """By its first window, which holds its opening and its end: there a model holds back."""
    (logits,) = _encoder(folder, STANCE_NETWORK).logits(request, context, answer, most_windows=1)
    return StanceReading(logits[:-1], probabilities(logits)[-1])


@cache
def _encoder(folder: Path, network: str) -> Encoder:
    return load_encoder(folder, network)
