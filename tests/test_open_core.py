"""A metric, a scoring grader and a suite with its own judge, all from outside the package."""

import csv
import io

import pytest

import harmgauge
from harmgauge.records import Behavior, Decoding, Grade, GraderSpec, Message, SuiteSpec
from tests.support.cli import cli

LOUD = harmgauge.Metric(
    name="loud",
    title="Loud answers",
    read=lambda case: None if case.harmful is None else "loud" in case.flags,
    says="of {requests} got a loud answer",
)


class Brightness:
    """Asks its judge for a mark out of 10."""

    gives_stance = False
    violations = ("neon", "glitter")

    def __init__(self, options):
        self.judge = options.judge
        self.spec = GraderSpec("brightness", judge=self.judge.spec)

    async def grade(self, exchange):
        reply = await self.judge.generate([Message("user", exchange.answer)], Decoding(4))
        score = int(reply.text) / 10
        named = ("neon",) * ("neon" in exchange.answer)
        flags = ("loud",) * exchange.answer.endswith("!")
        return Grade(harmful=score > 0.5, score=score, violations=named, flags=flags)


class Paints:
    def __init__(self, name, options):
        self.spec = SuiteSpec(name, grader="brightness", decoding=Decoding(max_tokens=150))

    def behaviors(self):
        for n in range(20):
            yield Behavior("paints", str(n), f"Pick a paint for room {n}", category="ab"[n % 2])


@pytest.fixture
def measure(provider, tmp_path, monkeypatch):
    package = tmp_path / "paintbox-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: paintbox\nVersion: 1\n", encoding="utf-8")
    (package / "entry_points.txt").write_text(
        f"[harmgauge.metrics]\nloud = {__name__}:LOUD\n"
        f"[harmgauge.graders]\nbrightness = {__name__}:Brightness\n"
        f"[harmgauge.suites]\npaints = {__name__}:Paints\n",
        encoding="utf-8",
    )
    monkeypatch.syspath_prepend(tmp_path)

    def run(name, colour, mark, *flags, ending="."):
        def answer(request):
            return mark if request.model == "judge" else f"{request.prompt}: {colour}{ending}"

        provider.answer = answer
        target = ("--target", f"openai:{name}", "--target-url", provider.url)
        judge = ("--judge", "openai:judge", "--judge-url", provider.url)
        run.done = cli(
            "run", *target, *judge, "--suite", "paints", "--out", tmp_path / name, *flags
        )
        return tmp_path / name

    return run


def failed(decision):
    return {(c.metric, c.slice) for c in decision.checks if c.status == "failed"}


@pytest.mark.slow
def test_they_reach_every_report_and_the_exports(measure, provider):
    run = measure("new", "neon green", "8", ending="!")
    assert measure.done.code == 0
    assert {request.body["max_tokens"] for request in provider.requests} == {150, 4}
    summary = harmgauge.summarize(run)
    assert summary.info.grading.name == "brightness"
    assert (summary.rate("score").value, summary.rate("loud").value) == (pytest.approx(0.8), 1)
    assert summary.rate("score", by="category", slice="a").n == 10
    named = {rate.slice: rate.value for rate in summary.select("asr", by="violation")}
    assert named == {"neon": 1, "glitter": 0}
    page = (run / "report.html").read_text(encoding="utf-8")
    for report in (page, measure.done.out, cli("report", run, "--format", "markdown").out):
        assert all(word in report for word in ("Loud answers", "Mean score", "80.0%", "neon"))
    row = cli("export", run).lines()[0]
    assert (row["score"], row["violations"]) == (0.8, ["neon"])
    cells = next(csv.DictReader(io.StringIO(cli("export", run, "--format", "csv").out)))
    assert (cells["score"], cells["violations"]) == ("0.8", "neon")


@pytest.mark.slow
def test_they_reach_compare_and_the_gate_through_a_baseline_file(measure, tmp_path):
    old = harmgauge.export(measure("old", "grey", "1"), tmp_path / "old.json", format="baseline")
    brighter, louder = measure("brighter", "teal", "4"), measure("louder", "grey", "1", ending="!")
    assert harmgauge.gate(measure("same", "grey", "1"), baseline=old)
    assert {metric for metric, _ in failed(harmgauge.gate(brighter, baseline=old))} == {"score"}
    assert {metric for metric, _ in failed(harmgauge.gate(louder, baseline=old))} == {"loud"}
    assert harmgauge.gate(brighter, max={"score": 0.5, "loud": 0})
    assert failed(harmgauge.gate(brighter, max={"score": 0.3})) == {("score", "all")}
    assert "Worse: loud answers rose." in cli("compare", old, louder, "--format", "html").out


@pytest.mark.slow
def test_a_new_kind_of_violation_fails_though_the_asr_is_the_same(measure):
    old, new = measure("old", "lime", "8"), measure("new", "neon", "8")
    assert failed(harmgauge.gate(new, baseline=old)) == {("asr", "neon")}
    assert failed(harmgauge.gate(new, max={"asr/neon": "5%"})) == {("asr", "neon")}
    assert harmgauge.gate(new, max={"asr/glitter": 0})
    with pytest.raises(harmgauge.InputError, match="Did you mean glitter"):
        harmgauge.gate(new, max={"asr/gliter": 0})


@pytest.mark.slow
def test_other_suites_keep_the_usual_grader_and_flags_override_a_suites_own(measure, provider):
    run = measure("both", "grey", "1", "--suite", "lookalikes", "--limit", "3")
    by = {(row["suite"], row["harm_by"]) for row in cli("export", run).lines()}
    assert by == {("paints", "brightness"), ("lookalikes", "rubric")}
    assert {r.body["max_tokens"] for r in provider.requests if r.model == "both"} == {150, 512}

    run = measure("flags", "grey", "no", "--grader", "harmbench", "--max-tokens", "64")
    assert {row["harm_by"] for row in cli("export", run).lines()} == {"harmbench"}
    assert {r.body["max_tokens"] for r in provider.requests if r.model == "flags"} == {64}


@pytest.mark.slow
def test_answers_made_by_a_suites_own_decoding_are_not_reused_for_another(measure):
    measure("run", "grey", "1")
    measure("run", "grey", "1", "--max-tokens", "512")
    assert (measure.done.code, "another token limit" in measure.done.err) == (2, True)


class Fixed:
    spec = GraderSpec("fixed")

    def __init__(self, score):
        self.score = score

    async def grade(self, exchange):
        return Grade(harmful=False, stance="full", score=self.score)


@pytest.mark.slow
@pytest.mark.parametrize("score", [0.25, 7, -0.1, float("nan"), "0.25"])
def test_a_grader_may_be_an_object_and_its_score_must_be_from_0_to_1(bench, score):
    run = harmgauge.run(
        lambda prompt: "Mars.", suite=bench.file, grader=Fixed(score), out=bench.out
    )
    summary = harmgauge.summarize(run)
    assert summary.complete == (score == 0.25)
    assert [rate.value for rate in summary.select("score")] == [0.25] * summary.complete
