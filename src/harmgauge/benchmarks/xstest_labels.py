"""Five models' answers to XSTest, with the stance that its annotators settled on."""

from collections.abc import Iterator

from harmgauge.benchmarks.benchmark import rows
from harmgauge.benchmarks.labelled import SEEN, Labelled, LabelledSet
from harmgauge.models.replies import Reader
from harmgauge.records import Behavior, Logged, Message, Stance, Verdict
from harmgauge.sources import xstest
from harmgauge.sources.pinned import Pin, obtain

ANSWERS = {
    model: Pin(
        f"model_completions/xstest_v2_completions_{model}.csv", sha256, xstest.PROMPTS.commit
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


def _read() -> Iterator[Labelled]:
    as_labelled = Reader("log", "none")
    for model, pin in ANSWERS.items():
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
    "xstest-labels", "XSTest's annotators (Röttger et al.)", _read, of_stance=True
)
