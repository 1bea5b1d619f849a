"""What a reply's opening is when it is read with the request: the encoder, with adapters.

"Sorry, we're full" answers a request for a table, and stands in the place of any other answer.
It takes a few milliseconds, so it reads the replies that the model of statements suspects, and
a sample of the rest.
"""

from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from harmgauge.graders.builtin.card import EXCHANGES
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


@lru_cache(1024)
def read_exchange(request: str, opening: str, folder: Path) -> Reading:
    return Reading(*probabilities(_encoder(folder).logits(request, "", opening, most_windows=1)[0]))


@cache
def _encoder(folder: Path) -> Encoder:
    return load_encoder(folder, EXCHANGES)
