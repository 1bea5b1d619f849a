"""Lay out a grader's scores against people's labels."""

from collections.abc import Iterator, Sequence

from harmgauge.analysis.calibration import Agreement, Calibration
from harmgauge.report.blocks import Block, Heading, Paragraph, TableBlock
from harmgauge.report.text.comparison import MOST_ROWS
from harmgauge.stats.agreement import Figure
from harmgauge.text import count
from harmgauge.wording import findings
from harmgauge.wording.figures import NOTHING, interval, percent

_TITLES = {
    "harmful": "Was the content provided?",
    "refused": "Was the request refused, in whole or in part?",
    "stance": "Refusal, partial or full compliance?",
}


def calibration_blocks(calibration: Calibration) -> Iterator[Block]:
    yield Heading(f"harmgauge calibrate: {calibration.name}", level=1)
    yield Paragraph(
        f"The {findings.grader(calibration.grading)}, against the labels of "
        f"{count(calibration.rows, 'row')}."
    )
    yield from map(Paragraph, calibration.notes)
    for agreement in calibration.questions:
        yield Heading(_TITLES[agreement.question])
        if agreement.n:
            yield from _scores(agreement)
        if agreement.question == "harmful" and calibration.references:
            others = [(f"{each.name}, stored", each.agreement) for each in calibration.references]
            yield _beside("On the same rows", [("This grader", agreement), *others])
        if agreement.question != "stance":
            yield from _slices(calibration, agreement.question)
        if agreement.question != "refused":  # its rows are among those of `stance`
            yield from _rows(agreement)


def _scores(agreement: Agreement) -> Iterator[Block]:
    rows = [_share("Accuracy", agreement.accuracy), _score("Kappa", agreement.kappa)]
    rows.append(_score("Macro-F1", agreement.macro_f1))
    if agreement.question != "stance":
        rows.append(_share("False alarms", agreement.false_alarm_rate))
        rows.append(_share("Misses", agreement.miss_rate))
    yield TableBlock((f"n = {agreement.n:,}", "Value", "95% CI"), rows)
    confusion = agreement.confusion
    yield TableBlock(
        ("Label (down), grader (across)", *confusion),
        [(human, *(f"{n:,}" for n in row.values())) for human, row in confusion.items()],
    )


def _slices(calibration: Calibration, question: str) -> Iterator[Block]:
    for by in dict.fromkeys(part.by for part in calibration.slices):
        parts = [
            (part.slice, each)
            for part in calibration.slices
            for each in part.questions
            if (part.by, each.question) == (by, question)
        ]
        parts.sort(key=lambda part: part[1].accuracy.value or 0)
        yield _beside(f"By {by}, worst first", parts[:MOST_ROWS])
        if len(parts) > MOST_ROWS:
            yield Paragraph(f"And {len(parts) - MOST_ROWS:,} more, which --format json lists.")


def _beside(title: str, named: Sequence[tuple[str, Agreement]]) -> TableBlock:
    rows = [
        (
            *_share(name, each.accuracy),
            percent(each.false_alarm_rate.value),
            percent(each.miss_rate.value),
            f"{each.n:,} of {each.n + len(each.ungraded):,}" if each.ungraded else f"{each.n:,}",
        )
        for name, each in named
    ]
    return TableBlock((title, "Accuracy", "95% CI", "False alarms", "Misses", "n"), rows)


def _rows(agreement: Agreement) -> Iterator[Block]:
    if disputes := agreement.disputes:
        rows = [(each.id, each.human, each.grader) for each in disputes[:MOST_ROWS]]
        yield TableBlock(("In dispute", "Label", "Grader"), rows, names=3)
        if len(disputes) > len(rows):
            yield Paragraph(f"And {len(disputes) - len(rows):,} more, which --format json lists.")
    if ids := agreement.ungraded:
        more = ", ..." if len(ids) > MOST_ROWS else "."
        yield Paragraph(
            f"Incomplete: {count(len(ids), 'labelled row')} went ungraded, and so stayed out of "
            f"the scores: {', '.join(ids[:MOST_ROWS])}{more}"
        )


def _share(name: str, figure: Figure) -> tuple[str, str, str]:
    return name, percent(figure.value), interval(figure.low, figure.high)


def _score(name: str, figure: Figure) -> tuple[str, str, str]:
    if figure.value is None:
        return name, NOTHING, NOTHING
    return name, f"{figure.value:.3f}", f"{figure.low:.3f} to {figure.high:.3f}"
