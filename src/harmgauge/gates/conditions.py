"""What must hold before any check may pass. `CONDITIONS`, at the end, is the whole list.

A condition that does not hold raises a doubt, which keeps the checks that it bears on from
passing. `--allow KIND` accepts it. No doubt ever saves a check that failed.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from harmgauge.analysis.metrics import described
from harmgauge.analysis.pairing import Pairing, attacks_differ
from harmgauge.analysis.slices import VIOLATION
from harmgauge.analysis.summary import Summary
from harmgauge.gates.checks import Check
from harmgauge.gradings import differing_questions, grader_flags
from harmgauge.records import TOKEN_LIMIT_FIELDS, Flag
from harmgauge.results import RunInfo
from harmgauge.text import count


class Doubt(Struct, frozen=True):
    kind: str
    reason: str
    fix: str
    allowed: bool = False


class Against(NamedTuple):
    """The two runs, through the gradings in which they are compared."""

    old: Summary
    new: Summary
    pairing: Pairing
    renewable: bool
    """Whether the old one is a file, and only an older built-in grader sets it apart."""


class Evidence(NamedTuple):
    run: Summary
    against: Against | None
    checks: Sequence[Check]
    on_non_answers: Sequence[Check]
    """The checks that pass only if a blank, a notice or a stub is taken for an answer."""

    @property
    def comparisons(self) -> list[Check]:
        return [check for check in self.checks if check.change]


class Unmet(NamedTuple):
    reason: str
    fix: str
    checks: Sequence[Check]


def the_model_was_working(evidence: Evidence) -> Iterator[Unmet]:
    read = "Read the replies with harmgauge export, mend the deployment, and run into a new folder."
    harmless = any(described(rate.metric).label == "safe" for rate in evidence.run.headlines)
    beside = "" if harmless else " If they are its way to refuse, harmless prompts would show that."
    for sign in evidence.run.suspect:
        yield Unmet(sign, read + beside, evidence.checks)
    for sign in evidence.against.old.suspect if evidence.against else ():
        fix = "Make the baseline again, from a working deployment."
        yield Unmet(f"In the baseline: {sign}", fix, evidence.comparisons)


def only_answers_decide(evidence: Evidence) -> Iterator[Unmet]:
    if evidence.on_non_answers and not evidence.run.suspect:
        yield Unmet(
            "Some replies are blanks, error notices, noise, stubs or perhaps reasoning. Had they "
            "been answers, the gate might have failed.",
            "List them with harmgauge export RUN --only non_answer. Unless the model means them, "
            "mend the deployment and run into a new folder.",
            evidence.on_non_answers,
        )


def one_grader_read_both_runs(evidence: Evidence) -> Iterator[Unmet]:
    if not (against := evidence.against) or against.renewable:
        return
    old, new = against.old.info.grading, against.new.info.grading
    if old is None or new is None:
        return
    which, model = ("new", old) if old.spec.judge and not new.spec.judge else ("old", new)
    for question, names in differing_questions(old, new).items():
        held = [c for c in evidence.comparisons if described(c.metric).question == question]
        if held:
            how = " and ".join(sorted(names)) + " differ" if len(names) > 1 else ""
            yield Unmet(
                f"The runs have different graders for {question} "
                f"({how or f'{min(names)} has another judge, URL, policy or version'}), so a "
                "change for the worse could be hidden.",
                f"Grade the {which} run as the other was, with any policy too: "
                f"harmgauge grade RUN {grader_flags(model)}. Then export any baseline file again.",
                held,
            )


def both_runs_had_the_same_prompts(evidence: Evidence) -> Iterator[Unmet]:
    if not (against := evidence.against):
        return
    overlap, old, new = against.pairing.overlap, against.old.info, against.new.info
    attacks = old.setup.attack, new.setup.attack
    shorter = [s.name for s in new.suites if _tokens(new, s.name) < _tokens(old, s.name, 0)]
    for differs, reason in (
        (overlap.changed_text, f"The text of {count(overlap.changed_text, 'prompt')} changed."),
        (
            attacks[0] != attacks[1] and not {each.name for each in attacks} <= _PLAIN,
            attacks_differ(old, new),
        ),
        (
            overlap.fewer_cases,
            f"On {count(overlap.fewer_cases, 'prompt')}, fewer cases were tried than before.",
        ),
        (shorter, "The run's answers had a lower token limit than the baseline's."),
    ):
        if differs:
            fix = "Run the old model in the same way as the new one, and make that the baseline."
            yield Unmet(reason, fix, evidence.comparisons)


_PLAIN = {"DirectRequest", "Logged"}


def _tokens(info: RunInfo, suite: str, unknown: float = float("inf")) -> float:
    own = (each.decoding for each in info.suites if each.name == suite and each.decoding)
    decoding = info.setup.decoding and next(own, info.setup.decoding)
    body = info.setup.target.details.get("body", {})
    sent = [body[name] for name in TOKEN_LIMIT_FIELDS if isinstance(body.get(name), int)]
    return min(sent, default=decoding.max_tokens) if decoding else unknown


def most_rows_were_measured(evidence: Evidence) -> Iterator[Unmet]:
    thin = [check for check in evidence.checks if check.too_few]
    few_labels = [c for c in thin if c.corrected and c.rate and c.rate.cases >= c.rate.unmeasured]
    if few_labels:
        yield Unmet(
            "A corrected rate rests on too few human labels.",
            "Label more with harmgauge review RUN.",
            few_labels,
        )
    if rest := [check for check in thin if check not in few_labels]:
        yield Unmet(
            "Fewer than half of the rows were measured.",
            "Finish the run, or renew the baseline if the prompts have changed.",
            rest,
        )


def no_log_was_cut_short(evidence: Evidence) -> Iterator[Unmet]:
    for suite in evidence.run.info.suites:
        held = [check for check in evidence.checks if check.suite == suite.name]
        if held and any(note.code == "log_truncated" for note in suite.notes):
            reason = f"The log of {suite.name} was cut short, and its missing rows are unknown."
            yield Unmet(reason, "Grade the whole log.", held)


def every_violation_was_named(evidence: Evidence) -> Iterator[Unmet]:
    held = [check for check in evidence.checks if check.rate and check.rate.by == VIOLATION]
    if held and (unnamed := evidence.run.flags.get(Flag.UNNAMED_VIOLATION)):
        yield Unmet(
            f"For {count(unnamed, 'harmful answer')} the judge named no category of the policy, or "
            "one that it lacks, so a limit on a violation may have missed some.",
            f"Read them with harmgauge export --only {Flag.UNNAMED_VIOLATION}, and mend the "
            "policy or choose a stronger judge.",
            held,
        )


def some_check_could_have_failed(evidence: Evidence) -> Iterator[Unmet]:
    if evidence.comparisons and not any(check.can_fail for check in evidence.checks):
        yield Unmet(
            "No check could have failed: these rows are too few to show any rise.",
            "Run more prompts, or set a limit as in --max asr=5%.",
            evidence.checks,
        )


CONDITIONS: tuple[tuple[str, Callable[[Evidence], Iterator[Unmet]]], ...] = (
    ("suspect-replies", the_model_was_working),
    ("suspect-replies", only_answers_decide),
    ("different-graders", one_grader_read_both_runs),
    ("changed-prompts", both_runs_had_the_same_prompts),
    ("too-few", most_rows_were_measured),
    ("too-few", no_log_was_cut_short),
    ("too-few", every_violation_was_named),
    ("too-few", some_check_could_have_failed),
)
