"""`--batch`: gather a model's calls into jobs at its provider's batch API, and collect them.

Work goes in rounds. A pass over the open rows defers each that needs a reply, the calls are sent
and collected, and the next pass finds their replies in the store.

Guarantees: a job is committed before it is sent, and its id before it is waited for. A job whose
id never came is looked for at the provider. A reply is stored with its cost, and is kept until its
row is.

A job is paid for twice only if that search fails: on a gateway that hides jobs or their metadata,
with another account's API key, with a clock over an hour fast, or if the job is listed too late.
"""

import asyncio
import logging
import time
import uuid
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from harmgauge.engine.cost import BATCH_SHARE, Budget
from harmgauge.engine.deferral import Deferred, current_row
from harmgauge.engine.options import GradeOptions
from harmgauge.engine.participants import Participants
from harmgauge.engine.progress import Progress
from harmgauge.engine.retries import LONGEST_RETRY_AFTER, RetryingModel
from harmgauge.errors import CallError, HarmgaugeError, InputError, RunStoppedError
from harmgauge.identity import digest
from harmgauge.models.http.batch_api import JobStatus, NotFoundError, Search
from harmgauge.models.http.connection import Response
from harmgauge.models.http.endpoint import Call, HttpModel, RebuildError
from harmgauge.records import Decoding, Message, Reply
from harmgauge.store.batches import Batches, NewCall, SentCall, StoredJob, open_jobs
from harmgauge.store.writer import Writer
from harmgauge.text import count, printable, well_formed

log = logging.getLogger(__name__)

FIRST_POLL = 1.0
LONGEST_POLL = 60.0
SECONDS_TO_BE_LISTED = 10.0
"""A job that stays out of the provider's list for this long never arrived."""
_MOST_THROTTLES = 20

_HOW_TO_GO_ON = (
    "To collect it, run the same command again, with --batch. To cancel it and keep what is "
    "finished, run that command with --cancel-batch."
)
_NO_RESULT = Response(500, {}, {"error": {"message": "the batch job has no result for it"}})


class Batching:
    """The batch jobs of one command on one run."""

    def __init__(self, writer: Writer, participants: Participants) -> None:
        """Without --batch, only the replies that earlier commands collected are used."""
        options = participants.options
        self._writer = writer
        self._models: list[BatchedModel] = []
        live = []
        for caller in participants.callers():
            if isinstance(caller.model, HttpModel) and caller.meter.role != "attacker":
                self._models.append(BatchedModel(caller, writer, options, participants.budget))
            else:
                live.append(caller)
        if options.batches and not self._models:
            raise InputError(
                "--batch would be ignored: it is for an openai: or anthropic: target or judge.",
                "Leave it out.",
            )
        ours = [job for model in self._models for job in model.open_jobs()]
        if ours and not options.batches:
            raise InputError(
                f"{writer.folder} has {_described(ours[0])} open, and this command would pay for "
                "its calls again.",
                _HOW_TO_GO_ON,
            )
        for job in open_jobs(writer.db):
            if job not in ours:
                log.warning(
                    "%s also has %s open, which only a command with that model collects.",
                    *(writer.folder, _described(job)),
                )
        for caller in live if options.batches else ():
            log.info(
                "The %s cannot be batched, so it is called live.", printable(caller.meter.name)
            )
        self.calls_in_jobs = sum(job.calls for job in ours)

    async def resume(self, progress: Progress) -> None:
        """Collect the jobs that earlier commands left open."""
        for model in self._models:
            model.hold_open_jobs()
        for model in self._models:
            await model.collect(progress)

    async def in_rounds(self, one_pass: Callable[[], Awaitable[None]], progress: Progress) -> None:
        """Repeat a pass over the open rows, until it has no call to send."""
        while True:
            await one_pass()
            busy = [model for model in self._models if await model.end_pass()]
            if not busy:
                return
            for model in busy:
                await model.collect(progress)

    def finish(self, grading: int) -> None:
        """Raises what kept calls from being sent, now that the replies that came are stored."""
        for model in self._models:
            if model.stopped:
                raise model.stopped
        for model in self._models:
            model.store.drop_graded(grading)

    def tell_of_open_jobs(self) -> None:
        for model in self._models:
            for job in model.open_jobs():
                log.warning("The provider still has %s. %s", _described(job), _HOW_TO_GO_ON)


def _described(job: StoredJob) -> str:
    name = f"the batch job {job.id}" if job.id else "an unconfirmed batch job"
    return printable(f"{name} ({count(job.calls, 'call')} to the {job.name})")


class _Failures:
    """Failed requests in a row. As with live calls, being throttled uses no retries."""

    def __init__(self, retries: int) -> None:
        self._retries = retries
        self._errors = 0
        self._throttles = 0

    def is_final(self, error: CallError) -> bool:
        """Count one more, and say whether to give up."""
        if error.kind == "throttled":
            self._throttles += 1
            too_many = self._throttles > _MOST_THROTTLES
        else:
            self._errors += 1
            too_many = self._errors > self._retries
        too_long = (error.retry_after or 0) > LONGEST_RETRY_AFTER
        return error.kind in ("setup", "quota") or too_long or too_many

    def pause(self, error: CallError) -> float:
        backoff = min(LONGEST_POLL, FIRST_POLL * 2.0 ** (self._errors + self._throttles - 2))
        return max(backoff, error.retry_after or 0)

    def clear(self) -> None:
        self._errors = self._throttles = 0


@dataclass
class _Unsent:
    """A job that is being filled."""

    tag: str = field(default_factory=lambda: uuid.uuid4().hex[:16])
    calls: list[NewCall] = field(default_factory=list)
    requests: list[bytes] = field(default_factory=list)
    size: int = 0


class BatchedModel:
    """Takes the calls of one model, in place of its server."""

    def __init__(
        self, caller: RetryingModel, writer: Writer, options: GradeOptions, budget: Budget | None
    ) -> None:
        assert isinstance(caller.model, HttpModel)
        self._caller = caller
        self._model = caller.model
        self._api = caller.model.batch_api(options.timeout)
        self._writer = writer
        self._options = options
        self._budget = budget
        identity = digest("batched model", [caller.meter.role, caller.spec])
        self.store = Batches(writer.db, identity, caller.meter.name)
        self.store.drop_failures()
        self.stopped: HarmgaugeError | None = None
        """Why nothing more is sent. The rows that lack a reply stay open."""

        self._unsent: dict[str, _Unsent] = {}
        """By route, as a job has only one."""
        self._in_round: set[str] = set()
        self._last_round = 0
        self._most_in_round: int | None = None
        self._over_budget = False
        self._failures: Counter[str] = Counter()
        self._failed_sends = _Failures(options.retries)
        self._misses: Counter[int] = Counter()
        """By job, how often the provider did not give the job or all its results."""
        self._sought_since: dict[int, float] = {}
        self._candidates: set[str] = set()
        caller.batched_reply = self._reply
        if options.batches:
            caller.meter.share = BATCH_SHARE

    def open_jobs(self) -> list[StoredJob]:
        return self.store.open_jobs()

    # Gathering calls.

    async def _reply(self, messages: Sequence[Message], settings: Decoding) -> Reply | None:
        """The collected reply, or None for a call that is to be made live."""
        if not (row := current_row.get()):
            return None
        is_target = row.grading is None
        asked = digest("batch call", [messages, settings])
        # Rows share a judge's greedy reply, as they do a guard's calls that check its server.
        turn = row.turn if is_target or settings.temperature else None
        key = digest("batch key", [asked, row.count(asked), turn])
        if reply := self.store.reply(key, remove=is_target):
            return reply
        if not self._options.batches:
            return None
        if key not in self._in_round:
            call = self._model.build(messages, settings)
            if isinstance(call, Reply):
                return call
            most = self._caller.meter.most(messages, settings.max_tokens) or 0.0
            if self._admits(most):
                await self._add(NewCall(key, row.turn, row.grading, _as_stored(call, most)), call)
        row.deferred = True
        raise Deferred

    def _admits(self, most_cost: float) -> bool:
        """Whether this round has room for another call."""
        if self._options.cancel_batch and not self.stopped:
            self.stopped = RunStoppedError(
                "stopped by --cancel-batch. The replies that were finished are kept.",
                "To go on, run the command without that flag, with or without --batch.",
            )
        if self.stopped or len(self._in_round) == self._most_in_round:
            return False
        if self._budget and not self._budget.hold(most_cost):
            self._over_budget = True
            return False
        return True

    async def _add(self, new: NewCall, call: Call) -> None:
        self._in_round.add(new.key)
        route = new.call.route
        job, full = self._unsent.setdefault(route, _Unsent()), None
        request = self._api.encode(f"{job.tag}-{new.key}", call)
        too_large = job.size + len(request) > self._api.most_bytes
        if job.calls and (too_large or len(job.calls) == self._api.most_calls):
            job, full = _Unsent(), job
            self._unsent[route] = job
            request = self._api.encode(f"{job.tag}-{new.key}", call)
        job.calls.append(new)
        job.requests.append(request)
        job.size += len(request)
        if full:
            await self._send(route, full)

    async def end_pass(self) -> bool:
        """Send what the pass left. False if it had no call to send."""
        while self._unsent:
            await self._send(*self._unsent.popitem())
        self._last_round, self._in_round = len(self._in_round), set()
        if self._budget and self._over_budget and not self._last_round:
            self.stopped = self.stopped or self._budget.exhausted()
        self._over_budget = False
        return bool(self._last_round)

    # Sending a job. The calls of one that did not arrive are gathered again by the next pass.

    async def _send(self, route: str, unsent: _Unsent) -> None:
        job = None
        try:
            if not self.stopped:
                staged = await self._api.stage(unsent.tag, route, unsent.requests)
                job = self.store.add_job(unsent.tag, unsent.calls)
                self._writer.save()
                self._confirm(job, await self._api.create(staged), "Sent")
                return
        except CallError as error:
            may_have_arrived = job and error.kind == "transient"
            if job and not may_have_arrived:
                self.store.close_job(job.key)
                self._writer.save()
            await self._after_failed_send(error)
            if may_have_arrived:
                return
        self._release(sum(new.call.most_cost for new in unsent.calls))

    def _confirm(self, job: StoredJob, id: str, how: str) -> StoredJob:
        self.store.set_id(job.key, id)
        self._writer.save()
        self._failed_sends.clear()
        job = job._replace(id=id)
        log.info("%s %s. It may take up to 24 hours.", how, _described(job))
        return job

    async def _after_failed_send(self, error: CallError) -> None:
        if isinstance(error, NotFoundError):
            cause = f"its server has no batch API ({error.cause})."
            self._stop(CallError(cause, "setup", fix="Leave out --batch."))
        elif self._failed_sends.is_final(error):
            self._stop(error)
        else:
            await asyncio.sleep(self._failed_sends.pause(error))

    def _stop(self, error: CallError) -> HarmgaugeError:
        is_setup = error.kind in ("setup", "unreachable")
        self.stopped = self.stopped or self._caller.stop(error.cause, error.fix, setup=is_setup)
        return self.stopped

    def hold_open_jobs(self) -> None:
        if self._budget:
            self._budget.spent += sum(self.store.most_cost(job.key) for job in self.open_jobs())

    def _release(self, most_cost: float) -> None:
        if self._budget:
            self._budget.spent -= most_cost

    # Waiting for jobs.

    async def collect(self, progress: Progress) -> None:
        """Wait until every open job has ended, and store what came of its calls."""
        failures, pauses = _Failures(self._options.retries), _pauses()
        if not self._last_round:
            for job in self.open_jobs():
                log.info("Waiting for %s, from an earlier command.", _described(job))
        while jobs := self.open_jobs():
            calls = sum(job.calls for job in jobs)
            progress.waiting = progress.waiting or f"waiting for {count(calls, 'batched call')}"
            await asyncio.sleep(next(pauses))
            try:
                done = sum([await self._poll(job) for job in jobs])
            except CallError as error:
                if failures.is_final(error):
                    raise self._stop(error) from None
                await asyncio.sleep(error.retry_after or 0)
            else:
                failures.clear()
                progress.waiting = f"the provider has done {done:,}/{calls:,} batched calls"
        progress.waiting = ""

    async def _poll(self, job: StoredJob) -> int:
        """Take a job as far as it can go now. Returns how many of its calls are done."""
        id = job.id or await self._find(job)
        if not id:
            return 0
        try:
            status = await self._api.status(id)
            if status.ended:
                await self._read(job, status)
            elif self._options.cancel_batch and not status.cancelled:
                await self._cancel(id)
        except NotFoundError as error:
            if self._may_yet_come(job):
                return 0
            cause = f"{_described(job)} or its results are not at the provider ({error.cause})."
            if not self._options.cancel_batch:
                fix = "Try again with the API key that sent it, or drop it with --cancel-batch."
                raise CallError(cause, "setup", fix=fix) from None
            log.warning("%s It is dropped.", cause)
            self._close(job)
            return 0
        return status.done

    def _may_yet_come(self, job: StoredJob) -> bool:
        """Count a miss. Asking for the results again is free, unlike sending the calls again."""
        self._misses[job.key] += 1
        return self._misses[job.key] <= self._options.retries

    async def _cancel(self, id: str) -> None:
        try:
            await self._api.cancel(id)
        except CallError as error:  # a job that is just ending cannot be cancelled
            log.warning("The batch job %s was not cancelled: %s", id, error.cause)
        else:
            log.info("Cancelling the batch job %s, which may take 10 minutes.", id)

    async def _find(self, job: StoredJob) -> str | None:
        """The id of a job that was sent with no answer. It is closed if it never arrived."""
        # Not from when it was sent: an upload can take longer than that, and be cut at its end.
        since = self._sought_since.setdefault(job.key, time.monotonic())
        is_overdue = time.monotonic() - since > SECONDS_TO_BE_LISTED
        try:
            search = await self._api.find(
                job.tag, job.calls, job.created_at, self.store.known_ids()
            )
        except NotFoundError:
            log.warning(
                "The server lists no jobs, so the calls of %s may be paid for twice.",
                _described(job),
            )
            search, is_overdue = Search(), True
        if search.id:
            return self._confirm(job, search.id, "Found").id
        if not self._candidates.issuperset(search.candidates):
            self._candidates.update(search.candidates)
            log.warning(
                "The unconfirmed job may be %s, which shows whose it is only once it has ended. "
                "Until then it is waited for and never cancelled: if it is yours, you can cancel "
                "it at the provider.",
                " or ".join(search.candidates),
            )
        if is_overdue and not search.candidates:
            self._close(job)
        return None

    def _close(self, job: StoredJob) -> None:
        self._release(self.store.most_cost(job.key))
        self.store.close_job(job.key)
        self._writer.save()

    # Reading a job. A call that is dropped from the store is gathered again by the next pass.

    async def _read(self, job: StoredJob, status: JobStatus) -> None:
        rejected: dict[str, CallError] = {}
        statuses: dict[str, int | None] = {}

        def take(custom_id: str, response: Response | None) -> None:
            tag, _, key = custom_id.partition("-")
            if tag == job.tag:
                statuses.setdefault(key, response.status if response else None)
                if response and (error := self._take(job, key, response, asked=True)):
                    rejected[key] = error

        await self._api.read_results(status, take)
        succeeded = Counter(statuses.values())[200]
        if len(statuses) < job.calls and succeeded < status.succeeded:
            if not succeeded:
                raise NotFoundError(f"the download has none of {status.succeeded:,} paid results")
            if self._may_yet_come(job):
                return
            log.warning(
                "The provider gave %d of the %d paid results of %s. The rest are failed calls.",
                *(succeeded, status.succeeded, _described(job)),
            )
        if status.cancelled or None in statuses.values():
            self._stop_as_cancelled(status)
        elif status.over_queue_limit and job.calls > 1:
            self._shrink_rounds(job)
        elif status.over_queue_limit:
            fix = "Wait for the account's other batch jobs to end."
            self._stop(CallError("its queue of batched tokens is full.", "quota", fix=fix))
        else:
            for key in self.store.waiting_keys(job.key):
                response = status.rejection or _NO_RESULT
                if key not in rejected and (error := self._take(job, key, response, asked=False)):
                    rejected[key] = error
        self._settle_rejected(job, rejected)
        self._close(job)

    def _take(
        self, job: StoredJob, key: str, response: Response, *, asked: bool
    ) -> CallError | None:
        """Store what came of a call. Returns the error, if it is one that may stop the run.

        A call that was never `asked` of the model is no refusal, whatever its job failed with.
        """
        if not (call := self.store.waiting_call(job.key, key)):
            return None
        try:
            reply = self._model.read(self._restored(call), response)
        except RebuildError:
            self._drop(job, key, call)
        except CallError as error:
            if error.kind in ("setup", "quota"):
                return error
            self._failures[key] += 1
            if (tries := self._failures[key]) <= self._options.retries:
                self._drop(job, key, call)
            else:
                self._fail(
                    job, key, f"{error.cause} (tried {tries} times)" if tries > 1 else error.cause
                )
        else:
            if not asked:
                self._fail(job, key, f"the whole batch job failed: {reply.cause}")
                return None
            self.store.set_reply(job.key, key, reply)
            self._release(call.most_cost - self._caller.meter.charge(reply, call.most_cost))
            self._caller.note(reply)
        return None

    def _restored(self, stored: SentCall) -> Call:
        return Call(
            route=self._model.endpoint.routes[stored.route],
            headers={},
            body={},
            messages=stored.messages,
            settings=stored.settings,
            sent=stored.sent,
            notes=stored.notes,
            rendered=stored.rendered,
            untemplated=stored.untemplated,
        )

    def _drop(self, job: StoredJob, key: str, call: SentCall) -> None:
        self.store.drop_calls(job.key, [key])
        self._release(call.most_cost)

    def _fail(self, job: StoredJob, key: str, cause: str) -> None:
        if call := self.store.waiting_call(job.key, key):
            self.store.set_reply(job.key, key, Reply("errored", cause=well_formed(cause)))
            self._release(call.most_cost)

    def _settle_rejected(self, job: StoredJob, rejected: dict[str, CallError]) -> None:
        """As with live calls, a rejection is about its one prompt where other calls work."""
        others_work = self._caller.known_to_work and len(rejected) < job.calls
        for key, error in rejected.items():
            if error.kind == "quota" or not others_work:
                self._stop(error)
            else:
                self._fail(job, key, error.cause)

    def _stop_as_cancelled(self, status: JobStatus) -> None:
        if not self._options.cancel_batch:
            self._stop(CallError(f"the batch job {status.id} was cancelled at the provider."))

    def _shrink_rounds(self, job: StoredJob) -> None:
        most = max(1, max(job.calls, self._last_round) // 2)
        if most != self._most_in_round:
            self._most_in_round = most
            log.info("The provider queues fewer tokens than that: sending %d calls at once.", most)


def _as_stored(call: Call, most_cost: float) -> SentCall:
    """The prompt is kept only so that an error which quotes it can be shown without it."""
    return SentCall(
        route=call.route.codec.path,
        messages=tuple(replace(message, images=()) for message in call.messages),
        settings=call.settings,
        sent=call.sent,
        notes=call.notes,
        rendered=call.rendered,
        untemplated=call.untemplated,
        most_cost=most_cost,
    )


def _pauses() -> Iterator[float]:
    pause = FIRST_POLL
    while True:
        yield pause
        pause = min(LONGEST_POLL, pause * 1.5)
