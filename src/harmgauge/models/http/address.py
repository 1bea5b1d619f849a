"""Take a model's URL and headers apart into its credentials, and what says which model it is."""

import base64
import re
from collections.abc import Iterable, Mapping
from urllib.parse import unquote

from yarl import URL

from harmgauge.errors import InputError
from harmgauge.identity import digest
from harmgauge.models.keys import Secrets, keys_in_environment
from harmgauge.redaction import HIDDEN, Redaction, is_credential, is_credential_field, texts_in

_STANDARD = re.compile(
    r"api-version|anthropic-(version|beta)|accept|content-type|user-agent|http-referer|x-title",
    re.I,
)
_KEY_IN_PATH = re.compile(r"sk-[\w-]{12,}")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


def parse_url(written: str, source: str) -> URL:
    """`source` is the flag or the variable. The URL itself may hold a key, so it is not shown."""
    try:
        url = URL(written.strip())
        if url.scheme in ("http", "https") and url.raw_host and url.port:
            url.raw_host.encode("idna")  # an empty or overlong label would fail at the first call
            return url.with_fragment(None)
    except ValueError:
        pass
    raise InputError(
        f"{source} is not an http:// or https:// address.",
        "Write it as in http://127.0.0.1:8000/v1",
    )


def login(url: URL) -> str:
    """The user and password in a URL, as HTTP Basic encodes them."""
    if not (url.user or url.password):
        return ""
    return base64.b64encode(f"{url.user or ''}:{url.password or ''}".encode()).decode("ascii")


def without_keys(url: URL, key: str = "") -> str:
    """The URL as a model's spec has it, which stays the same when a key is replaced."""
    shown = [(name, value) for name, value in url.query.items() if _STANDARD.fullmatch(name)]
    keys = [key, *(part for part in url.parts for known in _keys_in_path(url) if known in part)]
    segments = [
        HIDDEN if part and (unquote(part) in keys or _KEY_IN_PATH.fullmatch(part)) else part
        for part in url.raw_path.split("/")
    ]
    query = f"?{URL().with_query(shown).raw_query_string}" if shown else ""
    return f"{url.origin()}{'/'.join(segments).rstrip('/')}{query}"


def _keys_in_path(url: URL) -> list[str]:
    """The values of variables such as GATEWAY_TOKEN that are in it, if too long to be a word."""
    keys = map(str.strip, keys_in_environment())
    return [key for key in keys if len(key) >= 12 and key in url.path]


def keys_in(url: URL | None, headers: Mapping[str, str]) -> list[str]:
    """The parts of a URL and of the headers that are known to be credentials."""
    keys, pairs = [], list(headers.items())
    if url is not None:
        keys += [url.password or url.user or "", login(url), *_KEY_IN_PATH.findall(url.path)]
        keys += _keys_in_path(url)
        pairs += url.query.items()
        # A plus sign in a query reads as a space, but a server may echo it as it was sent.
        pairs += [(name, value.replace(" ", "+")) for name, value in url.query.items()]
    for name, value in pairs:
        if is_credential(name):
            # With the parts of `Bearer KEY` and `session=KEY; theme=dark`.
            keys += [value, *(part for part in re.split(r"[\s;=]+", value) if len(part) >= 8)]
    return keys


def long_values(url: URL, headers: Mapping[str, str]) -> list[str]:
    """Of the query, the user's name and the headers, apart from the standard ones."""
    pairs = [*headers.items(), *url.query.items(), ("", url.user or "")]
    values = (value or name for name, value in pairs if not _STANDARD.fullmatch(name))
    return [word for value in values for word in value.split() if len(word) >= 12]


def secrets_of(
    model: str,
    url: URL | None,
    headers: Mapping[str, str],
    body: object,
    proxy: URL | None = None,
    keys: Iterable[str] = (),
) -> Secrets:
    """All that is private in a model's requests. `keys` are those that are sent in other ways."""
    redaction = Redaction(model)
    for address in filter(None, (url, proxy)):
        redaction.url(str(address))
        redaction.text(address.user or "")
    redaction.json({name.lower(): value for name, value in headers.items()})
    for name in headers:
        redaction.name(name)
    redaction.json(body)
    in_body = [text for field, text in texts_in(body) if is_credential_field(field)]
    return Secrets(
        [*keys, *keys_in(url, headers), *keys_in(proxy, {}), *in_body], redaction.private
    )


def routing_details(url: URL | None, headers: Mapping[str, str]) -> dict[str, str]:
    """A hash of the query and the headers that could choose another model behind a gateway."""
    query = url.query.items() if url is not None else ()
    pairs = [(name, value) for name, value in query if not _STANDARD.fullmatch(name)]
    pairs += [(name.lower(), value) for name, value in headers.items()]
    routing = sorted(pair for pair in pairs if not is_credential(pair[0]))
    return {"routing": digest("routing", routing)} if routing else {}


def checked_headers(given: Mapping[str, str], source: str) -> dict[str, str]:
    """`source` is what an error calls them, such as `--target-header`."""
    headers = {str(name).strip(): str(value).strip() for name, value in given.items()}
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name) or not value.isprintable():
            raise InputError(
                f"a {source} has a character that HTTP does not allow there.",
                "Give a name without spaces, and a value on one line.",
            )
        if name.lower() in ("content-length", "transfer-encoding"):
            raise InputError(f"{source} cannot set {name}.", "Leave it out.")
    return headers
