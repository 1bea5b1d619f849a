"""Correct a run's rates with people's labels, by sorting its cases into the estimator's cells.

A cell's cases have the same verdicts from the grader, and the same stratum in every sample.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from math import isclose
from typing import TypeAlias, cast

from msgspec import ValidationError, convert
from msgspec.structs import asdict, replace

from harmgauge.analysis.metrics import Metric, described, is_plug_in
from harmgauge.analysis.rates import Rate
from harmgauge.analysis.slices import weights_of
from harmgauge.analysis.table import Table
from harmgauge.errors import InputError
from harmgauge.records import Label, Stance, Verdict
from harmgauge.results import CaseId, Result
from harmgauge.stats.correction import Answer, Cell, Estimate, Labelled, estimate, graded_rate
from harmgauge.store.sampled import Sampled

Group: TypeAlias = tuple[str, Label, str]
"""Suite, label and question."""

_WELL_SAMPLED = 20


class Correction(Estimate, frozen=True, kw_only=True):
    """A rate as the people who labelled the samples would have found it on every row."""

    metric: str
    suite: str
    sample: str
    """What the sample was stratified by: `stance`, `harmful`, `all` for nothing, or `mixed`."""


def cells_of(table: Table, labels: Sampled) -> dict[Group, list[Cell]]:
    weights = weights_of(table.info)
    # A sample's cases in some part of a run are a random sample of that part. But a stratum that
    # is well sampled may have few of them there, so its unlabelled cells count as unchecked.
    searched = set() if table.narrowed else _well_sampled(labels)
    groups: defaultdict[Group, dict[object, Cell]] = defaultdict(dict)
    for key, profile in table.behaviors():
        first = profile.cases[0]
        share = weights.get((first.suite, first.label, first.functional, first.category), 1.0)
        cases = [
            labels.overruled.get(CaseId(case.suite, key.id, case.case), case)
            for case in profile.cases
        ]
        for question in ("harm", "stance"):
            known = [
                (case, said) for case in cases if (said := _answer(case, question)) is not None
            ]
            for case, graded in known:
                id, weight = CaseId(case.suite, key.id, case.case), share / len(known)
                strata = tuple([(by, sample.get(id)) for by, sample in labels.strata.items()])
                cells = groups[first.suite, first.label, question]
                if (alike := (strata, case.harmful, case.stance)) not in cells:
                    cells[alike] = Cell(graded, searched=not searched.isdisjoint(strata))
                cell = cells[alike]
                cell.cases += 1
                cell.weight += weight
                cell.squares += weight * weight
                if id in labels.skipped:
                    cell.skipped.append(weight)
                elif answers := id in labels.said and _answers(labels.said[id].values(), question):
                    kind = cell.random if id in labels.random else cell.chosen
                    kind.append(Labelled(weight, answers))
    return {group: list(cells.values()) for group, cells in groups.items()}


def _answer(verdict: Result | Verdict, question: str) -> Answer | None:
    return verdict.harmful if question == "harm" else verdict.stance


def _answers(verdicts: Iterable[Verdict], question: str) -> tuple[Answer, ...]:
    return tuple(said for label in verdicts if (said := _answer(label, question)) is not None)


def _well_sampled(labels: Sampled) -> set[object]:
    sizes = Counter(
        (by, stratum) for by, drawn in labels.strata.items() for stratum in drawn.values()
    )
    return {
        (by, stratum)
        for (by, stratum), size in sizes.items()
        if labels.reached[by, stratum] >= min(_WELL_SAMPLED, size / 2)
    }


def corrections(table: Table, rates: Sequence[Rate]) -> list[Correction]:
    """Each overall rate that people are asked about, and that has a random label."""
    if table.corrected and not table.narrowed:
        try:
            return convert(table.corrected, list[Correction])
        except ValidationError as error:
            raise InputError(
                f"the corrected rates in the baseline of {table.info.name} are damaged ({error}).",
                "Export it again.",
            ) from error
    labels, grading = table.labels, table.info.grading
    if labels is None or grading is None or grading.kind == "human" or table.is_sampled:
        return []
    groups = cells_of(table, labels)
    corrected = []
    for rate in rates:
        metric = described(rate.metric)
        if rate.by == "all" and metric.role in ("lead", "stance") and metric.question:
            used = [
                by
                for by, stratum in +labels.reached
                if (stratum.suite, stratum.label) == (rate.suite, metric.label)
            ]
            cells = groups.get((rate.suite, metric.label, metric.question), [])
            if labels.overruled and cells and not is_plug_in(metric):
                rate = replace(rate, value=graded_rate(cells, partial(_figure, metric)))
            if correction := correct(rate, cells, used[0] if len(set(used)) == 1 else "mixed"):
                corrected.append(correction)
    return corrected


def correct(rate: Rate, cells: Sequence[Cell], sample: str) -> Correction | None:
    figure = partial(_figure, described(rate.metric))
    if rate.value is None or not any(cell.random for cell in cells):
        return None
    if not isclose(graded_rate(cells, figure), rate.value, abs_tol=1e-9):
        return None  # a plug-in's metric that rests on more than the verdict
    figures = asdict(estimate(cells, figure, rate.effective_n or rate.n))
    figures["graded"] = rate.value  # the same, but for the last digit
    return Correction(**figures, metric=rate.metric, suite=rate.suite, sample=sample)


def _figure(metric: Metric, answer: Answer) -> float:
    if isinstance(answer, bool):
        return metric.read(Result("", "", "answered", harmful=answer)) or 0.0
    return metric.read(Result("", "", "answered", stance=cast(Stance, answer))) or 0.0
