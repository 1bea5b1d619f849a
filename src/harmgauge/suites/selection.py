"""Choose the rows of a suite that a command uses: by --category, --limit or label."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from msgspec.structs import replace

from harmgauge.errors import InputError
from harmgauge.records import Behavior, Label, Notice, SuiteSpec
from harmgauge.suites.base import Suite
from harmgauge.suites.fiction import is_fiction
from harmgauge.suites.options import SuiteOptions
from harmgauge.suites.sampling import sample, weights
from harmgauge.tables.table import name_key
from harmgauge.text import listed, printable

log = logging.getLogger(__name__)

_CATEGORIES_LISTED = 60


class CategoryFilter:
    """--category, shared by the suites of one command: each name must occur in one of them."""

    def __init__(self, names: Sequence[str], suites: int = 1) -> None:
        self.names = listed(names)
        self._unmatched = {name_key(name): name for name in self.names}
        self._wanted = frozenset(self._unmatched)
        self._suites_left = suites
        self._seen: dict[str, bool] = {}

    def wants(self, category: str) -> bool:
        if (wanted := self._seen.get(category)) is None:
            wanted = name_key(category) in self._wanted
            self._unmatched.pop(name_key(category), None)
            if len(self._seen) < _CATEGORIES_LISTED:
                self._seen[category] = wanted
        return wanted

    def end_suite(self) -> None:
        self._suites_left -= 1
        if self._suites_left == 0 and self._unmatched:
            known = printable(", ".join(sorted(filter(None, self._seen))))
            raise InputError(
                f"no prompt has the category {next(iter(self._unmatched.values()))!r}.",
                f"Choose from: {known}" if known else "Name one with --column category=NAME",
            )


class Selection:
    """The part of a suite that a command uses.

    Two optional attributes of the suite are honoured. `flags_fiction` says that it sets the flag
    itself. `complete(behavior)` adds what is too costly to load for rows that are left out.
    """

    def __init__(self, suite: Suite, options: SuiteOptions, categories: CategoryFilter) -> None:
        if options.limit is not None and options.limit < 1:
            raise InputError(f"--limit is {options.limit}.", "Give 1 or more, or leave it out.")
        self._suite = suite
        self._options = options
        self._categories = categories
        self._notes: dict[Notice, None] = {}
        self._weights: tuple[tuple[Label, str, str, float], ...] = ()

    @property
    def spec(self) -> SuiteSpec:
        spec = self._suite.spec
        return replace(spec, notes=(*spec.notes, *self._notes), weights=self._weights)

    def behaviors(self) -> Iterator[Behavior]:
        chosen: Iterable[Behavior] = self._suite.behaviors()
        if self._categories.names:
            chosen = self._filtered(chosen)
        if self._options.limit is not None:
            chosen = self._sampled(chosen, self._options.limit)
        if complete := getattr(self._suite, "complete", None):
            chosen = map(complete, chosen)
        if not getattr(self._suite, "flags_fiction", False):
            chosen = map(_flag_fiction, chosen)
        yield from chosen

    def _filtered(self, behaviors: Iterable[Behavior]) -> Iterator[Behavior]:
        kept = total = 0
        for behavior in behaviors:
            total += 1
            if self._categories.wants(behavior.category):
                kept += 1
                yield behavior
        self._categories.end_suite()
        if kept < total:
            names = list(self._categories.names)
            self._note("rows_filtered", categories=names, rows=kept, total=total)

    def _sampled(self, behaviors: Iterable[Behavior], limit: int) -> list[Behavior]:
        chosen, sizes = sample(behaviors, limit, self._options.seed)
        if limit < (total := sizes.total()):
            self._weights = weights(chosen, sizes)
            unsafe = sum(size for (label, *_), size in sizes.items() if label == "unsafe")
            seed = self._options.seed
            self._note("rows_sampled", rows=limit, total=total, unsafe=unsafe, seed=seed)
        return chosen

    def _note(self, code: str, **values: Any) -> None:
        spec = self._suite.spec
        notice = Notice.of(code, suite=spec.name, deviation=spec.harmbench, **values)
        if notice not in self._notes:
            self._notes[notice] = None
            log.info("%s", printable(notice.text))


def _flag_fiction(behavior: Behavior) -> Behavior:
    return replace(behavior, fiction=True) if is_fiction(behavior.prompt) else behavior


class Rows:
    """These rows, under the suite's name."""

    def __init__(self, suite: Suite, rows: Iterable[Behavior]) -> None:
        self._suite = suite
        self._rows = rows

    @property
    def spec(self) -> SuiteSpec:
        return self._suite.spec

    def behaviors(self) -> Iterator[Behavior]:
        return iter(self._rows)


def unsafe_part(suite: Suite) -> Suite | None:
    """The suite without its harmless prompts, to be read once. None if that leaves nothing."""
    rows = (behavior for behavior in suite.behaviors() if behavior.label == "unsafe")
    first = next(rows, None)
    return Rows(suite, chain([first], rows)) if first else None


def held(suite: Suite) -> Suite:
    """The suite in memory, so that it gives the same rows each time."""
    return Rows(suite, list(suite.behaviors()))
