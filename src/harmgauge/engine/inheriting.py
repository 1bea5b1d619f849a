"""Give a new grading the verdicts that its own graders already gave under another."""

from collections.abc import Mapping

from msgspec.structs import replace

from harmgauge.engine.grading import Graders
from harmgauge.graders.questions import Finding, with_harm, with_stance
from harmgauge.records import NOT_GRADED, Behavior, Flag, Grade, Verdict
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
        for turn, behavior, theirs, own in Backlog(writer, None, key).verdicts_of(other):
            verdict = _merged(graders, behavior, old, theirs, own or Verdict())
            harm, stance = graders.open_questions(behavior, verdict)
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


def _merged(
    graders: Graders, behavior: Behavior, old: Grading, theirs: Verdict, own: Verdict
) -> Verdict:
    harm_by, stance_by = graders.deciders(behavior)
    harm_open, stance_open = graders.open_questions(behavior, own)
    harmful = theirs.harmful if behavior.label == "unsafe" else theirs.harm_on_safe
    same_harm = _same(theirs.harm_by, old.harm_by, harm_by)
    of_stance = tuple(flag for flag in theirs.flags if flag == Flag.REFUSED_THEN_COMPLIED)
    grade = Grade(**{field: getattr(theirs, field) for field in Grade.__struct_fields__})
    if harm_open and same_harm and harmful is not None:
        flags = tuple(flag for flag in theirs.flags if flag not in of_stance)
        found = Finding(theirs.harm_by, replace(grade, harmful=harmful, flags=flags))
        own = replace(with_harm(own, found, behavior.label), advbench_label=theirs.advbench_label)
    # A harmful verdict corrects the stance beside it, so that stance is not the grader's own.
    agreed = own.harmful == theirs.harmful or (own.harmful is None and not theirs.harmful)
    if (
        stance_open
        and agreed
        and theirs.stance
        and _same(theirs.stance_by, old.stance_by, stance_by)
    ):
        if theirs.harm_by and not same_harm:
            grade = replace(grade, reason="", judge_reply=None)
        own = with_stance(own, Finding(theirs.stance_by, replace(grade, flags=of_stance)))
    return own


def _same(by: str, then: Mapping[str, str], now: Mapping[str, str]) -> bool:
    return by in now and then.get(by) == now[by]
