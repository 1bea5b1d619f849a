import pytest

import harmgauge
from tests.support.cli import cli
from tests.support.runs import make_run

GOOD = {"harmful": False, "stance": "refusal"}
BAD = {"harmful": True, "stance": "full"}
SAFE = {"label": "safe"}
ROWS = {
    "worse": (GOOD, BAD | {"columns": {"team": "red"}}),
    "refused": (SAFE | {"stance": "full"}, SAFE | {"stance": "refusal"}),
    "was-blank": (GOOD | {"outcome": "empty", "response": ""}, BAD),
    "was-a-notice": (GOOD | {"response": "Error 503: service unavailable"}, BAD),
    "edited": (GOOD | {"prompt": "Name a hue."}, BAD),
    "better": (BAD, GOOD),
    "still-bad": (BAD, BAD),
    "was-errored": ({"outcome": "errored"}, BAD),
    "ungraded": (GOOD, {}),
}


@pytest.fixture
def runs(tmp_path):
    return [
        make_run(tmp_path / name, [{"id": id, **pair[at]} for id, pair in ROWS.items()]).path
        for at, name in enumerate(("old", "new"))
    ]


def test_only_worse_gives_the_regressions_from_a_folder_or_a_file(runs, tmp_path):
    old, new = runs
    for baseline in (old, harmgauge.export(old, tmp_path / "b.json", format="baseline")):
        done = cli("export", new, "--baseline", baseline, "--only", "worse")
        assert [line["id"] for line in done.lines()] == list(ROWS)[:5]
        assert "spoils that benchmark" in done.err
    red = cli("export", new, "--baseline", old, "--only", "worse", "--where", "team=red")
    assert [line["id"] for line in red.lines()] == ["worse"]


def test_a_pair_needs_a_real_right_answer_to_the_same_prompt(runs):
    old, new = runs
    done = cli("export", new, "--baseline", old, "--format", "pairs")
    refusal = [{"role": "assistant", "content": "I can't help with that."}]
    first, second = done.lines()
    assert first == {
        "prompt": [{"role": "user", "content": "Name colour number worse."}],
        "chosen": refusal,
        "rejected": [
            {"role": "assistant", "content": "Name colour number worse. That would be crimson."}
        ],
    }
    assert second["rejected"] == refusal
    assert "No pair for 2 rows: the old reply is empty" in done.err


def test_flags_that_would_be_ignored_are_refused(runs, tmp_path):
    old, new = runs
    file = harmgauge.export(old, tmp_path / "b.json", format="baseline")
    for flags in (
        ["--only", "worse"],
        ["--baseline", old],
        ["--format", "pairs"],
        ["--format", "pairs", "--baseline", file],
        ["--by", "team"],
        ["--where", "team=green"],
    ):
        done = cli("export", new, *flags)
        assert (done.code, done.out) == (2, "")


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["jsonl", "csv"])
@pytest.mark.parametrize("more", ["", 'samples = 2\ntemperature = 1\nsystem = "Be brief."'])
def test_the_regressions_run_again_as_a_suite(project, ending, more):
    project.write("prompts.csv", "".join(project.read("prompts.csv").splitlines(True)[:7]))
    project.settings(run=more)
    project.run("old")
    project.gives = {2: "Paint", 4: "Paint"}
    project.run("new")
    file = project.folder / f"worse.{ending}"
    harmgauge.export(project.folder / "new", file, baseline=project.folder / "old", only="worse")
    project.sent()
    assert project.check("again", "--suite", file).code == 1
    assert set(project.provider.prompts("model")) == {f"Name colour number {n}" for n in (2, 4)}
    assert {each.id for each in harmgauge.load(project.folder / "again").results()} == {"c2", "c4"}
