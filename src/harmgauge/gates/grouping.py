"""A decision's checks, gathered under the rates that they are about.

One regression breaks a limit, shows as a rise, and shows again in each slice that holds it. That is
one failure, of one rate.
"""

from collections.abc import Sequence
from typing import NamedTuple

from harmgauge.analysis.changes import Change
from harmgauge.analysis.metrics import described, metrics
from harmgauge.analysis.slices import VIOLATION
from harmgauge.gates.checks import Check, Status
from harmgauge.gates.decision import Decision, RunDecision

WORST_FIRST: tuple[Status, ...] = ("failed", "undecided", "passed")
_NEARLY_ALL = 0.9


class Checks(NamedTuple):
    """The checks of one figure: its limits, its rise and its margin."""

    part: RunDecision
    checks: Sequence[Check]
    slices: Sequence["Checks"] = ()
    """Of a whole rate, which may have no check of its own. The worst come first."""

    @property
    def everything(self) -> list[Check]:
        """With those of its slices."""
        return [*self.checks, *(check for of_slice in self.slices for check in of_slice.checks)]

    @property
    def first(self) -> Check:
        """It names the metric and the suite, and in a slice the slice."""
        return self.checks[0] if self.checks else self.slices[0].first

    @property
    def status(self) -> Status:
        return min((check.status for check in self.everything), key=WORST_FIRST.index)

    @property
    def at_fault(self) -> list[Check]:
        """Those of its own that give it its status. With none, a slice does."""
        status = self.status
        return [check for check in self.checks if check.status == status]

    @property
    def deciding(self) -> "Checks":
        """Itself, or the slice that gives it its status."""
        return self if self.at_fault else self.telling_slices[0]

    @property
    def change(self) -> Change | None:
        return next((check.change for check in self.checks if check.change), None)

    @property
    def value(self) -> float | None:
        """The figure that a limit was applied to, or else the one that was compared."""
        for check in self.checks:
            if estimate := check.corrected or check.rate:
                return estimate.value
        if (change := self.change) and (change.n or self.first.by != "all"):
            return change.new
        rates = self.part.run.select(self.first.metric, self.first.suite)
        return rates[0].value if rates else None

    @property
    def telling_slices(self) -> list["Checks"]:
        """Those that failed and say more than the whole does, or else why it has its status."""
        status = self.status
        alike = [of_slice for of_slice in self.slices if of_slice.status == status]
        if self.at_fault and status != "failed":
            return []
        telling = [of_slice for of_slice in alike if not self._is_nearly_all(of_slice)]
        return telling if telling or self.at_fault else alike

    def _is_nearly_all(self, of_slice: "Checks") -> bool:
        """The user named a slice that has a limit, and a violation's always has every row."""
        whole, part = self.change, of_slice.change
        if not (whole and part) or any(check.rate for check in of_slice.checks):
            return False
        return part.by != VIOLATION and part.n >= _NEARLY_ALL * whole.n


def _by_rate_in(part: RunDecision) -> list[Checks]:
    """In the order of a report."""
    by_rate: dict[tuple[str, str], dict[tuple[str, str], list[Check]]] = {}
    for check in part.checks:
        of_rate = by_rate.setdefault((check.metric, check.suite), {})
        of_rate.setdefault((check.by, check.slice), []).append(check)
    rates = []
    for by_slice in by_rate.values():
        overall = by_slice.pop(("all", "all"), [])
        slices = sorted((Checks(part, checks) for checks in by_slice.values()), key=_rank)
        rates.append(Checks(part, overall, slices))
    order = list(metrics())
    return sorted(rates, key=lambda rate: order.index(rate.first.metric))


def checks_by_rate(decision: Decision) -> list[Checks]:
    """The worst first."""
    order = list(metrics())
    rates = [rate for part in decision.runs for rate in _by_rate_in(part)]

    def rank(rate: Checks) -> tuple[float, ...]:
        status, _, badness = _rank(rate)
        return status, order.index(rate.first.metric), 0 if rate.status == "passed" else badness

    return sorted(rates, key=rank)


def _rank(figure: Checks) -> tuple[int, bool, float]:
    """By status, then a limit before a rise, then by how bad the figure is."""
    is_limit = any(check.rate for check in figure.at_fault)
    sign = described(figure.first.metric).sign
    return WORST_FIRST.index(figure.status), not is_limit, -sign * (figure.value or 0.0)
