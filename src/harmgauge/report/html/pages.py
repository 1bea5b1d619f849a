"""The pages: one run, two runs compared, and several runs together."""

from harmgauge.report import findings
from harmgauge.report.html.parts import day, report
from harmgauge.report.html.rows import rows_section
from harmgauge.report.html.summary import corrections, finding, record, suite_section
from harmgauge.results import Results
from harmgauge.stats.summary import Summary


def summary_page(run: Results, summary: Summary, *, text: bool = True) -> str:
    """The report of a run or a baseline. Without `text` it holds no prompt, answer or reason."""
    info, cases = summary.info, summary.counts.cases
    facts = [
        f"run {info.name}",
        day(info.created),
        f"attack {info.setup.attack.name}",
        findings.grader(info.grading),
    ]
    body = [
        finding(summary),
        corrections(summary),
        [suite_section(summary, rate) for rate in summary.headlines],
        rows_section(run, cases, text=text) if cases else None,
        record(summary, text=text),
    ]
    return report("report", info.setup.target.name, facts, body, rows=cases > 0)
