"""What to do after a run, on its page and on the terminal."""

import shlex
from collections.abc import Sequence
from typing import NamedTuple

from harmgauge.analysis.summary import RunSummary
from harmgauge.text import count
from harmgauge.wording import caveats

READ_REPLIES = "Read some replies before you trust these rates."


class Step(NamedTuple):
    text: str
    command: str = ""

    def __str__(self) -> str:
        return f"{self.text} {self.command}".rstrip()


def next_steps(runs: Sequence[RunSummary], folder: str, members: Sequence[str]) -> list[Step]:
    """One step, and perhaps another way to the same end.

    `folder` is that of the run or the grid. `members` name each run in a command, already quoted.
    """
    if not all(run.complete for run in runs):
        return [Step("Next, fix what left rows unmeasured, and repeat the command that made this.")]
    place = shlex.quote(folder)
    screened = [pair for pair in zip(runs, members, strict=True) if caveats.is_screening(pair[0])]
    if not screened:
        limit = f"--max {_metric_to_limit(runs)}=5%"
        return [Step("Next, a decision:", f"harmgauge gate {place} {limit}")]
    grade = f"harmgauge grade {place} --judge MODEL"
    run, member = max(screened, key=lambda pair: caveats.unsure_left(pair[0]))
    if not (unsure := caveats.unsure_left(run)):
        return [Step("Next, a stronger grader:", grade)]
    review = f"harmgauge review {member} --doubtful"
    label = Step(f"Next, label the {count(unsure, 'unsure answer')}:", review)
    return [label, Step("Or use a stronger grader:", grade)]


def _metric_to_limit(runs: Sequence[RunSummary]) -> str:
    """One that was measured. Traffic has too few unsafe requests to decide a limit on its ASR."""
    if runs[0].select("harm"):
        return "harm"
    return next(rate.metric for run in runs for rate in run.headlines)
