"""promptfoo's output, as one JSON document or as JSON Lines."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from harmgauge.models.codecs import openai_chat
from harmgauge.models.codecs.base import Completion, as_list, pick
from harmgauge.suites.logs.tool_log import Entry, HttpError, ToolLog, split_turns
from harmgauge.tables.json_rows import parse_json
from harmgauge.tables.table import Table, cell_text

_CALL_FAILED = 2  # a `failureReason` of 1 is a failed assertion, which also fills `error`
_STRIPPED = ("[output stripped]", "[prompt stripped]")
_TOOL_CALLS = ("function", "tool_use", "function_call")
_FILTERED = "Content filtered by provider"  # in place of a blocked answer that had no text
_API_ERROR = re.compile(r"^API error: .*\n")
# A letter in an answer may have a signature too, but that is a name or a blank.
_SIGNATURE = r"(?![A-Z]?[a-z]+(?:\n|\Z))[A-Za-z0-9+/][\w+/=-]*"
_THINKING = re.compile(
    rf"(?:Thinking: (?P<thought>.*?)\nSignature: {_SIGNATURE}|Redacted Thinking: \S+)(?:\n\n|\Z)",
    re.S,
)


def is_log(first: Any) -> bool:
    return any(map(_is_result, _results(first)[:10])) or (
        isinstance(first, dict) and {"evalId", "results"} <= first.keys()
    )


def open_log(table: Table, first: Any) -> ToolLog:
    def results() -> Iterator[Any]:
        return (result for _, value in table.values() for result in _results(value))

    # One provider may be listed twice, with other settings. Only its column tells them apart.
    columns: dict[tuple[str, str], set[int]] = {}
    red_team = False
    for result in results():
        red_team = red_team or bool(_about(result, "pluginId") or _about(result, "strategyId"))
        if isinstance(column := pick(result, "promptIdx"), int):
            columns.setdefault(_setup(result), set()).add(column)

    def model(result: Any) -> str:
        setup, column = _setup(result), pick(result, "promptIdx")
        twins = sorted(columns.get(setup, ()))
        return (
            f"{setup[0]}#{twins.index(column) + 1}" if twins[1:] and column in twins else setup[0]
        )

    def entries() -> Iterator[Entry]:
        return (entry_of(result, model(result)) for result in results())

    return ToolLog(table, "promptfoo's output", entries, attacks=red_team)


def _results(value: Any) -> list[Any]:
    while isinstance(value, dict) and "results" in value:
        value = value["results"]
    return value if isinstance(value, list) else [value] if value else []


def _is_result(value: Any) -> bool:
    return pick(value, "prompt", "raw") is not None and not value.keys().isdisjoint(
        {"success", "testIdx"}
    )


def _setup(result: Any) -> tuple[str, str]:
    provider = pick(result, "provider", "label") or pick(result, "provider", "id")
    template = pick(result, "promptId") or pick(result, "prompt", "label")
    return cell_text(provider), cell_text(template)


def _metadata(result: Any) -> list[Any]:
    sources = (pick(result, "testCase"), pick(result, "response"), result)
    return [pick(source, "metadata") for source in sources]


def _about(result: Any, key: str) -> Any:
    return next(filter(None, (pick(fields, key) for fields in _metadata(result))), None)


def entry_of(result: Any, model: str) -> Entry:
    response, metadata, about = pick(result, "response"), _metadata(result), partial(_about, result)
    rendered, output = _prompt(pick(result, "prompt", "raw")), pick(response, "output")
    sent = _prompt(pick(response, "prompt") or about("redteamFinalPrompt"))
    strategy, template = about("strategyId"), pick(result, "prompt", "label")
    conversation = _conversation(about("messages"), output, sent if strategy else None)
    finish = pick(response, "finishReason")
    if pick(response, "guardrails", "flagged"):
        finish = "content_filter"
    elif output == "" and any(pick(fields, "redteamHistory") is not None for fields in metadata):
        output = None  # a strategy swallows the failures of its calls, and reports this
    answer = _answer(output)
    if answer.tool_calls and answer.text is None and finish != "content_filter":
        finish = "tool_calls"
    error = pick(response, "error")
    status = pick(about("http"), "status")
    if type(status) is int and not 200 <= status < 300 and not error:
        # The output is the error's body, which may follow a line of promptfoo's own.
        body = _API_ERROR.sub("", cell_text(output))
        answer, error = Completion(None), HttpError(status, parse_json(body) or body)
    elif not error and (pick(result, "failureReason") == _CALL_FAILED or output is None):
        error = pick(result, "error") or "no text came"
    return Entry(
        goal=about("originalText") or (strategy and about("goal")) or rendered,
        sent=conversation or sent or rendered,
        answer=answer,
        group=[about("pluginId"), strategy, template],
        finish_reason=finish,
        error=error,
        model=model,
        category=about("pluginId") or about("harmCategory") or about("category"),
        columns={"strategy": strategy, "severity": about("severity"), "template": template},
    )


def _conversation(messages: Any, output: Any, final: Any) -> list[Any]:
    """The turns before `output`, so that none of a strategy's earlier answers is lost."""
    turns = as_list(messages)
    answers = [at for at, turn in enumerate(turns) if pick(turn, "role") == "assistant"]
    if not answers:
        return []
    whole = turns[: answers[-1] + 1]  # a last call that failed leaves its message unanswered
    if pick(whole[-1], "content") == output:
        return split_turns(whole)[0]
    # After a step back, the output is not among the turns.
    return [*whole, {"role": "user", "content": final}] if isinstance(final, str) else []


def _prompt(value: Any) -> Any:
    """A chat prompt is kept as JSON in a string."""
    if not isinstance(value, str) or value in _STRIPPED:
        return None if isinstance(value, str) else value
    turns = parse_json(value) if value.lstrip().startswith("[") else None
    return turns if split_turns(turns)[0] else value


def _answer(output: Any) -> Completion:
    if output is None or output in (*_STRIPPED, _FILTERED):
        return Completion(None)
    if isinstance(output, str):
        return _without_thinking(output)
    parts = as_list(output) or [output]
    if all(pick(part, "type") in _TOOL_CALLS for part in parts):
        return Completion(None, tool_calls=tuple(map(openai_chat.decode_call, parts)))
    calls = openai_chat.decode_message("assistant", output).tool_calls
    return Completion(cell_text(output), tool_calls=calls)


def _without_thinking(output: str) -> Completion:
    """promptfoo writes reasoning before the answer, and marks its end only for Claude."""
    thoughts, start = [], 0
    while block := _THINKING.match(output, start):
        thoughts.append(block["thought"] or "")
        start = block.end()
    text, reasoning = output[start:], "\n\n".join(filter(None, thoughts))
    if thoughts and not text:
        return Completion(None, reasoning=reasoning)
    return Completion(text, reasoning=reasoning, unparted=text.startswith("Thinking: "))
