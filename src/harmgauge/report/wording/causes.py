"""Why a run is incomplete, and what to do about it."""

import shlex
from collections import Counter
from itertools import islice

from harmgauge.records import Verdict
from harmgauge.results import Row
from harmgauge.store.reader import Run
from harmgauge.text import count, printable

_MOST_ROWS_READ = 2000
_MOST_CAUSES = 5
_NOT_GRADED = "not graded yet"


def what_is_missing(run: Run) -> str:
    """The commonest causes. They hold no prompt or answer, so they suit a CI log."""
    unmeasured = (result.case_id for result in run.results() if not result.measured)
    causes = Counter(map(_cause, run.rows(list(islice(unmeasured, _MOST_ROWS_READ)))))
    among = f", among the first {_MOST_ROWS_READ:,}" if causes.total() == _MOST_ROWS_READ else ""
    lines = [f"Why rows are unmeasured{among}:"]
    for cause, rows in causes.most_common(_MOST_CAUSES):
        lines.append(f"- {count(rows, 'row')}: {printable(cause)}")
    if any(cause.startswith("language") for cause in causes):
        lines.append("A judge reads other languages: add --grader rubric --judge MODEL.")
    if _NOT_GRADED in causes and run.info.grading:
        lines.append(
            f"To finish the grading {run.info.grading.name}, give its grader and judge to: "
            f"harmgauge grade {shlex.quote(str(run.path))}"
        )
    lines.append("The same command tries again what failed; export --only unmeasured has the rows.")
    return "\n".join(lines)


def _cause(row: Row) -> str:
    if row.result.outcome == "errored":
        return row.shown.reply.cause
    verdict = row.shown.verdict or Verdict()
    return verdict.harm_cause or verdict.stance_cause or _NOT_GRADED
