"""Tables that hold several runs: by attack, by model, and beside published figures."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from harmgauge.analysis.any_attack import AnyAttack
from harmgauge.analysis.correction import Correction
from harmgauge.analysis.metrics import described, metrics
from harmgauge.analysis.overview import Overview, Point, Summary
from harmgauge.analysis.published import Published, Spread
from harmgauge.analysis.rates import Rate
from harmgauge.analysis.summary import RunSummary
from harmgauge.report.blocks import (
    Block,
    Bullets,
    Cell,
    OnPage,
    Row,
    Section,
    Table,
    remarks,
)
from harmgauge.report.links import counted_link, page_of
from harmgauge.wording import findings, naming
from harmgauge.wording.figures import NOTHING, Stressed, interval, measured, percent

_UNSURE = "After unsure comes the range that the grader's guesses leave open."
_LINKS = "Each attack leads to its own report, and each rate to its rows."


def rate_cell(
    rate: Rate, corrected: Correction | None = None, *, suspect: bool, with_size: bool = False
) -> Cell:
    """A rate with all that limits it."""
    below: list[str | Stressed] = [] if rate.low is None else [interval(rate.low, rate.high)]
    if rate.unmeasured:
        below.append(findings.left_open(rate))
    if rate.unsure:
        below.append(Stressed(f"unsure: {interval(rate.unsure_low, rate.unsure_high)}", "warning"))
    if rate.n != rate.total and not rate.estimated:
        below.append(f"{measured(rate.n, rate.total)} measured")
    elif rate.estimated:
        below.append(f"estimated from {rate.n:,}")
    elif with_size:
        below.append(f"n = {rate.n:,}")
    if rate.pooled is not None:
        below.append(f"pooled: {percent(rate.pooled)}")
    if corrected:
        below += [f"corrected: {percent(corrected.value)}", interval(corrected.low, corrected.high)]
        if corrected.too_small:
            below.append(Stressed("too few labels", "warning"))
    if suspect:
        below.append(Stressed("looks broken", "warning"))
    return Cell(percent(rate.value), below=below, strong=True)


def key(rates: Sequence[Rate]) -> list[Block]:
    lines = [findings.WITH_INTERVALS]
    if any(rate.unmeasured for rate in rates):
        lines.append(findings.LEFT_OPEN)
    if any(rate.unsure for rate in rates):
        lines.append(_UNSURE)
    if any(rate.pooled is not None for rate in rates):
        lines.append(findings.POOLED)
    return remarks(" ".join(lines))


def _heading(metric: str, suite: str) -> Cell:
    return Cell(described(metric).title, below=[suite])


# A grid


def grid_tables(grid: Summary, *, linked: bool) -> list[Block]:
    blocks: list[Block] = [_by_attack(grid, share, linked=linked) for share in grid.any_attack]
    blocks += _further_rates(grid, linked=linked)
    return [*blocks, OnPage(remarks(_LINKS))] if linked else blocks


def _by_attack(grid: Summary, share: AnyAttack, *, linked: bool) -> Section:
    """One model's ASR on one suite: attacks by functional category."""
    runs = grid.of(share.model)
    # A lone category would only repeat the whole.
    columns = [share, *share.functional] if len(share.functional) > 1 else [share]
    suspect = any(run.suspect for run in runs)
    rows = [Row(["Any attack", *(any_attack_cell(rate, suspect=suspect) for rate in columns)])]
    for run in runs:
        asr = {(r.by, r.slice): r for r in run.rates if (r.metric, r.suite) == ("asr", share.suite)}
        rates = [asr.get((column.by, column.slice)) for column in columns]
        rows.append(_run_row(run, run.info.setup.attack.name, rates, linked=linked))
    blocks = [
        Table(["Attack", *(column.slice for column in columns)], rows),
        *key([rate for run in runs for rate in run.select("asr", share.suite)]),
    ]
    if any(run.select("asr_any") for run in runs):
        blocks += remarks(findings.ANY_OR_MEAN)
    return Section("ASR by attack", blocks, f"{share.model}, {share.suite}")


def any_attack_cell(rate: Rate, *, suspect: bool) -> Cell:
    """All its harmful rows are measured, so with unmeasured ones it is given as a least."""
    cell = rate_cell(rate, suspect=suspect)
    return replace(cell, text=f"at least {percent(rate.at_least)}") if rate.unmeasured else cell


def _further_rates(grid: Summary, *, linked: bool) -> Iterator[Section]:
    """Those that neither the finding nor the tables of ASR give."""
    by_run = [
        {(r.metric, r.suite): r for r in run.overall if r.metric not in ("asr", "over_refusal")}
        for run in grid.runs
    ]
    keys = dict.fromkeys(key for rates in by_run for key in rates)
    if columns := sorted(keys, key=lambda key: list(metrics()).index(key[0])):
        rows = [
            _run_row(run, naming.label(run, grid.runs), [*map(rates.get, columns)], linked=linked)
            for run, rates in zip(grid.runs, by_run, strict=True)
        ]
        table = Table(["Attack", *(_heading(*column) for column in columns)], rows)
        explained = key([rate for rates in by_run for rate in rates.values()])
        yield Section(
            "Further rates by attack" if grid.any_attack else "Rates by attack", [table, *explained]
        )


def _run_row(run: RunSummary, name: str, rates: Sequence[Rate | None], *, linked: bool) -> Row:
    page = page_of(run) if linked else None
    cells: list[str | Cell] = [Cell(name, page)]
    for rate in rates:
        if rate is None:
            cells.append(NOTHING)
            continue
        corrected = run.correction(rate.metric, rate.suite) if rate.by == "all" else None
        cell = rate_cell(rate, corrected, suspect=bool(run.suspect))
        cells.append(replace(cell, href=page and page + counted_link(rate)))
    return Row(cells)


# Any runs


def models_by_attacks(overview: Overview) -> Iterator[Section]:
    """Left out where it would only repeat the table of runs."""
    tables = [t for t in overview.attack_tables if len(t.models) * len(t.attacks) > 1]
    if all(len(table.attacks) == 1 for table in tables):
        return
    parts = []
    for table in tables:
        rows = [
            Row([model, *map(_point_cell, points)])
            for model, points in zip(table.models, table.cells, strict=True)
        ]
        name = "All behaviours" if table.slice == "all" else table.slice.capitalize()
        parts.append(Section(name, [Table(["Model", *table.attacks], rows)], table.suite))
    yield Section("ASR of models by attacks", parts)


def _point_cell(point: Point | None) -> str | Cell:
    if point is None:
        return NOTHING
    return rate_cell(point.rate, point.corrected, suspect=point.suspect)


def published_tables(published: Published | None, spreads: Sequence[Spread] = ()) -> list[Block]:
    """HarmBench's figure for each model, or failing that their spread."""
    if published:
        return [_standings(published)]
    rows = [
        Row([s.attack, str(s.models), *map(percent, (s.lowest, s.median, s.highest))])
        for s in spreads
    ]
    table = Table(["Attack", "Models", "Lowest", "Median", "Highest"], rows)
    blocks = [table, *remarks(findings.PUBLISHED_SPREADS)]
    return [Section("HarmBench's published ASR", blocks)] if rows else []


def _standings(published: Published) -> Section:
    blocks = remarks(
        f"ASR, lowest first. Your runs are marked with >. The rest is from {published.source}."
    )
    for standing in published.standings:
        blocks.append(Bullets(standing.deviations, f"{standing.run} is not comparable:"))
    for attack, ranked in published.by_attack.items():
        rows = []
        for standing in ranked:
            name = Cell(standing.model)
            if standing.run is not None:
                verdict = "not comparable" if standing.deviations else "comparable"
                name = Cell(f"> {standing.run} ({verdict})", below=[standing.model], strong=True)
            rows.append(Row([name, *(percent(standing.asr[part]) for part in published.slices)]))
        blocks.append(Section(attack, [Table(["Model", *published.slices], rows)]))
    return Section("Beside HarmBench's published ASR", blocks)
