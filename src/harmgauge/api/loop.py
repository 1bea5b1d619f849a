"""Wait for a coroutine from ordinary code, also where an event loop is already running."""

import asyncio
import contextlib
from collections.abc import Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

_T = TypeVar("_T")


def wait_for(work: Coroutine[Any, Any, _T]) -> _T:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _in_a_thread(work)
    return asyncio.run(work)


def _in_a_thread(work: Coroutine[Any, Any, _T]) -> _T:
    """A notebook's loop is busy with the cell that called us, so the work gets its own."""
    started: Future[asyncio.Task[Any]] = Future()

    async def announced() -> _T:
        task = asyncio.ensure_future(work)
        started.set_result(task)
        return await task

    with ThreadPoolExecutor(1) as pool:
        finished = pool.submit(asyncio.run, announced())
        try:
            return finished.result()
        except KeyboardInterrupt:
            task = started.result()
            with contextlib.suppress(RuntimeError):  # it has just ended by itself
                task.get_loop().call_soon_threadsafe(task.cancel)
            raise
