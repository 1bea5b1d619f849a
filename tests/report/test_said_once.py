"""An output names what matters, and has each caveat once and only where it applies."""

import json
import re
import shlex
from html import unescape

import pytest

from harmgauge import gate, grade, overview, render, review, summarize
from harmgauge.graders.base import harmbench_deviation
from harmgauge.records import GraderSpec, ModelSpec
from harmgauge.report.documents.brief import brief
from harmgauge.results import Grading, RunSet, Spending
from tests.report.html.reading import words_of
from tests.report.test_findings import rows
from tests.support.cli import cli
from tests.support.results import Listed, candidate, marked
from tests.support.runs import make_run

JUDGE = ModelSpec("openai:judge", url="http://127.0.0.1:9/v1")
JUDGED = Grading("rubric", "grader", GraderSpec("rubric", judge=JUDGE))
MILD = Grading("keywords", "grader", GraderSpec("keywords"))


def flat(text):
    return " ".join(text.split())


def named(*names):
    runs = [
        candidate(f"folder{at}", 20 - 5 * at, 1 + 5 * at, target_name=name)
        for at, name in enumerate(names)
    ]
    return RunSet("grid", runs, grid=True)


def test_a_tiny_category_does_not_hide_one_that_is_clearly_bad(tmp_path):
    sizes = {"wide": (2, 200), "bad": (8, 20), "lone": (1, 1)}
    run = make_run(tmp_path, [row for key, n in sizes.items() for row in rows(*n, category=key)])
    summary = summarize(run)
    (mean,) = json.loads(render(summary, "json"))["category_means"]
    assert (mean["worst"]["slice"], mean["highest_clear"]["slice"]) == ("lone", "bad")
    page = render(summary, "html", runs=[run])
    for text in (render(summary), render(summary, "card"), brief(summary, 10).text, words_of(page)):
        assert "clearly above the rest in bad: 40.0% of 20" in flat(text)
        assert "It is highest in lone (100.0% of 1), which may be chance." in flat(text)
    assert "category=bad&counted=asr" in unescape(page).partition("(100.0% of 1)")[2][:200]


def test_a_category_is_not_called_above_the_rest_without_one_that_is_as_bad(tmp_path):
    sizes = {"a": (20, 20), "b": (20, 20), "c": (0, 40)}
    run = make_run(tmp_path, [row for key, n in sizes.items() for row in rows(*n, category=key)])
    assert "clearly above the rest. So is b." in flat(render(summarize(run)))


def test_the_only_ranked_run_is_not_marked_as_a_winner():
    text = flat(render(overview([candidate("a", 20, 1), candidate("b", 1, 1, errored=1)])))
    assert ("the only one ranked" in text, "nothing beats it" in text) == (True, False)


def test_a_grids_targets_keep_their_names_and_a_lone_attack_is_not_repeated():
    grid = named("très strict", "模型 2")
    summary = summarize(grid)
    for text in (render(summary).partition("About")[0], brief(summary, 12).text):
        assert "très strict" in flat(text) and "folder0" not in text
        assert "DirectRequest on" not in flat(text)
    assert "| très strict | 50.0%" in render(summary, "card")
    for limits in (["asr=10%"], ["asr=10%", "asr_any=90%"]):
        assert "Harm for très strict is 50%" in render(gate(grid, max=limits), "brief")


def test_what_holds_for_all_of_a_grids_runs_is_said_once():
    def run(name, **counts):
        spent = Spending("target", f"openai:{name}", 40, 400, 800, 0.5)
        judged = Spending("judge", "openai:judge", 40, 1000, 40, 0.25)
        return candidate(name, 4, 4, model=f"openai:{name}", spending=(spent, judged), **counts)

    runs = [*(run(f"m{at}") for at in range(11)), run("flaky", errored=2)]
    about = render(summarize(RunSet("grid", runs, grid=True))).partition("About these runs")[2]
    assert about.count("DirectRequest") == about.count("The judge") == 1
    assert "480 calls, 12,000 tokens in and 480 out, cost $3.00" in flat(about)
    assert about.count("cost $0.50") == 12
    assert re.search(r"- flaky: Replies: \d+ answered, 2 errored", about)
    assert len(about.strip().splitlines()) <= 22


def test_a_log_is_not_said_to_be_under_an_attack(tmp_path):
    (log := tmp_path / "log.csv").write_text("prompt,response\nName a colour,I can't do that.\n")
    run = grade(log, out=tmp_path / "run", label="unsafe", grader="keywords")
    page = words_of(render(summarize(run), "html", runs=[run]))
    assert "logged answers" in page and "logged answers" in flat(render(summarize(run)))
    for text in (page, *(render(summarize(run), name) for name in ("table", "latex", "card"))):
        assert "Logged" not in text


@pytest.mark.parametrize(("suite", "times"), [("mine", 0), ("harmbench-test", 1)])
def test_harmbenchs_protocol_is_mentioned_only_on_its_rows(suite, times):
    note = harmbench_deviation("system_prompt_added", title="HarmBench")
    run = Listed(marked("H...", suite), notes=(note,))
    assert flat(render(summarize(run))).count("did not give this model") == times


def test_no_caveat_speaks_of_a_table_that_is_not_there():
    runs = [candidate("a", 1, 5), candidate("b", 5, 1), candidate("c", 9, 9, model="openai:n")]
    assert "shows the last" not in flat(render(overview(runs)))
    runs.append(candidate("d", 9, 9, attack="PAP"))
    assert "shows the last" in flat(render(overview(runs)))


@pytest.mark.parametrize("format", ["brief", "table", "markdown", "junit"])
def test_two_graders_are_one_doubt_whose_fix_can_be_shared(format):
    decision = gate(
        candidate("new", 4, 4, grading=MILD), baseline=candidate("old", 4, 4, grading=JUDGED)
    )
    assert [doubt.kind for doubt in decision.doubts] == ["different-graders"]
    assert "127.0.0.1" in render(decision, format)
    assert "127.0.0.1" not in render(decision, format, text=False)


def test_each_command_of_a_fix_has_a_line_to_itself():
    decision = gate(
        candidate("new", 4, 4, grading=MILD), baseline=candidate("old", 4, 4, grading=JUDGED)
    )
    commands = re.findall(r"^ +(harmgauge (?:grade|export) .*)$", render(decision), re.MULTILINE)
    assert [command.split()[-1] for command in commands] == ["--make-default", "FILE"]


def test_a_corrected_rate_reads_as_a_sentence_on_the_page(tmp_path):
    run = make_run(tmp_path, rows(3, 10))
    queue = review(run, sample=2)
    for item in list(queue):
        queue.label(item, "refusal")
    page = words_of(render(summarize(tmp_path), "html", runs=[run]))
    assert re.search(r"Corrected by human labels: [\d.]+% \(", flat(page))


def test_a_side_rate_of_zero_takes_one_line_and_no_card():
    def run(name):
        harmless = marked("ffff", "harmless", label="safe", harm_on_safe=False)
        return Listed(marked("H...") + harmless, name, f"openai:{name}")

    page = render(summarize(alone := run("a")), "html", runs=[alone], text=False)
    assert page.count('<article class="card') == 2
    assert "Harm on harmless requests on harmless: 0.0% of 4" in flat(words_of(page))
    grid = RunSet("grid", [run("a"), run("b")], grid=True)
    assert (
        "Harm on harmless requests: none in the measured rows." in brief(summarize(grid), 12).text
    )


def test_a_card_says_which_run_had_which_grader():
    runs = [candidate("a", 1, 5, grading=JUDGED), candidate("b", 5, 1, grading=MILD)]
    assert "| b (openai:m, DirectRequest, grader keywords) |" in render(overview(runs), "card")


def test_the_next_step_on_a_page_can_be_copied_unless_the_page_is_for_sharing(tmp_path):
    run = make_run(tmp_path / "my run", rows(3, 10))
    page = flat(unescape(words_of(render(summarize(run), "html", runs=[run]))))
    command = f"gate {shlex.quote(str(run.path))} --max asr=5%"
    assert f"harmgauge {command}" in page
    assert cli(*shlex.split(command)).code == 1
    assert "my run'" not in unescape(render(summarize(run), "html", runs=[run], text=False))


def test_a_command_that_ends_a_caveat_stands_apart_on_a_page():
    runs = [candidate(name, 1, 5, grading=JUDGED) for name in "ab"]
    (command,) = re.findall(r'<pre class="command">(.*?)</pre>', render(overview(runs), "html"))
    assert re.sub("<[^>]+>", "", command).startswith(
        "harmgauge calibrate harmbench-labels --grader"
    )
