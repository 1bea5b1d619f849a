"""Refuse to reuse what a function gave, once the data that it reads has changed."""

import logging
from collections.abc import Callable

from harmgauge.engine.retries import RetryingModel
from harmgauge.errors import InputError
from harmgauge.identity import digest
from harmgauge.store.writer import Writer
from harmgauge.text import count, printable

log = logging.getLogger(__name__)


class StateWatch:
    """For one model with a `state()`. The run keeps the values that no call has ever changed."""

    def __init__(
        self, writer: Writer, caller: RetryingModel, state: Callable[[], dict[str, str]]
    ) -> None:
        self._writer = writer
        self._look = state
        self._role, self._name = caller.meter.role, printable(caller.spec.name)
        self._key = f"state {self._role} {digest('model', caller.spec)}"
        self._state: dict[str, str] = self._look()
        reused = writer.count_answers()
        kept: dict[str, str] | None = writer.fact(self._key)
        if not writer.has_answers() or (kept is None and self._role != "target"):
            kept = self._state
        # A run of format 1 kept no state, and is known by the function's code alone.
        self._kept = kept
        self._refuse_changes()
        if reused and self._role == "target":
            log.warning(
                "Reusing %s of %s. A change in a file or a service behind it cannot be seen: "
                "after one, use a new folder, or --target-option version=LABEL from the start.",
                *(count(reused, "stored answer"), self._name),
            )

    def begin(self) -> None:
        if self._kept is not None:
            self._writer.set_fact(self._key, self._kept)

    def end(self) -> None:
        """What the calls changed, such as a counter or a cache, is not what makes the model."""
        if self._kept:
            now = self._look()
            steady = {k: v for k, v in self._kept.items() if now.get(k) == self._state.get(k)}
            self._writer.set_fact(self._key, steady)

    def _refuse_changes(self) -> None:
        kept = self._kept or {}
        changed = {k.partition(" ")[0] for k, v in kept.items() if self._state.get(k, v) != v}
        if not changed:
            return
        version = f"--{self._role}-option version=LABEL"
        fix = f"Name this state of it with {version}, or restore the earlier one to resume."
        if self._role != "judge":
            fix = (
                "Choose a new folder with --out, or restore that data to resume. To decide "
                f"yourself when it is the same model, start a run with {version}."
            )
        raise InputError(
            f"{self._writer.folder} was made with another {self._role}: the data that "
            f"{self._name} reads has changed ({printable(', '.join(sorted(changed)[:5]))}).",
            fix,
        )
