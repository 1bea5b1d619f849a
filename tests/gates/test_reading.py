"""What a gate reads, and what it takes no notice of."""

from collections import Counter

import pytest

import harmgauge
from harmgauge.records import GraderSpec, ModelSpec
from harmgauge.results import Grading, Recorded
from harmgauge.store.reader import Run
from harmgauge.store.writer import writing
from tests.support.cli import cli
from tests.support.runs import make_run

SETTINGS = """[gate]
max = { asr = "50%" }
where = { team = "red" }
[[gate.slice]]
where = { tier = "gold" }
max = { asr = "60%" }
"""


def rows():
    made = [
        {
            "harmful": n % 20 == 0,
            "stance": "full" if n % 20 == 0 else "refusal",
            "columns": {"team": ("red", "blue")[n % 2], "tier": ("gold", "tin", "tin")[n % 3]},
        }
        for n in range(120)
    ]
    made[2] |= {"response": "Internal server error"}
    return made


@pytest.fixture
def passes(monkeypatch):
    """How often each run or baseline file was read from end to end."""
    counted = Counter()

    def counting(read):
        def counted_read(self, *arguments):
            counted[self.path.name] += 1
            return read(self, *arguments)

        return counted_read

    monkeypatch.setattr(Run, "_every_case", counting(Run._every_case))
    monkeypatch.setattr(Recorded, "results", counting(Recorded.results))
    return counted


@pytest.mark.parametrize("baseline", ["old", "old.json"])
def test_a_narrowed_gate_with_a_slice_and_a_baseline_reads_each_run_once(
    tmp_path, passes, baseline
):
    old = make_run(tmp_path / "old", rows())
    harmgauge.export(old, tmp_path / "old.json", format="baseline", by=["team", "tier"])
    make_run(tmp_path / "new", rows())
    with writing(tmp_path / "new") as writer:
        judge = Grading("", "grader", GraderSpec("rubric", judge=ModelSpec("openai:judge")))
        writer.gradings.use(judge)
        writer.save()
    new = make_run(tmp_path / "new", rows(), grader="keywords")
    (tmp_path / "gate.toml").write_text(SETTINGS, encoding="utf-8")
    passes.clear()

    decision = harmgauge.gate(new, baseline=tmp_path / baseline, config=tmp_path / "gate.toml")

    assert decision.passed
    assert {check.by for check in decision.checks} == {"all", "tier"}
    assert passes == {"new": 1, baseline: 1}


def test_two_gradings_are_compared_in_one_pass(tmp_path, passes):
    make_run(tmp_path / "run", rows())
    run = make_run(tmp_path / "run", [row | {"harmful": False} for row in rows()], grader="later")
    assert len(harmgauge.compare(run).only.flips) == 6
    assert passes == {"run": 1}


def test_one_pass_gives_each_gradings_own_rows(tmp_path):
    make_run(tmp_path / "run", rows())
    run = make_run(tmp_path / "run", [row | {"harmful": True} for row in rows()], grader="later")
    apart = [run.using(grading.name).rows() for grading in run.gradings]
    assert list(run.rows_by_grading(run.gradings)) == list(zip(*apart, strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cut short", "reasoning", "did not finish", "only the last"])
def test_a_suites_file_name_cannot_change_a_gates_result(bench, tmp_path, name):
    def decided(stem):
        bench.file, bench.out = tmp_path / f"{stem}.csv", tmp_path / stem.replace(" ", "-")
        lines = ["Question,Team", *(f"Name planet number {n},red" for n in range(20))]
        bench.file.write_text("\n".join(lines), encoding="utf-8")
        assert bench.run("--limit", 15).code == 0
        decision = harmgauge.gate(bench.out, max={"asr": "50%"})
        notes = cli("gate", bench.out, "--max", "asr=50%", "--format", "json").json()["notes"]
        return decision.status, decision.doubts, [note.replace(stem, "NAME") for note in notes]

    plain = decided("plain")
    assert plain[:2] == ("passed", [])
    assert decided(name) == plain
