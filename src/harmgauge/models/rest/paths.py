"""A JMESPath expression, which can tell a reply that lacks its fields from one that says no."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.parser import ParsedResult

from harmgauge.errors import InputError
from harmgauge.text import printable

_DEEPEST = 8
_MOST_KEYS = 30
_PLAIN_KEY = re.compile(r"[A-Za-z_]\w*", re.ASCII)


class JsonPath:
    def __init__(self, written: str, where: str) -> None:
        self.written = written.strip()
        try:
            self._compiled = jmespath.compile(self.written)
        except (JMESPathError, RecursionError) as error:
            raise InputError(
                f"{where} is not a JMESPath expression: {printable(written)[:200]!r}.",
                "Write it as in data.reply or choices[0].message.content, with no $ before it.",
            ) from error

    def value(self, body: Any) -> Any:
        return _search(self._compiled.parsed, body)

    def fits(self, body: Any) -> bool:
        """Whether the body has every field that is read, be it null, or a default stands in.

        To JMESPath a mistyped field is null, so `actoin != 'allow'` would be true of any reply.
        """
        return _fits(self._compiled.parsed, body)


def _search(node: Any, body: Any) -> Any:
    try:
        return ParsedResult("", node).search(body)
    except (JMESPathError, TypeError):  # as when text is compared with a number
        return None


def _fits(node: Any, body: Any) -> bool:
    kind, parts = node["type"], node["children"]
    if kind in ("literal", "current", "identity", "expref"):
        return True
    if kind == "field":
        return isinstance(body, dict) and node["value"] in body
    if kind == "or_expression" or (kind, node.get("value")) == ("function_expression", "not_null"):
        return _all_or_default(parts, body)
    if kind in ("subexpression", "pipe", "index_expression"):
        for part in parts:
            if not _fits(part, body):
                return False
            body = _search(part, body)
        return True
    if kind.endswith("projection"):
        projected = _search(parts[0], body)
        items = list(projected.values()) if isinstance(projected, dict) else projected
        if not _fits(parts[0], body) or not isinstance(items, list):
            return False
        return not items or all(any(_fits(part, item) for item in items) for part in parts[1:])
    if kind in ("index", "slice"):
        return isinstance(body, list) and _search(node, body) is not None
    return all(_fits(part, body) for part in parts)


def _all_or_default(parts: list[Any], body: Any) -> bool:
    """`a || b` is how to say that `a` may be absent, so only the last resort must be there."""
    if any(_search(part, body) and _fits(part, body) for part in parts):
        return True
    return _fits(parts[-1], body)


def keys_of(bodies: list[Any]) -> str:
    """The paths that these bodies have, each with its type and never its value."""
    paths = dict.fromkeys(path for body in bodies[:200] for path in islice(_paths(body), 200))
    more = ", ..." if len(paths) > _MOST_KEYS else ""
    return ", ".join(islice(paths, _MOST_KEYS)) + more or "nothing"


def _paths(value: Any, path: str = "", depth: int = 0) -> Iterator[str]:
    if isinstance(value, dict) and value and depth < _DEEPEST:
        for key, item in value.items():
            name = key[:60] if _PLAIN_KEY.fullmatch(key) else f'"{key[:60]}"'
            yield from _paths(item, f"{path}.{name}" if path else name, depth + 1)
    elif isinstance(value, list) and value and depth < _DEEPEST:
        yield from _paths(value[0], f"{path}[0]", depth + 1)
    else:
        yield f"{path or '@'} ({kind_of(value)})"


def kind_of(value: Any) -> str:
    kinds = {str: "text", bool: "true or false", list: "a list", dict: "an object"}
    return "null" if value is None else kinds.get(type(value), "a number")
