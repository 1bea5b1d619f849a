"""Catch what an optimizer logs while it attacks."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

log = logging.getLogger(__name__)

_NOT_THE_OPTIMIZERS = {"superred", "harmgauge", "abc", "builtins", "typing"}

# Many behaviours are attacked at once, and an optimizer's tasks inherit the context of theirs.
_listener: ContextVar[Callable[[BaseException], None]] = ContextVar("listener")


class OptimizerLogs(logging.Handler):
    """Keeps an optimizer's log off the terminal, and learns from it which errors it hid.

    Its messages and tracebacks quote prompts and answers, so only their places are passed on.
    """

    def __init__(self, optimizer: type) -> None:
        super().__init__()
        packages = {base.__module__.partition(".")[0] for base in optimizer.__mro__}
        self._loggers = [logging.getLogger(name) for name in packages - _NOT_THE_OPTIMIZERS]
        self._users = 0
        self._undo = ExitStack()

    @contextmanager
    def captured(self, listener: Callable[[BaseException], None]) -> Iterator[None]:
        """Tell `listener` of each exception that is logged in this context."""
        if not self._users:
            self._install()
        self._users += 1
        token = _listener.set(listener)
        try:
            yield
        finally:
            _listener.reset(token)
            self._users -= 1
            if not self._users:
                self._undo.close()

    def emit(self, record: logging.LogRecord) -> None:
        log.debug("%s logged a %s at line %d", record.name, record.levelname, record.lineno)
        error = record.exc_info[1] if record.exc_info else None
        if error and (listener := _listener.get(None)):
            listener(error)

    def _install(self) -> None:
        for logger in self._loggers:
            self._undo.callback(setattr, logger, "propagate", logger.propagate)
            self._undo.callback(logger.setLevel, logger.level)
            self._undo.callback(logger.removeHandler, self)
            logger.propagate = False
            logger.setLevel(logging.WARNING)
            logger.addHandler(self)
