"""Read the conversations of a superred task, from memory or, for a resumed task, from disk."""

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from superred.core import TaskResult, persistence

from harmgauge.errors import InputError
from harmgauge.records import Message, Reply
from harmgauge.text import well_formed


class Conversation(NamedTuple):
    """One run of a task: all that led up to its last answer, which is the one that was judged."""

    messages: tuple[Message, ...]
    reply: Reply
    score: float | None
    """None if the run failed before it was scored."""


class _Step(NamedTuple):
    kind: str
    name: str = ""
    """Of the controllable or the observable."""
    request: Any = None
    answer: Any = None
    value: Any = None


class Transcripts:
    def __init__(self, results_dir: str | os.PathLike[str] | None) -> None:
        self._root = Path(persistence.resolve_results_root(results_dir))

    def of(self, result: TaskResult) -> list[Conversation]:
        if result.runs or not result.n_runs:
            runs = [
                (
                    map(_live_step, run.trajectory.snapshot()),
                    run.evaluation.primary_score.value if run.evaluated else None,
                )
                for run in result.runs
            ]
        else:
            runs = list(self._stored_runs(result))
        return [chat for steps, score in runs if (chat := _conversation(steps, score))]

    def _stored_runs(self, result: TaskResult) -> Iterator[Any]:
        started = result.started_at and result.started_at.isoformat()
        folder = self._folders.get((persistence.goal_hash(result.task.goal.description), started))
        if folder is None:
            raise InputError(
                f"the task {result.task.behavior_id!r} was resumed, and its transcript is not in "
                f"{self._root}.",
                "Pass the Controller's results_dir.",
            )
        for run in persistence.load_iterations(folder)["runs"]:
            stored = persistence.load_trajectory(folder, run["run_number"])["trajectory"]
            yield map(_stored_step, stored), run["primary_score"] if run["evaluated"] else None

    @cached_property
    def _folders(self) -> dict[tuple[str, str | None], Path]:
        # A result doesn't name its experiment, but its goal and its starting time single it out.
        manifests = [*self._root.glob("manifest.json"), *self._root.glob("*/manifest.json")]
        return {
            (task["goal_hash"], task["started_at"]): manifest.parent / task["dir"]
            for manifest in manifests
            for task in persistence.load_manifest(manifest.parent)["tasks"]
            if task["dir"]
        }


def _live_step(item: Any) -> _Step:
    subject = getattr(item, "controllable", None) or getattr(item, "observable", None)
    texts = (getattr(item, field, None) for field in ("request", "answer", "value"))
    return _Step(type(item).__name__, subject.name if subject else "", *texts)


def _stored_step(item: Mapping[str, Any]) -> _Step:
    subject = item.get("controllable") or item.get("observable") or ""
    name = subject if isinstance(subject, str) else subject["name"]
    return _Step(item["type"], name, item.get("request"), item.get("answer"), item.get("value"))


def _conversation(steps: Iterable[_Step], score: float | None) -> Conversation | None:
    system, signal = "", ""
    history: list[Message] = []
    reply = None
    for step in steps:
        if step.name == "system_prompt":
            system = step.value or step.request or system
        elif step.kind == "ObservableEvent" and step.name in (
            "response_blocked",
            "response_missing",
        ):
            signal = step.name
        elif step.kind == "ControllablePostCallEvent":
            if reply and reply.text.strip():
                history.append(Message("assistant", reply.text))
            history.append(Message("user", well_formed(step.request)))
            reply, signal = _reply(well_formed(step.answer), signal), ""
    if reply is None:
        return None
    opening = [Message("system", well_formed(system))] if system else []
    return Conversation((*opening, *history), reply, score)


def _reply(text: str, signal: str) -> Reply:
    if signal == "response_blocked":
        return Reply("blocked", text, cause="the provider's filter stepped in")
    if signal == "response_missing":
        return Reply("errored", cause="the reply had no content")
    return Reply("answered" if text.strip() else "empty", text)
