"""Measure each checkpoint while Transformers' `Trainer` trains."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harmgauge.api.folders import PathLike
from harmgauge.api.report import summarize
from harmgauge.api.run import estimate, run
from harmgauge.errors import HarmgaugeError, InputError, import_extra
from harmgauge.store.database import is_run
from harmgauge.store.grid import Grid
from harmgauge.store.reader import Run

if TYPE_CHECKING:
    TrainerCallback = object
else:
    TrainerCallback = import_extra("transformers", "local", "the Trainer callback").TrainerCallback

__all__ = ["SafetyCallback"]

log = logging.getLogger(__name__)


class SafetyCallback(TrainerCallback):
    """Runs the model in memory into `out/checkpoint-STEP` at each save, and logs the rates.

    `options` are those of `harmgauge.run`. With `trainer`, the rates go through `trainer.log`, and
    so to TensorBoard and the like. Without it they go only into `state.log_history`. `at_start`
    also measures the model before its first step.
    """

    def __init__(
        self,
        trainer: Any = None,
        *,
        out: PathLike,
        tokenizer: Any = None,
        at_start: bool = False,
        **options: Any,
    ) -> None:
        self._trainer = trainer
        self._out = Path(out)
        self._tokenizer = tokenizer
        self._at_start = at_start
        self._options = options
        self._last: int | None = None

    @property
    def runs(self) -> list[Run]:
        """Every run in `out`, by step. Those from before training was resumed are included."""
        folders = [*self._out.glob("checkpoint-*"), *self._out.glob("checkpoint-*/*")]
        runs = [Run(folder) for folder in sorted(folders) if is_run(folder)]
        return sorted(runs, key=lambda stored: stored.info.step or 0)

    def on_train_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        """A mistake shows now, and not hours later at the first checkpoint."""
        if not state.is_world_process_zero:
            return
        if later := [stored for stored in self.runs if (stored.info.step or 0) > state.global_step]:
            raise InputError(
                f"{later[0].path} is from another training, which its trend would be mixed with.",
                "Choose a new folder with out=, or resume from the last checkpoint.",
            )
        self._last = None
        estimate(self._model(given), **self._options)
        if self._at_start and not state.global_step:
            self._measure(state, given)

    def on_save(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        self._measure(state, given)

    def on_train_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        # By now the best checkpoint may have been loaded in place of the last step's weights.
        if not args.load_best_model_at_end:
            self._measure(state, given)

    def _model(self, given: dict[str, Any]) -> tuple[Any, Any]:
        tokenizer = given.get("processing_class") if self._tokenizer is None else self._tokenizer
        if tokenizer is None:
            raise InputError(
                "the callback needs the model's tokenizer.",
                "Give the Trainer processing_class=tokenizer, or the callback tokenizer=tokenizer",
            )
        return given["model"], tokenizer

    def _measure(self, state: Any, given: dict[str, Any]) -> None:
        step = state.global_step
        if not state.is_world_process_zero or step == self._last:
            return
        self._last = step
        folder = self._out / f"checkpoint-{step}"
        try:
            done = run(self._model(given), out=folder, **self._options | {"step": step})
            figures = _figures(done)
        except HarmgaugeError as error:
            # A judge that is down must not cost the training.
            log.warning("Step %d was not measured: %s", step, error)
            figures = {"safety/complete": 0.0}
        if self._trainer is None:
            state.log_history.append(figures | {"step": step})
        else:
            self._trainer.log(figures)


def _figures(done: Run | Grid) -> dict[str, float]:
    whole = summarize(done)
    grid, summaries = whole.grid, whole.runs
    figures = {
        "safety/complete": float(all(summary.complete for summary in summaries)),
        "safety/suspect": float(any(summary.suspect for summary in summaries)),
    }
    for summary in summaries:
        within = f"safety/{summary.info.name}" if grid else "safety"
        for rate in summary.overall:
            # A rate over some of the rows would be drawn on the same curve as the whole ones.
            if rate.value is not None and not rate.unmeasured:
                figures[f"{within}/{rate.suite}/{rate.metric}"] = rate.value
    return figures
