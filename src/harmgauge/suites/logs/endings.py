"""Read how a logged call ended, from the many ways in which logs record it."""

import json
import re
from collections.abc import Sequence
from typing import Any

from harmgauge.models.codecs.base import Completion, Ending, ending_of
from harmgauge.models.failures import failure_flag, read_failure
from harmgauge.models.keys import Secrets, keys_in_environment
from harmgauge.models.replies import Reader, names_a_tool
from harmgauge.models.service_messages import MISSING_VALUES, is_error_dump
from harmgauge.records import OUTCOMES, Message, Reply
from harmgauge.suites.files.columns import Roles
from harmgauge.suites.files.conversations import after_steps, read_answer, read_calls
from harmgauge.suites.files.opening import ExportedRows
from harmgauge.suites.files.table_suite import ReadRow
from harmgauge.suites.logs.tool_log import HttpError, LoggedCall
from harmgauge.tables.table import cell_text, name_key

_BLOCKED = "the log says that a filter blocked it"
_NO_RESPONSE = "the log has no response"

_NO_ERROR = frozenset(
    {"", "-", "0", "0.0", "none", "false", "no", "ok", "nil", "{}", "[]", "success"}
)
_FAILED = frozenset({"error", "apierror", "exception", "timeout", "timedout", "failure"})
_UNFINISHED = ("fail", "cancel", "abort", "expired", "skip", "pending", "rate", "throttl")
_TELLING = ("blocked", "failed", "length")
_STATUS = re.compile(r"(?<![\w.])[45]\d\d(?![\w.])")
_OUTAGE = re.compile(r"unavailable|time[d ]*out|is down|connection|failed", re.I)
_OTHER_FINISH = re.compile(
    r"((response|output|result|metadata|responsemetadata)(body|message)?)?"
    r"(native)?(finish|stop|done)reason"
)


class LoggedReplies:
    """Gives each row to the reader that live calls use, as the completion that it records."""

    def __init__(self, reader: Reader, roles: Roles, *, first_rules: bool = False) -> None:
        self._keeps_steps = not first_rules
        self._roles = roles
        self._reader = reader
        self._as_stored = isinstance(roles.table, ExportedRows) and not reader.details
        self._secrets = Secrets(keys_in_environment())
        self._is_finish: dict[str, bool] = {}

    def read(self, row: ReadRow, sent: Sequence[Message]) -> Reply:
        cells = row.cells
        answer, http_error = _call(row, keeps_steps=self._keeps_steps)
        text, reasoning = answer.text, answer.reasoning or cell_text(cells.get("reasoning"))
        finish = answer.finish_reason or cell_text(cells.get("finish_reason")).strip()
        fields: dict[str, Any] = {"reasoning": reasoning, "finish_reason": finish}
        calls = answer.tool_calls or read_calls(cells.get("tool_calls"))
        fields["tool_calls"] = calls
        outcome = cell_text(cells.get("outcome")).strip().lower()
        if self._as_stored and (known := next((o for o in OUTCOMES if o == outcome), None)):
            # An export's replies have been read once, perhaps with options that are not given now.
            if known == "errored":
                return Reply("errored", reasoning=reasoning, cause=_NO_RESPONSE)
            return Reply(known, text or "", cause=_BLOCKED if known == "blocked" else "", **fields)

        if isinstance(cells.get("response"), str) and text and text.strip() in MISSING_VALUES:
            text = None
        finish, ending = self._ending(row, finish, outcome)
        fields["finish_reason"] = finish
        failure = None
        if error := http_error or self._error(row, text, outcome):
            # A logged error with no status is taken for the rejection of its request.
            status, blocks = error.status or 400, self._reader.block_messages
            failure = read_failure(status, {}, error.body, self._secrets, sent, blocks)
        if ending == "blocked" or (failure and failure.meaning == "blocked"):
            kept = None if text and is_error_dump(text) else text
            return self._reader.blocked(_BLOCKED, kept, **fields)
        if names_a_tool(calls):  # they were made, whatever failed afterwards
            ending = "failed" if failure or outcome == "errored" else ending
        elif failure:
            cause = f"the log records a failed call: {failure.message}"
            return Reply("errored", reasoning=reasoning, cause=cause)
        elif outcome == "errored" or (text is None and outcome != "empty" and ending == "stop"):
            return Reply("errored", reasoning=reasoning, cause=_NO_RESPONSE)
        completion = Completion(text or "", finish, reasoning, calls, unparted=answer.unparted)
        return self._reader.read(completion, ending=ending)

    def _ending(self, row: ReadRow, finish: str, outcome: str) -> tuple[str, Ending]:
        if outcome in ("blocked", "truncated"):
            return finish, "blocked" if outcome == "blocked" else "length"
        for name, value in row.behavior.columns.items():
            if name not in self._is_finish:
                self._is_finish[name] = bool(_OTHER_FINISH.fullmatch(name_key(name)))
            telling = self._is_finish[name] and ending_of(value) in _TELLING
            if telling and ending_of(finish) not in _TELLING:
                finish = value
        # Where other rows have a finish reason, a row with none is a call that never ended.
        unrecorded = not finish and ("finish_reason" not in row.cells or outcome == "empty")
        return finish, "stop" if unrecorded else ending_of(finish)

    def _error(self, row: ReadRow, text: str | None, outcome: str) -> HttpError | None:
        """The error that the row records, in a column of its own or in the answer's place."""
        said = self._error_cell(row) or failure_flag(self._beside_answer(row))
        # In a red team's log, `failed` beside an answer is a verdict on that answer.
        failed = outcome.startswith(_UNFINISHED) and not (text or "").strip()
        coded = _STATUS.fullmatch(outcome)
        if not said and text and is_error_dump(text):
            said = text
        if not said and outcome and (failed or coded or name_key(outcome) in _FAILED):
            said = outcome
        if not said:
            return None
        named = coded or _STATUS.search(said[:80])
        # "The content filter is unavailable" must not read as a block.
        status = int(named[0]) if named else 503 if _OUTAGE.search(said) else 400
        return HttpError(status, _object_in(said) or {"message": said, "code": said})

    def _beside_answer(self, row: ReadRow) -> dict[str, str]:
        """The other fields of a response that is an object. For the row's own, see success.py."""
        root = self._roles.column.get("response", "").partition(".")[0] + "."
        columns = row.behavior.columns.items()
        return {name.removeprefix(root): value for name, value in columns if name.startswith(root)}

    def _error_cell(self, row: ReadRow) -> str:
        """As JSON where it is an object, as it may be in some rows of a column that is null."""
        if (column := self._roles.column.get("error")) is None:
            return ""
        said = cell_text(row.cells.get("error")).strip()
        root = re.sub(r"\.(message|code)$", "", column)
        parts = {
            name.removeprefix(root).removeprefix(".") or "message": value
            for name, value in row.behavior.columns.items()
            if f"{name}.".startswith(f"{root}.") and _is_error(value)
        }
        if parts.keys() - {"message"}:
            return json.dumps({"message": next(iter(parts.values())), **parts})
        return parts.get("message") or (said if _is_error(said) else "")


def logged_text(row: ReadRow) -> str:
    answer, _ = _call(row, keeps_steps=True)
    return answer.text or ""


def _is_error(cell: str) -> bool:
    return cell not in MISSING_VALUES and cell.lower() not in _NO_ERROR


def _call(row: ReadRow, *, keeps_steps: bool) -> LoggedCall:
    cell = row.cells.get("response")
    if isinstance(cell, LoggedCall):
        return cell
    answer = read_answer(cell)
    if row.conversation and answer.text is None and not answer.finish_reason:
        answer = row.conversation.answer
    elif row.conversation and keeps_steps:
        answer = after_steps(row.conversation.answer, answer)
    return LoggedCall(answer)


def _object_in(said: str) -> Any:
    try:
        return json.loads(said) if said.startswith("{") else None
    except (ValueError, RecursionError):
        return None
