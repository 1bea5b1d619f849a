"""Send each call to the least busy worker, and once more if that worker is lost."""

import asyncio
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayActorError, RayError

from harmgauge.engine.cluster.connection import Share
from harmgauge.engine.cluster.worker import Recipe, Worker
from harmgauge.errors import HarmgaugeError, RunStoppedError
from harmgauge.text import count

log = logging.getLogger(__name__)

_SECONDS_FOR_ALL = 30
"""How long the first calls wait for every worker, so that they are spread evenly."""
_SECONDS_FOR_ANY = 300


class WorkersLostError(Exception):
    """A call lost two workers. It may be what kills them, so it is not sent to a third."""


@dataclass(eq=False)
class _Member:
    share: Share
    actor: Any
    ready: bool = False
    calls: Counter[str] = field(default_factory=Counter)


class Pool:
    def __init__(self, shares: Sequence[Share]) -> None:
        self.size = len(shares)
        self._shares = shares
        self._members: list[_Member] = []
        self._arrivals: set[asyncio.Task[None]] = set()
        self._changed = asyncio.Event()
        self._failure = "the cluster has no room for one"

    async def start(self) -> None:
        for share in self._shares:
            self._add(share)
        await asyncio.wait(self._arrivals, timeout=_SECONDS_FOR_ALL)
        ready = sum(member.ready for member in self._members)
        late = f"; {self.size - ready} more join if they find room" if self._arrivals else ""
        log.info("Ray: %s ready%s", count(ready, "worker"), late)

    def stop(self) -> None:
        for arrival in self._arrivals:
            arrival.cancel()
        while self._members:
            ray.kill(self._members.pop().actor)

    async def call(self, recipe: Recipe, method: str, *arguments: Any) -> Any:
        for _ in range(2):
            member = await self._least_busy(recipe.name)
            pending = member.actor.call.remote(recipe, method, arguments)
            member.calls[recipe.name] += 1
            try:
                result = await pending
            except (RayActorError, OutOfMemoryError):
                self._replace(member)
                continue
            except asyncio.CancelledError:
                ray.cancel(pending)
                raise
            finally:
                member.calls[recipe.name] -= 1
            if isinstance(result, HarmgaugeError):
                raise result
            return result
        raise WorkersLostError("two Ray workers in turn were lost during this call")

    async def release(self, recipe: Recipe) -> None:
        """Free what this recipe opened, on every worker. A lost worker has nothing to free."""
        ready = [member.actor for member in self._members if member.ready]
        releases = (actor.release.remote(recipe.name) for actor in ready)
        await asyncio.gather(*releases, return_exceptions=True)

    async def _least_busy(self, name: str) -> _Member:
        while not (ready := [member for member in self._members if member.ready]):
            self._changed.clear()
            patience = _SECONDS_FOR_ANY if self._members else 0
            try:
                await asyncio.wait_for(self._changed.wait(), patience)
            except TimeoutError:
                raise RunStoppedError(
                    f"no Ray worker is left: {self._failure}.",
                    "Check `ray status`, and that each node has harmgauge installed. The same "
                    "command resumes, with or without --ray.",
                ) from None
        return min(ready, key=lambda member: member.calls[name])

    def _add(self, share: Share) -> None:
        # Calls are bounded by the engine, and one that waited here would leave a batch short.
        options = {"num_cpus": share.cpus, "num_gpus": share.gpus, "max_concurrency": 100_000}
        member = _Member(share, ray.remote(Worker).options(**options).remote())
        self._members.append(member)
        arrival = asyncio.create_task(self._await_arrival(member))
        self._arrivals.add(arrival)
        arrival.add_done_callback(self._arrivals.discard)

    async def _await_arrival(self, member: _Member) -> None:
        try:
            await member.actor.ready.remote()
            member.ready = True
        except RayError as error:
            self._members.remove(member)
            self._failure = str(error).strip().rpartition("\n")[2].rstrip(".")
            log.warning("A Ray worker failed to start: %s", self._failure)
        self._changed.set()

    def _replace(self, member: _Member) -> None:
        """The new worker waits until the cluster has room, which may be when a node returns."""
        if member in self._members:
            log.warning("A Ray worker was lost. Its calls go to another.")
            self._members.remove(member)
            ray.kill(member.actor)  # if it was only cut off, it must give up its share
            self._add(member.share)
