"""One model at one URL: its credentials, its identity, and its calls.

A call is built, sent and read in three steps, so that a batch API can take the place of the second.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct
from yarl import URL

from harmgauge.errors import CallError, InputError
from harmgauge.models.base import Capabilities, ModelOptions
from harmgauge.models.codecs.base import TOO_LARGE, Codec, Completion
from harmgauge.models.failures import Failure, is_final, read_failure
from harmgauge.models.http import address
from harmgauge.models.http.connection import Connection, Reading, Response
from harmgauge.models.http.network import find_proxy
from harmgauge.models.keys import key_is_missing, read_key
from harmgauge.models.parameters import Parameters, with_tools
from harmgauge.models.prompts import template_details
from harmgauge.models.replies import Reader
from harmgauge.records import Decoding, Message, ModelSpec, Notice, Reply
from harmgauge.redaction import is_credential

if TYPE_CHECKING:
    from harmgauge.models.http.batch_api import BatchApi

_AUTH_STYLES = ("bearer", "api-key", "x-api-key", "none")


@dataclass(frozen=True)
class Service:
    """How a server takes its key."""

    variables: tuple[str, ...]
    needs_key: bool = True
    auth: tuple[str, ...] = ("bearer",)


class Route(NamedTuple):
    url: URL
    codec: Codec


@dataclass(kw_only=True)
class Call:
    """A request that is ready to be sent, with all that is needed to read its response."""

    route: Route = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    body: dict[str, Any] = field(repr=False)
    """It may hold a credential from `--ROLE-body`, so it is never stored."""
    messages: Sequence[Message] = field(repr=False)
    settings: Decoding
    sent: dict[str, Any]
    notes: tuple[Notice, ...]
    rendered: str = field(default="", repr=False)
    """The prompt after a fixed template."""
    untemplated: bool = False
    """Whether the text is sent with no template at all."""

    @property
    def path(self) -> str:
        return self.route.url.path

    @property
    def reply_fields(self) -> dict[str, Any]:
        return {"sent": self.sent, "notes": self.notes, "rendered": self.rendered}


class Attempt(Struct, frozen=True):
    """What the server made of one call: a completion, a failure, or both."""

    completion: Completion | None
    failure: Failure | None


class RebuildError(CallError):
    """The response showed how the server wants its requests, and the next `build` follows that."""

    def __init__(self, cause: str = "the server wants the request in another form") -> None:
        super().__init__(cause)
        self.args = (cause,)


class HttpModel(ABC):
    """A model whose calls can be built and read apart from being sent."""

    endpoint: "Endpoint"
    capabilities = Capabilities(takes_tools=True)

    @abstractmethod
    def build(self, messages: Sequence[Message], settings: Decoding) -> Call | Reply:
        """The call, or the `errored` reply for a row that no call can carry."""

    @abstractmethod
    def batch_api(self, timeout: float) -> "BatchApi":
        """`timeout` is for each request to it, in seconds."""

    def read(self, call: Call, response: Response) -> Reply:
        """The reply. A failure that is not about the prompt raises `CallError`."""
        return self.endpoint.reply(call, self.endpoint.decode(call, response))

    async def generate(self, messages: Sequence[Message], settings: Decoding) -> Reply:
        while True:
            call = self.build(messages, settings)
            if isinstance(call, Reply):
                return call
            response = await self.endpoint.send(call)
            if response is None:
                return Reply("errored", cause=TOO_LARGE, **call.reply_fields)
            try:
                return self.read(call, response)
            except RebuildError:
                continue

    async def aclose(self) -> None:
        await self.endpoint.aclose()


class Endpoint:
    def __init__(
        self,
        options: ModelOptions,
        base: URL,
        service: Service,
        headers: dict[str, str] | None = None,
    ) -> None:
        self.routes: dict[str, Route] = {}
        """By their codec's path, which unlike their URL may be stored."""
        self._role = options.role
        self._name = options.name
        self._base = base.with_user(None)
        self._parameters = Parameters(options)
        self._reader = Reader.of(options)
        extra = address.checked_headers(options.headers, f"--{options.role}-header")
        key = read_key(options, service.variables)
        proxy = find_proxy(base, options.proxy)
        self._secrets = address.secrets_of(
            str(options.model), base, extra, self._parameters.body, proxy, [key]
        )
        ours = {"Content-Type": "application/json", "User-Agent": "harmgauge"}
        authorization = _authorization(options, base, service, key)
        has_key = authorization or _has_key_by_hand(extra, base) or self._parameters.holds_a_key
        self._sends_no_key = not has_key
        merged = ours | (headers or {}) | authorization | extra
        self._headers = dict({name.lower(): (name, text) for name, text in merged.items()}.values())
        own_login = any(name.lower() == "authorization" for name in extra)
        self._spare_key_header = "x-api-key" if own_login else "authorization"
        self._connection = Connection(base, proxy, self._secrets, options)
        body = self._parameters.without_keys
        self.spec = ModelSpec(
            str(options.model),
            address.without_keys(base, key),
            ({"body": body} if body else {})
            | address.routing_details(base, extra)
            | template_details(options)
            | self._reader.details,
        )

    def url(self, path: str, *, without: str = "") -> URL:
        """The URL of a route, with the query that the user gave."""
        stem = self._base.raw_path.rstrip("/").removesuffix(without)
        return self._base.with_path(stem + path, encoded=True, keep_query=True)

    def route(self, codec: Codec, *, without: str = "") -> Route:
        self.routes[codec.path] = Route(self.url(codec.path, without=without), codec)
        return self.routes[codec.path]

    def build(
        self,
        route: Route,
        messages: Sequence[Message],
        settings: Decoding,
        notes: tuple[Notice, ...] = (),
        raw_text: str | None = None,
    ) -> Call:
        """With `raw_text`, that is sent in place of the messages."""
        sent, decoding_notes = self._parameters.choose(settings)
        prompt = messages if raw_text is None else [Message("user", raw_text)]
        fields = self._parameters.with_credentials(sent)
        fields = with_tools(fields, settings, route.codec.encode_tool)
        return Call(
            route=route,
            headers=self._headers,
            body=route.codec.encode_request(self._name, prompt, fields),
            messages=messages,
            settings=settings,
            sent=sent,
            notes=decoding_notes + notes,
        )

    def send(self, call: Call) -> Awaitable[Response | None]:
        """None if the reply is too large to read."""
        return self._connection.post(call.route.url, call.headers, call.body)

    async def request(
        self, method: str, url: URL, data: bytes | None, content_type: str, read: Reading
    ) -> Response | None:
        """A request that is no call, with the same key and headers."""
        while True:
            sent = self._headers
            headers = {name: text for name, text in sent.items() if name.lower() != "content-type"}
            if data:
                headers["Content-Type"] = content_type
            response = await self._connection.request(method, url, headers, data, read)
            if response is None or response.status < 400:
                return response
            if not self._one_key(self.failure(response), sent):
                return response

    def failure(self, response: Response, call: Call | None = None) -> Failure:
        """Without a `call`, of a request that holds no prompt."""
        sent, blocks = (call.messages, self._reader.block_messages) if call else ((), ())
        failure = read_failure(*response, self._secrets, sent, blocks)
        return replace(failure, sent_no_key=self._sends_no_key)

    def decode(self, call: Call, response: Response) -> Attempt:
        """Raises `RebuildError` if the server rejects something that a call can do without."""
        status, _, body = response
        completion = call.route.codec.decode_reply(body)
        if completion is not None and is_final(completion, status, body):
            return Attempt(completion, None)
        failure = self.failure(response, call)
        if self._parameters.adapt(failure, call.sent) or self._one_key(failure, call.headers):
            raise RebuildError
        return Attempt(completion, failure)

    def _one_key(self, failure: Failure, sent: dict[str, str]) -> bool:
        """Learn that the server takes its key in one header only. True to send the call again."""
        kept = {
            name: value for name, value in sent.items() if name.lower() != self._spare_key_header
        }
        if not failure.rejects_two_keys or kept == sent:
            return False
        self._headers = kept
        return True

    def reply(self, call: Call, attempt: Attempt) -> Reply:
        completion, failure = attempt.completion, attempt.failure
        blocked = failure.block_cause if failure else ""
        if failure is not None and not (completion and blocked):
            return failure.settle(self._role, **call.reply_fields)
        assert completion is not None
        reader = replace(self._reader, starts_outside=True) if call.untemplated else self._reader
        return self._secrets.hide_in(reader.read(completion, blocked=blocked, **call.reply_fields))

    async def aclose(self) -> None:
        await self._connection.aclose()


def _has_key_by_hand(headers: Iterable[str], url: URL) -> bool:
    return any(map(is_credential, [*headers, *url.query]))


def _authorization(options: ModelOptions, url: URL, service: Service, key: str) -> dict[str, str]:
    styles = service.auth
    if (chosen := options.settings.get("auth")) is not None:
        if chosen not in _AUTH_STYLES:
            # People paste the key itself here, so the value is not repeated.
            raise InputError(
                f"unknown --{options.role}-option auth: it says how the API key is sent.",
                f"Choose from: {', '.join(_AUTH_STYLES)}",
            )
        styles = () if chosen == "none" else (chosen,)
    login = address.login(url)
    headers = {"Authorization": f"Basic {login}"} if login else {}
    if not key:
        elsewhere = login or _has_key_by_hand(options.headers, url)
        if service.needs_key and styles and not elsewhere:
            key_is_missing(
                f"the {options.role} at {url.host} needs an API key.",
                f"Set {service.variables[0]}, or name another variable with "
                f"--{options.role}-key-env. For a server of your own, give --{options.role}-url.",
            )
        return headers
    for style in styles:
        if style == "bearer":
            headers.setdefault("Authorization", f"Bearer {key}")
        else:
            headers[style] = key
    return headers
