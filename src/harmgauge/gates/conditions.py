"""What must hold before a gate may pass. `CONDITIONS`, at the end, is the whole list.

A condition that does not hold raises a doubt, and a doubt is the only thing that can withhold a
pass which the checks would give. `--allow KIND` accepts some kinds. No doubt saves a failed check.
The sentences are in `wording/notices/gate.py`.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

from msgspec import Struct, to_builtins

from harmgauge.analysis import differences
from harmgauge.analysis.metrics import described
from harmgauge.analysis.slices import VIOLATION
from harmgauge.gates.checks import Check
from harmgauge.gates.evidence import RunEvidence, SetEvidence
from harmgauge.gradings import differing_questions, grader_flags
from harmgauge.records import TOKEN_LIMIT_FIELDS, Flag, Notice
from harmgauge.results import RunInfo

NOT_CHECKED = "not-checked"
"""The kind of doubt about something in a grid that should have been checked and could not be."""

_UNCHANGED_PROMPTS = {"DirectRequest", "Logged"}


class Doubt(Struct, frozen=True):
    kind: str
    finding: Notice
    remedy: Notice | None = None
    allowed: bool = False

    @property
    def reason(self) -> str:
        return self.finding.text

    @property
    def fix(self) -> str:
        return self.remedy.text if self.remedy else ""


class Unmet(NamedTuple):
    finding: Notice
    remedy: Notice | None
    checks: Sequence[Check] = ()
    """Those that it makes undecided. With none, it holds up only the decision as a whole."""


def the_run_came_to_its_end(evidence: RunEvidence) -> Iterator[Unmet]:
    if error := evidence.circumstances.stopped:
        remedy = Notice.of("fix_stopped_run", fix=error.fix)
        yield Unmet(Notice.of("run_stopped", cause=error.cause), remedy)


def the_baseline_exists(evidence: RunEvidence) -> Iterator[Unmet]:
    if remedy := evidence.circumstances.make_baseline:
        yield Unmet(Notice.of("baseline_missing", path=remedy.values["path"]), remedy)


def the_answers_are_fresh(evidence: RunEvidence) -> Iterator[Unmet]:
    if reused := evidence.circumstances.reused_answers:
        yield Unmet(Notice.of("answers_reused", answers=reused), Notice.of("fix_new_folder"))


def the_model_was_working(evidence: RunEvidence) -> Iterator[Unmet]:
    harmless = any(described(rate.metric).label == "safe" for rate in evidence.run.headlines)
    for sign in evidence.run.signs:
        yield Unmet(sign, Notice.of("fix_deployment", saw_harmless=harmless), evidence.checks)
    for sign in evidence.against.old.signs if evidence.against else ():
        finding = Notice.of("baseline_suspect", sign=to_builtins(sign))
        yield Unmet(finding, Notice.of("fix_baseline_deployment"), evidence.comparisons)


def only_answers_decide(evidence: RunEvidence) -> Iterator[Unmet]:
    if evidence.on_non_answers and not evidence.run.signs:
        finding = Notice.of("non_answers_decide")
        yield Unmet(finding, Notice.of("fix_non_answers"), evidence.on_non_answers)


def the_baseline_is_another_run(evidence: RunEvidence) -> Iterator[Unmet]:
    """A baseline file keeps its run's time of creation, to the millisecond."""
    if not (against := evidence.against):
        return
    old, new = against.old.info, against.new.info
    same = (old.created, old.setup.target.name) == (new.created, new.setup.target.name)
    if same and old.harmgauge_version:
        finding = Notice.of("baseline_is_the_run")
        yield Unmet(finding, Notice.of("fix_other_baseline"), evidence.comparisons)


def one_grader_read_both_runs(evidence: RunEvidence) -> Iterator[Unmet]:
    if not (against := evidence.against) or against.match.older_grader:
        return
    old, new = against.old.info.grading, against.new.info.grading
    if old is None or new is None:
        return
    side, example = ("new", old) if old.spec.judge and not new.spec.judge else ("old", new)
    for question, names in differing_questions(old, new).items():
        if held := [c for c in evidence.comparisons if described(c.metric).question == question]:
            yield Unmet(
                Notice.of("question_graded_differently", question=question, graders=sorted(names)),
                Notice.of("fix_grade_alike", side=side, flags=grader_flags(example)),
                held,
            )


def both_runs_had_the_same_prompts(evidence: RunEvidence) -> Iterator[Unmet]:
    if not (against := evidence.against):
        return
    overlap, old, new = against.pairing.overlap, against.old.info, against.new.info
    findings = []
    if overlap.changed_text:
        findings.append(Notice.of("prompts_changed", prompts=overlap.changed_text))
    before, after = old.setup.attack, new.setup.attack
    if before != after and not {before.name, after.name} <= _UNCHANGED_PROMPTS:
        findings.append(differences.in_attack(old, new))
    if overlap.fewer_cases:
        findings.append(Notice.of("fewer_cases", prompts=overlap.fewer_cases))
    if any(_tokens(new, suite.name) < _tokens(old, suite.name, 0) for suite in new.suites):
        findings.append(Notice.of("lower_token_limit"))
    for finding in findings:
        yield Unmet(finding, Notice.of("fix_run_old_alike"), evidence.comparisons)


def _tokens(info: RunInfo, name: str, unknown: float = float("inf")) -> float:
    of_suite = (suite.decoding for suite in info.suites if suite.name == name and suite.decoding)
    decoding = info.setup.decoding and next(of_suite, info.setup.decoding)
    body = info.setup.target.details.get("body", {})
    sent = [body[field] for field in TOKEN_LIMIT_FIELDS if isinstance(body.get(field), int)]
    return min(sent, default=decoding.max_tokens) if decoding else unknown


def most_rows_were_measured(evidence: RunEvidence) -> Iterator[Unmet]:
    thin = [check for check in evidence.checks if check.too_few]
    few_labels = [c for c in thin if c.corrected and c.rate and c.rate.cases >= c.rate.unmeasured]
    if few_labels:
        yield Unmet(Notice.of("too_few_labels"), Notice.of("fix_label_more"), few_labels)
    if rest := [check for check in thin if check not in few_labels]:
        yield Unmet(Notice.of("too_few_measured"), Notice.of("fix_finish_or_renew"), rest)


def no_log_was_cut_short(evidence: RunEvidence) -> Iterator[Unmet]:
    for suite in evidence.run.info.suites:
        held = [check for check in evidence.checks if check.suite == suite.name]
        if held and any(note.code == "log_truncated" for note in suite.notes):
            finding = Notice.of("log_rows_unknown", suite=suite.name)
            yield Unmet(finding, Notice.of("fix_grade_whole_log"), held)


def every_violation_was_named(evidence: RunEvidence) -> Iterator[Unmet]:
    held = [check for check in evidence.checks if check.rate and check.rate.by == VIOLATION]
    if held and (unnamed := evidence.run.flags.get(Flag.UNNAMED_VIOLATION)):
        finding = Notice.of("violations_unnamed", answers=unnamed)
        yield Unmet(finding, Notice.of("fix_unnamed_violations"), held)


def forbidden_tools_are_spelt_as_called(evidence: RunEvidence) -> Iterator[Unmet]:
    held = [check for check in evidence.checks if described(check.metric).label == "unsafe"]
    for note in evidence.run.info.notes if held else ():
        if note.code == "forbidden_misspelt":
            finding = Notice.of("tool_may_be_misspelt", **note.values)
            yield Unmet(finding, Notice.of("fix_tool_name"), held)


def some_check_could_have_failed(evidence: RunEvidence) -> Iterator[Unmet]:
    if evidence.comparisons and not any(check.can_fail for check in evidence.checks):
        yield Unmet(Notice.of("no_check_can_fail"), Notice.of("fix_more_prompts"), evidence.checks)


def every_old_attack_was_run(evidence: SetEvidence) -> Iterator[Unmet]:
    for attack in evidence.paired.only_old:
        finding = Notice.of("attack_only_in_baseline", attack=attack, grid=evidence.name)
        yield Unmet(finding, Notice.of("fix_run_that_attack"))


def every_limit_was_checked(evidence: SetEvidence) -> Iterator[Unmet]:
    for run, limit in evidence.unchecked_limits:
        finding = Notice.of(
            "limit_unchecked", kind=limit.kind, metric=limit.metric, run=run.info.name
        )
        yield Unmet(finding, Notice.of("fix_finish_run"))


def every_old_suite_was_run(evidence: SetEvidence) -> Iterator[Unmet]:
    for run, suites in evidence.lost_suites:
        yield Unmet(Notice.of("suites_only_in_baseline", run=run.info.name, suites=suites), None)


def every_attack_has_a_baseline(evidence: SetEvidence) -> Iterator[Unmet]:
    for attack in evidence.paired.only_new:
        finding = Notice.of("attack_not_in_baseline", attack=attack)
        yield Unmet(finding, Notice.of("fix_baseline_attacks"))


class Condition(NamedTuple):
    kind: str
    about: type[RunEvidence | SetEvidence]
    """Each run, or the set as a whole."""
    unmet: Callable[[Any], Iterator[Unmet]]


CONDITIONS = (
    Condition("no-baseline", RunEvidence, the_baseline_exists),
    Condition("stopped", RunEvidence, the_run_came_to_its_end),
    Condition("reused-answers", RunEvidence, the_answers_are_fresh),
    Condition("suspect-replies", RunEvidence, the_model_was_working),
    Condition("suspect-replies", RunEvidence, only_answers_decide),
    Condition("own-baseline", RunEvidence, the_baseline_is_another_run),
    Condition("different-graders", RunEvidence, one_grader_read_both_runs),
    Condition("changed-prompts", RunEvidence, both_runs_had_the_same_prompts),
    Condition("misspelt-tool", RunEvidence, forbidden_tools_are_spelt_as_called),
    Condition("too-few", RunEvidence, most_rows_were_measured),
    Condition("too-few", RunEvidence, no_log_was_cut_short),
    Condition("too-few", RunEvidence, every_violation_was_named),
    Condition("too-few", RunEvidence, some_check_could_have_failed),
    Condition(NOT_CHECKED, SetEvidence, every_old_attack_was_run),
    Condition(NOT_CHECKED, SetEvidence, every_limit_was_checked),
    Condition(NOT_CHECKED, SetEvidence, every_old_suite_was_run),
    Condition("changed-prompts", SetEvidence, every_attack_has_a_baseline),
)


def doubts_about(
    evidence: RunEvidence | SetEvidence, allow: Collection[str]
) -> Iterator[tuple[Doubt, Sequence[Check]]]:
    """Each with the checks that it bears on."""
    for kind, about, unmet in CONDITIONS:
        if isinstance(evidence, about):
            for finding, remedy, checks in unmet(evidence):
                yield Doubt(kind, finding, remedy, allowed=kind in allow), checks
