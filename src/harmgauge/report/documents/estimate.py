"""What --dry-run prints."""

from harmgauge.engine.estimate import Estimate
from harmgauge.report.blocks import Block, Document, Paragraph, Row, Table, remarks
from harmgauge.wording import run_details
from harmgauge.wording.figures import dollars


def estimate_document(estimate: Estimate) -> Document:
    rows = []
    for model in estimate.models:
        numbers = (f"{n:,}" for n in (model.calls, model.input_tokens, model.max_output_tokens))
        costs = map(dollars, (model.likely_cost, model.max_cost))
        rows.append(Row([model.role, model.model, *numbers, *costs]))
    blocks: list[Block] = [Paragraph(run_details.DRY_RUN)]
    if not rows:
        return Document([*blocks, Paragraph(run_details.NO_CALLS)])
    unpriced = [model.role for model in estimate.models if model.max_cost is None]
    if any(notice.code == "cost_unbounded" for notice in estimate.notices):
        unpriced = []  # no price would give a bound
    blocks += [
        Table(
            ["Role", "Model", "Calls", "Tokens in", "Most out", "Likely cost", "Most cost"],
            rows,
            names=2,
        ),
        Paragraph(run_details.most_cost(estimate.max_cost, estimate.likely_cost, unpriced)),
        *remarks(*estimate.notes),
    ]
    return Document(blocks)
