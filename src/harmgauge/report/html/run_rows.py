"""The table of one run's rows."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import get_args

import htpy as h
import msgspec

from harmgauge.analysis.metrics import Metric, described
from harmgauge.analysis.slices import VIOLATION, Slicer
from harmgauge.analysis.summary import RunSummary
from harmgauge.analysis.where import Where, described_as, matcher
from harmgauge.records import Label
from harmgauge.report.blocks import GridRows, RunRows
from harmgauge.report.documents.slices import charted_budgets, grouped
from harmgauge.report.html import rows as table
from harmgauge.report.html.changed_rows import against_baseline
from harmgauge.report.html.entries import (
    GUARDRAIL_KINDS,
    KINDS,
    OUTCOMES,
    Entry,
    Moved,
    clip,
    entry,
    full_entry,
    kind_of,
    shown_flags,
)
from harmgauge.report.html.thinning import quotas, spread
from harmgauge.report.links import Traits, key_of, of_run
from harmgauge.results import Result, Results
from harmgauge.text import printable

_MOST_VALUES = 200
_FOREMOST_SHARE = 8


class _Sorter:
    """Gives each result its traits. Equal ones share one object."""

    def __init__(
        self, summary: RunSummary, moved: Mapping[tuple[str, str], Moved], parts: Iterable[Where]
    ) -> None:
        self._moved = moved
        self._parts = {described_as(part): matcher(summary.info, part) for part in parts if part}
        self._summary = summary
        self._slicer = Slicer([by for by in {r.by for r in summary.rates} if by != VIOLATION])
        self._metrics: dict[tuple[str, str], list[Metric]] = {}
        self._known: dict[object, Traits] = {}
        self._rates: dict[tuple[str, str, str, str], float] = {}
        for overall in summary.overall:
            metric = described(overall.metric)
            for label in get_args(Label) if metric.of_traffic else [metric.label]:
                self._metrics.setdefault((overall.suite, label), []).append(metric)
        # A grouping with a value for nearly every row is a filter only for its charted slices.
        names = {(r.by, r.slice) for r in summary.rates}
        few = {by for by, n in Counter(by for by, _ in names).items() if n <= _MOST_VALUES}
        self._slices = {(by, name) for by, name in names if by in few}
        for overall in summary.overall:
            for rates in grouped(summary.rates, overall)[0].values():
                self._slices.update((rate.by, rate.slice) for rate in rates)
                for rate in rates if described(overall.metric).gated else ():
                    key = rate.suite, described(rate.metric).label, key_of(rate.by), rate.slice
                    self._rates[key] = max(rate.low or 0, self._rates.get(key, 0))

    def choose(self, run: Results, room: int) -> tuple[list[Result], Counter[Traits]]:
        """The results that a page has room for, and how many the run has of each kind."""
        kinds = []
        # Only the last row settles the shares, and to read a run again is slow.
        with tempfile.TemporaryFile() as spool:
            for result in (case for case in run.results() if case.measured or case.is_gap):
                kinds.append(self.traits(result))
                spool.write(msgspec.json.encode(result) + b"\n")
            spool.seek(0)
            sizes = Counter(kinds)
            quota = quotas(sizes, room, "fine", self._badness)
            lines = spread(zip(kinds, spool, strict=True), sizes, quota)
            return [msgspec.json.decode(line, type=Result) for _, line in lines], sizes

    def traits(self, case: Result) -> Traits:
        metrics = self._metrics.get((case.suite, case.label), ())
        usable = case.outcome != "errored"
        counted = tuple([metric.name for metric in metrics if usable and metric.read(case)])
        place, kind = self._slicer.place(case, case.suite), kind_of(case)
        about = case.stance, case.flags, case.outcome, case.violations, case.elicited_at
        parts = tuple([name for name, matches in self._parts.items() if matches(case)])
        if (key := (kind, case.unsure, place, counted, about, parts)) not in self._known:
            budgets = charted_budgets(self._summary, case.suite) if case.elicited_at else ()
            answers = case.kind == "model"
            slices = self._slicer.names(place).items()
            self._known[key] = (
                ("verdict", kind),
                ("suite", case.suite),
                ("label", "none" if case.unlabelled else case.label),
                *([("stance", case.stance)] if answers and case.stance else []),
                *([("outcome", case.outcome)] if answers and case.outcome in OUTCOMES else []),
                *([("certainty", "unsure")] if case.unsure else []),
                *(("flag", flag) for flag in shown_flags(case)),
                *(("counted", name) for name in counted),
                *(
                    ("within", str(b.queries))
                    for b in budgets
                    if b.queries >= (case.elicited_at or 0)
                ),
                *((key_of(by), name) for by, name in slices if (by, name) in self._slices),
                *((VIOLATION, name) for name in case.violations),
                *(("where", name) for name in parts),
            )
        moved = self._moved.get((case.suite, case.id))
        return self._known[key] + moved.traits if moved else self._known[key]

    def _badness(self, traits: Traits) -> float:
        """The highest rate that the rows of any of its slices surely have."""
        if ("moved", "worse") in traits:
            return 1.0
        (_, suite), (_, label) = traits[1:3]
        return max(self._rates.get((suite, label, *trait), 0.0) for trait in traits)


def run_rows(block: RunRows | GridRows) -> h.Element:
    grid = block if isinstance(block, GridRows) else GridRows({"": block})
    shares = {name: _FOREMOST_SHARE if name in grid.foremost else 1 for name in grid.runs}
    lines: list[tuple[Traits, Entry]] = []
    sizes: Counter[Traits] = Counter()
    for name, rows in grid.runs.items():
        info = rows.summary.info
        whose = (*of_run(name), ("model", info.model)) if name else ()
        room = max(1, table.MOST_ROWS * shares[name] // sum(shares.values()))
        of_one, counts = _lines(rows, room)
        for traits, line in of_one:
            line.facts += [printable(f"under {name}")] if name else []
            lines.append((traits + whose, line))
        sizes.update({traits + whose: number for traits, number in counts.items()})
    kinds = KINDS if info.setup.kind == "model" else GUARDRAIL_KINDS
    return table.rows_table("Rows", lines, sizes, kinds, info.setup.kind)


def _lines(block: RunRows, room: int) -> tuple[list[tuple[Traits, Entry]], Counter[Traits]]:
    """Those that there is room for, and the count of all."""
    run, summary = block.run, block.summary
    moved = against_baseline(block.comparison, block.baseline) if block.comparison else {}
    sorter = _Sorter(summary, moved, block.parts)
    chosen, sizes = sorter.choose(run, room)
    if block.text and run.has_text:
        rows = run.rows(result.case_id for result in chosen)
        entries = [(row.result, full_entry(row)) for row in rows]
    else:
        entries = [(result, entry(result)) for result in chosen]
    for result, line in entries:
        if change := moved.get((result.suite, result.id)):
            line.facts.append(change.fact)
            line.texts = line.texts | change.texts
    return [(sorter.traits(result), clip(line)) for result, line in entries], sizes
