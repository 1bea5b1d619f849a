"""The loopback provider with OpenAI's and Anthropic's batch APIs.

What it receives and sends is checked against the official SDKs' types. A job's requests are
answered by `answer` when the job ends, which is at its first poll unless `running` is set. Only
live calls are in `requests`.
"""

import inspect
import json
import re
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache

import anthropic.types.messages as anthropic_types
import openai.types
import pydantic
from aiohttp import web
from anthropic.types.messages.batch_create_params import BatchCreateParams as AnthropicJob
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming

from tests.support import shapes
from tests.support.provider import Provider, Request

EXPIRED = shapes.Canned("expired")
"""An answer: the request was not reached within the day."""
_CANCELLED = shapes.Canned("cancelled")
_BODIES = {
    "chat": CompletionCreateParamsNonStreaming,
    "responses": ResponseCreateParamsNonStreaming,
}
_PATH = re.compile(r"/v1(/messages)?/(batches|files)(?:/([^/]+))?(?:/(\w+))?")

_adapter = cache(pydantic.TypeAdapter)


def _check(kind, value):
    """Pydantic checks an `Iterable` only as it is read."""

    def read(checked):
        if isinstance(checked, dict):
            checked = checked.values()
        if hasattr(checked, "__iter__") and not isinstance(checked, str):
            for item in checked:
                read(item)

    read(_adapter(kind).validate_python(value))


@dataclass
class Job:
    id: str
    is_anthropic: bool
    requests: dict
    fields: dict = field(default_factory=dict)
    created_at: float = field(default_factory=time.time)
    lines: list | None = None
    """Its results, once it has ended."""
    cancelled: bool = False
    error: dict | None = None


class BatchProvider(Provider):
    def __init__(self):
        super().__init__()
        self.jobs = []
        self.files = {}
        self.steps = []
        """The name of each request to a batch API, with its headers."""
        self.running = False
        self.results_url = None
        self.done_before_cancel = 0
        self.fails_job = lambda job: None
        """OpenAI's error for a whole job, or None."""
        self.before = self.after = lambda step: None
        """May give a response in the step's place. `after` is called once the step took effect."""

    def batched(self, model=None):
        """Each request in any job."""
        requests = (request for job in self.jobs for request in job.requests.values())
        return [request for request in requests if model in (None, request.model)]

    def sizes(self, model):
        jobs = [[*job.requests.values()] for job in self.jobs]
        return [len(requests) for requests in jobs if requests[0].model == model]

    async def _handle(self, http):
        if not (path := _PATH.fullmatch(http.path)):
            return await super()._handle(http)
        is_anthropic, kind, id, action = path.groups()
        if kind == "files":
            step = "results" if id else "upload"
        else:
            step = action or ("poll" if id else "create" if http.method == "POST" else "list")
        self.steps.append((step, http.headers))
        request = Request(0, 0, "messages" if is_anthropic else "chat", http.path, {}, {}, {})
        try:
            if not (other := self.before(step)):
                response = await getattr(self, f"_{step}")(http, bool(is_anthropic), id)
                other = self.after(step)
                other = await other if inspect.isawaitable(other) else other
        except Exception as error:
            self._failures.append(error)
            raise
        return await other.send(request, http) if other else response

    async def _upload(self, http, is_anthropic, id):
        form = await http.post()
        assert form["purpose"] == "batch"
        assert form["file"].filename.endswith(".jsonl")
        with form["file"].file as file:
            self.files[id := f"file-{len(self.files)}"] = data = file.read().decode()
        stored = {"id": id, "bytes": len(data), "created_at": 1, "filename": "in.jsonl"}
        stored |= {"object": "file", "purpose": "batch", "status": "processed"}
        openai.types.FileObject.model_validate(stored)
        return web.json_response(stored)

    async def _create(self, http, is_anthropic, id):
        body = await http.json()
        if is_anthropic:
            _check(AnthropicJob, body)
            lines = [(line["custom_id"], "messages", line["params"]) for line in body["requests"]]
        else:
            _check(openai.types.BatchCreateParams, body)
            route, lines = self.route_of(body["endpoint"]), []
            for line in map(json.loads, self.files[body["input_file_id"]].splitlines()):
                assert (line["method"], line["url"]) == ("POST", body["endpoint"])
                if route in _BODIES:
                    _check(_BODIES[route], line["body"])
                lines.append((line["custom_id"], route, line["body"]))
        requests = {id: Request(0, 0, route, "", {}, {}, sent) for id, route, sent in lines}
        assert len(requests) == len(lines)
        assert all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", id) for id in requests)
        fields = {} if is_anthropic else body
        self.jobs.append(job := Job(f"batch_{len(self.jobs)}", is_anthropic, requests, fields))
        return web.json_response(self._described(job))

    async def _poll(self, http, is_anthropic, id):
        job = next((job for job in self.jobs if job.id == id), None)
        if not job:
            return web.json_response({"error": {"message": "No such batch."}}, status=404)
        await self._advance(job)
        return web.json_response(self._described(job))

    async def _list(self, http, is_anthropic, id):
        """In pages of two."""
        jobs = self.jobs[::-1]
        if after := http.query.get("after_id" if is_anthropic else "after"):
            jobs = jobs[[job.id for job in jobs].index(after) + 1 :]
        for job in jobs:
            await self._advance(job)
        data = [self._described(job) for job in jobs[:2]]
        return web.json_response({"data": data, "has_more": len(jobs) > 2})

    async def _cancel(self, http, is_anthropic, id):
        job = next(job for job in self.jobs if job.id == id)
        job.cancelled = True
        return web.json_response(self._described(job))

    async def _results(self, http, is_anthropic, id):
        job = next(job for job in self.jobs if job.id == id.partition("-")[0])
        lines = job.lines if is_anthropic else self._files_of(job)[id]
        return web.Response(text="".join(json.dumps(line) + "\n" for line in lines[::-1]))

    async def _advance(self, job):
        if job.lines is not None or (self.running and not job.cancelled):
            return
        job.error, lines = self.fails_job(job), []
        for number, (id, request) in enumerate({} if job.error else job.requests.items()):
            skipped = job.cancelled and number >= self.done_before_cancel
            shape = _CANCELLED if skipped else await self._shape(request)
            result = _anthropic_result if job.is_anthropic else _openai_result
            lines.append(result(id, request, shape))
        job.lines = lines

    def _files_of(self, job):
        files = {}
        for line in job.lines or ():
            worked = line["response"] and line["response"]["status_code"] == 200
            files.setdefault(f"{job.id}-{'output' if worked else 'error'}", []).append(line)
        return files

    def _described(self, job):
        ended, size = job.lines is not None, len(job.requests)
        if job.is_anthropic:
            created = datetime.fromtimestamp(job.created_at, UTC).isoformat().replace("+00:00", "Z")
            counts = dict.fromkeys(["succeeded", "errored", "canceled", "expired"], 0)
            for line in job.lines or ():
                counts[line["result"]["type"]] += 1
            state = "canceling" if job.cancelled else "in_progress"
            described = {
                "id": job.id,
                "type": "message_batch",
                "created_at": created,
                "expires_at": created,
                "cancel_initiated_at": created if job.cancelled else None,
                "processing_status": "ended" if ended else state,
                "request_counts": counts | {"processing": 0 if ended else size},
                "results_url": self.results_url if ended else None,
            }
            anthropic_types.MessageBatch.model_validate(described)
            return described
        states = ("cancelling", "cancelled") if job.cancelled else ("in_progress", "completed")
        expired = any(line["error"] for line in job.lines or ()) and not job.cancelled
        completed = len(self._files_of(job).get(f"{job.id}-output", ()))
        failed = len(job.lines or ()) - completed
        described = job.fields | {
            "id": job.id,
            "object": "batch",
            "created_at": int(job.created_at),
            "status": "failed" if job.error else "expired" if expired else states[ended],
            "errors": job.error and {"object": "list", "data": [job.error]},
            "request_counts": {"total": size, "completed": completed, "failed": failed},
            **{f"{name.partition('-')[2]}_file_id": name for name in self._files_of(job)},
        }
        openai.types.Batch.model_validate(described)
        return described


def _openai_result(id, request, shape):
    line = {"id": "batch_req_1", "custom_id": id, "response": None, "error": None}
    if shape in (EXPIRED, _CANCELLED):
        return line | {"error": {"code": f"batch_{shape.body}", "message": f"It is {shape.body}."}}
    status = getattr(shape, "status", 200)
    return line | {"response": {"status_code": status, "body": shape.render(request)}}


def _anthropic_result(id, request, shape):
    if shape in (EXPIRED, _CANCELLED):
        result = {"type": "expired" if shape is EXPIRED else "canceled"}
    elif getattr(shape, "status", 200) == 200:
        result = {"type": "succeeded", "message": shape.render(request)}
    else:
        result = {"type": "errored", "error": shape.render(request)}
    line = {"custom_id": id, "result": result}
    anthropic_types.MessageBatchIndividualResponse.model_validate(line)
    return line
