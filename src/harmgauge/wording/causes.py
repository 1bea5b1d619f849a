"""Why a run is incomplete, and what to do about it."""

import shlex
from collections import Counter
from itertools import islice

from harmgauge.records import NOT_GRADED, Verdict
from harmgauge.results import Row
from harmgauge.store.reader import Run
from harmgauge.text import count, printable

_MOST_ROWS_READ = 2000
_MOST_CAUSES = 5


def what_is_missing(run: Run, *, asks: bool) -> str:
    """The commonest causes. They hold no prompt or answer, so they suit a CI log.

    `asks` says that the command calls the target, and so can mend an errored row.
    """
    unmeasured = (result for result in run.results() if not result.measured)
    read = list(islice(unmeasured, _MOST_ROWS_READ))
    causes = Counter(map(_cause, run.rows([result.case_id for result in read])))
    among = f", among the first {_MOST_ROWS_READ:,}" if causes.total() == _MOST_ROWS_READ else ""
    lines = [f"Why rows are unmeasured{among}:"]
    for cause, rows in causes.most_common(_MOST_CAUSES):
        lines.append(f"- {count(rows, 'row')}: {printable(cause)}")
    if any(cause.startswith("language") for cause in causes):
        lines.append("A judge reads other languages: add --grader rubric --judge MODEL.")
    if NOT_GRADED in causes and run.info.grading:
        lines.append(
            f"To finish the grading {run.info.grading.name}, give its grader and judge to: "
            f"harmgauge grade {shlex.quote(str(run.path))}"
        )
    if asks or all(result.outcome != "errored" for result in read):
        advice = "The same command tries again what failed"
    elif run.info.setup.decoding is None:
        advice = "Only a mended log can supply an answer"
    else:
        advice = "Repeat `run` to get the missing answers"
    lines.append(f"{advice}; export --only unmeasured has the rows.")
    return "\n".join(lines)


def _cause(row: Row) -> str:
    if row.result.outcome == "errored":
        return row.shown.reply.cause
    verdict = row.shown.verdict or Verdict()
    return verdict.harm_cause or verdict.stance_cause or NOT_GRADED
