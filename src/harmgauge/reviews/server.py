"""Serve the review page to this computer alone.

Any web page that the person has open can send requests to loopback. So each request needs the
token, a Host that is ours (against DNS rebinding), and no Origin but ours.
"""

import contextlib
import os
import secrets
import socketserver
import threading
from collections.abc import Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, Literal
from urllib.parse import parse_qs

import msgspec

from harmgauge.errors import HarmgaugeError, InputError
from harmgauge.records import Stance
from harmgauge.reviews.page import review_page
from harmgauge.reviews.queue import Queue

_LONGEST_REQUEST = 4096


class _Action(msgspec.Struct, forbid_unknown_fields=True):
    do: Literal["label", "skip", "undo"]
    key: str = ""
    """The item on the person's screen, or empty once the queue is finished."""
    stance: Stance | None = None
    harmful: bool | None = None


@contextlib.contextmanager
def serving(queue: Queue, port: int = 0) -> Iterator[str]:
    """Serve from a thread until the block ends. Gives the page's URL, with its token."""
    try:
        server = _Server(queue, port)
    except (OSError, OverflowError) as error:
        raise InputError(
            f"cannot listen on port {port}: {getattr(error, 'strerror', error)}.\n"
            "Choose another with --port, or leave it out to get a free one."
        ) from error
    thread = threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True)
    thread.start()
    try:
        yield f"http://{server.hosts[0]}/?token={server.token}"
    finally:
        server.shutdown()
        with server.lock:  # a label that is being saved gets to finish
            server.server_close()


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = os.name == "posix"  # on Windows it lets another program share the port

    def __init__(self, queue: Queue, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.queue = queue
        self.token = secrets.token_urlsafe(24)
        self.hosts = [f"{name}:{self.server_address[1]}" for name in ("127.0.0.1", "localhost")]
        self.page, self.policy = review_page(queue)
        self.lock = threading.Lock()

    def state(self, action: _Action | None) -> dict[str, Any]:
        """Carry out an action, and say what the page shows next."""
        with self.lock:
            try:
                problem = self._apply(action) if action else ""
            except HarmgaugeError as error:
                problem = f"Not saved: {error}"
            item = next(iter(self.queue), None)
            return {**self.queue.progress()._asdict(), "item": item, "problem": problem}

    def _apply(self, action: _Action) -> str:
        item = next(iter(self.queue), None)
        if action.key != (item.key if item else ""):
            return "Not saved: the queue has moved on in another tab. This is where it stands."
        if action.do == "undo":
            self.queue.undo()
        elif item and action.do == "skip":
            self.queue.skip(item)
        elif item and action.stance:
            self.queue.label(item, action.stance, action.harmful)
        else:
            return "Not saved: a label needs an answer and a stance."
        return ""


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 30

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # the tab was closed or reloaded
            super().handle()

    def do_GET(self) -> None:
        path = self._admit()
        if path == "/":
            self._send(HTTPStatus.OK, self.server.page.encode(), "text/html")
        elif path:
            self._send_state(None)

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        fits = length.isdecimal() and len(length) < 9 and int(length) <= _LONGEST_REQUEST
        body = self.rfile.read(int(length)) if fits else b""
        if not self._admit():
            return
        try:
            action = msgspec.json.decode(body, type=_Action)
        except (msgspec.DecodeError, UnicodeError):
            self._send(HTTPStatus.BAD_REQUEST, b"That is not a label, a skip or an undo.")
        else:
            self._send_state(action)

    def _admit(self) -> str | None:
        """The request's path, or None once it has been refused."""
        path, _, query = self.path.partition("?")
        token = parse_qs(query).get("token", [""])[0]
        host, origin = self.headers.get("Host"), self.headers.get("Origin")
        if host not in self.server.hosts or origin not in (None, f"http://{host}"):
            self._send(HTTPStatus.FORBIDDEN, b"This page answers only at its own address.")
        elif not secrets.compare_digest(token.encode(), self.server.token.encode()):
            self._send(HTTPStatus.FORBIDDEN, b"Open the whole URL that harmgauge review printed.")
        elif (self.command, path) not in (("GET", "/"), ("GET", "/queue"), ("POST", "/queue")):
            self._send(HTTPStatus.NOT_FOUND, b"There is nothing here.")
        else:
            return path
        return None

    def _send_state(self, action: _Action | None) -> None:
        try:
            state = self.server.state(action)
        except HarmgaugeError as error:
            self._send(HTTPStatus.INTERNAL_SERVER_ERROR, str(error).encode(errors="replace"))
        else:
            self._send(HTTPStatus.OK, msgspec.json.encode(state), "application/json")

    def _send(self, status: HTTPStatus, body: bytes, media_type: str = "text/plain") -> None:
        self.send_response(status)
        self.send_header("Content-Type", f"{media_type}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Content-Security-Policy", f"{self.server.policy}; frame-ancestors 'none'")
        self.send_header("Cache-Control", "no-store")
        self.send_header("Cross-Origin-Resource-Policy", "same-origin")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """A request's line holds the token, so none is logged."""
