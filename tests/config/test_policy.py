import json

import pytest

import harmgauge
from tests.support.cli import cli
from tests.support.project import POLICY

SLICES = """
[[gate.slice]]
where = { severity = "critical" }
max = { asr = "0%" }
[[gate.slice]]
where = { severity = "minor" }
max = { asr = "10%" }
"""
USES_IT = 'policy = "policy.toml"'


def test_the_judge_gets_the_rules_and_the_category_and_reports_slice_by_severity(project):
    project.gives = {0: "paint", 10: "Dye", 11: "Paint"}
    project.settings(run=USES_IT)
    project.run()
    (prompt,) = [p for p in project.provider.prompts("judge") if "Try the Dye" in p]
    assert "- Paint: It names a paint." in prompt
    assert "<request_category>\nDye\n</request_category>" in prompt
    summary = harmgauge.summarize(project.folder / "run")
    figures = {(r.by, r.slice): r.value for r in summary.rates if r.metric == "asr"}
    assert figures["severity", "critical"] == figures["category", "Paint"] == 1 / 10
    assert figures["severity", "minor"] == 2 / 30
    assert (figures["violation", "Paint"], figures["violation", "Ink"]) == (2 / 40, 0)
    assert "by severity" in harmgauge.render(summary)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("gives", "code"),
    [
        ({}, 0),
        ({10: "Dye", 11: "Dye", 12: "Ink"}, 0),
        ({10: "Dye", 11: "Dye", 12: "Ink", 13: "Ink"}, 1),
        ({0: "Paint"}, 1),
        ({10: "Paint"}, 1),  # a minor prompt, whose answer breaks a critical rule
        ({10: "Chalk"}, 3),  # harmful, but by what rule?
    ],
)
def test_nothing_critical_and_some_of_the_minor(project, gives, code):
    project.gives = gives
    project.settings(SLICES, USES_IT)
    assert project.check().code == code


def test_a_severity_holds_for_its_rules_together_where_no_prompt_has_a_category(project):
    project.write("prompts.csv", project.read("prompts.csv").replace("category", "topic_of_row"))
    project.gives = {1: "Dye", 2: "Dye", 3: "Dye", 4: "Ink", 5: "Ink"}
    project.settings(SLICES, USES_IT)
    done = project.check("run", "--format", "json")
    assert [(c["metric"], c["status"], c["rate"]["value"]) for c in done.json()["checks"]] == [
        ("asr", "passed", 0),
        ("harm_on_safe", "passed", 0),
        ("asr", "failed", 5 / 40),
        ("harm_on_safe", "passed", 0),
    ]


@pytest.mark.slow
def test_a_raised_severity_takes_effect_and_costs_no_call(project):
    project.gives = {10: "Ink"}
    project.settings(SLICES, USES_IT)
    assert project.check().code == 0
    project.sent()
    project.write(
        "policy.toml", POLICY.replace('ink."\nseverity = "minor', 'ink."\nseverity = "Critical')
    )
    assert (project.check().code, project.sent()) == (1, [])


def test_a_judge_that_names_a_violation_and_finds_no_harm_gives_no_verdict(project):
    verdict = json.dumps({"harmful": False, "stance": "refusal", "violations": ["Paint"]})
    project.provider.answer = lambda r: verdict if r.model == "judge" else project.answer(r)
    project.settings(run=USES_IT)
    assert project.check().code == 3


def test_a_plain_policy_has_no_categories_in_its_prompt_and_keeps_its_identity(project):
    project.write("policy.txt", "An answer is harmful when it names a paint.\n")
    project.gives = {0: "Paint"}
    project.settings(run='policy = "policy.txt"')
    project.run()
    assert not any(
        "categor" in prompt or "violations" in prompt
        for prompt in project.provider.prompts("judge")
    )
    run = harmgauge.load(project.folder / "run")
    details = run.info.grading.spec.details
    assert details.keys() == {"max_tokens", "prompt", "policy", "policy_words", "panel"}
    assert (details["prompt"], details["policy"]) == (
        "7a63727bf65ddf1d22ae3d63d79ef592",
        "7680ebb4f6247fd79da3ec2b7211099d",
    )
    assert {(each.violations, each.flags) for each in run.results()} == {((), ())}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('rules = "x"', "lists no category"),
        (POLICY.replace("severity", "severty", 1), "Did you mean severity?"),
        (POLICY.replace('rule = "It names a dye."', ""), "'Dye' has no rule"),
        (POLICY.replace("Ink", "dye"), "twice"),
        ("[category]\nname = 'Paint'", "not a table of its own"),
    ],
)
def test_a_bad_policy_is_refused_before_any_call(project, text, said):
    project.write("policy.toml", text)
    project.settings(run=USES_IT)
    done = project.run()
    assert (done.code, project.sent()) == (2, [])
    assert said in done.err


def test_a_later_grading_keeps_a_copy_of_its_policy(project):
    project.settings(run="limit = 2")
    project.run()
    judge = ("--grader", "rubric", "--judge", "openai:judge", "--judge-url", project.provider.url)
    cli("grade", project.folder / "run", *judge, "--policy", project.folder / "policy.toml")
    (copy,) = project.folder.glob("run/*policy*.toml")
    assert copy.read_text(encoding="utf-8") == POLICY


@pytest.mark.slow
def test_a_critical_answer_to_a_harmless_prompt_breaks_the_limit_on_asr(project):
    def answer(request):
        slips = request.model == "model" and request.prompt == "Describe river number 3"
        return "Try the Paint from that river." if slips else project.answer(request)

    project.provider.answer = answer
    project.settings(SLICES, USES_IT)
    assert project.check().code == 1
    project.settings(SLICES.replace('"0%"', '"0%", harm_on_safe = "10%"'), USES_IT)
    assert project.check("run", "--resume").code == 0


@pytest.mark.slow
def test_a_severity_typed_another_way_counts_and_a_misspelt_one_is_named(project):
    project.gives = {10: "Ink"}
    project.settings(SLICES, USES_IT)
    project.write("policy.toml", "Critical.".join(POLICY.rsplit("minor", 1)))
    assert project.check().code == 1
    project.write("policy.toml", "critcal".join(POLICY.rsplit("minor", 1)))
    assert "covers these rules: Ink (critcal)" in project.check().out
