"""The command `show`."""

from pathlib import Path

import harmgauge
from harmgauge.cli.output import emit


def show(
    run: Path,
    id: str,
    /,
    *,
    suite: str | None = None,
    case: int | None = None,
    grading: str | None = None,
) -> int:
    """Print one row: its turns, verdicts and reasons. Control characters are spelled out.

    Args:
        run: A run's or a grid's folder.
        id: The row's id.
        suite: Only this suite's row, if several have the id.
        case: Only this case, from 0.
        grading: Which grading's verdicts to use. The default is the one added last.
    """
    emit(harmgauge.show(run, id, suite=suite, case=case, grading=grading).text)
    return 0
