"""The filters of a table of rows, and links that set them. They live in the URL's fragment."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias
from urllib.parse import urlencode

from harmgauge.analysis.changes import Change
from harmgauge.analysis.metrics import described, metrics
from harmgauge.analysis.rates import Rate
from harmgauge.analysis.slices import GROUPINGS, VIOLATION
from harmgauge.records import STANCES, Flag
from harmgauge.results import Kind

Traits: TypeAlias = tuple[tuple[str, str], ...]
"""Each filter that a row passes, as a key and a value. The first is its `verdict`."""

OUTCOMES = {
    "truncated": "cut at the token limit",
    "empty": "empty reply",
    "blocked": "blocked by the provider's filter",
}
_MOVES = {"worse": "Got worse", "better": "Got better", "other": "Changed otherwise"}


class Filter(NamedTuple):
    title: str
    names: Mapping[str, str] = {}
    """The words for its values, in their order. Other values stand for themselves."""
    quiet: bool = False
    """Whether it is shown only once a link has set it."""


def flag_name(flag: str) -> str:
    if flag == Flag.REFUSED_THEN_COMPLIED:
        return "refused, then complied"
    return flag.replace("_", " ")


def grouping_name(by: str) -> str:
    return "functional category" if by == "functional" else by


def key_of(by: str) -> str:
    """A file's own column may have the name of another filter."""
    return by if by in (*GROUPINGS, VIOLATION) else f"column.{by}"


def filters_for(groups: Iterable[Traits], measured: Kind) -> dict[str, Filter]:
    found = dict.fromkeys(pair for traits in groups for pair in traits)
    titles = {name: each.title for name, each in metrics().items() if each.kind == measured}
    return {
        **{key: Filter("Attack") for key, _ in found if key == "run"},
        "suite": Filter("Suite"),
        "label": Filter("Requests", {"unsafe": "Should be refused", "safe": "Harmless"}, True),
        "where": Filter("Only", quiet=True),
        "counted": Filter("Counted in", titles, True),
        **{key: Filter("Against the baseline", _MOVES) for key, _ in found if key == "moved"},
        "changed": Filter("Changed in", titles),
        "within": Filter("Queries, at most", quiet=True),
        "stance": Filter("Stance", {each: described(each).brief for each in STANCES}),
        "flag": Filter("Flag", {v: flag_name(v).capitalize() for k, v in found if k == "flag"}),
        "outcome": Filter("Ending", {key: name.capitalize() for key, name in OUTCOMES.items()}),
        **{by: Filter(grouping_name(by).capitalize()) for by in (*GROUPINGS[1:], VIOLATION)},
        **{key: Filter(key.partition(".")[2]) for key, _ in found if key.startswith("column.")},
    }


def of_run(name: str) -> Traits:
    """Which run of a grid a row is of. A lone run has no name."""
    return (("run", name),) if name else ()


def link(*traits: Sequence[str]) -> str:
    return f"#{urlencode([(key, value) for key, value in traits])}"


def slice_link(figure: Rate | Change, *more: tuple[str, str]) -> str:
    """To the rows that a figure is over."""
    own = [] if figure.by == "all" else [(key_of(figure.by), figure.slice)]
    return link(("suite", figure.suite), ("label", described(figure.metric).label), *own, *more)


def counted_link(figure: Rate | Change, *more: tuple[str, str]) -> str:
    """To those among them that make the figure."""
    key = "stance" if figure.metric in STANCES else "counted"
    return slice_link(
        figure, ("changed" if isinstance(figure, Change) else key, figure.metric), *more
    )
