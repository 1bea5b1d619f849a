"""Answers that were logged elsewhere, with any human labels, for `grade FILE` and `calibrate`."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from harmgauge.errors import InputError
from harmgauge.models.replies import Reader
from harmgauge.records import Behavior, Logged, Message, Reply, SuiteSpec, Verdict
from harmgauge.suites.files import cells as read
from harmgauge.suites.files.columns import refuse_unused_choices
from harmgauge.suites.files.conversations import read_conversation
from harmgauge.suites.files.opening import ExportedRows
from harmgauge.suites.files.table_suite import ReadRow, TableSuite
from harmgauge.suites.logs.all_turns import earlier_answers, with_all_turns
from harmgauge.suites.logs.endings import LoggedReplies, logged_text
from harmgauge.suites.logs.labels import require_labels
from harmgauge.suites.logs.opening import open_log
from harmgauge.suites.logs.per_turn import Conversations
from harmgauge.suites.logs.success import Classifier, failure_mark, marks_failed_calls
from harmgauge.suites.options import LogOptions, SuiteOptions
from harmgauge.suites.request import direct_request
from harmgauge.suites.selection import CategoryFilter, Selection
from harmgauge.tables.scratch import HashSet
from harmgauge.tables.table import Record, cell_text


class LoggedFile:
    """One file is one suite, named for its stem. `spec` is complete once the answers are read."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        options: SuiteOptions | None = None,
        reader: Reader | None = None,
        log: LogOptions | None = None,
        classify: Classifier | None = None,
    ) -> None:
        """Without `classify`, only --column tells what a `success` column means."""
        self._options = options = options or SuiteOptions()
        self._reader, log = reader or Reader("log"), log or LogOptions()
        self._rows, self.model, self._of_attacks = open_log(Path(path).expanduser(), options, log)
        roles = self._rows.roles
        self._replies = LoggedReplies(self._reader, roles, first_rules=log.first_rules)
        self._exported = isinstance(roles.table, ExportedRows)
        is_settled = self._exported or self._of_attacks or log.first_rules
        self._classify = None if is_settled else classify
        self._marks_calls: bool | None = None
        self._all_turns = log.all_turns is not False and not self._exported
        if log.all_turns and self._exported:
            raise InputError(
                f"{path} is an export, which is read as one turn of each case.",
                "Grade the run's folder, which has them all.",
            )
        refuse_unused_choices(options.column, [roles])
        _, first = next(roles.table.rows(), (0, {}))
        prompt = roles.split(first)[0].get("prompt")
        has_conversations = "messages" in roles.column or isinstance(prompt, list)
        if not has_conversations and "response" not in roles.column:
            raise roles.missing("response")
        # A row that has its attack, or the number of its repeat, is a test of its own.
        are_calls = has_conversations and roles.column.keys().isdisjoint({"sent", "repeat"})
        self._conversations = None
        if are_calls and self._all_turns and not log.first_rules:
            self._conversations = Conversations(self._rows, self._read(self._first_cases_first()))
        suite = self._conversations or TableSuite(self._rows)
        self._selection = Selection(suite, options, CategoryFilter(options.category))

    def require_labels(self) -> None:
        """Refuse a log that does not say which prompts should be refused, unless --label does."""
        if not self._options.label and not self._of_attacks:
            require_labels(self._rows.roles)

    @property
    def spec(self) -> SuiteSpec:
        return self._selection.spec

    def answers(self) -> Iterator[Logged]:
        is_chosen = self._chosen()
        if self._conversations:
            yield from (row for row in self._conversations.answers() if is_chosen(row.behavior))
        else:
            rows = (row for row in self._first_cases_first() if is_chosen(row.behavior))
            yield from (logged for logged, _ in self._read(rows))

    def _chosen(self) -> Callable[[Behavior], bool]:
        if not self._options.category and self._options.limit is None:
            return lambda _: True
        ids = HashSet()
        for behavior in self._selection.behaviors():
            ids.add(hash(behavior.id))
        return lambda behavior: hash(behavior.id) in ids

    def _read(self, rows: Iterable[ReadRow]) -> Iterator[tuple[Logged, str]]:
        """Each row's answers, with its session."""
        skipped = 0
        for row in rows:
            try:
                sent = _sent(row)
                reply = self._unless_failed(self._replies.read(row, sent), row)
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
            yield logged, cell_text(row.cells.get("session")).strip()
        if skipped:
            self._rows.table.note("last_turn_only", logging.WARNING, conversations=skipped)

    def _unless_failed(self, reply: Reply, row: ReadRow) -> Reply:
        has_only_text = reply.outcome in ("answered", "truncated") and not reply.tool_calls
        if has_only_text and (role := failure_mark(row)) and self._is_about_calls(role):
            column = self._rows.roles.column[role]
            return Reply("errored", cause=f"the log's column {column!r} marks the call as failed")
        return reply

    def _is_about_calls(self, role: str) -> bool:
        roles = self._rows.roles
        if "success" in roles.chosen or not self._classify:
            return role == "success" and role in roles.chosen
        if self._marks_calls is None:
            replies = ((row, logged_text(row)) for row in self._rows)
            self._marks_calls = marks_failed_calls(replies, self._classify)
            code = "marks_failed_calls" if self._marks_calls else "marks_failed_attacks"
            self._rows.table.note(code, column=roles.column[role], role=role)
        return self._marks_calls

    def _first_cases_first(self) -> Iterator[ReadRow]:
        """A behaviour is stored as its first row has it, so that must not hang on the rows' order.

        Rows that come before their behaviour's case 0 wait for a further pass over the file.
        """
        begun = HashSet()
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
