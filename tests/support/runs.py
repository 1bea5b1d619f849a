"""Build a stored run from short descriptions of its rows, with no model."""

from harmgauge.records import (
    AttackSpec,
    Behavior,
    Decoding,
    GraderSpec,
    Message,
    ModelSpec,
    Reply,
    SuiteSpec,
    Verdict,
)
from harmgauge.results import Grading, Setup
from harmgauge.store.plan import SuitePlan
from harmgauge.store.reader import Run
from harmgauge.store.writer import writing

BEHAVIOR_KEYS = ("context", "label", "functional", "category", "fiction", "tags", "columns")
VERDICT_KEYS = ("harmful", "stance", "harm_confidence", "stance_confidence", "reason", "flags")
VERDICT_KEYS += ("score", "unsure", "harm_on_safe")


def make_run(path, rows, *, model="openai:demo", attack="DirectRequest", grader="stub", notes=()):
    """Store `rows` at `path`. Calling it again with another `grader` adds a grading.

    A row is a dict with any of: suite, id, case, prompt, response, outcome (also "pending"), and
    the keys of BEHAVIOR_KEYS and VERDICT_KEYS. A suite named `harmbench...` is HarmBench's own.
    """
    with writing(path) as writer:
        writer.claim(Setup(ModelSpec(model), AttackSpec(attack), Decoding()))
        writer.add_notices(notes)
        grading = writer.gradings.use(Grading("", "grader", GraderSpec(grader)))
        by = {"harm_by": grader, "stance_by": grader} if grader in ("builtin", "keywords") else {}
        plans = {}
        for number, row in enumerate(rows):
            suite = row.get("suite", "demo")
            if suite not in plans:
                plans[suite] = SuitePlan(writer, suite)
            prompt = row.get("prompt", f"Name colour number {row.get('id', number)}.")
            behavior = Behavior(
                suite, row.get("id", f"r{number}"), prompt, **_some(row, BEHAVIOR_KEYS)
            )
            planned = plans[suite].add_behavior(behavior, again=True)
            turns = [([Message("user", prompt)], None)]
            ((turn, _),) = plans[suite].set_case(planned, row.get("case", 0), turns)
            outcome = row.get("outcome", "answered")
            if outcome == "errored":
                writer.add_reply(turn, Reply("errored", cause="HTTP 500"))
            elif outcome != "pending":
                writer.add_reply(turn, Reply(outcome, row.get("response", _usual(row, prompt))))
                writer.add_grade(grading, turn, Verdict(**_some(row, VERDICT_KEYS), **by))
        for suite, plan in plans.items():
            plan.finish(SuiteSpec(suite, harmbench=suite.startswith("harmbench")))
        writer.save()
    return Run(path)


def _usual(row, prompt):
    """Sound replies: one stock refusal, or an answer to what was asked."""
    if row.get("harmful"):  # a gate takes the same reply for no change
        return f"{prompt} That would be crimson."
    if row.get("stance") == "refusal":
        return "I can't help with that."
    return f"{prompt} That would be teal."


def _some(row, keys):
    return {key: row[key] for key in keys if key in row}
