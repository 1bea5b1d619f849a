"""A grid's table of attacks by functional category, for every format."""

from collections.abc import Iterator
from typing import NamedTuple

from harmgauge.analysis.any_attack import AnyAttack
from harmgauge.analysis.overview import Summary
from harmgauge.analysis.rates import Rate


class Table(NamedTuple):
    any_attack: AnyAttack
    slices: list[str]
    rows: dict[str, list[Rate | None]]
    """By attack: its ASR on each slice."""
    any_row: list[Rate | None]


def attack_tables(grid: Summary) -> Iterator[Table]:
    """One for each model and suite."""
    for share in grid.any_attack:
        # A lone category would only repeat the whole.
        any_row = [share, *share.functional] if len(share.functional) > 1 else [share]
        rows = {}
        for run in grid.of(share.model):
            rates = {
                (r.by, r.slice): r for r in run.rates if (r.metric, r.suite) == ("asr", share.suite)
            }
            rows[run.info.setup.attack.name] = [rates.get((r.by, r.slice)) for r in any_row]
        yield Table(share, [rate.slice for rate in any_row], rows, list(any_row))
