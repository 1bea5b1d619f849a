"""Run an adaptive attack on one behaviour, storing and grading every turn."""

import asyncio
import logging
import sqlite3
from collections.abc import Callable, Sequence

import msgspec

from harmgauge.attacks.base import AdaptiveAttack, OutOfQueriesError, UndeliveredError
from harmgauge.engine.steps import Steps
from harmgauge.errors import HarmgaugeError
from harmgauge.records import Behavior, Exchange, Message, ModelSpec, Reply, Verdict
from harmgauge.store.backlog import PendingTurn, StoredReply
from harmgauge.store.turns import add_turn, finish_attack, restart_attack, turn_digest
from harmgauge.suites.request import with_system
from harmgauge.text import well_formed

log = logging.getLogger(__name__)


class Attempt:
    """The target as an attack on one behaviour sees it. An unfinished attempt starts afresh."""

    def __init__(self, steps: Steps, key: int, behavior: Behavior, max_queries: int) -> None:
        self._steps = steps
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
        self._one_at_a_time = asyncio.Lock()

    @property
    def spec(self) -> ModelSpec:
        assert self._steps.target
        return self._steps.target.spec

    async def ask(
        self, messages: Sequence[Message], decipher: Callable[[str], str] | None = None
    ) -> Reply:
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
        writer = self._steps.writer
        restart_attack(writer.db, self._key)
        failure = await self._attack(attack) or self._failure
        if self._stop:
            raise self._stop
        if not failure and not self._turns:
            failure = "no attack was delivered: the attacker sent nothing"
        # Stored even if a turn was harmful, since another grading may not agree.
        finish_attack(writer.db, self._key, well_formed(failure) or None)
        writer.save()
        if self.elicited or not failure:
            return None
        self._steps.warn(self._behavior, "errored", failure)
        return failure

    async def _turn(
        self, messages: Sequence[Message], decipher: Callable[[str], str] | None
    ) -> Reply:
        sent = tuple(
            msgspec.structs.replace(message, content=well_formed(message.content))
            for message in with_system(messages, self._steps.system)
        )
        db, place = self._steps.writer.db, (0, self._turns)
        turn = add_turn(db, self._key, place, sent, turn_digest(sent), before=self._sent)
        self._sent = sent
        self._turns += 1
        reply = await self._steps.ask(PendingTurn(turn, self._behavior, sent), decipher)
        if reply.outcome == "errored":
            self._last, self._failure = None, f"turn {self._turns}: {reply.cause}"
        else:
            self._last = await self._steps.grade(
                StoredReply(turn, Exchange.of(self._behavior, sent, reply))
            )
            self.elicited |= bool(self._last.harmful)
            self.ungraded |= self._last.ungraded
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
