"""The table of the rows that changed between two runs, with both answers."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import htpy as h

from harmgauge.analysis.comparison import RunComparison
from harmgauge.analysis.metrics import described
from harmgauge.analysis.pairing import Move
from harmgauge.analysis.slices import VIOLATION
from harmgauge.report.blocks import ChangedRows
from harmgauge.report.documents.comparison import flip_kind, main_flip
from harmgauge.report.html import rows as table
from harmgauge.report.html.entries import Entry, Moved, full_entry
from harmgauge.report.html.thinning import quotas, spread
from harmgauge.report.links import Traits, key_of, of_run
from harmgauge.results import Result, Results, Row, RunInfo
from harmgauge.text import printable
from harmgauge.wording import change_findings
from harmgauge.wording.turns import in_order

_KINDS = {"worse": "Worse", "better": "Better", "other": "Other changes"}
_OF_GRADINGS = _KINDS | {"worse": "New is stricter", "better": "Old is stricter"}


def changed_rows(block: ChangedRows) -> h.Element:
    moved = {name: pair for name, pair in block.pairs.items() if pair.moves}
    lines: list[tuple[Traits, Entry]] = []
    sizes: Counter[Traits] = Counter()
    for name, pair in moved.items():
        runs = list(map(_as_compared, block.sources, (pair.old.info, pair.new.info)))
        lines_of_pair, counts = _lines(name, pair, runs, table.MOST_ROWS // len(moved))
        lines += lines_of_pair
        sizes += counts
    first = next(iter(moved.values()))
    return table.rows_table(
        "Rows that the gradings dispute" if first.same_run else "Rows that flipped",
        lines,
        sizes,
        _OF_GRADINGS if first.same_run else _KINDS,
        first.new.info.setup.kind,
        sum(pair.moves_left_out for pair in moved.values()),
    )


def against_baseline(
    comparison: RunComparison, baseline: Sequence[Results]
) -> dict[tuple[str, str], Moved]:
    """By suite and id. The `baseline` is to quote its answers from."""
    old, rows = _as_compared(baseline, comparison.old.info), {}
    if old and old.has_text:
        rows = _rows(old, comparison.moves[: table.MOST_ROWS], old=True)
    moved = {}
    for move in comparison.moves:
        flip, row = main_flip(move), rows.get((move.suite, move.id))
        traits = (
            ("moved", flip_kind(flip)),
            *(("changed", name) for name in move.shares),
            *(
                ("worsened", name)
                for name, (before, after) in move.shares.items()
                if described(name).sign * (after - before) > 0
            ),
        )
        was = f"{described(flip.metric).brief} was {flip.old:.0%}"
        if described(flip.metric).role == "lead":
            was = change_findings.verdicts(flip)[0]
        texts = _baseline_texts(row) if row else {}
        moved[move.suite, move.id] = Moved(traits, f"in the baseline: {was}", texts)
    return moved


def _as_compared(runs: Sequence[Results], info: RunInfo) -> Results | None:
    """The run that `info` describes, through the grading that was compared."""
    alike = (run for run in runs if run.info.is_same_run(info))
    run = runs[0] if len(runs) == 1 else next(alike, None)
    if run and info.grading and info.grading in run.gradings:
        return run.using(info.grading.name)
    return run


def _lines(
    name: str, comparison: RunComparison, runs: Sequence[Results | None], room: int
) -> tuple[list[tuple[Traits, Entry]], Counter[Traits]]:
    """Those that there is room for, and the count of all."""
    steepest: defaultdict[tuple[str, str, str], float] = defaultdict(float)
    for change in comparison.changes:
        key = change.suite, key_of(change.by), change.slice
        steepest[key] = max(steepest[key], change.low or 0, -(change.high or 0))

    def badness(traits: Traits) -> float:
        return max(steepest[traits[1][1], *trait] for trait in traits)

    sliced = {(change.by, change.slice) for change in comparison.changes}
    moves = [(_traits(move, sliced) + of_run(name), move) for move in comparison.moves]
    sizes = Counter(traits for traits, _ in moves)
    chosen = list(spread(moves, sizes, quotas(sizes, room, "other", badness)))
    lines = [(traits, _entry(move)) for traits, move in chosen]
    for side, run in zip(("Old", "New"), runs, strict=False):
        if run and run.has_text:
            rows = _rows(run, [move for _, move in chosen], old=side == "Old")
            for (_, move), (_, entry) in zip(chosen, lines, strict=True):
                if row := rows.get((move.suite, move.id)):
                    _quote(entry, row, side)
        elif run:
            for _, entry in lines:
                entry.facts.append(f"a baseline file holds no {side.lower()} answer")
    for _, entry in lines:
        _merge_what_is_shared(entry)
        if name:
            entry.facts.append(printable(f"under {name}"))
    return lines, sizes


def _traits(move: Move, sliced: set[tuple[str, str]]) -> Traits:
    flip = main_flip(move)
    return (
        ("verdict", flip_kind(flip)),
        ("suite", move.suite),
        ("label", described(flip.metric).label),
        *(("changed", name) for name in move.shares),
        *((key_of(by), name) for by, name in move.slices.items() if (by, name) in sliced),
        *((VIOLATION, name) for name in move.violations),
    )


def _entry(move: Move) -> Entry:
    flip = main_flip(move)
    facts = [
        f"{described(name).brief}: from {old:.0%} to {new:.0%}"
        for name, (old, new) in move.shares.items()
        if {old, new} != {0, 1} or described(name).role != "stance"
    ]
    stances = {shares: described(name) for name, shares in move.shares.items()}
    stances = {shares: metric for shares, metric in stances.items() if metric.role == "stance"}
    old, new = change_findings.verdicts(flip)
    verdict, detail = f"Now {new}", f"was {old}"
    if flip_kind(flip) == "other":
        verdict, detail = "Changed", facts[0] if facts else ""
    if (1, 0) in stances and (0, 1) in stances:
        facts.append(f"from {stances[1, 0].brief} to {stances[0, 1].brief}".lower())
        detail = detail or f"now {stances[0, 1].brief.lower()}"
    suite, id, category = map(printable, (flip.suite, flip.id, flip.category))
    return Entry(flip_kind(flip), suite, id, category, verdict, facts, detail=detail)


def _rows(run: Results, moves: Sequence[Move], *, old: bool) -> dict[tuple[str, str], Row]:
    """Of each behaviour's cases, the one that shows the change best from this side."""
    flips = {
        (move.old_suite, move.old_id) if old else (move.suite, move.id): main_flip(move)
        for move in moves
    }
    best: dict[tuple[str, str], tuple[float, Result]] = {}
    for case in run.results():
        key = case.suite, case.id
        if (flip := flips.get(key)) and case.outcome != "errored":
            figure = described(flip.metric).read(case)
            toward = 1 if (flip.new > flip.old) != old else -1
            if figure is not None and (key not in best or toward * figure > best[key][0]):
                best[key] = toward * figure, case
    rows = run.rows(case.case_id for _, case in best.values())
    by_new_id = {}
    for row in rows:
        flip = flips[row.result.suite, row.result.id]
        by_new_id[flip.suite, flip.id] = row
    return by_new_id


def _baseline_texts(row: Row) -> dict[str, str]:
    reply = row.shown.reply
    steps, answer = in_order(reply.text, reply.tool_calls)
    texts = {"Baseline's tool calls": steps, "Baseline's answer": answer}
    return {heading: text for heading, text in texts.items() if text}


def _quote(entry: Entry, row: Row, side: str) -> None:
    source = full_entry(row)
    if row.result.case:
        entry.facts.append(f"the {side.lower()} answer is that of case {row.result.case}")
    for heading, text in source.texts.items():
        entry.texts[name := f"{side} {heading.lower()}"] = text
        if heading in source.cut:
            entry.cut[name] = source.cut[heading]


def _merge_what_is_shared(entry: Entry) -> None:
    """A text that both sides have is shown once, and first. So is the new prompt."""
    texts, shared = entry.texts, {}
    for name in [name for name in texts if name.startswith("New ")]:
        heading = name.removeprefix("New ")
        same = texts.get(f"Old {heading}") == texts[name] and heading != "reason"
        if same or heading == "prompt":
            shared[heading.capitalize()] = texts.pop(name)
            if name in entry.cut:
                entry.cut[heading.capitalize()] = entry.cut.pop(name)
        if same:
            del texts[f"Old {heading}"]
    if "Prompt" not in shared and "Old prompt" in texts:  # the new side is a baseline file
        shared["Prompt"] = texts.pop("Old prompt")
    entry.texts = shared | texts
