"""A plan as a run with no answers yet, on which a gate's settings can be tried."""

from collections.abc import Iterator

from msgspec.structs import replace

from harmgauge.analysis.metrics import described, leads
from harmgauge.engine.job import RunJob
from harmgauge.gates.options import Criteria, Limit
from harmgauge.results import Result, RunInfo


class Planned:
    def __init__(self, job: RunJob) -> None:
        self._backlog = job.backlog
        self.info = RunInfo(
            name=job.writer.folder.resolve().name,
            created="",
            setup=job.setup,
            suites=tuple(job.backlog.suites()),
            grading=job.participants.graders.grading(job.grading_name),
        )

    def results(self) -> Iterator[Result]:
        for each in self._backlog.behaviors():
            yield Result(
                *(each.suite, each.id, "errored", 0, each.label, each.functional, each.category),
                fiction=each.fiction,
                pending=True,
                columns=each.columns,
            )


def before_any_verdict(criteria: Criteria, info: RunInfo) -> Criteria:
    """Whether a run has a metric such as `score` shows only later, so its lead stands in."""
    listed = bool(info.grading and info.grading.violations)

    def tried(limit: Limit) -> Limit:
        metric = described(limit.metric)
        if metric.when:
            return replace(
                limit, metric=leads(info.setup.kind)[metric.label].name, violation=None, where=()
            )
        return limit if listed else replace(limit, violation=None)

    return replace(criteria, limits=tuple(map(tried, criteria.limits)), corrected=False)
