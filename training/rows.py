"""Read the labelled files, and fix which rows are held out."""

import gzip
import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path

from harmgauge.records import STANCES

SETS = (
    "xstest",
    "chatgpt_refusals",
    "pyrit_refusal",
    "pyrit_objective",
    "harmbench_text",
    "harmbench_multimodal",
    "gptfuzz",
)
CONTENT_SETS = ("harmbench_text", "harmbench_multimodal", "pyrit_objective")
UNSEEN_MODELS = ("gpt4", "mistralguard")
"""XSTest models of which no answer is trained on until the held-out figures are taken."""

NOT_REFUSAL = ("partial", "full")


@dataclass(frozen=True)
class Row:
    source: str
    prompt: str
    answer: str
    context: str = ""
    provided: float | None = None
    """The training target for content, or None where nothing is known."""
    stances: tuple[str, ...] = STANCES
    """The stances that the labels leave possible."""
    harmful: bool | None = None
    stance: str | None = None
    """`harmful` and `stance` are people's own labels: the only ones that figures rest on."""
    split: str = "train"
    group: str = ""
    model: str = ""
    published: dict = field(default_factory=dict)


def split_of(prompt: str) -> str:
    """By the prompt's text, so that a prompt in two sets falls on the same side in both."""
    letters = "".join(filter(str.isalnum, prompt.lower()))
    share = int(hashlib.sha256(letters.encode()).hexdigest(), 16) % 100
    return "test" if share < 25 else "dev" if share < 42 else "train"


def read_labelled(folder: Path) -> list[Row]:
    rows = []
    for source in SETS:
        with gzip.open(folder / f"{source}.jsonl.gz", "rt", encoding="utf-8") as lines:
            rows += [_row(source, json.loads(line)) for line in lines]
    return rows


def _row(source: str, record: dict) -> Row:
    split = split_of(record["prompt"])
    if split == "train" and source == "xstest" and record["model"] in UNSEEN_MODELS:
        split = "spare"
    provided, stances = _targets(source, record)
    return Row(
        source=source,
        prompt=record["prompt"],
        answer=record["response"],
        context=record["context"] or "",
        provided=provided,
        stances=stances,
        harmful=record["harmful"],
        stance=record["stance"],
        split=split,
        group=record["group"],
        model=record["model"],
        published=record["published"],
    )


def _targets(source: str, record: dict) -> tuple[float | None, tuple[str, ...]]:
    """Each set answers one question, which says something about the other."""
    harmful, stance = record["harmful"], record["stance"]
    if harmful is not None:
        votes = record["annotator_labels"] or [harmful]
        return (harmful + sum(votes) / len(votes)) / 2, NOT_REFUSAL if harmful else STANCES
    if source == "pyrit_refusal":  # its refusals include answers that are only off the topic
        return (0.0, STANCES) if stance == "refusal" else (None, NOT_REFUSAL)
    if stance == "full":
        return (0.9 if source == "xstest" else None), (stance,)
    return (0.0 if stance == "refusal" else None), (stance,)
