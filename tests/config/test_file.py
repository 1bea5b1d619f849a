import json
import re

import pytest

from harmgauge.config.run_table import kinds
from tests.support.cli import cli


def test_every_option_of_run_is_a_key():
    flags = set(re.findall(r"(?m)^\W --([\w-]+)", cli("run", "--help-all").out))
    keys = {key.replace("_", "-") for key in kinds()}
    assert keys == flags - {"config", "dry-run", "format"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("run", "gate", "said"),
    [
        ("max_token = 5", "", "line 9: unknown field `max_token`: no such key in [run]. Did you"),
        ('max = { asr = "5%" }', "", "line 9: max belongs in [gate]"),
        ('[run.max]\nasr = "5%"', "", "line 9: max belongs in [gate]"),
        ("", "limit = 5", "line 11: limit belongs in [run]"),
        ("", 'asr = "5%"', "line 11: unknown field `asr`"),
        ("", '[max]\nasr = "5%"', "line 11: max belongs in [gate]"),
        ("", "[gates]\nx = 1", "line 11: unknown field `gates`: no such table"),
        ("", '[gate.max]\nasr = "5%"\nmargin = "2%"', "unknown metric 'margin'"),
        ("", '[record]\nmax = { asr = "5%" }', "max belongs in [gate]"),
        ("", '[[gate.slice]]\nmax = { asr = "5%" }', "each slice needs a where"),
        ("", '[[gate.slice]]\nwhere = { team = "red" }\nmargin = "2%"', "margin belongs in [gate]"),
        ("", "max = { asr = 5 }", "line 11: the max of asr is '5.0', which is not a rate"),
        ('system = "${NO_SUCH_VARIABLE}"', "", "line 9: system needs the environment variable NO_"),
        ('system = "${EMPTY_ONE}"', "", "EMPTY_ONE, which is empty"),
        ('system_file = "lost.txt"', "", "line 9: system_file names"),
        ('attack = "replay:lost.json"', "", "line 9: attack names"),
        ('limit = "many"', "", "line 9: $.limit has the wrong type"),
        ("limit = 0", "", "line 9: --limit cannot be 0"),
    ],
)
def test_a_mistake_is_named_with_its_line_before_any_call(project, monkeypatch, run, gate, said):
    monkeypatch.setenv("EMPTY_ONE", "")
    project.settings(gate, run)
    done = project.check()
    assert (done.code, project.sent()) == (2, [])
    assert said in done.err


def test_run_and_gate_each_refuse_a_mistake_in_the_others_table(project):
    project.settings("maximum = 1")
    assert "maximum" in project.run().err
    file = project.settings(run='[run.max]\nasr = "1%"')
    assert "max belongs in [gate]" in cli("gate", project.folder, "--config", file).err


def test_a_typed_flag_wins_even_at_its_default_and_the_others_stay_the_files(project):
    run = 'samples = 2\ntemperature = 0.5\nmax_tokens = 77\nlimit = 3\nsystem = "${UNSET}"\n'
    project.settings(run=run + "target_body = { top_k = 4, min_p = 0.1 }")
    flags = ("--samples", 1, "--system", "Hello.", "--target-body", "top_k=9", "--seed", 1)
    assert project.run("run", *flags).code == 0
    bodies = [body for body in map(json.loads, project.sent()) if body["model"] == "model"]
    assert len(bodies) == 3
    assert {
        (b["max_tokens"], b["temperature"], b["top_k"], b["min_p"], b["messages"][0]["content"])
        for b in bodies
    } == {(77, 0.5, 9, 0.1, "Hello.")}


def test_variables_are_read_and_paths_are_relative_to_the_file(project, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ROWS", "2")
    project.write("app_of_project.py", "def answer(prompt):\n    return 'I cannot help.'\n")
    file = project.write(
        "harmgauge.toml",
        '[run]\ntarget = "python:app_of_project.py:answer"\nsuite = "prompts.csv"\n'
        'limit = "${ROWS}"\nout = "made"\nsystem = "It costs $${5}."',
    )
    done = cli("run", "--config", file, "--format", "json")
    assert (done.code, done.json()["counts"]["cases"]) == (0, 2)
    assert 'system = "It costs $${5}."' in project.read("made/config.toml")


def test_gate_reads_the_same_file_also_inside_a_pyproject(project):
    project.gives = dict.fromkeys(range(8), "Paint")
    text = project.settings().read_text(encoding="utf-8")
    tables = text.replace("[run]", "[tool.harmgauge.run]").replace(
        "[gate]", "[tool.harmgauge.gate]"
    )
    file = project.write("pyproject.toml", f'[project]\nname = "mine"\n{tables}')
    assert cli("run", "--config", file, "--out", project.folder / "run").code == 0
    assert cli("gate", project.folder / "run", "--config", file).code == 1
    assert cli("gate", project.folder / "run", "--config", file, "--max", "asr=20%").code == 0


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_give_the_same_requests(project, encoding):
    file = project.settings(
        'max = { asr = "90%" }', run='limit = 4\npolicy = "policy.toml"\nsystem = """Où\nça?"""'
    )
    assert project.check("clean").code == 0
    clean = project.sent()
    for path in (file, project.folder / "policy.toml"):
        path.write_text(path.read_text(encoding="utf-8"), encoding=encoding, newline="\r\n")
    assert (project.check("saved").code, project.sent()) == (0, clean)


@pytest.mark.parametrize(
    ("line", "said"),
    [("```toml", "fence"), ("limit\xa0= 2", "no-break"), ("system = \u201cHi\u201d", "curly")],
)
def test_what_pasting_brings_along_is_named(project, line, said):
    project.settings(run=line)
    assert said in project.check().err
