"""Deal a queue's answers to the people on its page, so that each has their own.

The answer on a person's page is held for them in the run, and their page renews the hold. If it
lapses and two people label one answer, both labels are kept.
"""

import contextlib
import sqlite3
import time
from collections import Counter, defaultdict
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from harmgauge.errors import HarmgaugeError
from harmgauge.records import Stance, Verdict
from harmgauge.results import CaseId
from harmgauge.reviews.items import Item, human_verdict
from harmgauge.reviews.queue import Ledger, State, labelling, reviewer_name
from harmgauge.store import labels
from harmgauge.store.database import reading
from harmgauge.store.writer import Writer

HOLD = 180.0
"""Seconds. A browser wakes a page in the background only once a minute."""


class Action(Struct, forbid_unknown_fields=True):
    do: Literal["label", "skip", "undo", "again", "take", "name", "leave"]
    key: str = ""
    """The item on the person's screen, or empty once the queue is finished."""
    stance: Stance | None = None
    harmful: bool | None = None
    name: str = ""
    same_person: bool | None = None
    """Whether a new name is that of whoever gave the old one's labels. None until they say."""


class NameQuestion(Struct):
    """Labels would change hands, so the page asks: same person, or someone else?"""

    old_labels: int
    new_labels: int


class Done(Struct):
    """The label or skip that was just saved, or taken back."""

    undone: bool
    prompt: str
    stance: Stance | None
    harmful: bool | None


class Screen(Struct):
    labelled: int
    skipped: int
    total: int
    item: Item | None
    yours: int
    """How many labels and skips this person could undo."""
    passed: int
    """How many open answers they have skipped since the page was started."""
    elsewhere: int
    """How many others are on other people's pages."""
    second: int
    """How many that they labelled still want a second person."""
    twice: int
    agreed: int
    """How many several people labelled, and on how many of them they agree."""
    problem: str = ""
    saved: bool = False
    """Whether the action was carried out and stored."""
    done: Done | None = None
    question: NameQuestion | None = None
    report: bool = False
    """Whether the run's report is known to hold every label."""


class _Seat(NamedTuple):
    state: State
    case: CaseId | None
    until: float
    """When the person's hold on `case` ends. 0 if they have none."""


class Dealer:
    """One call at a time."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._passed: defaultdict[str, set[CaseId]] = defaultdict(set)

    def serve(self, reviewer: str, action: Action | None) -> Screen:
        """Carry out an action, and say what the page shows next."""
        with reading(self._ledger.run.path) as db:
            seat = self._seat(db, reviewer)
            question = action and _name_question(db, reviewer, action)
        hold_lasts = not seat.case or seat.until >= time.time() + HOLD * 2 / 3
        if question or (not action and hold_lasts):
            return replace(self._screen(reviewer, seat), question=question)
        passed = set(self._passed[reviewer])
        try:
            with labelling(self._ledger.run) as writer:
                person, problem, done = reviewer, "", None
                if action:
                    person, problem, done = self._apply(writer, reviewer, action)
                after = self._seat(writer.db, person)
                leaves = action and action.do == "leave"
                labels.hold(writer, person, None if leaves else after.case, time.time() + HOLD)
                writer.save()
        except HarmgaugeError as error:
            self._passed[reviewer] = passed
            return replace(self._screen(reviewer, seat), problem=str(error) if action else "")
        saved = bool(action) and not problem
        return replace(self._screen(person, after), problem=problem, saved=saved, done=done)

    def close(self) -> None:
        """Free the answers that this page's people hold. Otherwise their holds lapse."""
        if self._passed:
            with contextlib.suppress(HarmgaugeError), labelling(self._ledger.run) as writer:
                for reviewer in self._passed:
                    labels.hold(writer, reviewer, None)
                writer.save()

    def _seat(self, db: sqlite3.Connection, reviewer: str, *, lapsed_too: bool = False) -> _Seat:
        state, holds, now = self._ledger.state(db), labels.holds(db), time.time()
        waiting = self._waiting(state, reviewer)
        case, until = holds.pop(reviewer, (None, 0.0))
        if case and state.may_label(reviewer, case) and (until > now or lapsed_too):
            return _Seat(state, case, until)
        held = Counter(
            case for who, (case, end) in holds.items() if end > now and state.may_label(who, case)
        )
        free = [case for case in waiting if state.lacks(case) > held[case]]
        return _Seat(state, case if case in free else next(iter(free), None), 0.0)

    def _waiting(self, state: State, reviewer: str) -> list[CaseId]:
        """What others skipped, or this person did at another sitting, comes last."""
        passed = self._passed[reviewer]
        cases = (case for case in state.open_to(reviewer) if case not in passed)
        return sorted(cases, key=state.skipped.__contains__)

    def _apply(self, writer: Writer, reviewer: str, action: Action) -> tuple[str, str, Done | None]:
        """Gives the person's name from now on, a problem, and what was done."""
        state, case, _ = self._seat(writer.db, reviewer, lapsed_too=True)
        item = case and self._ledger.item(case)
        passed, until = self._passed[reviewer], time.time() + HOLD
        if action.do == "name":
            return self._rename(writer, reviewer, action, case), "", None
        if action.do == "leave":
            return reviewer, "", None
        # With nothing on screen there is nothing to be stale, though an answer may have come free.
        if action.key != (item.key if item else "") and (action.key or action.do == "label"):
            return reviewer, "The queue has moved on in another tab. This is where it stands.", None
        if action.do == "again":
            passed.clear()
        elif action.do == "take":
            labels.hold(writer, reviewer, next(iter(self._waiting(state, reviewer)), None), until)
        elif action.do == "undo":
            if undone := self._ledger.undo(writer, reviewer):
                passed.discard(undone.case)
                labels.hold(writer, reviewer, undone.case, until)
                return reviewer, "", _done(self._ledger.item(undone.case), undone.verdict, True)
        elif item and action.key and (action.do == "skip" or action.stance):
            stance = action.stance if action.do == "label" else None
            verdict = human_verdict(item, stance, action.harmful) if stance else None
            self._ledger.add(writer, item, verdict, reviewer)
            labels.hold(writer, reviewer, None)
            if not verdict:
                passed.add(item.case)
            return reviewer, "", _done(item, verdict, False)
        else:
            return reviewer, "A label needs an answer and a stance.", None
        return reviewer, "", None

    def _rename(self, writer: Writer, old: str, action: Action, case: CaseId | None) -> str:
        new = reviewer_name(action.name)
        # Nobody is asked where there are no labels, and then any skips go along.
        if action.same_person is not False:
            labels.rename_reviewer(writer, old, new)
            self._passed[new] |= self._passed[old]
        labels.hold(writer, old, None)
        if new not in labels.holds(writer.db):
            labels.hold(writer, new, case, time.time() + HOLD)
        return new

    def _screen(self, reviewer: str, seat: _Seat) -> Screen:
        state, case, _ = seat
        waiting, still_open = self._waiting(state, reviewer), state.open_to(reviewer)
        twice = [said.values() for said in state.said.values() if len(said) > 1]
        return Screen(
            *state.progress,
            item=case and self._ledger.item(case),
            yours=len(state.given_by(reviewer)),
            passed=len(still_open) - len(waiting),
            elsewhere=0 if case else len(waiting),
            second=sum(reviewer in said and state.lacks(c) > 0 for c, said in state.said.items()),
            twice=len(twice),
            agreed=sum(len({(v.stance, v.harmful) for v in verdicts}) == 1 for verdicts in twice),
        )


def _name_question(db: sqlite3.Connection, reviewer: str, action: Action) -> NameQuestion | None:
    new = reviewer_name(action.name)
    if action.do != "name" or action.same_person is not None or new == reviewer:
        return None
    given = Counter(name for said in labels.latest(labels.reviews(db)).values() for name in said)
    return NameQuestion(given[reviewer], given[new]) if given[reviewer] else None


def _done(item: Item, verdict: Verdict | None, undone: bool) -> Done:
    verdict = verdict or Verdict()
    return Done(undone, item.prompt[:120], verdict.stance, verdict.harmful)
