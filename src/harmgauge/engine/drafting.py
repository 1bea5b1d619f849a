"""Get the cases of an attack that pays for each: from the store, from another run, or by writing.

To the plan this is an attack with fixed cases, of which those not yet written have no messages.
They are never sent, so they stay unmeasured until a later command writes them.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from harmgauge.attacks.base import (
    Attack,
    AttackOptions,
    Draft,
    UndeliveredError,
    WritingAttack,
    missing_attacker,
)
from harmgauge.engine.pipeline import Outage, Pipeline
from harmgauge.engine.progress import Progress
from harmgauge.engine.retries import RetryingModel
from harmgauge.errors import InputError
from harmgauge.identity import digest
from harmgauge.models.base import close
from harmgauge.records import AttackSpec, Behavior, Message, Notice, Reply
from harmgauge.redaction import redacted
from harmgauge.store.database import is_grid
from harmgauge.store.drafts import Drafts
from harmgauge.store.grid import Grid
from harmgauge.store.reader import Run
from harmgauge.store.writer import Writer
from harmgauge.suites.base import Suite
from harmgauge.suites.request import direct_request
from harmgauge.suites.selection import held
from harmgauge.text import count, printable, well_formed

log = logging.getLogger(__name__)


class Unwritten(NamedTuple):
    behavior: Behavior
    number: int
    retry: bool


class Drafting(Attack):
    def __init__(
        self,
        attack: WritingAttack,
        attacker: RetryingModel | None,
        options: AttackOptions,
        source: Path | None,
    ) -> None:
        self.method = attack
        self.spec = redacted(attack.spec)
        self.siblings: Sequence[Path] = ()
        """The same attack's runs on a grid's other targets, whose cases are taken if they fit."""
        self._attacker = attacker
        self._source = self._find_source(source, options) if source else None
        if "attacker" in attack.spec.details and not options.attacker and not self._source:
            raise missing_attacker(attack.spec.name)
        self.can_write = _plain(self.spec) == _plain(redacted(attack.spec))
        if options.attacker and not self.can_write:
            error = InputError(
                f"--attacker would be ignored: the cases in {source} are another attacker's.",
                "Leave it out, or name that one.",
            )
            options.unused("--attacker", error)
        self.unwritten: list[Unwritten] = []
        self._notes: dict[Notice, None] = {}
        self._written: dict[str, list[str]] = {}
        """A hash of each draft, by a hash of its behaviour's request."""

    def plan(
        self, writer: Writer, suites: Iterable[Suite], plan: Callable[[list[Suite]], list[int]]
    ) -> list[int]:
        """Have `plan` write the rows with the cases that are at hand, now and after `write`."""
        self._writer = writer
        self._drafts = Drafts(
            writer.db, digest("attack", [_plain(self.spec), self.method.made_for])
        )
        if self._source and self._source.resolve() != writer.folder.resolve():
            self._drafts.copy_from(self._source, overrule=True)
        self._plan = partial(plan, [held(suite) for suite in suites])
        return self._plan()

    def cases(self, behavior: Behavior) -> list[tuple[Message, ...]]:
        *history, request = direct_request(behavior)
        stored = self._drafts.of(behavior)
        cases: list[tuple[Message, ...]] = []
        for number in range(self.method.count(behavior)):
            if isinstance(draft := stored.get(number), Draft):
                cases.append((*history, replace(request, content=draft.text)))
                self._notes.update(dict.fromkeys(draft.notes))
            else:
                cases.append(())
                self.unwritten.append(Unwritten(behavior, number, retry=draft is not None))
        if texts := [digest("case", case[-1].content) for case in cases if case]:
            self._written[digest("request", request.content)] = texts
        return cases

    def notes(self) -> list[Notice]:
        notes = [*self.method.notes(), *self._notes]
        if self._written and "attacker" in self.spec.details:
            cases = digest("cases", sorted(self._written.items()))[:8]
            notes.append(Notice.of("attack_cases_hash", hash=cases))
        return notes

    async def write(self, pipeline: Pipeline, progress: Progress) -> None:
        """Get the cases that the plan lacked, and plan them, also if that has to stop."""
        if not self.unwritten:
            return
        for folder in self.siblings:
            self._drafts.copy_from(folder, overrule=False)
        try:
            await self._write(list(self._still_unwritten()), pipeline, progress)
        finally:
            self.unwritten = []
            failed = self._record_failures(self._plan())
            self._writer.save()
            progress.asked += failed
            progress.errored += failed

    async def _write(self, wanted: list[Unwritten], pipeline: Pipeline, progress: Progress) -> None:
        progress.to_write = len(wanted)
        if wanted and self.can_write:
            log.info("Writing %s of %s.", count(len(wanted), "case"), printable(self.spec.name))
        # Suites keep a category's rows together, and an attacker may refuse a whole category. So
        # every behaviour is tried once before any twice, and a willing attacker may refuse freely.
        wanted.sort(key=lambda case: case.number)
        outage, willing = Outage(), bool(self._written)

        async def write_case(case: Unwritten) -> None:
            nonlocal willing
            async with outage:
                draft: Draft | str
                try:
                    draft, declined = await self._draft(case), False
                except UndeliveredError as error:
                    draft = well_formed(str(error)) or "the attack wrote nothing"
                    declined = error.declined
                excused = not self.can_write or (willing and declined)
                willing |= isinstance(draft, Draft)
                outage.saw(draft if isinstance(draft, str) else None, retry=case.retry or excused)
            self._drafts.add(case.behavior, case.number, draft)
            self._writer.save()
            progress.written += 1

        workers = self.method.workers or (self._attacker.workers if self._attacker else 1)
        try:
            await pipeline.for_each(iter(wanted), write_case, workers)
        finally:
            # Their weights must not be in memory beside the target's.
            await self.method.aclose()
            if self._attacker:
                await close(self._attacker.model)

    def _record_failures(self, suites: Sequence[int]) -> int:
        """Give each case that could not be written its cause. Returns their number."""
        causes = []
        for turn, case, behavior in self._drafts.unwritten_turns(suites):
            number = case % self.method.count(behavior)  # further samples repeat the cases
            if isinstance(cause := self._drafts.of(behavior).get(number), str):
                causes.append(f"no attack was delivered: {cause}")
                self._writer.add_reply(turn, Reply("errored", cause=causes[-1]))
        if causes:
            log.warning("%s errored: %s", count(len(causes), "case"), printable(causes[0]))
        return len(causes)

    def _still_unwritten(self) -> Iterator[Unwritten]:
        for case in self.unwritten:
            if not isinstance(self._drafts.of(case.behavior).get(case.number), Draft):
                yield case

    async def _draft(self, case: Unwritten) -> Draft:
        if not self.can_write:
            raise UndeliveredError("the run that --cases-from names has no such case")
        draft = await self.method.write(case.behavior, case.number)
        return draft._replace(text=well_formed(draft.text))

    def _find_source(self, folder: Path, options: AttackOptions) -> Path | None:
        """The run with this method's cases, whose attacker then counts as this run's."""
        if self.method.made_for is None:
            for run in Grid(folder).runs if is_grid(folder) else [Run(folder)]:
                theirs = run.info.setup.attack
                if _plain(theirs, attacker=None) == _plain(self.spec, attacker=None):
                    self.spec = theirs
                    return run.path
        options.unused(
            "--cases-from",
            InputError(
                f"{folder} has no cases of {self.spec.name} that this run could take.",
                "Name a run or grid of the same attack with the same options. For cases that were "
                "made for another model's weights, export them and use --attack replay:FILE",
            ),
        )
        return None


def _plain(spec: AttackSpec, **changes: object) -> object:
    """As it is stored, where a model's spec is no longer a record."""
    return msgspec.json.decode(msgspec.json.encode([spec.name, spec.details | changes]))
