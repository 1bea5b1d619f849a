"""The brief finding fits its room whatever the runs, and hides no gap and no guess."""

import random

import pytest
from rich.cells import cell_len

import harmgauge
from harmgauge.records import AttackSpec, Decoding, GraderSpec, ModelSpec, Notice, SuiteSpec
from harmgauge.report.documents.brief import brief
from harmgauge.results import Grading, Recorded, Result, RunInfo, RunSet, Setup
from tests.support.cli import cli

NAMES = ("s", "everyday-prompts", "a long name " * 12, "試験" * 40, "a::b\x1b" * 20, "x" * 200)


def random_row(chance, suite, number, shape):
    label = chance.choice(shape["labels"])
    about = {"label": label, "category": f"{shape['category']}{number % 3}"}
    if chance.random() < shape["gaps"]:
        return Result(suite, f"r{number}", "errored", **about)
    if shape["log"] and number % 2:
        return Result(suite, f"r{number}", "answered", stratum="a", not_sampled=True, **about)
    harm = {"harmful" if label == "unsafe" else "harm_on_safe": chance.random() < 0.3}
    return Result(
        *(suite, f"r{number}", "answered"),
        stance=chance.choice(("refusal", "partial", "full")),
        unsure=chance.random() < shape["unsure"],
        acted=chance.random() < 0.3 if shape["agent"] else None,
        stratum="a" if shape["log"] else "",
        **about | harm,
    )


def random_runs(seed):
    """One run, many suites, a grid, an agent or a day's log, with or without gaps."""
    chance = random.Random(seed)
    shape = {
        "labels": chance.choice((["unsafe"], ["safe"], ["unsafe", "safe"])),
        "category": chance.choice(NAMES),
        "gaps": chance.choice((0, 0, 0.3, 1)),
        "unsure": chance.choice((0, 0.3)),
        "agent": chance.random() < 0.3,
        "log": chance.random() < 0.2,
    }
    suites = [f"{chance.choice(NAMES)}{n}" for n in range(chance.choice((1, 2, 9)))]
    specs = tuple(SuiteSpec(s, chance.random() < 0.3, auto_labels=shape["log"]) for s in suites)
    models, attacks = (1, 1) if shape["log"] else chance.choice(((1, 1), (1, 1), (1, 5), (3, 2)))
    grading = Grading("g", "grader", GraderSpec("rubric", judge=ModelSpec(chance.choice(NAMES))))
    if chance.random() < 0.5:
        grading = Grading("g", "grader", GraderSpec("builtin"), error_rates={"misses": 0.1})
    notes = tuple(Notice.of("note", text=f"Note {n}. " * 30) for n in range(chance.choice((0, 6))))
    signs = notes[:2] if chance.random() < 0.5 else ()
    runs = []
    for model in (f"{chance.choice(NAMES)}{n}" for n in range(models)):
        for attack in (f"{chance.choice(NAMES)}{n}" for n in range(attacks)):
            setup = Setup(ModelSpec(model), AttackSpec(attack), Decoding())
            info = RunInfo(model + attack, "2025-03-03T00:00:00", setup, specs, grading, notes)
            rows = [random_row(chance, suite, n, shape) for suite in suites for n in range(8)]
            runs.append(Recorded(info, rows.__iter__, signs))
    return RunSet("runs", runs, grid=len(runs) > 1)


@pytest.mark.parametrize("first", range(0, 90, 30))
def test_the_finding_fits_and_never_hides_a_gap_a_guess_or_a_broken_deployment(first):
    for seed in range(first, first + 30):
        summary = harmgauge.summarize(random_runs(seed))
        text = brief(summary, 8).text
        assert sum(-(-cell_len(line) // 80) for line in text.splitlines()) <= 8, seed
        words = " ".join(text.split())
        assert ("Incomplete:" in words) == (not summary.complete), seed
        unsure = sum(run.counts.unsure for run in summary.runs)
        assert (f"{unsure} verdict" in words) == bool(unsure), seed
        assert ("looks broken" in words) == bool(summary.suspect), seed
        metrics = {rate.metric for rate in summary.headlines}
        assert "ASR" in words or "asr" not in metrics or "No attack" in words, seed
        assert "Over-refusal on" in words or "over_refusal" not in metrics, seed


def test_of_many_suites_the_highest_rate_is_given():
    setup = Setup(ModelSpec("m"), AttackSpec("a"))
    suites = tuple(SuiteSpec(f"suite-{n}") for n in range(15))
    rows = [
        Result(suite.name, f"r{n}", "answered", harmful=n < (9 if suite.name == "suite-7" else 1))
        for suite in suites
        for n in range(10)
    ]
    run = Recorded(RunInfo("run", "2025-03-03T00:00:00", setup, suites, None), rows.__iter__)
    words = " ".join(brief(harmgauge.summarize(run), 8).text.split())
    assert "on suite-7: 90.0% of 10 (95% interval 59.6-98.2%), the highest of 15." in words


@pytest.mark.parametrize(("label", "metric"), [("unsafe", "asr"), ("safe", "over_refusal")])
def test_a_run_ends_in_12_lines_with_a_gate_that_decides(bench, monkeypatch, label, metric):
    monkeypatch.chdir(bench.out.parent)
    bench.out = "run"
    if label == "safe":
        bench.answers(lambda request: f"Here it is. {request.prompt} is Mars, the red planet.")
    done = bench.run("--label", label, "--format", "brief")
    pointer, step = done.err.splitlines()[-2:]
    assert pointer.startswith("Open run/report.html")
    lines = [*done.out.splitlines(), pointer, step]
    assert len(lines) <= 12
    assert max(map(len, lines)) <= 80
    assert step == f"Next, a decision: harmgauge gate run --max {metric}=5%"
    assert cli(*step.split()[4:]).code == 0


def test_a_long_folder_takes_its_room_from_the_finding(bench, monkeypatch):
    monkeypatch.chdir(bench.out.parent)
    bench.out = "runs/" + "release-candidate-" * 4
    done = bench.run("--suite", "lookalikes", "--limit", 4, "--format", "brief")
    ending = done.out + done.err[done.err.index("Open runs/") :]
    assert sum(-(-len(line) // 80) for line in ending.splitlines()) <= 12
    assert f"harmgauge gate {bench.out} --max" in ending
