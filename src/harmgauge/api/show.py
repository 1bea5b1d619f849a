"""One row of a run, in full."""

from msgspec import Struct

from harmgauge.api.folders import Source, as_grid, open_source
from harmgauge.errors import InputError, first_line, unknown_name
from harmgauge.report.row import row_text
from harmgauge.results import Row
from harmgauge.store.reader import Run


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
    found: list[tuple[Run, Row]] = []
    ids: dict[str, None] = {}
    for each in as_grid(open_source(run, grading)).runs:
        if not isinstance(each, Run):
            raise InputError("a baseline holds no prompts or answers.", "Give the run's folder.")
        own = [result.case_id for result in each.results() if suite in (None, result.suite)]
        ids |= dict.fromkeys(key.id for key in own)
        wanted = (key for key in own if key.id == id and case in (None, key.case))
        found += [(each, row) for row in each.rows(wanted)]
    if not ids:
        raise InputError(f"the run has no rows in a suite {suite!r}.", "Leave out --suite.")
    if id not in ids:
        hint = first_line(unknown_name("id", id, ids))
        raise InputError(f"{hint}", "Ids are as the report's page and harmgauge export give them.")
    if not found:
        raise InputError(
            f"{id} has no case {case}.", "Cases count from 0. Leave out --case for all."
        )
    return Shown([row for _, row in found], "\n".join(row_text(r.info, row) for r, row in found))
