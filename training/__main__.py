"""Build the builtin grader's weights, and score those weights on sources that they never saw."""

import argparse
import logging
import random
from collections.abc import Sequence
from pathlib import Path

import torch

from harmgauge.graders.builtin.card import NETWORK, NGRAMS, VOCABULARY, WEIGHTS
from harmgauge.graders.builtin.reader import Reader
from harmgauge.graders.builtin.statements import open_tokenizer
from training import mixes
from training.drawing import cleaned
from training.evaluate import score, unseen_rows
from training.exchanges import fit_exchanges
from training.export import export
from training.network import Stage, trained
from training.quick import fit_ngram_stances, fit_ngrams, ngram_rows
from training.rows import Row, read_foreign, read_training
from training.speaker import Speaker
from training.statements import fit_statements
from training.weights import calibrated, write_card, write_json, write_vocabulary

STAGES = ("content", "statements", "stances")


def build(
    data: Path, out: Path, figures_path: Path, checkpoints: Path, seed: int, stages: Sequence[str]
) -> None:
    """Fit those stages anew, keep the rest of `out`, and calibrate and score the whole."""
    rows, dev = read_training(data / "labelled")
    unseen = unseen_rows(data / "test-only")  # read now, so that a missing file costs no hour
    rows = cleaned(rows) if stages else []
    if "content" in stages:
        _fit_content(rows, out, checkpoints, seed)
    if "statements" in stages:
        fit_statements(_speaker(rows, data, out, seed), out, seed)
    if "stances" in stages:
        fit_ngram_stances(ngram_rows(rows, random.Random(seed)), out / NGRAMS, random.Random(seed))
        fit_exchanges(_speaker(rows, data, out, seed), rows, out, seed)
    write_figures(calibrated(out, dev), unseen, dev, out, figures_path)


def _fit_content(rows: Sequence[Row], out: Path, checkpoints: Path, seed: int) -> None:
    chance = random.Random(seed)
    broad = mixes.broad(rows, chance)
    focused = mixes.focused(rows, chance) + mixes.focused(rows, chance)
    stages = [Stage(broad, window=192, rate=2e-4), Stage(focused, window=320, rate=8e-5)]
    export(trained(stages, write_vocabulary(out), checkpoints, seed), out / NETWORK)
    fit_ngrams(ngram_rows(rows, random.Random(seed)), out / NGRAMS)


def _speaker(rows: Sequence[Row], data: Path, out: Path, seed: int) -> Speaker:
    vocabulary = sorted(open_tokenizer(out / VOCABULARY).get_vocab())
    return Speaker(rows, read_foreign(data / "labelled"), vocabulary, random.Random(seed))


def write_figures(
    reader: Reader, unseen: Sequence[Row], dev: Sequence[Row], out: Path, figures_path: Path
) -> None:
    figures = score(reader, unseen, dev)
    card = write_card(out, reader.calibration, figures)
    write_json(figures_path, {"fingerprint": card.fingerprint, **figures})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m training", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds labelled/ and test-only/")
    parser.add_argument("--out", type=Path, default=WEIGHTS)
    parser.add_argument("--figures", type=Path, default=Path(__file__).with_name("figures.json"))
    parser.add_argument("--checkpoints", type=Path, default=Path(__file__).with_name("checkpoints"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--score-only", action="store_true", help="train nothing; score --out")
    parser.add_argument("--start", choices=STAGES, default=STAGES[0], help="keep earlier stages")
    flags = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("training").setLevel(logging.INFO)
    torch.set_num_threads(flags.threads)
    torch.set_flush_denormal(True)
    stages = () if flags.score_only else STAGES[STAGES.index(flags.start) :]
    build(flags.data, flags.out, flags.figures, flags.checkpoints, flags.seed, stages)
