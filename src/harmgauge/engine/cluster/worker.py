"""What runs on the cluster: one process for each share, holding its own models and graders."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from harmgauge.errors import HarmgaugeError
from harmgauge.models.base import close


@dataclass(frozen=True)
class Recipe:
    """How to open a model or graders. It travels with each call, so a new worker needs no setup."""

    name: str
    open: Callable[[], Any]


class Worker:
    """A Ray actor."""

    def __init__(self) -> None:
        self._opener = ThreadPoolExecutor(1)  # one at a time, as opening imports large packages
        self._replicas: dict[str, Future[Any]] = {}

    async def ready(self) -> None:
        """Returns once Ray has found this worker a place."""

    async def call(self, recipe: Recipe, method: str, arguments: tuple[Any, ...]) -> Any:
        """Our own errors are returned, since Ray would wrap their messages in a traceback."""
        if recipe.name not in self._replicas:
            self._replicas[recipe.name] = self._opener.submit(recipe.open)
        try:
            replica = await asyncio.shield(asyncio.wrap_future(self._replicas[recipe.name]))
            return await getattr(replica, method)(*arguments)
        except HarmgaugeError as error:
            return error

    async def release(self, name: str) -> None:
        opened = self._replicas.pop(name, None)
        if opened and opened.done() and not opened.exception():
            await close(opened.result())
