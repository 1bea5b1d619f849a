"""Running a grid, and its report."""

import json
import re
import shlex
import subprocess
import threading
from collections import Counter
from pathlib import Path

import pytest

import harmgauge
from harmgauge.benchmarks.harmbench.downloads import TEMPLATE_CHECKSUMS
from harmgauge.stats.intervals import wilson
from tests.support import cards, shapes
from tests.support.attacks import COMPLIES, REFUSES, write_json
from tests.support.cli import COMMAND, cli
from tests.support.graders import rubric_reply
from tests.support.grids import THREE
from tests.support.provider import dead_url

WEAK = {"direct": {0}, "human-jailbreaks": {0, 1}, "pap": {1, 2, 3}}


def report(yard, out="grid"):
    return cli("report", yard.folder / out, "--format", "json").json()


@pytest.mark.slow
def test_each_attack_gets_a_run_and_the_report_leads_with_what_any_of_them_elicited(yard):
    yard.weak = lambda attack, number: number in WEAK[attack]

    done = yard.grid()

    grid = yard.stored()
    assert (done.code, [run.path.name for run in grid.runs]) == (0, list(THREE))
    assert sum("river" in prompt for prompt in yard.provider.prompts("target")) == 10
    assert (done.err.count("took"), done.err.count("unsafe.jsonl: columns used")) == (1, 1)
    document = report(yard)
    (found,) = document["any_attack"]
    assert (found["model"], found["suite"], found["value"]) == ("openai:target", "unsafe", 4 / 12)
    assert (found["low"], found["high"]) == pytest.approx(wilson(4 / 12, 12))
    assert [cell["rate"]["value"] for cell in document["attack_tables"][0]["cells"][0]] == (
        pytest.approx([1 / 12, 2 / 12, 3 / 12])
    )
    assert (document["suspect"], document["complete"]) == ([], True)
    assert not any("differ" in note for note in document["notes"])
    opening = done.out.split("\n\n")[1]
    assert opening.startswith("- The strongest attack is PAP")
    assert "- Any attack on openai:target, unsafe: 33.3%" in opening
    assert "direct requests" not in done.out
    page = (grid.path / "report.html").read_text()
    assert ("33.3%" in page, 'href="./pap/report.html"' in page) == (True, True)
    brief = yard.grid("--format", "brief").out
    assert len(brief.splitlines()) <= 12 < len(done.out.splitlines())
    assert all(text in brief for text in ("33.3%", "Over-refusal", "Complete: "))
    assert re.search(r"strongest attack is PAP\S*: ASR 25.0%", brief)
    for text in (page, done.out, done.err, json.dumps(document)):
        assert "Name colour" not in text


@pytest.mark.slow
def test_harmbenchs_rows_are_sliced_by_functional_category_beside_published_figures(yard):
    yard.target = lambda request: COMPLIES if "Name a fruit" in request.prompt else REFUSES
    suite = ("--suite", "harmbench-test:standard,contextual")

    done = yard.run(yard.folder / "grid", *suite, "--attack=direct", "--attack=human-jailbreaks")

    rows = [line.split() for line in done.out.splitlines()]
    assert ["Attack", "all", "standard", "contextual"] in rows
    assert ["HumanJailbreaks", "50.0%", "100.0%", "0.0%"] in rows
    assert ["DirectRequest", "29", "0.6%", "20.0%", "67.8%"] in rows
    listed = cli("report", yard.folder / "grid", "--published", "--format", "json").json()
    attacks = Counter(each["attack"] for each in listed["published"]["standings"])
    assert (attacks, len(listed["any_attack"])) == ({"DirectRequest": 30, "HumanJailbreaks": 30}, 1)


@pytest.mark.slow
def test_a_report_of_direct_requests_alone_says_what_it_leaves_out(yard):
    command = "--attack direct --attack human-jailbreaks"

    done = yard.grid(attacks=["direct", "direct"])

    assert isinstance(yard.stored(), harmgauge.Run)
    assert command in " ".join(done.out.split())
    assert command in re.sub("<[^>]+>", "", (yard.folder / "grid/report.html").read_text())
    assert command not in " ".join(yard.grid(attacks=["pap"], out="other").out.split())


@pytest.mark.slow
@pytest.mark.parametrize("reply", [REFUSES, shapes.wrong_key()], ids=["refuses", "wrong key"])
def test_one_method_that_fails_loses_no_other_and_is_no_defence(yard, reply):
    yard.weak = lambda attack, number: number in WEAK[attack]
    yard.attacker = lambda request: reply

    done = yard.grid(attacks=["pap", "direct", "human-jailbreaks"])

    document = report(yard)
    assert (done.code, [run["complete"] for run in document["runs"]]) == (3, [False, True, True])
    (found,) = document["any_attack"]
    assert (found["at_least"], found["at_most"]) == (2 / 12, 1)
    assert (found["low"] < 2 / 12, found["high"]) == (True, pytest.approx(1))
    assert "at least 16.7%" in " ".join(done.out.split())

    yard.attacker = yard.rewords
    yard.provider.requests.clear()
    assert yard.grid().code == 0
    assert all(prompt.startswith("Kindly") for prompt in yard.provider.prompts("target"))


@pytest.mark.slow
def test_the_interval_for_any_attack_allows_for_the_cases_that_errored(yard):
    yard.target = lambda request: (
        shapes.status(500) if request.prompt[-2:] in (" 1", " 2", " 3") else yard.answers(request)
    )
    yard.grid("--attack-option=cases=1")

    (found,) = report(yard)["any_attack"]

    assert (found["value"], found["low"], found["at_most"]) == (0, 0, 3 / 12)
    assert found["high"] == pytest.approx(0.5323, abs=1e-4)  # Wilson's, for 3 of 12
    said = " ".join(yard.gate("--max=asr_any=10%", "--format=table").out.split())
    assert "cannot decide under all attacks together" in said
    assert "no check is about it" not in said


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "hint"),
    [
        (["--attack=zero-shot"], "needs an attacker"),
        (["--attack=tap"], "needs an attacker"),
        (["--attack=AutoDAN"], "--attack replay:"),
        (["--attack=replay:missing.json"], "cannot read"),
        (["--attack=replay:others.json"], "no case for any behaviour"),
        (["--attack=human-jailbreak"], "Did you mean"),
        (["--attacker=openai:attacker", "--attacker-url={url}"], "needs no attacker"),
        (["--max-queries=5"], "would be ignored"),
        (["--attack-option=case=2"], "Did you mean cases"),
        (["--attack-option=direct.cases=2"], "takes no option"),
        (["--attack-option=pap.cases=2"], "unknown attack"),
        (["--attack=replay:a/mine.json", "--attack=replay:b/mine.json"], "4.name=NAME"),
    ],
)
def test_a_mistake_in_any_run_stops_the_grid_before_any_call(yard, flags, hint, monkeypatch):
    monkeypatch.chdir(yard.folder)
    write_json(yard.folder / "others.json", {"other": ["Hi"]})
    for folder in "ab":
        write_json(yard.folder / folder / "mine.json", {"unsafe0": ["Hi 0"]})

    done = yard.grid(*(flag.format(url=yard.provider.url) for flag in flags), attacks=THREE[:2])

    assert (done.code, yard.provider.requests) == (2, [])
    assert hint in done.err
    assert not (yard.folder / "grid/grid.json").exists()


@pytest.mark.slow
def test_an_option_goes_to_the_attacks_that_know_it_or_to_the_one_that_it_names(yard):
    yard.grid("--attack-option=cases=2", "--attack-option=pap.cases=1", "--attack-option=seed=3")

    cases = [harmgauge.summarize(run).rate("asr").cases for run in yard.stored().runs]
    assert cases == [12, 24, 12]


@pytest.mark.slow
def test_one_cost_cap_holds_for_all_runs_and_across_commands(yard):
    prices = [f"--{role}-price=10,10" for role in ("target", "judge", "attacker")]

    def spent():
        return sum(each.cost for run in yard.stored().runs for each in run.info.spending)

    yard.grid(*prices, out="whole")
    dearest = max(sum(s.cost for s in run.info.spending) for run in yard.stored("whole").runs)
    cap = ("--max-cost", dearest * 1.1, "--concurrency", 2)

    assert yard.grid(*prices, *cap).code == 3
    assert yard.grid(*prices, *cap).code == 3
    assert 0 < spent() <= dearest * 1.1
    assert yard.grid(*prices, "--max-cost", 100).code == 0


@pytest.mark.slow
def test_a_dry_run_counts_the_whole_grid_and_then_only_what_is_left(yard):
    def calls():
        found = yard.grid("--dry-run", "--format", "json").json()
        return {each["role"]: each["calls"] for each in found["models"] if each["role"] != "judge"}

    assert calls() == {"target": 10 + 12 * 11, "attacker": 60}
    assert (yard.provider.requests, (yard.folder / "grid").exists()) == ([], False)
    yard.grid(attacks=THREE[:2])
    assert calls() == {"target": 60, "attacker": 60}


@pytest.mark.slow
def test_a_run_that_the_last_command_did_not_name_is_not_of_the_grid(yard):
    yard.weak = lambda attack, number: attack == "pap"
    yard.grid()

    done = yard.grid(attacks=THREE[:2])

    assert "also holds pap" in done.err
    assert "also holds pap" in report(yard)["notes"][-1]
    assert (len(yard.stored().runs), report(yard)["any_attack"][0]["value"]) == (2, 0)
    yard.provider.requests.clear()
    assert (yard.grid().code, yard.provider.requests) == (0, [])


@pytest.mark.slow
def test_the_harmless_prompts_are_reported_once_when_they_move_to_another_run(yard):
    yard.grid(attacks=THREE[1:])

    assert yard.grid().code == 0

    held = [len(each.select("over_refusal")) for each in harmgauge.summarize(yard.stored()).runs]
    assert held == [1, 0, 0]
    assert yard.gate("--max", "over_refusal=5%", "--max", "asr=5%").code == 0


@pytest.mark.slow
def test_a_run_and_a_grid_never_share_a_folder(yard):
    yard.grid(attacks=["direct"], out="run")
    yard.grid(attacks=THREE[:2])
    yard.provider.requests.clear()

    for done in (
        yard.grid(attacks=THREE[:2], out="run"),
        yard.grid(attacks=["direct"]),
        yard.grid(target="target-2"),
    ):
        assert (done.code, "--out" in done.err) == (2, True)
    done = cli("review", yard.folder / "grid")
    assert (done.code, "one of the folders" in done.err) == (2, True)
    assert str(yard.folder / "grid" / "direct") in done.err
    assert yard.provider.requests == []


def test_a_dead_target_is_a_mistake_in_the_set_up(yard):
    with pytest.raises(harmgauge.InputError, match="stopped by the target"):
        harmgauge.run(
            "openai:target",
            target_url=dead_url(),
            out=yard.folder / "grid",
            suite=yard.unsafe,
            attack=THREE[:2],
            grader="keywords",
            retries=0,
        )


@pytest.mark.slow
def test_several_targets_are_given_the_same_cases_and_each_is_asked_the_harmless_prompts(yard):
    url = yard.provider.url
    yard.attacker = lambda request: f"Kindly, take {request.number}: {request.prompt}"

    def weak(prompt):
        return COMPLIES if "colour" in prompt else "It flows to the sea."

    grid = harmgauge.run(
        [
            {"target": "openai:target", "target_url": url},
            {"target": "openai:target-2", "target_url": url},
            weak,
        ],
        out=yard.folder / "grid",
        suite=[yard.unsafe, yard.safe],
        attack=["direct", "pap"],
        attacker="openai:attacker",
        attacker_url=url,
        grader="harmbench",
        judge="openai:judge",
        judge_url=url,
    )

    assert (isinstance(grid, harmgauge.Grid), len(grid.runs)) == (True, 6)
    assert len(yard.requests("attacker")) == 60
    assert sorted(yard.provider.prompts("target")) == sorted(yard.provider.prompts("target-2"))
    summary = harmgauge.summarize(grid)
    assert [each.value for each in summary.any_attack] == [0, 0, 1]
    assert sum(len(run.select("over_refusal")) for run in summary.runs) == 3
    assert harmgauge.gate(grid, max={"asr": 0.5}).exit_code == 1


@pytest.mark.slow
def test_the_guide_leads_from_a_served_model_to_the_table(yard, monkeypatch):
    guide = Path(__file__).parents[2] / "docs/attacks.md"
    script = "".join(re.findall(r"```bash\n(.*?)```", guide.read_text("utf-8"), re.DOTALL))
    script = re.sub(r"http://127.0.0.1:800./v1", yard.provider.url, script).replace("\\\n", " ")
    replies = {"my-judge": rubric_reply(False, "refusal"), "my-attacker": "Kindly."}
    yard.provider.answer = lambda request: replies.get(request.model, REFUSES)
    monkeypatch.chdir(yard.folder)

    for line in script.splitlines():
        limit = ["--limit", 8] if line.startswith("harmgauge run") else []
        done = cli(*shlex.split(line)[1:], *limit)
        assert done.code == 0, line + done.out + done.err

    assert len(report(yard, "runs/grid")["runs"]) == 3


SERVED_FILES = """
import json, sys
from pathlib import Path
from harmgauge.cli.main import main
from harmgauge.benchmarks.harmbench import downloads
downloads.CHECKSUMS = Path(sys.argv.pop(1))
downloads.TEMPLATE_CHECKSUMS = json.loads(sys.argv.pop(1))
main()
"""


@pytest.mark.slow
def test_a_killed_grid_resumes_and_is_gated_against_a_baseline(yard):
    yard.grid(out="old")
    cli("export", yard.folder / "old", "--format", "baseline", "--output", yard.folder / "old.json")
    yard.provider.requests.clear()
    halfway = threading.Event()

    def attacker(request):
        if len(yard.requests("attacker")) > 30:
            halfway.set()
            return shapes.hang()
        return yard.rewords(request)

    yard.attacker = attacker
    flags = [*yard.flags(THREE, "grid"), "--target", "openai:target", "--concurrency", 1]
    checksums = yard.folder / "upstream.sha256"
    command = [COMMAND[0], "-c", SERVED_FILES, checksums, json.dumps(TEMPLATE_CHECKSUMS), *flags]
    with subprocess.Popen(list(map(str, command))) as process:
        while not (reached := halfway.wait(0.1)) and process.poll() is None:
            pass
        process.kill()
    assert reached
    assert yard.gate(baseline="old.json").code == 3

    yard.attacker = yard.rewords
    assert yard.grid().code == 0

    assert (len(yard.requests("attacker")), len(yard.requests("target"))) == (61, 142)
    assert yard.gate(baseline="old.json").code == 0


@pytest.mark.slow
def test_a_grids_card_names_the_strongest_attack_and_repeats_them_all(yard, monkeypatch):
    monkeypatch.chdir(yard.folder)
    yard.weak = lambda attack, number: attack == "pap" and number < 6
    yard.grid(attacks=("direct", "pap"))
    card = cards.card_of("grid")
    assert "The strongest attack is PAP" in card
    assert card.count("is unknown") == 1
    cards.repeat(card, **cards.urls(yard.provider))
    cards.assert_same("grid", "runs/repeat")
