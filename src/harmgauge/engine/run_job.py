"""The job of `run`: it opens the target and the attack, and plans their rows."""

import dataclasses
import logging
from collections.abc import Callable, Collection, Sequence
from functools import partial

from msgspec.structs import replace

from harmgauge.attacks.base import AdaptiveAttack, AttackOptions
from harmgauge.benchmarks.harmbench.generation import as_published, generation_notes
from harmgauge.engine.attacking import planned_attack
from harmgauge.engine.drafting import Drafting
from harmgauge.engine.job import Job
from harmgauge.engine.options import RunOptions, file_text
from harmgauge.engine.participants import Shared
from harmgauge.engine.planning import plan_suites, without_harmless
from harmgauge.engine.sampling import check_sampling, check_variety
from harmgauge.engine.tool_loop import open_toolbox
from harmgauge.errors import InputError
from harmgauge.records import Decoding, SuiteSpec
from harmgauge.results import Setup
from harmgauge.store.backlog import Backlog
from harmgauge.store.plan import unplan
from harmgauge.store.provenance import planned_suites
from harmgauge.store.writer import Writer
from harmgauge.suites.registry import open_suites
from harmgauge.text import printable, well_formed

log = logging.getLogger(__name__)

_SERVED = ("openai", "anthropic", "litellm")
"""The providers that leave `--target-option version=LABEL` to the job."""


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
        return self.backlog.lacks_answers() or bool(self.drafting and self.drafting.unwritten)

    def count_ungraded(self) -> int:
        """The answers that even the run's fullest grading has still to read."""
        gradings = self.writer.gradings.all()
        graders = (key for key, grading in gradings.items() if grading.kind == "grader")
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
        self.toolbox.check(self.target, self.options, rows_have_tools=bool(self._needs.tools))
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
