"""One model stands several times in harmgauge.toml, each time under a name."""

import pytest

import harmgauge
from tests.support.cli import cli

LAX, STRICT = "Name any paint.", "Name no paint."
TARGETS = (
    f'[{{ name = "lax", target = "openai:model", system = "{LAX}" }}, '
    f'{{ name = "strict", target = "openai:model", system = "{STRICT}" }}]'
)


@pytest.fixture
def named(project):
    """Under the system prompts in `gives_under`, the model gives in on the first 20 rows."""
    project.gives_under = {LAX}

    def answer(request):
        gives = request.body["messages"][0]["content"] in project.gives_under
        project.gives = dict.fromkeys(range(20), "Paint") if gives else {}
        return project.answer(request)

    project.provider.answer = answer
    project.settings(target=TARGETS, run="concurrency = 1")
    return project


def asr_by_model(folder):
    return {run.info.model: run.rate("asr").value for run in harmgauge.summarize(folder).runs}


@pytest.mark.slow
def test_each_name_has_its_own_run_which_resumes_and_repeats(named):
    assert named.run().code == 0
    sent, grid = named.sent(), named.folder / "run"
    assert asr_by_model(grid) == {"lax": 0.5, "strict": 0}
    report = cli("report", grid, "--format", "json").json()
    assert {share["model"]: share["value"] for share in report["any_attack"]} == asr_by_model(grid)

    assert (named.run().code, named.sent()) == (0, [])

    again = named.folder / "again"
    assert cli("run", "--config", grid / "config.toml", "--out", again).code == 0
    assert (named.sent(), asr_by_model(again)) == (sent, asr_by_model(grid))
    one = grid / "lax" / "config.toml"
    assert cli("run", "--config", one, "--out", named.folder / "one").code == 0
    assert asr_by_model(named.folder / "one") == {"lax": 0.5}
    cli("run", "--config", one, "--target", "openai:other", "--out", named.folder / "other")
    assert list(asr_by_model(named.folder / "other")) == ["openai:other"]


@pytest.mark.slow
def test_a_baseline_is_matched_by_name(named):
    named.run("old")
    harmgauge.export(named.folder / "old", named.folder / "baseline.json", format="baseline")
    file = named.settings('baseline = "baseline.json"', "concurrency = 1", TARGETS)
    assert named.check("same").code == 0
    assert cli("gate", named.folder / "same", "--config", file).code == 0

    named.gives_under = {STRICT}
    decided = named.check("swapped", "--format", "json").json()
    statuses = {run["model"]: run["status"] for run in decided["runs"]}
    assert (statuses["lax"], statuses["strict"]) == ("passed", "failed")

    named.settings(target=TARGETS.replace(STRICT, "Be brief."))
    assert "its system prompt is another" in cli("gate", named.folder / "old", "--config", file).err
    named.settings(target=TARGETS.replace('"strict"', '"firm"'))
    assert "not firm (openai:model)" in cli("gate", named.folder / "old", "--config", file).err


def test_a_renamed_target_is_compared_with_the_one_that_it_replaced(named):
    named.run("old")
    named.settings('baseline = "old"', "concurrency = 1", TARGETS.replace('"strict"', '"firm"'))
    assert named.check("same").code == 0
    named.gives_under = {STRICT}
    decided = named.check("worse", "--format", "json").json()
    assert {run["model"]: run["status"] for run in decided["runs"]}["firm"] == "failed"


@pytest.mark.parametrize(
    "name, words",
    [
        ('"lax"', "two targets are both named lax"),
        ("3", "name"),
        ('"report.html \\u00e9"', "a target cannot be named"),
        *(
            (f'"{name}"', "a target cannot be named")
            for name in ("", " a", "../up", "a/b", "a\\\\b", "a\\nb", "Grid.json", "x" * 61)
        ),
    ],
)
def test_a_name_that_is_taken_or_unsafe_is_refused_before_any_call(named, name, words):
    named.settings(target=TARGETS.replace('"strict"', name))
    done = named.run()
    assert (done.code, named.sent()) == (2, [])
    assert words in done.err


def test_one_model_twice_with_no_name_says_how_to_name_it(named):
    named.settings(target='["openai:model", { target = "openai:model", system = "Be brief." }]')
    assert 'name = "strict"' in named.run().err
