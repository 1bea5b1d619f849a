"""Whether a rate really changed from the first run of a trend to the last."""

from collections.abc import Mapping

from msgspec.structs import replace

from harmgauge.analysis.changes import Change, tested
from harmgauge.analysis.metrics import described
from harmgauge.analysis.pairing import Pairing
from harmgauge.analysis.rates import Rate
from harmgauge.analysis.summary import RunSummary
from harmgauge.analysis.table import Table
from harmgauge.analysis.unpaired import unpaired_tests
from harmgauge.gradings import differing_questions


def within_doubt(old: Rate, new: Rate) -> bool:
    """Whether unmeasured or unsure rows could account for all their difference."""
    (old_low, old_high), (new_low, new_high) = old.left_open, new.left_open
    has_doubt = any(rate.unmeasured or rate.unsure for rate in (old, new))
    return has_doubt and old_low <= new_high and new_low <= old_high


class Ends:
    """Two runs. Where they share all their rows, the test is that of `compare`."""

    def __init__(self, old: RunSummary, new: RunSummary, tables: Mapping[str, Table]) -> None:
        self._old, self._new = old, new
        self._regraded = differing_questions(old.info.grading, new.info.grading)
        self._paired: dict[tuple[str, str], Change] = {}
        if tables and old.complete and new.complete:
            pairing = Pairing(tables[old.info.name], tables[new.info.name])
            rows = pairing.overlap
            if rows.shared and not (rows.only_old or rows.only_new or rows.changed_text):
                overall = [where for where in pairing.slices if where.by == "all"]
                changes = (test.change for test in tested(pairing, overall))
                self._paired = {(change.metric, change.suite): change for change in changes}

    def change(self, old: Rate, new: Rate) -> Change | None:
        """None where no test could tell the model's change from the grader's, or from doubt."""
        if within_doubt(old, new) or described(new.metric).question in self._regraded:
            return None
        if change := self._paired.get((new.metric, new.suite)):
            return change
        # With the other overall rates, which share the 5%.
        olds = [
            replace(r, suite=new.suite) if r.suite == old.suite else r for r in self._old.overall
        ]
        changes = (test.change for test in unpaired_tests(olds, self._new.overall, {}))
        return next((c for c in changes if (c.metric, c.suite) == (new.metric, new.suite)), None)
