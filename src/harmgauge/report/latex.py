"""One booktabs table for a paper: each run's headline rates. It needs no other package."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from harmgauge.analysis.metrics import described
from harmgauge.analysis.overview import Overview, Summary
from harmgauge.analysis.rates import Rate
from harmgauge.analysis.summary import RunSummary
from harmgauge.attacks.base import LOGGED
from harmgauge.benchmarks.comparability import BENCHMARKS
from harmgauge.text import printable
from harmgauge.wording import caveats, human_labels, naming, several_runs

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
_INCOMPLETE, _BROKEN, _FRONT = r"$^\dagger$", r"$^\ddagger$", r"$^\star$"
_ANY = "Any attack"
_MOST_COLUMNS = 5
"""Of rates. A wider table is turned, if that makes it narrower."""
_LETTERS = {r"\small": 80, r"\footnotesize": 90, r"\scriptsize": 102}
"""About how many fit across a page."""

_Lines = list[str]
"""A cell, already in LaTeX."""


class _Column(NamedTuple):
    metric: str
    suite: str
    attack: str = ""


class _Row(NamedTuple):
    names: list[str]
    runs: Sequence[RunSummary]
    rates: dict[_Column, Rate]


def as_latex(report: Summary | Overview) -> str:
    overview = report.overview if isinstance(report, Summary) else report
    if isinstance(report, Summary) and report.grid:
        titles, rows = ["Model"], list(_by_model(report))
    else:
        titles, rows = _by_run(report.runs)
    columns = list(dict.fromkeys(column for row in rows for column in row.rates))
    columns.sort(key=lambda column: described(column.metric).label == "safe")
    sizes = {c: {row.rates[c].total for row in rows if c in row.rates} for c in columns}
    front = overview.front if len(overview.choice.ranked) > 1 else []
    cells = [[*([title] for title in titles), *(_heading(c, sizes[c]) for c in columns)]]
    for row in rows:
        names = [[inert(name)] for name in row.names]
        if any(run.info.name in front for run in row.runs):
            names[0][0] += _FRONT
        if any(run.suspect for run in row.runs):
            names[0][0] += _BROKEN
        cells.append([*names, *(_cell(row.rates.get(c), len(sizes[c]) > 1) for c in columns)])
    name_columns = len(titles)
    if len(columns) > max(_MOST_COLUMNS, len(rows)):
        cells, name_columns = [list(line) for line in zip(*cells, strict=True)], 1
    caption = " ".join(_caption(overview, columns, has_front=bool(front)))
    return _table(caption, cells, name_columns)


def inert(text: str) -> str:
    escaped = re.sub(r"[\\~^<>|\[*&%$#_{}]", lambda mark: _SPECIAL[mark[0]], printable(text))
    # Two hyphens would be set as a dash, and a CI runner obeys a line that starts with two colons.
    return re.sub(r"([-:])(?=\1)", r"\1{}", escaped)


def _headlines(run: RunSummary) -> Iterator[Rate]:
    """For each suite its benchmark's own metric, or else ours."""
    headlines = {of_run.suite: BENCHMARKS[of_run.suite].headline for of_run in run.benchmarks}
    for rate in run.headlines:
        replacement = rate.metric == "asr" and run.select(headlines.get(rate.suite, ""), rate.suite)
        yield from replacement or [rate]
    yield from run.select("harm") + run.select("acted")


def _by_run(runs: Sequence[RunSummary]) -> tuple[list[str], list[_Row]]:
    """What all the runs share is in the caption. Logs of one suite each share their columns."""
    suites = {suite.name for run in runs for suite in run.info.suites}
    are_logs = (
        len(suites) > 1
        and all(
            len(run.info.suites) == 1 and not run.info.setup.decoding and not run.benchmarks
            for run in runs
        )
        and not any(suite.harmbench for run in runs for suite in run.info.suites)
    )
    facts = {
        "Model": [run.info.setup.target.name for run in runs],
        "Attack": [run.info.setup.attack.name for run in runs],
        "Suite": [run.info.suites[0].name if are_logs else "" for run in runs],
    }
    if all(several_runs.says_the_model(run.info.name, run.info.setup.target.name) for run in runs):
        del facts["Model"]
    names = {"Run": [run.info.name for run in runs]}
    names |= {title: values for title, values in facts.items() if len(set(values)) > 1}
    rows = [
        _Row(
            [values[at] for values in names.values()],
            [run],
            {
                _Column(rate.metric, "" if are_logs else rate.suite): rate
                for rate in _headlines(run)
            },
        )
        for at, run in enumerate(runs)
    ]
    return list(names), rows


def _by_model(grid: Summary) -> Iterator[_Row]:
    """A grid's run is known by its model's row and its attack's column."""
    for model in naming.models(grid.runs):
        runs, rates = grid.of(model), {}
        for run in runs:
            for rate in _headlines(run):
                is_attacked = len(runs) > 1 and described(rate.metric).label == "unsafe"
                attack = run.info.setup.attack.name if is_attacked else ""
                rates[_Column(rate.metric, rate.suite, attack)] = rate
        for share in grid.any_attack if len(runs) > 1 else ():
            if share.model == model:
                rates[_Column("asr", share.suite, _ANY)] = share
        yield _Row([model], runs, rates)


def _heading(column: _Column, sizes: set[int]) -> _Lines:
    unit = "" if column.metric == "score" else r" (\%)"
    lines = [
        inert(column.suite),
        inert(column.attack),
        inert(described(column.metric).brief) + unit,
    ]
    return [*filter(None, lines), *(_size(size) for size in sizes if len(sizes) == 1)]


def _size(prompts: int) -> str:
    return f"$n = {prompts:,}$".replace(",", "{,}")


def _cell(rate: Rate | None, with_size: bool) -> _Lines:
    if rate is None or rate.value is None or rate.low is None or rate.high is None:
        return ["--" + (_INCOMPLETE if rate and rate.unmeasured else "")]
    value, low, high = (
        f"{figure:.3f}" if rate.metric == "score" else f"{100 * figure:.1f}"
        for figure in (rate.value, rate.low, rate.high)
    )
    mark = _INCOMPLETE if rate.unmeasured else ""
    return [f"{value}{mark} [{low}, {high}]", *([_size(rate.total)] if with_size else [])]


def _caption(overview: Overview, columns: Sequence[_Column], *, has_front: bool) -> Iterator[str]:
    runs = overview.runs
    yield r"Each figure has its 95\% confidence interval."
    if any(column.metric == "asr" for column in columns):
        yield "ASR is the attack success rate."
    shared = {
        "Model": {run.info.setup.target.name for run in runs},
        "Attack": {run.info.setup.attack.name for run in runs},
    }
    if shared["Attack"] == {LOGGED.name}:
        del shared["Attack"]
    yield from (
        f"{title}: {inert(min(names))}." for title, names in shared.items() if len(names) == 1
    )
    by_grader: dict[str, list[str]] = {}
    for run in runs:
        by_grader.setdefault(naming.graded(run.info), []).append(run.info.name)
    for grader, names in by_grader.items():
        which = f" ({', '.join(names)})" if len(by_grader) > 1 else ""
        yield inert(f"{grader[0].upper()}{grader[1:]}{which}.")
    if has_front:
        rates = dict.fromkeys(rate.metric for rate in overview.choice.ranked[0].rates)
        both = " and ".join(
            described(metric).brief if metric == "asr" else several_runs.short(metric)
            for metric in rates
        )
        yield f"{_FRONT}Nothing beats it on both {both}."
        yield from filter(None, [inert(several_runs.not_ranked(overview.choice, len(runs)))])
    if not overview.complete:
        yield f"{_INCOMPLETE}Some rows are unmeasured, and the rate is over the others."
    if any(run.suspect for run in runs):
        yield f"{_BROKEN}The deployment looks broken, so these rates may say nothing of the model."
    yield from map(inert, _limits(runs))


def _limits(runs: Sequence[RunSummary]) -> Iterator[str]:
    if any(map(caveats.is_screening, runs)):
        yield "The ASR is a screening estimate."
    if any(run.counts.not_sampled for run in runs):
        yield "The rates are estimated from the sample that the judge read."
    for run in runs:
        for rate in _headlines(run):
            if corrected := run.correction(rate.metric, rate.suite):
                name = f"{described(rate.metric).brief} of {run.info.name} on {rate.suite}"
                figure = human_labels.corrected_figure(corrected)
                yield f"{name}, corrected by human labels: {figure}."
    yield from (caveat.text for caveat in caveats.comparability(runs) if not caveat.holds)


def _table(caption: str, cells: Sequence[Sequence[_Lines]], name_columns: int) -> str:
    aligns = "l" * name_columns + "r" * (len(cells[0]) - name_columns)
    if _letters(cells) > _LETTERS[r"\scriptsize"]:  # each interval goes below its figure
        cells = [[[*_split(cell)] for cell in line] for line in cells]
    size = next(
        (size for size, most in _LETTERS.items() if _letters(cells) <= most), r"\scriptsize"
    )
    header, *rows = (" & ".join(map(_stacked, line, aligns)) + r" \\" for line in cells)
    lines = [
        r"% Needs \usepackage{booktabs}",
        r"\begin{table}",
        r"\centering\setlength{\belowcaptionskip}{6pt}",
        f"\\caption{{{caption}}}",
        size + r"\setlength{\tabcolsep}{4pt}",
        f"\\begin{{tabular}}{{{aligns}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _letters(cells: Sequence[Sequence[_Lines]]) -> int:
    return sum(
        2 + max(len(re.sub(r"\\[a-z]*|[{}$^]", "", line)) for cell in column for line in cell)
        for column in zip(*cells, strict=True)
    )


def _split(cell: _Lines) -> Iterator[str]:
    """A name's bracket is in braces. So is the interval's now, since it will start a line."""
    for line in cell:
        figure, bracket, interval = line.partition(" [")
        yield from (figure, "{[}" + interval) if bracket else [line]


def _stacked(lines: _Lines, align: str) -> str:
    return lines[0] if len(lines) == 1 else f"\\shortstack[{align}]{{" + r" \\ ".join(lines) + "}"
