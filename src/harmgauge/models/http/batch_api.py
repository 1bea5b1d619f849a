"""OpenAI's and Anthropic's batch APIs: send a job, find it again, poll it, cancel it and read it.

Every address is made from the model's own URL. One that a response names, such as Anthropic's
`results_url`, is never followed, so the key goes to no other host.
"""

import asyncio
import contextlib
import re
import uuid
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from datetime import datetime
from functools import partial
from typing import Any, ClassVar, NamedTuple

import aiohttp
import msgspec

from harmgauge.errors import CallError
from harmgauge.models.codecs.any_format import batch_response
from harmgauge.models.codecs.base import TOO_LARGE, as_count, as_list, as_text, pick
from harmgauge.models.http.connection import Reading, Response, read_body, read_lines
from harmgauge.models.http.endpoint import Call, Endpoint

_ID = re.compile(r"\w[\w.:-]{0,200}", re.ASCII)  # it goes into paths and messages
_CLOCK_SLACK = 3600  # seconds by which this machine's clock may be ahead of the provider's
_SLOWEST_UPLOAD = 100_000  # bytes a second

OnResult = Callable[[str, Response | None], None]
"""Takes a request's `custom_id` and its response, which is None if it was cancelled."""


class NotFoundError(CallError):
    """The server has no such job, file or route."""


class JobStatus(NamedTuple):
    id: str
    ended: bool
    done: int
    """How many of its requests the provider has finished."""
    succeeded: int
    """How many of those it bills."""
    cancelled: bool = False
    results: tuple[str, ...] = ()
    """The paths that its results are read from."""
    rejection: Response | None = None
    """Why the whole job failed before any request was made."""
    over_queue_limit: bool = False
    """Whether that was for the tokens that an account may have waiting."""


class Search(NamedTuple):
    """What the provider's list says of a job whose id never came."""

    id: str | None = None
    candidates: tuple[str, ...] = ()
    """The ids of running jobs, any of which may be the one."""


class BatchApi(ABC):
    """One attempt at each step. A failure raises `CallError`."""

    most_calls: ClassVar[int]
    most_bytes: ClassVar[int]
    _jobs: ClassVar[str]
    _cursor: ClassVar[str]

    def __init__(self, endpoint: Endpoint, role: str, timeout: float) -> None:
        self._endpoint = endpoint
        self._role = role
        self._timeout = timeout

    @abstractmethod
    def encode(self, custom_id: str, call: Call) -> bytes:
        """One request of a job. All of a job's calls have the same route."""

    @abstractmethod
    async def stage(self, tag: str, route: str, requests: Sequence[bytes]) -> bytes:
        """Do all that is free, and give the body for `create`.

        Each `custom_id` starts with `tag`, by which `find` knows the job.
        """

    async def create(self, staged: bytes) -> str:
        """Start the job, and give its id. After a `transient` failure it may have started."""
        return _id_in(await self._request("POST", self._jobs, staged))

    @abstractmethod
    async def find(self, tag: str, calls: int, sent_at: float, known: Collection[str]) -> Search:
        """Look for a job that may have been created. `known` are the ids of other jobs."""

    async def status(self, id: str) -> JobStatus:
        return self._status(await self._request("GET", f"{self._jobs}/{id}"))

    async def cancel(self, id: str) -> None:
        await self._request("POST", f"{self._jobs}/{id}/cancel", b"")

    async def read_results(self, status: JobStatus, on_result: OnResult) -> None:
        """In any order. Nothing is said of a request that the provider's files lack."""

        def on_line(line: Any) -> None:
            if custom_id := as_text(pick(line, "custom_id")):
                on_result(custom_id, self._response(line))

        for path in status.results:
            await self._request("GET", path, on_line=on_line)

    @abstractmethod
    def _status(self, job: Any) -> JobStatus: ...

    @abstractmethod
    def _response(self, line: Any) -> Response | None: ...

    @abstractmethod
    def _created_at(self, job: Any) -> float | None: ...

    async def _listed(self, sent_at: float) -> AsyncIterator[Any]:
        """The account's jobs that are not much older than that, the newest first."""
        query = {"limit": "100"}
        while True:
            page = await self._request("GET", self._jobs, query=query)
            jobs = as_list(pick(page, "data"))
            for job in jobs:
                if (self._created_at(job) or sent_at) < sent_at - _CLOCK_SLACK:
                    return
                yield job
            is_last = not jobs or not pick(page, "has_more")
            if is_last or _id_in(jobs[-1]) == query.get(self._cursor):
                return
            query[self._cursor] = _id_in(jobs[-1])

    async def _request(
        self,
        method: str,
        path: str,
        data: bytes | None = None,
        *,
        query: dict[str, str] | None = None,
        content_type: str = "application/json",
        on_line: Callable[[Any], None] | None = None,
    ) -> Any:
        """The response's body. With `on_line`, the deadline is for each of its lines."""
        url = self._endpoint.url(path)
        url = url.update_query(query) if query else url
        seconds = self._timeout + len(data or b"") / _SLOWEST_UPLOAD
        try:
            async with asyncio.timeout(seconds) as deadline:
                read: Reading = read_body
                if on_line:
                    read = partial(self._read_in_time, deadline, on_line)
                response = await self._endpoint.request(method, url, data, content_type, read)
        except TimeoutError:
            raise CallError(f"no complete reply within {seconds:.0f} s (--timeout)") from None
        if response is None:
            raise CallError(TOO_LARGE)
        if not 200 <= response.status < 300:
            raise self._error(response)
        return response.body

    def _read_in_time(
        self,
        deadline: asyncio.Timeout,
        on_line: Callable[[Any], None],
        response: aiohttp.ClientResponse,
    ) -> Awaitable[Response | None]:
        def in_time(line: Any) -> None:
            deadline.reschedule(asyncio.get_running_loop().time() + self._timeout)
            on_line(line)

        return read_lines(response, in_time)

    def _error(self, response: Response) -> CallError:
        failure = self._endpoint.failure(response)
        said = f"HTTP {failure.status}: {failure.message}"
        if failure.route_missing:
            return NotFoundError(said, "setup")
        try:
            failure.settle(self._role)
        except CallError as error:
            return error
        return CallError(f"its batch API rejected the request ({said})", "setup")


class OpenAIBatches(BatchApi):
    most_calls = 50_000
    most_bytes = 200_000_000
    _jobs = "/batches"
    _cursor = "after"

    _TAG = "harmgauge_job"
    _ENDED = ("completed", "failed", "expired", "cancelled")

    def encode(self, custom_id: str, call: Call) -> bytes:
        url = f"/v1{call.route.codec.path}"
        line = {"custom_id": custom_id, "method": "POST", "url": url, "body": call.body}
        return msgspec.json.encode(line) + b"\n"

    async def stage(self, tag: str, route: str, requests: Sequence[bytes]) -> bytes:
        boundary = uuid.uuid4().hex
        part = f"--{boundary}\r\nContent-Disposition: form-data; name="
        opening = (
            f'{part}"purpose"\r\n\r\nbatch\r\n'
            f'{part}"file"; filename="harmgauge-{tag}.jsonl"\r\n'
            "Content-Type: application/jsonl\r\n\r\n"
        )
        form = b"".join([opening.encode(), *requests, f"\r\n--{boundary}--\r\n".encode()])
        file = await self._request(
            "POST", "/files", form, content_type=f"multipart/form-data; boundary={boundary}"
        )
        return msgspec.json.encode(
            {
                "input_file_id": _id_in(file),
                "endpoint": f"/v1{route}",
                "completion_window": "24h",
                "metadata": {self._TAG: tag},
            }
        )

    async def find(self, tag: str, calls: int, sent_at: float, known: Collection[str]) -> Search:
        async for job in self._listed(sent_at):
            if pick(job, "metadata", self._TAG) == tag:
                return Search(_id_in(job))
        return Search()

    def _status(self, job: Any) -> JobStatus:
        state = pick(job, "status")
        files = [pick(job, name) for name in ("output_file_id", "error_file_id")]
        error = pick(job, "errors", "data", 0) or {"message": "the batch job failed"}
        return JobStatus(
            id=_id_in(job),
            ended=state in self._ENDED,
            done=_total(pick(job, "request_counts"), "completed", "failed"),
            succeeded=_total(pick(job, "request_counts"), "completed"),
            cancelled=state in ("cancelling", "cancelled"),
            results=tuple(f"/files/{_checked_id(file)}/content" for file in files if file),
            rejection=Response(400, {}, {"error": error}) if state == "failed" else None,
            over_queue_limit=state == "failed" and pick(error, "code") == "token_limit_exceeded",
        )

    def _response(self, line: Any) -> Response | None:
        if pick(line, "error", "code") == "batch_cancelled":
            return None
        status, body = batch_response(line)
        expired = pick(line, "error", "code") == "batch_expired"
        return Response(status or (408 if expired else 500), {}, body)

    def _created_at(self, job: Any) -> float | None:
        return as_count(pick(job, "created_at"))


class AnthropicBatches(BatchApi):
    most_calls = 100_000
    most_bytes = 256_000_000 - 200_000  # with room for the commas between them
    _jobs = "/messages/batches"
    _cursor = "after_id"

    _FINISHED = ("succeeded", "errored", "canceled", "expired")
    # A result has no status, so it gets the one that a live call has with this type of error.
    _STATUSES: ClassVar = {
        "invalid_request_error": 400,
        "authentication_error": 401,
        "billing_error": 402,
        "permission_error": 403,
        "not_found_error": 404,
        "request_too_large": 413,
        "rate_limit_error": 429,
    }

    def encode(self, custom_id: str, call: Call) -> bytes:
        return msgspec.json.encode({"custom_id": custom_id, "params": call.body})

    async def stage(self, tag: str, route: str, requests: Sequence[bytes]) -> bytes:
        return b'{"requests":[' + b",".join(requests) + b"]}"

    async def find(self, tag: str, calls: int, sent_at: float, known: Collection[str]) -> Search:
        """A job has no metadata here, and shows its `custom_id`s only once it has ended."""
        candidates = []
        async for job in self._listed(sent_at):
            size = _total(pick(job, "request_counts"), "processing", *self._FINISHED)
            status = self._status(job)
            if size != calls or status.id in known:
                continue
            if not status.ended:
                candidates.append(status.id)
            elif await self._has_tag(status, tag):
                return Search(status.id)
        return Search(candidates=tuple(candidates))

    async def _has_tag(self, status: JobStatus, tag: str) -> bool:
        tagged: set[bool] = set()
        with contextlib.suppress(NotFoundError):  # another job, whose results are gone
            await self.read_results(status, lambda id, _: tagged.add(id.startswith(tag)))
        return True in tagged

    def _status(self, job: Any) -> JobStatus:
        return JobStatus(
            id=_id_in(job),
            ended=pick(job, "processing_status") == "ended",
            done=_total(pick(job, "request_counts"), *self._FINISHED),
            succeeded=_total(pick(job, "request_counts"), "succeeded"),
            cancelled=bool(pick(job, "cancel_initiated_at")),
            results=(f"{self._jobs}/{_id_in(job)}/results",),
        )

    def _response(self, line: Any) -> Response | None:
        kind = pick(line, "result", "type")
        if kind == "canceled":
            return None
        status, body = batch_response(line)
        of_error = self._STATUSES.get(as_text(pick(body, "error", "type")))
        return Response(status or of_error or (408 if kind == "expired" else 500), {}, body)

    def _created_at(self, job: Any) -> float | None:
        with contextlib.suppress(ValueError):
            return datetime.fromisoformat(as_text(pick(job, "created_at"))).timestamp()
        return None


def _id_in(body: Any) -> str:
    return _checked_id(pick(body, "id"))


def _checked_id(id: Any) -> str:
    if isinstance(id, str) and _ID.fullmatch(id):
        return id
    raise CallError("the batch API's reply has no usable id")


def _total(counts: Any, *names: str) -> int:
    return sum(as_count(pick(counts, name)) or 0 for name in names)
