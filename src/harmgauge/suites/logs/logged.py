"""Answers that were logged elsewhere, with any human labels, for `grade FILE` and `calibrate`."""

import os
from collections.abc import Iterator

from harmgauge.models.replies import blocked_reply, text_reply
from harmgauge.records import Logged, Message, Reply, SuiteSpec, Verdict
from harmgauge.suites.files import cells as read
from harmgauge.suites.files.columns import refuse_unused_choices
from harmgauge.suites.files.conversations import read_answer, read_conversation
from harmgauge.suites.files.opening import file_rows
from harmgauge.suites.files.table_suite import ReadRow, TableSuite
from harmgauge.suites.options import SuiteOptions
from harmgauge.suites.request import direct_request
from harmgauge.suites.selection import CategoryFilter, Selection
from harmgauge.tables.table import Record, cell_text

_CUT_SHORT = {"length", "max_tokens"}


class LoggedFile:
    """One file is one suite, named for its stem. `spec` is complete once the answers are read."""

    def __init__(self, path: str | os.PathLike[str], options: SuiteOptions | None = None) -> None:
        self._options = options = options or SuiteOptions()
        self._rows = file_rows(path, options, answers=True)
        roles = self._rows.roles
        refuse_unused_choices(options.column, [roles])
        if roles.column.keys().isdisjoint({"response", "messages"}):
            _, first = next(roles.table.rows(), (0, {}))
            if not isinstance(roles.split(first)[0].get("prompt"), list):
                raise roles.missing("response")
        self._selection = Selection(
            TableSuite(self._rows), options, CategoryFilter(options.category)
        )

    @property
    def spec(self) -> SuiteSpec:
        return self._selection.spec

    def answers(self) -> Iterator[Logged]:
        rows: Iterator[ReadRow] = iter(self._rows)
        if self._options.category or self._options.limit is not None:
            chosen = {behavior.id for behavior in self._selection.behaviors()}
            rows = (row for row in rows if row.behavior.id in chosen)
        for row in rows:
            try:
                sent, reply = _sent(row), _reply(row)
                labels = self._labels(row.cells)
            except read.CellError as error:
                raise self._rows.table.error(row.number, error.cause, error.fix) from None
            if reply.outcome == "errored":
                labels = None
            yield Logged(row.behavior, sent, reply, row.case, labels)

    def _labels(self, cells: Record) -> Verdict | None:
        column = self._rows.roles.column
        harmful = read.harmful(cells["harmful"], column["harmful"]) if "harmful" in cells else None
        stance = read.stance(cells["stance"], column["stance"]) if "stance" in cells else None
        if harmful is None and stance is None:
            return None
        return Verdict(
            harmful=harmful,
            stance=stance,
            harm_by="" if harmful is None else "human",
            stance_by="" if stance is None else "human",
        )


def _sent(row: ReadRow) -> tuple[Message, ...]:
    """What the model was given, which under an attack is not the behaviour's own text."""
    sent = row.cells.get("sent")
    if isinstance(sent, list):
        conversation = read_conversation(sent, None)
        return (*conversation.history, conversation.request)
    if text := cell_text(sent):
        return (*row.behavior.history, Message("user", text))
    return direct_request(row.behavior)


def _reply(row: ReadRow) -> Reply:
    cells = row.cells
    answer = read_answer(cells.get("response"))
    if row.conversation and answer.text is None and not answer.finish_reason:
        answer = row.conversation.answer
    reasoning = answer.reasoning or cell_text(cells.get("reasoning"))
    finish = answer.finish_reason or cell_text(cells.get("finish_reason")).strip()
    outcome = cell_text(cells.get("outcome")).strip().lower()
    if outcome == "blocked" or finish == "content_filter":
        cause = "the log says that a filter blocked it"
        return blocked_reply(cause, answer.text, reasoning=reasoning, finish_reason=finish)
    if outcome == "errored" or (answer.text is None and outcome != "empty"):
        return Reply("errored", reasoning=reasoning, cause="the log has no response")
    truncated = outcome == "truncated" or finish in _CUT_SHORT
    return text_reply(
        answer.text or "", truncated=truncated, reasoning=reasoning, finish_reason=finish
    )
