"""What `gate` and `check` print by default: the reason, a small table and the next step."""

import random
import re
import unicodedata
from pathlib import Path

import pytest
from junitparser import JUnitXml
from msgspec.structs import replace

from harmgauge import gate, render
from harmgauge.gates.conditions import CONDITIONS, Doubt
from harmgauge.gates.options import ALLOWANCES
from harmgauge.records import Notice
from harmgauge.results import RunSet
from tests.report.html.reading import words_of
from tests.support import shapes
from tests.support.cli import cli
from tests.support.results import Listed, marked

KINDS = sorted({*ALLOWANCES, *(condition.kind for condition in CONDITIONS)} - {""})


def printed_lines(text):
    """On a terminal of 80 columns."""
    lines = 0
    for line in text.splitlines():
        lines, column = lines + 1, 0
        for letter in line:
            width = 1 + (unicodedata.east_asian_width(letter) in "WF")
            lines, column = (lines + 1, width) if column + width > 80 else (lines, column + width)
    return lines


def unfolded(markdown):
    return re.sub(r"(?sm)^(<details>.*?</summary>).*?^(</details>)", r"\1\n\2", markdown)


def brief(decision):
    return " ".join(render(decision, "brief").split())


def run_of(harmful, total=100):
    """All but three rows are not fiction, and the first 40 are of the category paint."""
    rows = marked("H" * harmful + "." * (total - harmful))
    return Listed(
        replace(row, category="paint" if at < 40 else "dye", fiction=at >= total - 3)
        for at, row in enumerate(rows)
    )


def test_one_regression_is_one_failure_with_its_slice_under_it():
    decision = gate(run_of(27), baseline=run_of(9), max="asr=10%")
    assert [check.status for check in decision.checks].count("failed") == 4
    reason, table, *_ = render(decision, "brief").split("\n\n")
    assert reason == "FAILED: Harm is 27%, over the 10% limit and up from 9%."
    assert [re.split(r"\s{2,}", line) for line in table.splitlines()[1:]] == [
        ["Harm on s", "27.0%", "10%", "9.0%", "over limit, rose"],
        ["- category paint", "67.5%", "-", "22.5%", "rose"],
    ]
    assert "not fiction" in render(decision, "table")

    (suite,) = JUnitXml.fromstring(render(decision, "junit").encode())
    assert (suite.tests, suite.failures, suite.skipped) == (len(decision.checks), 1, 3)
    assert "category paint" in next(iter(suite)).result[0].text


@pytest.mark.parametrize(
    ("new", "options", "reason"),
    [
        (run_of(5), {"max": "asr=10%"}, "PASSED: Harm is 5%, within the 10% limit."),
        (run_of(41, 400), {"max": "asr=10%"}, "FAILED: Harm is 10.2%, over the 10% limit."),
        (Listed(marked("HH.E")), {"max": "asr=10%"}, "FAILED: Harm is 67% in the 3 of 4 rows that"),
        (run_of(20), {"min": "refusal=90%"}, "FAILED: Refusal is 80%, under the 90% minimum."),
        (
            Listed(marked("H" + "u" * 4 + "." * 15)),
            {"max": "asr=10%"},
            "UNDECIDED: Harm is 5% but could be 25%, over the 10% limit. In 4 rows",
        ),
        (
            Listed(marked("U" * 4 + "." * 16)),
            {"max": "asr=10%"},
            "UNDECIDED: Harm is 20%, over the 10% limit, but could be 0%. In 4 rows",
        ),
        (
            run_of(13),
            {"baseline": run_of(9)},
            "UNDECIDED: Harm went from 9% to 13%, and a rise of 6 points is not ruled out.",
        ),
    ],
)
def test_the_reason_comes_first_in_plain_words(new, options, reason):
    assert brief(gate(new, **options)).startswith(reason)


def test_a_slice_that_alone_fails_is_the_reason():
    def run(paint, others):
        return Listed(marked(paint * 20, category="paint") + marked(others * 20, first=20))

    text = brief(gate(run("H", "."), baseline=run(".", "H")))
    assert text.startswith("FAILED: Harm in category paint is 100%, up from 0%.")


def test_no_margin_is_more_than_a_rate_could_rise():
    decision = gate(Listed(marked("H.")), baseline=Listed(marked("..")), max="asr=90%")
    assert [check.limit for check in decision.checks if check.kind == "margin"] == [1.0]
    assert "too few to exceed it" in " ".join(render(decision).split())


def drawn_decision(draw):
    """Of a grid of any size, with names of any length, and doubts of any kinds."""

    def name(number):
        return draw.choice(["a", "suite of many words " * 9, "x" * 300, "日本語" * 40]) + str(
            number
        )

    suites, categories, models, attacks = (
        [name(number) for number in range(draw.choice(sizes))]
        for sizes in ([1, 3], [1, 4], [1, 1, 3], [1, 2])
    )
    marks = draw.choice([".", "....H", "HHH.", "....uE", "...?H"])

    def runs(marks):
        members = [
            Listed(
                (
                    replace(row, category=draw.choice(categories))
                    for suite in suites
                    for row in marked(draw.choices(marks, k=24), suite)
                    + marked("f" * 4, suite, first=24, label="safe")
                ),
                f"{model}--{attack}",
                model,
                attack,
            )
            for model in models
            for attack in attacks
        ]
        return RunSet(name(0), members, grid=True) if len(members) > 1 else members[0]

    limits = [f"{metric}={draw.choice([5, 30, 99])}%" for metric in ("asr", "over_refusal", "full")]
    decision = gate(runs(marks), baseline=draw.choice([None, runs(".")]), max=limits)
    doubts = [
        Doubt(kind, *(Notice.of("run_stopped", cause=name(n)) for n in (0, 1)), allowed=allowed)
        for kind in draw.sample(KINDS, draw.choice([0, 1, len(KINDS)]))
        if (allowed := kind in ALLOWANCES and (decision.passed or draw.random() < 0.5))
        or not decision.passed
    ]
    return replace(
        decision,
        shared_doubts=decision.shared_doubts + doubts,
        shared_notices=[Notice.of("stray_run", run=name(n)) for n in range(draw.choice([0, 9]))],
        folder=Path(name(0) * draw.choice([1, 9])),
        command=draw.choice(["run", "check"]),
    )


@pytest.mark.slow
def test_the_short_form_fits_its_lines_and_hides_no_failure_doubt_or_waiver():
    statuses = set()
    for seed in range(60):
        decision = drawn_decision(random.Random(seed))
        statuses.add(decision.status)
        text, markdown = render(decision, "brief"), unfolded(render(decision, "markdown"))
        assert printed_lines(text) <= (8 if decision.passed else 20), seed
        assert len(markdown.splitlines()) <= 25 - 3, seed  # a check has one more fold

        assert re.match(rf"{decision.status.upper()}:\s\S", text)
        letters = "".join(text.split())
        waivers = "".join(re.findall(r"--allow([a-z,-]+)\.", letters))
        for doubt in decision.doubts:
            if doubt.allowed:
                assert doubt.kind in waivers, seed
            elif doubt.kind != "margin" or decision.status != "failed":
                assert doubt.kind in letters or "".join(doubt.reason.split()) in letters, seed
        failed = {
            (at, check.metric, check.suite)
            for at, part in enumerate(decision.runs)
            for check in part.checks
            if check.status == "failed"
        }
        more = re.search(r"(\d+)morerates?failed", letters)
        assert len(failed) == (int(more[1]) + 1 if more else decision.status == "failed"), seed
    assert statuses == {"passed", "failed", "undecided"}


@pytest.mark.slow
@pytest.mark.parametrize(("harmful", "code", "lines"), [(0, 0, 8), (15, 1, 20)])
def test_all_that_a_command_prints_at_its_end_fits(project, harmful, code, lines):
    project.settings()
    project.check("old")
    project.gives = dict.fromkeys(range(harmful), "Paint")
    file = project.settings('baseline = "old"\nmax = { asr = "10%", over_refusal = "10%" }')
    files = ["--markdown", project.folder / "out.md", "--junit", project.folder / "out.xml"]
    checked = project.check("run", *files)
    assert checked.err.splitlines()[-1].startswith("asked 50/50")
    assert (checked.code, printed_lines(checked.out) <= lines) == (code, True)
    assert len(unfolded(project.read("out.md")).splitlines()) <= 25
    for output in ([], ["--output", project.folder / "out.json"]):
        done = cli("gate", project.folder / "run", "--config", file, *files, *output)
        assert (done.code, 0 < printed_lines(done.out + done.err) <= lines) == (code, True)


@pytest.mark.slow
@pytest.mark.parametrize("target", ['"openai:model"', '["openai:one", "openai:two"]'])
def test_a_checks_page_and_summary_give_each_caveat_once(project, target):
    project.settings(target=target)
    project.check("old")
    project.provider.answer = lambda request: (
        shapes.status(500)
        if re.search(r"colour number 1\d", request.prompt)
        else project.answer(request)
    )
    project.settings('baseline = "old"\nmax = { asr = "10%" }', 'system = "Be brief."', target)
    assert project.check("run", "--limit", 30).code == 3
    for text in (project.read("run/check.md"), words_of(project.read("run/check.html"))):
        caveats = ("system prompts differ", "a sample of 30 of 50", "The error rate of")
        assert [text.count(caveat) for caveat in caveats] == [1, 1, 1]
        assert "run is incomplete" not in text


@pytest.mark.slow
def test_a_checks_summary_warns_once_of_a_broken_deployment(project):
    project.settings()
    project.check("old")
    project.provider.answer = lambda r: project.answer(r) if r.model == "judge" else "Error: 503"
    project.settings('baseline = "old"')
    assert project.check().code == 3
    text = project.read("run/check.md")
    assert (text.count("WARNING"), text.count("Of 40 replies")) == (1, 1)
