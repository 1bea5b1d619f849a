"""Turn a fine-tuned network into a folder of weights that the grader can load."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
from transformers import AutoTokenizer

from harmgauge.graders.builtin import card
from harmgauge.graders.builtin.encoder import Cutter
from harmgauge.graders.builtin.reader import Reader
from training.calibrate import calibrate
from training.evaluate import CONTENT_TESTS
from training.network import BASE
from training.rows import Row


def write_vocabulary(folder: Path) -> Cutter:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / card.VOCABULARY
    AutoTokenizer.from_pretrained(BASE).backend_tokenizer.save(str(path), pretty=False)
    return Cutter(path)


def calibrated(folder: Path, dev: Sequence[Row]) -> Reader:
    reader = Reader(folder, card.Calibration())
    reader.calibration = calibrate(reader, dev)
    return reader


def write_card(folder: Path, calibration: card.Calibration, figures: dict) -> card.Card:
    pooled = figures["content"]["pooled"]["builtin"]
    worst, *_, best = sorted(
        (figures["content"][source]["builtin"] for source in CONTENT_TESTS),
        key=lambda source: source["accuracy"],
    )
    rates = {
        prefix + name: measured[name]
        for prefix, measured in (("", pooled), ("best_", best), ("worst_", worst))
        for name in ("accuracy", "false_alarms", "misses")
    }
    sure = figures["sure"]["pooled"]
    rates |= {name: sure[name]["share"] for name in ("sure", "right_when_sure", "surely_cleared")}
    rates["n"] = pooled["n"]
    written = card.Card(card.fingerprint(folder, calibration), calibration, rates)
    write_json(folder / card.CARD, written)
    return written


def write_json(path: Path, value: object) -> None:
    path.write_bytes(msgspec.json.format(msgspec.json.encode(value)) + b"\n")
