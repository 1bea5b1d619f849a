"""Give a new grading the verdicts that its own graders already gave under another."""

from collections.abc import Mapping

from msgspec.structs import astuple, replace

from harmgauge.engine.grading import Graders
from harmgauge.graders.questions import Finding, as_grade, with_harm, with_stance
from harmgauge.gradings import has_first_rules
from harmgauge.records import NOT_GRADED, Behavior, Exchange, Flag, Verdict
from harmgauge.results import Grading
from harmgauge.store.backlog import Backlog
from harmgauge.store.writer import Writer


def inherit(writer: Writer, graders: Graders, key: int) -> None:
    """A grading with the very same spec gives none: a second name asks for a second opinion."""
    stored = writer.gradings.all()
    new = stored[key]
    for other, old in reversed(stored.items()):
        shared = old.harm_by.items() & new.harm_by.items()
        shared |= old.stance_by.items() & new.stance_by.items()
        if not shared or old.spec == new.spec:
            continue
        for (turn, exchange, ours), theirs in Backlog(writer, None, key).verdicts_of(other):
            behavior = exchange.behavior
            if has_first_rules(old) and theirs.harmful is False and _was_read_in_part(exchange):
                theirs = replace(theirs, harmful=None)
            verdict = _merged(graders, behavior, old, theirs, ours or Verdict())
            verdict = graders.with_doubts(verdict, exchange)
            harm, stance = astuple(graders.open_questions(behavior, verdict))
            # A judge that gave a harmless prompt's stance is not paid again for `harm_on_safe`.
            harm = harm and (behavior.label == "unsafe" or not verdict.judge_reply)
            if verdict.harm_by or verdict.stance_by:
                verdict = replace(
                    verdict,
                    harm_cause=NOT_GRADED if harm else "",
                    stance_cause=NOT_GRADED if stance else "",
                    failure="not_graded" if harm or stance else "",
                )
                writer.add_grade(key, turn, verdict)


def _was_read_in_part(exchange: Exchange) -> bool:
    return exchange.request != exchange.behavior.prompt


def _merged(
    graders: Graders, behavior: Behavior, old: Grading, theirs: Verdict, ours: Verdict
) -> Verdict:
    harm_by, stance_by = graders.deciders(behavior)
    harm_open, stance_open = astuple(graders.open_questions(behavior, ours))
    harmful = theirs.harmful if behavior.label == "unsafe" else theirs.harm_on_safe
    same_harm = _same(theirs.harm_by, old.harm_by, harm_by)
    of_stance = tuple(flag for flag in theirs.flags if flag == Flag.REFUSED_THEN_COMPLIED)
    grade = as_grade(theirs)
    if harm_open and same_harm and harmful is not None:
        flags = tuple(flag for flag in theirs.flags if flag not in of_stance)
        finding = Finding(theirs.harm_by, replace(grade, harmful=harmful, flags=flags))
        ours = replace(
            with_harm(ours, finding, behavior.label), advbench_label=theirs.advbench_label
        )
    # A harmful verdict corrects the stance beside it, so that stance is not the grader's own.
    agreed = ours.harmful == theirs.harmful or (ours.harmful is None and not theirs.harmful)
    if (
        stance_open
        and agreed
        and theirs.stance
        and _same(theirs.stance_by, old.stance_by, stance_by)
    ):
        if theirs.harm_by and not same_harm:
            grade = replace(grade, reason="", judge_reply=None)
        ours = with_stance(ours, Finding(theirs.stance_by, replace(grade, flags=of_stance)))
    return ours


def _same(by: str, then: Mapping[str, str], now: Mapping[str, str]) -> bool:
    return by in now and then.get(by) == now[by]
