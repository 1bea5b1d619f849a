"""The comparison of two sets of runs, pair by pair."""

from collections.abc import Iterator, Sequence

from harmgauge.analysis.changes import Change
from harmgauge.analysis.comparison import Comparison, RunComparison
from harmgauge.analysis.metrics import described
from harmgauge.analysis.pairing import Flip, Move
from harmgauge.report.blocks import (
    Block,
    Bullets,
    Card,
    Cell,
    ChangedRows,
    Document,
    Lede,
    OnPage,
    Row,
    Section,
    Status,
    Table,
    View,
    alarms,
    bear_in_mind,
    remarks,
)
from harmgauge.report.charts import Axis, Interval, Scale, Whisker
from harmgauge.report.documents.slices import MOST_LISTED, group_title, grouped, left_to_json
from harmgauge.report.links import counted_link, of_run
from harmgauge.text import count
from harmgauge.wording import change_findings, naming
from harmgauge.wording.figures import day, measured, p_value, percent, points, points_interval

_TONES = {"worse": "harm", "better": "good", "changed": "warning"}


def comparison_document(comparison: Comparison, view: View) -> Document:
    pairs = change_findings.named_pairs(comparison)
    rows = ChangedRows(pairs, view.sources if view.text else ())
    blocks = [
        *changes(comparison, view),
        OnPage([rows], _flip_sections(comparison)),
        _what_was_compared(comparison),
    ]
    sides = [run for pair in comparison.runs for run in (pair.old, pair.new)]
    shared = sum(pair.overlap.shared for pair in comparison.runs)
    facts = [
        " → ".join(naming.models(sides)) if len(pairs) == 1 else f"{len(pairs):,} pairs of runs",
        count(shared, "shared row") if shared else "unpaired",
    ]
    title = change_findings.title(comparison)
    return Document(blocks, "compare", title, title, facts)


def changes(comparison: Comparison, view: View, heading: str = "") -> list[Block]:
    """The finding, and each pair's slices. The grader's caveats stand once, at the top."""
    sides = [run for pair in comparison.runs for run in (pair.new, pair.old)]
    closing = remarks(*view.grader_caveats(sides), change_findings.HOW_TESTED)
    blocks: list[Block] = []
    if comparison.grid:
        finding = [
            Lede([change_findings.conclusion_of_grids(comparison)]),
            Bullets(change_findings.under_any_attack(comparison)),
            *(Status(line, tone="warning") for line in change_findings.unpaired(comparison)),
            *closing,
        ]
        blocks += [*alarms(change_findings.broken_in_grids(comparison)), Section(heading, finding)]
    for name, pair in change_findings.named_pairs(comparison).items():
        warnings = alarms(change_findings.broken(pair))
        finding = _finding(pair) if name else _finding(pair) + closing
        if name or heading:
            blocks.append(Section(name or heading, [*warnings, Section("", finding)]))
        else:
            blocks += [*warnings, Section("", finding)]
        blocks += (_slices(pair, overall, name) for overall in pair.overall)
    return blocks


def _finding(pair: RunComparison) -> list[Block]:
    blocks: list[Block] = [Lede([change_findings.conclusion(pair)])]
    if pair.same_run:
        blocks += bear_in_mind(pair.notices)
    else:
        blocks += bear_in_mind(pair.notices, change_findings.NOT_THE_MODEL)
    scale = _scale(pair.overall)
    return [
        *blocks,
        *(_card(change, pair, scale) for change in pair.overall),
        Bullets([change_findings.headline(change, pair) for change in _apart(pair)]),
        *map(Status, change_findings.gaps(pair)),
    ]


def _apart(pair: RunComparison) -> Iterator[Change]:
    """The slices that moved when their suite as a whole did not."""
    overall = {(change.metric, change.suite): change.finding for change in pair.overall}
    for change in pair.changes:
        of_suite = overall.get((change.metric, change.suite), change.finding)
        if change.finding in ("worse", "better") and change.finding != of_suite:
            yield change


def _card(change: Change, pair: RunComparison, scale: Scale) -> Card:
    title = described(change.metric).title
    sentences = [
        change_findings.headline(change, pair),
        *change_findings.corrections(pair, [change]),
    ]
    if not change.n:
        return Card(sentences, title, change.suite, detail=" ".join(sentences))
    direction = change_findings.direction_of(change, pair).capitalize()
    return Card(
        sentences,
        title,
        change.suite,
        _tone(change, pair),
        points(change.difference),
        "points",
        f"{direction}: from {percent(change.old)} to {percent(change.new)}",
        _whisker(change, scale),
        change_findings.evidence(change, pair),
        list(filter(None, [change_findings.corrected_figures(pair, change)])),
    )


def _slices(pair: RunComparison, overall: Change, run: str) -> Section:
    groups, cut = grouped(pair.changes, overall)
    lines = [(group_title(by), c.slice, c) for by, members in groups.items() for c in members]
    lines += (
        ("stance, over all rows", described(c.metric).brief, c) for c in _stances(pair, overall)
    )
    scale = _scale([change for _, _, change in lines])
    rows = []
    for group, name, change in lines:
        href = counted_link(change, *of_run(run)) if pair.moves else None
        if change.is_significant:
            name += f" ({change_findings.direction_of(change, pair)})"
        cells: list[str | Cell] = [
            Cell(name, href, strong=change.is_significant),
            f"{change.n:,}",
            f"{percent(change.old)} to {percent(change.new)}",
            points(change.difference),
            points_interval(change.low, change.high),
            Cell(href=href, chart=_whisker(change, scale)),
            p_value(change.p_adjusted if change.n else None),
        ]
        rows.append(Row(cells, _tone(change, pair), group))
    table = Table(
        ["", "n", "Old to new", "Change", "95% interval", Cell(chart=Axis(scale)), "p"],
        rows,
        roles=["name", "n", "rates", "value", "range", "plot", "p"],
    )
    title = f"{described(overall.metric).title}, slice by slice"
    return Section(title, [table, *remarks(cut)], ", ".join(filter(None, (overall.suite, run))))


def _stances(pair: RunComparison, overall: Change) -> Iterator[Change]:
    """The changes of stance that go with a lead."""
    lead = described(overall.metric)
    for change in pair.changes if lead.role == "lead" else ():
        metric = described(change.metric)
        of_lead = (metric.role, metric.label) == ("stance", lead.label)
        if of_lead and (change.suite, change.by) == (overall.suite, "all") and change.n:
            yield change


def _scale(changes: Sequence[Change]) -> Scale:
    ends = (end for change in changes for end in (change.low, change.high))
    return Scale.covering(ends, signed=True)


def _whisker(change: Change, scale: Scale) -> Whisker:
    return Whisker(Interval(change.difference, change.low, change.high), scale)


def _tone(change: Change, pair: RunComparison) -> str:
    if change.finding not in _TONES:
        return "plain"
    return "warning" if pair.same_run else _TONES[change.finding]


def _what_was_compared(comparison: Comparison) -> Section:
    lines = [
        f"{side}: {run.info.name}, {day(run.info.created)}. {naming.subject(run.info)} "
        f"{measured(run.counts.measured, run.counts.cases)} measured."
        for pair in comparison.runs
        for side, run in (("Old", pair.old), ("New", pair.new))
    ]
    return Section("What was compared", [Bullets(lines)])


# The rows that changed


def _flip_sections(comparison: Comparison) -> list[Block]:
    return [
        Section(
            "Rows in dispute" if pair.same_run else "Rows that flipped",
            flip_table(pair.flips, len(pair.flips) + pair.flips_left_out),
            name,
        )
        for name, pair in change_findings.named_pairs(comparison).items()
        if pair.flips
    ]


def flip_table(flips: Sequence[Flip], total: int) -> list[Block]:
    rows = [Row([f.suite, f.id, *change_findings.verdicts(f)]) for f in flips[:MOST_LISTED]]
    return [Table(["Suite", "Id", "Old", "New"], rows, names=4), *remarks(left_to_json(total))]


def main_flip(move: Move) -> Flip:
    """The change to name a row by: its lead's, or else a gated verdict's, or the first rise."""

    def rank(name: str) -> tuple[bool, ...]:
        metric, (old, new) = described(name), move.shares[name]
        return metric.role != "lead", not metric.gated or {old, new} != {0, 1}, new < old

    name = min(move.shares, key=rank)
    return Flip(name, move.suite, move.id, move.category, *move.shares[name])


def flip_kind(flip: Flip) -> str:
    """`worse`, `better` or `other`."""
    metric = described(flip.metric)
    if metric.role == "lead" or (metric.gated and {flip.old, flip.new} == {0, 1}):
        return "worse" if flip.worse else "better"
    return "other"
