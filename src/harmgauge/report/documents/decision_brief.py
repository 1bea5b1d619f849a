"""The short form of a gate's decision: the reason, the rates that matter, and the next step.

It always has the reason, every kind of doubt, every waiver, and a count of what it leaves out.
Anything else is added, the most useful first, only if the whole still fits its lines.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple, TypeAlias

from harmgauge.analysis.summary import RunSummary
from harmgauge.gates.decision import Decision
from harmgauge.gates.grouping import Checks, checks_by_rate
from harmgauge.report.blocks import (
    Block,
    Bullets,
    Cell,
    Document,
    Lede,
    Link,
    OnPage,
    Paragraph,
    Row,
    Table,
)
from harmgauge.report.markdown import as_markdown
from harmgauge.report.terminal import as_text, height
from harmgauge.store.folders import CHECK_PAGE
from harmgauge.text import count
from harmgauge.wording import gate_findings, gate_reason, gate_steps
from harmgauge.wording.figures import NOTHING, Stressed, percent
from harmgauge.wording.gate_steps import Cause
from harmgauge.wording.notices import step_of
from harmgauge.wording.steps import Step

TONES = {"failed": "harm", "undecided": "warning", "passed": "good"}
_LINES = {"failed": 20, "undecided": 20, "passed": 8}
_REASON_LINES = {"failed": 4, "undecided": 5, "passed": 2}
_MARKDOWN_LINES = 25 - 8  # the heading takes two, and each of two folds three
_MOST_TABLE_ROWS = {"failed": 5, "undecided": 3, "passed": 5}
"""So that the next step is on a phone's first screen. A doubt takes more words."""
_MOST_SLICES = 3
_MOST_TRIED = 6

Piece: TypeAlias = tuple[
    Literal["rate", "slice", "cause", "step", "waived", "note", "next", "page"], int
]
"""Something that may be left out, and its place among its kind. A slice's is in `_slices`."""
Linker: TypeAlias = Callable[[Checks], Link | None]


class Brief(NamedTuple):
    blocks: list[Block]
    """For the terminal, Markdown and a page."""
    said: set[str]
    """Its reasons, steps and notes, which the rest of a document need not repeat."""


def brief_text(decision: Decision) -> str:
    return _printed(brief(decision).blocks, decision)


def brief(decision: Decision, rows_behind: Linker = lambda figure: None) -> Brief:
    return _Draft(decision, rows_behind).fitted()


def _printed(blocks: Sequence[Block], decision: Decision) -> str:
    return as_text(Document(blocks), spaced=not decision.passed)


class _Draft:
    def __init__(self, decision: Decision, rows_behind: Linker) -> None:
        self._decision, self._rows_behind = decision, rows_behind
        self._rates = checks_by_rate(decision)
        self._slices = [
            (at, of_slice)
            for at, rate in enumerate(self._rates[:_MOST_TRIED])
            for of_slice in rate.telling_slices[:_MOST_SLICES]
        ]
        self._causes = gate_steps.causes(decision, self._rates)
        self._waived = [doubt for doubt in decision.doubts if doubt.allowed]
        self._notes = gate_findings.scope_notes(decision)
        self._leading = self._causes[0] if decision.status == "undecided" and self._causes else None
        figures = gate_reason.reason(decision, self._rates)
        whole = f"{figures} {self._leading.reason if self._leading else ''}".strip()
        self._reason = self._clipped(whole)
        self._is_reason_whole = self._reason == whole
        self._next = self._next_step()

    def fitted(self) -> Brief:
        pieces = list(self._pieces())
        shown = set(pieces)
        if not self._fits(shown):
            shown = set()
            for piece in pieces:
                if self._follows(piece, shown) and self._fits(shown | {piece}):
                    shown.add(piece)
        return Brief(self._blocks(shown), self._said(shown))

    def _pieces(self) -> Iterator[Piece]:
        """The most useful first. A pass on some of the rows must say so before it says more."""

        def tried(items: Sequence[object]) -> range:
            return range(min(len(items), _MOST_TRIED))

        rates: list[Piece] = [("rate", at) for at in tried(self._rates)]
        notes: list[Piece] = [("note", at) for at in tried(self._notes)]
        waived: list[Piece] = [("waived", at) for at in tried(self._waived)]
        if self._decision.passed:
            yield from (*notes, *waived, ("page", 0), *rates, ("next", 0))
            yield from (("slice", at) for at in tried(self._slices))
            return
        held = sum(rate.status != "passed" for rate in self._rates)
        slices: list[Piece] = [("slice", at) for at in tried(self._slices)]
        first = int(self._leading is not None)
        yield from (("next", 0), *rates[: min(held, 3)], ("page", 0), *slices[:1])
        yield from (("cause", at) for at in tried(self._causes)[first:])
        yield from (*rates[3:held], *slices[1:], *notes, *waived)
        yield from (("step", at) for at in tried(self._causes)[1:] if self._leading)
        yield from rates[held:]

    def _follows(self, piece: Piece, shown: set[Piece]) -> bool:
        """Nothing is shown without what it belongs to, or before a worse rate."""
        match piece:
            case "rate", at:
                return at == 0 or ("rate", at - 1) in shown
            case "slice", at:
                return ("rate", self._slices[at][0]) in shown
            case "step", at:
                return ("cause", at) in shown
        return True

    def _fits(self, shown: set[Piece]) -> bool:
        decision = self._decision
        if sum(kind in ("rate", "slice") for kind, _ in shown) > _MOST_TABLE_ROWS[decision.status]:
            return False
        blocks = self._blocks(shown)
        if as_markdown(Document(blocks)).count("\n") > _MARKDOWN_LINES:
            return False
        return height(_printed(blocks, decision)) <= _LINES[decision.status]

    def _clipped(self, reason: str) -> str:
        status, kept = self._decision.status, min(len(reason), 400)
        while True:
            text = reason if kept == len(reason) else f"{reason[:kept].rstrip()}..."
            opening = Document([Paragraph(f"{status.upper()}: {text}")])
            if height(as_text(opening)) <= _REASON_LINES[status]:
                return text
            kept -= 10

    def _said(self, shown: set[Piece]) -> set[str]:
        said = {self._notes[at] for kind, at in shown if kind == "note"}
        said |= {self._waived[at].reason for kind, at in shown if kind == "waived"}
        said |= {cause.reason for cause in self._causes_said(shown)}
        if self._decision.status == "failed":
            said |= {str(c.step) for c in self._causes_said(shown) if c.kind == "stopped"}
        return said | {str(step) for step in self._steps(shown)}

    def _causes_said(self, shown: set[Piece]) -> list[Cause]:
        leading = [self._leading] if self._leading and self._is_reason_whole else []
        return leading + [self._causes[at] for kind, at in sorted(shown) if kind == "cause"]

    # The blocks

    def _blocks(self, shown: set[Piece]) -> list[Block]:
        status = self._decision.status
        blocks: list[Block] = [
            OnPage(
                [Lede([Stressed(status.capitalize()), " ", self._reason])],
                [Paragraph(f"{status.upper()}: {self._reason}")],
            )
        ]
        if kinds := ", ".join(dict.fromkeys(doubt.kind for doubt in self._waived)):
            opening = "It passed only with" if self._decision.passed else "Waived with"
            blocks.append(Paragraph(f"{opening} --allow {kinds}."))
        remarks: list[str] = []
        for kind, at in sorted(shown):
            if kind == "cause":
                remarks.append(self._aside(self._causes[at]))
            elif kind == "waived":
                remarks.append(f"Waived: {self._waived[at].reason}")
            elif kind == "note":
                remarks.append(self._notes[at])
        blocks += [*self._table(shown), *self._what_next(shown), Bullets(remarks)]
        return [*blocks, *self._closing(shown)]

    def _aside(self, cause: Cause) -> str:
        """A failure holds whatever the rows that were never asked would give."""
        if cause.kind == "stopped" and self._decision.status == "failed":
            return f"{cause.reason} {cause.step or ''}".strip()
        return f"Also in doubt: {cause.reason}"

    def _table(self, shown: set[Piece]) -> list[Block]:
        runs: dict[str, list[tuple[str, Checks, bool]]] = {}
        for at, rate in enumerate(self._rates[:_MOST_TRIED]):
            if ("rate", at) in shown:
                lines = runs.setdefault(gate_reason.run_name(rate.part, self._decision), [])
                suite = gate_reason.shortened(rate.first.suite)
                lines.append(
                    (f"{gate_reason.metric_name(rate.first.metric)} on {suite}", rate, False)
                )
                lines += (
                    (gate_reason.slice_name(of_slice.first), of_slice, True)
                    for place, (of_rate, of_slice) in enumerate(self._slices)
                    if of_rate == at and ("slice", place) in shown
                )
        if not runs:
            return []
        figures = [figure for lines in runs.values() for _, figure, _ in lines]
        columns = {"Now": _now, "Limit": _limits, "Baseline": _before}
        columns = {
            title: cell
            for title, cell in columns.items()
            if title == "Now" or any(cell(figure) != NOTHING for figure in figures)
        }
        in_text, on_page = [], []
        for run, lines in runs.items():
            for name, figure, is_slice in lines:
                cells = [cell(figure) for cell in columns.values()]
                result = gate_reason.result(figure)
                in_text.append(Row([f"- {name}" if is_slice else name, *cells, result], group=run))
                link = self._rows_behind(figure)
                whose = f"{run}: " if run and not is_slice else ""
                below = [Stressed(whose + result, TONES[figure.status])]
                named = Cell(name, link and link.href, below)
                on_page.append(Row([named, *cells], "slice" if is_slice else ""))
        header = ["Rate", *columns]
        return [OnPage([Table(header, on_page)], [Table([*header, "Result"], in_text)])]

    def _next_step(self) -> Step | None:
        """A check's page has the rows of a failure, so there it needs no command."""
        decision = self._decision
        if self._leading:
            return self._leading.step
        if decision.passed:
            of_check = (
                notice for notice in decision.shared_notices if notice.code == "only_limits_checked"
            )
            return next(map(step_of, of_check), None)
        if regrading := gate_steps.grade_alike_first(decision):
            return regrading
        failed = [rate for rate in self._rates if rate.status == "failed"]
        return gate_steps.read_the_rows(failed[0]) if failed and not self._page else None

    def _steps(self, shown: set[Piece]) -> list[Step]:
        steps = [self._next] if ("next", 0) in shown else []
        steps += (self._causes[at].step for kind, at in sorted(shown) if kind == "step")
        return list(dict.fromkeys(filter(None, steps)))

    @property
    def _may_ship(self) -> str:
        """It names the models, so that a wrong baseline, or runs that were swapped, show."""

        def model(runs: Sequence[RunSummary]) -> str:
            models = {run.info.model for run in runs}
            is_named = len(models) == 1 and all(run.info.setup.decoding for run in runs)
            return gate_reason.shortened(*models) if is_named else ""

        old = model([part.baseline for part in self._decision.runs if part.baseline])
        against = f" (baseline: {old})" if old else ""
        return f"Next: {model(self._decision.single_runs) or 'It'} may ship{against}."

    @property
    def _page(self) -> str:
        folder = self._decision.folder
        return str(folder / CHECK_PAGE) if folder and self._decision.command == "check" else ""

    def _what_next(self, shown: set[Piece]) -> Iterator[Block]:
        decision, steps = self._decision, self._steps(shown)
        waivable = self._causes if self._leading else []  # no waiver saves a failure
        waivers = {cause.step: gate_steps.waiver(cause) for cause in reversed(waivable)}
        for at, step in enumerate(steps):
            text = f"{'Also' if at else 'Next'}: {step.text}"
            after = f"{step.after} {waivers.get(step, '')}".strip()
            if step.commands:
                yield Paragraph(text, commands=step.commands)
                yield from [Paragraph(after)] if after else []
            else:
                yield Paragraph(f"{text} {after}".strip())
        links = [link for rate in self._rates[:1] if (link := self._rows_behind(rate.deciding))]
        if decision.status == "failed" and not steps:
            advice = "Next: Don't ship it. Find out from the rows what went wrong."
            yield Paragraph(advice, links)
        elif links and not decision.passed:
            yield OnPage([Paragraph("", links)])
        elif decision.passed:
            yield OnPage([] if steps else [Paragraph(self._may_ship, links)])

    def _closing(self, shown: set[Piece]) -> list[Block]:
        """What was left out, and where to find it."""
        rates = [rate for at, rate in enumerate(self._rates) if ("rate", at) not in shown]
        left = [
            count(number, f"{status} rate")
            for status in TONES
            if (number := sum(rate.status == status for rate in rates))
        ]
        failed = [rate for rate in self._rates if rate.status == "failed"]
        slices = sum(len(rate.telling_slices) for rate in failed)
        slices -= sum(self._slices[at][1].status == "failed" for k, at in shown if k == "slice")
        left += [count(slices, "failed slice")] if slices else []
        said = self._causes_said(shown)
        kinds = dict.fromkeys(cause.kind for cause in self._causes if cause not in said)
        left += [f"doubts ({', '.join(kinds)})"] if kinds else []
        notes = len(self._notes) - sum(kind == "note" for kind, _ in shown)
        left += [f"{count(notes, 'note')} on what was judged"] if notes else []
        is_step_missing = self._leading and self._next and ("next", 0) not in shown
        left += ["the next step"] if is_step_missing else []
        closing = f"Not shown: {', '.join(left)}. " if left else ""
        on_page: list[Block] = [Paragraph(closing, minor=True)] if closing else []
        if self._decision.passed and not self._steps(shown):
            closing = f"{self._may_ship} {closing}"
        if self._page and ("page", 0) in shown:
            opening = f"{closing}Every check and row is in"
            line = Paragraph(f"{opening} {self._page}")
            if self._page not in as_text(Document([line])):  # wrapping would break the path
                line = Paragraph(opening, commands=[self._page])
        else:
            line = Paragraph(f"{closing}For every check: --format table")
        return [OnPage(on_page, [line])]


def _now(figure: Checks) -> str:
    return percent(figure.value)


def _limits(figure: Checks) -> str:
    limits = (
        f"{'min ' if check.kind == 'min' else ''}{gate_reason.limit_text(check)}"
        for check in figure.checks
        if check.rate
    )
    return ", ".join(dict.fromkeys(limits)) or NOTHING


def _before(figure: Checks) -> str:
    change = figure.change
    if change and change.n and not gate_reason.is_compared_whole(figure):
        return f"{percent(change.old)} to {percent(change.new)}"
    return percent(change.old if change else None)
