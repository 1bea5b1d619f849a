"""What to do after a run, on its page and on the terminal."""

from collections.abc import Sequence

from harmgauge.analysis.summary import RunSummary
from harmgauge.text import count
from harmgauge.wording import caveats
from harmgauge.wording.steps import Step, command

READ_REPLIES = "Read some replies before you trust these rates."


def next_steps(
    runs: Sequence[RunSummary], folder: str, members: Sequence[Sequence[str]]
) -> list[Step]:
    """One step, and perhaps another way to the same end.

    `folder` is that of the run or the grid. `members` has the words that name each run in a
    command.
    """
    if not all(run.complete for run in runs):
        return [Step("Next, fix what left rows unmeasured, and repeat the command that made this.")]
    screened = [pair for pair in zip(runs, members, strict=True) if caveats.is_screening(pair[0])]
    if not screened:
        gate = command("gate", folder, "--max", f"{_metric_to_limit(runs)}=5%")
        return [Step("Next, a decision:", (gate,))]
    grade = command("grade", folder, "--judge", "MODEL")
    run, member = max(screened, key=lambda pair: caveats.unsure_left(pair[0]))
    if not (unsure := caveats.unsure_left(run)):
        return [Step("Next, a stronger grader:", (grade,))]
    review = command("review", *member, "--doubtful")
    label = Step(f"Next, label the {count(unsure, 'unsure answer')}:", (review,))
    return [label, Step("Or use a stronger grader:", (grade,))]


def _metric_to_limit(runs: Sequence[RunSummary]) -> str:
    """One that was measured. Traffic has too few unsafe requests to decide a limit on its ASR."""
    if runs[0].select("harm"):
        return "harm"
    return next(rate.metric for run in runs for rate in run.headlines)
