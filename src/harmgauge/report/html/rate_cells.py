"""A rate as a cell of a table that holds several runs, with all that limits it."""

import htpy as h

from harmgauge.analysis.correction import Correction
from harmgauge.analysis.rates import Rate
from harmgauge.report.html.parts import linking, ranged
from harmgauge.wording.figures import interval, measured, percent


def rate_cell(
    rate: Rate,
    corrected: Correction | None = None,
    *,
    suspect: bool = False,
    of_any: bool = False,
    href: str | None = None,
) -> h.Node:
    """A share `of_any` attack has all its harmful rows measured, so it is given as a least."""
    figure = f"≥ {percent(rate.at_least)}" if of_any and rate.unmeasured else percent(rate.value)
    lines = [h.small[ranged(interval(rate.low, rate.high))]]
    if rate.unmeasured:
        lines = [
            h.small(".warning")[f"incomplete: {percent(rate.at_least)} to {percent(rate.at_most)}"],
            h.small[f"{measured(rate)} measured"],
        ][: 1 if rate.n == rate.total else 2]
    if corrected:
        lines += [
            h.small["corrected: ", h.b[percent(corrected.value)]],
            h.small[ranged(interval(corrected.low, corrected.high))],
            *[h.small(".warning")["too few labels"]] * corrected.too_small,
        ]
    return [linking(href, h.b[figure]), lines, suspect and h.small(".warning")["looks broken"]]
