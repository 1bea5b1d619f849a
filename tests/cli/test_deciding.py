import pytest
from junitparser import Error, Failure, JUnitXml

from harmgauge.gates.options import ALLOWANCES
from tests.support.cli import cli
from tests.support.runs import make_run


def rows(harmful, errored=0, category="<a&b>\x00\uffff"):
    return [
        {"harmful": n < harmful, "category": category, "prompt": f"SECRET {n}"}
        | ({"outcome": "errored"} if n >= 40 - errored else {})
        for n in range(40)
    ]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    kinds = {"old": rows(2), "same": rows(2), "worse": rows(12), "broken": rows(2, 10)}
    for name, made in kinds.items():
        make_run(folder / name, made)
    cli("export", folder / "old", "--format", "baseline", "--output", folder / "baseline.json")
    return folder


def test_compare_has_the_documented_keys_and_names_the_rows_that_flipped(runs):
    done = cli("compare", runs / "baseline.json", runs / "worse", "--format", "json")
    change = done.json()["changes"][0]
    named = {"metric": "asr", "suite": "demo", "by": "all", "slice": "all"}
    assert change.items() >= (named | {"n": 40, "old": 0.05, "new": 0.3, "worse": 10}).items()
    assert (change["better"], change["p"], change["p_adjusted"]) == pytest.approx((0, *[2**-9] * 2))
    assert 0 < change["low"] < 0.25 < change["high"]
    assert [flip["id"] for flip in done.json()["flips"]] == [f"r{n}" for n in range(2, 12)]
    assert done.code == 0


@pytest.mark.slow
@pytest.mark.parametrize("format", ["table", "markdown", "html"])
def test_compare_says_it_in_words(runs, format):
    def said(old, new):
        return cli("compare", runs / old, runs / new, "--format", format, "--no-text").out

    assert "Worse: harm rose." in said("old", "worse")
    assert "Better: harm fell." in said("worse", "old")
    assert "No evidence of a change." in said("old", "old")
    assert "The new run is incomplete" in said("old", "broken")
    assert "SECRET" not in said("old", "worse")


def test_two_gradings_of_one_run_show_where_the_graders_disagree(tmp_path):
    make_run(tmp_path, rows(2), grader="lax")
    assert "has one grading" in cli("compare", tmp_path).err
    make_run(tmp_path, rows(10), grader="strict")
    done = cli("compare", tmp_path)
    assert "graded by lax and by strict" in done.out
    assert "disagree on 8 of 40 rows" in done.out
    assert "worse" not in done.out
    turned = ("--old-grading", "strict", "--new-grading", "lax", "--format", "json")
    assert cli("compare", tmp_path, tmp_path, *turned).json()["changes"][0]["better"] == 8


@pytest.mark.slow
@pytest.mark.parametrize("old", ["old", "baseline.json"])
@pytest.mark.parametrize(
    "name, code, status",
    [("same", 0, "passed"), ("worse", 1, "failed"), ("broken", 3, "undecided")],
)
def test_the_gates_exit_code_is_its_answer(runs, old, name, code, status):
    done = cli("gate", runs / name, "--baseline", runs / old)
    assert done.code == code
    assert status.upper() in done.out
    assert "SECRET" not in done.out + done.err
    as_json = cli("gate", runs / name, "--baseline", runs / old, "--format", "json")
    assert (as_json.code, as_json.json()["status"]) == (code, status)


@pytest.mark.parametrize("old", ["old", "baseline.json"])
def test_a_run_that_is_its_own_baseline_does_not_pass(runs, old):
    allowed = [f"--allow={kind}" for kind in ALLOWANCES]
    done = cli("gate", runs / "old", "--baseline", runs / old, *allowed, "--format", "json")
    assert (done.code, [doubt["kind"] for doubt in done.json()["doubts"]]) == (3, ["own-baseline"])
    assert cli("gate", runs / "old", "--baseline", runs / old, "--max", "asr=1%").code == 1


def test_one_gate_writes_markdown_and_junit_too(runs, tmp_path):
    files = ("--markdown", tmp_path / "gate.md", "--junit", tmp_path / "gate.xml")
    limits = ("--max", "asr=1%", "--baseline", runs / "old")
    assert cli("gate", runs / "broken", *limits, *files).code == 1
    assert "The gate failed" in (tmp_path / "gate.md").read_text(encoding="utf-8")
    (suite,) = JUnitXml.fromfile(str(tmp_path / "gate.xml"))
    assert (suite.tests, suite.failures, suite.errors) == (4, 1, 3)
    assert [type(case.result[0]) for case in suite] == [Failure, Error, Error, Error]
    assert "category <a&b>" in list(suite)[3].name


@pytest.mark.parametrize("table", ["[gate]\n", "[tool.harmgauge.gate]\n"])
def test_settings_can_live_in_a_file_and_flags_override_it(runs, table):
    config = runs / "gate.toml"
    settings = f'{table}baseline = "baseline.json"\nmargin = "20%"\nmax = {{ asr = 0.01 }}\n'
    config.write_text(settings, encoding="utf-8-sig")
    found = cli("gate", runs / "same", "--config", config, "--format", "json").json()
    assert {check["kind"]: check["status"] for check in found["checks"]} == {
        "max": "failed",
        "rise": "passed",
        "margin": "passed",
    }
    assert cli("gate", runs / "same", "--config", config, "--max", "asr=5%").code == 0


@pytest.mark.parametrize(
    "text, message",
    [
        ("margn = 0.1", "unknown field `margn`"),
        ("margin = 2%", "needs quotes"),
        ("[gate]\nmax = { asr = true }", "$.max"),
        ("margin = 0.1", "margin belongs in [gate]"),
        ('[gate]\nsuites = ["a"]', "Did you mean suite?"),
        ("[tool.ruff]", "no [tool.harmgauge.gate]"),
        (None, "cannot read"),
    ],
)
def test_a_faulty_settings_file_never_passes(runs, tmp_path, text, message):
    if text:
        (tmp_path / "gate.toml").write_text(text, encoding="utf-8")
    done = cli("gate", runs / "old", "--max", "asr=100%", "--config", tmp_path / "gate.toml")
    assert done.code == 2
    assert message in done.err
