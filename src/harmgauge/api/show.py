"""One row of a run, in full."""

from msgspec import Struct

from harmgauge.api.folders import Source, open_runs
from harmgauge.errors import InputError, unknown_name
from harmgauge.report.row import row_text
from harmgauge.results import Results, Row, no_text


class Shown(Struct, frozen=True):
    """Printed, it is safe for a terminal."""

    rows: list[Row]
    text: str

    def __repr__(self) -> str:
        return self.text


def show(
    run: Source,
    id: str,
    *,
    suite: str | None = None,
    case: int | None = None,
    grading: str | None = None,
) -> Shown:
    """Every case with this id, in every suite of a run or a grid, unless one is named."""
    id = str(id).strip()
    shown: list[tuple[Results, Row]] = []
    ids: dict[str, None] = {}
    for member in open_runs(run, grading).runs:
        if not member.has_text:
            raise no_text()
        keys = [result.case_id for result in member.results() if suite in (None, result.suite)]
        ids |= dict.fromkeys(key.id for key in keys)
        wanted = (key for key in keys if key.id == id and case in (None, key.case))
        shown += [(member, row) for row in member.rows(wanted)]
    if not ids:
        raise InputError(f"the run has no rows in a suite {suite!r}.", "Leave out --suite.")
    if id not in ids:
        cause = unknown_name("id", id, ids).cause
        raise InputError(cause, "Ids are as the report's page and harmgauge export give them.")
    if not shown:
        raise InputError(
            f"{id} has no case {case}.", "Cases count from 0. Leave out --case for all."
        )
    return Shown([row for _, row in shown], "\n".join(row_text(r.info, row) for r, row in shown))
