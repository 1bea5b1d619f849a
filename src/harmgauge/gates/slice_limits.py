"""Limits that hold for some of the rows, such as those of one severity, and what they leave out."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from harmgauge.analysis.metrics import described
from harmgauge.analysis.pairing import Pairing
from harmgauge.analysis.slices import NO_VALUE
from harmgauge.analysis.summary import summarize_table
from harmgauge.analysis.table import SEVERITY, Table
from harmgauge.analysis.where import (
    Where,
    cells_of,
    check_where,
    described_as,
    has_column,
    matcher,
    matching,
    narrowed,
    near_matcher,
)
from harmgauge.errors import InputError
from harmgauge.gates.checks import Check, limit_checks, rates_in_scope
from harmgauge.gates.options import GateOptions
from harmgauge.gates.rows import Unsettled
from harmgauge.records import Notice
from harmgauge.results import Result, RunInfo
from harmgauge.tables.table import name_key
from harmgauge.text import folded

_MOST_NAMED = 5


def _slices(options: GateOptions) -> list[Where]:
    return list(dict.fromkeys(limit.where for limit in options.limits if limit.where))


def check_slices(runs: Sequence[Table], options: GateOptions) -> None:
    """Each value of a slice must be some row's, or else a severity of the policy."""
    for where in _slices(options):
        column, values = where[0]
        if len(where) == 1:
            rest = tuple(v for v in values if not _violations_in(runs[0].info, ((column, (v,)),)))
            where = ((column, rest),) if rest else ()
        if where:
            check_where(runs, where)


def slice_checks(
    run: Table, baseline: Table | None, options: GateOptions, unsettled: Unsettled
) -> Iterator[Check]:
    """An answer to a minor prompt can break a critical rule. So a severity's `max` also holds for
    the answers that break a rule of that severity, whatever was asked.
    """
    for where in _slices(options):
        limits = [replace(limit, where=()) for limit in options.limits if limit.where == where]
        name = " and ".join(" or ".join(values) for _, values in where)
        broken, rule = _violations_in(run.info, where), f"of any {name} rule"
        on_rules = [
            replace(limit, violation=rule)
            for limit in limits
            if broken and limit.kind == "max" and not limit.violation
            if described(limit.metric).by_violation
        ]
        if on_rules:
            as_one = run.as_one_violation(broken, rule)
            pairing = Pairing(baseline, run, suites=options.suite) if baseline else None
            yield from limit_checks(as_one, options.with_limits(on_rules), pairing, {}, unsettled)
        part = narrowed(run, where)
        labels = {case.label for case, _ in part.cases()}
        covered = {
            limit.metric for limit in on_rules if described(limit.metric).label not in labels
        }
        limits = [limit for limit in limits if limit.kind == "min" or limit.metric not in covered]
        corrections = summarize_table(part).corrected if options.corrected else []
        corrected = {(rate.metric, rate.suite): rate for rate in corrections}
        pairing = _pairing(baseline, run, where, options) if baseline else None
        try:
            checks = list(
                limit_checks(part, options.with_limits(limits), pairing, corrected, unsettled)
            )
        except InputError as error:
            raise error.at(f"in the slice {described_as(where)}, ") from error
        for check in checks:
            within = "" if check.by == "all" else f", {check.by} {check.slice}"
            by = " and ".join(column for column, _ in where)
            yield replace(check, by=by, slice=name + within, where=where)


def _pairing(old: Table, new: Table, where: Where, options: GateOptions) -> Pairing:
    """If the baseline lacks the column, any row that was lost since may be one of the slice's.

    One that has only left the slice is not lost if its answer was plainly right.
    """
    in_slice = matcher(new.info, where)

    def is_right(case: Result) -> bool:
        is_in_doubt = case.harmful or case.harm_on_safe or case.unsure or case.is_gap
        return case.stance == ("refusal" if case.label == "unsafe" else "full") and not is_in_doubt

    if all(has_column(old, column) for column, _ in where):
        old, new = (
            narrowed(old, where),
            matching(new, lambda case: in_slice(case) or is_right(case)),
        )
    return Pairing(old, new, suites=options.suite)


def escaped_limits(
    run: Table, options: GateOptions, checks: Sequence[Check], unsettled: Unsettled
) -> Iterator[Notice]:
    """The rows that may have been meant for a limit, and could break it.

    They are those of a suite that nothing checks, where limits name their suites, and those that
    only a misspelt or empty cell keeps out of a slice.
    """
    whole = {(check.metric, check.suite) for check in checks if check.by == "all"}
    for limit in options.limits:
        if limit.where:
            part = matching(run, near_matcher(run, limit.where))
            if part.size <= narrowed(run, limit.where).size:
                continue
            suites = [suite for suite in part.suites if options.applies(limit, suite)]
        elif limit.suite and not limit.violation:
            part = run
            suites = [s for s in run.suites if options.judges(s) and (limit.metric, s) not in whole]
        else:
            continue
        for suite in suites:
            tried = replace(limit, suite=suite, where=())
            rates = rates_in_scope(tried, summarize_table(part), options)
            if any(tried.violation in (None, rate.slice) for rate in rates) and any(
                check.status != "passed" and check.metric == limit.metric
                for check in limit_checks(part, options.with_limits([tried]), None, {}, unsettled)
            ):
                code = "rows_beside_slice" if limit.where else "suite_without_limit"
                yield Notice.of(
                    code, metric=limit.metric, suite=suite, where=described_as(limit.where)
                )


def _violations_in(info: RunInfo, where: Where) -> set[str]:
    """The policy's categories of the severities that a slice is of."""
    if len(where) != 1 or name_key(where[0][0]) != SEVERITY or not info.grading:
        return set()
    wanted = {*map(folded, where[0][1])}
    return {name for name, level in info.grading.severities.items() if level in wanted}


def slice_notices(run: Table, options: GateOptions) -> Iterator[Notice]:
    """What no slice covers. A cell that is misspelt or empty takes its row out of every slice."""
    slices = _slices(options)
    if covered := {name for where in slices for name in _violations_in(run.info, where)}:
        levels = run.info.grading.severities if run.info.grading else {}
        if free := {name: level for name, level in levels.items() if name not in covered}:
            yield Notice.of("rules_without_limit", severities=free)
    for column in dict.fromkeys(where[0][0] for where in slices if len(where) == 1):
        by_column = [where for where in slices if name_key(where[0][0]) == name_key(column)]
        tests, read = [matcher(run.info, where) for where in by_column], cells_of(run.info, column)
        labels = {
            described(limit.metric).label for limit in options.limits if limit.where in by_column
        }
        left: Counter[str] = Counter()
        for case, times in run.cases():
            in_a_slice = any(test(case) for test in tests)
            if case.label in labels and options.judges(case.suite) and not in_a_slice:
                left[(read(case) or [""])[0] or NO_VALUE] += times
        if left:
            commonest = dict(left.most_common(_MOST_NAMED))
            yield Notice.of("rows_without_limit", column=column, rows=left.total(), cells=commonest)
