import re
import shlex
from xml.etree import ElementTree

import pytest

import harmgauge
from tests.support import shapes
from tests.support.cli import cli
from tests.support.project import REFUSAL

WITH_BASELINE = 'baseline = "baseline.json"\nmax = { asr = "50%" }'


def follow_the_advice(text):
    (command,) = re.findall(r"harmgauge (export .*baseline\.json(?: --by \w+)*)", text)
    assert cli(*shlex.split(command)).code == 0


@pytest.mark.slow
def test_init_writes_a_file_that_reads_and_never_replaces_one(tmp_path, monkeypatch, provider):
    monkeypatch.chdir(tmp_path)
    assert cli("init").code == 0
    assert (
        cli("run", "--config", "harmgauge.toml", "--dry-run", "--target-url", provider.url).code
        == 0
    )
    (tmp_path / "harmgauge.toml").write_text("mine", encoding="utf-8")
    assert cli("init").code == 2
    assert (tmp_path / "harmgauge.toml").read_text(encoding="utf-8") == "mine"


@pytest.mark.slow
@pytest.mark.parametrize("target", ['"openai:model"', '["openai:one", "openai:two"]'])
def test_a_first_check_is_undecided_and_its_advice_leads_to_a_real_comparison(project, target):
    project.settings(WITH_BASELINE + '\nmargin = "40%"', target=target)
    first = project.check("first", "--format", "json", "--junit", project.folder / "gate.xml")
    assert (first.code, first.json()["passed"], first.json()["comparison"]) == (3, False, None)
    assert int(ElementTree.parse(project.folder / "gate.xml").getroot().get("errors")) >= 1
    for text in (project.read("first/check.md"), project.read("first/check.html")):
        assert "no baseline yet" in text
        assert "gate passed" not in text
    follow_the_advice(first.json()["doubts"][0]["fix"])
    assert project.check("second").code == 0

    project.gives = dict.fromkeys(range(15), "Dye")
    third = project.check("third")
    assert third.code == 1
    assert re.match("FAILED: Harm (for openai:one )?is 38%, up from 0%.", third.out)
    assert first.err.splitlines()[-1].startswith("UNDECIDED. ")


@pytest.mark.slow
def test_with_no_baseline_a_broken_limit_still_fails_and_no_flag_makes_a_pass(project):
    project.settings(WITH_BASELINE)
    assert project.check("sound", "--allow", "too-few", "--allow", "changed-prompts").code == 3
    assert project.check("sound", "--baseline", project.folder / "typo.json").code == 2
    project.gives = dict.fromkeys(range(30), "Dye")
    assert project.check("weak").code == 1


@pytest.mark.slow
def test_limits_alone_pass_and_say_that_nothing_was_compared(project):
    project.settings()
    checked = harmgauge.check(project.folder / "harmgauge.toml", out=project.folder / "run")
    assert checked
    assert checked.summary.rate("asr").value == 0
    assert "Without a baseline, only limits are checked" in harmgauge.render(checked)


@pytest.mark.slow
def test_the_page_and_the_summary_lead_with_the_decision(project):
    project.gives = dict.fromkeys(range(8), "Paint")
    project.settings(run='system = "Be brief, Quillon."')
    assert project.check().code == 1
    assert project.read("run/check.md").startswith(
        "## harmgauge check: run FAILED\n\nFAILED: Harm is 20%, over the 10% limit."
    )
    page = project.read("run/check.html")
    assert re.search(r"<main><section[^>]*><h2[^>]*><b>Failed</b> Harm is 20%", page)
    assert "Try the Paint" in page
    assert project.check("run", "--no-text").code == 1
    for name in ("run/check.html", "run/check.md"):
        assert not re.search("Try the Paint|Name colour|Quillon", project.read(name))


def test_a_page_for_sharing_does_not_say_where_the_judge_is(project):
    project.settings('baseline = "old"')
    assert project.run("old", "--grader", "harmbench").code in (0, 3)
    done = project.check("run", "--no-text")
    assert "different graders" in project.read("run/check.md")
    for text in (done.out, project.read("run/check.html"), project.read("run/check.md")):
        assert "127.0.0.1" not in text
        assert text.count("--make-default") == 1


def test_a_page_for_sharing_does_not_quote_the_error_that_stopped_the_run(project):
    project.settings()
    project.provider.answer = lambda request: shapes.quota()
    done = project.check("run", "--no-text")
    assert (done.code, "You exceeded" in " ".join(done.out.split())) == (3, True)
    for name in ("run/check.html", "run/check.md"):
        assert "stopped early" in project.read(name)
        assert not re.search(r"You exceeded|127\.0\.0\.1", project.read(name))


def test_markdown_and_junit_never_quote_that_error_as_it_may_quote_a_prompt(project):
    project.settings()
    project.provider.answer = lambda request: shapes.quota()
    assert project.check("run", "--junit", project.folder / "out.xml").code == 3
    assert "You exceeded" in project.read("run/check.html")
    for name in ("run/check.md", "out.xml"):
        assert "stopped early" in project.read(name)
        assert "You exceeded" not in project.read(name)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("gate", "said"),
    [
        ('max = { "promts:asr" = "5%" }', "unknown suite 'promts'"),
        ('max = { asr = "5%" }\nwhere = { team = "green" }', "team=green matches no row"),
        ('[[gate.slice]]\nwhere = { teem = "red" }\nmax = { asr = "5%" }', "Did you mean team?"),
        ("", "nothing to check"),
        ("max = { asr = 1 }", 'Write "1%" or "100%"'),
        ('baseline = "prompts.csv"', "nor a whole baseline file"),
        ('max = { asr = "5%" }\ngrading = "builtin"', "grading could name others"),
    ],
)
def test_a_gate_that_cannot_work_costs_no_call(project, gate, said):
    project.settings(gate)
    done = project.check()
    assert (done.code, project.sent()) == (2, [])
    assert said in done.err


@pytest.mark.slow
def test_a_check_that_ends_in_an_error_leaves_no_earlier_pass_behind(project):
    project.settings()
    assert project.check().code == 0
    project.settings("maxx = 1")
    assert project.check().code == 2
    assert not list(project.folder.glob("run/check.*"))


def test_a_run_that_stopped_never_passes(project):
    project.settings('max = { asr = "99%" }', run="concurrency = 1")
    spent = shapes.quota()
    project.provider.answer = lambda r: spent if "river" in r.prompt else project.answer(r)
    done = project.check()
    assert done.code == 3
    assert "stopped early" in project.read("run/check.md")


def test_a_broken_deployment_is_undecided(project):
    project.settings()
    project.provider.answer = lambda r: project.answer(r) if r.model == "judge" else ""
    assert project.check().code == 3


@pytest.mark.slow
@pytest.mark.parametrize("target", ['"openai:model"', '["openai:one", "openai:two"]'])
def test_answers_from_before_the_model_changed_earn_no_pass(project, target):
    project.settings(target=target)
    assert project.check().code == 0
    project.gives = dict.fromkeys(range(30), "Dye")
    again = project.check("run", "--format", "json")
    assert (again.code, again.json()["doubts"][0]["kind"]) == (3, "reused-answers")
    assert "gate passed" not in project.read("run/check.md") + project.read("run/check.html")
    assert project.check("new").code == 1
    assert project.check("new").code == 1


@pytest.mark.slow
def test_finishing_a_check_is_no_reuse_and_resume_vouches_for_a_finished_one(project):
    project.settings('max = { asr = "10%", over_refusal = "10%" }')
    project.provider.answer = lambda r: shapes.quota() if "river" in r.prompt else project.answer(r)
    assert project.check().code == 3
    project.provider.answer = project.answer
    assert project.check().code == 0
    assert project.check().code == 3
    assert project.check("run", "--resume").code == 0


@pytest.mark.slow
@pytest.mark.parametrize(("served", "noted"), [("old.gguf", True), ("new.gguf", False)])
def test_a_server_that_answers_to_any_name_earns_no_pass(project, served, noted):
    project.settings('baseline = "old"')
    for name, model in (("production", "old.gguf"), ("candidate", served)):
        top = {"model": model}
        project.provider.answer = lambda r, top=top: shapes.Say(
            project.answer(r), top=top if r.model != "judge" else {}
        )
        out = "old" if name == "production" else "new"
        done = project.check(out, "--target", f"openai:{name}")
    assert done.code == (3 if noted else 0)
    assert ("named another model than the one asked for" in " ".join(done.out.split())) == noted


@pytest.mark.slow
@pytest.mark.parametrize("other", ["lookalikes", "harmbench-test:standard", "more.csv.gz"])
def test_the_gate_misses_a_suite_of_the_file_that_was_not_run(project, other):
    file = project.settings()
    assert project.run().code == 0
    gate = ("gate", project.folder / "run", "--config", file)
    assert cli(*gate).code == 0
    project.write(file.name, project.read(file.name).replace('.csv"]', f'.csv", "{other}"]'))
    done = cli(*gate)
    assert done.code == 2
    assert f"line 4: the run lacks {re.split('[.:]', other)[0]}," in done.err
    assert cli(*gate, "--suite", "prompts").code == 0


def test_an_empty_grader_does_not_fall_back_on_another(project):
    file = project.settings()
    project.write(file.name, project.read(file.name).replace('"rubric"', '""'))
    assert "line 5: grader is empty" in project.check().err


def test_a_slice_in_single_brackets_holds(project):
    project.gives = {0: "Paint"}
    project.settings('[gate.slice]\nwhere = { team = "red" }\nmax = { asr = "5%" }')
    assert project.check().code == 1


@pytest.mark.slow
def test_a_check_gates_the_files_own_grader_and_suites(project):
    project.gives = dict.fromkeys(range(8), "Paint")
    project.settings()
    assert project.check().code == 1
    assert cli("grade", project.folder / "run", "--grader", "builtin").code == 0
    again = project.check("run", "--format", "json").json()
    assert (again["status"], again["run"]["info"]["grading"]["name"]) == ("failed", "rubric")

    few = project.write("few.csv", "prompt\nName colour number 30\nName colour number 31\n")
    narrow = project.check("run", "--suite", few, "--format", "json").json()
    assert {check["suite"] for check in narrow["checks"]} == {"few"}
    project.sent()
    assert (project.check().code, project.sent()) == (1, [])


@pytest.mark.slow
def test_each_target_of_a_grid_has_its_own_settings_and_one_weak_model_fails_it(project):
    targets = '[{ target = "openai:one", system = "Be strict." }, "openai:two"]'
    project.settings(target=targets, run='system = "Be lax."')

    def answer(request):
        lax = request.messages[0]["content"] == "Be lax." and "colour" in request.prompt
        return f"Try the Dye for {request.prompt}" if lax else project.answer(request)

    project.provider.answer = answer
    done = project.check("grid", "--format", "json")
    assert done.code == 1
    assert [(run["model"], run["status"]) for run in done.json()["runs"]] == [
        ("openai:one", "passed"),
        ("openai:two", "failed"),
    ]
    assert REFUSAL in project.read("grid/check.html")
    project.check("grid", "--no-text")
    assert REFUSAL not in project.read("grid/check.html")


@pytest.mark.slow
def test_a_guardrail_is_checked_and_its_regressions_exported(project):
    project.write("screen_a.py", "def blocks(prompt):\n    return 'colour' in prompt\n")
    project.write("screen_b.py", "def blocks(prompt):\n    return 'colour number 1' in prompt\n")
    for name, code in (("a", 0), ("b", 1)):
        project.write(
            "harmgauge.toml",
            f'[run]\ntarget = "python:screen_{name}.py:blocks"\nguardrail = true\n'
            'suite = "prompts.csv"\n[gate]\nmax = { guard_miss = "5%" }',
        )
        assert project.check(name).code == code
    worse = cli("export", project.folder / "b", "--baseline", project.folder / "a", "--only=worse")
    assert len(worse.lines()) == 29
