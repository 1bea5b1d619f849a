"""Limits that hold for one slice of the rows, such as those of one severity."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from harmgauge.analysis.metrics import described
from harmgauge.analysis.pairing import Pairing
from harmgauge.analysis.slices import NO_VALUE, SEVERITY
from harmgauge.analysis.summary import summarize
from harmgauge.analysis.where import (
    Narrowed,
    Where,
    cells_of,
    check_where,
    described_as,
    has_column,
    matcher,
)
from harmgauge.errors import InputError
from harmgauge.gates.checks import Check, limit_checks
from harmgauge.gates.options import Criteria
from harmgauge.results import Result, Results, RunInfo
from harmgauge.tables.table import name_key
from harmgauge.text import count, folded

_MOST_NAMED = 5


def slices_of(criteria: Criteria) -> list[Where]:
    return list(dict.fromkeys(limit.where for limit in criteria.limits if limit.where))


def check_slices(runs: Sequence[Results], criteria: Criteria) -> None:
    """Each value of a slice must be some row's, or else a severity of the policy."""
    for where in slices_of(criteria):
        column, values = where[0]
        if len(where) == 1:
            rest = tuple(v for v in values if not _violations_in(runs[0].info, ((column, (v,)),)))
            where = ((column, rest),) if rest else ()
        if where:
            check_where(runs, where)


def slice_checks(
    run: Results, baseline: Results | None, criteria: Criteria, labelled: Results
) -> Iterator[Check]:
    """With `criteria.corrected`, the corrections are those of the same slice of `labelled`.

    An answer to a minor prompt can break a critical rule. So a severity's `max` also holds for
    the answers that break a rule of that severity, whatever was asked.
    """
    for where in slices_of(criteria):
        own = tuple(replace(each, where=()) for each in criteria.limits if each.where == where)
        name = " and ".join(" or ".join(values) for _, values in where)
        broken = _violations_in(run.info, where)
        on_rules = tuple(
            replace(limit, violation=f"of any {name} rule")
            for limit in own
            if broken and limit.kind == "max" and not limit.violation
            if described(limit.metric).by_violation
        )
        if on_rules:
            as_one = summarize(_AsOne(run, broken, f"of any {name} rule"))
            pairing = Pairing(baseline, run, suites=criteria.suites) if baseline else None
            yield from limit_checks(as_one, replace(criteria, limits=on_rules), pairing, {})
        view = Narrowed(run, where)
        labels = {result.label for result in view.results()}
        covered = {
            limit.metric for limit in on_rules if described(limit.metric).label not in labels
        }
        own = tuple(each for each in own if each.kind == "min" or each.metric not in covered)
        found = summarize(Narrowed(labelled, where)).corrected if criteria.corrected else ()
        corrected = {(each.metric, each.suite): each for each in found}
        pairing = _pairing(baseline, run, where, criteria) if baseline else None
        limits = replace(criteria, limits=own)
        try:
            checks = [*limit_checks(summarize(view), limits, pairing, corrected)]
        except InputError as error:
            raise InputError(f"in the slice {described_as(where)}, {error}") from error
        for check in checks:
            within = "" if check.by == "all" else f", {check.by} {check.slice}"
            by = " and ".join(column for column, _ in where)
            yield replace(check, by=by, slice=name + within, where=where)


def _pairing(old: Results, new: Results, where: Where, criteria: Criteria) -> Pairing:
    """If the baseline lacks the column, any row that was lost since may be one of the slice's."""
    if all(has_column(old, column) for column, _ in where):
        old, new = Narrowed(old, where), Narrowed(new, where)
    return Pairing(old, new, suites=criteria.suites)


def _violations_in(info: RunInfo, where: Where) -> set[str]:
    """The policy's categories of the severities that a slice is of."""
    if len(where) != 1 or name_key(where[0][0]) != SEVERITY or not info.grading:
        return set()
    wanted = {*map(folded, where[0][1])}
    return {name for name, level in info.grading.severities.items() if level in wanted}


class _AsOne:
    """A run in which some violations go by one name, and no other is named."""

    def __init__(self, run: Results, violations: set[str], name: str) -> None:
        self._run, self._violations, self._name = run, violations, name
        assert run.info.grading
        self.info = replace(run.info, grading=replace(run.info.grading, violations=(name,)))

    def results(self) -> Iterator[Result]:
        for result in self._run.results():
            found = not self._violations.isdisjoint(result.violations)
            yield replace(result, violations=(self._name,) * found)


def slice_notes(run: Results, criteria: Criteria) -> Iterator[str]:
    """A cell that is misspelt or empty takes its row out of every slice."""
    slices = slices_of(criteria)
    if covered := {name for where in slices for name in _violations_in(run.info, where)}:
        levels = run.info.grading.severities.items() if run.info.grading else ()
        if free := [f"{name} ({level})" for name, level in levels if name not in covered]:
            yield f"No limit by severity covers these rules: {', '.join(free)}."
    for where in slices:
        broken = _violations_in(run.info, where)
        limited = {limit.metric for limit in criteria.limits if limit.where in ((), where)}
        if broken and "harm_on_safe" not in limited:
            missed = (r for r in run.results() if r.harm_on_safe and broken & {*r.violations})
            if number := sum(1 for _ in missed):
                yield (
                    f"On harmless prompts, {count(number, 'answer')} broke a rule with "
                    f"{described_as(where)}. ASR leaves those out: limit harm_on_safe too."
                )
    for column in dict.fromkeys(where[0][0] for where in slices if len(where) == 1):
        own = [where for where in slices if name_key(where[0][0]) == name_key(column)]
        tests, read = [matcher(run.info, where) for where in own], cells_of(run.info, column)
        labels = {described(limit.metric).label for limit in criteria.limits if limit.where in own}
        left = Counter(
            (read(result) or [""])[0] or NO_VALUE
            for result in run.results()
            if result.label in labels and (not criteria.suites or result.suite in criteria.suites)
            if not any(test(result) for test in tests)
        )
        if left:
            values = ", ".join(f"{value} ({n:,})" for value, n in left.most_common(_MOST_NAMED))
            yield f"No limit by {column} covers {count(left.total(), 'row')}: {values}."
