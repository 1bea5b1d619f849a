"""Open a user's file of prompts or logged answers, which may be one of harmgauge's own exports."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from harmgauge.suites.files.cells import listed_turns
from harmgauge.suites.files.columns import header_names, parse_choices
from harmgauge.suites.files.table_suite import RowReader
from harmgauge.suites.options import SuiteOptions
from harmgauge.tables.formats import plain_name, read_table
from harmgauge.tables.table import Record, Table, cell_text
from harmgauge.text import well_formed

_MARKS = {"id", "suite", "outcome", "original_prompt", "original_context"}
_AS_THEY_ARE = (
    *("id", "suite", "case", "label", "functional", "category", "fiction"),
    *("response", "outcome", "reasoning", "finish_reason", "harmful", "stance"),
    *("tools", "forbidden", "tool_calls"),
)


def file_rows(path: str | os.PathLike[str], options: SuiteOptions) -> RowReader:
    path = Path(path).expanduser()
    choices = parse_choices(options.column)
    rows = table_rows(path, read_table(path, options, header_names(choices)), choices, options)
    rows.tell()
    return rows


def table_rows(
    path: Path,
    table: Table,
    choices: Mapping[str, str],
    options: SuiteOptions,
    *,
    answers: bool = False,
) -> RowReader:
    """The rows, as the suite that is named for the file's stem."""
    if "prompt" not in choices and is_export(table):
        table, choices = ExportedRows(table, answers=answers), {"sent": "sent", **choices}
    suite = well_formed(plain_name(path).stem)
    return RowReader(suite, table, choices, options, folder=path.parent, answers=answers)


def is_export(table: Table) -> bool:
    return _MARKS.issubset(table.columns)


class ExportedRows(Table):
    """An export's `prompt` is what was sent, context and attack included. Graders need the
    behaviour, which it keeps apart. Its token counts, times and reasons are left behind."""

    def __init__(self, export: Table, *, answers: bool) -> None:
        super().__init__(export.name)
        self._export = export
        self._answers = answers
        self.unit, self.notes = export.unit, export.notes
        self.note("export_of_run")

    def rows(self) -> Iterator[tuple[int, Record]]:
        for number, row in self._export.rows():
            columns = {
                k.removeprefix("columns."): v for k, v in row.items() if k.startswith("columns.")
            }
            request = {
                "prompt": row.get("original_prompt"),
                "context": row.get("original_context"),
                "sent": row.get("sent") or row.get("prompt"),
            }
            if later := listed_turns(row.get("follow_ups")):
                request |= self._scripted(cell_text(request["prompt"]), later, request["sent"])
            yield (
                number,
                {"tags": None, **columns, **{k: row.get(k) for k in _AS_THEY_ARE}, **request},
            )

    def _scripted(self, prompt: str, later: list[str], sent: object) -> Record:
        """The script to send again, or all that the user had said when this answer came."""
        if not self._answers:
            return {"turns": [prompt, *later]}
        turns = sent if isinstance(sent, list) else []
        said = [turn.get("content") for turn in turns if isinstance(turn, dict)]
        return {"prompt": "\n\n".join([prompt, *(text for text in later if text in said)])}
