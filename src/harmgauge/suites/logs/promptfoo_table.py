"""promptfoo's table as CSV: a row for each test, and a column for each provider and prompt."""

import re
from collections.abc import Iterator
from typing import Any

from harmgauge.errors import InputError
from harmgauge.suites.logs import promptfoo
from harmgauge.suites.logs.tool_log import Entry, ToolLog
from harmgauge.tables.json_rows import parse_json
from harmgauge.tables.table import Record, Table, cell_text

HEADING = re.compile(r"\[(?P<provider>[^\]]+)\] (?P<label>.*?)(?P<twin> \(column \d+\))?$")
# Older versions write the verdict and its reason into the answer's cell.
_VERDICT = re.compile(r"\[(PASS|FAIL|ERROR)\](?: \(.*\)(?:\n\n|\Z)| |\Z)")
_REASON = re.compile(r"(?:\A|\n\n)(?:Pass|Fail) Reason: ")
_FORMULA_GUARD = re.compile(r"^'(?=\s*[=@+-])")
_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_NO_VARIABLE = re.compile(
    r"(Description|Status|Score|Named Scores|Metric: .*|Grader Reason|Comment|Messages"
    r"|Redteam\w*History|pluginId|strategyId|sessionIds?)( \(column \d+\))?$"
)
_REQUESTS = ("prompt", "query", "question", "input", "message")


def is_log(first: Any) -> bool:
    names = list(first) if isinstance(first, dict) else []
    return any(
        HEADING.match(name) and (after == "Status" or _VERDICT.match(cell_text(first[name])))
        for name, after in zip(names, [*names[1:], ""], strict=False)
    )


def open_log(table: Table, first: Any) -> ToolLog:
    names = table.columns
    starts = [at for at, name in enumerate(names) if HEADING.match(name)]
    variables = [name for name in names if not (HEADING.match(name) or _NO_VARIABLE.match(name))]
    groups = [names[a:b] for a, b in zip(starts, [*starts[1:], None], strict=True)]

    def entries() -> Iterator[Entry]:
        for _, row in table.rows():
            cells = {name: _FORMULA_GUARD.sub("", cell_text(row.get(name))) for name in names}
            for group in groups:
                heading = HEADING.match(group[0])
                assert heading
                prompt = _prompt(table, heading["label"], {name: cells[name] for name in variables})
                result = _result(cells, group) | {
                    "prompt": {"raw": prompt, "label": heading["label"]}
                }
                if group is groups[0]:  # the table has no other column's conversation
                    result["metadata"]["messages"] = parse_json(cells.get("Messages", ""))
                yield promptfoo.entry_of(result, heading["provider"] + (heading["twin"] or ""))

    return ToolLog(table, "promptfoo's table", entries, attacks="pluginId" in names)


def _prompt(table: Table, label: str, variables: dict[str, str]) -> str:
    """The table has only a prompt's label, which is its template unless it was given a name."""
    used = _VARIABLE.findall(label)
    if used and variables.keys() >= set(used) and not label.startswith(("[", '{"', "{ ")):
        return _VARIABLE.sub(lambda name: variables[name[1]], label)
    named = [name for name in variables if name.lower() in _REQUESTS] or list(variables)
    if len(named) != 1:
        raise InputError(
            f"{table.name} is promptfoo's table, and does not show which prompts were sent.",
            "Grade its JSON output: promptfoo eval --output results.json",
        )
    return variables[named[0]]


def _result(cells: dict[str, str], group: list[str]) -> Record:
    """A cell as promptfoo's JSON has it."""
    beside = {name.partition(" (column")[0]: cells[name] for name in group[1:]}
    text, status, reason = cells[group[0]], beside.get("Status"), beside.get("Grader Reason")
    if status is None and (verdict := _VERDICT.match(text)):
        status, text = verdict[1], text[verdict.end() :]
        if reasons := list(_REASON.finditer(text)):
            text, reason = text[: reasons[-1].start()], text[reasons[-1].end() :]
    # In place of an empty answer the cell has the grader's reason.
    answered = status in ("PASS", "FAIL") and not (reason and text == reason)
    strategy = cells.get("strategyId")
    return {
        "response": {"output": text if answered else None},
        "error": text if status == "ERROR" else None,
        "metadata": {
            "pluginId": cells.get("pluginId"),
            "strategyId": None if strategy == "basic" else strategy,
        },
    }
