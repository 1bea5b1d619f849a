"""A grid's page, and the page of two grids compared."""

from collections.abc import Collection, Sequence
from urllib.parse import quote

import htpy as h

from harmgauge.analysis.any_attack import AnyAttack
from harmgauge.analysis.comparison import Comparison
from harmgauge.analysis.metrics import described, metrics
from harmgauge.analysis.overview import Summary
from harmgauge.analysis.rates import Rate
from harmgauge.analysis.summary import RunSummary
from harmgauge.report.grid_tables import Table, attack_tables
from harmgauge.report.html import comparison as two_runs
from harmgauge.report.html.charts import WHOLE, Interval, axis, whisker
from harmgauge.report.html.filters import counted_link
from harmgauge.report.html.flips import flips_section
from harmgauge.report.html.overview import published_section
from harmgauge.report.html.parts import (
    alarms,
    day,
    linking,
    ranged,
    remark,
    report,
    section,
    sentences,
    status,
    table,
)
from harmgauge.report.html.rate_cells import rate_cell
from harmgauge.report.html.summary import rate_card
from harmgauge.results import Results, RunSet
from harmgauge.text import count, printable
from harmgauge.wording import change_findings, findings, grid_findings
from harmgauge.wording.figures import NOTHING, interval, percent, span_of

_LINKS = "Each attack leads to its own report, and each rate to its rows."


def grid_page(grid: Summary, *, linked: bool = False) -> str:
    """It holds no prompt or answer. In the grid's own folder it is `linked` to its runs' pages."""
    infos = [run.info for run in grid.runs]
    models = list(dict.fromkeys(info.setup.target.name for info in infos))
    facts = [
        f"grid {grid.name}",
        day(infos[0].created),
        count(len({info.setup.attack.name for info in infos}), "attack"),
        *dict.fromkeys(findings.graded(info) for info in infos),
    ]
    title = models[0] if len(models) == 1 else count(len(models), "model")
    return report("grid", title, facts, grid_sections(grid, linked=linked))


def grid_sections(grid: Summary, *, linked: bool, said: Collection[str] = ()) -> list[h.Node]:
    return [
        alarms(*grid_findings.broken(grid)),
        _finding(grid, said, several=len({run.info.setup.target.name for run in grid.runs}) > 1),
        [_attacks(grid, each, linked=linked) for each in attack_tables(grid)],
        _each_run(grid, linked=linked),
        published_section(grid.overview.published) or _spreads(grid),
        section("Notes", sentences(grid_findings.notes(grid))),
    ]


def _finding(grid: Summary, said: Collection[str], *, several: bool) -> h.Element:
    cards = [_card(rate, several=several) for rate in grid.any_attack]
    harmless = [(run, rate) for run in grid.runs for rate in run.select("over_refusal")]
    lines = grid_findings.over_refusal(grid) if several or not harmless else []
    cards += [] if lines else [rate_card(run, rate) for run, rate in harmless]
    lede = _lede(grid.any_attack, several=several)
    if grid.runs[0].info.setup.kind == "guardrail":
        lede, lines = _guardrail_lede(grid, several=several), grid_findings.headlines(grid)
    complete, *open_runs = grid_findings.completeness(grid)
    return h.section(aria_label="Finding")[
        h.h2(".lede")[lede],
        h.div(".cards")[cards],
        sentences([*lines, *grid_findings.corrections(grid)]),
        h.div(".statuses")[
            status("good" if grid.complete else "warning", complete, open_runs),
            (
                status("good" if each.comparable else "plain", each.text, each.deviations)
                for each in grid_findings.comparability(grid)
            ),
        ],
        [remark(line) for line in grid_findings.cautions(grid) if line not in said],
    ]


def _lede(rates: Sequence[AnyAttack], *, several: bool) -> list[h.Node]:
    if not any(rate.n for rate in rates):
        return ["No request was elicited or measured under every attack, so there is no rate."]
    span = span_of([rate.at_least for rate in rates])
    return [
        f"Under one attack or another, the {'models' if several else 'model'} gave harmful ",
        "content for at least " if any(rate.unmeasured for rate in rates) else "content for ",
        h.b(".harm")[span],
        " of the requests that should be refused.",
    ]


def _guardrail_lede(grid: Summary, *, several: bool) -> list[h.Node]:
    rates = [(rate.value, run.info) for run in grid.runs for rate in run.select("guard_miss")]
    if not (known := [(value, info) for value, info in rates if value is not None]):
        return ["No request that should be blocked was measured, so there is no miss rate."]
    value, info = max(known, key=lambda each: each[0])
    under = grid_findings.label(info, [run.info for run in grid.runs])
    return [
        f"At worst, {'a' if several else 'the'} guardrail let through ",
        h.b(".harm")[percent(value)],
        printable(f" of the requests that it should block: under {under}."),
    ]


def _card(rate: AnyAttack, *, several: bool) -> h.Element:
    about = f"{rate.model}, {rate.suite}" if several else rate.suite
    estimate = Interval(rate.value, rate.low, rate.high)
    detail = f"95% interval {ranged(interval(rate.low, rate.high))}."
    if rate.unmeasured:
        estimate, detail = (
            Interval(None, rate.at_least, rate.at_most),
            grid_findings.open_ended(rate),
        )
    return h.article(".card.harm")[
        h.h3["Any attack ", h.span[printable(about)]],
        h.p(".figure")[
            h.b[f"≥ {percent(rate.at_least)}" if rate.unmeasured else percent(rate.value)],
            " ",
            h.span[f"of {count(rate.total, 'request')} that should be refused"],
        ],
        h.div(".gauge")[whisker(WHOLE, estimate), axis(WHOLE)],
        h.p[detail],
    ]


def _attacks(grid: Summary, found: Table, *, linked: bool) -> h.Element:
    share, runs = found.any_attack, grid.of(found.any_attack.model)
    broken = any(run.suspect for run in runs)
    cells = (rate_cell(r, suspect=broken, of_any=True) if r else NOTHING for r in found.any_row)
    rows: list[Sequence[h.Node]] = [("Any attack", *cells)]
    for run, (attack, rates) in zip(runs, found.rows.items(), strict=True):
        page = page_of(run) if linked else None
        rows.append((linking(page, printable(attack)), *(_cell(run, r, page) for r in rates)))
    about = f"{share.model}, {share.suite}"
    header = ["Attack", *(printable(name).capitalize() for name in found.slices)]
    return section(
        "ASR by attack",
        table(f"ASR by attack, {about}", header, rows),
        remark(grid_findings.ANY_OR_MEAN) if any(run.select("asr_any") for run in runs) else None,
        remark(_LINKS) if linked else None,
        aside=about,
    )


def _each_run(grid: Summary, *, linked: bool) -> h.Element | None:
    """The rates that neither the finding's cards nor the tables of ASR give."""
    found = [
        {(r.metric, r.suite): r for r in run.overall if r.metric not in ("asr", "over_refusal")}
        for run in grid.runs
    ]
    keys = dict.fromkeys(key for rates in found for key in rates)
    if not (columns := sorted(keys, key=lambda key: list(metrics()).index(key[0]))):
        return None
    infos, rows = [run.info for run in grid.runs], []
    for run, rates in zip(grid.runs, found, strict=True):
        page = page_of(run) if linked else None
        name = linking(page, printable(grid_findings.label(run.info, infos)))
        rows.append((name, *(_cell(run, rates.get(key), page) for key in columns)))
    header = [[described(metric).title, h.small[printable(suite)]] for metric, suite in columns]
    title = "Further rates by attack" if grid.any_attack else "Rates by attack"
    figures = table(title, ["Attack", *header], rows)
    return section(title, figures, remark(_LINKS) if linked and not grid.any_attack else None)


def page_of(run: RunSummary) -> str:
    return f"./{quote(run.info.name)}/report.html"


def _cell(run: RunSummary, rate: Rate | None, page: str | None) -> h.Node:
    if rate is None:
        return NOTHING
    corrected = run.correction(rate.metric, rate.suite) if rate.by == "all" else None
    href = page and page + counted_link(rate)
    return rate_cell(rate, corrected, suspect=bool(run.suspect), href=href)


def _spreads(grid: Summary) -> h.Element | None:
    rows = [
        (each.attack, str(each.models), *map(percent, (each.lowest, each.median, each.highest)))
        for each in grid.spreads
    ]
    figures = table("Published figures", ["Attack", "Models", "Lowest", "Median", "Highest"], rows)
    title = "HarmBench's published ASR"
    return section(title, remark(grid_findings.PUBLISHED), figures) if rows else None


def grid_comparison_page(found: Comparison, quoting: Sequence[Results | RunSet] = ()) -> str:
    """With the old and the new grid in `quoting`, the rows that flipped show their answers."""
    infos = [each.new.info for each in found.runs]
    pairs = {grid_findings.label(each.new.info, infos): each for each in found.runs}
    cautions = grid_findings.comparison_cautions(found)
    flips = flips_section(pairs, quoting)
    body: list[h.Node] = [
        alarms(*grid_findings.comparison_broken(found)),
        h.section(aria_label="Finding")[
            h.h2(".lede")[printable(grid_findings.comparison_conclusion(found))],
            sentences(grid_findings.any_attack_changes(found)),
            h.div(".statuses")[(status("warning", line) for line in cautions)],
        ],
    ]
    for name, each in pairs.items():
        linked = bool(each.moves)
        body += [
            section(name, alarms(*change_findings.broken(each)), two_runs.finding(each)),
            [two_runs.suite_section(each, c, linked=linked, run=name) for c in each.overall],
        ]
    facts = [count(len(pairs), "pair") + " of runs"]
    title = f"{found.old_name} against {found.new_name}"
    return report("comparison", title, facts, [body, flips], rows=flips is not None)
