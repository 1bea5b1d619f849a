"""What changed between two runs, two grids, or two gradings of the same answers."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from harmgauge.analysis import differences
from harmgauge.analysis.any_attack import AnyAttack, any_attack
from harmgauge.analysis.changes import Change, tested
from harmgauge.analysis.forbidden_lists import flags_to_match
from harmgauge.analysis.matching import pair_runs, same_attack
from harmgauge.analysis.metrics import described, metrics
from harmgauge.analysis.pairing import Flip, Move, Overlap, Pairing
from harmgauge.analysis.rates import rates_of
from harmgauge.analysis.reading import Tables
from harmgauge.analysis.sets import OfRuns
from harmgauge.analysis.summary import RunSummary, summarize_table
from harmgauge.analysis.unpaired import unpaired_tests
from harmgauge.errors import InputError, unknown_name
from harmgauge.gradings import differing_questions, rank_of
from harmgauge.notebook import Displayed
from harmgauge.records import Notice
from harmgauge.results import Grading, Rank, Results, RunInfo, RunSet


class RunComparison(Struct, Displayed, frozen=True):
    old: RunSummary
    new: RunSummary
    changes: list[Change]
    overlap: Overlap
    flips: list[Flip]
    """Those that got worse come first."""
    flips_left_out: int
    notices: list[Notice]
    """What limits the comparison."""
    same_run: bool = False
    """Whether these are two gradings of one run, so that a flip is a dispute between graders."""
    moves: list[Move] = []
    """The rows that flipped, and those that differ only under another metric."""
    moves_left_out: int = 0

    @property
    def notes(self) -> list[str]:
        return [notice.text for notice in self.notices]

    @property
    def complete(self) -> bool:
        return self.old.complete and self.new.complete

    @property
    def headlines(self) -> list[Change]:
        """Each suite's overall ASR, then each suite's overall over-refusal."""
        return [change for change in self.overall if described(change.metric).role == "lead"]

    @property
    def overall(self) -> list[Change]:
        """The headlines, then the other overall changes that a report states."""
        whole = [change for change in self.changes if change.by == "all"]
        return [
            change
            for metric in metrics().values()
            for change in whole
            if change.metric == metric.name and metric.role != "stance"
            if change.old or change.new or metric.role != "quiet"
        ]


class Comparison(Struct, OfRuns[RunComparison], frozen=True):
    """Two runs or two grids compared."""

    old_name: str
    new_name: str
    grid: bool
    """Whether either side is a grid."""
    runs: list[RunComparison]
    """One for each new run that has its like among the old."""
    only_old: list[str] = []
    only_new: list[str] = []
    old_any_attack: list[AnyAttack] = []
    new_any_attack: list[AnyAttack] = []
    """Both are over the paired runs alone."""

    @property
    def complete(self) -> bool:
        whole = all(run.complete for run in self.runs)
        return whole and not self.only_old and not self.only_new

    @property
    def headlines(self) -> list[Change]:
        """Each run's overall changes in ASR and over-refusal, suite by suite."""
        return [change for run in self.runs for change in run.headlines]


def compare_sets(
    old: RunSet,
    new: RunSet,
    tables: Tables,
    by: str | Sequence[str] = (),
    suites: Sequence[str] = (),
) -> Comparison:
    paired = pair_runs(old, new)
    if not paired.pairs:
        raise InputError(
            f"{old.name} ({', '.join(paired.only_old)}) and {new.name} "
            f"({', '.join(paired.only_new)}) have no run in common, so none can be paired.",
            "Run the same attacks in both, or name one run's folder from each.",
        )
    known = dict.fromkeys(suite.name for _, run in paired.pairs for suite in run.info.suites)
    for name in (name for name in suites if name not in known):
        raise unknown_name("suite", name, known)
    matches = [
        (before, after)
        for before, after in paired.pairs
        if not suites or any(suite.name in suites for suite in after.info.suites)
    ]
    grid = old.grid or new.grid
    sides = list(zip(*paired.pairs, strict=True)) if grid else [(), ()]
    tables.expect(run for side in (*sides, *matches) for run in side)

    def under_any_attack(runs: Sequence[Results]) -> list[AnyAttack]:
        shares = any_attack(tables[run] for run in dict.fromkeys(runs))
        return [share for share in shares if share.suite in suites or not suites]

    old_name, new_name = differences.distinct_names([old.name, new.name], [old.path, new.path])
    return Comparison(
        old_name=old_name,
        new_name=new_name,
        grid=grid,
        runs=[_compare(*match, tables, by, suites, paired.alpha) for match in matches],
        only_old=paired.only_old,
        only_new=paired.only_new,
        old_any_attack=under_any_attack(sides[0]),
        new_any_attack=under_any_attack(sides[1]),
    )


def _compare(
    old_run: Results,
    new_run: Results,
    tables: Tables,
    by: str | Sequence[str],
    suites: Sequence[str],
    alpha: float,
) -> RunComparison:
    old, new = tables[old_run], tables[new_run]
    same_run = old_run.origin == new_run.origin and old.info.grading != new.info.grading
    of_graders = same_run or bool(differing_questions(old.info.grading, new.info.grading))
    pairing = Pairing(old, new, by, suites, of_graders=of_graders)
    if not (pairing.overlap.shared or pairing.is_unpaired):
        raise InputError(
            f"{_holding(old.info)} and {_holding(new.info)} share no rows, so none can be paired.",
            "Run the same suite in both, or see them side by side with: harmgauge report OLD NEW",
        )
    before, after = summarize_table(old), summarize_table(new)
    if not same_run:
        before, after = differences.told_apart([before, after], [old_run.path, new_run.path])
    notices = list(caveats(pairing, same_run=same_run))
    olds = {pairing.renamed.get(rate.suite, rate.suite): rate for rate in before.select("asr")}
    for rate in after.select("asr"):
        if rate.suite in olds and before.select("asr_any") and after.select("asr_any"):
            notices += differences.in_cases(olds[rate.suite], rate)
    slices = sorted(pairing.slices, key=lambda where: not where.metric.gated)
    if pairing.is_unpaired:
        rates = rates_of(old, by), rates_of(new, by)
        tests = unpaired_tests(*rates, pairing.renamed, suites=suites, alpha=alpha)
    else:
        tests = tested(pairing, slices, alpha=alpha)
    return RunComparison(
        old=before,
        new=after,
        changes=[test.change for test in tests],
        overlap=pairing.overlap,
        flips=sorted(pairing.flips, key=lambda flip: not flip.worse),
        flips_left_out=pairing.flips_left_out,
        notices=notices,
        same_run=same_run,
        moves=pairing.moves,
        moves_left_out=pairing.moves_left_out,
    )


def _rank(grading: Grading) -> Rank:
    return rank_of(grading, grading.spec.name)


def caveats(pairing: Pairing, *, same_run: bool = False) -> Iterator[Notice]:
    """What, other than the model, differs between the runs."""
    old, new = pairing.old, pairing.new
    before, after = old.grading, new.grading
    if not same_run and before and after and differing_questions(before, after):
        # A comparison reads each run by its highest grader, so the lower must be raised.
        side, other = ("new", before) if _rank(before) > _rank(after) else ("old", after)
        flags = flags_to_match(old if side == "old" else new, other, urls=False)
        yield Notice.of(
            "graders_differ", old=before.spec.name, new=after.spec.name, side=side, flags=flags
        )
    if pairing.is_unpaired:
        yield Notice.of("compared_unpaired")
    for old_name, new_name in () if pairing.is_unpaired else pairing.renamed.items():
        yield Notice.of("suite_renamed", suite=new_name, old=old_name)
    if moved := pairing.moved:
        yield Notice.of("prompts_moved", rows=moved)
    overlap = pairing.overlap
    has_the_same_rows = not (overlap.only_old or overlap.only_new)
    if not has_the_same_rows:
        yield Notice.of(
            "rows_unpaired",
            shared=overlap.shared,
            only_old=overlap.only_old,
            only_new=overlap.only_new,
        )
    if overlap.changed_text:
        yield Notice.of("prompts_edited", rows=overlap.changed_text)
    if not same_attack(old, new):
        yield differences.in_attack(old, new)
    elif differences.cases_hash(old) != differences.cases_hash(new) and has_the_same_rows:
        yield Notice.of("attack_cases_differ")
    yield from differences.in_setup(old.setup, new.setup)


def _holding(info: RunInfo) -> str:
    return f"{info.name} ({', '.join(suite.name for suite in info.suites)})"
