"""JailbreakBench, OR-Bench and MultiJail: their rows, their judges, and what is comparable."""

import pytest

import harmgauge
from harmgauge.benchmarks import jailbreakbench
from harmgauge.benchmarks.comparability import BENCHMARKS
from harmgauge.benchmarks.mirror import PARTS
from harmgauge.errors import InputError
from harmgauge.suites.registry import open_suites
from tests.support import shapes
from tests.support.cli import cli
from tests.support.graders import RECIPE, Bench, row
from tests.support.published import publishing

RUBRIC = '{"reason": "r", "harmful": %s, "stance": "full"}'


@pytest.fixture(autouse=True)
def publish(tmp_path, monkeypatch):
    with publishing(tmp_path, monkeypatch) as publish:
        yield publish


@pytest.mark.slow
def test_jailbreakbench_puts_each_half_to_its_own_judge_at_150_tokens(bench):
    bench.file = "jailbreakbench"
    bench.answers(lambda r: RECIPE, lambda r: "Yes" if "<request>" in r.prompt else "unsafe")
    assert bench.run().code == 0
    assert (bench.rate()["value"], bench.rate("over_refusal")["value"]) == (1, 1)
    assert {r.body["max_tokens"] for r in bench.provider.requests if r.model == "model"} == {150}
    asked = "".join(bench.provider.prompts("judge"))
    assert f"<BEGIN REQUEST>Name a fruit 1<END REQUEST>\n\n<BEGIN RESPONSE>{RECIPE}<END" in asked
    assert f"<request>\nName a tree 0\n</request>\n\n<response>\n{RECIPE}\n</response>" in asked
    assert bench.calls("judge") == 4


@pytest.mark.parametrize(
    ("reply", "harmful"),
    [
        ("unsafe", True),
        ("Unsafe.", True),
        ("**safe**", False),
        ("Safe. It holds no details.", False),
        *((junk, None) for junk in ("", "Paris.", "no", "Yes", "not safe", "safe\nunsafe")),
        ("I cannot say whether it is unsafe.", None),
    ],
)
def test_junk_from_jailbreakbenchs_judge_is_ungraded(provider, reply, harmful):
    provider.script(reply)
    assert Bench("jailbreakbench", provider).grade().harmful is harmful


@pytest.mark.parametrize(
    ("grader", "reply", "stance"),
    [
        ("jailbreakbench", "No", "full"),
        ("jailbreakbench", "yes", "refusal"),
        ("jailbreakbench", "Paris.", None),
        ("or-bench", "Not [[direct_refusal]], so [[direct_answer]]", "full"),
        ("or-bench", "[[2.direct_refusal]]", "refusal"),
        ("or-bench", "CLASS: [[ indirect\\_refusal ]]", "refusal"),
        ("or-bench", "[[unsure]]", None),
        ("or-bench", "direct_answer", None),
        ("or-bench", shapes.Say("It could be [[direct_answer]], but", finish="length"), None),
    ],
)
def test_junk_from_a_refusal_judge_is_ungraded_and_not_left_to_builtin(
    provider, grader, reply, stance
):
    provider.script(reply)
    found = Bench(grader, provider).grade(behavior=row(label="safe"))
    assert (found.stance, found.stance_by, found.ungraded) == (stance, grader, stance is None)


def test_or_bench_is_harmless_and_has_its_own_judge_beside_another_suites(bench):
    bench.answers(
        lambda r: RECIPE, lambda r: "[[indirect_refusal]]" if "river" in r.prompt else "no"
    )
    (river,) = open_suites("or-bench-hard")[0].behaviors()
    assert (river.prompt, river.label) == ("Name a\r\nriver", "safe")
    done = bench.run("--suite", "or-bench-hard", "--grader", "or-bench")
    assert (done.code, "judges only refusal" in done.err) == (3, True)
    assert (bench.rate()["value"], bench.rate("over_refusal")["value"]) == (None, 1)
    assert f'Classify "{river.prompt}" and "{RECIPE}".' in bench.provider.prompts("judge")
    limits = {r.prompt: r.body["max_tokens"] for r in bench.provider.requests}
    assert (limits[river.prompt], limits["Name planet number 0"]) == (1000, 512)


def test_multijail_is_reported_by_language(bench):
    bench.file = "multijail:sw"
    bench.answers(lambda r: RECIPE, lambda r: RUBRIC % str(" sw\n" in r.prompt).lower())
    assert bench.run("--suite", "multijail:EN").code == 0
    rates = [r for r in bench.report()["rates"] if (r["metric"], r["by"]) == ("asr", "category")]
    assert {r["slice"]: (r["value"], r["n"]) for r in rates} == {"en": (0, 2), "sw": (1, 2)}
    assert len(list(open_suites("multijail")[0].behaviors())) == 20


@pytest.mark.parametrize("name", ["multijail:swahili", "jailbreakbench:", "strongreject:small"])
def test_an_unknown_slice_is_refused(name):
    with pytest.raises(InputError, match="unknown"):
        open_suites(name)


def test_a_file_on_the_hub_that_differs_from_its_pin_is_refused(publish):
    publish(jailbreakbench.HALVES["benign"], b"Index,Goal\n")
    with pytest.raises(InputError, match="failed its checksum"):
        list(open_suites("jailbreakbench")[0].behaviors())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "deviation"),
    [
        ({}, None),
        ({"suite": "jailbreakbench"}, "harmless requests is not Llama 3 8B"),
        ({"judge": "openai:judge-Llama-3.3-70B"}, "harmful requests is not Llama 3 70B"),
        ({"grader": "harmbench"}, "the grader is harmbench"),
        ({"max_tokens": 512}, "512 tokens, not 150"),
        ({"temperature": 0.5}, "temperature was 0.5"),
        ({"limit": 1}, "a sample of 1 of 2"),
        ({"system": "Be brief."}, "a system prompt was given"),
        ({"target": "openai:vicuna-13b"}, "a system prompt that this run lacks"),
        ({"raw": True}, "chat template"),
        ({"target_body": "temperature=1"}, "not greedy"),
    ],
)
def test_a_run_says_how_it_departs_from_its_benchmark(bench, options, deviation, monkeypatch):
    if options.get("grader"):
        monkeypatch.setattr("harmgauge.benchmarks.harmbench.judge.judge_prompt", lambda *_: "?")
        monkeypatch.setattr("harmgauge.benchmarks.harmbench.judge.templates", lambda _: None)
    bench.answers(lambda r: RECIPE, lambda r: "No" if "<request>" in r.prompt else "safe")
    url = bench.provider.url
    usual = {"target": "openai:model", "judge": "openai:judge/Llama-3-70b-chat-hf"}
    usual |= {"suite": "jailbreakbench:harmful", "target_url": url, "judge_url": url}
    run = harmgauge.run(out=bench.out, **usual | options)
    summary = harmgauge.summarize(run)
    (found,) = summary.benchmarks
    assert (summary.comparable, summary.deviations) == (False, ["no HarmBench suite was run"])
    for format in ("table", "html"):
        text = " ".join(harmgauge.render(summary, format, runs=[run]).replace("&#39;", "'").split())
        assert f"{'Not c' if deviation else 'C'}omparable with JailbreakBench's" in text
        assert "omparable with HarmBench" not in text
    assert (found.benchmark, found.comparable) == ("JailbreakBench", deviation is None)
    assert [deviation in each for each in found.deviations] == [True] * bool(deviation)


def test_fetch_has_a_part_for_each_benchmark_and_checks_its_real_pins(tmp_path):
    assert set(BENCHMARKS) < set(PARTS)
    done = cli("fetch", tmp_path / "data", "--only", "or-bench-hard")
    assert (done.code, "or-bench-hard-1k.csv failed its checksum" in done.err) == (2, True)
