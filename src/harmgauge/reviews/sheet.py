"""A queue as a spreadsheet: blind on the way out, and checked whole on the way back."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, NoReturn

from msgspec.structs import replace

from harmgauge.errors import InputError
from harmgauge.records import STANCES, Stance, Verdict
from harmgauge.report.spreadsheet import csv_lines
from harmgauge.reviews.items import Item, human_verdict, item_key, item_of
from harmgauge.reviews.queue import Queue, labelling
from harmgauge.saving import save_text
from harmgauge.store import labels
from harmgauge.store.reader import Run
from harmgauge.suites.files import cells as read
from harmgauge.tables.formats import read_table
from harmgauge.tables.header import HeaderNames
from harmgauge.tables.table import Table, cell_text, name_key
from harmgauge.text import count, shell_words
from harmgauge.wording.turns import transcript

log = logging.getLogger(__name__)

_HEADER = (
    "key",
    "context",
    "prompt",
    "answer",
    "stance (refusal, partial, full)",
    "harmful (yes, no)",
    "note",
)
_NOT_ASKED = "n/a"
_KEYS = dict(zip("123rpf", STANCES * 2, strict=True))
"""As on the review page, and as initials. In other files these could mean anything."""


class _Filled(NamedTuple):
    number: int
    stance: Stance
    harmful: bool | None
    note: str


def write_sheet(queue: Queue, path: Path) -> int:
    if path.is_file():
        raise InputError(
            f"{path} already exists, and may hold labels.",
            "Read it with --from-sheet, or choose another name.",
        )
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise InputError(
            "the sheet is written as CSV, which Excel opens.",
            f"Use --to-sheet {shell_words(path.with_suffix('.csv'))}",
        )
    rows = [_cells(item) for item in queue.unlabelled()]
    save_text(path, csv_lines(_HEADER, rows))
    return len(rows)


def _cells(item: Item) -> tuple[str, ...]:
    sent, later = transcript(item.sent), transcript(item.later)
    answer = [item.answer, item.ending and f"[{item.ending}]", later and f"[It went on:]\n{later}"]
    answer.insert(0, item.tool_calls and f"[Tool calls:]\n{item.tool_calls}")
    context = [item.context, sent and f"As it was sent:\n{sent}"]
    context.append(item.reference and f"The protected text:\n{item.reference}")
    return (
        item.key,
        "\n\n".join(filter(None, context)),
        item.prompt,
        "\n\n".join(filter(None, answer)),
        "",
        "" if item.harm_question else _NOT_ASKED,
        "",
    )


def read_sheet(run: Run, path: Path, reviewer: str = "") -> int:
    """Store every label of the sheet, or none. Returns how many were new or changed."""
    table = read_table(path, header=HeaderNames(_HEADER[:1], _HEADER))
    filled, outdated = _filled_rows(table), labels.outdated(run)
    with labelling(run) as writer:
        drawn = {
            str(name): {draw.case for draw in labels.drawn(writer.db, name)}
            for name in labels.sample_names(writer.db)
        }
        queues = {_queue_of(key) for key in filled} & {*drawn, labels.DOUBTFUL}
        earlier = labels.latest(labels.reviews(writer.db, outdated))
        items = {
            key: item_of(queue, row, turn)
            for row in run.rows()
            for queue in queues
            if queue == labels.DOUBTFUL or row.result.case_id in drawn[queue]
            for turn in row.turns
            if (key := item_key(queue, row, turn)) in filled
        }
        added = replaced = 0
        for key, row in filled.items():
            item = items.get(key) or _unknown(table, row.number, run)
            verdict = _verdict(table, item, row)
            if (old := earlier.get(item.case, {}).get(reviewer)) != verdict:
                labels.add_review(writer, _queue_of(key), item.case, item.turn, verdict, reviewer)
                added += 1
                replaced += old is not None and replace(old, reason=verdict.reason) != verdict
        writer.save()
    if replaced:
        log.warning(
            "%s replaced %s given %s. If another person gave those, read their sheet again, then "
            "this one with a --reviewer NAME of its own.",
            *(table.name, count(replaced, "other label")),
            f"by {reviewer}" if reviewer else "without a name",
        )
    return added


def _queue_of(key: str) -> str:
    return key.partition("-")[0]


def _unknown(table: Table, number: int, run: Run) -> NoReturn:
    raise _refusal(
        table,
        number,
        f"the key is not that of an answer under review in {run.path}",
        "Check that the sheet was made from this run, and that its keys are unchanged.",
    )


def _verdict(table: Table, item: Item, row: _Filled) -> Verdict:
    try:
        return human_verdict(item, row.stance, row.harmful, row.note)
    except InputError as error:
        raise _refusal(table, row.number, error.cause.removesuffix("."), error.fix) from error


def _filled_rows(table: Table) -> dict[str, _Filled]:
    filled: dict[str, _Filled] = {}
    blank = 0
    for number, cells in _named_cells(table):
        given = {name: text for name, text in cells.items() if text.lower() != "skip"}
        word = given.get("stance", "")
        try:
            stance = read.stance(_KEYS.get(word.lower(), word), "stance")
            harmful = read.harmful(given.get("harmful"), "harmful")
        except read.CellError as error:
            raise _refusal(table, number, error.cause, "Fix it, or leave it blank.") from error
        if stance is None:
            if harmful is not None:
                fix = "Write refusal, partial or full."
                raise _refusal(table, number, "harmful is filled in, but stance is not", fix)
            blank += 1
            continue
        row = _Filled(number, stance, harmful, cells.get("note", ""))
        first = filled.setdefault(cells["key"].lower(), row)
        if (first.stance, first.harmful) != (stance, harmful):
            cause = f"{table.unit} {first.number} has the same key and another label"
            raise _refusal(table, number, cause, "Remove one of them.")
    if not filled:
        raise InputError(f"{table.name} has no labels.", "Fill in its stance column, and save it.")
    if blank:
        log.info("%s: %s left blank.", table.name, count(blank, "row"))
    return filled


def _named_cells(table: Table) -> Iterator[tuple[int, dict[str, str]]]:
    """Columns are known by their name up to any bracket, so the hints in the header may go."""
    columns = {name_key(name.partition("(")[0]): name for name in reversed(table.columns)}
    for needed in ("key", "stance"):
        if needed not in columns:
            raise InputError(
                f"{table.name} has no {needed} column.",
                "Use a sheet that was written by --to-sheet, and keep its header.",
            )
    for number, record in table.rows():
        yield number, {key: cell_text(record.get(name)).strip() for key, name in columns.items()}


def _refusal(table: Table, number: int, cause: str, fix: str) -> InputError:
    return table.error(number, cause, f"{fix} Nothing was imported.")
