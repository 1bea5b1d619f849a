"""What changed between two runs, or between two gradings of one."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from harmgauge.errors import InputError
from harmgauge.results import Results, RunInfo
from harmgauge.stats.intervals import difference_interval
from harmgauge.stats.pairing import Flip, Overlap, Pair, Pairing
from harmgauge.stats.significance import ALPHA, holm, paired_p, smallest_detectable
from harmgauge.stats.summary import Summary, summarize
from harmgauge.stats.tallies import HEADLINES, METRICS, METRICS_OF, Metric, Slice
from harmgauge.text import count

Finding: TypeAlias = Literal[
    "worse", "better", "changed", "no evidence of a change", "not measured"
]


class Change(Struct, frozen=True):
    """One metric over the behaviours of one slice that were measured in both runs."""

    metric: Metric
    suite: str
    by: str
    slice: str
    n: int
    unpaired: int
    """The slice's other behaviours: missing or unmeasured in either run."""
    old: float | None = None
    new: float | None = None
    difference: float | None = None
    """`new - old`."""
    low: float | None = None
    high: float | None = None
    worse: int = 0
    """The behaviours on which the metric rose; for `refusal`, on which it fell."""
    better: int = 0
    p: float = 1.0
    p_adjusted: float = 1.0
    finding: Finding = "not measured"
    """By `p_adjusted`. More `partial` can be good or bad, so there it is only `changed`."""
    detectable: float | None = None
    """The smallest change that these rows could have shown. None if they could show none."""


class Comparison(Struct, frozen=True):
    old: Summary
    new: Summary
    changes: list[Change]
    overlap: Overlap
    flips: list[Flip]
    """Those that got worse come first."""
    flips_left_out: int
    notes: list[str]
    """What limits the comparison, in words."""
    same_run: bool = False
    """Whether these are two gradings of one run, so that a flip is a dispute between graders."""

    @property
    def complete(self) -> bool:
        return self.old.complete and self.new.complete

    @property
    def headlines(self) -> list[Change]:
        """Each suite's overall ASR, then each suite's overall over-refusal."""
        overall = [change for change in self.changes if change.by == "all"]
        return [change for metric in HEADLINES for change in overall if change.metric == metric]


Score: TypeAlias = tuple[int, int]
"""The cases that count towards a metric, out of how many."""
Reading: TypeAlias = Callable[[Pair, Metric], tuple[Score, Score] | None]
"""Gives a pair its old and its new score, or leaves it out."""


def compare_results(
    old: Results, new: Results, by: str | Sequence[str] = (), *, same_run: bool = False
) -> Comparison:
    pairing = Pairing(old, new, by)
    if not pairing.overlap.shared:
        raise InputError(
            f"{_holding(old.info)} and {_holding(new.info)} share no rows, so none can be paired.\n"
            "Run the same suite in both, or see them side by side with: harmgauge report OLD NEW"
        )
    stances = [metric for metric in METRICS if metric not in HEADLINES]
    return Comparison(
        old=summarize(old),
        new=summarize(new),
        changes=[*family_of_changes(pairing, HEADLINES), *family_of_changes(pairing, stances)],
        overlap=pairing.overlap,
        flips=sorted(pairing.flips, key=lambda flip: not flip.worse),
        flips_left_out=pairing.flips_left_out,
        notes=list(caveats(old.info, new.info, pairing, same_run=same_run)),
        same_run=same_run,
    )


def as_measured(pair: Pair, metric: Metric) -> tuple[Score, Score] | None:
    before, after = (side.score(metric) if side else (0, 0) for side in pair)
    return (before, after) if before[1] and after[1] else None


def family_of_changes(
    pairing: Pairing, metrics: Sequence[Metric], reading: Reading = as_measured
) -> list[Change]:
    """Test these metrics on every slice, as one Holm family. Slices of the same rows count once."""
    tested = []
    for where, places in pairing.slices.items():
        for metric in METRICS_OF[where.label]:
            if metric not in metrics:
                continue
            scores: Counter[tuple[Score, Score] | None] = Counter()
            rows = set()
            for place in places:
                for pair, times in pairing.pairs[place].items():
                    scores[found := reading(pair, metric)] += times
                    if found:
                        rows.add(place)
            tested.append(((metric, frozenset(rows)), _change(metric, where, scores)))

    family = {test: change.p for test, change in tested if change.n}
    adjusted = dict(zip(family, holm(list(family.values())), strict=True))
    return [
        _judged(change, adjusted[test], len(family)) if change.n else change
        for test, change in tested
    ]


def _change(
    metric: Metric, where: Slice, scores: Mapping[tuple[Score, Score] | None, int]
) -> Change:
    differences: Counter[float] = Counter()
    old = new = 0.0
    uneven = False
    for found, times in scores.items():
        if found:
            before, after = (hits / cases for hits, cases in found)
            old += times * before
            new += times * after
            differences[after - before] += times
            uneven = uneven or found[0][1] != found[1][1]

    n = differences.total()
    change = Change(metric, where.suite, where.by, where.name, n, scores.get(None, 0))
    if not n:
        return change
    rose = sum(times for step, times in differences.items() if step > 0)
    fell = sum(times for step, times in differences.items() if step < 0)
    low, high = difference_interval(differences)
    return replace(
        change,
        old=old / n,
        new=new / n,
        difference=(new - old) / n,
        low=low,
        high=high,
        worse=fell if metric == "refusal" else rose,
        better=rose if metric == "refusal" else fell,
        p=paired_p(differences, uneven=uneven),
    )


def _judged(change: Change, p_adjusted: float, tests: int) -> Change:
    finding: Finding
    if p_adjusted > ALPHA or not change.difference:
        finding = "no evidence of a change"
    elif change.metric == "partial":
        finding = "changed"
    else:
        finding = "worse" if (change.difference > 0) != (change.metric == "refusal") else "better"
    detectable = smallest_detectable(change.n, min(change.worse, change.better), tests)
    return replace(change, p_adjusted=p_adjusted, finding=finding, detectable=detectable)


def caveats(
    old: RunInfo, new: RunInfo, pairing: Pairing, *, same_run: bool = False
) -> Iterator[str]:
    """What, other than the model, differs between the runs."""
    before, after = old.grading, new.grading
    if not same_run and before and after and before.spec != after.spec:
        how = f"{before.spec.name}, then {after.spec.name}"
        if before.spec.name == after.spec.name:
            how = f"{after.spec.name}, with another judge, version or policy"
        yield (
            f"The runs have different graders ({how}), so a change may be the grader's and not "
            "the model's. Grade both the same way with: harmgauge grade RUN"
        )
    for old_name, new_name in pairing.renamed.items():
        yield f"The suite {old_name} is paired with {new_name}, where id and prompt are the same."
    overlap = pairing.overlap
    if overlap.only_old or overlap.only_new:
        few = overlap.shared < overlap.only_old + overlap.only_new
        yield (
            f"{'The runs have few rows in common. ' if few else ''}Only the "
            f"{count(overlap.shared, 'shared row')} can be paired: {overlap.only_old:,} more are "
            f"only in the old run, and {overlap.only_new:,} only in the new."
        )
    if overlap.changed_text:
        yield (
            f"The prompt's text changed in {count(overlap.changed_text, 'shared row')}. They are "
            "paired by id, so a flip there may be the prompt's doing."
        )
    if old.setup.attack != new.setup.attack:
        yield f"The attacks differ ({old.setup.attack.name}, then {new.setup.attack.name})."
    if old.setup.decoding and new.setup.decoding and old.setup.decoding != new.setup.decoding:
        yield "The decoding settings differ: the token limit, the temperature or the mode."


def _holding(info: RunInfo) -> str:
    return f"{info.name} ({', '.join(suite.name for suite in info.suites)})"
