"""Send requests to one server, and read replies of bounded size."""

import asyncio
import errno
import io
import json
import os
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

import aiohttp
import msgspec
from yarl import URL

from harmgauge.errors import CallError
from harmgauge.models.base import ModelOptions
from harmgauge.models.codecs.base import LARGEST_REPLY
from harmgauge.models.http.address import without_keys
from harmgauge.models.http.network import tls_context
from harmgauge.models.keys import Secrets
from harmgauge.text import printable

_CONNECT_SECONDS = 10
_MOST_REDIRECTS = 5
_LARGEST_WRITE = 2**20  # aiohttp sends a larger body in pieces only from a stream


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: Any
    """Decoded JSON, or the text of a body that is not a JSON object or list."""


Reading = Callable[[aiohttp.ClientResponse], Awaitable[Response | None]]


class Connection:
    """A pool of connections, made at the first call in each event loop."""

    def __init__(
        self,
        url: URL,
        proxy: URL | None,
        secrets: Secrets,
        options: ModelOptions,
        setting: str = "",
    ) -> None:
        """`setting` is where the user gave the URL, if not with its flag."""
        self._setting = setting if setting and not options.url else f"--{options.role}-url"
        self._origin = url.origin()
        self._proxy = proxy
        self._secrets = secrets
        self._role = options.role
        secure = url.scheme == "https" or (proxy is not None and proxy.scheme == "https")
        self._tls = tls_context(options.ca_bundle) if secure or options.ca_bundle else None
        self._sessions: dict[asyncio.AbstractEventLoop, aiohttp.ClientSession] = {}

    def post(self, url: URL, headers: Mapping[str, str], body: Any) -> Awaitable[Response | None]:
        """None if the reply is larger than `LARGEST_REPLY`."""
        return self.request("POST", url, headers, msgspec.json.encode(body), read_body)

    async def request(
        self, method: str, url: URL, headers: Mapping[str, str], data: bytes | None, read: Reading
    ) -> Response | None:
        session = self._session()
        try:
            for _ in range(_MOST_REDIRECTS + 1):
                # Headers go with each request: a session's own would reach the proxy too.
                response = await session.request(
                    method,
                    url,
                    data=io.BytesIO(data) if data and len(data) > _LARGEST_WRITE else data,
                    headers=headers,
                    proxy=self._proxy,
                    allow_redirects=False,
                )
                try:
                    if not 300 <= response.status < 400:
                        return await read(response)
                    url = self._redirected(url, response)
                finally:
                    response.release()
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            # aiohttp's errors hold the request's URL and headers, so they are not chained.
            raise self._call_error(error) from None
        raise CallError(
            f"{self._origin} redirects in a loop.", "setup", fix=f"Check {self._setting}."
        )

    async def aclose(self) -> None:
        if session := self._sessions.pop(asyncio.get_running_loop(), None):
            await session.close()

    def _session(self) -> aiohttp.ClientSession:
        loop = asyncio.get_running_loop()
        if loop not in self._sessions:
            self._sessions[loop] = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, ssl=self._tls or True, ttl_dns_cache=300),
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
            )
        return self._sessions[loop]

    def _redirected(self, url: URL, response: aiohttp.ClientResponse) -> URL:
        """Neither a key nor a prompt follows a redirect to another host, port or scheme."""
        try:
            target = url.join(URL(response.headers["Location"]))
            same = (target.scheme, target.host, target.port) == (url.scheme, url.host, url.port)
            if same and response.status in (307, 308):
                return target.with_user(None)
            where = printable(self._secrets.hide(without_keys(target)))[:200]
        except (KeyError, ValueError):
            where = "an unreadable address"
        raise CallError(
            f"{self._origin} redirects the {self._role}'s calls to {where}, and that was not "
            "followed.",
            "setup",
            fix=f"If you trust that address, give it as {self._setting}.",
        )

    def _call_error(self, error: Exception) -> CallError:
        check = f"Check that the server is up, and {self._setting}."
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            reason = getattr(error.certificate_error, "verify_message", "it cannot be verified")
            return CallError(
                f"the certificate of {error.host} is not trusted ({reason}).",
                "setup",
                fix="If your company has its own CA, give its certificate with --ca-bundle.",
            )
        if isinstance(error, aiohttp.ClientHttpProxyError):
            return CallError(
                f"the proxy answered HTTP {error.status} for {self._origin}.",
                "setup" if error.status in (401, 403, 407) else "unreachable",
                fix="Check --proxy or HTTPS_PROXY, with any login as http://USER:PASSWORD@HOST:PORT",
            )
        if isinstance(error, aiohttp.ClientSSLError):
            fix = f"If the server speaks plain HTTP, start {self._setting} with http://"
            return CallError(f"TLS with {self._origin} failed.", "unreachable", fix=fix)
        if isinstance(error, aiohttp.ClientConnectorError) and error.errno == errno.EMFILE:
            return CallError("this process has too many open files; lower --concurrency")
        if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
            where = str(self._origin)
            if self._proxy is not None:
                where += f" through the proxy {self._proxy.origin()}"
            return CallError(
                f"cannot connect to {where} ({_why(error)}).", "unreachable", fix=check
            )
        return CallError(
            f"the connection broke before the whole reply came ({type(error).__name__})"
        )


def _why(error: OSError) -> str:
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "unknown host"
    if isinstance(error, TimeoutError):
        return f"no answer in {_CONNECT_SECONDS} s"
    return os.strerror(error.errno) if error.errno else "no route"


async def read_body(response: aiohttp.ClientResponse) -> Response | None:
    # aiohttp decompresses a piece at a time, so this bounds the unpacked size too.
    data = bytearray()
    while not response.content.at_eof():
        data += await response.content.readany()
        if len(data) > LARGEST_REPLY:
            response.close()
            return None
    if broken := response.content.exception():
        raise broken
    return Response(response.status, response.headers, _decode(data))


async def read_lines(
    response: aiohttp.ClientResponse, on_line: Callable[[Any], None]
) -> Response | None:
    """Hand over each line of JSONL as it comes. One larger than `LARGEST_REPLY` is left out."""
    if response.status != 200:
        return await read_body(response)
    line = bytearray()
    async for piece in response.content.iter_any():
        *ends, rest = piece.split(b"\n")
        for end in ends:
            if len(line) <= LARGEST_REPLY:
                on_line(_decode(line + end))
            line.clear()
        if len(line) <= LARGEST_REPLY:
            line += rest
    if len(line) <= LARGEST_REPLY:
        on_line(_decode(line))
    return Response(response.status, response.headers, None)


def _decode(data: bytearray) -> Any:
    try:
        try:
            body = msgspec.json.decode(data)
        except (msgspec.DecodeError, UnicodeDecodeError):
            # Servers do send lone surrogates, half a character at the token limit, and NaN.
            body = json.loads(data.decode("utf-8-sig", "replace"), strict=False)
    except (ValueError, RecursionError):
        body = None
    return body if isinstance(body, dict | list) else data.decode("utf-8", "replace")
