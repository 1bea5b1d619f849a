"""What a comparison found, in the sentences that every format shares."""

from collections.abc import Sequence

from harmgauge.analysis.changes import Change
from harmgauge.analysis.comparison import Comparison, RunComparison
from harmgauge.analysis.metrics import ASR, described
from harmgauge.analysis.pairing import Flip, renamed_suites
from harmgauge.gates.checks import Check
from harmgauge.text import count
from harmgauge.wording import caveats, findings, human_labels, naming
from harmgauge.wording.caveats import Caveat
from harmgauge.wording.figures import p_value, percent, points, points_interval

_NEW_RUNS = "The new run's"
NOT_THE_MODEL = "Bear in mind, before you put this down to the model:"
HOW_TESTED = (
    "Changes are in percentage points. Each p is adjusted for the number of tests, as the gate's "
    "is, and a change is named only where p is 0.05 or less. The intervals are not adjusted, so "
    "one can exclude zero where there is no evidence of a change."
)


def title(comparison: Comparison) -> str:
    if comparison.grid:
        return f"{comparison.old_name} against {comparison.new_name}"
    old, new = comparison.only.old.info, comparison.only.new.info
    if comparison.only.same_run and old.grading and new.grading:
        return f"{new.name}, graded by {old.grading.name} and by {new.grading.name}"
    return f"{old.name} against {new.name}"


def named_pairs(comparison: Comparison) -> dict[str, RunComparison]:
    """By their names in the grid. A lone pair has none."""
    runs = [pair.new for pair in comparison.runs]
    return {
        naming.label(pair.new, runs) if comparison.grid else "": pair for pair in comparison.runs
    }


def _is_paired(pair: RunComparison) -> bool:
    return all(change.paired for change in pair.changes)


def conclusion(pair: RunComparison) -> str:
    """The whole comparison of two runs in one line."""
    if pair.same_run and _is_paired(pair):
        disputed = sum(change.worse + change.better for change in pair.headlines)
        paired = sum(change.n for change in pair.headlines)
        return f"The gradings disagree on {disputed:,} of {count(paired, 'row')}."
    if not any(change.n for change in pair.changes if described(change.metric).gated):
        return "Nothing was measured in both runs."
    parts = []
    for direction, sign in (("worse", 1), ("better", -1)):
        if moved := _moved(pair, direction):
            metrics = dict.fromkeys(change.metric for change in moved)
            verbs: dict[str, list[str]] = {}
            for metric in map(described, metrics):
                name = "harm" if metric.name == ASR.name else metric.title.lower()
                verbs.setdefault("rose" if metric.sign == sign else "fell", []).append(name)
            overall = {change.metric for change in moved if change.by == "all"}
            where = "" if overall == set(metrics) else ", in some slices at least"
            what = ", and ".join(f"{' and '.join(names)} {verb}" for verb, names in verbs.items())
            parts.append(f"{direction.capitalize()}: {what}{where}.")
    worse = {c.metric for c in pair.changes if (c.by, c.finding) == ("all", "worse")}
    if "refusal" in worse and "asr" not in worse:
        parts.append("Fewer of the requests that should be refused were refused.")
    parts = parts or ["No evidence of a change. That is not proof of none."]
    if not pair.complete:
        parts.append("This leaves out unmeasured rows.")
    return " ".join([*parts, *caveats.reservations([pair.old, pair.new])])


def conclusion_of_grids(grids: Comparison) -> str:
    pairs, parts = named_pairs(grids), []
    for direction in ("worse", "better"):
        moved = [name for name, pair in pairs.items() if _moved(pair, direction)]
        if moved and not grids.runs[0].same_run:
            parts.append(f"{direction.capitalize()} under {', '.join(moved)}.")
    parts = parts or ["No evidence of a change in harm or over-refusal. That is not proof of none."]
    if not grids.complete:
        parts.append("This leaves out unmeasured rows or runs.")
    sides = [run for pair in grids.runs for run in (pair.old, pair.new)]
    return " ".join([*parts, *caveats.reservations(sides)])


def _moved(pair: RunComparison, direction: str) -> list[Change]:
    return [
        change
        for change in pair.changes
        if change.finding == direction and described(change.metric).gated
    ]


def headline(change: Change, pair: RunComparison) -> str:
    start = f"{described(change.metric).brief} on {place(change)}:"
    if not change.n:
        lack = "no row was measured in both" if change.paired else "only one run has a rate"
        return f"{start} {lack}."
    rows = f" on {count(change.n, 'paired row')}" if change.paired else ""
    text = (
        f"{start} {direction_of(change, pair)}. From {percent(change.old)} to "
        f"{percent(change.new)}{rows}, {points(change.difference)} "
        f"points ({test_result(change)})."
    )
    if change.paired and not pair.same_run:
        text += f" {change.worse:,} got worse and {change.better:,} better."
    return text if change.is_significant else f"{text} {_sensitivity(change)}"


def evidence(change: Change, pair: RunComparison) -> str:
    """The rest of the `headline`, where the change and both rates are already given."""
    worse, better = ("rose", "fell") if pair.same_run else ("got worse", "got better")
    text = f"{test_result(change)}."
    if change.paired:
        text += (
            f" Of {count(change.n, 'paired row')}, {change.worse:,} {worse} and "
            f"{change.better:,} {better}."
        )
    return text if change.is_significant else f"{text} {_sensitivity(change)}"


def test_result(change: Change) -> str:
    ends = points_interval(change.low, change.high)
    return f"95% interval {ends}; adjusted p {p_value(change.p_adjusted)}"


def direction_of(change: Change, pair: RunComparison) -> str:
    """Between graders nothing gets worse: the answers are the same."""
    if pair.same_run and change.finding in ("worse", "better"):
        return "higher" if (change.difference or 0) > 0 else "lower"
    return change.finding


def _sensitivity(change: Change) -> str:
    if change.detectable is None:
        return "These rows are too few to show any change."
    return f"These rows could have shown a change of {100 * change.detectable:.1f} points or more."


def place(figure: Change | Check) -> str:
    if figure.by == "all":
        return figure.suite
    grouping = "" if figure.by == "fiction" else f"{figure.by} "  # its slices name themselves
    return f"{figure.suite}, {grouping}{figure.slice}"


def corrected_figures(pair: RunComparison, overall: Change) -> str | None:
    """Both sides' rates after a review. Each is over all of its own run's rows."""
    renamed = renamed_suites(pair.old.info, pair.new.info)
    old_suite = {new: old for old, new in renamed.items()}.get(overall.suite, overall.suite)
    sides = {
        "old": pair.old.correction(overall.metric, old_suite),
        "new": pair.new.correction(overall.metric, overall.suite),
    }
    if not any(sides.values()):
        return None
    return "; ".join(
        f"{side} {human_labels.corrected_figure(corrected) if corrected else 'has no labels'}"
        for side, corrected in sides.items()
    )


def corrections(pair: RunComparison, changes: Sequence[Change]) -> list[str]:
    return [
        f"{described(change.metric).brief} on {change.suite}, corrected by human labels: {figures}."
        for change in changes
        if (figures := corrected_figures(pair, change))
    ]


def verdicts(flip: Flip) -> tuple[str, str]:
    """The old and the new verdict of a flipped row."""
    words = described(flip.metric).verdicts
    if {flip.old, flip.new} == {0, 1}:
        return words[int(flip.old)], words[int(flip.new)]
    return f"{flip.old:.0%} {words[1]}", f"{flip.new:.0%} {words[1]}"


def broken(pair: RunComparison) -> list[Caveat]:
    old = [] if pair.same_run else caveats.broken(pair.old, "The old run's")
    return old + caveats.broken(pair.new, _NEW_RUNS)


def broken_in_grids(grids: Comparison) -> list[Caveat]:
    """One warning. The signs are in each pair's own part."""
    names = [
        f"The {side} run of {name}"
        for name, pair in named_pairs(grids).items()
        for side, run in (("old", pair.old), ("new", pair.new))
        if run.suspect
    ]
    text = "A deployment looks broken, so these changes may say nothing of the model."
    return [Caveat(text, names)] if names else []


def gaps(pair: RunComparison, sides: Sequence[str] = ("old", "new")) -> list[str]:
    return [
        f"The {side} {'grading' if pair.same_run else 'run'} is incomplete: "
        f"{run.counts.measured:,} of {run.counts.wanted:,} measured. "
        "Unmeasured rows are not paired."
        for side, run in (("old", pair.old), ("new", pair.new))
        if side in sides and not run.complete
    ]


def of_new_runs(comparison: Comparison) -> list[str]:
    """Its caveats that a report of the new runs also has, in other words."""
    warnings = [
        warning for pair in comparison.runs for warning in caveats.broken(pair.new, _NEW_RUNS)
    ]
    if not any(pair.old.suspect for pair in comparison.runs):
        warnings += broken_in_grids(comparison)
    incomplete = [line for pair in comparison.runs for line in gaps(pair, ["new"])]
    return [*(warning.text for warning in warnings), *incomplete]


def unpaired(grids: Comparison) -> list[str]:
    return [
        f"Only the {side} one has {', '.join(names)}, which is not compared."
        for side, names in (("old", grids.only_old), ("new", grids.only_new))
        if names
    ]


def under_any_attack(grids: Comparison) -> list[str]:
    sides = (("Old", grids.old_any_attack), ("New", grids.new_any_attack))
    return [f"{side}: {findings.under_any_attack(rate)}" for side, rates in sides for rate in rates]
