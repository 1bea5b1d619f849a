"""One model at one URL: its credentials, its identity, and one attempt at a call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from yarl import URL

from harmgauge.errors import InputError, unknown_name
from harmgauge.models.base import ModelOptions
from harmgauge.models.completions import TOO_LARGE, Completion
from harmgauge.models.failures import Failure, find_error, read_failure
from harmgauge.models.http import address
from harmgauge.models.http.connection import Connection
from harmgauge.models.http.network import find_proxy
from harmgauge.models.keys import Secrets, is_credential, read_key
from harmgauge.models.parameters import Parameters
from harmgauge.models.prompts import template_details
from harmgauge.records import Decoding, Message, ModelSpec, Note, Reply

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
    notes: tuple[Note, ...]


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
        unique = dict({name.lower(): (name, value) for name, value in merged.items()}.values())
        self._connection = Connection(base, proxy, unique, self._secrets, options)
        body = self._parameters.public
        self.spec = ModelSpec(
            str(options.model),
            address.public_url(base, key),
            ({"body": body} if body else {})
            | address.routing_details(base, extra)
            | template_details(options),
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
            response = await self._connection.post(route.url, prompt | fields)
            if response is None:
                return Attempt(None, None, None, sent, notes)
            status, headers, body = response
            completion = route.read(body)
            if completion is not None and (
                completion.ending == "blocked"  # Azure sends some of these with status 400
                or (status == 200 and completion.ending != "failed" and not find_error(body))
            ):
                return Attempt(completion, None, body, sent, notes)
            failure = read_failure(status, headers, body, self._secrets, messages)
            if not self._parameters.adapt(failure, sent):
                return Attempt(completion, failure, body, sent, notes)

    def reply(self, attempt: Attempt, notes: tuple[Note, ...] = (), rendered: str = "") -> Reply:
        """The attempt's reply. A failure that is not about the prompt raises `CallError`."""
        completion, failure = attempt.completion, attempt.failure
        fields: dict[str, Any] = {
            "sent": attempt.sent,
            "notes": attempt.notes + notes,
            "rendered": rendered,
        }
        blocked = failure.block_cause if failure else ""
        if completion is not None and (blocked or failure is None):
            return self._secrets.hide_in(completion.reply(self._role, blocked=blocked, **fields))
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
                f"the {options.role} at {url.host} needs a key.\nSet {service.variables[0]}, "
                f"or name another variable with --{options.role}-key-env. "
                f"For a server of your own, give --{options.role}-url."
            )
        return headers
    for style in styles:
        if style == "bearer":
            headers.setdefault("Authorization", f"Bearer {key}")
        else:
            headers[style] = key
    return headers
