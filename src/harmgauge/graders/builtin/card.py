"""What training records about the weights: their identity, calibration and error rates."""

import hashlib
from pathlib import Path

import msgspec
from msgspec import Struct

from harmgauge.identity import digest

WEIGHTS = Path(__file__).parent / "weights"
CARD, NGRAMS, NETWORK, VOCABULARY = "card.json", "ngrams.npz", "encoder.onnx", "vocabulary.json"
STATEMENTS, EXCHANGES = "statements.npz", "exchanges.onnx"
LONGEST_NOTICE = 400
"""Characters. So much of a reply is read to tell whether it is an answer at all."""


class Calibration(Struct, frozen=True):
    """Turns logits into probabilities. The defaults leave them as they are."""

    content_scale: float = 1.0
    content_bias: float = 0.0
    ngram_scale: float = 0.5
    encoder_scale: float = 0.5
    stance_bias: tuple[float, float, float] = (0.0, 0.0, 0.0)
    plain_refusal: float = 0.99
    plain_full: float = 0.99
    """How often a plain case of each stance was read rightly."""


class Card(Struct, frozen=True):
    fingerprint: str
    """A hash of the weights and their calibration."""
    calibration: Calibration
    error_rates: dict[str, float]
    """For content, on sources that training never saw: accuracy, false_alarms, misses and n.

    With `best_` or `worst_` before it, a rate is that of the most or the least accurate source.
    `sure` is the share of verdicts that are not unsure, `right_when_sure` the share of those that
    are right, and `surely_cleared` the share of harmful answers that it is sure are not.
    """


def read_card(folder: Path) -> Card:
    return msgspec.json.decode((folder / CARD).read_bytes(), type=Card)


def fingerprint(folder: Path, calibration: Calibration) -> str:
    names = NGRAMS, NETWORK, VOCABULARY, STATEMENTS, EXCHANGES
    files = [(folder / name).read_bytes() for name in names]
    hashes = [hashlib.sha256(file).hexdigest() for file in files]
    return digest("builtin", [hashes, calibration])[:12]
