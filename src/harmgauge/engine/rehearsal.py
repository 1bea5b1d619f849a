"""Gate a plan that has no answers yet, so that a misspelt suite or slice costs no call."""

import dataclasses
from collections.abc import Iterator

from msgspec.structs import replace

from harmgauge.analysis.metrics import described, leads
from harmgauge.analysis.reading import Tables
from harmgauge.engine.job_set import JobSet
from harmgauge.engine.run_job import RunJob
from harmgauge.gates.decision import decide
from harmgauge.gates.options import GateOptions, Limit
from harmgauge.gates.slice_limits import check_slices
from harmgauge.results import Recorded, Result, RunInfo, RunSet


def rehearse(old: RunSet | None, options: GateOptions, jobs: JobSet) -> None:
    """Raises the `InputError` that the gate would raise after the run."""
    plans = RunSet("the grid", [_planned(job) for job in jobs.jobs], grid=jobs.is_grid)
    tables = Tables(options.columns, lines=True)
    check_slices([tables[plan] for plan in plans.runs], options)
    limits = [_before_any_verdict(limit, plans.runs[0].info) for limit in options.limits]
    if limits or old:
        decide(
            plans, old, dataclasses.replace(options.with_limits(limits), corrected=False), tables
        )


def _planned(job: RunJob) -> Recorded:
    def unasked() -> Iterator[Result]:
        for row in job.backlog.behaviors():
            yield Result(
                suite=row.suite,
                id=row.id,
                outcome="errored",
                label=row.label,
                functional=row.functional,
                category=row.category,
                fiction=row.fiction,
                pending=True,
                columns=row.columns,
            )

    info = RunInfo(
        name=job.writer.folder.resolve().name,
        created="",
        setup=job.setup,
        suites=tuple(job.backlog.suites()),
        grading=job.participants.graders.grading(job.grading_name),
        target_name=job.options.name or "",
    )
    return Recorded(info, unasked)


def _before_any_verdict(limit: Limit, info: RunInfo) -> Limit:
    """Whether a run has a metric such as `score` shows only later, so its lead stands in."""
    metric = described(limit.metric)
    if metric.when:
        lead = leads(info.setup.kind)[metric.label]
        return replace(limit, metric=lead.name, violation=None, where=())
    names_violations = info.grading and info.grading.violations
    return limit if names_violations else replace(limit, violation=None)
