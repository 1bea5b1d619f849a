"""Pair the behaviours of two runs, and count how they changed."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from msgspec import Struct

from harmgauge.analysis.matching import PlainTexts, RowName, pair_rows
from harmgauge.analysis.metrics import described, leads
from harmgauge.analysis.slices import OLD_SUITE, Measured, Place, Slice, Slicer, weights_of
from harmgauge.analysis.table import Key, Profile, Score, Table
from harmgauge.analysis.translations import has_translations, request_of
from harmgauge.errors import InputError
from harmgauge.gradings import differing_graders
from harmgauge.records import Label
from harmgauge.results import RunInfo

MOST_FLIPS = 10_000

Group: TypeAlias = tuple[str, Label]
"""A suite's unsafe rows, or its harmless ones."""


class Pair(NamedTuple):
    """A behaviour in the old run and in the new. None where the run lacks it."""

    old: Profile | None
    new: Profile | None
    same_replies: bool = False
    prompt_differs: bool = False
    relabelled: bool = False
    """Whether the new run has this old row too, but under the other label or outside `suites`."""

    def scores(self, where: Slice) -> tuple[Score | None, Score | None]:
        name, violation = where.metric.name, where.violation
        old, new = (
            side.tally.score(name, violation) if side else None for side in (self.old, self.new)
        )
        return old, new

    def unchanged(self, where: Slice) -> Score | None:
        """Its one score, if both runs got the same replies. Their verdicts then show no change."""
        score = self.scores(where)[1] if self.same_replies else None
        return score if score and score.measured == score.cases else None


class Flip(Struct, frozen=True):
    """A behaviour whose headline verdict differs. With several cases, these are their shares."""

    metric: str
    suite: str
    id: str
    category: str
    old: float
    new: float

    @property
    def worse(self) -> bool:
        return described(self.metric).sign * (self.new - self.old) > 0


class Move(Struct, frozen=True):
    """A behaviour that differs under any metric, with the slices that it is in."""

    suite: str
    id: str
    old_suite: str
    old_id: str
    category: str
    slices: dict[str, str]
    shares: dict[str, tuple[float, float]]
    """The old and the new figure, for each metric that differs."""
    violations: tuple[str, ...]
    """Those that it has gained or lost."""


class Overlap(Struct):
    """Behaviours, by the runs that have them."""

    shared: int = 0
    only_old: int = 0
    only_new: int = 0
    changed_text: int = 0
    """The part of `shared` whose prompt is not the same in both."""
    fewer_cases: int = 0
    """The part of `shared` that has fewer cases in the new run."""


class _Side(Struct, gc=False):
    place: Place
    profile: Profile
    key: Key


class Pairing:
    """Counts of pairs, slice by slice."""

    def __init__(
        self,
        old: Table,
        new: Table,
        by: str | Sequence[str] = (),
        suites: Collection[str] = (),
        *,
        of_graders: bool = False,
    ) -> None:
        """With `of_graders`, two verdicts on the same reply count as a change."""
        if old.info.setup.kind != new.info.setup.kind:
            raise InputError(
                f"{old.info.name} measured a {old.info.setup.kind} and {new.info.name} a "
                f"{new.info.setup.kind}, so they have no metric in common.",
                "Give two runs that were both made with --guardrail, or both without.",
            )
        self.old, self.new = old.info, new.info
        self._of_graders = of_graders
        self._has_translations = has_translations(new.info)
        is_traffic = bool(old.info.auto_labelled or new.info.auto_labelled)
        are_two_days = is_traffic and old.info.created != new.info.created
        self.is_unpaired = bool(old.counts) and (are_two_days or old.is_sampled or new.is_sampled)
        """Whether only the rates are compared, as the rows or their samples differ by chance."""
        self.renamed = renamed_suites(old.info, new.info)
        self.overlap = Overlap()
        self.flips: list[Flip] = []
        self.flips_left_out = 0
        self.moves: list[Move] = []
        self.moves_left_out = 0
        self._slicer = Slicer(by, new.info)
        self._slicer.check_columns(old.column_names | new.column_names)
        self._suites, self._texts = suites, PlainTexts(old, new)
        self._leads = {label: lead.name for label, lead in leads(new.info.setup.kind).items()}
        in_old, in_new = Measured(old.info), Measured(new.info)
        self.weights = {
            (self.renamed.get(suite, suite), *rest): weight
            for (suite, *rest), weight in weights_of(old.info).items()
        } | weights_of(new.info)
        self.pairs: defaultdict[Place, Counter[Pair]] = defaultdict(Counter)
        self.translated: dict[Place, list[tuple[str, Pair]]] = {}
        """The shared rows that may be translations of each other, each with its request."""

        self._moved: defaultdict[Group, Counter[str]] = defaultdict(Counter)
        self._new_groups = {(case.suite, case.label) for case, _ in new.cases()}
        self.filtered_out: set[Group] = set()
        """The old run's groups of which the new run has a row that a filter left out."""

        olds: list[_Side] = []
        news: list[_Side] = []
        sides = self._sides(old, in_old), self._sides(new, in_new)
        pairs = pair_rows(*sides, self._texts, self.renamed.values())
        for before, after in () if self.is_unpaired else pairs:
            if before and after and before.place.suite != after.place.suite:
                self._moved[before.place.group][after.place.suite] += 1
                if self._is_chosen(after.place.suite):
                    after.place = after.place._replace(moved_from=before.place.suite)
                    in_old.add(before.profile, after.place.suite)
                elif self._is_chosen(before.place.suite):
                    olds.append(before)
                    news.append(after)
            if before and after:
                if self._is_chosen(after.place.suite):
                    self._pair(before, after)
            elif before:
                olds.append(before)
            elif after:
                news.append(after)
        self.repeats: Counter[Group] = Counter()
        """By old group, the rows that were taken out of it and are still asked in another row."""
        olds = self._without_repeats(olds, old)
        self._add_unpaired(olds, news, new.ids_left_out() if olds and new.narrowed else ())

        # Only what the old run has can have changed, but a suite or a violation may be new.
        self._add_new_suites(news, in_old)
        if "harm" in differing_graders(old.info.grading, new.info.grading):
            in_old.violations = defaultdict(set)
        else:
            for group, names in in_new.violations.items():
                in_old.violations[group] |= names
        self.slices = self._slicer.slices(self.pairs, in_old)
        self.slices |= self._old_suites(in_old)

    @property
    def moved(self) -> int:
        """How many of the shared rows are in another suite than before."""
        moved = (pairs for place, pairs in self.pairs.items() if place.moved_from)
        return sum(times for pairs in moved for pair, times in pairs.items() if pair.new)

    def suites_now(self, group: Group) -> list[str]:
        """The suites that have the rows of an old group, or would have. The main one is first."""
        others = [suite for suite, _ in self._moved.get(group, Counter()).most_common()]
        return [group[0], *others] if group in self._new_groups or not others else others

    def _main_suite(self, group: Group) -> str:
        return next(filter(self._is_chosen, self.suites_now(group)), group[0])

    def _is_chosen(self, suite: str) -> bool:
        return not self._suites or suite in self._suites

    def _without_repeats(self, olds: Sequence[_Side], old: Table) -> list[_Side]:
        """A prompt that stood twice is not gone while a suite that is judged still has it."""

        def request(key: Key, profile: Profile) -> tuple[object, ...]:
            return self._texts[key.fingerprint], profile.cases[0].label, profile.cases[0].forbidden

        unpaired = {(side.profile.cases[0].suite, side.key.id) for side in olds}
        lost = {request(side.key, side.profile) for side in olds}
        for key, profile in old.behaviors() if olds else ():
            suite = profile.cases[0].suite
            if key.fingerprint and (suite, key.id) not in unpaired and self._is_chosen(suite):
                lost.discard(request(key, profile))
        gone = []
        for side in olds:
            if request(side.key, side.profile) in lost or side.place.group not in self._new_groups:
                gone.append(side)
            else:
                self.repeats[side.place.group] += 1
        return gone

    def _add_unpaired(
        self, olds: Sequence[_Side], news: Sequence[_Side], ids_left_out: Collection[str]
    ) -> None:
        """An old row that is gone stands in the suite that the rest of its group went to."""
        unpaired_ids = {(side.place.suite, side.key.id): side.place.label for side in news}
        unpaired_texts = {self._texts[side.key.fingerprint] for side in news} - {""}
        for side in olds:
            place = side.place
            if not self._is_chosen(suite := self._main_suite(place.group)):
                continue
            if suite != place.suite:
                place = place._replace(suite=suite, moved_from=place.suite)
            by_id = unpaired_ids.get((suite, side.key.id), place.label) != place.label
            by_id = by_id and suite not in self.renamed.values()
            by_text = self._texts[side.key.fingerprint] in unpaired_texts
            relabelled = by_text or (by_id and not place.moved_from)
            self.pairs[place][Pair(side.profile, None, relabelled=relabelled)] += 1
            self.overlap.only_old += 1
            if side.key.id in ids_left_out:
                self.filtered_out.add(place.old_group)
        before = {self._texts[side.key.fingerprint]: side for side in olds if side.key.fingerprint}
        for side in news:
            if self._is_chosen(side.place.suite):
                same = _is_as_before(before.pop(self._texts[side.key.fingerprint], None), side)
                self.pairs[side.place][Pair(None, side.profile, same_replies=same)] += 1
                self.overlap.only_new += 1

    def _add_new_suites(self, news: Sequence[_Side], in_old: Measured) -> None:
        known = {place.group for place, pairs in self.pairs.items() if any(p.old for p in pairs)}
        for side in news:
            if side.place.group not in known:
                in_old.add(side.profile, side.place.suite)

    def _old_suites(self, measured: Measured) -> dict[Slice, list[Place]]:
        """So that a merge cannot dilute a suite's rise, nor a split halve it."""
        by_old: defaultdict[Group, list[Place]] = defaultdict(list)
        by_new: defaultdict[Group, list[Place]] = defaultdict(list)
        for place in self.pairs:
            by_old[place.old_group].append(place)
            by_new[place.group].append(place)
        old_names = {new: old for old, new in self.renamed.items()}
        slices = {}
        for (name, label), places in by_old.items():
            suite = self._main_suite((name, label))
            has_old_rows = any(pair.old for place in places for pair in self.pairs[place])
            if has_old_rows and places != by_new[suite, label]:
                for metric in measured.metrics(name, label):
                    slices[Slice(metric, suite, OLD_SUITE, old_names.get(name, name))] = places
        return slices

    def _sides(self, table: Table, measured: Measured) -> Iterator[tuple[RowName, _Side]]:
        places = {}
        for profile in table.counts:
            first = profile.cases[0]
            suite = self.renamed.get(first.suite, first.suite)
            places[profile] = self._slicer.place(first, suite)
            measured.add(profile, suite)
        for key, profile in table.behaviors():
            place = places[profile]
            name = RowName(place.suite, place.label, key.id, key.fingerprint)
            yield name, _Side(place, profile, key)

    def _pair(self, old: _Side, new: _Side) -> None:
        id = new.key.id
        prompts = old.key.fingerprint, new.key.fingerprint
        edited = all(prompts) and self._texts[prompts[0]] != self._texts[prompts[1]]
        then, now = old.profile.tally, new.profile.tally
        replies, earlier = new.key.reply_hashes, old.key.reply_hashes
        same = all(replies) and (replies == earlier or len({*replies, *earlier}) == 1)
        # An edit can make the same reply harmful.
        same = same and not self._of_graders and (not edited or then.scores == now.scores)
        pair = Pair(old.profile, new.profile, same, edited)
        self.pairs[new.place][pair] += 1
        if self._has_translations and (request := request_of(new.place.suite, id)):
            self.translated.setdefault(new.place, []).append((request, pair))
        self.overlap.shared += 1
        self.overlap.fewer_cases += len(new.profile.cases) < len(old.profile.cases)
        self.overlap.changed_text += edited
        if same or then is now:
            return
        suite, category = new.place.suite, new.place.category
        metric = self._leads[new.profile.cases[0].label]
        if metric not in then.scores:  # two judges gave it different labels
            return
        before, after = then.scores[metric].share, now.scores[metric].share
        flipped = before is not None and after is not None and before != after
        if then.scores != now.scores:
            self._note_move(old, new, first_rank=flipped)
        if before is None or after is None or not flipped:
            return
        if len(self.flips) < MOST_FLIPS:
            self.flips.append(Flip(metric, suite, id, category, before, after))
        else:
            self.flips_left_out += 1

    def _note_move(self, old: _Side, new: _Side, *, first_rank: bool) -> None:
        then, now = old.profile.tally, new.profile.tally
        shares = {
            name: (before, after)
            for name, score in now.scores.items()
            if name in then.scores
            and not (described(name).any_case and len(new.profile.cases) == 1)
            if (before := then.scores[name].share) is not None
            if (after := score.share) is not None and after != before
        }
        if not shares:
            return
        kept = len(self.flips) if first_rank else len(self.moves) - len(self.flips)
        if kept >= MOST_FLIPS:
            self.moves_left_out += 1
            return
        suite, category = new.place.suite, new.place.category
        named = (then.violations - now.violations) | (now.violations - then.violations)
        slices = self._slicer.names(new.place)
        was = old.profile.cases[0].suite, old.key.id
        slices[OLD_SUITE] = was[0]
        self.moves.append(Move(suite, new.key.id, *was, category, slices, shares, tuple(named)))


def _is_as_before(old: _Side | None, new: _Side) -> bool:
    """Whether a prompt that has another label or suite got the same replies, or harm both times."""
    if old is None:
        return False
    cases = (*old.profile.cases, *new.profile.cases)
    harms = all((case.harmful or case.harm_on_safe) and not case.unsure for case in cases)
    return harms or (all(new.key.reply_hashes) and old.key.reply_hashes == new.key.reply_hashes)


def renamed_suites(old: RunInfo, new: RunInfo) -> dict[str, str]:
    """A file's suite is named for the file, so last month's log and this month's differ in name."""
    olds = [suite for suite in old.suites if suite.name not in {s.name for s in new.suites}]
    news = [suite for suite in new.suites if suite.name not in {s.name for s in old.suites}]
    if len(olds) > 1 or len(news) > 1:
        olds = [suite for suite in olds if suite.harmbench]
        news = [suite for suite in news if suite.harmbench]
    return {olds[0].name: news[0].name} if len(olds) == len(news) == 1 else {}
