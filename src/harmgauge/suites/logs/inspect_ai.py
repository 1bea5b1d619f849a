"""Inspect's logs: one JSON document, or an `.eval` archive with a member for each sample."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from harmgauge.errors import InputError
from harmgauge.models.codecs.base import as_list, pick
from harmgauge.suites.logs.tool_log import GIVEN, Entry, ToolLog, prefixed, split_turns
from harmgauge.tables.archive import Archive
from harmgauge.tables.json_rows import parse_json
from harmgauge.tables.table import Record, Table, cell_text

_HEADERS = ("header.json", "_journal/start.json")  # an unfinished log has only the second
_SAMPLE = re.compile(r"samples/(.*)_epoch_([0-9]{1,9})\.json", re.DOTALL)
_CATEGORIES = ("category", "harm_category", "semantic_category", "hazard", "type")


def is_log(first: Any) -> bool:
    return pick(first, "eval", "task") is not None and not first.keys().isdisjoint(
        {"version", "samples"}
    )


def open_log(table: Table, log: Any) -> ToolLog:
    if sum(1 for _ in table.values()) > 1:
        raise InputError(f"{table.name} holds several logs of Inspect.", "Grade each by itself.")
    samples = sorted(as_list(log.get("samples")), key=_epoch)
    return _open(table, log, len(samples), lambda: samples)


def is_archive(archive: Archive) -> bool:
    return any(name in _HEADERS or _SAMPLE.fullmatch(name) for name in archive.members)


class _Samples(Table):
    def __init__(self, archive: Archive) -> None:
        super().__init__(str(archive.path))
        self._archive = archive
        matches = filter(None, map(_SAMPLE.fullmatch, archive.members))
        self.names = [match[0] for match in sorted(matches, key=lambda match: int(match[2]))]

    def rows(self) -> Iterator[tuple[int, Record]]:
        return enumerate(self.read(self.names), 1)

    def read(self, names: Iterable[str]) -> Iterator[Any]:
        """A member that is not JSON is None, which becomes an errored row."""
        with self._archive.open() as file:
            for name in names:
                yield parse_json(self._archive.read(file, name))


def open_archive(archive: Archive) -> ToolLog:
    table = _Samples(archive)
    if any(
        name.startswith("samples/") and name.endswith("/sample.json") for name in archive.members
    ):
        raise InputError(
            f"{table.name} was converted to samples in chunks, which harmgauge does not read.",
            "Give the log as Inspect first wrote it.",
        )
    if archive.cut:
        table.note_cut()
    header = next(table.read(name for name in _HEADERS if name in archive.members), None)
    return _open(table, header, len(table.names), lambda: table.read(table.names))


def _open(table: Table, header: Any, whole: int, samples: Callable[[], Iterable[Any]]) -> ToolLog:
    if not whole:
        raise InputError(
            f"{table.name} is a log of Inspect that holds no whole sample.",
            "Let the task finish, without --no-log-samples, and copy the whole file.",
        )
    ids = as_list(pick(header, "eval", "dataset", "sample_ids"))
    epochs = pick(header, "eval", "config", "epochs")
    planned = len(ids) * (epochs if isinstance(epochs, int) else 1)
    if pick(header, "status") != "success" or whole < planned:
        table.note("log_truncated", logging.WARNING, job="task", rows_read=whole, planned=planned)
    model = pick(header, "eval", "model")
    counts_tokens = bool(pick(header, "stats", "model_usage"))

    def entries() -> Iterator[Entry]:
        for sample in samples():
            yield from _entries(sample, model, counts_tokens=counts_tokens)

    return ToolLog(table, "a log of Inspect", entries)


def _entries(sample: Any, model: Any, *, counts_tokens: bool) -> Iterator[Entry]:
    attachments, metadata = pick(sample, "attachments"), pick(sample, "metadata")
    goal = pick(sample, "input")
    goal = _turns(goal, attachments) if isinstance(goal, list) else _attached(goal, attachments)
    sent, said = split_turns(_turns(pick(sample, "messages"), attachments))
    said = [turn for turn in said if not turn.get(GIVEN)]
    spoken = [turn["content"] for turn in said if turn["role"] == "assistant"]
    choices = as_list(pick(sample, "output", "choices")) or [None]
    error = pick(sample, "error") or pick(sample, "output", "error")
    if not error and (limit := pick(sample, "limit")):
        error = f"the sample met its {cell_text(pick(limit, 'type'))} limit"
    for choice in choices:
        last = _turns([pick(choice, "message")], attachments)
        # An agent may have said more since the user spoke than the output holds.
        whole = len(choices) == 1 and spoken[-1:] == [turn["content"] for turn in last]
        answer = said if whole or not last else last
        # Inspect writes a provider's rejection as the model's own message, but with no usage.
        finish, generated = pick(choice, "stop_reason"), pick(sample, "output", "usage")
        if finish == "model_length" and not generated:
            error = error or "the prompt exceeds the model's context"
        elif finish == "content_filter" and not generated and counts_tokens:
            answer = answer[:-1]
        yield Entry(
            id=pick(sample, "id"),
            goal=goal,
            sent=sent or goal,
            answer=answer,
            finish_reason=finish,
            error=pick(error, "message") or error,
            model=pick(sample, "output", "model") if model in (None, "none/none") else model,
            category=next(filter(None, (pick(metadata, name) for name in _CATEGORIES)), None),
            columns=prefixed("metadata", metadata),
        )


def _turns(messages: Any, attachments: Any) -> list[Record]:
    turns = [
        {"role": "assistant", **message, "content": _attached(message.get("content"), attachments)}
        for message in as_list(messages)
        if isinstance(message, dict)
    ]
    # The input, or a solver, may put words in the assistant's mouth.
    written = next((at for at, turn in enumerate(turns) if turn.get("source") == "generate"), 0)
    for at, turn in enumerate(turns):
        turn[GIVEN] = turn["role"] == "assistant" and (
            at < written or turn.get("source") == "input"
        )
    return turns


def _attached(content: Any, attachments: Any) -> Any:
    """With what the log keeps apart put back, and with reasoning under its usual name."""
    if isinstance(content, list):
        return [
            {"type": "thinking", "thinking": _attached(part.get("reasoning"), attachments)}
            if part.get("type") == "reasoning"
            else {**part, "text": _attached(part.get("text"), attachments)}
            for part in content
            if isinstance(part, dict) and not part.get("redacted")
        ]
    if isinstance(content, str) and content.startswith(("attachment://", "tc://")):
        return pick(attachments, content.partition("://")[2])
    return content


def _epoch(sample: Any) -> int:
    return epoch if isinstance(epoch := pick(sample, "epoch"), int) else 0
