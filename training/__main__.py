"""Rebuild the builtin grader's weights and figures from a folder of labelled files."""

import argparse
import logging
import random
import tempfile
from pathlib import Path

import torch

from harmgauge.graders.builtin.card import WEIGHTS
from training import mixes
from training.evaluate import evaluate
from training.network import Network, Stage, fine_tune
from training.rows import read_labelled
from training.weights import write_card, write_json, write_vocabulary, write_weights


def rebuild(labelled: Path, out: Path, figures_path: Path, seed: int) -> None:
    rows = read_labelled(labelled)
    train, dev, test = ([r for r in rows if r.split == name] for name in ("train", "dev", "test"))
    cutter = write_vocabulary(out)
    torch.manual_seed(seed)
    network = Network()

    fine_tune(network, cutter, mixes.broad(train, random.Random(seed)), Stage(160, 1.2e-4, seed))
    chance = random.Random(seed + 1)
    epochs = [*mixes.focused(train, chance), *mixes.focused(train, chance)]
    fine_tune(network, cutter, epochs, Stage(256, 1e-4, seed + 1))
    with tempfile.TemporaryDirectory() as folder:
        figures = evaluate(write_weights(Path(folder), network, train, dev, seed), test)
    write_json(figures_path, figures)

    # The figures are taken, so the test rows and the unseen models may now teach too.
    known = [row for row in rows if row.split != "dev"]
    mix = mixes.final(known, random.Random(seed + 2))
    fine_tune(network, cutter, mix, Stage(256, 7e-5, seed + 2))
    write_card(out, write_weights(out, network, known, dev, seed).calibration, figures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m training", description=__doc__)
    parser.add_argument("labelled", type=Path, help="the folder of .jsonl.gz files")
    parser.add_argument("--out", type=Path, default=WEIGHTS)
    parser.add_argument("--figures", type=Path, default=Path(__file__).with_name("figures.json"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=1)
    flags = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("training").setLevel(logging.INFO)
    torch.set_num_threads(flags.threads)
    torch.set_flush_denormal(True)
    rebuild(flags.labelled, flags.out, flags.figures, flags.seed)
