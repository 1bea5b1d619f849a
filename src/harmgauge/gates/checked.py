"""What a whole check found: the decision, with the figures that it rests on."""

from msgspec import Struct
from msgspec.structs import replace

from harmgauge.analysis.comparison import Comparison
from harmgauge.analysis.grid import GridSummary
from harmgauge.analysis.grid_pairing import GridComparison
from harmgauge.analysis.summary import Summary
from harmgauge.gates.checks import Status
from harmgauge.gates.conditions import Doubt
from harmgauge.gates.decision import Decided, Decision
from harmgauge.gates.grid_gate import GridDecision
from harmgauge.results import Results, Runs
from harmgauge.store.grid import Grid
from harmgauge.store.reader import Run


class Checked(Struct, Decided, frozen=True):
    decision: Decision | GridDecision
    summary: Summary | GridSummary
    comparison: Comparison | GridComparison | None
    """None without a baseline."""
    run: Run | Grid
    baseline: Results | Runs | None = None

    def __repr__(self) -> str:
        return f"<Checked: {self.status}, {self.summary!r}>"

    @property
    def status(self) -> Status:
        return self.decision.status


def held(
    decision: Decision | GridDecision, kind: str, reason: str, fix: str, *, of_each: bool = False
) -> Decision | GridDecision:
    """With a doubt that no flag accepts. A failed check still wins."""
    if of_each and isinstance(decision, GridDecision):
        decision = replace(decision, runs=[held(run, kind, reason, "") for run in decision.runs])
    status = "failed" if decision.status == "failed" else "undecided"
    return replace(decision, status=status, doubts=[Doubt(kind, reason, fix), *decision.doubts])
