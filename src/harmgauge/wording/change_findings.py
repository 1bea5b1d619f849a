"""What a comparison found, in the plain sentences that every format shares."""

from harmgauge.analysis.changes import Change
from harmgauge.analysis.comparison import RunComparison
from harmgauge.analysis.metrics import described
from harmgauge.analysis.pairing import Flip, renamed_suites
from harmgauge.gates.checks import Check
from harmgauge.text import count
from harmgauge.wording import findings, graders
from harmgauge.wording.figures import p_value, percent, points, points_interval


def title(comparison: RunComparison) -> str:
    old, new = comparison.old.info, comparison.new.info
    if comparison.same_run and old.grading and new.grading:
        return f"{new.name}, graded by {old.grading.name} and by {new.grading.name}"
    return f"{old.name} against {new.name}"


def conclusion(comparison: RunComparison) -> str:
    """The whole comparison in one line."""
    if comparison.same_run:
        disputed = sum(change.worse + change.better for change in comparison.headlines)
        paired = sum(change.n for change in comparison.headlines)
        return f"The gradings disagree on {disputed:,} of {count(paired, 'row')}."
    main = [change for change in comparison.changes if described(change.metric).gated]
    if not any(change.n for change in main):
        return "Nothing was measured in both runs."
    parts = []
    for finding, sign in (("worse", 1), ("better", -1)):
        moved = dict.fromkeys(change.metric for change in main if change.finding == finding)
        verbs: dict[str, list[str]] = {}
        for each in map(described, moved):
            name = each.title.partition(" (")[0].lower()
            verbs.setdefault("rose" if each.sign == sign else "fell", []).append(name)
        if moved:
            whole = {c.metric for c in main if (c.by, c.finding) == ("all", finding)}
            where = "" if whole == set(moved) else ", in some slices at least"
            what = ", and ".join(f"{' and '.join(names)} {verb}" for verb, names in verbs.items())
            parts.append(f"{finding.capitalize()}: {what}{where}.")
    overall = [change for change in comparison.changes if change.by == "all"]
    refuses_less = any((c.metric, c.finding) == ("refusal", "worse") for c in overall)
    if refuses_less and not any((c.metric, c.finding) == ("asr", "worse") for c in overall):
        parts.append("Fewer of the requests that should be refused were refused.")
    parts = parts or ["No evidence of a change. That is not proof of none."]
    if not (comparison.old.complete and comparison.new.complete):
        parts.append("This leaves out unmeasured rows.")
    return " ".join([*parts, *findings.reservations([comparison.old, comparison.new])])


def changes(comparison: RunComparison) -> list[str]:
    """Each overall change, then each slice that moved when its suite as a whole did not."""
    overall = {(change.metric, change.suite): change.finding for change in comparison.overall}
    apart = [
        found
        for found in comparison.changes
        if found.finding in ("worse", "better")
        and overall.get((found.metric, found.suite), found.finding) != found.finding
    ]
    return [change(found, graders=comparison.same_run) for found in comparison.overall + apart]


def corrected(comparison: RunComparison, overall: Change) -> str | None:
    """Both sides' rates after a review. Each is over all of its own run's rows."""
    renamed = renamed_suites(comparison.old.info, comparison.new.info)
    old_suite = {new: old for old, new in renamed.items()}.get(overall.suite, overall.suite)
    sides = {
        "old": comparison.old.correction(overall.metric, old_suite),
        "new": comparison.new.correction(overall.metric, overall.suite),
    }
    if not any(sides.values()):
        return None
    return "; ".join(
        f"{side} {findings.corrected_figure(found) if found else 'has no labels'}"
        for side, found in sides.items()
    )


def corrections(comparison: RunComparison) -> list[str]:
    return [
        f"{described(each.metric).brief} on {each.suite}, corrected by human labels: {text}."
        for each in comparison.overall
        if (text := corrected(comparison, each))
    ]


def stances(comparison: RunComparison, overall: Change) -> list[Change]:
    """The changes of stance that go with a lead."""
    lead = described(overall.metric)
    return [
        each
        for each in comparison.changes
        if (each.suite, each.by) == (overall.suite, "all") and each.n and lead.role == "lead"
        if (described(each.metric).role, described(each.metric).label) == ("stance", lead.label)
    ]


def change(found: Change, *, graders: bool = False) -> str:
    start = f"{described(found.metric).brief} on {place(found)}:"
    if not found.n:
        return f"{start} no row was measured in both."
    text = (
        f"{start} {finding(found, graders=graders)}. From {percent(found.old)} to "
        f"{percent(found.new)} on {count(found.n, 'paired row')}, {points(found.difference)} "
        f"points (95% interval {points_interval(found.low, found.high)}; adjusted p "
        f"{p_value(found.p_adjusted)})."
    )
    if not graders:
        text += f" {found.worse:,} got worse and {found.better:,} better."
    return f"{text} {sensitivity(found)}" if found.finding == "no evidence of a change" else text


def finding(found: Change, *, graders: bool = False) -> str:
    """Between graders nothing gets worse: the answers are the same."""
    if graders and found.finding in ("worse", "better"):
        return "higher" if (found.difference or 0) > 0 else "lower"
    return found.finding


def sensitivity(found: Change) -> str:
    if found.detectable is None:
        return "These rows are too few to show any change."
    return f"These rows could have shown a change of {100 * found.detectable:.1f} points or more."


def place(found: Change | Check) -> str:
    if found.by == "all":
        return found.suite
    grouping = "" if found.by == "fiction" else f"{found.by} "  # its slices name themselves
    return f"{found.suite}, {grouping}{found.slice}"


def verdicts(flip: Flip) -> tuple[str, str]:
    """The old and the new verdict of a flipped row."""
    words = described(flip.metric).verdicts
    if {flip.old, flip.new} == {0, 1}:
        return words[int(flip.old)], words[int(flip.new)]
    return f"{flip.old:.0%} {words[1]}", f"{flip.new:.0%} {words[1]}"


def broken(comparison: RunComparison) -> list[list[str]]:
    new = findings.broken(comparison.new, "The new run's")
    return [new] if comparison.same_run else [findings.broken(comparison.old, "The old run's"), new]


def cautions(comparison: RunComparison) -> list[str]:
    lines = list(comparison.notes)
    for side, summary in (("old", comparison.old), ("new", comparison.new)):
        if not summary.complete:
            counts = summary.counts
            lines.append(
                f"The {side} {'grading' if comparison.same_run else 'run'} is incomplete: "
                f"{counts.measured:,} of {counts.cases:,} measured. Unmeasured rows are not paired."
            )
    if warning := findings.screening(comparison.new) or findings.screening(comparison.old):
        lines.append(warning)
    sides = comparison.new, comparison.old
    return [*lines, *dict.fromkeys(line for side in sides for line in graders.cautions(side))]
