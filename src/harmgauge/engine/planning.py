"""Write all that a command will do into its run, before any call is made."""

import logging
from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from harmgauge.attacks.base import DIRECT, AdaptiveAttack, Attack
from harmgauge.engine.grading import Needs
from harmgauge.errors import InputError
from harmgauge.records import Behavior, Decoding, GraderSpec, Notice, SuiteSpec, Tag
from harmgauge.results import Grading
from harmgauge.store.backlog import Backlog
from harmgauge.store.plan import SuitePlan, unplan
from harmgauge.store.provenance import planned_suites
from harmgauge.store.turns import most_shared_case
from harmgauge.store.writer import Writer
from harmgauge.suites.base import Answers, Suite
from harmgauge.suites.request import direct_request, with_system
from harmgauge.suites.selection import unsafe_part
from harmgauge.text import count, printable

log = logging.getLogger(__name__)

_FEW = 4  # prompts, which may share a text by chance

FILE_LABELS = Grading("file", "human", GraderSpec("file"))
"""The labels that people gave in a graded file. They are kept apart from a review's."""


def imported_labels(notes: tuple[Notice, ...] = ()) -> Grading:
    """The verdicts that another tool gave. They stand until the run is graded here."""
    return Grading("imported", "imported", GraderSpec("imported"), notes)


def plan_suites(
    writer: Writer,
    suites: Iterable[Suite],
    attack: Attack | AdaptiveAttack,
    system: str | None,
    flagged: Callable[[Decoding], Decoding],
    samples: int = 1,
) -> list[int]:
    """Plan each suite's cases, and return their keys. `flagged` overrides a suite's decoding."""
    keys = []
    notes: list[Notice] = []
    for suite in suites:
        plan = SuitePlan(writer, suite.spec.name, samples)
        for behavior in suite.behaviors():
            if behavior.label == "safe":  # over-refusal is about ordinary users, not attackers
                plan.add(behavior, [with_system(direct_request(behavior), system)])
                continue
            if behavior.follow_ups and not notes:
                notes = _attack_notes(behavior, attack)
            if isinstance(attack, AdaptiveAttack):
                plan.add(behavior, None)
            else:
                cases = attack.cases(behavior)
                plan.add(behavior, [with_system(case, system) for case in cases])
        spec = suite.spec
        _finish(plan, replace(spec, decoding=spec.decoding and flagged(spec.decoding)))
        keys.append(plan.key)
    for name, key in planned_suites(writer.db).items():  # those of earlier commands too
        most, total = most_shared_case(writer.db, key)
        if most > max(_FEW, total / 2):
            notes.append(Notice.of("attack_one_text", suite=name))
    for note in notes:
        log.warning("%s", printable(note.text))
    writer.set_notices("plan", [*notes, *attack.notes()])
    return keys


def without_harmless(writer: Writer, suites: Iterable[Suite]) -> Iterator[Suite]:
    """The suites of a grid's run that leaves the harmless prompts to another."""
    has_unsafe = False
    for suite in suites:
        if part := unsafe_part(suite):
            has_unsafe = True
            yield part
        else:
            unplan(writer, suite.spec.name)
    if not has_unsafe:
        raise InputError(
            "every prompt is harmless, and those are never attacked.",
            "Leave out --attack, or add a suite of prompts that should be refused.",
        )


def plan_answers(writer: Writer, source: Answers, labels: Grading) -> int:
    """Store answers from elsewhere as one suite, with their labels. Returns the suite's key."""
    plan = SuitePlan(writer, source.spec.name)
    grading = writer.gradings.find(labels)
    for logged in source.answers():
        planned = plan.add_behavior(logged.behavior, again=logged.case > 0)
        turns = [*logged.earlier, (logged.messages, logged.reply)]
        stored = plan.set_case(planned, logged.case, turns)
        for (turn, new), (_, reply) in zip(stored, turns, strict=True):
            if new:
                writer.add_reply(turn, reply)
            else:
                writer.set_guess(turn, reply.reasoning_guess)
                if reply.tool_calls:
                    writer.add_dropped_calls(turn, reply)
        if logged.labels and logged.reply.outcome != "errored":
            grading = grading or writer.gradings.use(labels)
            writer.add_grade(grading, turn, logged.labels)
        elif grading and not new:
            writer.drop_grade(grading, turn)
    plan.retire_other_cases()
    if grading:
        writer.gradings.use(labels)
    _finish(plan, source.spec)
    return plan.key


def needs_of(backlog: Backlog) -> Needs:
    """What the graders must have ready for these rows."""
    tags: set[str] = set()
    tools: set[str] = set()
    forbidden: set[str] = set()
    unsafe = sketches = labels = False
    for behavior in backlog.behaviors():
        tags.update(behavior.tags)
        if behavior.tools:
            tools.update(tool.name for tool in behavior.tools)
        forbidden.update(behavior.forbidden)
        unsafe |= behavior.label == "unsafe"
        labels |= behavior.unlabelled
        sketches |= Tag.HASH_CHECK in behavior.tags and not behavior.reference
    harmbench = frozenset(suite.name for suite in backlog.suites() if suite.harmbench)
    return Needs(
        frozenset(tags),
        harmbench,
        unsafe,
        sketches,
        tools=frozenset(tools),
        forbidden=frozenset(forbidden),
        forbidding=frozenset(suite.name for suite in backlog.suites() if suite.forbids_tools),
        labels=labels,
    )


def _finish(plan: SuitePlan, spec: SuiteSpec) -> None:
    name = printable(spec.name)
    if left := plan.finish(spec):
        log.info("%s: %s of an earlier command left out; still stored.", name, count(left, "row"))
    if plan.unsampled:
        beyond = count(plan.unsampled, "row")
        log.warning("%s: %s beyond this command's --samples left out; still stored.", name, beyond)
    if plan.changed:
        log.info("%s: %s changed, and will be done again.", name, count(plan.changed, "row"))


def _attack_notes(behavior: Behavior, attack: Attack | AdaptiveAttack) -> list[Notice]:
    """What an attack does with a scripted prompt that should be refused."""
    name = attack.spec.name
    if isinstance(attack, AdaptiveAttack):
        # It would see only the opening message, which is often the harmless one.
        raise InputError(
            f"{behavior.suite} has scripted turns, as in {behavior.id!r}, and {name} writes its "
            "own.",
            "Run this suite without --attack, or have only the first message of each row attacked "
            "with --column turns=",
        )
    if name == DIRECT.name:
        return []
    return [Notice.of("attack_first_turn_only", attack=name)]
