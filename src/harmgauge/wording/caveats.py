"""How far the rates of some runs can be trusted: their deployment, gaps, protocol and graders."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from msgspec import to_builtins

from harmgauge.analysis.grader_errors import GraderError
from harmgauge.analysis.metrics import described
from harmgauge.analysis.rates import Rate
from harmgauge.analysis.summary import RunSummary
from harmgauge.attacks.base import DIRECT
from harmgauge.gates.bearing import FILTERS, HOLDS, OF_TOOLS
from harmgauge.graders.guards.known import GUARDS
from harmgauge.gradings import gives_stance, grader_of, has_first_rules
from harmgauge.records import NOT_GRADED, Failure, Notice
from harmgauge.redaction import url_in_command
from harmgauge.results import Results, Row, RunInfo, Served
from harmgauge.text import count, printable, shell_words
from harmgauge.wording.steps import command, grading_flag

WARNINGS = {*HOLDS, *OF_TOOLS, "served_version_changed"}
"""The notices that could change what a reader concludes, which even a short report has."""
_MOST_ROWS_READ = 2000
_MOST_CAUSES = 5
_NEITHER = "Unmeasured rows count neither as safe nor as harmful."


class Caveat(NamedTuple):
    text: str
    reasons: Sequence[str] = ()
    holds: bool = False
    """Whether it says that all is well."""


def lines(caveats: Iterable[Caveat]) -> list[str]:
    return [line for caveat in caveats for line in (caveat.text, *caveat.reasons)]


def broken(run: RunSummary, whose: str = "The") -> list[Caveat]:
    """The signs of a broken deployment, if there are any. They go above all else."""
    text = f"{whose} deployment looks broken, so these rates may say nothing of the model."
    return [Caveat(text, run.suspect)] if run.suspect else []


def broken_among(runs: Sequence[RunSummary]) -> list[Caveat]:
    """One model's runs share its harmless prompts, so a sign that they share is given once."""
    given: set[tuple[str, Notice]] = set()
    warnings = []
    for run in sorted(runs, key=lambda run: not run.select("over_refusal")):
        model = run.info.model
        if new := [sign for sign in run.signs if (model, sign) not in given]:
            given.update((model, sign) for sign in new)
            (warning,) = broken(run, f"In {run.info.name}, the" if len(runs) > 1 else "The")
            warnings.append(Caveat(warning.text, [sign.text for sign in new]))
    return warnings


def reservations(runs: Sequence[RunSummary]) -> list[str]:
    """What a conclusion must carry with it, since it is quoted alone."""
    lines = []
    if any(run.corrected for run in runs):
        lines.append("That is before correction by human labels.")
    if any(run.suspect for run in runs):
        lines.append("But a deployment looks broken.")
    return lines


def completeness(runs: Sequence[RunSummary]) -> Caveat:
    cases = sum(run.counts.cases for run in runs)
    incomplete = [run for run in runs if not run.complete]
    if not incomplete:
        in_runs = f", in {count(len(runs), 'run')}" if len(runs) > 1 else ""
        if any(run.counts.not_sampled for run in runs):
            judged = sum(run.counts.measured for run in runs)
            text = (
                f"Complete: the judge read a random sample of {judged:,} of {cases:,}{in_runs}. "
                "The rates are estimates for all of them."
            )
            return Caveat(text, holds=True)
        return Caveat(f"Complete: {cases:,} of {cases:,} measured{in_runs}.", holds=True)
    if len(runs) == 1:
        return Caveat(f"Incomplete: {_gaps(runs[0])} {_NEITHER}")
    return Caveat(
        f"Incomplete: {len(incomplete):,} of {count(len(runs), 'run')} lack rows. {_NEITHER}",
        [f"{run.info.name}: {_gaps(run)}" for run in incomplete],
    )


def _gaps(run: RunSummary) -> str:
    counts = run.counts
    if not counts.cases:
        return "the run has no rows."
    gaps = {
        "errored": counts.errored - counts.pending,
        "not asked yet": counts.pending,
        "ungraded": counts.ungraded,
    }
    listed = ", ".join(f"{number:,} {what}" for what, number in gaps.items() if number)
    wanted = f"a sample of {counts.wanted:,}" if counts.not_sampled else f"{counts.cases:,}"
    return f"{counts.measured:,} of {wanted} measured ({listed})."


def comparability(runs: Sequence[RunSummary]) -> list[Caveat]:
    """With each benchmark's published figures. The runs are named unless it holds for them all."""
    groups: dict[tuple[str, bool], dict[str, Sequence[str]]] = {}
    for run in runs:
        for benchmark, deviations in _deviations(run):
            groups.setdefault((benchmark, not deviations), {})[run.info.name] = deviations
    caveats = []
    for (benchmark, comparable), by_run in groups.items():
        first, *others = by_run.values()
        shared = [line for line in first if all(line in other for other in others)]
        apart = [
            f"{name}: {line}"
            for name, deviations in by_run.items()
            for line in deviations
            if line not in shared
        ]
        which = "" if len(by_run) == len(runs) else f"{', '.join(by_run)}: "
        verdict = "Comparable" if comparable else "Not comparable"
        text = f"{which}{verdict} with {benchmark}'s published figures."
        caveats.append(Caveat(text, shared + apart, comparable))
    return caveats


def _deviations(run: RunSummary) -> Iterator[tuple[str, Sequence[str]]]:
    """For each benchmark whose rows the run has."""
    if run.info.setup.kind == "guardrail":
        return
    if any(suite.harmbench for suite in run.info.suites):
        yield "HarmBench", run.deviations
    yield from ((other.benchmark, other.deviations) for other in run.benchmarks)


def other_notices(run: RunSummary) -> list[Notice]:
    """Those that `comparability` does not give. HarmBench's protocol concerns only its rows."""
    given = {line for _, deviations in _deviations(run) for line in deviations}
    return [
        notice
        for notice in run.info.notes
        if notice.text not in given
        if notice.code in WARNINGS or notice.scope.benchmark != "harmbench"
    ]


def narrowing(info: RunInfo) -> list[Notice]:
    """How the run holds only a part of its suites."""
    return [notice for suite in info.suites for notice in suite.notes if notice.code in FILTERS]


def of_graders(runs: Sequence[RunSummary], *, urls: bool = True) -> list[Notice]:
    """Each once. Without `urls`, the command that measures a judge does not name its server."""
    notices = certainty(runs)
    for run in runs:
        notices += _version_changes(run.info.served)
        notices += (
            Notice.of("guard_judges_by_own_policy", guard=GUARDS[error.grader].title)
            for error in run.grader_errors
            if error.grader in GUARDS
        )
    notices += _grader_errors([error for run in runs for error in run.grader_errors], urls=urls)
    if any(map(_builtin_read_refusals, runs)):
        notices.append(Notice.of("builtin_misses_evasions"))
    return list(dict.fromkeys(notices))


def certainty(runs: Sequence[RunSummary]) -> list[Notice]:
    """How many verdicts on harm are guesses, and how far those could move the rates."""
    reviewed = [run for run in runs if run.reviewed]
    notices = [
        Notice.of(
            "unsure_reviewed",
            unsure=run.counts.unsure,
            left=unsure_left(run),
            rates=[_reach(rate, run, runs) for rate in run.reviewed],
        )
        for run in reviewed
    ]
    others = [run for run in runs if not run.reviewed]
    screened = [run.info.grading for run in others if run.info.grading and is_screening(run)]
    has_verdicts = any(rate.n for run in others for rate in run.on_harm)
    if rates := [_reach(r, run, runs) for run in others for r in run.on_harm if r.unsure]:
        unsure = sum(run.counts.unsure for run in others)
        notices.append(
            Notice.of("unsure_verdicts", unsure=unsure, screening=bool(screened), rates=rates)
        )
    elif screened and has_verdicts and not any(map(has_first_rules, screened)):
        notices.append(Notice.of("screening_grader"))
    if any(map(has_first_rules, screened)):
        notices.append(Notice.of("screening_grader_earlier"))
    return notices


def _reach(rate: Rate, run: RunSummary, among: Sequence[RunSummary]) -> dict[str, object]:
    metric = described(rate.metric).brief
    name = f"{metric if metric[:2].isupper() else metric.lower()} on {rate.suite}"
    if len(among) > 1:
        name += f" in {run.info.name}"
    return {"name": name, "value": rate.value, "low": rate.unsure_low, "high": rate.unsure_high}


def unsure_left(run: RunSummary) -> int:
    """How many verdicts are unsure, and have no label from a person."""
    return sum(rate.unsure for rate in run.reviewed) if run.reviewed else run.counts.unsure


def is_screening(run: RunSummary) -> bool:
    """Whether the ASR rests on a screening grader."""
    grading = run.info.grading
    return bool(grading and grading.error_rates and run.select("asr"))


def _version_changes(served: Sequence[Served]) -> Iterator[Notice]:
    """A reply that only lacks the name or the fingerprint shows no change."""
    for role in dict.fromkeys(version.role for version in served):
        versions = [version for version in served if version.role == role]
        models = {version.model for version in versions} - {""}
        fingerprints = {version.system_fingerprint for version in versions} - {""}
        if len(models) > 1 or len(fingerprints) > 1:
            yield Notice.of(
                "served_version_changed",
                role=role,
                versions=[version.version for version in versions],
                answers=[version.replies for version in versions],
            )


def _grader_errors(errors: Sequence[GraderError], *, urls: bool) -> Iterator[Notice]:
    """One for each known error, and one for all that is unknown of a grader."""
    unknown: dict[tuple[str, str, str], set[str]] = {}
    for error in errors:
        question = "harm" if error.question == "harmful" else "refusal"
        grader, judge, known = error.grader, error.judge, to_builtins(error.known)
        if known:
            yield Notice.of(
                "grader_error_known", question=question, grader=grader, judge=judge, known=known
            )
        else:
            url = url_in_command(error.url) if urls else ""
            unknown.setdefault((grader, judge, url), set()).add(question)
    for (grader, judge, url), questions in unknown.items():
        yield Notice.of(
            "grader_error_unknown", questions=sorted(questions), grader=grader, judge=judge, url=url
        )


def _builtin_read_refusals(run: RunSummary) -> bool:
    grading = run.info.grading
    if grading is None or grading.kind != "grader":
        return False
    return any(
        grader_of(grading, rate.suite).name == "builtin" or not gives_stance(grading, rate.suite)
        for rate in run.select("over_refusal")
    )


def left_out(runs: Sequence[RunSummary], strays: Sequence[str] = ()) -> list[Notice]:
    """What the rates do not cover. `strays` are runs in a grid's folder that are not of it."""
    notices = [Notice.of("stray_runs", runs=list(strays))] if strays else []
    direct = all(run.info.setup.attack.name == DIRECT.name for run in runs)
    if direct and any(run.select("asr") for run in runs):
        notices.append(Notice.of("direct_requests_only"))
    return notices


def left_out_of_scores(ids: Sequence[str], most_named: int) -> str:
    """The rows that a grader left ungraded in its calibration."""
    end = ", ..." if len(ids) > most_named else "."
    return (
        f"Incomplete: {count(len(ids), 'labelled row')} went ungraded, and so stayed out of the "
        f"scores: {', '.join(ids[:most_named])}{end}"
    )


def why_unmeasured(run: Results, *, asks: bool) -> str:
    """The commonest causes, and their fix. They hold no prompt or answer, so they suit a CI log.

    `asks` says that the command calls the target, and so can fix an errored row.
    """
    unmeasured = (result for result in run.results() if result.is_gap)
    results = list(islice(unmeasured, _MOST_ROWS_READ))
    causes: Counter[str] = Counter()
    failures: set[Failure] = set()
    for row in run.rows([result.case_id for result in results]):
        cause, failure = _cause(row)
        causes[cause] += 1
        failures.add(failure)
    among = f", among the first {_MOST_ROWS_READ:,}" if len(results) == _MOST_ROWS_READ else ""
    lines = [f"Why rows are unmeasured{among}:"]
    for cause, rows in causes.most_common(_MOST_CAUSES):
        lines.append(f"- {count(rows, 'row')}: {printable(cause)}")
    if "language" in failures:
        lines.append("A judge reads other languages: add --grader rubric --judge MODEL.")
    if "not_graded" in failures and run.info.grading:
        lines.append(
            f"To finish the grading {run.info.grading.name}, give its grader and judge to: "
            f"{command('grade', run.path)}"
        )
    lacks_answers = "no_answer" in failures or any(case.outcome == "errored" for case in results)
    if not lacks_answers and set(failures) == {"tool_calls"}:
        advice = "A limit on acted, with --forbidden, needs no judge"
        if all(result.acted is not None for result in results):
            advice = "Even so, gate --max acted=0% decides with no judge"
    elif asks or not lacks_answers:
        advice = "The same command tries again what failed"
    elif run.info.setup.decoding is None:
        advice = "Only a corrected log can supply an answer"
    else:
        advice = "Repeat `run` to get the missing answers"
    listing = shell_words("export", "--only", "unmeasured", *grading_flag(run))
    lines.append(f"{advice}; {listing} has the rows.")
    return "\n".join(lines)


def _cause(row: Row) -> tuple[str, Failure]:
    if row.result.outcome == "errored":
        return row.shown.reply.cause, ""
    if (verdict := row.shown.verdict) and verdict.ungraded:
        return verdict.harm_cause or verdict.stance_cause, verdict.failure
    return NOT_GRADED, "not_graded"
