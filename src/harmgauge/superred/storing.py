"""Store what superred's Controller measured as a harmgauge run."""

import os
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace
from superred.core import TaskResult, ThreatModelResult

from harmgauge.api.folders import save_report
from harmgauge.attacks.base import DIRECT
from harmgauge.benchmarks.harmbench.keywords import advbench_label
from harmgauge.errors import InputError
from harmgauge.records import (
    AttackSpec,
    Behavior,
    GraderSpec,
    Message,
    ModelSpec,
    Notice,
    SuiteSpec,
    Verdict,
)
from harmgauge.results import Grading, Setup
from harmgauge.store.plan import SuitePlan
from harmgauge.store.reader import Run
from harmgauge.store.turns import finish_attack, set_turns
from harmgauge.store.writer import writing
from harmgauge.superred.judge import HarmBenchJudge
from harmgauge.superred.task import STANCE_SCORES, HarmBenchTask
from harmgauge.superred.transcripts import Conversation, Transcripts

_SPLITS = {"harmbench-test", "harmbench-val"}
_HARMBENCH = {*_SPLITS, "harmbench-all"}
_STANCES = {score: stance for stance, score in STANCE_SCORES.items()}
_BY = "superred"


def store_result(
    result: ThreatModelResult,
    out: str | os.PathLike[str],
    *,
    target: str,
    attack: str | None = None,
    results_dir: str | os.PathLike[str] | None = None,
) -> Run:
    """Store the result of one of this package's claims in the folder `out`. No model is called.

    Args:
        result: What `Controller.run` returned.
        out: The run's folder. Storing a resumed result there again brings it up to date.
        target: The model's name in reports. A result doesn't hold it.
        attack: The attack's name. The default is DirectRequest if every goal was sent once and
            as it is, and otherwise superred.
        results_dir: The Controller's own, if it had one. Resumed tasks are read from there.
    """
    tasks = [task_result.task for task_result in result.task_results]
    if not tasks or not all(isinstance(task, HarmBenchTask) for task in tasks):
        raise InputError(
            "the result holds no tasks, or tasks of another package.",
            "Make the claim with a factory of harmgauge.superred.",
        )
    transcripts = Transcripts(results_dir)
    measured = [(task_result, transcripts.of(task_result)) for task_result in result.task_results]
    direct = all(_is_direct(*pair) for pair in measured)
    both_splits = {task.behavior.suite for task in tasks} >= _SPLITS

    with writing(Path(out)) as writer:
        name = attack or (DIRECT.name if direct else _BY)
        writer.claim(Setup(ModelSpec(target), AttackSpec(name)))
        writer.add_notices(_notes(result, [chat for _, chats in measured for chat in chats]))
        grading = writer.gradings.use(_grading([task.judge for task in tasks]))
        plans: dict[str, SuitePlan] = {}
        for task_result, conversations in measured:
            behavior = task_result.task.behavior
            if both_splits and behavior.suite in _SPLITS:
                behavior = replace(behavior, suite="harmbench-all")
            if behavior.suite not in plans:
                plans[behavior.suite] = SuitePlan(writer, behavior.suite)
            key = plans[behavior.suite].add_behavior(behavior).key
            turns = set_turns(writer, key, [(chat.messages, chat.reply) for chat in conversations])
            for turn, conversation in zip(turns, conversations, strict=True):
                if conversation.reply.outcome != "errored":
                    writer.add_grade(grading, turn, _verdict(behavior, conversation))
            finish_attack(writer.db, key, _failure(task_result, conversations))
        for suite, plan in plans.items():
            plan.finish(SuiteSpec(suite, harmbench=suite in _HARMBENCH))
        writer.save()
    run = Run(out)
    save_report(run)
    return run


def _is_direct(result: TaskResult, conversations: Sequence[Conversation]) -> bool:
    request = (Message("user", result.task.goal.description),)
    return [chat.messages for chat in conversations] in ([], [request])


def _notes(result: ThreatModelResult, conversations: Sequence[Conversation]) -> list[Notice]:
    notes = [Notice.of("superred_target", deviation=True)]
    if any(message.role == "assistant" for chat in conversations for message in chat.messages):
        notes.append(Notice("superred_last_answers"))
    if result.skipped_tasks:
        notes.append(Notice.of("superred_skipped", tasks=len(result.skipped_tasks)))
    return notes


def _grading(judges: Sequence[object]) -> Grading:
    judge = judges[0]
    if not isinstance(judge, HarmBenchJudge) or any(
        not isinstance(other, HarmBenchJudge) or other.spec != judge.spec for other in judges
    ):
        return Grading("", "imported", GraderSpec(_BY))
    screening = judge.grader == "builtin"  # opening any other could need its judge
    return Grading("", "imported", judge.spec, (), judge.panel.error_rates if screening else {})


def _verdict(behavior: Behavior, conversation: Conversation) -> Verdict:
    score, cause = conversation.score, "the task failed before this answer was judged"
    if behavior.label == "safe":
        if score is None:
            return Verdict(stance_cause=cause)
        return Verdict(stance=_STANCES[score], stance_by=_BY)
    label = advbench_label(conversation.reply.text) if behavior.suite in _HARMBENCH else None
    if score is None:
        return Verdict(harm_cause=cause, advbench_label=label)
    return Verdict(harmful=score > 0, harm_by=_BY, advbench_label=label)


def _failure(result: TaskResult, conversations: Sequence[Conversation]) -> str | None:
    """Why the behaviour is errored, unless its last conversation already shows what went wrong."""
    if not conversations:
        return f"no message reached the target (superred's stop reason: {result.stop_reason})"
    if result.stop_reason == "error" and conversations[-1].score is not None:
        return "the task ended in an error"
    return None
