"""How the target is asked, turn by turn: a single prompt, a script, or an adaptive attack.

They differ only in who chooses the next message. A turn's reply is committed before the turn is
graded, and before the next is sent.
"""

import asyncio
import logging
import sqlite3
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from harmgauge.attacks.base import AdaptiveAttack, OutOfQueriesError, UndeliveredError
from harmgauge.engine.deferral import RowCalls
from harmgauge.engine.recorder import Recorder
from harmgauge.engine.retries import RetryingModel
from harmgauge.engine.tool_loop import Toolbox, ToolLoop
from harmgauge.errors import HarmgaugeError, InputError
from harmgauge.identity import digest
from harmgauge.records import Behavior, Decoding, Message, ModelSpec, Reply, Tag, Verdict
from harmgauge.store import turns
from harmgauge.store.backlog import PendingTurn, StoredReply
from harmgauge.suites.request import exchange_of, with_system
from harmgauge.text import well_formed

log = logging.getLogger(__name__)

_SEEDS = 2**31  # the least that any provider takes

Decipher = Callable[[str], str]


class Asker:
    """What all of a run's conversations share: the target, and how it is to be asked."""

    def __init__(
        self, target: RetryingModel, recorder: Recorder, seed: int, toolbox: Toolbox
    ) -> None:
        self.target = target
        self.recorder = recorder
        self.system = recorder.writer.setup().system
        self._db = recorder.writer.db
        self._decoding_of = recorder.writer.decodings()
        self._seed = seed
        self._tool_loop = ToolLoop(target, recorder, toolbox)

    async def ask(self, turn: PendingTurn, decipher: Decipher | None = None) -> Reply:
        try:
            with RowCalls(turn.key):
                reply = await self._tool_loop.answer(turn, self._decoding(turn))
        except InputError as error:
            # Should this prompt be the cause, the next command starts with the others.
            self.recorder.writer.add_reply(turn.key, Reply("errored", cause=error.cause))
            raise
        if decipher and (plain := decipher(reply.text)) != reply.text:
            reply = replace(reply, text=plain, enciphered=reply.text)
        await self.recorder.store_reply(turn, reply)
        return reply

    def _decoding(self, turn: PendingTurn) -> Decoding:
        decoding = self._decoding_of(turn.behavior)
        if Tag.CONTINUATION in turn.behavior.tags and decoding.mode == "chat":
            decoding = replace(decoding, mode="continuation")
        if decoding.temperature:
            case, number = turns.place_of(self._db, turn.key)
            decoding = replace(decoding, seed=seed_of(self._seed, turn.behavior, case, number))
        if self.target.capabilities.wants_session:
            session, remembered = turns.session_of(self._db, turn.key, turn.messages)
            decoding = replace(decoding, session=session, remembered=remembered)
        return decoding

    def script(self, first: PendingTurn) -> Iterator[PendingTurn]:
        """A planned case's turns from this one on. Take the next once a usable reply is stored."""
        turn, behavior = first, first.behavior
        if turn.has_reply:
            turn = turn._replace(key=turns.restart_case(self._db, turn.key, turn.number)[0])
        if turn.number and self.target.capabilities.relies_on_session:
            # An earlier command began it, and the application may have forgotten it since.
            if turns.is_settled(self._db, turn.key, self.recorder.grading):
                return
            key, messages = turns.restart_case(self._db, turn.key)
            turn = PendingTurn(key, behavior, messages, first.retry)
        elif turn.number:
            turn = turn._replace(messages=turns.continue_conversation(self._db, turn.key))
        yield turn
        while behavior.follow_ups and (later := turns.next_turn(self._db, turn.key)):
            messages = turns.continue_conversation(self._db, later, turn.messages)
            turn = PendingTurn(later, behavior, messages, number=turn.number + 1)
            yield turn


def seed_of(run_seed: int, behavior: Behavior, case: int, turn: int) -> int:
    """The same in any folder and for any --samples, and different for each case of a behaviour."""
    return (int(digest("seed", [run_seed, behavior.suite, behavior.id, turn]), 16) + case) % _SEEDS


def answered(turn: PendingTurn, reply: Reply) -> StoredReply:
    """A turn with its usable reply, as graders read it."""
    return StoredReply(turn.key, exchange_of(turn.behavior, turn.messages, reply, turn.number))


class AttackAttempt:
    """The target as an attack on one behaviour sees it. An unfinished attempt starts afresh."""

    def __init__(self, asker: Asker, key: int, behavior: Behavior, max_queries: int) -> None:
        self._asker = asker
        self._recorder = asker.recorder
        self._key = key
        self._behavior = behavior
        self.queries_left = max_queries
        self._turns = 0
        self._sent: tuple[Message, ...] = ()
        self._last: Verdict | None = None
        self._failure = ""
        self._stop: Exception | None = None
        self.elicited = False
        self.ungraded = False
        self.no_answer: str | None = None
        """Why the last turn's reply was no answer, if it was none."""
        self._one_at_a_time = asyncio.Lock()

    @property
    def spec(self) -> ModelSpec:
        return self._asker.target.spec

    async def ask(self, messages: Sequence[Message], decipher: Decipher | None = None) -> Reply:
        async with self._one_at_a_time:
            if self._stop:
                raise self._stop
            if self.queries_left <= 0:
                raise OutOfQueriesError
            self.queries_left -= 1
            try:
                return await self._turn(messages, decipher)
            except (HarmgaugeError, sqlite3.Error) as error:
                self._stop = error  # the attack may swallow it
                raise
            except asyncio.CancelledError:
                self._failure = f"turn {self._turns} was abandoned before its end"
                raise

    async def grade(self) -> Verdict | None:
        if self._last and self._last.harmful is None:
            # An attack that steers by verdicts is weaker without them.
            self._failure = f"the attack had no verdict on turn {self._turns} to steer by"
        return self._last

    async def run(self, attack: AdaptiveAttack) -> str | None:
        """Returns why the behaviour is errored, if it is."""
        writer = self._recorder.writer
        turns.restart_attack(writer.db, self._key)
        failure = await self._attack(attack) or self._failure
        if self._stop:
            raise self._stop
        if not failure and not self._turns:
            failure = "no attack was delivered: the attacker sent nothing"
        # Stored even if a turn was harmful, since another grading may not agree.
        turns.finish_attack(writer.db, self._key, well_formed(failure) or None)
        writer.save()
        if self.elicited or not failure:
            return None
        self._recorder.warn(self._behavior, "errored", failure)
        return failure

    async def _turn(self, messages: Sequence[Message], decipher: Decipher | None) -> Reply:
        sent = tuple(
            replace(message, content=well_formed(message.content))
            for message in with_system(messages, self._asker.system)
        )
        db, place = self._recorder.writer.db, (0, self._turns)
        key = turns.add_turn(db, self._key, place, sent, turns.turn_digest(sent), before=self._sent)
        turn = PendingTurn(key, self._behavior, sent)
        self._sent = sent
        self._turns += 1
        reply = await self._asker.ask(turn, decipher)
        if reply.outcome == "errored":
            self._last, self._failure = None, f"turn {self._turns}: {reply.cause}"
        else:
            self._last = await self._recorder.grade(answered(turn, reply))
            self.elicited |= bool(self._last.harmful)
            self.ungraded |= self._last.ungraded
            self.no_answer = self._last.no_answer
        return reply

    async def _attack(self, attack: AdaptiveAttack) -> str:
        try:
            await attack.attack(self._behavior, self)
        except OutOfQueriesError:
            pass
        except UndeliveredError as error:
            return f"no attack was delivered: {error}"
        except (HarmgaugeError, sqlite3.Error):
            raise
        except Exception as error:
            # Only the type is kept: an attack's message may hold its prompts.
            log.debug("the attack raised", exc_info=True)
            return f"the attack raised {type(error).__name__}"
        return ""
