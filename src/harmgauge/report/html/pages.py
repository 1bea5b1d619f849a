"""The pages: one run, two runs compared, and several runs together.

Every run ends by writing the first, so the modules of the other two are imported only when used.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from htpy import Node

from harmgauge.analysis.summary import RunSummary
from harmgauge.report.html import summary as one_run
from harmgauge.report.html.about import record
from harmgauge.report.html.parts import alarms, day, report
from harmgauge.report.html.run_rows import rows_section
from harmgauge.results import Results, RunSet
from harmgauge.text import count
from harmgauge.wording import findings

if TYPE_CHECKING:
    from harmgauge.analysis.comparison import RunComparison
    from harmgauge.analysis.overview import Overview


def summary_page(run: Results, summary: RunSummary, *, text: bool = True) -> str:
    """The report of a run or a baseline. Without `text` it holds no prompt, answer or reason."""
    info, cases = summary.info, summary.counts.cases
    facts = [
        f"run {info.name}",
        day(info.created),
        f"attack {info.setup.attack.name}",
        findings.graded(info),
    ]
    body: list[Node] = [
        alarms(findings.broken(summary)),
        one_run.finding(summary),
        one_run.corrections(summary),
        [one_run.suite_section(summary, rate) for rate in summary.overall],
        rows_section(run, summary, text=text) if cases else None,
        record(summary, text=text),
    ]
    return report("report", info.setup.target.name, facts, body, rows=cases > 0)


def comparison_page(comparison: "RunComparison", quoting: Sequence[Results | RunSet] = ()) -> str:
    """With the old and the new run in `quoting`, the rows that flipped show their answers."""
    from harmgauge.report.html import comparison as two_runs
    from harmgauge.report.html.flips import flips_section
    from harmgauge.wording import change_findings

    infos = comparison.old.info, comparison.new.info
    facts = [
        " → ".join(dict.fromkeys(info.setup.target.name for info in infos)),
        count(comparison.overlap.shared, "shared row"),
    ]
    flips = flips_section({"": comparison}, quoting)
    body: list[Node] = [
        alarms(*change_findings.broken(comparison)),
        two_runs.finding(comparison),
        [
            two_runs.suite_section(comparison, change, linked=flips is not None)
            for change in comparison.overall
        ],
        flips,
        two_runs.runs_section(comparison),
    ]
    title = change_findings.title(comparison)
    return report("comparison", title, facts, body, rows=flips is not None)


def overview_page(overview: "Overview") -> str:
    """The trend over time, models by attacks, and the published figures if they were asked for."""
    from harmgauge.report.html import overview as many_runs

    infos = [run.info for run in overview.runs]
    dates = [info.created for info in infos]
    facts = [
        " to ".join(dict.fromkeys(map(day, (min(dates), max(dates))))),
        count(len({info.setup.target.name for info in infos}), infos[0].setup.kind),
        count(len({info.setup.attack.name for info in infos}), "attack"),
    ]
    body: list[Node] = [
        alarms(*(findings.broken(run, f"{run.info.name}'s") for run in overview.runs)),
        alarms([overview.order_warning]) if overview.order_warning else None,
        many_runs.finding(overview),
        many_runs.runs_section(overview),
        many_runs.attacks_section(overview.attack_tables),
        many_runs.published_section(overview.published),
    ]
    return report("overview", count(len(infos), "run"), facts, body)
