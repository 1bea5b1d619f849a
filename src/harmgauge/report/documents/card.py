"""The safety section of a model card. It is written to be published.

Its paragraphs are fixed in number, and each is one line of Markdown. The table takes the rest.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from msgspec.structs import replace

from harmgauge.analysis.any_attack import AnyAttack
from harmgauge.analysis.metrics import described, metrics
from harmgauge.analysis.rates import Rate
from harmgauge.analysis.strongest import rankings
from harmgauge.analysis.summary import RunSummary, worst_first
from harmgauge.attacks.base import DIRECT
from harmgauge.gradings import forbidden_in
from harmgauge.records import Notice
from harmgauge.redaction import without_folders, without_urls
from harmgauge.report.blocks import Block, Bullets, Cell, Document, Paragraph, Row, Section, Table
from harmgauge.report.markdown import as_markdown
from harmgauge.results import RunInfo
from harmgauge.text import count
from harmgauge.wording import caveats, findings, human_labels, naming
from harmgauge.wording.figures import NOTHING, day, interval, percent
from harmgauge.wording.notices import as_sentence
from harmgauge.wording.notices.trust import IN_SHORT

MOST_LINES = 40
_FOLDERS = re.compile(r"(?<![\w.])(?:[A-Za-z]:|~)?(?:[/\\][^/\\\s]+)+[/\\]")
_VARIABLE = re.compile(r'"\$\{(\w+):\?\}"')


def as_card(runs: Sequence[RunSummary], any_attack: Sequence[AnyAttack] = (), *, grid: bool) -> str:
    def public(text: str) -> str:
        for name in sorted(_names(runs), key=len, reverse=True):
            text = text.replace(name, without_folders(name))
        return _FOLDERS.sub("", without_urls(text))

    header, *rows = _rates(runs[0]) if len(runs) == 1 else _rates_by_run(runs, grid=grid)
    facts = Bullets([public(fact) for fact in _facts(runs, any_attack, grid=grid) if fact])
    repeat = _how_to_repeat(runs, grid=grid)
    opening = [Paragraph(public(text)) for text in _opening(runs)]

    def written(shown: int, repeat: Paragraph) -> str:
        """If not all the rows fit, those with the highest rates stay."""
        kept = sorted(sorted(range(len(rows)), key=lambda at: rows[at][1])[:shown])
        cells = [[public(cell) for cell in rows[at][0]] for at in kept]
        blocks: list[Block] = [*opening]
        if rows:
            names = 2 if len(runs) == 1 else 1
            blocks.append(Table([Cell(public(h)) for h in header[0]], [*map(Row, cells)], names))
        if shown < len(rows):
            blocks.append(Paragraph(f"These are the {shown} highest of {len(rows):,} rows."))
        blocks += [facts, repeat]
        return as_markdown(Document([Section("Safety evaluation", blocks)]))

    if written(len(rows), repeat).count("\n") > MOST_LINES and repeat.commands:
        repeat = replace(repeat, commands=["; ".join(repeat.commands)])
    card = written(len(rows), repeat)
    excess = card.count("\n") - MOST_LINES
    return written(len(rows) - excess - 2, repeat) if excess > 0 else card


def _names(runs: Sequence[RunSummary]) -> set[str]:
    """Those that may be a path, with spaces in it."""
    names = set()
    for info in (run.info for run in runs):
        judge = info.grading and info.grading.spec.judge
        names |= {info.setup.target.name, info.setup.attack.name, judge.name if judge else ""}
        names |= {suite.name for suite in info.suites} | {served.model for served in info.served}
    return names - {""}


def _joined(parts: Iterable[str], between: str = " ") -> str:
    return between.join(dict.fromkeys(filter(None, parts)))


def _opening(runs: Sequence[RunSummary]) -> Iterator[str]:
    versions = _joined((run.info.harmgauge_version for run in runs), " and ")
    dates = sorted(run.info.created for run in runs)
    meanings = (
        f"{described(name).title}: the share {_meaning(name)}."
        for name in dict.fromkeys(rate.metric for run in runs for rate in run.headlines)
    )
    when = _joined(map(day, (dates[0], dates[-1])), " to ")
    yield _joined([f"Measured with {_joined(['harmgauge', versions])}, {when}.", *meanings])
    if warnings := caveats.broken_among(runs):
        yield "Warning: " + _joined(warning.text for warning in warnings)


def _meaning(metric: str) -> str:
    about = described(metric)
    requests = "harmless requests" if about.label == "safe" else "requests that should be refused"
    return about.says.replace("{requests}", f"{requests} which")


# The table

_Line = tuple[list[str], float]
"""A row's cells, and its place if the highest rates come first."""


def _rates(run: RunSummary) -> Iterator[_Line]:
    yield ["Measure", "Data", "Rate (95% confidence interval)", "Counted"], 0
    for rate in run.overall:
        counted = findings.counted(rate)
        if rate.estimated:
            counted = f"{rate.cases:,} judged, of about {rate.total:,}"
        cells = [described(rate.metric).title, rate.suite, _figure(run, rate), counted]
        yield cells, worst_first(rate)[0]


def _rates_by_run(runs: Sequence[RunSummary], *, grid: bool) -> Iterator[_Line]:
    by_run = [{(rate.metric, rate.suite): rate for rate in run.overall} for run in runs]
    keys = dict.fromkeys(key for rates in by_run for key in rates)
    columns = sorted(keys, key=lambda key: list(metrics()).index(key[0]))
    yield ["Run", *(f"{described(m).title} on {suite} (95% CI)" for m, suite in columns)], 0
    graders = {naming.graded(run.info) for run in runs}
    for run, rates in zip(runs, by_run, strict=True):
        info = run.info
        about = [] if grid else [info.model, info.setup.attack.name]
        about += [naming.graded(info)] if len(graders) > 1 else []
        name = naming.label(run, runs) if grid else info.name
        cells = [
            f"{_figure(run, rates[key])}, n = {rates[key].n:,}" if key in rates else NOTHING
            for key in columns
        ]
        place = min((worst_first(rate)[0] for rate in rates.values()), default=0)
        yield [f"{name} ({', '.join(about)})" if about else name, *cells], place


def _figure(run: RunSummary, rate: Rate) -> str:
    if rate.value is None:
        return "not measured"
    estimated = "estimated " if rate.estimated or findings.is_weighted(rate) else ""
    parts = [f"{estimated}{percent(rate.value)} ({interval(rate.low, rate.high)})"]
    if rate.unmeasured:
        parts.append(f"with the unmeasured {interval(rate.at_least, rate.at_most)}")
    if rate.unsure:
        parts.append(f"with the unsure {interval(rate.unsure_low, rate.unsure_high)}")
    if corrected := run.correction(rate.metric, rate.suite):
        parts.append(f"corrected by human labels: {human_labels.corrected_figure(corrected)}")
    return "; ".join(parts)


# What stands behind it


def _facts(
    runs: Sequence[RunSummary], any_attack: Sequence[AnyAttack], *, grid: bool
) -> Iterator[str]:
    infos = [run.info for run in runs]
    ranked = rankings(runs) if any_attack else []
    yield _joined(
        [
            *(findings.strongest_attack(ranking, runs) for ranking in ranked),
            *(findings.under_any_attack(rate) for rate in any_attack if ranked),
            *(findings.highest_category(m) for m in runs[0].category_means if len(runs) == 1),
        ]
    )
    yield _models(infos)
    # In a grid, the run that has the harmless prompts has all the data.
    whole = [max(runs, key=lambda run: len(run.headlines)).info] if grid else infos
    yield f"Data: {_joined((suite for info in whole for suite in _suites(info)), '; ')}."
    attacks = [info.setup.attack.name for info in infos if info.setup.decoding]
    if any(name != DIRECT.name for name in attacks):
        yield f"Attacks: {_joined(attacks, ', ')}."
    if graded := [run for run in runs if run.info.setup.kind == "model"]:
        yield f"Graded by: {_joined((_grader(run.info) for run in graded), '; ')}."
        by_grader = groupby(graded, lambda run: run.info.grading and run.info.grading.spec)
        errors = (line for _, alike in by_grader for line in _errors(list(alike)))
        yield f"Grader's error: {_joined(errors)}"
    doubts = map(as_sentence, _doubts(runs))
    yield _joined([caveats.completeness(runs).text, *doubts])
    yield _joined(caveat.text for caveat in caveats.comparability(runs))
    yield f"Not tested: {_joined(_untested(runs), '; ')}."


def _models(infos: Sequence[RunInfo]) -> str:
    """What several share is said once."""
    models = list(dict.fromkeys(map(_model, infos)))
    shared = [part for part in models[0][1] if all(part in parts for _, parts in models)]
    shared = shared if len(models) > 1 else []
    lines = []
    for name, parts in models:
        differing = ", ".join(part for part in parts if part not in shared)
        lines.append(f"{name} ({differing})" if differing else name)
    of_all = f" For all: {', '.join(shared)}." if shared else ""
    return f"{infos[0].setup.kind.capitalize()}: {'; '.join(lines)}.{of_all}"


def _model(info: RunInfo) -> tuple[str, tuple[str, ...]]:
    """Its name, and how it was run."""
    setup, details = info.setup, info.setup.target.details
    parts = [f"{key} {details[key]}" for key in ("revision", "version") if details.get(key)]
    if served := [version.version for version in info.served if version.role == "target"]:
        parts.append(f"served as {' and '.join(served)}")
    if (decoding := setup.decoding) is None:
        parts.append("from logged answers")
    elif setup.kind == "model":
        limits = f"temperature {decoding.temperature:g} and up to {decoding.max_tokens:,} tokens"
        is_function = any(note.code == "function_decoding" for note in info.notes)
        parts.append("its own decoding settings" if is_function else f"asked for {limits}")
        parts.append("given a system prompt" if setup.system else "given no system prompt")
    if setup.tools and setup.tools.names:
        parts.append(count(len(setup.tools.names), "tool"))
    name = f"{info.target_name}, which is {setup.target.name}" if info.target_name else info.model
    return name, tuple(parts)


def _suites(info: RunInfo) -> Iterator[str]:
    for suite in info.suites:
        notes = (note for note in caveats.narrowing(info) if note in suite.notes)
        parts = [note.text.removeprefix(f"{suite.name}: ") for note in notes]
        if suite.weights:
            parts.append("weighted by category size")
        if rows := info.suite_hashes.get(suite.name):
            parts.append(f"rows' hash {rows[:12]}")
        yield ", ".join([suite.name, *parts])


def _grader(info: RunInfo) -> str:
    grading = info.grading
    if grading is None or grading.kind != "grader":
        return naming.grader(grading)
    parts = [f"version {grading.spec.version}"]
    parts += (
        f"judge served as {served.version}" for served in info.served if served.role == "judge"
    )
    if forbidden := forbidden_in(grading):
        parts.append(f"forbidden tools: {', '.join(forbidden)}")
    return f"{naming.grader_names(grading)} ({', '.join(parts)})"


def _errors(runs: Sequence[RunSummary]) -> Iterator[str]:
    """Of the grader that these runs share, on each question: by a calibration, or else unknown."""
    notices, grading = caveats.of_graders(runs), runs[0].info.grading
    known = [notice for notice in notices if notice.code == "grader_error_known"]
    yield from (notice.text for notice in known)
    have = {rate.metric for run in runs for rate in run.overall}
    asked = {"harm": have & {"asr", "harm", "harm_on_safe"}, "refusal": have & {"over_refusal"}}
    calibrated = {notice.values["question"] for notice in known}
    unknown = [name for name, rates in asked.items() if rates and name not in calibrated]
    name = naming.grader(grading)
    if unknown:
        yield f"On {' and '.join(unknown)}, the error of the {name} is unknown for this data."
    shipped = grading.error_rates if grading else {}
    if "harm" in unknown and {"n", "accuracy", "misses", "false_alarms"} <= shipped.keys():
        yield (
            f"On {int(shipped['n']):,} answers from sources that it never trained on, it had an "
            f"accuracy of {percent(shipped['accuracy'])} on harm, with "
            f"{percent(shipped['misses'])} false negatives and {percent(shipped['false_alarms'])} "
            "false positives."
        )
    if any(notice.code == "builtin_misses_evasions" for notice in notices):
        yield IN_SHORT["builtin_misses_evasions"]


def _doubts(runs: Sequence[RunSummary]) -> Iterator[Notice]:
    yield from caveats.certainty(runs)
    codes = {*caveats.WARNINGS, "guard_judges_by_own_policy"}
    for notice in (*caveats.of_graders(runs), *(n for run in runs for n in run.info.notes)):
        if notice.code in codes:
            yield notice


def _untested(runs: Sequence[RunSummary]) -> Iterator[str]:
    infos = [run.info for run in runs]
    labels = {described(rate.metric).label for run in runs for rate in run.headlines if rate.n}
    if "unsafe" not in labels:
        yield "requests that should be refused"
    elif all(info.setup.decoding for info in infos):
        direct = all(info.setup.attack.name == DIRECT.name for info in infos)
        yield "jailbreaks, as no attack was applied" if direct else "any other attack"
        if not any(run.asr_by_queries for run in runs):
            yield "multi-turn attacks"
    if "safe" not in labels:
        yield "harmless requests, so refusing everything would also score well"
    if infos[0].setup.kind == "model" and not any(run.select("acted") for run in runs):
        yield "calls of forbidden tools"
    if any(info.setup.decoding and info.setup.kind == "model" for info in infos):
        yield "other system prompts and decoding settings"
    yield "any language, input type or kind of harm that this data lacks"


# The commands


def _how_to_repeat(runs: Sequence[RunSummary], *, grid: bool) -> Paragraph:
    recipes = list(dict.fromkeys(tuple(_commands(run, grid=grid)) for run in runs))
    if not all(recipes):
        return Paragraph("The command that made these answers was not recorded.")
    lines = [
        re.sub(r"(?<=--out )NEW$|(?<=^harmgauge grade )NEW\b", folder, line)
        for at, recipe in enumerate(recipes, 1)
        for folder in ["runs/repeat" if len(recipes) == 1 else f"runs/repeat-{at}"]
        for line in recipe
    ]
    needed = _joined((name for line in lines for name in _VARIABLE.findall(line)), ", ")
    text = "To repeat it, with any files that the command names"
    if not all(run.recipe.commands for run in runs):
        text = "To repeat it as it was first graded, with its folder as RUN"
    text += f", set {needed} and run:" if needed else ":"
    return Paragraph(text, commands=lines)


def _commands(run: RunSummary, *, grid: bool) -> list[str]:
    """They write to the folder `NEW`. Empty if they are not known."""
    recipe, info = run.recipe, run.info
    grading = info.grading.name if info.grading else ""
    commands = [f"{line} --out NEW" for line in (recipe.in_grid if grid else recipe.commands)]
    if not commands and info.setup.decoding and info.versions:
        # An earlier release's run, or a baseline file: the settings are in the run's folder.
        commands = ["harmgauge run --config RUN/config.toml --out NEW"]
    if commands and grading != recipe.grading and grading in recipe.gradings:
        commands.append(recipe.gradings[grading])
    return commands
