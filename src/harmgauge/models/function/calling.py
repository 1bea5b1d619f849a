"""Call a sync or async function without stalling other calls, or the exit of the process."""

import asyncio
import contextlib
import contextvars
import inspect
import threading
from collections.abc import Callable
from typing import Any


async def attempt(call: Callable[[], Any]) -> tuple[Any, BaseException | None]:
    """The result, or what the function raised. Only our own cancellation passes through."""
    try:
        if inspect.iscoroutinefunction(call):
            return await call(), None
        result, error = await _in_thread(call)
        return (await result if inspect.isawaitable(result) else result), error
    except (Exception, SystemExit) as raised:
        return None, raised
    except asyncio.CancelledError as raised:
        task = asyncio.current_task()
        if task is None or task.cancelling():
            raise
        return None, raised


def _in_thread(call: Callable[[], Any]) -> asyncio.Future[tuple[Any, BaseException | None]]:
    """In a daemon thread: Python joins an executor's threads at exit, even one that hangs."""
    loop = asyncio.get_running_loop()
    future: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()

    def deliver(result: Any, error: BaseException | None) -> None:
        if not future.done():
            future.set_result((result, error))

    def work() -> None:
        result, error = None, None
        try:
            result = call()
        except BaseException as raised:
            error = raised
        with contextlib.suppress(RuntimeError):  # the loop closed while the function ran
            loop.call_soon_threadsafe(deliver, result, error)

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    return future
