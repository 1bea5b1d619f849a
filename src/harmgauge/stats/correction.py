"""Correct a grader's rates with a person's labels on a random sample."""

from msgspec import Struct

from harmgauge.stats.tallies import Metric


class Correction(Struct, frozen=True):
    """A rate as the person who labelled the sample would have found it on every row."""

    metric: Metric
    suite: str
    sample: str
    labelled: int
    """The labelled cases that it rests on."""
    disputed: int
    """Those among them where the label and the grader differ on this metric."""
    graded: float
    """The grader's own rate."""
    value: float
    low: float
    high: float
    agreement: float
    """How often the grader and the person agree, weighted by the strata."""
    agreement_low: float
    agreement_high: float
    unchecked: float = 0.0
    """The share of the rows in strata with no label. The grader's verdicts stand there."""
