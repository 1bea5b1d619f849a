"""Two runs compared, laid out as a page."""

from collections.abc import Iterator, Sequence

import htpy as h

from harmgauge.report.html.charts import Interval, Scale, axis, whisker
from harmgauge.report.html.parts import day, remark, section, sentences, status, table
from harmgauge.report.html.rows import MOST_ROWS, Entry, full_entry, rows_table
from harmgauge.report.html.summary import group_heading
from harmgauge.report.slices import grouped
from harmgauge.report.wording import change_findings, findings
from harmgauge.report.wording.figures import p_value, percent, points, points_interval
from harmgauge.results import CaseId, Results
from harmgauge.stats.changes import Change
from harmgauge.stats.comparison import Comparison
from harmgauge.stats.metrics import described
from harmgauge.stats.pairing import Flip
from harmgauge.store.reader import Run
from harmgauge.text import count, printable

_TONES = {"worse": "harm", "better": "good", "changed": "warning"}


def finding(comparison: Comparison) -> h.Element:
    headlines = comparison.overall
    scale = _scale(headlines)
    apart = change_findings.changes(comparison)[len(headlines) :]
    cautions = change_findings.cautions(comparison)
    return h.section(aria_label="Finding")[
        h.h2(".lede")[change_findings.conclusion(comparison)],
        h.div(".cards")[(_card(change, scale, comparison.same_run) for change in headlines)],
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


def _card(change: Change, scale: Scale, graders: bool) -> h.Element:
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
    ]


def suite_section(comparison: Comparison, overall: Change) -> h.Element:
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
        h.tbody[group_heading(by, 7), (_line(each, scale, comparison.same_run) for each in changes)]
        for by, changes in groups.items()
    )
    return section(
        f"{described(overall.metric).title}, slice by slice",
        h.table(".figures.forest.changes")[h.thead[head], bodies],
        remark(cut),
        aside=overall.suite,
    )


def _line(change: Change, scale: Scale, graders: bool) -> h.Element:
    name, metric = (
        "All" if change.by == "all" else printable(change.slice),
        described(change.metric),
    )
    word = change_findings.finding(change, graders=graders)
    return h.tr(class_=_tone(change, graders))[
        h.th(".name", scope="row")[
            metric.brief if metric.role == "stance" else name,
            [" ", h.em[word]] if change.finding in _TONES else None,
        ],
        h.td(".n")[f"{change.n:,}"],
        h.td(".rates")[f"{percent(change.old)} → {percent(change.new)}"],
        h.td(".value")[points(change.difference)],
        h.td(".range")[points_interval(change.low, change.high)],
        h.td(".plot")[whisker(scale, _estimate(change))],
        h.td(".p")[p_value(change.p_adjusted if change.n else None)],
    ]


def flips_section(comparison: Comparison, runs: Sequence[Results]) -> h.Element | None:
    """`runs` are the old and the new run, to quote their answers from, or empty."""
    total = len(comparison.flips) + comparison.flips_left_out
    if not total:
        return None
    flips = comparison.flips[:MOST_ROWS]
    entries = [_entry(flip) for flip in flips]
    for side, run in zip(("Old", "New"), runs, strict=False):
        if isinstance(run, Run):
            texts = _texts(run, flips, comparison)
            for flip, entry, found in zip(flips, entries, texts, strict=True):
                # Where only some of a behaviour's cases flipped, its first need not be one.
                if found and {flip.old, flip.new} == {0, 1}:
                    _quote(entry, found, side, same_answer=comparison.same_run)
    kinds = {"worse": "Worse", "better": "Better"}
    if comparison.same_run:
        kinds = {"worse": "New is stricter", "better": "Old is stricter"}
    left_out = [f"This page holds {len(flips):,} of the {total:,} rows that flipped."]
    return rows_table(
        "Rows that the gradings dispute" if comparison.same_run else "Rows that flipped",
        entries,
        kinds,
        left_out if total > len(flips) else [],
    )


def _entry(flip: Flip) -> Entry:
    old, new = change_findings.verdicts(flip)
    suite, id, category = map(printable, (flip.suite, flip.id, flip.category))
    kind = "worse" if flip.worse else "better"
    return Entry(kind, suite, id, category, f"Now {new}", [f"was {old}"])


def _texts(run: Run, flips: Sequence[Flip], comparison: Comparison) -> Iterator[Entry | None]:
    """Each flip's first case in one run, whose suite may go by another name there."""
    own = [suite.name for suite in run.info.suites]
    renamed = [name for name in own if name not in {s.name for s in comparison.new.info.suites}]
    other = renamed[0] if len(renamed) == 1 else ""
    wanted = [CaseId(flip.suite if flip.suite in own else other, flip.id, 0) for flip in flips]
    found = {(row.result.suite, row.result.id): full_entry(row) for row in run.rows(wanted)}
    return (found.get(case[:2]) for case in wanted)


def _quote(entry: Entry, source: Entry, side: str, *, same_answer: bool) -> None:
    for heading, text in source.texts.items():
        shared = heading in ("Prompt", "Context") or (same_answer and heading != "Reason")
        name = heading if shared else f"{side} {heading.lower()}"
        entry.texts[name] = text
        if heading in source.cut:
            entry.cut[name] = source.cut[heading]


def runs_section(comparison: Comparison) -> h.Element:
    rows = [
        (
            side,
            [printable(summary.info.name), h.small[day(summary.info.created)]],
            printable(findings.subject(summary.info)),
            f"{summary.counts.measured:,} of {summary.counts.cases:,}",
        )
        for side, summary in (("Old", comparison.old), ("New", comparison.new))
    ]
    return section(
        "What was compared",
        table("The two runs", ("Side", "Run", "Set-up", "Measured"), rows, names=3),
    )
