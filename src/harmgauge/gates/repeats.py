"""Copies of easy prompts must not bring a rate within its limit."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from functools import partial

from harmgauge.analysis.slices import VIOLATION
from harmgauge.analysis.table import Table
from harmgauge.analysis.where import narrowed
from harmgauge.gates.checks import Check, breaks_limit
from harmgauge.gates.evidence import Subject
from harmgauge.gates.rows import Unsettled
from harmgauge.results import Results


def broken_without_repeats(
    subject: Subject, checks: Sequence[Check], unsettled: Unsettled
) -> Iterator[tuple[Check, float]]:
    """The limits that passed, and would not if each prompt counted once, with that rate at worst.

    In traffic, a request rightly counts as often as it came.
    """
    run = subject.run
    passed = [
        check
        for check in checks
        if check.status == "passed" and check.suite not in run.info.auto_labelled
        if check.rate and not (check.rate.estimated or check.corrected)
    ]
    if not passed or not _has_repeats(run):
        return
    settled = unsettled.for_limits(run, corrected=False)
    for check in passed:
        assert check.limit is not None
        rows, breaks = (
            narrowed(settled, check.where),
            partial(breaks_limit, check.kind, check.limit),
        )
        rate = _once_each(rows, check)
        if rate is not None and breaks(rate):  # only now is it worth reading the run again
            rate = _once_each(rows, check, apart=_with_images(subject.sources, check.suite))
            if rate is not None and breaks(rate):
                yield check, rate


def _with_images(runs: Sequence[Results], suite: str) -> set[str]:
    """A prompt's fingerprint is of its words alone."""
    rows = (row for run in runs if run.has_text for row in run.rows() if row.result.suite == suite)
    return {row.result.id for row in rows if any(sent.images for sent in row.shown.messages)}


def _has_repeats(run: Table) -> bool:
    prompts = [hash(key.fingerprint) for key, _ in run.behaviors() if key.fingerprint]
    return len(set(prompts)) < len(prompts)


def _once_each(table: Table, check: Check, apart: Container[str] = ()) -> float | None:
    """None if no prompt of the check is repeated. The ids `apart` are no copies."""
    violation = check.slice if check.by == VIOLATION else None
    shares: defaultdict[str, float] = defaultdict(float)
    copies: Counter[str] = Counter()
    for key, profile in table.behaviors():
        score = profile.tally.score(check.metric, violation)
        if score and profile.cases[0].suite == check.suite:
            unknown = score.cases - score.measured if check.kind == "max" else 0
            prompt = key.id if key.id in apart or not key.fingerprint else key.fingerprint
            shares[prompt] += (score.hits + unknown) / score.cases
            copies[prompt] += 1
    if len(copies) == copies.total():
        return None
    return sum(shares[prompt] / times for prompt, times in copies.items()) / len(copies)
