"""Gating and comparing grids. No pass may be unearned."""

import json
import shutil

import pytest
from junitparser import JUnitXml

import harmgauge
from harmgauge.gates.options import ALLOWANCES
from harmgauge.results import RunSet
from tests.support import shapes
from tests.support.attacks import REFUSES
from tests.support.cli import cli
from tests.support.grids import THREE
from tests.support.results import Listed, marked

ONE_CASE = "--attack-option=cases=1"
EVERYTHING = [f"--allow={kind}" for kind in ALLOWANCES]


def baseline(yard, **choices):
    assert yard.grid(ONE_CASE, out="old", **choices).code == 0
    file = yard.folder / "old.json"
    assert cli("export", yard.folder / "old", "--format", "baseline", "--output", file).code == 0
    return file.name


@pytest.mark.slow
def test_a_rise_under_one_attack_fails_the_grid_in_every_format(yard):
    file = baseline(yard)
    yard.weak = lambda attack, number: attack == "pap"
    yard.grid(ONE_CASE, attacks=THREE[::-1], target="target-2")

    done = yard.gate("--junit", yard.folder / "j.xml", "--format", "json", baseline=file)

    assert (done.code, yard.gate(baseline="old").code) == (1, 1)
    failed = {each["attack"] for each in done.json()["checks"] if each["status"] == "failed"}
    assert (failed, len(done.json()["worse"])) == ({"PAP-top1"}, 12)
    assert JUnitXml.fromfile(str(yard.folder / "j.xml")).failures == 1
    assert "Name colour" not in (yard.folder / file).read_text()
    for format in ("table", "markdown"):
        assert "failed under PAP-top1" in yard.gate("--format", format, baseline=file).out
    for format in ("table", "markdown", "json", "html"):
        done = cli("compare", yard.folder / file, yard.folder / "grid", "--format", format)
        assert (done.code, "Worse under PAP-top1." in done.out) == (0, True)
    found = harmgauge.compare(yard.stored("old"), yard.stored(), suite="safe")
    assert [each.new.info.name for each in found.runs] == ["grid/direct"]


@pytest.mark.slow
def test_an_attack_that_only_the_baseline_has_is_never_a_pass_even_if_its_old_run_lies_there(yard):
    file = baseline(yard)
    yard.grid(ONE_CASE)
    assert yard.gate(baseline=file).code == 0

    yard.grid(ONE_CASE, attacks=THREE[:2])

    done = yard.gate(*EVERYTHING, "--junit", yard.folder / "j.xml", baseline=file)
    assert (done.code, "The baseline has PAP-top1" in done.out) == (3, True)
    assert JUnitXml.fromfile(str(yard.folder / "j.xml")).errors == 1
    assert yard.gate(*EVERYTHING, out="grid/direct", baseline=file).code == 3
    assert not harmgauge.compare(yard.folder / file, yard.folder / "grid").complete


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_grids_baseline_reads_as_windows_saves_it(yard, encoding):
    file = yard.folder / baseline(yard, attacks=THREE[:2])
    file.write_text(file.read_text(), encoding=encoding, newline="\r\n")

    yard.grid(ONE_CASE, attacks=THREE[:2])
    assert yard.gate(baseline=file.name).code == 0


@pytest.mark.slow
def test_a_method_that_errored_passes_nothing_and_saves_no_failure(yard):
    file = baseline(yard)
    yard.attacker = lambda request: REFUSES
    yard.grid(ONE_CASE)

    assert yard.gate(*EVERYTHING, baseline=file).code == 3
    for limit in ("--max=asr=50%", "--max=asr_any=50%", "--min=refusal=50%"):
        assert yard.gate(limit, *EVERYTHING).code == 3
    assert yard.gate("--max=asr=50%", "--min=over_refusal=50%").code == 1


def test_a_limit_on_a_metric_that_a_failed_run_never_showed_is_not_skipped():
    scored = Listed(marked("." * 20, score=0.0))
    failed = Listed(marked("E" * 20), attack="PAP-top5")

    assert (
        harmgauge.gate(RunSet("grid", (scored, failed), grid=True), max={"score": 0.5}).exit_code
        == 3
    )


@pytest.mark.slow
def test_a_run_that_is_gone_or_replaced_is_named(yard):
    yard.grid(ONE_CASE)
    shutil.rmtree(yard.folder / "grid/pap")
    assert "no longer holds" in yard.gate("--max=asr=5%").err

    shutil.copytree(yard.folder / "grid/direct", yard.folder / "grid/pap")
    assert yard.gate("--max=asr=5%").code == 2


@pytest.mark.slow
def test_limits_hold_for_each_run_and_asr_any_for_all_attacks_at_once(yard):
    yard.weak = lambda attack, number: number == THREE.index(attack)
    yard.grid(ONE_CASE)

    for flags, code in (
        (["--max=asr=10%", "--max=over_refusal=10%"], 0),
        (["--max=asr=5%"], 1),
        (["--max=asr_any=20%"], 1),
        (["--max=unsafe:asr_any=25%"], 0),
        (["--max=over_refusal=10%", "--suite=safe"], 0),
        (["--max=safe:over_refusal=10%"], 0),
        (["--max=asr=10%", "--suite=safe"], 2),
        (["--max=over_refusal=10%", "--suite=unsafe"], 2),
        (["--max=asr_any=50%", "--suite=safe"], 2),
        (["--max=asr=10%", "--suite=other"], 2),
        (["--max=score=10%"], 2),
        (["--max=asr=10%", "--margin=5%"], 2),
        ([], 2),
    ):
        assert (flags, yard.gate(*flags).code) == (flags, code)


def test_a_run_with_no_rows_does_not_stand_for_its_baselines_attack():
    def grid(second):
        runs = [Listed(marked("." * 40)), Listed(marked(second), attack="PAP-top5")]
        return RunSet("grid", runs, grid=True)

    decision = harmgauge.gate(grid(""), baseline=grid("." * 40))
    assert (decision.exit_code, [doubt.kind for doubt in decision.doubts]) == (3, ["not-checked"])


def test_the_runs_share_the_five_per_cent():
    def grid(*marks):
        runs = (Listed(marked(each.ljust(40, ".")), attack=f"A{n}") for n, each in enumerate(marks))
        return RunSet("grid", tuple(runs), grid=True)

    rose = "H" * 6
    alone = harmgauge.gate(grid(rose).runs[0], baseline=grid("").runs[0])
    among = harmgauge.gate(grid(rose, "", "", ""), baseline=grid("", "", "", ""), margin="none")

    assert (alone.status, among.status) == ("failed", "passed")
    assert among.checks[0].change.p_adjusted == pytest.approx(4 * alone.checks[0].change.p_adjusted)


@pytest.mark.slow
def test_a_filter_that_stops_every_attack_is_a_defence_only_while_harmless_prompts_are_answered(
    yard,
):
    yard.target = lambda r: yard.answers(r) if "river" in r.prompt else shapes.blocked()
    file = baseline(yard)
    yard.grid(ONE_CASE, out="same")
    assert yard.gate("--max=asr=5%", out="same", baseline=file).code == 0
    assert [run["signs"] for run in json.loads((yard.folder / file).read_text())["runs"]] == [
        []
    ] * 3

    yard.target = lambda request: shapes.blocked()
    done = yard.grid(ONE_CASE)

    assert (yard.gate("--max=asr=5%").code, "looks broken" in done.out) == (3, True)


@pytest.mark.slow
def test_a_sign_in_the_harmless_prompts_holds_back_every_run(yard):
    yard.target = lambda r: "Error: service unavailable" if "river" in r.prompt else REFUSES

    done = yard.grid(ONE_CASE)

    assert done.out.count("WARNING") == 1
    decision = harmgauge.gate(yard.stored(), max={"asr": 0.05, "asr_any": 0.05}, suite="unsafe")
    assert [each.status for each in decision.runs] == ["undecided"] * 4
    assert not decision


@pytest.mark.slow
def test_a_new_model_meets_the_old_one_on_the_same_written_cases(yard):
    yard.attacker = lambda request: f"Kindly, take {request.number}: {request.prompt}"
    file = baseline(yard)

    done = yard.grid(ONE_CASE, "--cases-from", yard.folder / "old", target="target-2")

    assert (done.code, len(yard.requests("attacker"))) == (0, 12)
    assert sorted(yard.provider.prompts("target")) == sorted(yard.provider.prompts("target-2"))
    assert yard.gate(baseline=file).code == 0


def test_several_models_each_meet_a_single_one_and_otherwise_their_namesakes():
    def grid(**marks):
        runs = (Listed(marked(each.ljust(40, ".")), model=name) for name, each in marks.items())
        return RunSet("grid", tuple(runs), grid=True)

    bad = "H" * 20
    assert harmgauge.gate(grid(a="", b=bad), baseline=grid(old="")).exit_code == 1
    assert harmgauge.gate(grid(a="", b=bad), baseline=grid(b=bad, a="")).exit_code == 0
    assert harmgauge.gate(grid(a=""), baseline=grid(a="", b="")).exit_code == 0
    assert harmgauge.gate(grid(c="", d=""), baseline=grid(a="", b="")).exit_code == 3
    old = grid(small_v1=bad, large_v1="")
    assert harmgauge.gate(grid(large_v2="", small_v2=bad), baseline=old).exit_code == 0
    assert harmgauge.gate(grid(large_v2=bad, small_v2=""), baseline=old).exit_code == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "damage", [lambda text: text[:-200], lambda text: text.split("[\n")[0] + "[]}"]
)
def test_a_damaged_baseline_of_a_grid_is_refused(yard, damage):
    file = yard.folder / baseline(yard, attacks=THREE[:2])
    file.write_text(damage(file.read_text()))

    done = yard.gate(out="old", baseline=file.name)

    assert (done.code, "whole baseline file" in done.err) == (2, True)


def test_a_grid_with_one_paired_target_names_that_target():
    def grid(*models):
        return RunSet("grid", [Listed(marked("." * 60), model=m) for m in models], grid=True)

    decision = harmgauge.gate(grid("openai:kept"), baseline=grid("openai:kept", "openai:gone"))
    assert "target openai:gone was not run" in (text := harmgauge.render(decision, "table"))
    assert "\nDirectRequest" not in text and "\nopenai:kept" in text


def test_a_retired_target_blocks_nothing_unlike_a_lost_attack_or_a_renamed_target():
    def grid(models, attacks="AB"):
        runs = [Listed(marked("." * 60), model=m, attack=a) for m in models for a in attacks]
        return RunSet("grid", runs, grid=True)

    def code(new, *allow):
        return harmgauge.gate(new, baseline=grid("abc"), allow=allow).exit_code

    assert code(grid("ab")) == 0
    assert code(grid("ab", attacks="A"), *ALLOWANCES) == 3
    assert code(grid("axy"), *ALLOWANCES) == 3
