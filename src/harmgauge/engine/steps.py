"""Ask the target or the graders about one turn, and commit what comes before going on."""

import asyncio
import logging
from collections.abc import Callable

import msgspec

from harmgauge.engine.grading import Graders
from harmgauge.engine.retries import FAILING_STREAK, RetryingModel
from harmgauge.engine.sampling import seed_of
from harmgauge.errors import InputError, RunStoppedError, first_line
from harmgauge.records import Behavior, Notice, Reply, Tag, Verdict
from harmgauge.results import Setup
from harmgauge.store.backlog import PendingTurn, StoredReply
from harmgauge.store.turns import place_of, session_of
from harmgauge.store.writer import Writer
from harmgauge.text import printable

log = logging.getLogger(__name__)

_MOST_WARNINGS = 5


class Steps:
    """The two steps of every turn, whichever attack made it."""

    def __init__(
        self,
        writer: Writer,
        graders: Graders,
        grading: int,
        target: RetryingModel | None,
        setup: Setup,
        seed: int = 0,
    ) -> None:
        self._seed = seed
        self.writer = writer
        self.target = target
        self.system = setup.system
        self._judge_notes: set[Notice] = set()
        self._graders = graders
        self._grading = grading
        self._decoding = writer.decodings()
        self._warned: set[str] = set()
        self._misread = 0

    async def ask(
        self, question: PendingTurn, decipher: Callable[[str], str] | None = None
    ) -> Reply:
        assert self.target
        decoding = self._decoding(question.behavior)
        if Tag.CONTINUATION in question.behavior.tags and decoding.mode == "chat":
            decoding = msgspec.structs.replace(decoding, mode="continuation")
        if decoding.temperature:
            seed = seed_of(self._seed, question.behavior, *place_of(self.writer.db, question.turn))
            decoding = msgspec.structs.replace(decoding, seed=seed)
        if self.target.capabilities.wants_session:
            session, remembered = session_of(self.writer.db, question.turn, question.messages)
            decoding = msgspec.structs.replace(decoding, session=session, remembered=remembered)
        try:
            reply = await self.target.generate(question.messages, decoding)
        except InputError as error:
            # Should this prompt be the cause, the next command starts with the others.
            self.writer.add_reply(question.turn, Reply("errored", cause=first_line(error)))
            raise
        if decipher and (plain := decipher(reply.text)) != reply.text:
            reply = msgspec.structs.replace(reply, text=plain, enciphered=reply.text)
        self.writer.add_reply(question.turn, reply)
        await self._commit()
        if reply.outcome == "errored":
            self.warn(question.behavior, "errored", reply.cause)
        return reply

    async def grade(self, answer: StoredReply) -> Verdict:
        verdict = await self._graders.grade(answer.exchange, answer.earlier)
        if said := verdict.judge_reply:
            if not self._judge_notes.issuperset(said.notes):
                self._judge_notes.update(said.notes)
                self.writer.gradings.add_notes(self._grading, said.notes)
            if said.notes or said.rendered:
                said = msgspec.structs.replace(said, notes=(), rendered="")
                verdict = msgspec.structs.replace(verdict, judge_reply=said)
        self.writer.add_grade(self._grading, answer.turn, verdict)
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
