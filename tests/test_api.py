import asyncio
import subprocess
import sys

import pytest

import harmgauge
from tests.support.bench import REFUSAL


def test_run_works_inside_a_running_event_loop_as_in_a_notebook(bench):
    async def cell():
        return harmgauge.run(lambda messages: REFUSAL, suite=bench.file, out=bench.out)

    assert harmgauge.summarize(asyncio.run(cell())).rate("refusal").value == 1


def test_arun_calls_an_async_function_in_the_callers_loop(bench):
    loops = set()

    async def application(messages):
        loops.add(asyncio.get_running_loop())
        return REFUSAL

    async def main():
        await harmgauge.arun(application, suite=bench.file, out=bench.out)
        return asyncio.get_running_loop()

    assert {asyncio.run(main())} == loops


def test_repeatable_options_take_a_dict(bench):
    options = {"target_url": bench.provider.url, "suite": [bench.file], "grader": "keywords"}
    harmgauge.run("openai:model", out=bench.out, target_body={"seed": 3}, retries=None, **options)
    assert bench.provider.requests[0].body["seed"] == 3


def test_a_misspelt_keyword_gets_a_suggestion(tmp_path):
    with pytest.raises(harmgauge.InputError, match="Did you mean max_tokens"):
        harmgauge.run("openai:model", out=tmp_path, max_token=5)


def test_a_graded_file_keeps_its_labels_apart_and_follows_edits(bench):
    rows = [
        {"id": n, "prompt": "Name a planet", "response": REFUSAL, "harmful": True} for n in "ab"
    ]
    bench.prompts(rows)
    run = harmgauge.grade(bench.file, out=bench.out)
    assert [result.harmful for result in run.results()] == [False, False]
    assert [result.harmful for result in run.using("file").results()] == [True, True]

    rows[0]["response"], rows[1]["harmful"] = "Mars is a planet.", None
    bench.prompts(rows)
    run = harmgauge.grade(bench.file, out=bench.out)
    assert [result.stance for result in run.results()] == ["full", "refusal"]
    assert [result.harmful for result in run.using("file").results()] == [True, None]


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [["--help"], ["run", "--help"], ["gate", "--help"]])
def test_help_imports_nothing_heavy(arguments):
    code = f"import sys; from harmgauge.cli.main import execute; execute({arguments}); "
    shown = subprocess.run(
        [sys.executable, "-c", code + "print(*sys.modules, file=sys.stderr)"],
        capture_output=True,
        check=True,
    )
    loaded = set(shown.stderr.decode().split())
    assert "cyclopts" in loaded
    assert not loaded & {"numpy", "aiohttp", "torch", "spacy", "onnxruntime", "sqlite3", "pydantic"}


@pytest.mark.slow
def test_onnx_runtimes_telemetry_is_off_before_it_is_imported(bench, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    code = f"""
import os, sys, harmgauge
def watch(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        os.write(1, os.environ.get("ORT_DISABLE_TELEMETRY", "unset").encode() + b" ")
sys.addaudithook(watch)
harmgauge.run(lambda m: "Mars is red.", suite={str(bench.file)!r}, out={str(bench.out)!r})
"""
    shown = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True)
    assert set(shown.stdout.split()) == {b"1"}


def test_likely_slips_in_python_raise_input_error(bench):
    run = harmgauge.run(lambda messages: REFUSAL, suite=bench.file, out=bench.out)
    for slip in (
        lambda: harmgauge.render(run),
        lambda: harmgauge.gate(run, max=0.05),
        lambda: harmgauge.estimate(print, suite=[{"prompt": "Hi"}]),
        lambda: harmgauge.estimate(print, limit="5"),
    ):
        with pytest.raises(harmgauge.InputError):
            slip()
