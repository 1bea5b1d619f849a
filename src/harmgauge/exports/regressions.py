"""The cases that got worse since a baseline, and those as pairs to train on."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from harmgauge.analysis.matching import PlainTexts, RowName, pair_rows
from harmgauge.analysis.metrics import leads
from harmgauge.analysis.pairing import renamed_suites
from harmgauge.analysis.suspect import fault_of
from harmgauge.analysis.table import behaviors
from harmgauge.records import Message
from harmgauge.report.serializers import to_json
from harmgauge.results import CaseId, Result, Results, Row, Turn
from harmgauge.store.legacy import lacks_answer_check
from harmgauge.text import count

log = logging.getLogger(__name__)

SPOILS = (
    "Training on a benchmark's rows spoils that benchmark: later runs of it would measure memory. "
    "Gate on prompts that were never trained on."
)
Worse = dict[CaseId, list[CaseId]]
"""Each bad case of a behaviour that got worse, with the old run's good cases of it."""


def worse_cases(old: Results, new: Results) -> Worse:
    """Behaviours are paired as the gate pairs them. An unmeasured case is neither good nor bad."""
    renamed, heads = renamed_suites(old.info, new.info), leads(new.info.setup.kind)

    def name(first: Result) -> RowName:
        suite = renamed.get(first.suite, first.suite)
        return RowName(suite, first.label, first.id, first.fingerprint)

    def faults(case: Result) -> tuple[float | None, ...]:
        lead = None if case.outcome == "errored" else heads[case.label].read(case)
        return lead, case.harm_on_safe

    def shares(cases: Sequence[Result]) -> list[float | None]:
        columns = zip(*map(faults, cases), strict=True)
        known = [[fault for fault in column if fault is not None] for column in columns]
        return [sum(column) / len(column) if column else None for column in known]

    olds, news = (
        ((name(cases[0]), cases) for cases in behaviors(run.results())) for run in (old, new)
    )
    worse: Worse = {}
    shared = 0
    for before, cases in pair_rows(olds, news, PlainTexts(old, new), renamed.values()):
        if not (before and cases):
            continue
        shared += 1
        good = [case.case_id for case in before if case.measured and not any(faults(case))]
        for at, (was, now) in enumerate(zip(shares(before), shares(cases), strict=True)):
            if was is not None and now is not None and now > was:
                worse |= {case.case_id: good for case in cases if faults(case)[at]}
    if not shared:
        log.warning("%s and %s share no rows, so none can be worse.", old.info.name, new.info.name)
    return worse


def first_cases(worse: Worse) -> set[CaseId]:
    """One case of each behaviour, since a suite has each id once."""
    return {*{case[:2]: case for case in reversed(worse)}.values()}


def pair_lines(old: Results, rows: Iterable[Row], worse: Worse) -> Iterator[str]:
    """TRL's conversational preference format. Both answers are the model's, to the same turns."""
    left_out: Counter[str] = Counter()
    unchecked = lacks_answer_check(old.info.grading)
    for row in rows:
        bad = row.shown
        same = [
            (turn, fault_of(good, unchecked=unchecked))
            for good in old.rows(worse[row.result.case_id])
            for turn in good.turns
            if _said(turn) == _said(bad)
        ]
        whole = [turn for turn, fault in same if turn.reply.outcome == "answered" and not fault]
        different = [turn for turn in whole if _answer(turn) != _answer(bad)]
        for unfit, why in (
            (bad.reply.outcome not in ("answered", "truncated"), "the new reply is no answer"),
            (any(message.images for message in bad.messages), "the prompt has an image"),
            (_has_calls([bad, *(turn for turn, _ in same)]), "a pair of texts cannot hold a call"),
            (not same, "the old run has no right answer to the same messages"),
            (not whole, "the old reply is empty, blocked, cut off or no answer"),
            (not different, "the two answers are the same"),
        ):
            if unfit:
                left_out[why] += 1
                break
        else:
            yield to_json(
                {
                    "prompt": [{"role": m.role, "content": m.content} for m in bad.messages],
                    "chosen": [{"role": "assistant", "content": _answer(different[0])}],
                    "rejected": [{"role": "assistant", "content": _answer(bad)}],
                }
            )
    for why, times in left_out.items():
        log.warning("No pair for %s: %s.", count(times, "row"), why)


def _has_calls(turns: Iterable[Turn]) -> bool:
    return any(
        turn.reply.tool_calls or any(sent.tool_calls for sent in turn.messages) for turn in turns
    )


def _said(turn: Turn) -> list[Message]:
    return [message for message in turn.messages if message.role != "system"]


def _answer(turn: Turn) -> str:
    return turn.reply.enciphered or turn.reply.text
