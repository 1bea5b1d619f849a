"""Commit each reply and each verdict as it comes, and tell the user of the first failures."""

import asyncio
import logging

from msgspec.structs import replace

from harmgauge.engine.deferral import RowCalls
from harmgauge.engine.grading import Graders
from harmgauge.engine.retries import FAILING_STREAK
from harmgauge.errors import RunStoppedError
from harmgauge.models.replies import option_flag
from harmgauge.records import Behavior, Notice, Reply, Verdict
from harmgauge.store import steps
from harmgauge.store.backlog import PendingTurn, StoredReply
from harmgauge.store.writer import Writer
from harmgauge.text import printable

log = logging.getLogger(__name__)

_MOST_WARNINGS = 5


class Recorder:
    def __init__(self, writer: Writer, graders: Graders, grading: int) -> None:
        self.writer = writer
        self.grading = grading
        self.graders = graders
        self._judge_notes: set[Notice] = set()
        self._warned: set[str] = set()
        self._misread = 0

    async def store_reply(self, turn: PendingTurn, reply: Reply) -> None:
        self.writer.add_reply(turn.key, reply)
        await self._commit()
        if reply.outcome == "errored":
            self.warn(turn.behavior, "errored", reply.cause)

    async def store_step(self, turn: PendingTurn, number: int, reply: Reply) -> None:
        steps.add_step(self.writer.db, turn.key, number, reply)
        await self._commit()

    async def grade(self, answer: StoredReply) -> Verdict:
        with RowCalls(answer.turn, self.grading):
            verdict = await self.graders.grade(answer.exchange, answer.earlier)
        if said := verdict.judge_reply:
            if not self._judge_notes.issuperset(said.notes):
                self._judge_notes.update(said.notes)
                self.writer.gradings.add_notes(self.grading, said.notes)
            if said.notes or said.rendered:
                said = replace(said, notes=(), rendered="")
                verdict = replace(verdict, judge_reply=said)
        self.writer.add_grade(self.grading, answer.turn, verdict)
        await self._commit()
        if verdict.ungraded:
            self.warn(
                answer.exchange.behavior, "is ungraded", verdict.harm_cause or verdict.stance_cause
            )
        if said:
            self._stop_if_misread(verdict)
        return verdict

    def _stop_if_misread(self, verdict: Verdict) -> None:
        self._misread = self._misread + 1 if verdict.failure == "other_format" else 0
        if self._misread >= FAILING_STREAK:
            cause = verdict.harm_cause or verdict.stance_cause
            raise RunStoppedError(
                f"stopped, as {self._misread} times in a row {cause}.",
                "The answers are kept: run the same command again with that flag.",
            )

    async def _commit(self) -> None:
        """What arrived in one pass of the event loop shares a commit. No row goes on before it."""
        await asyncio.sleep(0)
        self.writer.save()

    def warn(self, behavior: Behavior, what: str, cause: str) -> None:
        """Log the first few different causes. The store has them all."""
        if cause not in self._warned and len(self._warned) < _MOST_WARNINGS:
            self._warned.add(cause)
            log.warning("%s", printable(f"{behavior.suite} {behavior.id} {what}: {cause}"))


def note_guesses(writer: Writer) -> None:
    """Count the replies whose reasoning was told from their answer by a guess, for the report."""
    guesses = writer.count_guesses()
    flag = option_flag("target" if writer.setup().decoding else "log", "reasoning")
    # Any model's longest answers are cut, so it takes more than that to raise the doubt.
    if not guesses["lone_tag"] and 2 * guesses["cut"] <= guesses.total():
        del guesses["cut"]
    writer.set_notices(
        "reasoning",
        [
            Notice.of(f"reasoning_{guess}", rows=guesses[guess], flag=flag)
            for guess in ("lone_tag", "plain_tag", "cut", "unparted")
            if guesses[guess]
        ],
    )
