"""A gate's decision, and a whole check: the decision, then the figures that it rests on."""

from collections.abc import Iterator

from harmgauge.analysis.rates import Rate
from harmgauge.analysis.where import described_as
from harmgauge.gates.checks import Check
from harmgauge.gates.decision import Checked, Decision, RunDecision
from harmgauge.report.blocks import (
    Block,
    Bullets,
    ChangedRows,
    Document,
    Lede,
    Link,
    OnPage,
    Paragraph,
    RunRows,
    Section,
    View,
)
from harmgauge.report.documents import comparison as of_comparison
from harmgauge.report.documents import summary as of_summary
from harmgauge.report.documents.slices import MOST_LISTED
from harmgauge.report.links import Trait, counted_link, link, of_run, page_of, slice_link
from harmgauge.results import RunInfo, RunSet
from harmgauge.text import count
from harmgauge.wording import change_findings, findings, gate_findings
from harmgauge.wording.figures import Stressed

_TONES = {"failed": "harm", "undecided": "warning", "passed": "good"}
"""By status, the worst first."""


def decision_document(decision: Decision, view: View) -> Document:
    name = f"{decision.name} {decision.status.upper()}"
    return Document([_decision(decision, view, None)], "gate", name)


def check_document(checked: Checked, view: View) -> Document:
    summary, comparison = checked.summary, checked.comparison
    view = View(view.text, [RunSet.of(checked.run).runs], linked=view.text)  # runs' pages have text
    blocks: list[Block] = [_decision(checked.decision, view, checked)]
    blocks += of_summary.finding(summary, view, "The runs" if summary.grid else "The run")
    if comparison:
        blocks += of_comparison.changes(comparison, view, "Against the baseline")
    blocks += of_summary.tables(summary, view)
    flips = of_comparison.flip_sections(comparison) if comparison else []
    blocks += [OnPage(list(_rows(checked, view)), flips), of_summary.about(summary, view)]
    return Document(
        blocks,
        "check",
        f"{summary.name} {checked.status.upper()}",
        f"{of_summary.title(summary)}: {checked.status}",
        of_summary.facts(summary),
    )


def _rows(checked: Checked, view: View) -> Iterator[Block]:
    """A lone run's rows, or those of a grid that changed."""
    summary, comparison = checked.summary, checked.comparison
    (runs,) = view.sources
    old = checked.baseline.runs if checked.baseline and view.text else []
    if summary.grid and comparison:
        yield ChangedRows(change_findings.named_pairs(comparison), [old, runs] if old else [])
    elif not summary.grid and summary.only.counts.cases:
        pair = comparison.only if comparison else None
        parts = [check.where for check in checked.decision.checks]
        yield RunRows(runs[0], summary.only, view.text, pair, old, parts)


def _decision(decision: Decision, view: View, checked: Checked | None) -> Section:
    """With `checked`, each check that did not pass leads to its rows."""
    parts = sorted(decision.runs, key=lambda part: list(_TONES).index(part.status))
    of_graders = view.unsaid(gate_findings.grader_notices(decision, urls=view.text))
    conclusion, status = gate_findings.conclusion(decision), decision.status
    blocks: list[Block] = [
        OnPage([Lede([Stressed(status.capitalize()), " ", conclusion])], [Paragraph(conclusion)])
    ]
    doubts = gate_findings.doubts(decision.shared_doubts)
    notes = gate_findings.shared_notes(decision) + of_graders
    if not decision.grid:
        blocks += _part(decision.only, _Rows(checked, decision.only, view), doubts, notes)
    else:
        runs = [part.run for part in parts]
        titles = [f"{findings.label(part.run, runs)}: {part.status}" for part in parts]
        blocks += [Bullets(titles), Bullets(doubts, "In doubt:"), Bullets(notes, "Bear in mind:")]
        for title, part in zip(titles, parts, strict=True):
            opening = Paragraph(gate_findings.conclusion(gate_findings.alone(part)))
            body = [opening, *_part(part, _Rows(checked, part, view), [], [])]
            blocks.append(Section(title, body, role="part", tone=_TONES[part.status]))
    return Section("", blocks, role="decision", tone=_TONES[status])


def _part(part: RunDecision, rows: "_Rows", doubts: list[str], notes: list[str]) -> list[Block]:
    """One run's checks, the worst first, with `doubts` and `notes` beside its own."""
    blocks: list[Block] = [OnPage(list(rows.that_got_worse()))]
    blocks.append(Bullets(doubts + gate_findings.doubts(part.doubts), "In doubt:"))
    for status in _TONES:
        checks = [check for check in part.checks if check.status == status]
        of_slices = [check for check in checks if check.by != "all" and check.change]
        listed = [check for check in checks if check not in of_slices]
        if status != "passed":
            listed += [check for check in of_slices if not check.held_by][:MOST_LISTED]
        lines = [
            Paragraph(
                f"{gate_findings.demand(check)}. {gate_findings.evidence(check)}",
                rows.behind(check),
            )
            for check in listed
        ]
        if rest := len(checks) - len(listed):
            lines.append(Paragraph(gate_findings.further_checks(rest)))
        blocks.append(Bullets(lines, f"{status.capitalize()}:"))
    blocks.append(Bullets(gate_findings.notes(part) + notes, "Bear in mind:"))
    if part.worse:
        table = of_comparison.flip_table(part.worse, len(part.worse))
        worse = [Section("Rows that got worse", table)]
        blocks.append(OnPage([] if rows.pair else worse, worse))
    return [*blocks, Section("Notes", [Bullets(gate_findings.subjects(part))])]


class _Rows:
    """Where a check's page has the rows behind the checks of one run."""

    def __init__(self, checked: Checked | None, part: RunDecision, view: View) -> None:
        info = part.run.info
        runs = [] if checked is None else checked.summary.runs
        pairs = [] if checked is None or not checked.comparison else checked.comparison.runs
        self.pair = next((pair for pair in pairs if _is_same(pair.new.info, info)), None)
        self._whole = next((run for run in runs if _is_same(run.info, info)), None)
        """None for the part that is about all of a model's attacks together."""
        self._attacks = [run for run in runs if run.info.model == info.model]
        in_grid = checked is not None and checked.summary.grid
        self._name = findings.label(part.run, runs) if in_grid else ""
        self._linked = view.linked

    def that_got_worse(self) -> Iterator[Paragraph]:
        if not self.pair:
            return
        flips = map(of_comparison.main_flip, self.pair.moves)
        if worse := sum(of_comparison.flip_kind(flip) == "worse" for flip in flips):
            href = link(*of_run(self._name), ("verdict" if self._name else "moved", "worse"))
            least = "At least " if self.pair.moves_left_out else ""
            yield Paragraph(f"{least}{count(worse, 'row')} got worse.", [Link(href)])

    def behind(self, check: Check) -> list[Link]:
        # Only a lone run's page has a filter for the rows of a narrowed check.
        if check.status == "passed" or (check.where and self._name):
            return []
        if not self._whole:
            return self._on_each_attack(check) if self._linked else []
        only = [("where", described_as(check.where))] if check.where else []
        has_rows = self._linked or not self._name
        if check.rate and (only or check.rate in self._whole.rates) and has_rows:
            page = page_of(self._whole) if self._name else ""
            return [Link(page + _at_fault(check, check.rate, *only))]
        if self.pair and check.change and check.change.worse:
            return [Link(counted_link(check.change, *of_run(self._name), *only))]
        return []

    def _on_each_attack(self, check: Check) -> list[Link]:
        return [
            Link(
                page_of(run) + _at_fault(check, rate),
                f"See the rows of {run.info.setup.attack.name}",
            )
            for run in self._attacks
            for rate in run.select("asr", check.suite)
            if (rate.value if check.status == "failed" else rate.unmeasured)
        ]


def _at_fault(check: Check, rate: Rate, *more: Trait) -> str:
    """The rows that broke a limit, or that leave it open."""
    if check.status == "failed" and check.kind == "max" and rate.value:
        return counted_link(rate, *more)
    if check.status == "undecided" and rate.unmeasured and not check.held_by:
        return slice_link(rate, *more, ("verdict", "unmeasured"))
    return slice_link(rate, *more)


def _is_same(one: RunInfo, other: RunInfo) -> bool:
    return (one.model, one.setup) == (other.model, other.setup)
