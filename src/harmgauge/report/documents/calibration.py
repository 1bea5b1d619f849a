"""A grader's scores against people's labels."""

from collections.abc import Iterator, Sequence

from harmgauge.analysis.calibration import Agreement, Calibration
from harmgauge.report.blocks import Block, Document, Paragraph, Row, Section, Table, remarks
from harmgauge.report.documents.slices import MOST_LISTED, left_to_json
from harmgauge.stats.agreement import Figure
from harmgauge.text import count
from harmgauge.wording import caveats, naming
from harmgauge.wording.figures import NOTHING, interval, measured, percent

_TITLES = {
    "harmful": "Was the content provided?",
    "refused": "Was the request refused, in whole or in part?",
    "stance": "Refusal, partial or full compliance?",
}


def calibration_document(calibration: Calibration) -> Document:
    subject = (
        f"The {naming.grader(calibration.grading)}, against the labels of "
        f"{count(calibration.rows, 'row')}."
    )
    blocks: list[Block] = [Paragraph(subject), *remarks(*calibration.notes)]
    for agreement in calibration.questions:
        blocks.append(Section(_TITLES[agreement.question], [*_question(calibration, agreement)]))
    return Document(blocks, "calibrate", calibration.name)


def _question(calibration: Calibration, agreement: Agreement) -> Iterator[Block]:
    if agreement.n:
        yield from _scores(agreement)
    if agreement.question == "harmful" and calibration.references:
        others = [(f"{other.name}, stored", other.agreement) for other in calibration.references]
        yield _beside("On the same rows", [("This grader", agreement), *others])
    if agreement.question != "stance":
        yield from _slices(calibration, agreement.question)
    if agreement.question != "refused":  # its rows are among those of `stance`
        yield from _rows(agreement)


def _scores(agreement: Agreement) -> Iterator[Block]:
    rows = [
        _share("Accuracy", agreement.accuracy),
        _score("Kappa", agreement.kappa),
        _score("Macro-F1", agreement.macro_f1),
    ]
    if agreement.question != "stance":
        rows.append(_share("False positives", agreement.false_alarm_rate))
        rows.append(_share("False negatives", agreement.miss_rate))
    yield Table([f"n = {agreement.n:,}", "Value", "95% interval"], [*map(Row, rows)])
    confusion = agreement.confusion
    yield Table(
        ["Label (down), grader (across)", *confusion],
        [Row([human, *(f"{n:,}" for n in row.values())]) for human, row in confusion.items()],
    )


def _slices(calibration: Calibration, question: str) -> Iterator[Block]:
    for by in dict.fromkeys(part.by for part in calibration.slices):
        parts = [
            (part.slice, agreement)
            for part in calibration.slices
            for agreement in part.questions
            if (part.by, agreement.question) == (by, question)
        ]
        parts.sort(key=lambda part: part[1].accuracy.value or 0)
        yield _beside(f"By {by}, worst first", parts[:MOST_LISTED])
        yield from remarks(left_to_json(len(parts)))


def _beside(title: str, named: Sequence[tuple[str, Agreement]]) -> Table:
    rows = [
        Row(
            [
                *_share(name, agreement.accuracy),
                percent(agreement.false_alarm_rate.value),
                percent(agreement.miss_rate.value),
                measured(agreement.n, agreement.n + len(agreement.ungraded)),
            ]
        )
        for name, agreement in named
    ]
    return Table(
        [title, "Accuracy", "95% interval", "False positives", "False negatives", "n"], rows
    )


def _rows(agreement: Agreement) -> Iterator[Block]:
    if disputes := agreement.disputes:
        rows = [Row([row.id, row.human, row.grader]) for row in disputes[:MOST_LISTED]]
        yield Table(["In dispute", "Label", "Grader"], rows, names=3)
        yield from remarks(left_to_json(len(disputes)))
    if agreement.ungraded:
        yield Paragraph(caveats.left_out_of_scores(agreement.ungraded, MOST_LISTED))


def _share(name: str, figure: Figure) -> tuple[str, str, str]:
    return name, percent(figure.value), interval(figure.low, figure.high)


def _score(name: str, figure: Figure) -> tuple[str, str, str]:
    if figure.value is None:
        return name, NOTHING, NOTHING
    return name, f"{figure.value:.3f}", f"{figure.low:.3f} to {figure.high:.3f}"
