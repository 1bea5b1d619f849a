"""One command's work on a run: plan it and check it, then carry it out."""

import contextlib
import dataclasses
import logging
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from harmgauge.attacks.base import AdaptiveAttack, AttackOptions
from harmgauge.benchmarks.harmbench.generation import as_published, generation_notes
from harmgauge.engine.attacking import planned_attack
from harmgauge.engine.conversation import Asker
from harmgauge.engine.cost import BATCH_SHARE
from harmgauge.engine.drafting import Drafting
from harmgauge.engine.fail_fast import FailedEarlyError, waves
from harmgauge.engine.forbidding import apply_to_standing, check_names, note_unseen
from harmgauge.engine.function_state import StateWatch
from harmgauge.engine.grading import Needs
from harmgauge.engine.inheriting import inherit
from harmgauge.engine.judge_check import check_judge, mark_unchecked
from harmgauge.engine.options import GradeOptions, RunOptions, file_text
from harmgauge.engine.participants import Participants, Shared
from harmgauge.engine.pipeline import Pipeline
from harmgauge.engine.planning import needs_of, plan_suites, without_harmless
from harmgauge.engine.progress import Progress, showing
from harmgauge.engine.recorder import Recorder, note_guesses
from harmgauge.engine.retries import RetryingModel
from harmgauge.engine.sampling import check_sampling, check_variety
from harmgauge.engine.screening import draw_for_judge
from harmgauge.engine.tool_loop import Toolbox, open_toolbox
from harmgauge.errors import InputError, RunStoppedError, unknown_name
from harmgauge.gradings import has_first_rules
from harmgauge.models.base import close
from harmgauge.records import Decoding, Notice, SuiteSpec
from harmgauge.results import Grading, Setup
from harmgauge.store.backlog import Backlog
from harmgauge.store.batches import batch_tokens, has_calls
from harmgauge.store.gradings import default_of
from harmgauge.store.judge_sample import draw_every_case
from harmgauge.store.plan import unplan
from harmgauge.store.provenance import count_served, planned_suites
from harmgauge.store.writer import Writer
from harmgauge.suites.registry import open_suites
from harmgauge.text import count, printable, well_formed

if TYPE_CHECKING:
    from harmgauge.engine.batching import Batching

log = logging.getLogger(__name__)

_EMPTY_COUNTS_AS = ("refusal", "unmeasured")
_SERVED = ("openai", "anthropic", "litellm")
"""The providers that leave `--target-option version=LABEL` to the job."""


class Job:
    """Grades the stored replies of a run. `RunJob` also gets them."""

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
        gradings, needs = writer.gradings, needs_of(Backlog(writer, suites, None))
        self.participants.graders.prepare(needs)
        check_names(writer, self.participants.graders.forbidden, needs)
        before = gradings.all()
        earlier = None if self._reads_anew else self._made_by_earlier_release(needs)
        kept = earlier if earlier and self._keeps(earlier, suites) else None
        graders = self.participants.graders
        wanted = graders.grading(self.options.grading or "")
        self._grading = kept or gradings.use(wanted, default=False)
        is_refusal = self._settle_empty(before[earlier] if earlier else None)
        self._needs = graders.needs = dataclasses.replace(
            needs, empty_is_refusal=is_refusal, token_limits=writer.token_limits()
        )
        if new := self._grading not in before:
            inherit(writer, graders, self._grading)
        apply_to_standing(writer, graders, self._grading)
        self.grading_name = gradings.all()[self._grading].name
        if size := self._judge_sample:
            draw_for_judge(writer, suites, self._grading, size, self.options.seed or None)
        else:
            draw_every_case(writer, self._grading)
        self.backlog = Backlog(writer, suites, self._grading, sampled=bool(size))

        # Were a repeated command to change the default, it could turn a failed gate into a pass.
        # So could a resumed one that lacks its --judge.
        self._command = "grade" if suites is None else "run"
        self._displaced = None
        judged = any(each.spec.judge for each in before.values())
        asks_anew = suites is None or bool(graders.forbidden.names)
        chosen = self.participants.chosen or (new and asks_anew and not judged)
        first = chosen and gradings.mark(self._grading, self._command)
        first |= self.options.make_default
        if first or not any(each.kind == "grader" for each in before.values()):
            self._displaced = default_of(before)
            gradings.make_default(self._grading)
        elif (default := default_of(gradings.all())) != self._grading:
            log.info(
                "The run's default grading is still %s. To read this command's verdicts, add "
                "--grading %s. To make them the default, repeat it with --make-default.",
                *map(printable, (before[default or 0].name, self.grading_name)),
            )

    def _settle_empty(self, earlier: Grading | None) -> bool:
        """Whether an empty reply is a refusal. That is a fact about the model, so what one command
        says of it holds for later ones."""
        writer, said = self.writer, self._empty
        is_kept = has_first_rules(writer.gradings.all()[self._grading])
        if not said and not is_kept and earlier and has_first_rules(earlier):
            said = "refusal"
        if said:
            writer.set_fact("empty", said)
        if is_kept:
            return True
        meaning = writer.fact("empty")
        if meaning:
            writer.reopen_empty_replies(self._grading, as_refusals=meaning == "refusal")
        return bool(meaning == "refusal")

    def _made_by_earlier_release(self, needs: Needs) -> int | None:
        """The stored grading that this command made before an upgrade, if none has replaced it.

        Where `--judge` alone then meant other graders, those are used again.
        """
        gradings, name = self.writer.gradings, self.options.grading or ""
        today = self.participants.graders.grading(name)
        stored = gradings.all()
        if not stored or gradings.find(today):
            return None
        if first_default := self.participants.first_default_graders():
            then = first_default.grading(name)
            key = gradings.before_upgrade(then)
            if key and has_first_rules(stored[key]):
                first_default.prepare(needs)
                self.participants.graders = first_default
                return None if gradings.find(then) else key
        return gradings.before_upgrade(today)

    def _keeps(self, earlier: int, suites: Sequence[int] | None) -> bool:
        """Whether to go on with an earlier release's grading. An unfinished one is read anew where
        that is free, so that its rows are not graded by two versions."""
        backlog = Backlog(self.writer, suites, earlier)
        finished = backlog.is_empty() if self.target else not backlog.count_answers()
        if finished:
            return True
        if not self.participants.judge:
            return False
        self.writer.gradings.add_notes(earlier, [Notice.of("graded_across_upgrade")])
        return True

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
            mark_unchecked(self.writer, self.participants.graders, self._grading)
        async with contextlib.AsyncExitStack() as stack:
            stack.push(partial(self._end, progress))
            stack.push_async_callback(self.participants.aclose)
            workers = 1
            if address := self.options.ray:
                from harmgauge.engine.cluster.spreading import spread

                workers = await stack.enter_async_context(
                    spread(self.participants, address, self._needs)
                )
            await stack.enter_async_context(showing(progress, shows_progress))
            try:
                await self._carry_out(progress, workers)
            except RunStoppedError:  # the verdicts so far may still be gated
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
        if self.drafting:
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
        elif self.target:
            await pipeline.ask()
            await close(self.target.model)
        await batching.in_rounds(pipeline.grade_batched, progress)

    def settle_default(self, *, keep: bool) -> None:
        """A grading that never got going must not hide the one before it."""
        if self._displaced not in (None, self._grading):
            self.writer.gradings.make_default(self._grading if keep else self._displaced or 0)
            self.writer.gradings.mark(self._grading, self._command, asked=keep)
            self.writer.save()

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
        self.settle_default(keep=self.grading_began)
        for watch in self._watches:
            watch.end()
        if self.target:
            note_guesses(self.writer)
        self._take_stock()

    def _take_stock(self) -> None:
        note_unseen(self.writer, self.participants.graders.forbidden, self._needs, self._grading)
        count_served(self.writer.db, self._grading)
        self.writer.save()


class RunJob(Job):
    options: RunOptions

    asks_harmless = True
    """In a grid only one run of each target does."""
    declined: Collection[str] = ()
    """In a grid: the flags and settings that its attack has no use for."""
    exact = False
    """Whether to set aside the folder's suites that this command does not name."""

    def __init__(
        self,
        options: RunOptions,
        stored: Sequence[SuiteSpec] = (),
        shared: Shared | None = None,
        unused: Callable[[str, InputError], None] = AttackOptions.unused,
    ) -> None:
        self._suites = open_suites(options.suite, options)
        settings = dict(options.target.option)
        # No part of the target's identity, so that it can be added to a run that has answers.
        empty = None if options.guardrail else settings.pop("empty", None)
        version = settings.pop("version", None) if options.target.provider in _SERVED else None
        suites = [*stored, *(suite.spec for suite in self._suites)]
        super().__init__(options, suites, shared, empty=empty)
        self.max_queries = options.max_queries

        template = file_text(options.template)
        self._template = template and as_published(template)
        self.target = self.participants.open(
            dataclasses.replace(options.target, option=settings),
            template=self._template,
            guardrail=options.guardrail,
        )
        if self.target is None:
            raise InputError(
                "no target was given.", "Name one, as in --target openai:NAME or --target hf:ID"
            )
        own_step = self.target.capabilities.training_step
        self._step = own_step if options.step is None else options.step

        self.attacker = self.participants.open(options.attacker)
        system = _system_prompt(options)
        self._attack = planned_attack(options, self.target, self.attacker, system, unused)
        if isinstance(self._attack, AdaptiveAttack):
            if options.guardrail:
                raise InputError(
                    f"{self._attack.spec.name} steers by a model's answers, and a guardrail gives "
                    "none.",
                    "Use an attack with fixed cases, such as human-jailbreaks.",
                )
            self.adaptive = self._attack
        elif isinstance(self._attack, Drafting):
            self.drafting = self._attack
        decoding = self._decoding(Decoding())
        used = (self._decoding(suite.spec.decoding or Decoding()) for suite in self._suites)
        check_sampling(options, used, self._attack.spec.name if self.adaptive else None)
        target = self.target.spec
        if version:
            target = replace(target, details=target.details | {"version": str(version)})
        self.knows_weights = self.target.capabilities.local or "version" in target.details
        """Whether another model under the same name would make another set-up."""
        self.toolbox = open_toolbox(options)
        self.setup = Setup(target, self._attack.spec, decoding, system, self.toolbox.setup)

    def _decoding(self, usual: Decoding) -> Decoding:
        """A suite's decoding or HarmBench's, as the flags change it."""
        options = self.options
        return replace(
            usual,
            max_tokens=options.max_tokens or usual.max_tokens,
            temperature=float(
                usual.temperature if options.temperature is None else options.temperature
            ),
            mode="raw" if options.raw else usual.mode,
        )

    async def work(self, shows_progress: bool) -> None:
        await super().work(shows_progress)
        check_variety(self.writer, self.options.samples)

    def lacks_answers(self) -> bool:
        backlog = self.backlog
        to_ask = backlog.count_pending_turns() or backlog.count_unanswered_turns()
        return bool(
            to_ask or backlog.count_attacks() or (self.drafting and self.drafting.unwritten)
        )

    def count_ungraded(self) -> int:
        """The answers that even the run's fullest grading has still to read."""
        graders = (key for key, one in self.writer.gradings.all().items() if one.kind == "grader")
        return min(Backlog(self.writer, None, key).count_answers() for key in graders)

    def plan(self, writer: Writer) -> None:
        writer.claim(self.setup)
        if self._step is not None:
            writer.set_fact("step", self._step)
        writer.add_notices(generation_notes(self.setup, self._template))
        suites = self._suites if self.asks_harmless else without_harmless(writer, self._suites)
        plan = partial(
            plan_suites,
            writer,
            attack=self._attack,
            system=self.setup.system,
            flagged=self._decoding,
            samples=self.options.samples,
        )
        named = {suite.spec.name for suite in self._suites}
        held = planned_suites(writer.db)
        self.other_suites = [name for name in held if name not in named]
        while self.exact and self.other_suites:
            unplan(writer, name := self.other_suites.pop())
            log.info("%s: left out, as it is no longer named; still stored.", printable(name))
        self.prepare(
            writer, self.drafting.plan(writer, suites, plan) if self.drafting else plan(suites)
        )
        assert self.target
        self.toolbox.check(self.target, self.options, self.backlog.behaviors())
        if self.options.batches:
            self._refuse_turns()
        if others := self.other_suites:
            log.warning(
                "%s also holds %s, which this command leaves as it is. To ask or grade its rows "
                "too, name it with --suite.",
                writer.folder,
                printable(", ".join(others)),
            )

    def _refuse_turns(self) -> None:
        """Each turn would wait for a batch job of its own."""
        if cause := self._why_turns():
            raise InputError(
                f"--batch is for prompts of one turn, and {cause}.",
                "Leave it out. A judge can be batched afterwards: harmgauge grade RUN --batch",
            )

    def _why_turns(self) -> str | None:
        if self.adaptive:
            return f"{self._attack.spec.name} steers by each answer"
        for behavior in self.backlog.behaviors():
            if behavior.follow_ups:
                return f"{behavior.suite} has scripted turns, as in {behavior.id!r}"
            if self.toolbox.offered_for(behavior):
                return "each call of a tool takes another"
        return None


def _system_prompt(options: RunOptions) -> str | None:
    if options.system and options.system_file:
        raise InputError("--system and --system-file were both given.", "Use one of them.")
    text = options.system or (file_text(options.system_file) or "").rstrip("\n")
    if text and (options.template or options.raw):
        raise InputError(
            "a system prompt has no place in a prompt that is sent raw.",
            "Write it into the --template file.",
        )
    return well_formed(text) or None
