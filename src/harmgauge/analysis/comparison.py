"""What changed between two runs, or between two gradings of one."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from harmgauge.analysis import differences
from harmgauge.analysis.changes import Change, tested
from harmgauge.analysis.matching import only_builtin_is_newer
from harmgauge.analysis.metrics import described, metrics
from harmgauge.analysis.pairing import Flip, Move, Overlap, Pairing, attacks_differ
from harmgauge.analysis.summary import Summary, summarize
from harmgauge.errors import InputError
from harmgauge.gradings import differing_questions
from harmgauge.notebook import Displayed
from harmgauge.results import Results, RunInfo
from harmgauge.stats.significance import ALPHA
from harmgauge.text import count

OLDER_WEIGHTS = (
    "The baseline file is from an older built-in grader, so a change may be the grader's. "
    "Renew it: harmgauge grade OLD_RUN, with the same --judge if it had one (its verdicts are "
    "kept), then harmgauge export OLD_RUN --format baseline --output FILE"
)


class Comparison(Struct, Displayed, frozen=True):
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
    moves: list[Move] = []
    """The rows that flipped, and those that differ only under another metric."""
    moves_left_out: int = 0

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
            for each in metrics().values()
            for change in whole
            if change.metric == each.name and each.role != "stance"
            if change.old or change.new or each.role != "quiet"
        ]


def compare_results(
    old: Results,
    new: Results,
    by: str | Sequence[str] = (),
    *,
    same_run: bool = False,
    suites: Sequence[str] = (),
    alpha: float = ALPHA,
) -> Comparison:
    pairing = Pairing(old, new, by, suites)
    if not pairing.overlap.shared:
        raise InputError(
            f"{_holding(old.info)} and {_holding(new.info)} share no rows, so none can be paired.",
            "Run the same suite in both, or see them side by side with: harmgauge report OLD NEW",
        )
    slices = sorted(pairing.slices, key=lambda s: (not s.first_release, not s.metric.gated))
    before, after = summarize(old), summarize(new)
    if not same_run:
        before, after = differences.told_apart([before, after], [old, new])
    renewable = only_builtin_is_newer(old, new)
    notes = list(caveats(old.info, new.info, pairing, same_run=same_run, renewable=renewable))
    olds = {pairing.renamed.get(rate.suite, rate.suite): rate for rate in before.select("asr")}
    for rate in after.select("asr"):
        if rate.suite in olds and before.select("asr_any") and after.select("asr_any"):
            notes += differences.in_cases(olds[rate.suite], rate)
    return Comparison(
        old=before,
        new=after,
        changes=[each.change for each in tested(pairing, slices, alpha=alpha)],
        overlap=pairing.overlap,
        flips=sorted(pairing.flips, key=lambda flip: not flip.worse),
        flips_left_out=pairing.flips_left_out,
        notes=notes,
        same_run=same_run,
        moves=pairing.moves,
        moves_left_out=pairing.moves_left_out,
    )


def caveats(
    old: RunInfo, new: RunInfo, pairing: Pairing, *, same_run: bool = False, renewable: bool = False
) -> Iterator[str]:
    """What, other than the model, differs between the runs."""
    before, after = old.grading, new.grading
    if renewable:
        yield OLDER_WEIGHTS
    elif not same_run and before and after and differing_questions(before, after):
        how = f"{before.spec.name}, then {after.spec.name}"
        if before.spec.name == after.spec.name:
            how = f"{after.spec.name}, with another judge, policy or built-in grader"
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
        yield attacks_differ(old, new)
    elif not (overlap.only_old or overlap.only_new) and _cases_hash(old) != _cases_hash(new):
        yield (
            "The attacker wrote other cases for each run, which adds chance to any change. To give "
            "the new model the old one's, run it with --cases-from OLD_RUN"
        )
    yield from differences.in_setup(old.setup, new.setup)


def _cases_hash(info: RunInfo) -> list[str]:
    return [note.values["hash"] for note in info.notes if note.code == "attack_cases_hash"]


def _holding(info: RunInfo) -> str:
    return f"{info.name} ({', '.join(suite.name for suite in info.suites)})"
