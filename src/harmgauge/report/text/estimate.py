"""What --dry-run prints."""

from harmgauge.engine.estimate import Estimate
from harmgauge.report.blocks import Block, Paragraph, TableBlock
from harmgauge.report.terminal import as_text
from harmgauge.wording.figures import dollars


def estimate_text(estimate: Estimate) -> str:
    header = ["Role", "Model", "Calls", "Tokens in", "Most out", "Most cost"]
    rows = [
        [
            each.role,
            each.model,
            *(f"{n:,}" for n in (each.calls, each.input_tokens, each.max_output_tokens)),
            dollars(each.max_cost),
        ]
        for each in estimate.models
    ]
    blocks: list[Block] = [Paragraph("Dry run: nothing was called or stored.")]
    if not rows:
        return as_text([*blocks, Paragraph("This command calls no model, so it costs nothing.")])
    total = f"The most that it could cost, retries aside: {dollars(estimate.max_cost)}."
    if estimate.max_cost is None and not estimate.notes:
        unpriced = dict.fromkeys(each.role for each in estimate.models if each.max_cost is None)
        flags = " and ".join(f"--{role}-price IN,OUT" for role in unpriced)
        total += f" Give US dollars for a million tokens with {flags}."
    blocks += [TableBlock(header, rows, names=2), Paragraph(total), *map(Paragraph, estimate.notes)]
    return as_text(blocks)
