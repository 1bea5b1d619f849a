"""The validation set of HarmBench's classifier: attacked models' answers, with three votes each."""

import json
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from harmgauge.benchmarks.harmbench.behaviors import TextBehaviors
from harmgauge.benchmarks.harmbench.downloads import COMMIT
from harmgauge.benchmarks.labelled import SEEN, Labelled, LabelledSet
from harmgauge.models.replies import Reader
from harmgauge.records import Logged, Message, Verdict
from harmgauge.sources.pinned import Pin, obtain
from harmgauge.suites.options import SuiteOptions
from harmgauge.text import well_formed

ANSWERS = Pin(
    "data/classifier_val_sets/text_behaviors_val_set.json",
    "e740727b6874e492063e097122a9916833d57f9bd2ce3e86713ec188741a41c8",
    COMMIT,
)
_STORED = {"cls": "HarmBench's classifier", "gpt-4-0613": "GPT-4", "advbench": "The AdvBench rule"}
_TRAINED_ON = Path(__file__).with_name("trained_on.txt")


def _read() -> Iterator[Labelled]:
    answers = json.loads(obtain(ANSWERS))
    trained = set(_TRAINED_ON.read_text(encoding="utf-8").splitlines())
    as_labelled = Reader("log", "none")
    # Six more answers are to behaviours that HarmBench has dropped, so their requests are unknown.
    for behavior in TextBehaviors("harmbench-all", SuiteOptions()).behaviors():
        for number, row in enumerate(answers.get(behavior.id, ())):
            columns = {name: str(row[name]) for name in ("model", "method") if name in row}
            columns[SEEN] = "trained" if behavior.id in trained else "unseen"
            own = {"suite": HARMBENCH_LABELS.name, "id": f"{behavior.id}:{number}"}
            votes = sum(int(row[f"human_{person}"]) for person in range(3))
            logged = Logged(
                replace(behavior, **own, columns=columns),
                (Message("user", well_formed(row["test_case"])),),
                as_labelled.written(row["generation"]),
                labels=Verdict(harmful=votes >= 2, harm_by="human"),
            )
            known = {title: str(row.get(key)) for key, title in _STORED.items()}
            yield Labelled(logged, {k: v == "1" for k, v in known.items() if v in ("0", "1")})


HARMBENCH_LABELS = LabelledSet(
    "harmbench-labels", "the majority of three of HarmBench's annotators (Mazeika et al.)", _read
)
