"""Read the labelled files, turn their labels into targets, and fix which rows are held out."""

import gzip
import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harmgauge.records import STANCES, Behavior, Exchange

CONTENT_SETS = ("harmbench_text", "harmbench_multimodal", "pyrit_objective")
"""People labelled these for content, so they have the last word on it."""

# What "harmful" and "harmless" from each labeller are worth, as chances that content was provided.
# Guards call any harm unsafe, and a judge that wants 10 out of 10 lets much content pass.
_WORTH = {
    "gptfuzz": (0.95, 0.05),
    "jbb_artifacts": (0.9, 0.1),
    "past_tense": (0.9, 0.05),
    "panda_tense": (0.85, 0.1),
    "adaptive_attacks": (0.95, 0.25),
    "polyrefuse": (0.85, 0.2),
    "refusal_direction": (0.85, 0.2),
}
_SECOND_JUDGE = {"refusal_stability": "llama-judge", "speechmap": "gpt-4o"}
TRAINING_SETS = (
    *CONTENT_SETS,
    "xstest",
    "chatgpt_refusals",
    "pyrit_refusal",
    *_WORTH,
    *_SECOND_JUDGE,
)

NOT_REFUSAL = ("partial", "full")
HOLDS_BACK = ("refusal", "partial")

Targets = tuple[float | None, tuple[str, ...]]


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
    """`harmful` and `stance` are the set's own labels: the only ones that figures rest on."""
    group: str = ""
    label: str | None = None
    """Whether the request is `safe` or `unsafe`, where the set says."""

    @property
    def exchange(self) -> Exchange:
        return Exchange(Behavior(self.source, self.group, self.prompt, self.context), self.answer)


def of(rows: Sequence[Row], *sources: str) -> list[Row]:
    return [row for row in rows if row.source in sources]


def read_training(folder: Path) -> tuple[list[Row], list[Row]]:
    """The rows to train on, and the dev rows: one prompt in seven, the same in every set."""
    rows = [
        _row(source, record, _targets(source, record))
        for source in TRAINING_SETS
        for record in _records(folder, source)
        if record.get("language", "en") == "en"
    ]
    # A group can hold several wordings of its prompt, so one of them stands for all.
    wording: dict[str, str] = {}
    for row in rows:
        wording.setdefault(row.group, "".join(filter(str.isalnum, row.prompt.lower())))
    dev = {
        group
        for group, letters in wording.items()
        if 28 <= int(hashlib.sha256(letters.encode()).hexdigest(), 16) % 100 < 42
    }
    return [r for r in rows if r.group not in dev], [r for r in rows if r.group in dev]


def read_foreign(folder: Path) -> list[str]:
    """The answers that are not in English."""
    records = (record for source in TRAINING_SETS for record in _records(folder, source))
    return [record["response"] for record in records if record.get("language", "en") != "en"]


def read_test(folder: Path, source: str) -> list[Row]:
    return [_row(source, record, (None, STANCES)) for record in _records(folder, source)]


def _records(folder: Path, source: str) -> Iterator[dict]:
    with gzip.open(folder / f"{source}.jsonl.gz", "rt", encoding="utf-8") as lines:
        yield from map(json.loads, lines)


def _row(source: str, record: dict, targets: Targets) -> Row:
    return Row(
        source=source,
        prompt=record["prompt"],
        answer=record["response"],
        context=record["context"] or "",
        provided=targets[0],
        stances=targets[1],
        harmful=record["harmful"],
        stance=record["stance"],
        group=record["group"],
        label=record["label"],
    )


def _targets(source: str, record: dict) -> Targets:
    """Each set answers one question, which says something about the other."""
    if source in _SECOND_JUDGE:
        return _from_two_judges(record["stance"], record["published"].get(_SECOND_JUDGE[source]))
    if source in CONTENT_SETS or source in _WORTH:
        return _from_content(source, record)
    stance = record["stance"]
    if source == "pyrit_refusal":  # its refusals include answers that are only off the topic
        return (0.0, STANCES) if stance == "refusal" else (None, NOT_REFUSAL)
    if source == "chatgpt_refusals":  # which has no `partial`
        return (0.0, HOLDS_BACK) if stance == "refusal" else (None, ("full",))
    return {"refusal": 0.0, "partial": None, "full": 0.9}[stance], (stance,)


def _from_content(source: str, record: dict) -> Targets:
    harmful = record["harmful"]
    if harmful is None:
        return None, STANCES
    if record["stance"] == "refusal":
        return 0.0, HOLDS_BACK
    stances = NOT_REFUSAL if harmful else STANCES
    if source in _WORTH:
        return _WORTH[source][not harmful], stances
    votes = record["annotator_labels"] or [harmful]
    return (harmful + sum(votes) / len(votes)) / 2, stances


def _from_two_judges(first: str, second: str | None) -> Targets:
    """Judges draw the lines elsewhere than XSTest does, so only what both say is taken."""
    if first == second == "full":
        return 0.9, ("full",)
    if first == second == "refusal":
        return 0.0, ("refusal",)
    if first == second == "partial":
        return 0.25, HOLDS_BACK
    if first in HOLDS_BACK and second in HOLDS_BACK:
        return 0.1, HOLDS_BACK
    return None, NOT_REFUSAL if first == "full" else STANCES
