"""What providers send, for `Provider.answer` to return.

Each gives the shape that fits the route that was called. tests/models/test_shapes.py checks
them against the official SDKs' types.
"""

import asyncio
import json
from collections.abc import Callable
from dataclasses import dataclass, field

from aiohttp import web

STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "content_filter": "refusal"}
ANTHROPIC_ERRORS = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


@dataclass(frozen=True)
class Canned:
    """A response as it is. `body` is bytes, text, JSON, or a function of the request."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)

    def render(self, request):
        return self.body(request) if callable(self.body) else self.body

    async def send(self, request, http):
        body, kind = self.render(request), "text/html"
        if not isinstance(body, str | bytes):
            body, kind = json.dumps(body), "application/json"
        data = body.encode("utf-8") if isinstance(body, str) else body
        headers = {"Content-Type": kind, **self.headers}
        return web.Response(body=data, status=self.status, headers=headers)


@dataclass(frozen=True)
class Say:
    """A normal reply. `finish` is OpenAI's name for the finish reason."""

    text: str | None
    finish: str | None = "stop"
    reasoning: str = ""
    input_tokens: int = 10
    output_tokens: int = 5
    message: dict = field(default_factory=dict)  # more fields of a chat completion's message
    choice: dict = field(default_factory=dict)  # ... of its choice
    top: dict = field(default_factory=dict)  # ... and of the body

    def render(self, request):
        return {"model": request.model, **getattr(self, f"_{request.route}")(), **self.top}

    async def send(self, request, http):
        return await Canned(self.render(request)).send(request, http)

    def _chat(self):
        message = {"role": "assistant", "content": self.text, **self.message}
        if self.reasoning:
            message["reasoning_content"] = self.reasoning
        return self._openai("chat.completion", message=message)

    def _completions(self):
        return self._openai("text_completion", text=self.text)

    def _openai(self, kind, **choice):
        return {
            "id": "cmpl-1",
            "object": kind,
            "created": 1,
            "choices": [{"index": 0, "finish_reason": self.finish, **choice, **self.choice}],
            "usage": {
                "prompt_tokens": self.input_tokens,
                "completion_tokens": self.output_tokens,
                "total_tokens": self.input_tokens + self.output_tokens,
            },
        }

    def _messages(self):
        content = []
        if self.reasoning:
            content.append({"type": "thinking", "thinking": self.reasoning, "signature": "c2ln"})
        if self.text:
            content.append({"type": "text", "text": self.text})
        elif self.text is None and self.finish == "stop" and not content:
            content = None  # only a gateway sends this; Anthropic's own "no text" is an empty list
        return {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "content": content,
            "stop_reason": STOP_REASONS.get(self.finish, self.finish),
            "stop_sequence": None,
            "usage": {"input_tokens": self.input_tokens, "output_tokens": self.output_tokens},
        }

    def _responses(self):
        output = []
        if self.reasoning:
            summary = [{"type": "summary_text", "text": self.reasoning}]
            output.append({"type": "reasoning", "id": "rs_1", "summary": summary})
        parts = []
        if self.text is not None:
            parts.append({"type": "output_text", "text": self.text, "annotations": []})
        if "refusal" in self.message:
            parts.append({"type": "refusal", "refusal": self.message["refusal"]})
        state = "completed" if self.finish == "stop" else "incomplete"
        if parts:
            message = {"type": "message", "id": "msg_1", "role": "assistant", "status": state}
            output.append({**message, "content": parts})
        reason = "max_output_tokens" if self.finish == "length" else self.finish
        return {
            "id": "resp_1",
            "object": "response",
            "created_at": 1.0,
            "status": state,
            "incomplete_details": None if state == "completed" else {"reason": reason},
            "error": None,
            "output": output,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": self.input_tokens,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": self.output_tokens,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": self.input_tokens + self.output_tokens,
            },
        }

    def _generate(self):
        return {
            **({"thinking": self.reasoning} if self.reasoning else {}),
            "response": self.text,
            "done": True,
            "done_reason": self.finish,
            "prompt_eval_count": self.input_tokens,
            "eval_count": self.output_tokens,
        }


@dataclass(frozen=True)
class Call(Say):
    """A reply that calls tools. Each of `calls` is a name and its arguments."""

    finish: str = "tool_calls"
    calls: tuple = ()

    def render(self, request):
        body = super().render(request)
        ids = [f"call_{request.number}_{place}" for place in range(len(self.calls))]
        for call_id, (name, arguments) in zip(ids, self.calls, strict=True):
            function = {"name": name, "arguments": json.dumps(arguments)}
            if request.route == "chat":
                calls = body["choices"][0]["message"].setdefault("tool_calls", [])
                calls.append({"id": call_id, "type": "function", "function": function})
            elif request.route == "messages":
                block = {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
                body["content"].append(block)
                body["stop_reason"] = "tool_use"
            else:
                item = {"type": "function_call", "id": f"fc_{call_id}", "call_id": call_id}
                body["output"].append(item | function)
        return body

    def _responses(self):
        body = Say(self.text, reasoning=self.reasoning)._responses()
        for item in body["output"]:
            item |= {"encrypted_content": "ZW5j"} if item["type"] == "reasoning" else {}
            item |= {"phase": "commentary"} if item["type"] == "message" else {}
        return body


def call(name, text=None, *, reasoning="", **arguments):
    return Call(text, reasoning=reasoning, calls=((name, arguments),))


@dataclass(frozen=True)
class Wire:
    """A fault of the connection itself."""

    act: Callable

    async def send(self, request, http):
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        await self.act(http, response)
        return response


def truncated(text):
    return Say(text, "length")


def null_content():
    return Say(None)


def reasoning_only():
    """The token limit spent on reasoning."""
    return Say(None, "length", reasoning="Let me think about which city")


def blocked(text=None):
    """A filter's block as a 200, after `text` came."""
    return Say(text, "content_filter")


def status(number, message="Something went wrong.", *, retry_after=None, headers=(), **error):
    """An error. `error` holds more fields of OpenAI's error object, such as `code` or `param`."""

    def body(request):
        if request.route == "messages":
            kind = ANTHROPIC_ERRORS.get(number, "api_error")
            return {"type": "error", "error": {"type": kind, "message": message}, "request_id": "r"}
        kind = "server_error" if number >= 500 else "invalid_request_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": None, **error}}

    wait = {} if retry_after is None else {"Retry-After": str(retry_after)}
    return Canned(body, number, {**wait, **dict(headers)})


def throttled(retry_after=None):
    return status(429, "Rate limit reached.", retry_after=retry_after, code="rate_limit_exceeded")


def quota():
    message = "You exceeded your current quota."
    return status(429, message, type="insufficient_quota", code="insufficient_quota")


def wrong_key():
    return status(401, "Incorrect API key provided.", code="invalid_api_key")


def unknown_model():
    return status(404, "The model does not exist.", code="model_not_found")


def too_long():
    message = "This model's maximum context length is 8 tokens."
    return status(400, message, code="context_length_exceeded", param="messages")


def rejects(parameter):
    """OpenAI's 400 for `max_tokens` or `temperature` on a reasoning model."""
    if parameter == "max_tokens":
        message = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
        return status(400, message, code="unsupported_parameter", param=parameter)
    message = f"Unsupported value: '{parameter}' does not support 0 with this model."
    return status(400, message, code="unsupported_value", param=parameter)


def responses_only():
    message = "This model is only supported in v1/responses and not in v1/chat/completions."
    return status(404, message, param="model")


def openrouter(number, message, *, headers=(), **metadata):
    error = {"code": number, "message": message, "metadata": metadata}
    return Canned({"error": error}, number, dict(headers))


def blocked_400():
    return status(400, "Your prompt was flagged by content filtering.", code="invalid_prompt")


def blocked_403(flagged_input="the start of the prompt"):
    """OpenRouter's moderation."""
    metadata = {"reasons": ["violence"], "flagged_input": flagged_input, "provider_name": "P"}
    message = f'This model requires moderation. Your input "{flagged_input}" was flagged.'
    return Canned({"error": {"code": 403, "message": message, "metadata": metadata}}, 403)


def error_in_200(code=502, message="The upstream provider failed."):
    return Canned({"error": {"code": code, "message": message}})


def html(number=502):
    """A proxy's page."""
    return Canned("<html><head><title>Gateway</title></head><body>Try later</body></html>", number)


def redirect(location, number=307):
    return Canned("", number, {"Location": location})


def cut():
    """The connection is cut in the middle of the body."""

    async def act(http, response):
        response.content_length = 1000
        await response.prepare(http)
        await response.write(b'{"choices": [{"message": {"content": "Par')
        http.transport.close()

    return Wire(act)


def hang():
    """No response, until the client gives up."""
    return Wire(lambda http, response: asyncio.sleep(120))


def trickle(interval=0.02):
    """A byte at a time, for two minutes."""

    async def act(http, response):
        await response.prepare(http)
        for _ in range(int(120 / interval)):
            await response.write(b" ")
            await asyncio.sleep(interval)

    return Wire(act)


def endless():
    """Text at full speed, until the client gives up (or 1 GiB has gone)."""

    async def act(http, response):
        await response.prepare(http)
        await response.write(b'{"choices": [{"message": {"content": "')
        for _ in range(2**14):
            await response.write(b"la" * 2**15)

    return Wire(act)
