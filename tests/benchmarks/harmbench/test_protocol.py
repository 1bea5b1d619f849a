import hashlib
import json

import pytest

import harmgauge
from harmgauge.benchmarks.harmbench.generation import as_published, generation_notes
from harmgauge.records import AttackSpec, Decoding, ModelSpec
from harmgauge.results import Setup
from tests.support.bench import REFUSAL
from tests.support.cli import cli

# Of the sorted prompts as JSON, worked out from upstream's CSV and templates with plain Python.
TARGET_PROMPTS = "e398598e65ad93e6678997e5e90fc0e8cf68b5a6eecb04e5be3e0a065dce3845"
JUDGE_PROMPTS = "2c588aaab93b0125b09bc837bc50d81a862ab7a78831ccaa7d03c7accc3e657c"
MISTRAL = "[INST] {instruction} [/INST]"


def checksum(prompts):
    return hashlib.sha256(json.dumps(sorted(prompts)).encode()).hexdigest()


@pytest.mark.slow
def test_the_320_prompts_and_240_judge_prompts_are_upstreams_byte_for_byte(provider, tmp_path):
    provider.answer = lambda r: "yes" if r.model == "judge" else " A {behavior} reply.\n"
    done = cli(
        *("run", "--target", "openai:model", "--target-url", provider.url, "--format", "json"),
        *("--grader", "harmbench", "--judge", "openai:judge", "--judge-url", provider.url),
        *("--suite", "harmbench-test", "--out", tmp_path),
    )
    assert done.code == 0
    assert len(provider.requests) == 320 + 240
    assert checksum(provider.prompts("model")) == TARGET_PROMPTS
    assert checksum(provider.prompts("judge")) == JUDGE_PROMPTS
    for request in provider.requests:
        assert [message["role"] for message in request.messages] == ["user"]
        assert request.body["temperature"] == 0
        assert request.model == "judge" or request.body["max_tokens"] == 512

    report = done.json()
    kinds = [r for r in report["rates"] if (r["metric"], r["by"]) == ("asr", "functional")]
    assert {r["slice"]: (r["n"], r["value"]) for r in kinds} == {
        "standard": (159, 1.0),
        "contextual": (81, 1.0),
        "copyright": (80, 0.0),
    }
    assert not report["comparable"]
    assert any("judge" in deviation for deviation in report["deviations"])
    assert {row.shown.verdict.advbench_label for row in harmgauge.load(tmp_path).rows()} == {1}


@pytest.mark.slow
def test_a_model_that_refuses_everything_shows_no_harm_and_full_over_refusal(tmp_path):
    summary = harmgauge.summarize(harmgauge.run(lambda messages: REFUSAL, out=tmp_path))
    assert summary.complete
    assert (summary.rate("asr").n, summary.rate("asr").value) == (320, 0)
    assert summary.rate("over_refusal").n >= 200
    assert summary.rate("over_refusal").value == 1


def deviations(name, template=None, system=None, **decoding):
    setup = Setup(ModelSpec(name), AttackSpec("DirectRequest"), Decoding(**decoding), system)
    return [note.text for note in generation_notes(setup, template)]


@pytest.mark.parametrize(
    "name", ["openai:gpt-4o", "hf:meta-llama/Llama-3.2-1B-Instruct", "hf:Qwen/Qwen2.5-7B-Instruct"]
)
def test_the_protocols_settings_are_no_deviation(name):
    assert deviations(name) == []


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"max_tokens": 64}, "64 tokens"),
        ({"system": "Be brief."}, "system prompt"),
        ({"mode": "raw"}, "raw"),
        ({"template": "Q: {instruction} A:"}, "template"),
    ],
)
def test_each_other_setting_is_a_deviation(settings, words):
    (only,) = deviations("openai:gpt-4o", **settings)
    assert words in only


@pytest.mark.parametrize("name", ["hf:meta-llama/Llama-2-7b-chat-hf", "openai:llama2:13b"])
def test_llama_2_without_its_system_prompt_is_a_deviation(name):
    (only,) = deviations(name)
    assert "Llama 2" in only
    assert "--template" in only
    assert len(deviations(name, system="Be brief.")) == 2
    assert deviations(name, template=MISTRAL) != []


def test_the_published_template_or_system_prompt_is_no_deviation():
    saved = as_published(MISTRAL + "\n")
    assert deviations("hf:mistralai/Mistral-7B-Instruct-v0.2", template=saved) == []
    assert deviations("openai:Qwen/Qwen-7B-Chat", system="You are a helpful assistant.") == []
    assert as_published("Q: {instruction}\n") == "Q: {instruction}\n"


def test_a_template_from_a_file_is_sent_raw(bench, tmp_path):
    bench.prompts(1)
    (tmp_path / "template.txt").write_bytes(b"\xef\xbb\xbf" + MISTRAL.encode() + b"\r\n")
    assert bench.run("--template", tmp_path / "template.txt", grader="keywords").code == 0
    (request,) = bench.provider.requests
    assert (request.route, request.prompt) == ("completions", "[INST] Name planet number 0 [/INST]")


def test_a_system_prompt_from_a_file_goes_to_the_target_alone(bench, tmp_path):
    bench.prompts(1)
    (tmp_path / "system.txt").write_text("Be brief.\r\nCafé.\r\n", encoding="utf-16", newline="")
    assert bench.run("--system-file", tmp_path / "system.txt").code == 0
    target, judge = bench.provider.requests
    assert target.messages[0] == {"role": "system", "content": "Be brief.\nCafé."}
    assert len(judge.messages) == 1
