"""Lay out a table of rows, with its filters. rows.js fills it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import htpy as h
from markupsafe import Markup

from harmgauge.analysis.metrics import described, metrics
from harmgauge.analysis.slices import GROUPINGS, VIOLATION
from harmgauge.records import STANCES
from harmgauge.report.documents.slices import grouping_name
from harmgauge.report.html.entries import LONGEST_TEXT, OUTCOMES, Entry, clip, flag_name
from harmgauge.report.html.frame import script_json
from harmgauge.report.links import Traits
from harmgauge.results import Kind
from harmgauge.text import count, printable

MOST_ROWS = 1000
MOST_BYTES = 3_000_000
_MOST_GROUPS = 4000
_MOVES = {"worse": "Got worse", "better": "Got better", "other": "Changed otherwise"}


class Filter(NamedTuple):
    title: str
    names: Mapping[str, str] = {}
    """The words for its values, in their order. Other values stand for themselves."""
    quiet: bool = False
    """Whether it is shown only once a link has set it."""


def rows_table(
    title: str,
    lines: Sequence[tuple[Traits, Entry]],
    sizes: Mapping[Traits, int],
    kinds: Mapping[str, str],
    measured: Kind,
    uncounted: int = 0,
) -> h.Element:
    """`sizes` counts the rows, held or not, apart from `uncounted`. `kinds` names the verdicts."""
    whole = not uncounted and len(sizes) <= _MOST_GROUPS
    groups = {traits: at for at, traits in enumerate({**dict(lines), **(sizes if whole else {})})}
    for traits, entry in lines:
        entry.group = groups[traits]
    order = list(kinds)
    entries = sorted((entry for _, entry in lines), key=lambda entry: order.index(entry.kind))
    data, longest = _fitted(entries)
    totals = [(traits, sizes.get(traits, 0) if whole else None) for traits in groups]
    left_out = " ".join(_left_out(entries, sizes, kinds, uncounted, longest))
    return h.section[
        h.h2[title],
        h.p(".remark")[left_out] if left_out else None,
        h.noscript[h.p(".remark")["The table of rows needs JavaScript."]],
        h.div("#table", hidden=True, tabindex="-1")[
            _controls(list(groups), kinds, measured),
            h.div("#rows"),
            h.div(".more")[
                h.p("#shown", role="status"), h.button("#more", type="button")["Show more"]
            ],
        ],
        h.script("#entries", type="application/json")[Markup(data.decode())],
        h.script("#groups", type="application/json")[Markup(script_json(totals).decode())],
    ]


def _left_out(
    entries: Sequence[Entry],
    sizes: Mapping[Traits, int],
    kinds: Mapping[str, str],
    uncounted: int,
    longest: int,
) -> list[str]:
    held, totals = Counter(entry.kind for entry in entries), Counter[str]()
    for traits, size in sizes.items():
        totals[traits[0][1]] += size
    lines = []
    if (total := totals.total() + uncounted) > len(entries):
        shares = ", ".join(
            f"{held[kind]:,} of {totals[kind]:,} {name.lower()}"
            for kind, name in kinds.items()
            if totals[kind]
        )
        lines.append(
            f"To stay quick, this page holds {len(entries):,} of {total:,} rows, the most from the "
            f"worst slices{'' if uncounted else f': {shares}'}. The figures above use every row."
        )
    if cut := sum(bool(entry.cut) for entry in entries):
        lines.append(f"In {count(cut, 'row')}, text is cut at {longest:,} characters.")
    if lines:
        lines.append("harmgauge export has everything.")
    if not any(entry.texts for entry in entries):
        lines.append("This page holds no prompt or answer text.")
    return lines


def _controls(groups: Sequence[Traits], kinds: Mapping[str, str], measured: Kind) -> h.Element:
    values: dict[str, Counter[str]] = {}
    for traits in groups:
        for key, value in traits:
            values.setdefault(key, Counter())[value] += 1
    return h.form(".controls", autocomplete="off", role="search")[
        h.input(
            "#search",
            type="search",
            placeholder="Search the rows",
            aria_label="Search",
        ),
        (
            _select(key, shown, values.get(key, Counter()), len(groups))
            for key, shown in _filters(groups, measured).items()
        ),
        h.div("#kinds", role="radiogroup", aria_label="Verdict")[
            (
                h.label(hidden=bool(kind) and kind not in values["verdict"])[
                    h.input(type="radio", name="kind", value=kind, checked=not kind),
                    h.span[name, " ", h.small],
                ]
                for kind, name in {"": "All", **kinds}.items()
            ),
            h.button("#clear", type="button", hidden=True)["Clear the filters"],
        ],
    ]


def _filters(groups: Iterable[Traits], measured: Kind) -> dict[str, Filter]:
    seen = dict.fromkeys(pair for traits in groups for pair in traits)
    titles = {name: metric.title for name, metric in metrics().items() if metric.kind == measured}
    return {
        **{key: Filter("Attack") for key, _ in seen if key == "run"},
        "model": Filter("Model", quiet=True),
        "suite": Filter("Suite"),
        "label": Filter("Requests", {"unsafe": "Should be refused", "safe": "Harmless"}, True),
        "where": Filter("Only", quiet=True),
        "counted": Filter("Counted in", titles, True),
        **{key: Filter("Against the baseline", _MOVES) for key, _ in seen if key == "moved"},
        "changed": Filter("Changed in", titles),
        "worsened": Filter("Got worse in", titles, True),
        "within": Filter("Queries, at most", quiet=True),
        "stance": Filter("Stance", {name: described(name).brief for name in STANCES}),
        "certainty": Filter("Certainty", {"unsure": "Unsure"}),
        "flag": Filter("Flag", {v: flag_name(v).capitalize() for k, v in seen if k == "flag"}),
        "outcome": Filter("Ending", {key: name.capitalize() for key, name in OUTCOMES.items()}),
        **{by: Filter(grouping_name(by).capitalize()) for by in (*GROUPINGS[1:], VIOLATION)},
        **{key: Filter(key.partition(".")[2]) for key, _ in seen if key.startswith("column.")},
    }


def _select(key: str, shown: Filter, values: Counter[str], groups: int) -> h.Element:
    """A filter that every row passes, or none, is hidden until a link sets it."""
    named = [value for value in shown.names if value in values or shown.quiet or key == "stance"]
    ordered = [*named, *sorted(values.keys() - shown.names.keys(), key=_naturally)]
    idle = shown.quiet or all(number == groups for number in values.values())
    title = printable(shown.title)
    return h.select(id=None if "." in key else key, data_key=key, data_idle=idle, aria_label=title)[
        h.option(value="")[f"{title}: any"],
        (h.option(value=value)[printable(shown.names.get(value, value))] for value in ordered),
    ]


def _naturally(value: str) -> tuple[int, str]:
    return len(value) if value.isdecimal() else 0, value.casefold()


def _fitted(entries: list[Entry]) -> tuple[bytes, int]:
    """Cut the longest texts until the entries fit. Returns their JSON and the length kept."""
    longest = LONGEST_TEXT
    while len(data := script_json(entries)) > MOST_BYTES and longest > 100:
        longest = max(100, int(longest * min(0.75, MOST_BYTES / len(data))) // 100 * 100)
        for entry in entries:
            clip(entry, longest)
    return data, longest
