"""One command's work on a run: get the graders ready, then ask and grade what is lacking."""

import asyncio
import contextlib
import dataclasses
import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from harmgauge.attacks.base import AdaptiveAttack
from harmgauge.engine.conversation import Asker
from harmgauge.engine.cost import BATCH_SHARE
from harmgauge.engine.drafting import Drafting
from harmgauge.engine.fail_fast import FailedEarlyError, waves
from harmgauge.engine.forbidding import apply_to_standing, check_names, note_unseen
from harmgauge.engine.function_state import StateWatch
from harmgauge.engine.grading_choice import DefaultGrading, choose_grading
from harmgauge.engine.inheriting import inherit
from harmgauge.engine.judge_check import check_judge, mark_unchecked
from harmgauge.engine.options import GradeOptions
from harmgauge.engine.participants import Participants, Shared
from harmgauge.engine.pipeline import Pipeline
from harmgauge.engine.planning import needs_of
from harmgauge.engine.progress import Progress, showing
from harmgauge.engine.recorder import Recorder, note_guesses
from harmgauge.engine.retries import RetryingModel
from harmgauge.engine.screening import draw_for_judge
from harmgauge.engine.tool_loop import Toolbox
from harmgauge.errors import HarmgaugeError, InputError, unknown_name
from harmgauge.graders.builtin.grader import load_early
from harmgauge.models.base import close
from harmgauge.records import SuiteSpec
from harmgauge.store.backlog import Backlog
from harmgauge.store.batches import batch_tokens, has_calls
from harmgauge.store.judge_sample import draw_every_case
from harmgauge.store.provenance import count_served
from harmgauge.store.writer import Writer
from harmgauge.text import count, printable

if TYPE_CHECKING:
    from harmgauge.engine.batching import Batching

log = logging.getLogger(__name__)

_EMPTY_COUNTS_AS = ("refusal", "unmeasured")
_SECONDS_TO_SEND = 0.1
"""By then the first requests are out, and `builtin` can load while they wait for their replies."""


class Job:
    """Grades the stored replies of a run. A `RunJob` also asks a target for them."""

    target: RetryingModel | None = None
    adaptive: AdaptiveAttack | None = None
    drafting: Drafting | None = None
    toolbox = Toolbox()
    batching: "Batching | None" = None
    gate_fails: Callable[[], bool] | None = None
    """For --fail-fast: whether what is committed fails the gate."""
    max_queries = 0
    grading_began: bool | None = None
    """Whether the work got any verdict. None until it has ended, and if there was none to do."""
    _progress: Progress | None = None

    def __init__(
        self,
        options: GradeOptions,
        suites: Sequence[SuiteSpec] = (),
        shared: Shared | None = None,
        *,
        empty: str | None = None,
        reads_anew: bool = False,
        judge_sample: int | None = None,
    ) -> None:
        """`suites` are all that the folder will hold, so that one grading serves them all.

        `empty` says what an empty reply counts as. Unless the job `reads_anew`, it keeps what the
        same command stored in an earlier release. With `judge_sample` it grades at most so many
        cases.
        """
        if empty not in (None, *_EMPTY_COUNTS_AS):
            raise unknown_name("meaning of an empty reply", str(empty), _EMPTY_COUNTS_AS)
        self.options = options
        self.participants = Participants(options, suites, shared)
        self._empty = empty
        self._reads_anew = reads_anew
        self._judge_sample = judge_sample
        if judge_sample is not None and not (type(judge_sample) is int and judge_sample >= 1):
            raise InputError(
                f"--judge-sample cannot be {judge_sample!r}.", "Give a whole number, 1 or more."
            )
        if judge_sample and not self.participants.judge:
            raise InputError("--judge-sample needs a judge.", "Name one with --judge MODEL")

    def prepare(self, writer: Writer, suites: Sequence[int] | None = None) -> None:
        """Get the graders ready for these suites' rows, or for a stored run's.

        Nothing is called or committed.
        """
        self.writer = writer
        self._watches = [
            StateWatch(writer, model, state)
            for model in self.participants.callers()
            if (state := model.capabilities.state)
        ]
        if self.options.batches or has_calls(writer.db):
            from harmgauge.engine.batching import Batching

            self.batching = Batching(writer, self.participants)
        needs = needs_of(Backlog(writer, suites, None))
        self.participants.graders.prepare(needs)
        check_names(writer, self.participants.graders.forbidden, needs)
        chosen = choose_grading(
            writer,
            self.participants,
            needs,
            suites,
            has_target=self.target is not None,
            empty=self._empty,
            reads_anew=self._reads_anew,
        )
        graders, self._grading = self.participants.graders, chosen.key
        self._needs = graders.needs = dataclasses.replace(
            needs, empty_is_refusal=chosen.empty_is_refusal, token_limits=writer.token_limits()
        )
        if chosen.is_new:
            inherit(writer, graders, self._grading)
        apply_to_standing(writer, graders, self._grading)
        self.grading_name = writer.gradings.all()[self._grading].name
        if size := self._judge_sample:
            draw_for_judge(writer, suites, self._grading, size, self.options.seed or None)
        else:
            draw_every_case(writer, self._grading)
        self.backlog = Backlog(writer, suites, self._grading, sampled=bool(size))
        self.default = DefaultGrading(writer, "grade" if suites is None else "run", chosen)
        self.default.claim(self.participants)

    def start(self) -> Progress:
        """Commit the plan, and count what it still lacks."""
        for watch in self._watches:
            watch.begin()
        note_guesses(self.writer)
        self.writer.save()
        self._count_spending()
        self._progress = progress = Progress(
            to_grade=self.backlog.count_answers(), pause_left=self.participants.pause_left
        )
        if self.target:
            self.target.known_to_work = self.writer.has_answers()
            progress.activity = self.target.capabilities.activity
            progress.to_ask = self.backlog.count_pending_turns()
            progress.to_ask += self.backlog.count_unanswered_turns()
        if self.adaptive:
            progress.to_ask += self.backlog.count_attacks()
        if self.drafting:
            progress.to_write = len(self.drafting.unwritten)
        return progress

    async def work(self, shows_progress: bool) -> None:
        progress = self._progress or self.start()
        has_open_jobs = self.batching and self.batching.calls_in_jobs
        if not (progress.to_ask or progress.to_grade or has_open_jobs):
            log.info("Nothing is left for this command to ask or to grade.")
            await self._check_judge()
            self._take_stock()  # the plan may have lost some rows
            return
        self._announce(progress)
        if self.participants.judge and self.writer.setup().kind == "model":
            mark_unchecked(self.writer, self._grading)
        async with contextlib.AsyncExitStack() as stack:
            stack.push(partial(self._end, progress))
            stack.push_async_callback(self.participants.aclose)
            workers = 1
            if address := self.options.ray:
                from harmgauge.engine.cluster.spreading import spread

                workers = await stack.enter_async_context(
                    spread(self.participants, address, self._needs)
                )
            elif self.participants.graders.leaves_stance_to_builtin:
                timer = asyncio.get_running_loop().call_later(_SECONDS_TO_SEND, load_early)
                stack.callback(timer.cancel)
            await stack.enter_async_context(showing(progress, shows_progress))
            try:
                await self._carry_out(progress, workers)
            except HarmgaugeError:  # the verdicts so far may still be gated
                await self._check_judge()
                raise
            await self._check_judge()

    async def _check_judge(self) -> None:
        if self.writer.setup().kind == "model":
            await check_judge(self.writer, self.participants.graders, self._grading)

    async def _carry_out(self, progress: Progress, workers: int) -> None:
        target, judge = self.target, self.participants.judge
        recorder = Recorder(self.writer, self.participants.graders, self._grading)
        asker = Asker(target, recorder, self.options.seed, self.toolbox) if target else None
        graders = judge.workers if judge else self.options.concurrency * workers
        pipeline = Pipeline(asker, recorder, self.backlog, progress, graders)
        if self.drafting and not self.options.cancel_batch:
            await self.drafting.write(pipeline, progress)
        if self.batching and self.options.batches:
            await self._in_batches(self.batching, pipeline, progress)
        elif self.gate_fails:
            await self._in_waves(self.gate_fails, pipeline, progress)
        else:
            await self._live(pipeline)
        if self.batching:
            self.batching.finish(self._grading)

    async def _live(self, pipeline: Pipeline) -> None:
        target, judge = self.target, self.participants.judge
        if not target:
            await pipeline.grade()
        elif judge and judge.capabilities.local and target.capabilities.local and not self.adaptive:
            # One after the other, so that the two are never in memory together.
            await pipeline.ask()
            await close(target.model)
            await pipeline.grade()
            await close(judge.model)
        else:
            await pipeline.ask_and_grade(self.adaptive, self.max_queries)

    async def _in_waves(
        self, gate_fails: Callable[[], bool], pipeline: Pipeline, progress: Progress
    ) -> None:
        assert self.target
        gated_at = None
        try:
            for wave in waves(self.backlog.places(), self.options.seed, self.target.workers):
                if gated_at != (done := progress.asked + progress.graded):
                    gated_at = done
                    self.writer.save()
                    if gate_fails():
                        raise FailedEarlyError
                self.backlog.wave = wave
                await self._live(pipeline)
        finally:
            self.backlog.wave = None

    def may_change_verdicts(self) -> bool:
        """Whether it has yet to grade answers that the gate now reads by another grading."""
        return len(self.writer.gradings.all()) > 1 and bool(self.backlog.count_answers())

    async def _in_batches(
        self, batching: "Batching", pipeline: Pipeline, progress: Progress
    ) -> None:
        """All the answers first, so that the judge gets one job."""
        await batching.resume(progress)
        if self.target and self.target.batched_reply:
            await batching.in_rounds(pipeline.ask_batched, progress)
        elif self.target and not self.options.cancel_batch:
            await pipeline.ask()
            await close(self.target.model)
        await batching.in_rounds(pipeline.grade_batched, progress)

    def _count_spending(self) -> None:
        for caller in self.participants.callers():
            caller.meter.on_spending = self.writer.add_spending
            if self.participants.budget and (price := caller.meter.price):
                # The tokens tell, where earlier commands knew no price.
                counted, *tokens = self.writer.spent(caller.meter.role, caller.spec.name)
                batched = batch_tokens(self.writer.db, caller.meter.name)
                by_tokens = price.of(*tokens) - (1 - BATCH_SHARE) * price.of(*batched)
                self.participants.budget.spent += max(counted, by_tokens)

    def _announce(self, progress: Progress) -> None:
        grader = self.participants.graders.spec.name
        if self.target and progress.to_ask:
            name, prompts = printable(self.target.spec.name), count(progress.to_ask, "prompt")
            log.info("Asking %s: %s to go, graded by %s.", name, prompts, grader)
        else:
            log.info("Grading %s with %s.", count(progress.to_grade, "stored answer"), grader)

    def _end(self, progress: Progress, _: object, error: object, __: object) -> None:
        if self.batching:
            self.batching.tell_of_open_jobs()
        self.grading_began = bool(progress.graded) and not isinstance(error, InputError)
        self.default.settle(keep=self.grading_began)
        for watch in self._watches:
            watch.end()
        if self.target:
            note_guesses(self.writer)
        self._take_stock()

    def _take_stock(self) -> None:
        note_unseen(self.writer, self.participants.graders.forbidden, self._needs, self._grading)
        count_served(self.writer.db, self._grading)
        self.writer.save()
