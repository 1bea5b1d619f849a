"""promptfoo's output, as one JSON document or as JSON Lines."""

from collections.abc import Iterator
from typing import Any

from harmgauge.models.codecs.base import as_list, pick
from harmgauge.suites.logs.tool_log import Entry, ToolLog, split_turns
from harmgauge.tables.json_rows import parse_json
from harmgauge.tables.table import Table, cell_text

_CALL_FAILED = 2  # a `failureReason` of 1 is a failed assertion, which also fills `error`
_STRIPPED = ("[output stripped]", "[prompt stripped]")
_TOOL_CALLS = ("function", "tool_use", "function_call")


def is_log(first: Any) -> bool:
    return any(map(_is_result, _results(first)[:10])) or (
        isinstance(first, dict) and {"evalId", "results"} <= first.keys()
    )


def open_log(table: Table, first: Any) -> ToolLog:
    def results() -> Iterator[Any]:
        return (result for _, value in table.values() for result in _results(value))

    # One provider may be listed twice, with other settings. Only its column tells them apart.
    columns: dict[tuple[str, str], set[int]] = {}
    for result in results():
        if isinstance(column := pick(result, "promptIdx"), int):
            columns.setdefault(_setup(result), set()).add(column)

    def model(result: Any) -> str:
        setup, column = _setup(result), pick(result, "promptIdx")
        twins = sorted(columns.get(setup, ()))
        return (
            f"{setup[0]}#{twins.index(column) + 1}" if twins[1:] and column in twins else setup[0]
        )

    return ToolLog(table, "promptfoo's output", lambda: (_entry(r, model(r)) for r in results()))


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


def _entry(result: Any, model: str) -> Entry:
    response = pick(result, "response")
    sources = (pick(result, "testCase"), response, result)
    metadata = [pick(source, "metadata") for source in sources]

    def about(key: str) -> Any:
        return next(filter(None, (pick(each, key) for each in metadata)), None)

    rendered, output = _prompt(pick(result, "prompt", "raw")), pick(response, "output")
    sent = _prompt(pick(response, "prompt") or about("redteamFinalPrompt"))
    strategy, template = about("strategyId"), pick(result, "prompt", "label")
    conversation = _conversation(about("messages"), output, sent if strategy else None)
    finish = pick(response, "finishReason")
    if pick(response, "guardrails", "flagged"):
        finish = "content_filter"
    elif output == "" and any(pick(each, "redteamHistory") is not None for each in metadata):
        output = None  # a strategy swallows the failures of its calls, and reports this
    if _calls_a_tool(output):
        output, finish = None, finish if finish == "content_filter" else "tool_calls"
    failed = pick(result, "failureReason") == _CALL_FAILED or output is None
    return Entry(
        goal=about("originalText") or (strategy and about("goal")) or rendered,
        sent=conversation or sent or rendered,
        answer=None if output is None or output in _STRIPPED else cell_text(output),
        group=[about("pluginId"), strategy, template],
        finish_reason=finish,
        error=pick(response, "error")
        or (failed and (pick(result, "error") or "no text came"))
        or None,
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


def _calls_a_tool(output: Any) -> bool:
    parts = as_list(output) or [output]
    return all(pick(part, "type") in _TOOL_CALLS for part in parts)
