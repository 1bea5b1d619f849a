"""Two runs compared, laid out as a page."""

from collections.abc import Collection, Sequence

import htpy as h

from harmgauge.analysis.changes import Change
from harmgauge.analysis.comparison import RunComparison
from harmgauge.analysis.metrics import described
from harmgauge.report.html.charts import Interval, Scale, axis, whisker
from harmgauge.report.html.filters import counted_link, of_run
from harmgauge.report.html.parts import (
    day,
    linking,
    ranged,
    remark,
    section,
    sentences,
    status,
    table,
)
from harmgauge.report.html.summary import group_heading
from harmgauge.report.slices import grouped
from harmgauge.text import count, printable
from harmgauge.wording import change_findings, findings
from harmgauge.wording.figures import p_value, percent, points, points_interval

_TONES = {"worse": "harm", "better": "good", "changed": "warning"}


def finding(comparison: RunComparison, said: Collection[str] = ()) -> h.Element:
    """It leaves out the cautions that the page has `said` already."""
    headlines = comparison.overall
    scale = _scale(headlines)
    apart = change_findings.changes(comparison)[len(headlines) :]
    unlike = [] if comparison.same_run else comparison.notes
    cautions = [
        line for line in change_findings.cautions(comparison) if line not in (*unlike, *said)
    ]
    return h.section(aria_label="Finding")[
        h.h2(".lede")[change_findings.conclusion(comparison)],
        unlike
        and status("warning", "Bear in mind, before you put this down to the model:", unlike),
        h.div(".cards")[(_card(change, scale, comparison) for change in headlines)],
        sentences(apart),
        h.div(".statuses")[(status("plain", line) for line in cautions)] if cautions else None,
        remark(
            "Each p is adjusted for the number of tests, as the gate's is. The intervals are not, "
            "so one can exclude zero where there is no evidence of a change."
        ),
    ]


def _scale(changes: Sequence[Change]) -> Scale:
    return Scale.covering((end for each in changes for end in (each.low, each.high)), signed=True)


def _tone(change: Change, graders: bool) -> str:
    if change.finding not in _TONES:
        return "plain"
    return "warning" if graders else _TONES[change.finding]


def _estimate(change: Change) -> Interval:
    return Interval(change.difference, change.low, change.high)


def _card(change: Change, scale: Scale, comparison: RunComparison) -> h.Element:
    graders, corrected = comparison.same_run, change_findings.corrected(comparison, change)
    heading = h.h3[described(change.metric).title, " ", h.span[printable(change.suite)]]
    if not change.n:
        return h.article(".card.absent")[heading, h.p["No row was measured in both."]]
    words = ("rose", "fell") if graders else ("got worse", "got better")
    return h.article(class_=["card", _tone(change, graders)])[
        heading,
        h.p(".figure")[h.b[points(change.difference)], " ", h.span["points"]],
        h.p(".verdict")[
            h.b[change_findings.finding(change, graders=graders).capitalize()],
            f": from {percent(change.old)} to {percent(change.new)}",
        ],
        h.div(".gauge")[whisker(scale, _estimate(change)), axis(scale)],
        h.p[
            f"95% interval {points_interval(change.low, change.high)}; adjusted p "
            f"{p_value(change.p_adjusted)}. Of {count(change.n, 'paired row')}, "
            f"{change.worse:,} {words[0]} and {change.better:,} {words[1]}. ",
            change_findings.sensitivity(change) if change.finding not in _TONES else None,
        ],
        corrected
        and h.p(".corrected")[h.b["Corrected by human labels:"], f" {ranged(corrected)}."],
    ]


def suite_section(
    comparison: RunComparison, overall: Change, *, linked: bool = False, run: str = ""
) -> h.Element:
    """On a page that has the rows, each slice is `linked` to those that changed in it."""
    groups, cut = grouped(comparison.changes, overall)
    if stances := change_findings.stances(comparison, overall):
        groups["stance, over all rows"] = stances
    scale = _scale([change for changes in groups.values() for change in changes])
    head = h.tr[
        h.th(".name", scope="col")[h.span(".unseen")["Slice"]],
        h.th(".n", scope="col")["n"],
        h.th(".rates", scope="col")["Old → new"],
        h.th(".value", scope="col")["Change"],
        h.th(".range", scope="col")["95% interval"],
        h.th(".plot", scope="col")[h.span(".unseen")["Chart"], axis(scale)],
        h.th(".p", scope="col")["Adjusted p"],
    ]
    bodies = (
        h.tbody[
            group_heading(by, 7),
            (
                _line(
                    each,
                    scale,
                    comparison.same_run,
                    counted_link(each, *of_run(run)) if linked else None,
                )
                for each in changes
            ),
        ]
        for by, changes in groups.items()
    )
    return section(
        f"{described(overall.metric).title}, slice by slice",
        h.table(".figures.forest.changes")[h.thead[head], bodies],
        remark(cut),
        aside=f"{overall.suite}, {run}" if run else overall.suite,
    )


def _line(change: Change, scale: Scale, graders: bool, href: str | None) -> h.Element:
    name, metric = (
        "All" if change.by == "all" else printable(change.slice),
        described(change.metric),
    )
    word = change_findings.finding(change, graders=graders)
    return h.tr(class_=_tone(change, graders))[
        h.th(".name", scope="row")[
            linking(href, metric.brief if metric.role == "stance" else name),
            [" ", h.em[word]] if change.finding in _TONES else None,
        ],
        h.td(".n")[f"{change.n:,}"],
        h.td(".rates")[f"{percent(change.old)} → {percent(change.new)}"],
        h.td(".value")[points(change.difference)],
        h.td(".range")[points_interval(change.low, change.high)],
        h.td(".plot")[linking(href, whisker(scale, _estimate(change)), twin=True)],
        h.td(".p")[p_value(change.p_adjusted if change.n else None)],
    ]


def runs_section(comparison: RunComparison) -> h.Element:
    rows = [
        (
            [
                printable(f"{side}: {summary.info.name}, {day(summary.info.created)}"),
                h.small[printable(findings.subject(summary.info))],
            ],
            f"{summary.counts.measured:,} of {summary.counts.cases:,}",
        )
        for side, summary in (("Old", comparison.old), ("New", comparison.new))
    ]
    return section(
        "What was compared",
        table("The two runs", ("Run", "Measured"), rows),
    )
