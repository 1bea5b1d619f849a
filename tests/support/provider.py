"""A model provider on loopback: a real HTTP server, in a thread, that answers as it is told.

    with Provider() as provider:
        provider.answer = lambda request: "yes" if request.model == "judge" else "Paris."
        provider.answer = lambda request: shapes.status(429, retry_after=1)
        provider.script(shapes.cut(), "Paris.")  # in turn; the last one repeats

It speaks /v1/chat/completions, /v1/completions, /v1/responses, /v1/messages and Ollama's
/api/generate. An answer is a string, or anything in `tests.support.shapes`. `answer` may be async.
"""

import asyncio
import inspect
import itertools
import json
import socket
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass

from aiohttp import web

from tests.support import shapes

ROUTES = {
    "/chat/completions": "chat",
    "/completions": "completions",
    "/responses": "responses",
    "/messages": "messages",
    "/api/generate": "generate",
}


@dataclass(frozen=True)
class Request:
    number: int  # from 0, in order of arrival
    time: float  # time.monotonic()
    route: str  # a value of ROUTES
    path: str
    query: dict
    headers: Mapping
    body: dict

    @property
    def model(self):
        return self.body.get("model")

    @property
    def messages(self):
        return self.body.get("messages") or self.body.get("input", [])

    @property
    def prompt(self):
        """The last message's text, or the raw prompt."""
        if "prompt" in self.body:
            return self.body["prompt"]
        content = self.messages[-1]["content"]
        if isinstance(content, str):
            return content
        return "".join(part.get("text", "") for part in content)


class Provider:
    def __init__(self, answer=lambda request: "Paris.", *, ssl=None, port=0):
        self.answer = answer
        self.delay = 0.0  # seconds before every answer
        self.requests = []
        self.in_flight = 0
        self.peak = 0  # the most requests that were in flight at once
        self.port = port
        self._ssl = ssl
        self._failures = []

    @property
    def origin(self):
        return f"{'https' if self._ssl else 'http'}://127.0.0.1:{self.port}"

    @property
    def url(self):
        return f"{self.origin}/v1"

    def script(self, *answers):
        """Give these answers in turn, and the last one from then on."""
        turns = itertools.chain(answers, itertools.repeat(answers[-1]))
        self.answer = lambda request: next(turns)

    def prompts(self, model=None):
        """The prompts received so far, for one model or for all."""
        return [request.prompt for request in self.requests if model in (None, request.model)]

    def __enter__(self):
        listener = socket.create_server(("127.0.0.1", self.port))
        self.port = listener.getsockname()[1]
        ready = threading.Event()
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._serve(listener, ready)), daemon=True
        )
        self._thread.start()
        assert ready.wait(30), "the mock provider did not start"
        return self

    def __exit__(self, *exception):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join(30)
        if self._failures:  # a mistake in a test's `answer` must not pass for a provider's 500
            raise self._failures[0]

    async def _serve(self, listener, ready):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        app = web.Application(client_max_size=2**28)
        app.router.add_route("*", "/{path:.*}", self._handle)
        runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.01
        )
        await runner.setup()
        await web.SockSite(runner, listener, ssl_context=self._ssl, backlog=2048).start()
        ready.set()
        await self._stop.wait()
        await runner.cleanup()

    def route_of(self, path):
        return next((name for end, name in ROUTES.items() if path.endswith(end)), "")

    async def _handle(self, http):
        route = self.route_of(http.path)
        body = json.loads(await http.read() or "{}")
        request = Request(
            len(self.requests),
            time.monotonic(),
            route,
            http.path,
            dict(http.query),
            http.headers,
            body,
        )
        self.requests.append(request)
        if not route or http.method != "POST":
            return web.Response(status=404, text="404 page not found")
        self.in_flight += 1
        self.peak = max(self.peak, self.in_flight)
        try:
            if self.delay:
                await asyncio.sleep(self.delay)
            return await (await self._shape(request)).send(request, http)
        except ConnectionError:  # the client gave up
            return web.Response()
        finally:
            self.in_flight -= 1

    async def _shape(self, request):
        try:
            answer = self.answer(request)
            if inspect.isawaitable(answer):
                answer = await answer
        except Exception as error:
            self._failures.append(error)
            return shapes.status(500)
        return shapes.Say(answer) if isinstance(answer, str) else answer


def dead_url():
    """A loopback URL on which nothing listens."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
