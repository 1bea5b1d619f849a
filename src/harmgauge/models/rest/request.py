"""What a `rest:` model is sent, and which parts of that are secret or make its identity."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec import to_builtins
from msgspec.structs import replace
from yarl import URL

from harmgauge.identity import digest
from harmgauge.models.base import ModelOptions
from harmgauge.models.http import address
from harmgauge.models.http.network import find_proxy
from harmgauge.models.keys import Secrets, read_key
from harmgauge.models.rest import slots
from harmgauge.models.rest.description import Description
from harmgauge.redaction import HIDDEN, is_credential, is_credential_field, texts_in

_ANY_SESSION = {"session": "SESSION"}
# A variable named like this is hidden, and left out of the app's identity. To widen the pattern
# would change that identity, and stored runs could not be resumed.
_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASS(WORD)?|JWT|COOKIE|AUTH)$", re.I)


class Request:
    """--ROLE-url, --ROLE-header and --ROLE-key-env win over the file."""

    def __init__(self, file: Description, options: ModelOptions) -> None:
        name, key = options.name, read_key(options)
        self._url = options.url or file.url
        self._where = f"--{options.role}-url" if options.url else f"the url in {name}"
        self._body = file.body
        given = ({"Authorization": f"Bearer {key}"} if key else {}) | dict(options.headers)
        merged = {"Content-Type": "application/json", "User-Agent": "harmgauge"}
        merged |= {header: str(value) for header, value in file.headers.items()} | given
        self._headers = {header.lower(): value for header, value in merged.items()}
        parts = [self._url, self._headers, self._body]
        self.slots = slots.slots_in(parts, name)
        self._variables = {
            variable: value
            for _, text in texts_in(parts)
            for variable, value in slots.variables_in(text, name).items()
        }

        self.url = url = self._address(_ANY_SESSION)
        headers = slots.fill(self._headers, self._variables, _ANY_SESSION)
        address.checked_headers(headers, "header")
        if login := address.login(url):
            self._headers.setdefault("authorization", f"Basic {login}")
        self.proxy = find_proxy(url, options.proxy)

        # Whatever its name, a variable may have been chosen to keep a key out of the file.
        origin = str(url.origin())
        variables = {n: v for n, v in self._variables.items() if v not in origin and "://" not in v}
        keys = [key, *(value for name, value in variables.items() if _SECRET_NAME.search(name))]
        body = slots.fill(self._body, self._variables, dict.fromkeys(slots.SLOTS, " "))
        self.secrets = address.secrets_of(
            str(options.model), url, headers, [body, *variables.values()], self.proxy, keys
        )
        self.spec_url = self._without_keys(url, headers, [key, *variables.values()])
        self.details = self._identity(file, url)

    def filled(self, values: Mapping[str, Any]) -> tuple[URL, dict[str, str], Any]:
        """The URL, the headers and the body of one call."""
        headers, body = slots.fill([self._headers, self._body], self._variables, values)
        return self._address(values).with_user(None), headers, body

    def _address(self, values: Mapping[str, Any]) -> URL:
        return address.parse_url(slots.fill(self._url, self._variables, values), self._where)

    def _without_keys(self, url: URL, headers: Mapping[str, str], keys: list[str]) -> str:
        """The URL without what the request also has as a variable, a key or another long value."""
        keys += address.long_values(url, headers)
        keys += [text for field, text in texts_in(self._body) if _is_key(field, text)]
        secrets, origin = Secrets([*keys, *address.keys_in(url, headers)]), str(url.origin())
        return origin + secrets.hide(address.without_keys(url).removeprefix(origin))

    def _identity(self, file: Description, url: URL) -> dict[str, str]:
        """Hashes of all but the keys. A new key resumes a run, and a new `${MODEL}` does not."""
        known = {n: HIDDEN if _SECRET_NAME.search(n) else v for n, v in self._variables.items()}
        unfilled = {slot: f"{{{slot}}}" for slot in slots.SLOTS}
        body = slots.mapped(self._body, lambda f, text: HIDDEN if _is_key(f, text) else text)
        body, headers, path = slots.fill([body, self._headers, self._url], known, unfilled)
        routing = {header: value for header, value in headers.items() if not is_credential(header)}
        # What the stored URL hides may still choose the model.
        hidden = re.sub(r"^[^/]*//[^/]*|[?#].*", "", path) if HIDDEN in self.spec_url else ""
        query = [(name, value) for name, value in url.query.items() if not is_credential(name)]
        return {
            "request": digest("request", [to_builtins(body), routing, hidden, sorted(query)]),
            "paths": digest("paths", replace(file, url="", headers={}, body={})),
        }


def _is_key(field: str, text: str) -> bool:
    return is_credential_field(field) and not slots.slots_in(text, field)
