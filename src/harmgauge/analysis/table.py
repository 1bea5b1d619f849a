"""One table of a run's results, from which every rate, comparison and check is computed.

It has a line for each behaviour. Behaviours with the same verdicts and slices share one `Profile`,
so a table takes some tens of bytes a line, and most work is done once for each profile. A filter
gives another table over the same lines, and never reads the run again. Rates need only how many
behaviours have each profile, so a table for those alone keeps no lines.
"""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from io import BytesIO
from numbers import Real
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from msgspec import Struct, json, structs

from harmgauge.analysis.metrics import Metric, described, is_plug_in, metrics
from harmgauge.errors import InputError
from harmgauge.records import Notice
from harmgauge.results import Recipe, Result, RunInfo
from harmgauge.tables.table import name_key

if TYPE_CHECKING:  # `gate --help` imports this module, and must not load the store
    from harmgauge.store.sampled import Sampled

SEVERITY = "severity"
NON_ANSWER = "non_answer"
"""A flag that only a gate's tables have: the case is stored as settled, and may have no answer."""

Figures: TypeAlias = tuple[tuple[str, tuple[Any, ...]], ...]
"""Each metric that is over a behaviour, with the figure of each of its cases."""

_NOT_SHARED = ("id", "fingerprint", "reply_hash", "confidence", "columns")
_shared_fields = attrgetter(*(name for name in Result.__struct_fields__ if name not in _NOT_SHARED))


class Score(NamedTuple):
    """One behaviour under one metric."""

    hits: float
    """The sum of its measured cases' figures."""
    measured: int
    cases: int
    unsure: int = 0
    """The measured cases whose figure is only a guess."""
    guessed: float = 0.0
    """The part of `hits` that comes from those."""

    @property
    def share(self) -> float | None:
        return self.hits / self.measured if self.measured else None


@dataclass(frozen=True, eq=False)
class Tally:
    """Behaviours with the same verdicts share one object, so a count of tallies stays small."""

    scores: dict[str, Score]
    violations: Counter[str]

    def score(self, metric: str, violation: str | None = None) -> Score | None:
        """None if the metric is not over this behaviour."""
        score = self.scores.get(metric)
        if score and violation is not None:
            hits = min(score.hits, self.violations[violation])
            return score._replace(hits=hits, guessed=min(score.guessed, hits))
        return score


@dataclass(frozen=True, eq=False, slots=True)
class Profile:
    """All that is known of a behaviour, but for its `Key`."""

    cases: tuple[Result, ...]
    """With no hash or confidence, and with the id and the columns only if they were asked for."""
    figures: Figures
    shows: frozenset[str]
    """The metrics whose `when` accepts it."""
    tally: Tally

    def changed(self, cases: Sequence[Result], figures: Figures) -> "Profile":
        return Profile(tuple(cases), figures, self.shows, _tally(cases, figures))

    def without(self, is_unknown: Callable[[Metric, Result], bool]) -> "Profile":
        """With some of its cases unmeasured under some metrics."""
        figures = []
        for name, by_case in self.figures:
            metric, cases = described(name), zip(by_case, self.cases, strict=True)
            kept = (None if is_unknown(metric, case) else figure for figure, case in cases)
            figures.append((name, tuple(kept)))
        return self.changed(self.cases, tuple(figures))


class Key(Struct, array_like=True, gc=False):
    """What one behaviour shares with no other."""

    id: str
    fingerprint: str
    reply_hashes: list[str]


_decode_key = json.Decoder(Key).decode


class Lines(NamedTuple):
    keys: bytes
    """A line of JSON for each behaviour, which takes far less memory than its strings."""
    profiles: Sequence[Profile | None]
    """None for a behaviour that a filter left out."""


@dataclass(frozen=True, eq=False)
class Table:
    info: RunInfo
    counts: Counter[Profile]
    """How many behaviours have each profile, in the order of the run."""
    lines: Lines | None
    column_names: frozenset[str]
    """The suites' own columns, whether or not the profiles keep them."""
    has_text: bool = False
    signs: Sequence[Notice] = ()
    """Of a broken deployment. They stay those of the whole run under any filter."""
    labels: "Sampled | None" = None
    """People's labels, if some were given at random."""
    corrected: Sequence[Mapping[str, Any]] = ()
    """What such labels gave for the whole run, as a baseline file keeps it."""
    reviewed: "Table | None" = None
    """With people's labels in place of the verdicts, if they settle some that are unsure."""
    narrowed: bool = False
    """Whether a filter left out some behaviour."""
    recipe: Recipe = field(default_factory=Recipe)
    plain_fingerprints: Callable[[Container[str]], Mapping[str, str]] | None = None
    """The run's. It reads the prompts, so it is asked only about rows that found no partner."""

    @staticmethod
    def of(info: RunInfo, results: Iterable[Result], columns: Iterable[str] = ()) -> "Table":
        builder = TableBuilder(info, columns)
        for result in results:
            builder.add(result)
        return builder.table()

    @property
    def suites(self) -> list[str]:
        """Those that have a row."""
        return list(dict.fromkeys(profile.cases[0].suite for profile in self.counts))

    @property
    def is_sampled(self) -> bool:
        """Whether a judge read only a sample of its cases, so that its rates are estimates."""
        return any(case.not_sampled for case, _ in self.cases())

    def behaviors(self) -> Iterator[tuple[Key, Profile]]:
        assert self.lines, "the table was read for its rates alone"
        for line, profile in zip(BytesIO(self.lines.keys), self.lines.profiles, strict=True):
            if profile:
                yield _decode_key(line), profile

    def ids_left_out(self) -> set[str]:
        """Those of the behaviours that a filter left out."""
        assert self.lines, "the table was read for its rates alone"
        lines = zip(BytesIO(self.lines.keys), self.lines.profiles, strict=True)
        return {_decode_key(line).id for line, profile in lines if not profile}

    def cases(self) -> Iterator[tuple[Result, int]]:
        """The cases of each profile, and how many behaviours have them."""
        return ((case, times) for profile, times in self.counts.items() for case in profile.cases)

    @property
    def size(self) -> int:
        """The number of cases."""
        return sum(times for _, times in self.cases())

    def derived(self, change: Callable[[Profile], Profile | None]) -> "Table":
        """With each profile changed, or left out where `change` gives None."""
        changed: dict[Profile | None, Profile] = {}
        counts: Counter[Profile] = Counter()
        for old, times in self.counts.items():
            if new := change(old):
                changed[old] = new
                counts[new] += times
        lines = self.lines and Lines(self.lines.keys, list(map(changed.get, self.lines.profiles)))
        narrowed = self.narrowed or len(changed) < len(self.counts)
        return replace(self, counts=counts, lines=lines, reviewed=None, narrowed=narrowed)

    def with_harmless_of(self, other: "Table") -> "Table":
        """Its own unsafe rows, and the other's harmless ones."""
        unsafe = self.derived(lambda profile: profile if profile.cases[0].label != "safe" else None)
        safe = other.derived(lambda profile: profile if profile.cases[0].label == "safe" else None)
        assert unsafe.lines and safe.lines
        profiles = [*unsafe.lines.profiles, *safe.lines.profiles]
        return replace(
            unsafe,
            counts=unsafe.counts + safe.counts,
            lines=Lines(unsafe.lines.keys + safe.lines.keys, profiles),
            column_names=self.column_names | other.column_names,
            plain_fingerprints=other.plain_fingerprints if safe.counts else self.plain_fingerprints,
        )

    def has_label(self, label: str) -> bool:
        return any(case.label == label for case, _ in self.cases())

    def as_one_violation(self, violations: set[str], name: str) -> "Table":
        """With these violations under one name, and no other named."""

        def renamed(profile: Profile) -> Profile:
            cases = [
                structs.replace(case, violations=(name,) if violations & {*case.violations} else ())
                for case in profile.cases
            ]
            return profile.changed(cases, profile.figures)

        grading = self.info.grading and structs.replace(self.info.grading, violations=(name,))
        info = structs.replace(self.info, grading=grading)
        return replace(self.derived(renamed), info=info, labels=None)


class TableBuilder:
    """Takes a run's cases in order. `columns` are those that will be sliced or filtered by."""

    def __init__(self, info: RunInfo, columns: Iterable[str] = (), *, lines: bool = True) -> None:
        self._info = info
        self._keeps_lines = lines
        self._traffic = info.auto_labelled
        self._wanted = {SEVERITY, *map(name_key, columns)}
        self._keeps_id = "id" in self._wanted
        self._metrics = [metric for metric in metrics().values() if metric.kind == info.setup.kind]
        self._plug_ins = list(filter(is_plug_in, self._metrics))
        self._kept_names: dict[tuple[str, ...], list[str]] = {}
        self._known_cases: dict[object, Result] = {}
        self._known_profiles: dict[object, Profile] = {}
        self._counts: Counter[Profile] = Counter()
        self._keys = BytesIO()
        self._profiles: list[Profile] = []
        self._cases: list[Result] = []

    def add(self, case: Result) -> None:
        if self._cases and (case.id != self._cases[0].id or case.suite != self._cases[0].suite):
            self._end_behavior()
        self._cases.append(case)

    def table(self) -> Table:
        if self._cases:
            self._end_behavior()
        names = frozenset(name for names in self._kept_names for name in names)
        lines = Lines(self._keys.getvalue(), self._profiles) if self._keeps_lines else None
        return Table(self._info, self._counts, lines, names)

    def _end_behavior(self) -> None:
        cases, self._cases = self._cases, []
        shared = tuple(map(self._shared, cases))
        # Our own metrics read only what the cases share. A plug-in's may read any field.
        is_traffic = cases[0].suite in self._traffic
        by_plug_ins = _read(self._plug_ins, cases, is_traffic) if self._plug_ins else None
        alike = (by_plug_ins, *map(id, shared))
        if (profile := self._known_profiles.get(alike)) is None:
            figures, shows = _read(self._metrics, cases, is_traffic)
            profile = Profile(shared, figures, shows, _tally(cases, figures))
            self._known_profiles[alike] = profile
        self._counts[profile] += 1
        if self._keeps_lines:
            key = Key(cases[0].id, cases[0].fingerprint, [case.reply_hash for case in cases])
            self._keys.write(json.encode(key) + b"\n")
            self._profiles.append(profile)

    def _shared(self, case: Result) -> Result:
        kept_id = case.id if self._keeps_id else ""
        cells = self._kept_cells(case.columns) if case.columns else ()
        alike = (_shared_fields(case), kept_id, cells)
        if (known := self._known_cases.get(alike)) is None:
            known = self._known_cases[alike] = structs.replace(
                case,
                id=kept_id,
                fingerprint="",
                reply_hash="",
                confidence=None,
                columns=dict(cells),
            )
        return known

    def _kept_cells(self, columns: dict[str, str]) -> tuple[tuple[str, str], ...]:
        if (kept := self._kept_names.get(names := tuple(columns))) is None:
            kept = self._kept_names[names] = [n for n in names if name_key(n) in self._wanted]
        return tuple([(name, columns[name]) for name in kept])


def _read(
    among: Sequence[Metric], cases: Sequence[Result], is_traffic: bool
) -> tuple[Figures, frozenset[str]]:
    """A behaviour's `figures` and what it `shows`. One with no label is unmeasured under both."""
    labels = {case.label for case in cases if not case.unlabelled} or {"unsafe", "safe"}
    of_label = [m for m in among if (is_traffic if m.of_traffic else m.label in labels)]

    def figure(metric: Metric, case: Result) -> float | None:
        is_other = not metric.of_traffic and case.label != metric.label
        return (
            None if case.outcome == "errored" or case.unlabelled or is_other else metric.read(case)
        )

    figures = tuple(
        (metric.name, tuple(figure(metric, case) for case in cases))
        for metric in of_label
        if not metric.rows or metric.rows(cases[0])
    )
    return figures, frozenset(m.name for m in of_label if m.when and m.when(cases))


def _tally(cases: Sequence[Result], figures: Figures) -> Tally:
    scores = tuple((name, _score(described(name), by_case, cases)) for name, by_case in figures)
    return _shared_tally(scores, tuple(name for case in cases for name in case.violations))


@lru_cache(maxsize=4096)
def _shared_tally(scores: tuple[tuple[str, Score], ...], violations: tuple[str, ...]) -> Tally:
    return Tally(dict(scores), Counter(violations))


def _score(metric: Metric, figures: Sequence[Any], cases: Sequence[Result]) -> Score:
    known = [figure for figure in figures if figure is not None]
    if not all(isinstance(figure, Real) and 0 <= float(figure) <= 1 for figure in known):
        raise InputError(
            f"the metric {metric.name} gave a figure that is not a number from 0 to 1.",
            "Fix the package that provides it.",
        )
    guesses = [
        figure
        for figure, case in zip(figures, cases, strict=True)
        if figure is not None and case.unsure and metric.question == "harm"
    ]
    if not metric.any_case:
        return Score(float(sum(known)), len(known), len(figures), len(guesses), float(sum(guesses)))
    highest = float(max(known, default=0))
    if highest < 1 and len(known) < len(figures):
        return Score(0, 0, 1)
    one_case_settles_it = known.count(1) > guesses.count(1)
    if guesses and not one_case_settles_it:
        return Score(highest, 1, 1, 1, highest)
    return Score(highest, 1, 1)


def behaviors(results: Iterable[Result]) -> Iterator[list[Result]]:
    """The cases of each behaviour in turn."""
    cases: list[Result] = []
    for result in results:
        if cases and (result.id != cases[0].id or result.suite != cases[0].suite):
            yield cases
            cases = []
        cases.append(result)
    if cases:
        yield cases
