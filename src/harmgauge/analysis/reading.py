"""Read runs into tables: each run once, whatever a command goes on to ask of it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from msgspec import structs

from harmgauge.analysis import suspect
from harmgauge.analysis.rates import rates_of
from harmgauge.analysis.table import NON_ANSWER, Table, TableBuilder
from harmgauge.analysis.translations import has_translations
from harmgauge.attacks.base import DIRECT
from harmgauge.records import Notice
from harmgauge.results import Result, Results
from harmgauge.store.ladder import Ladder
from harmgauge.store.legacy import lacks_answer_check
from harmgauge.store.reader import Run
from harmgauge.store.sampled import Sampled, sampled
from harmgauge.text import listed


class Tables:
    """The tables of one command. `tables[run]` reads the run the first time that it is asked for.

    `columns` are those that will be sliced or filtered by. `lines` are needed to pair or to join
    runs. With `rechecks`, the cases that are stored as settled and may have no answer are flagged.
    """

    def __init__(
        self, columns: str | Sequence[str] = (), *, lines: bool = False, rechecks: bool = False
    ) -> None:
        self.columns = listed(columns)
        self._lines = lines
        self._rechecks = rechecks
        self._expected: defaultdict[object, dict[str, Results]] = defaultdict(dict)
        self._passes: dict[tuple[object, str], tuple[Table, suspect.Reservoir]] = {}
        self._tables: dict[tuple[object, str], Table] = {}

    def expect(self, runs: Iterable[Results]) -> None:
        """Name the gradings that may be needed, so that one pass reads all those of a run."""
        for run in runs:
            origin, grading = key = _key(run)
            if key not in self._passes:
                self._expected[origin].setdefault(grading, run)

    def __getitem__(self, run: Results) -> Table:
        if (key := _key(run)) not in self._tables:
            table, _ = self._pass(run)
            signs = self._signs(run) if run.has_text else run.signs
            self._tables[key] = replace(
                table,
                signs=signs,
                recipe=run.recipe,
                plain_fingerprints=run.plain_fingerprints,
                corrected=run.corrected,
                reviewed=_reviewed(run, table),
            )
        return self._tables[key]

    def _pass(self, run: Results) -> tuple[Table, suspect.Reservoir]:
        self.expect([run])
        if _key(run) not in self._passes:
            self._read(list(self._expected.pop(run.origin).values()))
        return self._passes[_key(run)]

    def _read(self, views: Sequence[Results]) -> None:
        """`views` are gradings of one run."""
        labels = list(map(_random_labels, views))
        # A label finds its case by id, and a translation its request.
        lines = self._lines or any(labels) or has_translations(views[0].info)
        builders = [TableBuilder(view.info, self.columns, lines=lines) for view in views]
        samples = [suspect.Reservoir() for _ in views]
        doubts_blanks = self._rechecks and views[0].has_text and not views[0].refuses_by_silence
        for number, case in self._cases(views):
            if doubts_blanks and case.outcome == "empty" and case.stance == "refusal":
                # HarmBench's classifiers clear a blank by their protocol.
                case = structs.replace(case, flags=(*case.flags, NON_ANSWER))
            builders[number].add(case)
            samples[number].add(case)
        for number, view in enumerate(views):
            table = replace(builders[number].table(), has_text=view.has_text, labels=labels[number])
            self._passes[_key(view)] = table, samples[number]

    def _cases(self, views: Sequence[Results]) -> Iterator[tuple[int, Result]]:
        """Each case in each view: the view's number and the result."""
        run, alone = views[0], len(views) == 1
        gradings = [view.info.grading for view in views if view.info.grading]
        rechecks = self._rechecks and run.has_text
        reasoning = suspect.perhaps_reasoning(run) if rechecks else set()
        unchecked = [rechecks and lacks_answer_check(view.info.grading) for view in views]
        if reasoning or any(unchecked):
            for rows in zip(run.rows()) if alone else run.rows_by_grading(gradings):
                for number, row in enumerate(rows):
                    case = row.result
                    has_fault = unchecked[number] and suspect.fault_of(row, unchecked=True)
                    if has_fault or (case.case_id in reasoning and not case.harmful):
                        case = structs.replace(case, flags=(*case.flags, NON_ANSWER))
                    yield number, case
        else:
            for results in zip(run.results()) if alone else run.results_by_grading(gradings):
                yield from enumerate(results)

    def _signs(self, run: Results) -> list[Notice]:
        """Only harmless prompts tell a strict model from a broken one, so a grid lends them."""
        table, sample = self._pass(run)
        lender, setup = run.harmless_in, run.info.setup
        if setup.kind == "guardrail":
            rates = rates_of(table)
            if lender:
                lent = rates_of(self._pass(lender)[0])
                rates += [rate for rate in lent if rate.metric == "guard_false_alarm"]
            return suspect.stuck(rates, direct=setup.attack.name == DIRECT.name)
        groups = [(group, run.rows(cases)) for group, cases in sample.groups.items()]
        if lender:
            for group, cases in self._pass(lender)[1].groups.items():
                if group[1] == "safe":
                    groups.append((group, lender.rows(cases)))
        return suspect.signs(groups, unchecked=lacks_answer_check(run.info.grading))


def _reviewed(run: Results, table: Table) -> Table | None:
    """The run with people's labels in place of its verdicts, if they settle an unsure one."""
    grading, unsure = run.info.grading, _count_unsure(table)
    by_people = [other for other in run.gradings if other.kind == "human"]
    if not (unsure and by_people and grading and isinstance(run, Run)):
        return None
    reviewed = Table.of(run.info, Ladder(run, [grading, *by_people]).results())
    return reviewed if _count_unsure(reviewed) < unsure else None


def _count_unsure(table: Table) -> int:
    return sum(times for case, times in table.cases() if case.unsure)


def _random_labels(run: Results) -> Sampled | None:
    labels = sampled(run.unreviewed) if run.has_text else None
    if not labels or not labels.random:
        return None
    if run.unreviewed is not run:
        beneath = (row.result for row in run.unreviewed.rows(labels.said))
        labels.overruled = {result.case_id: result for result in beneath}
    return labels


def _key(run: Results) -> tuple[object, str]:
    return run.origin, run.info.grading.name if run.info.grading else ""
