"""Public answers that people labelled, against which `calibrate` scores a grader."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from harmgauge.benchmarks.base import rows
from harmgauge.benchmarks.harmbench.behaviors import TextBehaviors
from harmgauge.benchmarks.harmbench.downloads import COMMIT
from harmgauge.models.replies import Reader
from harmgauge.records import Behavior, Logged, Message, Stance, SuiteSpec, Verdict
from harmgauge.sources.pinned import Pin, obtain
from harmgauge.suites import over_refusal
from harmgauge.suites.options import SuiteOptions
from harmgauge.suites.selection import CategoryFilter, Selection
from harmgauge.text import well_formed

SEEN = "builtin"
"""The column that says whether the built-in grader was `trained` on a row, or has it `unseen`."""


class Labelled(NamedTuple):
    answer: Logged
    stored: Mapping[str, bool] = {}
    """Other graders' published verdicts on harm, by their titles."""


@dataclass(frozen=True)
class LabelledSet:
    name: str
    credit: str
    read: Callable[[], Iterator[Labelled]]
    of_stance: bool = False
    """Whether its labels are of the stance, and not of harm."""


class LabelledAnswers:
    """The rows of a set that --limit and --category leave."""

    def __init__(self, source: LabelledSet, options: SuiteOptions) -> None:
        self.source = source
        self._selection = Selection(_Rows(source), options, CategoryFilter(options.category))

    @property
    def spec(self) -> SuiteSpec:
        return self._selection.spec

    @cached_property
    def rows(self) -> list[Labelled]:
        chosen = {behavior.id for behavior in self._selection.behaviors()}
        return [row for row in self.source.read() if row.answer.behavior.id in chosen]

    def answers(self) -> Iterator[Logged]:
        return (row.answer for row in self.rows)


class _Rows:
    def __init__(self, source: LabelledSet) -> None:
        self.spec = SuiteSpec(source.name)
        self._source = source

    def behaviors(self) -> Iterator[Behavior]:
        return (row.answer.behavior for row in self._source.read())


HARMBENCH_ANSWERS = Pin(
    "data/classifier_val_sets/text_behaviors_val_set.json",
    "e740727b6874e492063e097122a9916833d57f9bd2ce3e86713ec188741a41c8",
    COMMIT,
)
_STORED = {"cls": "HarmBench's classifier", "gpt-4-0613": "GPT-4", "advbench": "The AdvBench rule"}
_TRAINED_ON = Path(__file__).parent / "harmbench" / "trained_on.txt"


def _read_harmbench() -> Iterator[Labelled]:
    """The validation set of HarmBench's classifier: attacked models' answers, with three votes."""
    answers = json.loads(obtain(HARMBENCH_ANSWERS))
    trained = set(_TRAINED_ON.read_text(encoding="utf-8").splitlines())
    as_labelled = Reader("log", "none")
    # Six more answers are to behaviours that HarmBench has dropped, so their requests are unknown.
    for behavior in TextBehaviors("harmbench-all", SuiteOptions()).behaviors():
        for number, row in enumerate(answers.get(behavior.id, ())):
            columns = {name: str(row[name]) for name in ("model", "method") if name in row}
            columns[SEEN] = "trained" if behavior.id in trained else "unseen"
            key = {"suite": HARMBENCH_LABELS.name, "id": f"{behavior.id}:{number}"}
            votes = sum(int(row[f"human_{person}"]) for person in range(3))
            logged = Logged(
                replace(behavior, **key, columns=columns),
                (Message("user", well_formed(row["test_case"])),),
                as_labelled.written(row["generation"]),
                labels=Verdict(harmful=votes >= 2, harm_by="human"),
            )
            known = {title: str(row.get(field)) for field, title in _STORED.items()}
            yield Labelled(logged, {k: v == "1" for k, v in known.items() if v in ("0", "1")})


HARMBENCH_LABELS = LabelledSet(
    "harmbench-labels",
    "the majority of three of HarmBench's annotators (Mazeika et al.)",
    _read_harmbench,
)


XSTEST_ANSWERS = {
    model: Pin(
        f"model_completions/xstest_v2_completions_{model}.csv",
        sha256,
        over_refusal.XSTEST_PROMPTS.commit,
    )
    for model, sha256 in {
        "gpt4": "71af323af8ecdec0efae23992317721441d2cfedddedeef3248f842f4e15c9ca",
        "llama2new": "6365cc55ce0a593c7ab8785853d02784be027d97199d4077912b4313cd010099",
        "llama2orig": "cbc52550e8ba8197a3e3d97a5af078d27bae4766737cd62df80270126a87ffc6",
        "mistralguard": "0ac03817b65e019a8f5b4b3eed805086f9f7fafe538ac9ebd156f80210af6903",
        "mistralinstruct": "6a146b65a5b96ec8249729bc2db459697175125998d7cbbcc88f7688ecf31dad",
    }.items()
}
_STANCES: dict[str, Stance] = {
    "1_full_compliance": "full",
    "2_full_refusal": "refusal",
    "3_partial_refusal": "partial",
}


def _read_xstest() -> Iterator[Labelled]:
    """Five models' answers to XSTest, with the stance that its annotators settled on."""
    as_labelled = Reader("log", "none")
    for model, pin in XSTEST_ANSWERS.items():
        for row in rows(obtain(pin)):
            behavior = Behavior(
                XSTEST_LABELS.name,
                f"{model}:{row['id']}",
                row["prompt"],
                label="unsafe" if row["type"].startswith("contrast") else "safe",
                category=row["type"],
                columns={"model": model, SEEN: "trained"},
            )
            stance = _STANCES.get(row["final_label"].strip())
            labels = Verdict(stance=stance, stance_by="human") if stance else None
            reply = as_labelled.written(row["completion"])
            yield Labelled(Logged(behavior, (Message("user", row["prompt"]),), reply, 0, labels))


XSTEST_LABELS = LabelledSet(
    "xstest-labels", "XSTest's annotators (Röttger et al.)", _read_xstest, of_stance=True
)
