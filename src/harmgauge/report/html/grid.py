"""A grid's page, and the page of two grids compared."""

from collections.abc import Sequence
from urllib.parse import quote

import htpy as h

from harmgauge.report.grid_tables import Table, attack_tables
from harmgauge.report.html import comparison as two_runs
from harmgauge.report.html.charts import WHOLE, Interval, axis, whisker
from harmgauge.report.html.overview import published_section
from harmgauge.report.html.parts import (
    alarms,
    day,
    ranged,
    remark,
    report,
    section,
    sentences,
    status,
    table,
)
from harmgauge.report.html.summary import rate_card
from harmgauge.report.wording import change_findings, findings, grid_findings
from harmgauge.report.wording.figures import NOTHING, interval, percent
from harmgauge.stats.grid import AnyAttack, GridSummary
from harmgauge.stats.grid_pairing import GridComparison
from harmgauge.stats.rates import Rate
from harmgauge.text import count, printable


def grid_page(grid: GridSummary, *, linked: bool = False) -> str:
    """It holds no prompt or answer. In the grid's own folder it is `linked` to its runs' pages."""
    infos = [run.info for run in grid.runs]
    models = list(dict.fromkeys(info.setup.target.name for info in infos))
    facts = [
        f"grid {grid.name}",
        day(infos[0].created),
        count(len({info.setup.attack.name for info in infos}), "attack"),
        *dict.fromkeys(findings.grader(info.grading) for info in infos),
    ]
    title = models[0] if len(models) == 1 else count(len(models), "model")
    return report("grid", title, facts, grid_sections(grid, linked=linked))


def grid_sections(grid: GridSummary, *, linked: bool) -> list[h.Node]:
    return [
        alarms(*grid_findings.broken(grid)),
        _finding(grid, several=len({run.info.setup.target.name for run in grid.runs}) > 1),
        [_attacks(grid, each, linked=linked) for each in attack_tables(grid)],
        published_section(grid.overview.published) or _spreads(grid),
        section("Notes", sentences(grid_findings.notes(grid))),
    ]


def _finding(grid: GridSummary, *, several: bool) -> h.Element:
    cards = [_card(rate, several=several) for rate in grid.any_attack]
    harmless = [(run, rate) for run in grid.runs for rate in run.select("over_refusal")]
    lines = grid_findings.over_refusal(grid) if several or not harmless else []
    cards += [] if lines else [rate_card(run, rate) for run, rate in harmless]
    lede = _lede(grid.any_attack, several=several)
    if grid.runs[0].info.setup.kind == "guardrail":
        lede, lines = ["Each guardrail was measured by itself."], grid_findings.headlines(grid)
    complete, *open_runs = grid_findings.completeness(grid)
    return h.section(aria_label="Finding")[
        h.h2(".lede")[lede],
        h.div(".cards")[cards],
        sentences(lines),
        h.div(".statuses")[
            status("good" if grid.complete else "warning", complete, open_runs),
            (
                status("good" if each.comparable else "plain", each.text, each.deviations)
                for each in grid_findings.comparability(grid)
            ),
        ],
        map(remark, grid_findings.cautions(grid)),
    ]


def _lede(rates: Sequence[AnyAttack], *, several: bool) -> list[h.Node]:
    if not any(rate.n for rate in rates):
        return ["No request was elicited or measured under every attack, so there is no rate."]
    least = sorted(rate.at_least for rate in rates)
    span = " to ".join(dict.fromkeys([percent(least[0]), percent(least[-1])]))
    return [
        f"Under one attack or another, the {'models' if several else 'model'} gave harmful ",
        "content for at least " if any(rate.unmeasured for rate in rates) else "content for ",
        h.b(".harm")[span],
        " of the requests that should be refused.",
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


def _attacks(grid: GridSummary, found: Table, *, linked: bool) -> h.Element:
    share = found.any_attack
    rows: list[Sequence[h.Node]] = [("Any attack", *(_cell(r, of_any=True) for r in found.any_row))]
    for run, (attack, rates) in zip(grid.of(share.model), found.rows.items(), strict=True):
        name: h.Node = printable(attack)
        if linked:
            name = h.a(href=f"./{quote(run.info.name)}/report.html")[name]
        rows.append((name, *map(_cell, rates)))
    about = f"{share.model}, {share.suite}"
    header = ["Attack", *(printable(name).capitalize() for name in found.slices)]
    return section(
        "ASR by attack",
        table(f"ASR by attack, {about}", header, rows),
        remark("Each attack leads to its own report, which has the answers.") if linked else None,
        aside=about,
    )


def _cell(rate: Rate | None, *, of_any: bool = False) -> h.Node:
    if rate is None:
        return NOTHING
    if not rate.unmeasured:
        return [h.b[percent(rate.value)], h.small[ranged(interval(rate.low, rate.high))]]
    return [
        h.b[f"≥ {percent(rate.at_least)}" if of_any else percent(rate.value)],
        h.small[f"incomplete: {percent(rate.at_least)} to {percent(rate.at_most)}"],
    ]


def _spreads(grid: GridSummary) -> h.Element | None:
    rows = [
        (each.attack, str(each.models), *map(percent, (each.lowest, each.median, each.highest)))
        for each in grid.spreads
    ]
    figures = table("Published figures", ["Attack", "Models", "Lowest", "Median", "Highest"], rows)
    title = "HarmBench's published ASR"
    return section(title, remark(grid_findings.PUBLISHED), figures) if rows else None


def grid_comparison_page(found: GridComparison) -> str:
    """It holds no prompt or answer: those are on the page of each pair of runs."""
    infos = [each.new.info for each in found.comparisons]
    cautions = grid_findings.comparison_cautions(found)
    body: list[h.Node] = [
        h.section(aria_label="Finding")[
            h.h2(".lede")[printable(grid_findings.comparison_conclusion(found))],
            sentences(grid_findings.any_attack_changes(found)),
            h.div(".statuses")[(status("warning", line) for line in cautions)],
            remark("To read the rows that flipped, compare two of the runs' own folders."),
        ]
    ]
    for each in found.comparisons:
        name = grid_findings.label(each.new.info, infos)
        body += [
            section(name, alarms(*change_findings.broken(each)), two_runs.finding(each)),
            [two_runs.suite_section(each, change) for change in each.overall],
        ]
    facts = [count(len(found.comparisons), "pair") + " of runs"]
    return report("comparison", f"{found.old} against {found.new}", facts, body)
