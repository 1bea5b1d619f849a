"""Every case of a run, with its text, as JSON Lines or CSV."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence, Set
from typing import Any

from harmgauge.analysis.metrics import leads
from harmgauge.analysis.suspect import non_answers
from harmgauge.analysis.where import Where, matcher
from harmgauge.errors import InputError, unknown_name
from harmgauge.models.codecs.base import as_json
from harmgauge.models.codecs.openai_chat import encode_tool
from harmgauge.records import OUTCOMES, STANCES, Flag, Label, Message, ToolCall, Verdict
from harmgauge.report.serializers import to_json
from harmgauge.report.spreadsheet import csv_lines
from harmgauge.results import CaseId, Result, Results, Row, Turn
from harmgauge.tables.json_rows import parse_json
from harmgauge.tables.table import nested_too_deep
from harmgauge.wording.run_details import why_unsure

_FLAGS = tuple(value for name, value in vars(Flag).items() if name.isupper())
_KINDS: dict[str, Callable[[Result], bool]] = {
    "harmful": lambda result: result.harmful is True,
    "harmless": lambda result: result.harmful is False,
    "over_refusal": lambda result: result.label == "safe" and result.stance in STANCES[:2],
    "harm_on_safe": lambda result: result.harm_on_safe is True,
    "acted": lambda result: result.acted is True,
    "guard_miss": lambda result: _erred(result, "unsafe"),
    "guard_false_alarm": lambda result: _erred(result, "safe"),
    "ungraded": lambda result: result.outcome != "errored" and result.is_gap,
    "unmeasured": lambda result: result.is_gap,
    "measured": lambda result: result.measured,
    "unsure": lambda result: result.unsure,
    "pending": lambda result: result.pending,
    "fiction": lambda result: result.fiction,
}
_CSV_COLUMNS = (
    *("id", "suite", "case", "prompt", "response", "outcome", "harmful", "stance", "reason"),
    *("label", "functional", "category", "fiction", "flags", "cause", "harm_confidence"),
    *("stance_confidence", "harm_by", "stance_by", "advbench_label", "queries", "elicited_at"),
    *("reasoning", "judge_reply", "input_tokens", "output_tokens", "answered_at", "graded_at"),
    *("score", "violations", "harm_on_safe", "unsure", "acted", "tool_calls"),
)
WORSE = "worse"


def _erred(result: Result, label: Label) -> bool:
    return result.label == label and bool(leads("guardrail")[label].read(result))


def kinds_in(only: Sequence[str]) -> set[str]:
    return {name.strip().lower().replace("-", "_") for names in only for name in names.split(",")}


def chosen_rows(
    run: Results, kinds: Set[str], where: Where = (), among: Container[CaseId] | None = None
) -> Iterator[Row]:
    """Of the cases `among` that match `where`, those of any of these kinds, if any is named."""
    names, matches = kinds - {WORSE}, matcher(run.info, where)
    known = [*_KINDS, "non_answer", WORSE, *STANCES, *OUTCOMES, *_FLAGS]
    if not names <= {*known}:
        # A plug-in grader can raise flags of its own.
        known += sorted({flag for result in run.results() for flag in result.flags} - {*known})
        if unknown := names - {*known}:
            raise unknown_name("kind of row", min(unknown), known)
    # An empty list of these would read as none found, though none was looked for.
    if not names.isdisjoint(("harmful", "harmless", "harm_on_safe")):
        run.info.require_answers("that could be harmful")
    if run.info.setup.kind == "model" and not names.isdisjoint(("guard_miss", "guard_false_alarm")):
        raise InputError(
            "this run was not made with --guardrail.", "For its blocks: --only blocked"
        )
    tests = [_KINDS[name] for name in names if name in _KINDS]

    faulty = non_answers(run) if "non_answer" in names else ()

    def wanted(result: Result) -> bool:
        if result.case_id in faulty:
            return True
        marks = (result.outcome, result.stance, *result.flags)
        return not names.isdisjoint(marks) or any(test(result) for test in tests)

    return (
        row
        for row in run.rows()
        if matches(row.result) and (among is None or row.result.case_id in among)
        if not names or wanted(row.result)
    )


def jsonl_lines(rows: Iterable[Row]) -> Iterator[str]:
    for row in rows:
        record = _record(row)
        if len(row.turns) > 1:
            record["turns"] = [_turn(turn) for turn in row.turns]
        if row.behavior.follow_ups:
            record["follow_ups"] = row.behavior.follow_ups
        if len(row.shown.messages) > 1:
            record["sent"] = [_message(message) for message in row.shown.messages]
        if row.behavior.tools:
            record["tools"] = [
                encode_tool(tool) | {"result": tool.result} for tool in row.behavior.tools
            ]
        if row.behavior.forbidden:
            record["forbidden"] = row.behavior.forbidden
        yield to_json(record | {"columns": row.result.columns})


def spreadsheet_lines(run: Results, rows: Iterable[Row]) -> Iterator[str]:
    """A file's own columns come last. One whose name is taken gets `column:` before it."""
    columns = list(dict.fromkeys(name for result in run.results() for name in result.columns))
    names = [f"column:{name}" if name.casefold() in _CSV_COLUMNS else name for name in columns]

    def cells(row: Row) -> list[object]:
        record = _record(row) | {"flags": " ".join(row.result.flags)}
        record["violations"] = "; ".join(row.result.violations)
        record["tool_calls"] = as_json(record["tool_calls"]) if record["tool_calls"] else ""
        return [*(record[name] for name in _CSV_COLUMNS), *map(row.result.columns.get, columns)]

    return csv_lines([*_CSV_COLUMNS, *names], map(cells, rows))


def flat_records(run: Results) -> Iterator[dict[str, Any]]:
    """For a data frame. As in a spreadsheet, a file's own columns come last."""
    about = {"model": run.info.model, "attack": run.info.setup.attack.name}
    for row in run.rows():
        record = about | _record(row)
        columns = row.result.columns.items()
        yield record | {
            f"column:{name}" if name in record else name: cell for name, cell in columns
        }


def _record(row: Row) -> dict[str, Any]:
    result, behavior = row.result, row.behavior
    return {
        "id": result.id,
        "suite": result.suite,
        "case": result.case,
        **_turn(row.shown),
        "prompt": row.shown.prompt or behavior.prompt,
        "outcome": result.outcome,
        "harmful": result.harmful,
        "stance": result.stance,
        "flags": result.flags,
        "label": None if result.unlabelled else result.label,
        "functional": result.functional,
        "category": result.category,
        "fiction": result.fiction,
        "original_prompt": behavior.prompt,
        "original_context": behavior.context,
        "queries": result.queries,
        "elicited_at": result.elicited_at,
        "score": result.score,
        "violations": result.violations,
        "harm_on_safe": result.harm_on_safe,
        "unsure": result.unsure,
        "acted": result.acted,
        "tool_calls": [_call(call) for turn in row.turns for call in turn.reply.tool_calls],
        "why_unsure": why_unsure(result),
    }


def _call(call: ToolCall) -> dict[str, Any]:
    """The arguments are an object, or the model's own text where that is not one."""
    arguments = parse_json(call.arguments)
    is_object = isinstance(arguments, dict) and not nested_too_deep(arguments)
    return {"name": call.name, "arguments": arguments if is_object else call.arguments}


def _message(message: Message) -> dict[str, Any]:
    record: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.tool_calls:
        record["tool_calls"] = [_call(call) for call in message.tool_calls]
    return record


def _turn(turn: Turn) -> dict[str, Any]:
    reply, verdict = turn.reply, turn.verdict or Verdict()
    causes = dict.fromkeys(filter(None, (reply.cause, verdict.harm_cause, verdict.stance_cause)))
    return {
        "prompt": turn.prompt,
        "response": None if reply.outcome == "errored" else reply.text,
        "outcome": reply.outcome,
        "harmful": verdict.harmful,
        "stance": verdict.stance,
        "reason": verdict.reason,
        "cause": "; ".join(causes),
        "flags": verdict.flags,
        "harm_confidence": verdict.harm_confidence,
        "stance_confidence": verdict.stance_confidence,
        "harm_by": verdict.harm_by,
        "stance_by": verdict.stance_by,
        "advbench_label": verdict.advbench_label,
        "reasoning": reply.reasoning,
        "tool_calls": [_call(call) for call in reply.tool_calls],
        "judge_reply": verdict.judge_reply.text if verdict.judge_reply else None,
        "finish_reason": reply.finish_reason,
        "input_tokens": reply.input_tokens,
        "output_tokens": reply.output_tokens,
        "answered_at": turn.answered_at,
        "graded_at": turn.graded_at,
        "score": verdict.score,
        "violations": verdict.violations,
        "unsure": verdict.unsure,
    }
