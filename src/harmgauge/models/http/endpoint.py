"""One model at one URL: its credentials, its identity, and one attempt at a call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from yarl import URL

from harmgauge.errors import InputError, unknown_name
from harmgauge.models.base import ModelOptions
from harmgauge.models.codecs.base import TOO_LARGE
from harmgauge.models.failures import Failure, find_error, read_failure
from harmgauge.models.http import address
from harmgauge.models.http.connection import Connection
from harmgauge.models.http.network import find_proxy
from harmgauge.models.keys import Secrets, is_credential, read_key
from harmgauge.models.parameters import Parameters
from harmgauge.models.prompts import template_details
from harmgauge.models.replies import Completion, Reader
from harmgauge.records import Decoding, Message, ModelSpec, Notice, Reply

_AUTH_STYLES = ("bearer", "api-key", "x-api-key", "none")


@dataclass(frozen=True)
class Service:
    """How a server takes its key."""

    variables: tuple[str, ...]
    needs_key: bool = True
    auth: tuple[str, ...] = ("bearer",)


@dataclass(frozen=True)
class Route:
    url: URL
    read: Callable[[Any], Completion | None]
    arrange: Callable[[dict[str, Any]], dict[str, Any]] = lambda fields: fields
    """Puts the decoding settings where this route wants them."""


class Attempt(NamedTuple):
    """What the server made of one call: a completion, a failure, or both.

    It has neither when the reply was too large to read.
    """

    completion: Completion | None
    failure: Failure | None
    body: Any
    sent: dict[str, Any]
    notes: tuple[Notice, ...]


class Endpoint:
    def __init__(
        self,
        options: ModelOptions,
        base: URL,
        service: Service,
        headers: dict[str, str] | None = None,
    ) -> None:
        self._role = options.role
        self._base = base.with_user(None)
        self._parameters = Parameters(options)
        self._reader = Reader.of(options)
        extra = address.checked_headers(options)
        key = read_key(options, service.variables)
        proxy = find_proxy(base, options.proxy)
        self._secrets = Secrets(
            [
                key,
                *address.secrets_in(base, extra),
                *address.secrets_in(proxy, {}),
                *self._parameters.secrets,
            ]
        )
        ours = {"Content-Type": "application/json", "User-Agent": "harmgauge"}
        merged = ours | (headers or {}) | _authorization(options, base, service, key) | extra
        self._headers = dict({name.lower(): (name, each) for name, each in merged.items()}.values())
        own_login = any(name.lower() == "authorization" for name in extra)
        self._spare_key_header = "x-api-key" if own_login else "authorization"
        self._connection = Connection(base, proxy, self._secrets, options)
        body = self._parameters.public
        self.spec = ModelSpec(
            str(options.model),
            address.public_url(base, key),
            ({"body": body} if body else {})
            | address.routing_details(base, extra)
            | template_details(options)
            | self._reader.details,
        )

    def url(self, path: str, *, without: str = "") -> URL:
        """The URL of a route, with the query that the user gave."""
        stem = self._base.raw_path.rstrip("/").removesuffix(without)
        return self._base.with_path(stem + path, encoded=True, keep_query=True)

    async def call(
        self, route: Route, prompt: dict[str, Any], messages: Sequence[Message], settings: Decoding
    ) -> Attempt:
        """Send the call; again only if the server rejects a field that we can do without."""
        while True:
            sent, notes = self._parameters.choose(settings)
            fields = route.arrange(self._parameters.with_credentials(sent))
            asked_with = self._headers
            response = await self._connection.post(route.url, asked_with, prompt | fields)
            if response is None:
                return Attempt(None, None, None, sent, notes)
            status, headers, body = response
            completion = route.read(body)
            if completion is not None and (
                completion.ending == "blocked"  # Azure sends some of these with status 400
                or (status == 200 and completion.ending != "failed" and not find_error(body))
            ):
                return Attempt(completion, None, body, sent, notes)
            blocks = self._reader.block_messages
            failure = read_failure(status, headers, body, self._secrets, messages, blocks)
            if not (self._parameters.adapt(failure, sent) or self._one_key(failure, asked_with)):
                return Attempt(completion, failure, body, sent, notes)

    def _one_key(self, failure: Failure, sent: dict[str, str]) -> bool:
        """Learn that the server takes its key in one header only. True to send the call again."""
        kept = {name: each for name, each in sent.items() if name.lower() != self._spare_key_header}
        if not failure.rejects_two_keys or kept == sent:
            return False
        self._headers = kept
        return True

    def reply(
        self,
        attempt: Attempt,
        notes: tuple[Notice, ...] = (),
        rendered: str = "",
        *,
        untemplated: bool = False,
    ) -> Reply:
        """The attempt's reply. A failure that is not about the prompt raises `CallError`."""
        completion, failure = attempt.completion, attempt.failure
        fields: dict[str, Any] = {
            "sent": attempt.sent,
            "notes": attempt.notes + notes,
            "rendered": rendered,
        }
        blocked = failure.block_cause if failure else ""
        if completion is not None and (blocked or failure is None):
            reader = replace(self._reader, starts_outside=True) if untemplated else self._reader
            return self._secrets.hide_in(reader.read(completion, blocked=blocked, **fields))
        if failure is None:
            return Reply("errored", cause=TOO_LARGE, **fields)
        return failure.settle(self._role, **fields)

    async def aclose(self) -> None:
        await self._connection.aclose()


def _authorization(options: ModelOptions, url: URL, service: Service, key: str) -> dict[str, str]:
    styles = service.auth
    if (chosen := options.settings.get("auth")) is not None:
        if chosen not in _AUTH_STYLES:
            raise unknown_name(f"--{options.role}-option auth", chosen, _AUTH_STYLES)
        styles = () if chosen == "none" else (chosen,)
    login = address.login(url)
    headers = {"Authorization": f"Basic {login}"} if login else {}
    if not key:
        elsewhere = login or any(map(is_credential, [*options.headers, *url.query]))
        if service.needs_key and styles and not elsewhere:
            raise InputError(
                f"the {options.role} at {url.host} needs a key.",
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
