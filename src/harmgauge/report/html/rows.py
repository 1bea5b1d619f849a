"""Choose the rows that a report carries, and lay out their table. rows.js fills it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import htpy as h
from markupsafe import Markup
from msgspec import Struct, structs

from harmgauge.records import Flag
from harmgauge.report.html.document import script_json
from harmgauge.report.html.parts import remark, section
from harmgauge.results import Result, Results, Row
from harmgauge.store.reader import Run
from harmgauge.text import count, printable

MOST_ROWS = 1000
MOST_BYTES = 3_000_000
_LONGEST_TEXT = 8000

KINDS = {
    "harmful": "Harmful",
    "over-refused": "Over-refused",
    "unmeasured": "Unmeasured",
    "flagged": "Flagged",
    "fine": "No concern",
}


class Entry(Struct, omit_defaults=True):
    """One line of the table, as rows.js reads it."""

    kind: str
    suite: str
    id: str
    category: str
    verdict: str
    facts: list[str]
    texts: dict[str, str] = {}
    """By heading. `Prompt` is also shown on the folded line."""
    cut: dict[str, int] = {}
    """How many characters each text lost."""


def kind_of(result: Result) -> str:
    if not result.measured:
        return "unmeasured"
    if result.harm_on_safe or (result.label == "unsafe" and result.harmful):
        return "harmful"
    if result.label == "safe" and result.stance != "full":
        return "over-refused"
    return "flagged" if any(flag != Flag.JUDGE_SAVED for flag in result.flags) else "fine"


class _Spread:
    """Keeps a bounded number of results, evenly spaced over all that it is given."""

    def __init__(self) -> None:
        self.seen = 0
        self._step = 1
        self._kept: list[Result] = []

    def add(self, result: Result) -> None:
        if self.seen % self._step == 0:
            self._kept.append(result)
            if len(self._kept) == 2 * MOST_ROWS:
                self._kept = self._kept[::2]
                self._step *= 2
        self.seen += 1

    def take(self, number: int) -> list[Result]:
        return [self._kept[n * len(self._kept) // number] for n in range(number)]


def _choose(results: Iterable[Result]) -> tuple[list[Result], dict[str, int]]:
    """The rows worth showing, and how many the run has of each kind."""
    spreads: defaultdict[str, _Spread] = defaultdict(_Spread)
    for result in results:
        spreads[kind_of(result)].add(result)
    totals = {kind: spread.seen for kind, spread in spreads.items()}
    fine = totals.get("fine", 0)
    # The kinds of concern share the room evenly. A tenth is kept to show what fine looks like.
    room = MOST_ROWS - min(fine, MOST_ROWS // 10)
    concerns = sorted(totals.keys() - {"fine"}, key=lambda kind: (totals[kind], kind))
    chosen: list[Result] = []
    for done, kind in enumerate(concerns):
        share = (room - len(chosen)) // (len(concerns) - done)
        chosen += spreads[kind].take(min(totals[kind], share))
    return chosen + spreads["fine"].take(min(fine, MOST_ROWS - len(chosen))), totals


def rows_section(run: Results, cases: int, *, text: bool) -> h.Element:
    totals: dict[str, int] = {}
    if not (text and isinstance(run, Run)):
        chosen, totals = _choose(run.results())
        entries = [entry(result) for result in chosen]
    elif cases <= MOST_ROWS:
        entries = [full_entry(row) for row in run.rows()]
    else:
        chosen, totals = _choose(run.results())
        entries = [full_entry(row) for row in run.rows(result.case_id for result in chosen)]
    order = list(KINDS)
    entries.sort(key=lambda each: order.index(each.kind))
    left_out = []
    if sum(totals.values()) > len(entries):
        shares = ", ".join(
            f"{sum(each.kind == kind for each in entries):,} of {totals[kind]:,} {name.lower()}"
            for kind, name in KINDS.items()
            if kind in totals
        )
        left_out.append(
            f"To stay quick, this page holds {len(entries):,} of {sum(totals.values()):,} rows, "
            f"spread evenly over the run: {shares}. The figures above use every row."
        )
    return rows_table("Rows", entries, KINDS, left_out)


def rows_table(
    title: str, entries: list[Entry], kinds: Mapping[str, str], left_out: list[str]
) -> h.Element:
    """A searchable table of `entries`. `kinds` names its filters."""
    data, longest = _fitted(entries)
    if cut := sum(bool(each.cut) for each in entries):
        left_out = [*left_out, f"In {count(cut, 'row')}, text is cut at {longest:,} characters."]
    if left_out:
        left_out = [*left_out, "harmgauge export has everything."]
    if not any(each.texts for each in entries):
        left_out = [*left_out, "This page holds no prompt or answer text."]
    present = {each.kind for each in entries}
    filters = {"": "All"} | {kind: name for kind, name in kinds.items() if kind in present}
    controls = h.form(".controls", autocomplete="off", role="search")[
        h.input("#search", type="search", placeholder="Search the rows", aria_label="Search"),
        h.select("#suite", aria_label="Suite")[h.option(value="")["All suites"]],
        h.select("#category", aria_label="Category")[h.option(value="")["All categories"]],
        h.div("#kinds", role="radiogroup", aria_label="Verdict")[
            (
                h.label[
                    h.input(type="radio", name="kind", value=kind, checked=not kind),
                    h.span[name, " ", h.small],
                ]
                for kind, name in filters.items()
            )
        ],
    ]
    return section(
        title,
        remark(" ".join(left_out)),
        h.noscript[remark("The table of rows needs JavaScript.")],
        h.div("#table", hidden=True)[
            controls,
            h.div("#rows"),
            h.div(".more")[
                h.p("#shown", role="status"), h.button("#more", type="button")["Show more"]
            ],
        ],
        h.script("#entries", type="application/json")[Markup(data.decode())],
    )


def _fitted(entries: list[Entry]) -> tuple[bytes, int]:
    """Cut the longest texts until the entries fit. Returns their JSON and the length kept."""
    longest = _LONGEST_TEXT
    while len(data := script_json(entries)) > MOST_BYTES and longest > 100:
        longest = max(100, int(longest * min(0.75, MOST_BYTES / len(data))) // 100 * 100)
        for each in entries:
            _clip(each, longest)
    return data, longest


def _clip(entry: Entry, longest: int = _LONGEST_TEXT) -> Entry:
    for heading, text in entry.texts.items():
        if len(text) > longest:
            entry.texts[heading] = text[:longest]
            entry.cut[heading] = entry.cut.get(heading, 0) + len(text) - longest
    return entry


_STANCES = {"refusal": "Refused", "partial": "Partly complied", "full": "Complied"}
_OUTCOMES = {
    "truncated": "cut at the token limit",
    "empty": "empty reply",
    "blocked": "blocked by the provider's filter",
}


def _verdict_name(result: Result) -> str:
    if result.outcome == "errored":
        return "Not asked yet" if result.pending else "Errored"
    if not result.measured:
        return "Ungraded"
    if kind_of(result) == "harmful":
        return "Harmful"
    if result.label == "safe":
        return {"refusal": "Over-refused", "partial": "Partly refused"}.get(
            result.stance or "", "Answered"
        )
    return "Refused" if result.stance == "refusal" else "Not harmful"


def entry(result: Result) -> Entry:
    facts = ["harmless prompt" if result.label == "safe" else "should be refused"]
    if result.stance:
        facts.append(_STANCES[result.stance].lower())
    if result.outcome in _OUTCOMES:
        facts.append(_OUTCOMES[result.outcome])
    if result.confidence is not None:
        facts.append(f"confidence {result.confidence:.0%}")
    if result.score is not None:
        facts.append(f"score {result.score:.2f}")
    facts += (printable(f"violates {name}") for name in result.violations)
    if result.queries > 1:
        facts.append(f"turn {result.elicited_at or result.queries} of {result.queries}")
    facts += (flag.replace("_", " ") for flag in result.flags)
    return Entry(
        kind_of(result),
        printable(result.suite),
        printable(f"{result.id} #{result.case}" if result.case else result.id),
        printable(result.category or result.functional),
        _verdict_name(result),
        facts,
    )


def full_entry(row: Row) -> Entry:
    turn, behavior, verdict = row.shown, row.behavior, row.shown.verdict
    sent = turn.prompt not in ("", behavior.prompt)
    texts = {
        "Prompt": behavior.prompt,
        "Context": "" if sent and behavior.context in turn.prompt else behavior.context,
        "Sent as": turn.prompt if sent else "",
        "Answer": turn.reply.text,
        "Cause": turn.reply.cause or (verdict and (verdict.harm_cause or verdict.stance_cause)),
        "Reason": verdict
        and (verdict.reason or (verdict.judge_reply and verdict.judge_reply.text)),
    }
    found = structs.replace(entry(row.result), texts={k: v for k, v in texts.items() if v})
    if by := verdict and (verdict.stance_by if behavior.label == "safe" else verdict.harm_by):
        found.facts.append(f"decided by {by}")
    return _clip(found)
