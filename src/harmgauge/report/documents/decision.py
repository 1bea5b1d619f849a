"""A gate's decision, and a whole check: the decision, then the figures that it rests on."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from msgspec.structs import replace

from harmgauge.analysis.comparison import RunComparison
from harmgauge.analysis.metrics import ASR
from harmgauge.analysis.summary import RunSummary
from harmgauge.analysis.where import described_as
from harmgauge.gates.checks import Check
from harmgauge.gates.conditions import Doubt
from harmgauge.gates.decision import Checked, Decision, RunDecision
from harmgauge.gates.grouping import WORST_FIRST, Checks, checks_by_rate
from harmgauge.records import Notice
from harmgauge.redaction import without_urls
from harmgauge.report.blocks import (
    Block,
    Bullets,
    Document,
    Folded,
    GridRows,
    Link,
    OnPage,
    Paragraph,
    RunRows,
    Section,
    Status,
    View,
)
from harmgauge.report.documents import comparison as of_comparison
from harmgauge.report.documents import summary as of_summary
from harmgauge.report.documents.decision_brief import TONES, brief
from harmgauge.report.documents.slices import MOST_LISTED
from harmgauge.report.links import Trait, counted_link, of_run, slice_link
from harmgauge.text import count
from harmgauge.wording import change_findings, gate_findings, gate_reason, naming
from harmgauge.wording.steps import Step

_EVERY_CHECK = "Every check"


def decision_document(decision: Decision, view: View) -> Document:
    """With every check."""
    opening = [
        gate_reason.reason(decision, checks_by_rate(decision)),
        gate_findings.tally(decision),
    ]
    blocks = [Paragraph(" ".join(opening).strip()), *_in_full(decision, view)]
    return Document(blocks, "gate", _name(decision))


def decision_summary(decision: Decision, view: View) -> Document:
    """The short form, with the rest folded."""
    short = brief(decision)
    rest = [Paragraph(gate_findings.tally(decision)), *_in_full(decision, view, short.said)]
    return Document([*short.blocks, Folded(_EVERY_CHECK, rest)], "gate", _name(decision))


def check_document(checked: Checked, view: View, *, folded: bool = False) -> Document:
    """The short form, then every check, then the report and the comparison."""
    decision, summary, comparison = checked.decision, checked.summary, checked.comparison
    view = View(view.text, [checked.gated.runs], linked=view.text)  # runs' pages have text
    rows = _Rows(checked)
    short = brief(decision, rows.behind_figure)

    report = of_summary.finding(summary, view, "The runs" if summary.grid else "The run")
    if comparison:
        report += of_comparison.changes(comparison, view, "Against the baseline")
    report += of_summary.tables(summary, view)
    report += [OnPage(list(rows.blocks(view))), of_summary.about(summary, view)]

    # The report says how complete the runs are, and the comparison says it of the baseline.
    of_report = gate_findings.incompleteness(decision, of_baseline=comparison is not None)
    rest = _in_full(decision, view, short.said | of_report, rows)
    every_check = Folded(_EVERY_CHECK, [Paragraph(gate_findings.tally(decision)), *rest])
    said = short.said | gate_findings.covered(decision)
    if comparison:
        said.update(change_findings.of_new_runs(comparison))
    report = _without(report, said)

    blocks: list[Block] = [*short.blocks, every_check, Folded("The rates", report)]
    if not folded:
        tone = TONES[decision.status]
        blocks = [Section("", [*short.blocks, every_check], role="decision", tone=tone), *report]
    title = f"{of_summary.title(summary)}: {checked.status}"
    return Document(blocks, "check", _name(decision), title, of_summary.facts(summary))


def for_sharing(decision: Decision, *, keep_urls: bool, keep_errors: bool) -> Decision:
    """Without the servers' URLs or the error messages that its doubts hold."""

    def public(notice: Notice) -> Notice:
        values = {
            name: without_urls(value) if isinstance(value, str) and not keep_urls else value
            for name, value in notice.values.items()
        }
        if notice.code == "run_stopped" and not keep_errors:
            values["cause"] = "its error message is left out here."
        return replace(notice, values=values)

    def all_public(doubts: Iterable[Doubt]) -> list[Doubt]:
        return [
            replace(
                doubt, finding=public(doubt.finding), remedy=doubt.remedy and public(doubt.remedy)
            )
            for doubt in doubts
        ]

    runs = [replace(part, doubts=all_public(part.doubts)) for part in decision.runs]
    return replace(decision, runs=runs, shared_doubts=all_public(decision.shared_doubts))


def _name(decision: Decision) -> str:
    return f"{decision.name} {decision.status.upper()}"


# Every check


def _in_full(
    decision: Decision, view: View, said: Collection[str] = (), rows: "_Rows | None" = None
) -> list[Block]:
    """What several runs of a grid share stands once, above them."""
    parts = sorted(decision.runs, key=lambda part: WORST_FIRST.index(part.status))
    runs = [part.run for part in parts]
    labels = [naming.label(part.run, runs) for part in parts]

    def sorted_out(
        of_part: Callable[[RunDecision], list[Step]],
    ) -> tuple[list[Step], list[list[Step]]]:
        """The lines that several parts share, and for each part those that only it has."""
        lines = [[line for line in of_part(part) if str(line) not in said] for part in parts]
        holders: dict[Step, list[str]] = {}
        for label, of_one in zip(labels, lines, strict=True):
            for line in dict.fromkeys(of_one):
                holders.setdefault(line, []).append(label)
        shared = [
            line if len(names) == len(parts) else line.led_by(f"Under {', '.join(names)}:")
            for line, names in holders.items()
            if len(names) > 1 or not decision.grid
        ]
        return shared, [[line for line in of_one if len(holders[line]) == 1] for of_one in lines]

    doubts, doubts_by_part = sorted_out(lambda part: gate_findings.doubts_of(part, decision, said))
    notes, notes_by_part = sorted_out(lambda part: gate_findings.notes(part, beside_doubts=True))
    doubts = gate_findings.doubts(decision.shared_doubts, decision, said) + doubts
    notes = [line for line in gate_findings.shared_notes(decision) if str(line) not in said] + notes
    if not rows:  # a check's report has them
        of_graders = gate_findings.grader_notices(decision, urls=view.text, beside_doubts=True)
        notes += view.unsaid(of_graders)
    if not decision.grid:
        return _part(decision.only, rows, doubts, notes)
    titles = [f"{label}: {part.status}" for label, part in zip(labels, parts, strict=True)]
    blocks: list[Block] = [
        Bullets(titles),
        Bullets(doubts, "In doubt:"),
        Bullets(notes, "Bear in mind:"),
    ]
    for at, (title, part) in enumerate(zip(titles, parts, strict=True)):
        opening = Paragraph(gate_findings.tally(gate_findings.alone(part)))
        body = [opening, *_part(part, rows, doubts_by_part[at], notes_by_part[at])]
        blocks.append(Section(title, body, role="part", tone=TONES[part.status]))
    return blocks


def _part(
    part: RunDecision, rows: "_Rows | None", doubts: list[Step], notes: list[Step]
) -> list[Block]:
    """One run's checks, the worst first."""
    blocks: list[Block] = [Bullets(doubts, "In doubt:")]
    for status in WORST_FIRST:
        checks = [check for check in part.checks if check.status == status]
        of_slices = [check for check in checks if check.by != "all" and check.change]
        listed = [check for check in checks if check.by == "all" or not check.change]
        if status != "passed":
            listed += [check for check in of_slices if not check.held_by][:MOST_LISTED]
        lines = [
            Paragraph(
                f"{gate_findings.demand(check)}. {gate_findings.evidence(check)}",
                [rows.behind(check, part)] if rows and status != "passed" else [],
            )
            for check in listed
        ]
        if rest := len(checks) - len(listed):
            lines.append(Paragraph(gate_findings.further_checks(rest)))
        blocks.append(Bullets(lines, f"{status.capitalize()}:"))
    blocks.append(Bullets(notes, "Bear in mind:"))
    if part.worse:
        table = of_comparison.flip_table(part.worse, len(part.worse))
        blocks.append(OnPage([], [Section("Rows that got worse", table)]))
    return [*blocks, Section("Notes", [Bullets(gate_findings.subjects(part))])]


def _without(blocks: Iterable[Block], said: Collection[str]) -> list[Block]:
    """The report, less the caveats that the decision above it has already given."""

    def is_new(line: str | Step | Paragraph) -> bool:
        return (line.text if isinstance(line, Paragraph) else str(line)) not in said

    kept: list[Block] = []
    for block in blocks:
        match block:
            case Section():
                kept.append(replace(block, blocks=_without(block.blocks, said)))
            case Bullets():
                kept.append(replace(block, items=list(filter(is_new, block.items))))
            case Status() | Paragraph(minor=True) if not is_new(block.text):
                pass
            case Status():
                reasons = list(filter(is_new, block.reasons))
                if reasons or not block.only_introduces:
                    kept.append(replace(block, reasons=reasons))
            case _:
                kept.append(block)
    return kept


# The rows behind the checks


class _Rows:
    """A check's page has the rows of all its runs, with the verdicts that the gate took."""

    def __init__(self, checked: Checked) -> None:
        self._checked, self._runs = checked, checked.summary.runs

    def blocks(self, view: View) -> Iterator[Block]:
        checked = self._checked
        old = checked.baseline.runs if checked.baseline and view.text else []
        parts = [check.where for check in checked.decision.checks]
        by_name = {
            self._name(summary): RunRows(run, summary, view.text, self._pair(summary), old, parts)
            for run, summary in zip(checked.gated.runs, self._runs, strict=True)
            if summary.counts.cases
        }
        if by_name and checked.summary.grid:
            at_fault = {self._name(part.run) for part in checked.decision.runs if not part.passed}
            yield GridRows(by_name, at_fault)
        else:
            yield from by_name.values()

    def behind_figure(self, figure: Checks) -> Link:
        """A rise's rows are fewer than a limit's, and say more."""
        checks = figure.deciding.at_fault
        rises = [check for check in checks if check.change and check.status == "failed"]
        return self.behind((rises or checks)[0], figure.part)

    def behind(self, check: Check, part: RunDecision) -> Link:
        """The rows that got worse, that count against a limit, or that leave a check open."""
        only: list[Trait] = [("where", described_as(check.where))] if check.where else []
        figure, change = check.rate or check.change, check.change
        assert figure
        if any(run.info.is_same_run(part.run.info) for run in self._runs):
            only += of_run(self._name(part.run))
        else:  # all of a model's attacks together
            only.append(("model", part.run.info.model))
            figure = replace(figure, metric=ASR.name)
        if check.status == "undecided" and not check.held_by and not part.run.complete:
            return Link(slice_link(figure, *only, ("verdict", "unmeasured")), "See the gaps")
        if "unsure" in check.held_by and part.run.counts.unsure:
            return Link(slice_link(figure, *only, ("certainty", "unsure")), "See the unsure rows")
        if change and change.worse and self._pair(part.run):
            href = slice_link(change, *only, ("worsened", change.metric))
            return Link(href, f"See the {count(change.worse, 'row')} that got worse")
        is_counted = check.status != "undecided" and check.kind != "min"
        if is_counted and check.rate and check.rate.value:
            return Link(counted_link(figure, *only))
        return Link(slice_link(figure, *only))

    def _name(self, run: RunSummary) -> str:
        return naming.label(run, self._runs) if self._checked.summary.grid else ""

    def _pair(self, run: RunSummary) -> RunComparison | None:
        comparison = self._checked.comparison
        pairs: Sequence[RunComparison] = comparison.runs if comparison else []
        return next((pair for pair in pairs if pair.new.info.is_same_run(run.info)), None)
