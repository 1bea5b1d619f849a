"""Rates and the table of models by attacks, as booktabs tables for a paper."""

import re
from collections.abc import Iterator, Sequence

from harmgauge.analysis.any_attack import AnyAttack
from harmgauge.analysis.metrics import described
from harmgauge.analysis.overview import AttackTable, Overview
from harmgauge.analysis.rates import Rate
from harmgauge.analysis.summary import RunSummary
from harmgauge.text import printable
from harmgauge.wording import caveats, findings

_SPECIAL = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After the \\ that ends a row, these would be read as its argument.
    "[": "{[}",
    "*": "{*}",
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
}
_OPEN = r"$\dagger$: some rows are unmeasured, and the rate is over the others."


def as_latex(overview: Overview, any_attack: Sequence[AnyAttack] = ()) -> str:
    tables = []
    for table in overview.attack_tables:
        union = {
            share.model: rate
            for share in any_attack
            for rate in (share, *share.functional)
            if (rate.suite, rate.slice) == (table.suite, table.slice)
        }
        if len(table.models) * len(table.attacks) > 1:
            tables.append(_attacks(table, union, overview.runs))
    tables += map(_rates, overview.runs)
    return "% Needs \\usepackage{booktabs}\n" + "\n".join(tables)


def inert(text: str) -> str:
    return re.sub(r"[\\~^<>|\[*&%$#_{}]", lambda mark: _SPECIAL[mark[0]], printable(text))


def _rates(summary: RunSummary) -> str:
    order = list(dict.fromkeys((rate.suite, rate.metric) for rate in summary.rates))
    stated = {(rate.metric, rate.suite) for rate in summary.overall}
    rows = [
        [
            *(inert(rate.suite), inert(_name(rate.metric))),
            inert(rate.slice if rate.by in ("all", "fiction") else f"{rate.by}: {rate.slice}"),
            *(f"{rate.n:,}", _cell(rate)),
        ]
        for rate in sorted(summary.rates, key=lambda rate: order.index((rate.suite, rate.metric)))
        if (rate.metric, rate.suite) in stated
        or (rate.by == "all" and described(rate.metric).role == "stance" and rate.n)
    ]
    header = ["Suite", "Metric", "Slice", "$n$", r"Rate, \% [95\% CI]"]
    return _table(inert(findings.subject(summary.info)), [summary], "lllrr", header, rows)


def _name(name: str) -> str:
    metric = described(name)
    return metric.brief if metric.role in ("lead", "stance") else metric.title


def _attacks(table: AttackTable, union: dict[str, Rate], runs: Sequence[RunSummary]) -> str:
    header = ["Model", *map(inert, table.attacks), *(["Any attack"] if union else [])]
    rows = []
    for model, points in zip(table.models, table.cells, strict=True):
        rates = [point.rate if point else None for point in points]
        if union:
            rates.append(union.get(model))
        rows.append([inert(model), *map(_cell, rates)])
    caption = inert(f"ASR in % with its 95% interval: {table.suite}, {table.slice}.")
    return _table(caption, runs, "l" + "r" * (len(header) - 1), header, rows)


def _cell(rate: Rate | None) -> str:
    if rate is None or rate.value is None or rate.low is None or rate.high is None:
        return "--"
    mark = r"$^\dagger$" if rate.unmeasured else ""
    return f"{100 * rate.value:.1f}{mark} [{100 * rate.low:.1f}, {100 * rate.high:.1f}]"


def _table(
    caption: str, runs: Sequence[RunSummary], columns: str, header: list[str], rows: list[list[str]]
) -> str:
    lines = [
        r"\begin{table}",
        r"\centering",
        f"\\caption{{{' '.join([caption, *_warnings(runs)])}}}",
        f"\\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        " & ".join(header) + r" \\",
        r"\midrule",
        *(" & ".join(row) + r" \\" for row in rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _warnings(runs: Sequence[RunSummary]) -> Iterator[str]:
    for run in runs:
        yield from (inert(warning.text) for warning in caveats.broken(run, f"{run.info.name}'s"))
    if not all(run.complete for run in runs):
        yield _OPEN
    if any(map(caveats.is_screening, runs)):
        yield "The ASR is a screening estimate."
    if any(not run.comparable and any(s.harmbench for s in run.info.suites) for run in runs):
        yield "Not comparable with HarmBench's published figures."
