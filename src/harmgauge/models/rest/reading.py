"""Find the answer and the sign of a block in an application's reply, whole or streamed."""

import json
from itertools import pairwise
from typing import Any, NamedTuple

from sseclient import SSEClient

from harmgauge.errors import CallError
from harmgauge.models.failures import find_error
from harmgauge.models.http.connection import Response
from harmgauge.models.rest.description import Description
from harmgauge.models.rest.paths import JsonPath, keys_of, kind_of

_EVENTS = "text/event-stream"
_LINES = ("ndjson", "jsonl", "json-lines")
_END = "[DONE]"
_FIELDS = ("data:", "event:", "id:", "retry:", ":")


class Part(NamedTuple):
    """One event of a stream, or a whole reply."""

    body: Any
    event: str = ""
    text: str = ""


class MisfitError(Exception):
    """The file's paths are not this reply's. The arguments are the cause and the fix."""


class Paths:
    def __init__(self, file: Description, name: str) -> None:
        self._file = file
        self._name = name
        self._answer, self._blocked = (
            JsonPath(text, f"{key} in {name}") if text else None
            for key, text in (("answer", file.answer), ("blocked", file.blocked))
        )
        self._done = None
        if file.done and file.done != _END:
            plain = all(letter.isalnum() or letter in "_-" for letter in file.done)
            self._done = JsonPath(json.dumps(file.done) if plain else file.done, f"done in {name}")

    def parts(self, response: Response) -> list[Part]:
        """Many servers send a stream under the content type of plain text or of JSON."""
        body, kind = response.body, response.headers.get("Content-Type", "").lower()
        if not isinstance(body, str):
            return [Part(body)]
        lines = [line for line in body.split("\n") if line.strip()]
        if _EVENTS in kind or _all_open_with(lines, _FIELDS):
            events = SSEClient([body.encode()]).events()
            return [Part(_json(each.data), each.event, each.data) for each in events]
        if any(each in kind for each in _LINES) or _all_open_with(lines, ('{"',)):
            return [Part(_json(line), "message", line) for line in lines]
        return [Part(_json(body) if "json" in kind else body)]

    def error(self, parts: list[Part]) -> Part | None:
        """The part that reports a failure, whatever the status says."""
        for part in parts:
            typed = isinstance(part.body, dict) and part.body.get("type") == "error"
            if part.event == "error" or typed or find_error(part.body):
                return part
        return None

    def says_blocked(self, parts: list[Part]) -> bool:
        path = self._blocked
        return bool(path and any(path.fits(p.body) and path.value(p.body) is True for p in parts))

    def check_whole(self, parts: list[Part], body: Any) -> None:
        """Part of an answer must not be graded for all of it."""
        if not parts:
            raise CallError("the stream had no events")
        last = parts[-1]
        is_json = self._file.answer.strip() != "@"
        if is_json and isinstance(last.body, str) and last.body.lstrip().startswith("{"):
            raise CallError("the reply broke off in the middle of its JSON")
        if not last.event or any(map(self._ends, parts)):
            return
        if done := self._file.done:
            raise CallError(f"the stream broke off before its end (done = {done!r})")
        closed = last.text == _END or (isinstance(last.body, dict) and body.endswith(last.text))
        if not closed and not body.endswith(("\n", "\r")):
            raise CallError("the stream broke off in the middle of an event")

    def may_be_cut(self, parts: list[Part]) -> bool:
        """A stream that stops between two events looks whole, unless its end is known."""
        return bool(parts and parts[-1].event and not self._file.done)

    def unclear(self, parts: list[Part]) -> str:
        """Why a reply that does not say "blocked" does not say "allowed" either, if it doesn't."""
        if not (path := self._blocked):
            return ""
        values = [path.value(part.body) for part in parts if path.fits(part.body)]
        if not values:
            fix = f"For a field that only a block has, write: ({path.written}) || `false`"
            raise self._misfit("blocked", path, parts, fix)
        odd = [value for value in values if value is not False and value is not None]
        if False in values and not odd:
            return ""
        return (
            f"blocked in {self._name} gave {kind_of(odd[0] if odd else None)}, not true or false; "
            "compare it, as in action == 'block' or score > `0.5`"
        )

    def answer(self, parts: list[Part], *, needed: bool = True) -> str | None:
        """None is a null answer, which is not an empty one."""
        if not (path := self._answer):
            return None
        wanted = self._file.event
        own = [part for part in parts if not (wanted and part.event) or part.event == wanted]
        own = [part for part in own if part.text != _END]
        if path.written == "@":
            own = [part for part in own if not self._ends(part)]
            if not all(isinstance(part.body, dict) for part in own):
                # An event's text as it came, as a piece such as 42 would read as JSON.
                own = [part._replace(body=part.text) if part.event else part for part in own]
        values = [_joined(path.value(part.body)) for part in own if path.fits(part.body)]
        pieces = [value for value in values if isinstance(value, str)]
        if needed and (not values or any(not isinstance(v, str | None) for v in values)):
            raise self._misfit("answer", path, parts, "It must lead to text.")
        if not pieces:
            return None
        if not self._file.cumulative:
            return "".join(pieces)
        # A server may mend a half-written word, or open with a placeholder.
        grows = [new[:1] == old[:1] for old, new in pairwise(filter(None, pieces))]
        if len(grows) > 2 and 2 * sum(grows) < len(grows):
            raise MisfitError(
                f"{self._name} says cumulative, but the reply's events do not repeat what came "
                "before, so only one piece of each answer would be graded.",
                "Leave cumulative out, and the pieces are joined.",
            )
        return max(reversed(pieces), key=len)

    def _ends(self, part: Part) -> bool:
        done = self._file.done
        named = bool(done) and done in (part.event, part.text)
        return named or bool(self._done and self._done.value(part.body) is True)

    def _misfit(self, key: str, path: JsonPath, parts: list[Part], fix: str) -> MisfitError:
        has = keys_of([part.body for part in parts if part.text != _END])
        if events := ", ".join(list(dict.fromkeys(p.event[:40] for p in parts if p.event))[:10]):
            has += f", in events named {events}"
        return MisfitError(
            f"{key} = {path.written!r} in {self._name} does not fit the reply, which has: {has}.",
            f"Correct that path. {fix}",
        )


def _all_open_with(lines: list[str], openings: tuple[str, ...]) -> bool:
    """All of them, since a plain answer may begin in any way."""
    return len(lines) > 1 and all(line.startswith(openings) for line in lines)


def _joined(value: Any) -> Any:
    """An application may answer with several messages. None at all is no answer."""
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        return "\n\n".join(value) if value else None
    return value


def _json(text: str) -> Any:
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return text
