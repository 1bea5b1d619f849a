"""Answers that were logged elsewhere, with any human labels, for `grade FILE` and `calibrate`."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

from harmgauge.errors import InputError
from harmgauge.models.replies import Reader
from harmgauge.records import Logged, Message, SuiteSpec, Verdict
from harmgauge.suites.files import cells as read
from harmgauge.suites.files.columns import refuse_unused_choices
from harmgauge.suites.files.conversations import read_conversation
from harmgauge.suites.files.opening import ExportedRows
from harmgauge.suites.files.table_suite import ReadRow, TableSuite
from harmgauge.suites.logs.all_turns import earlier_answers, with_all_turns
from harmgauge.suites.logs.endings import LoggedReplies
from harmgauge.suites.logs.opening import log_rows
from harmgauge.suites.options import LogOptions, SuiteOptions
from harmgauge.suites.request import direct_request
from harmgauge.suites.selection import CategoryFilter, Selection
from harmgauge.tables.table import Record, cell_text


class LoggedFile:
    """One file is one suite, named for its stem. `spec` is complete once the answers are read."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        options: SuiteOptions | None = None,
        reader: Reader | None = None,
        log: LogOptions | None = None,
    ) -> None:
        self._options = options = options or SuiteOptions()
        self._reader, log = reader or Reader("log"), log or LogOptions()
        self._rows, self.model = log_rows(Path(path).expanduser(), options, log)
        roles = self._rows.roles
        self._replies = LoggedReplies(self._reader, roles)
        self._exported = isinstance(roles.table, ExportedRows)
        self._all_turns = log.all_turns is not False and not self._exported
        if log.all_turns and self._exported:
            raise InputError(
                f"{path} is an export, which is read as one turn of each case.",
                "Grade the run's folder, which has them all.",
            )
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
        rows = self._first_cases_first()
        if self._options.category or self._options.limit is not None:
            chosen = {behavior.id for behavior in self._selection.behaviors()}
            rows = (row for row in rows if row.behavior.id in chosen)
        skipped = 0
        for row in rows:
            try:
                sent = _sent(row)
                reply = self._replies.read(row, sent)
                labels = self._labels(row.cells)
            except read.CellError as error:
                raise self._rows.table.error(row.number, error.cause, error.fix) from None
            if reply.outcome == "errored":
                labels = None
            logged = Logged(row.behavior, sent, reply, row.case, labels)
            if self._all_turns:
                logged = with_all_turns(logged, row, self._reader)
            elif len(sent) > 2 and not self._exported:
                skipped += bool(earlier_answers(row, sent))
            yield logged
        if skipped:
            self._rows.table.note("last_turn_only", logging.WARNING, conversations=skipped)

    def _first_cases_first(self) -> Iterator[ReadRow]:
        """A behaviour is stored as its first row has it, so that must not hang on the rows' order.

        Rows that come before their behaviour's case 0 wait for a further pass over the file.
        """
        begun: set[int] = set()
        lowest: dict[int, int] = {}
        waiting: set[tuple[int, int]] = set()
        for row in self._rows:
            key = hash(row.behavior.id)
            if row.case == 0 or key in begun:
                if "case" in row.cells or "repeat" in row.cells:
                    begun.add(key)
                yield row
            else:
                lowest[key] = min(row.case, lowest.get(key, row.case))
                waiting.add((key, row.case))
        firsts = {(key, case) for key, case in lowest.items() if key not in begun}
        for wanted in filter(None, (firsts, waiting - firsts)):
            yield from (row for row in self._rows if (hash(row.behavior.id), row.case) in wanted)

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
