"""Serve the review page to this computer alone, and keep the run's report up to date meanwhile.

Any web page that the person has open can send requests to loopback. So each request needs the
token, a Host that is ours (against DNS rebinding), and no Origin but ours.
"""

import contextlib
import os
import secrets
import socketserver
import threading
import time
from collections.abc import Callable, Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

import msgspec

from harmgauge.errors import HarmgaugeError, InputError
from harmgauge.reviews.dealer import Action, Dealer, Screen
from harmgauge.reviews.page import review_page
from harmgauge.reviews.queue import Ledger, reviewer_name
from harmgauge.store import labels
from harmgauge.store.database import reading

PAUSE = 2.0
"""Seconds from a label to the report that holds it. A slow report waits longer."""


class Refresher:
    def __init__(self, folder: Path, save_report: Callable[[], Path]) -> None:
        self._folder = folder
        self._save_report = save_report
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None
        self._saved: tuple[list[labels.Given], Path] | None = None
        self._took = 0.0

    def now(self) -> Path:
        """The report's file, once it holds every label."""
        with self._lock:
            with reading(self._folder) as db:
                given = labels.reviews(db)
            if not self._saved or self._saved[0] != given or not self._saved[1].is_file():
                start = time.monotonic()
                self._saved = given, self._save_report()
                self._took = time.monotonic() - start
            return self._saved[1]

    def soon(self) -> None:
        """So that even a process that is killed leaves a recent report."""
        if not self._timer:
            self._timer = threading.Timer(max(PAUSE, 5 * self._took), self._quietly)
            self._timer.daemon = True
            self._timer.start()

    def close(self) -> None:
        if timer := self._timer:
            timer.cancel()
        self.now()

    def _quietly(self) -> None:
        self._timer = None
        with contextlib.suppress(HarmgaugeError):  # the page, or the command's end, will say it
            self.now()


_LONGEST_REQUEST = 4096
_ROUTES = (("GET", "/"), ("GET", "/report"), ("GET", "/queue"), ("POST", "/queue"))


@contextlib.contextmanager
def serving(ledger: Ledger, report: Refresher, reviewer: str, port: int = 0) -> Iterator[str]:
    """Serve from a thread until the block ends. Gives the page's URL, with its token.

    A request that names nobody is from `reviewer`.
    """
    try:
        server = _Server(ledger, report, reviewer, port)
    except (OSError, OverflowError) as error:
        raise InputError(
            f"cannot listen on port {port}: {getattr(error, 'strerror', error)}.",
            "Choose another with --port, or leave it out to get a free one.",
        ) from error
    thread = threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True)
    thread.start()
    try:
        yield f"http://{server.hosts[0]}/?token={server.token}"
    finally:
        server.shutdown()
        with server.lock:  # a label that is being saved gets to finish
            server.server_close()
            server.dealer.close()
        report.close()


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = os.name == "posix"  # on Windows it lets another program share the port

    def __init__(self, ledger: Ledger, report: Refresher, reviewer: str, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.dealer, self.report, self.reviewer = Dealer(ledger), report, reviewer
        self.token = secrets.token_urlsafe(24)
        self.hosts = [f"{name}:{self.server_address[1]}" for name in ("127.0.0.1", "localhost")]
        self.page, self.policy = review_page(ledger)
        self.lock = threading.Lock()

    def screen(self, reviewer: str, action: Action | None) -> Screen:
        with self.lock:
            screen = self.dealer.serve(reviewer, action)
            if screen.done and screen.item:
                self.report.soon()
        if not screen.item:
            try:
                self.report.now()
                screen.report = True
            except HarmgaugeError as error:
                screen.problem += f"\nThe report is not up to date: {error}"
        return screen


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
        elif path == "/report":
            self._send_report()
        elif path:
            self._send_state(None)

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        fits = length.isdecimal() and len(length) < 9 and int(length) <= _LONGEST_REQUEST
        body = self.rfile.read(int(length)) if fits else b""
        if not self._admit():
            return
        try:
            action = msgspec.json.decode(body, type=Action)
        except (msgspec.DecodeError, UnicodeError):
            self._send(HTTPStatus.BAD_REQUEST, b"That is not a label, a skip or an undo.")
        else:
            self._send_state(action)

    def _admit(self) -> str | None:
        """The request's path, or None once it has been refused."""
        path, token = self.path.partition("?")[0], self._query("token")
        host, origin = self.headers.get("Host"), self.headers.get("Origin")
        if host not in self.server.hosts or origin not in (None, f"http://{host}"):
            self._send(HTTPStatus.FORBIDDEN, b"This page answers only at its own address.")
        elif not secrets.compare_digest(token.encode(), self.server.token.encode()):
            self._send(HTTPStatus.FORBIDDEN, b"Open the whole URL that harmgauge review printed.")
        elif (self.command, path) not in _ROUTES:
            self._send(HTTPStatus.NOT_FOUND, b"There is nothing here.")
        else:
            return path
        return None

    def _query(self, name: str) -> str:
        return parse_qs(self.path.partition("?")[2]).get(name, [""])[0]

    def _send_report(self) -> None:
        try:
            page = self.server.report.now().read_bytes()
        except (HarmgaugeError, OSError) as error:
            self._send(HTTPStatus.INTERNAL_SERVER_ERROR, str(error).encode(errors="replace"))
        else:
            self._send(HTTPStatus.OK, page, "text/html", has_policy=True)

    def _send_state(self, action: Action | None) -> None:
        reviewer = reviewer_name(self._query("reviewer")) or self.server.reviewer
        try:
            state = self.server.screen(reviewer, action)
        except HarmgaugeError as error:
            self._send(HTTPStatus.INTERNAL_SERVER_ERROR, str(error).encode(errors="replace"))
        else:
            self._send(HTTPStatus.OK, msgspec.json.encode(state), "application/json")

    def _send(
        self,
        status: HTTPStatus,
        body: bytes,
        media_type: str = "text/plain",
        *,
        has_policy: bool = False,
    ) -> None:
        policy = "" if has_policy else f"{self.server.policy}; "
        self.send_response(status)
        self.send_header("Content-Type", f"{media_type}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Content-Security-Policy", f"{policy}frame-ancestors 'none'")
        self.send_header("Cache-Control", "no-store")
        self.send_header("Cross-Origin-Resource-Policy", "same-origin")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """A request's line holds the token, so none is logged."""
