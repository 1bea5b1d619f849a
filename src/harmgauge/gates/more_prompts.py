"""How many more prompts would settle an undecided gate, and which `--limit` draws them."""

from collections.abc import Mapping, Sequence
from math import ceil
from typing import Any

from harmgauge.analysis.metrics import described
from harmgauge.gates.checks import Check, sample_of
from harmgauge.gates.evidence import RunEvidence
from harmgauge.records import Notice
from harmgauge.store.folders import SETTINGS

_EVERY_ROW = 1_000_000


def ask_more(evidence: RunEvidence, checks: Sequence[Check]) -> Notice:
    """A larger `--limit` if the suites have rows to spare, or else a longer file."""
    sides = [evidence.run, *([evidence.against.old] if evidence.against else [])]
    if any(side.counts.not_sampled for side in sides):
        return Notice.of("fix_judge_more", with_baseline=bool(checks[0].change))
    limits, more = [], 0
    for check in checks:
        needed = check.more_prompts or _EVERY_ROW
        if sample := sample_of(evidence.run.info, check.suite):
            limits.append(_larger_limit(sample, check, needed))
            needed = limits[-1] - sample.values.get("rows", 0)
        more = max(more, needed)
    return _ask_again(evidence, more, max(limits, default=0), with_baseline=bool(checks[0].change))


def ask_all(evidence: RunEvidence, samples: Sequence[Mapping[str, Any]]) -> Notice:
    """A `--limit` that leaves out no row of these sampled suites."""
    sizes = [sample.get("total", _EVERY_ROW) for sample in samples]
    left_out = sum(sizes) - sum(sample.get("rows", 0) for sample in samples)
    return _ask_again(evidence, left_out, max(sizes), with_baseline=False)


def _ask_again(evidence: RunEvidence, more: int, limit: int, *, with_baseline: bool) -> Notice:
    folder = evidence.folder if evidence.folder and evidence.folder.is_dir() else "RUN"
    old = evidence.subject.baseline_source
    can_be_run = old and old.path and (old.path / SETTINGS).is_file()
    return Notice.of(
        "fix_ask_more",
        prompts=more if more < _EVERY_ROW // 2 else 0,
        limit=limit,
        start=[evidence.circumstances.command, *evidence.circumstances.flags],
        folder=str(folder),
        with_baseline=with_baseline,
        baseline=str(old.path) if old and can_be_run else "",
    )


def _larger_limit(sample: Notice, check: Check, more: int) -> int:
    """The `--limit` that draws so many more of the check's prompts, with some to spare."""
    if "unsafe" not in sample.values:  # an earlier release did not record the suite's size
        return _EVERY_ROW
    total: int = sample.values["total"]
    unsafe: int = sample.values["unsafe"]
    of_label = unsafe if described(check.metric).label == "unsafe" else total - unsafe
    judged = check.rate.total if check.rate else check.change.n if check.change else 0
    in_proportion = (judged + more) * total / max(1, of_label)
    drawn: int = sample.values["rows"]
    return min(total, ceil(1.2 * max(in_proportion, drawn * (1 + more / max(1, judged)))))
