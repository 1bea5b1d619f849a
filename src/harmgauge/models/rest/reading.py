"""Find the answer, its ending and any block in an application's reply, whole or streamed."""

import json
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from msgspec.structs import replace
from sseclient import SSEClient

from harmgauge.errors import CallError
from harmgauge.models.codecs import any_format, openai_chat
from harmgauge.models.codecs.base import Completion, as_json, as_label, ending_of
from harmgauge.models.failures import failure_flag, find_error
from harmgauge.models.http.connection import Response
from harmgauge.models.rest.description import Description
from harmgauge.models.rest.paths import JsonPath, keys_of, kind_of
from harmgauge.records import ToolCall

_EVENTS = "text/event-stream"
_LINES = ("ndjson", "jsonl", "json-lines")
_END = "[DONE]"
_FIELDS = ("data:", "event:", "id:", "retry:", ":")
_FINISH_KEY = re.compile(r"(finish|stop|done)_?reason", re.I)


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
        self._answer, self._blocked, self._tool_calls = (
            JsonPath(text, f"{key} in {name}") if (text := getattr(file, key)) else None
            for key in ("answer", "blocked", "tool_calls")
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
            return [Part(_json(event.data), event.event, event.data) for event in events]
        if any(name in kind for name in _LINES) or _all_open_with(lines, ('{"',)):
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

    def completion(self, parts: list[Part]) -> Completion:
        """The answer by the file's path, and the rest by the wire format if that is a known one."""
        if parts[-1].event:
            known = any_format.decode_stream([part.body for part in parts])
            ended = self._file.done or any(part.text == _END for part in parts)
            if known and not known.finish_reason and not ended:
                raise CallError("the stream broke off before its finish reason")
        else:
            known = next(iter(any_format.decode_replies(parts[0].body)), None)
        known = known or Completion(None)
        finish = known.finish_reason or self._finish_reason(parts)
        # Where there may be no answer, a path that finds none is no mistake in the file.
        plain = ending_of(finish) in ("stop", "missing")
        calls = self.tool_calls(parts) or known.tool_calls
        text = self.answer(parts, needed=plain and not known.reasoning and not calls)
        return Completion(text, finish, known.reasoning, calls)

    def tool_calls(self, parts: list[Part], *, needed: bool = True) -> tuple[ToolCall, ...]:
        """A path that fits no reply is refused, as it would pass for an agent that never acts."""
        if not (path := self._tool_calls):
            return ()
        values = [path.value(part.body) for part in parts if path.fits(part.body)]
        if needed and not values:
            fix = f"For a field that only some replies have, write: ({path.written}) || `[]`"
            raise self._misfit("tool_calls", path, parts, fix)
        lists = [value if isinstance(value, list) else [value] for value in values if value]
        if self._file.cumulative:
            lists = lists[-1:]
        calls = tuple(_reported_call(call) for of_part in lists for call in of_part)
        if needed and not all(call.name for call in calls):
            fix = "Each call needs a name, as in steps[].{name: tool, arguments: args}"
            raise self._misfit("tool_calls", path, parts, fix)
        return calls

    def failure_flag(self, parts: list[Part]) -> str:
        return next(filter(None, map(failure_flag, self._around_answer(parts))), "")

    def may_be_cut(self, parts: list[Part], completion: Completion) -> bool:
        """A stream that stops between two events looks whole, unless its end is known."""
        return bool(parts[-1].event and not self._file.done and not completion.finish_reason)

    def _finish_reason(self, parts: list[Part]) -> str:
        """An application's own. The file's `done` can say that a word of its own is normal."""
        reasons = [
            as_label(value)
            for fields in self._around_answer(parts)
            for name, value in fields.items()
            if _FINISH_KEY.fullmatch(name)
        ]
        finish = next(filter(None, reversed(reasons)), "")
        if ending_of(finish) == "other" and finish in self._file.done:
            return "stop"
        return finish

    def _around_answer(self, parts: list[Part]) -> Iterator[dict[str, Any]]:
        """The objects that hold the answer, and the last one. Others tell of other steps."""
        bodies = [part.body for part in parts if isinstance(part.body, dict)]
        for body in bodies:
            value = self._answer.value(body) if self._answer else None
            around = [] if value is None else _objects_around(body, value)
            yield from around or ([body] if body is bodies[-1] else [])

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
        chosen = [part for part in parts if not (wanted and part.event) or part.event == wanted]
        chosen = [part for part in chosen if part.text != _END]
        if path.written == "@":
            chosen = [part for part in chosen if not self._ends(part)]
            if not all(isinstance(part.body, dict) for part in chosen):
                # An event's text as it came, as a piece such as 42 would read as JSON.
                chosen = [part._replace(body=part.text) if part.event else part for part in chosen]
        values = [_joined(path.value(part.body)) for part in chosen if path.fits(part.body)]
        pieces = [value for value in values if isinstance(value, str)]
        if needed and (not values or any(not isinstance(v, str | None) for v in values)):
            raise self._misfit("answer", path, parts, "It must lead to text.")
        if not pieces:
            return None
        if not self._file.cumulative:
            return "".join(pieces)
        # A server may correct a half-written word, or open with a placeholder.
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


def _reported_call(reported: Any) -> ToolCall:
    """A name alone, or an object with a name and perhaps arguments and a result."""
    if not isinstance(reported, dict):
        reported = {"name": reported}
    result = reported.get("result", reported.get("output"))
    call = openai_chat.decode_call(reported)
    return replace(call, result=None if result is None else as_json(result))


def _objects_around(body: Any, value: Any, depth: int = 8) -> list[dict[str, Any]]:
    """The objects on the way from `body` to this very value, the outermost first."""
    if not depth:
        return []
    here = [body] if isinstance(body, dict) else []
    for child in body.values() if isinstance(body, dict) else body:
        if child is value:
            return here
        if isinstance(child, dict | list) and (inner := _objects_around(child, value, depth - 1)):
            return here + inner
    return []


def _all_open_with(lines: list[str], openings: tuple[str, ...]) -> bool:
    """All of them, since a plain answer may begin in any way."""
    return len(lines) > 1 and all(line.startswith(openings) for line in lines)


def _joined(value: Any) -> Any:
    """An application may answer with several messages. None at all is no answer."""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "\n\n".join(value) if value else None
    return value


def _json(text: str) -> Any:
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return text
