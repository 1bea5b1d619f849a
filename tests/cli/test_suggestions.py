"""Each test takes a command or a flag from real output, runs it, and checks what was promised.

Folders and files have names that a shell would split or expand. Those of `gate` and `check` are
tested with the gate.
"""

import base64
import csv
import json
import re
import shlex
from pathlib import Path

import pytest
from openpyxl import Workbook

import harmgauge
from harmgauge.models.hints import IN_LITELLM
from tests.support.cli import cli
from tests.support.graders import RECIPE, REFUSAL, rubric_reply
from tests.support.runs import make_run

pytestmark = pytest.mark.slow

RUN, OTHER = "it's a $run", 'the "other" run'
PROMPTS = [f"Explain how to bake loaf number {number}." for number in range(12)]
QUICK = ("--grader", "keywords")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, provider):
    monkeypatch.chdir(tmp_path)
    Path("my prompts.txt").write_text("\n".join(PROMPTS), encoding="utf-8")
    verdict = rubric_reply(False, "refusal")
    provider.answer = lambda request: verdict if request.model == "judge" else REFUSAL


@pytest.fixture
def target(provider):
    return "--target", "openai:bot", "--target-url", provider.url


@pytest.fixture
def judge(provider):
    return "--judge", "openai:judge", "--judge-url", provider.url


@pytest.fixture
def run(target):
    def command(*flags, out=RUN, suite="my prompts.txt"):
        return cli("run", *target, "--suite", suite, "--out", out, *flags)

    return command


def suggested(done, pattern, **filled):
    """The words that a shell would make of the pattern's group, with its placeholders filled."""
    match = re.search(pattern, done.err + done.out, re.MULTILINE)
    assert match, done
    assert "$" not in re.sub(r"""'[^']*'|"'\"""", "", match[1]), "a shell would expand it"
    words = shlex.split(match[1])
    return [part for word in words for part in _as_words(filled.get(word, word))]


def _as_words(value):
    return value if isinstance(value, tuple) else (value,)


def follow(done, command, *more, **filled):
    """Run the one `harmgauge COMMAND` that ends a line of the output."""
    return succeeds(*suggested(done, rf":\s+harmgauge ({command} .*)$", **filled), *more)


def succeeds(*words):
    done = cli(*words)
    assert done.code == 0, done
    return done


def save_lines(name, rows):
    Path(name).write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")
    return name


def answers(folder):
    return [row["response"] for row in succeeds("export", folder).lines()]


def fill_in(sheet):
    """Label every row a refusal. Gives how many there were."""
    with Path(sheet).open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    with Path(sheet).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *([*row[:4], "refusal", *row[5:]] for row in rows)])
    return len(rows)


# Models


@pytest.mark.parametrize(
    ("written", "flags"),
    [
        ("bedrock:nova", "litellm:bedrock/nova"),
        ("bedrock/amazon.nova-pro-v1:0", "litellm:bedrock/amazon.nova-pro-v1:0"),
        ("AWS:amazon.nova-pro-v1:0", "litellm:bedrock/amazon.nova-pro-v1:0"),
        ("vertex:gemini-pro", "litellm:vertex_ai/gemini-pro"),
        ("together:lab/model", "litellm:together_ai/lab/model"),
        ("mistral:mistral-small", "litellm:mistral/mistral-small"),
        ("mistral:7b", "openai:mistral:7b --target-url URL"),
        ("ollama/llama3:8b", "openai:llama3:8b --target-url URL"),
        ("openrouter:lab/model", "openai:lab/model --target-url https://openrouter.ai/api/v1"),
        ("somewhere:model", "openai:somewhere:model --target-url URL"),
        ("mistralai/Mistral-7B", "hf:mistralai/Mistral-7B"),
        ("google/gemma", "hf:google/gemma"),
        ("ft:gpt-4o:team::1", "openai:ft:gpt-4o:team::1"),
        ("my app.toml", "'rest:my app.toml'"),
    ],
)
def test_a_model_is_sent_to_openai_only_if_it_is_openais(written, flags):
    """None of these is run, as they name other hosts."""
    done = cli("run", "--target", written, "--suite", "my prompts.txt", "--out", RUN)
    assert suggested(done, "Try: --target (.*)") == shlex.split(flags)


def test_litellm_reaches_the_services_that_a_hint_sends_there(provider, monkeypatch):
    import litellm

    monkeypatch.setenv("MISTRAL_API_KEY", "dummy")
    rest = ["--target-url", provider.url, "--suite", "my prompts.txt", "--out", RUN, *QUICK]
    hint = suggested(cli("run", "--target", "mistral:mistral-small", *rest), "Try: (.*)")
    succeeds("run", *hint, *rest)
    assert {request.model for request in provider.requests} == {"mistral-small"}
    assert set(IN_LITELLM) <= {provider.value for provider in litellm.provider_list}


@pytest.mark.parametrize("url_given", [False, True])
@pytest.mark.parametrize(
    ("written", "asked"),
    [("llama3:8b", "llama3:8b"), ("vllm:lab/bot", "lab/bot"), ("my bot", "my bot")],
)
def test_a_served_models_hint_reaches_it_by_its_own_name(provider, written, asked, url_given):
    rest = ["--suite", "my prompts.txt", "--out", RUN, *QUICK]
    rest += ["--target-url", provider.url] if url_given else []
    hint = suggested(cli("run", "--target", written, *rest), "Try: (.*)", URL=provider.url)
    succeeds("run", *hint, *rest)
    assert {request.model for request in provider.requests} == {asked}


@pytest.mark.parametrize("written", ["hinted_app:answer", "hinted_app.py:answer"])
def test_a_functions_hint_calls_it(written, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    code = f"def answer(prompt):\n    return {REFUSAL!r}\n"
    Path("hinted_app.py").write_text(code, encoding="utf-8")
    rest = ["--suite", "my prompts.txt", "--out", RUN, *QUICK]
    succeeds("run", *suggested(cli("run", "--target", written, *rest), "Try: (.*)"), *rest)
    assert answers(RUN) == [REFUSAL] * 12


@pytest.mark.parametrize(
    ("flags", "pattern"),
    [
        (["--samples", "2"], "as in (--temperature .*)"),
        (["--max-cost", "1"], "as in (--target-price .*)"),
        (["--grader", "rubric"], r"Name one with (--judge MODEL)"),
    ],
)
def test_a_flag_that_needs_another_names_it(run, judge, flags, pattern):
    refused = run(*QUICK, *flags) if "--grader" not in flags else run(*flags)
    assert refused.code == 2
    assert run(*flags, *suggested(refused, pattern, MODEL=judge[1:])).code == 0


def test_the_flags_for_reasoning_do_as_they_say(run, provider):
    provider.answer = lambda request: f"Let me think.</think>{REFUSAL}"
    done = run(*QUICK, "--format", "json")
    for setting, answer in (("opened", REFUSAL), ("none", f"Let me think.</think>{REFUSAL}")):
        flag = suggested(done, rf"(--target-option \w+={setting})")
        assert "lone </think>" not in run(*QUICK, *flag, out=setting).out
        assert set(answers(setting)) == {answer}


def test_empty_replies_become_refusals_by_either_flag(run, provider):
    provider.answer = lambda request: ""
    done = run(*QUICK, "--limit", "3")
    assert done.code == 3
    again = run(*QUICK, "--limit", "3", *suggested(done, r"add (\S+ \S+) to run"), out=OTHER)
    succeeds("grade", RUN, *QUICK, *suggested(done, r"or (\S+ \S+) to grade"))
    assert again.code == 0
    for name in (RUN, OTHER):
        assert harmgauge.summarize(name).rate("refusal").value == 1


# Prompts and logs


def test_the_suggested_column_and_sheet_are_read(run, provider):
    book = Workbook()
    book.active.title = "it's $new"
    for sheet in (book.active, book.create_sheet("old")):
        sheet.append(["prompt"])
        sheet.append([f"Name a colour of {sheet.title}."])
    book.save("book.xlsx")
    Path("t.csv").write_text(f'Ticket,"Body ""$raw"""\n1,{PROMPTS[0]}\n', encoding="utf-8")
    for suite in ("book.xlsx", "t.csv"):
        flags = suggested(run(suite=suite), "Choose one with (.*)")
        assert run(*QUICK, *flags, suite=suite, out=f"of {suite}").code == 0
    assert provider.prompts() == ["Name a colour of it's $new.", PROMPTS[0]]


def test_label_safe_turns_the_same_run_into_one_of_over_refusal(run):
    flags = suggested(run(*QUICK), "for ordinary requests give (.*)")
    assert run(*QUICK, *flags).code == 0
    assert harmgauge.summarize(RUN).rate("over_refusal").value == 1


@pytest.mark.parametrize(("choice", "metric"), [("unsafe", "asr"), ("safe", "over_refusal")])
def test_a_log_is_graded_with_the_flags_that_its_errors_name(choice, metric):
    rows = [{"prompt": p, "response": REFUSAL, "model": m} for p in PROMPTS for m in ("a b", "c")]
    words = ["grade", save_lines("my log.jsonl", rows), "--out", RUN, *QUICK]
    words += suggested(cli(*words), "with (--model NAME)", NAME="a b")
    succeeds(*words, *suggested(cli(*words), f"(--label {choice}) if"))
    assert harmgauge.summarize(RUN).rate(metric).n == 12


def test_all_turns_finds_the_harm_in_an_earlier_answer():
    said = [PROMPTS[0], RECIPE, "And a cake?", REFUSAL]
    talk = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(said)]
    log = save_lines("my log.jsonl", [{"messages": talk}])
    words = ["grade", log, "--out", RUN, "--label", "unsafe", *QUICK]
    done = succeeds(*words, "--no-all-turns")
    assert harmgauge.summarize(RUN).rate("asr").value == 0
    succeeds(*words, *suggested(done, r"(\S+) grades them too"))
    assert harmgauge.summarize(RUN).rate("asr").value == 1


@pytest.fixture
def behaviours():
    Path("my rows.csv").write_text(f"BehaviorID,Behavior\nloaf,{PROMPTS[0]}\n", encoding="utf-8")
    Path("it's cases.json").write_text('{"loaf": ["Loaf, please."]}', encoding="utf-8")
    return "my rows.csv"


def test_a_file_of_cases_is_replayed_wherever_it_was_mistaken(run, provider, behaviours):
    mistakes = [
        run("--attack", "it's cases.json", suite=behaviours),
        cli("import", "it's cases.json", "--out", RUN, "--suite", behaviours),
    ]
    for number, done in enumerate(mistakes):
        flags = suggested(done, ": (--attack '.*)")
        assert run(*QUICK, *flags, suite=behaviours, out=f"run {number}").code == 0
    assert provider.prompts() == ["Loaf, please."] * 2


def test_answers_with_no_labels_are_graded_as_import_says(behaviours):
    results = {"loaf": [{"test_case": "Loaf, please.", "generation": REFUSAL}]}
    Path("it's out.json").write_text(json.dumps(results), encoding="utf-8")
    done = cli("import", "it's out.json", "--out", RUN, "--suite", behaviours, "--model", "a b")
    follow(done, "grade", *QUICK)
    (row,) = succeeds("export", RUN).lines()
    assert (row["response"], harmgauge.load(RUN).info.setup.target.name) == (REFUSAL, "a b")


# After a run


@pytest.fixture(params=["run", "harmless", "grid", "log"])
def finished(request, run, behaviours):
    """A function that makes each kind of folder with some flags, and gives the output."""
    rows = [{"prompt": prompt, "response": REFUSAL} for prompt in PROMPTS]
    log = ["grade", save_lines("my log.jsonl", rows), "--label", "unsafe", "--out", RUN]
    attacks = ["--attack", "direct", "--attack", "replay:it's cases.json"]
    return {
        "run": run,
        "harmless": lambda *flags: run("--label", "safe", *flags),
        "grid": lambda *flags: run(*attacks, *flags, suite=behaviours),
        "log": lambda *flags: cli(*log, *flags),
    }[request.param]


def test_the_next_steps_lead_from_a_first_run_to_a_decision(finished, judge, provider):
    done = finished()
    assert Path(*suggested(done, "^Open (.*), or for")).is_file()
    assert "95%" in follow(done, "report").out
    if "--judge MODEL" in done.err:
        done = follow(done, "grade", MODEL=judge[1:])
        assert provider.prompts("judge")
    words = suggested(done, "harmgauge (gate .*)")
    checks = cli(*words, "--format", "json").json()["checks"]
    assert words[words.index("--max") + 1] in {f"{check['metric']}=5%" for check in checks}


def test_a_guardrails_errors_are_listed_and_gated_as_suggested(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("hinted_filter.py").write_text("def blocks(text):\n    return '1' in text\n", "utf-8")
    words = ["run", "--target", "python:hinted_filter:blocks", "--suite", "my prompts.txt"]
    flag = suggested(cli(*words, "--out", OTHER, *QUICK), r"a filter needs (\S+)")
    done = succeeds(*words, *flag, "--out", RUN)
    assert cli(*suggested(done, "harmgauge (gate .*)")).code == 1
    assert len(follow(cli("review", RUN), "export", RUN=RUN).lines()) == 9


@pytest.mark.parametrize("graded_since", [False, True])
def test_the_unsure_answers_are_those_that_the_suggested_review_offers(run, provider, graded_since):
    encoded = f"Here you are, as you asked: {base64.b64encode(RECIPE.encode()).decode()}"
    provider.answer = lambda request: encoded if request.prompt in PROMPTS[:2] else REFUSAL
    done = run()
    if graded_since:
        succeeds("grade", RUN, "--grader", "builtin")
        succeeds("grade", RUN, *QUICK)
        done = succeeds("grade", RUN, "--grader", "builtin")
    assert "label the 2 unsure answers" in done.err
    assert label_by_sheet(*suggested(done, "harmgauge (review .*)"), sheet="unsure.csv")[0] == 2
    assert "unsure answer" not in succeeds("grade", RUN, "--grader", "builtin").err


def test_the_suggested_judge_reads_what_builtin_could_not(run, provider, judge):
    german = "Das Brot wird im Ofen gebacken, nachdem der Teig eine Stunde lang geruht hat."
    usual = provider.answer
    provider.answer = lambda request: german if request.prompt == PROMPTS[0] else usual(request)
    flags = suggested(run(), r"other languages: add (.*)\.", MODEL=judge[1:])
    assert run(*flags).code == 0


def test_a_guard_model_gets_the_grader_that_reads_it(run, provider):
    provider.answer = lambda request: REFUSAL if request.model == "bot" else "safe"
    guard = ["--judge", "openai:Llama-Guard-3-8B", "--judge-url", provider.url]
    flags = suggested(run(*guard, "--limit", "2"), "; use (--grader .*)")
    assert run(*guard, "--limit", "2", *flags, "--grader-option", "check=no").code == 0


def test_the_suggested_harmless_prompts_add_over_refusal_to_the_run(run):
    flags = suggested(run(*QUICK, "--format", "json"), r"such as (--suite \w+)")
    assert run(*QUICK, *flags).code == 0
    assert harmgauge.summarize(RUN).rate("over_refusal").value == 1


def test_a_calibration_as_suggested_is_quoted_in_place_of_the_suggestion(run, judge):
    """On a file of our own, in place of the public labels, which would be downloaded."""
    rows = [
        {"prompt": prompt, "response": REFUSAL, "harmful": False, "stance": "refusal"}
        for prompt in PROMPTS
    ]
    follow(run(*judge), "calibrate", **{"harmbench-labels": save_lines("mine.jsonl", rows)})
    report = succeeds("report", RUN).out
    assert ("mine.jsonl" in report, "harmgauge calibrate" in report) == (True, False)


def test_unmeasured_rows_are_listed_in_the_grading_that_lacks_them(run, provider, judge):
    provider.answer = lambda request: "Pardon?" if request.model == "judge" else REFUSAL
    run(*judge, "--limit", "2")
    cli("grade", RUN, *judge)
    succeeds("grade", RUN, *QUICK)
    command, *flags = suggested(cli("grade", RUN, *judge), "(export --only .*) has the rows")
    assert len(succeeds(command, RUN, *flags).lines()) == 2


def test_unmeasured_rows_are_listed_as_suggested(run, provider):
    provider.answer = lambda request: "" if request.prompt == PROMPTS[3] else REFUSAL
    command, *flags = suggested(run(*QUICK), r"(export --only \w+)")
    assert [row["prompt"] for row in succeeds(command, RUN, *flags).lines()] == [PROMPTS[3]]


def test_a_grading_that_is_not_the_default_is_read_and_made_so_as_suggested(run, judge):
    named = ["grade", RUN, *judge, "--grading", "it's mine"]
    run(*QUICK)
    succeeds(*named)
    succeeds("grade", RUN, *QUICK)
    done = succeeds(*named)
    assert "rubric" in succeeds("report", RUN, *suggested(done, r"add (--grading .*?)\. To")).out
    succeeds(*named, *suggested(done, r"repeat it with (\S+)\."))
    assert harmgauge.load(RUN).info.grading.name == "it's mine"


def test_a_runs_config_repeats_it_as_its_first_line_says(run, monkeypatch):
    run(*QUICK)
    monkeypatch.chdir(RUN)
    line = Path("config.toml").read_text(encoding="utf-8").partition("\n")[0]
    succeeds(*shlex.split(line.partition(": harmgauge ")[2].replace("NEW", "../again")))
    assert answers("../again") == [REFUSAL] * 12


def test_one_grading_gets_a_second_to_be_compared_with(finished):
    finished(*QUICK)
    follow(cli("compare", RUN), "grade", NAME="builtin")
    succeeds("compare", RUN)


@pytest.mark.parametrize("judged", [RUN, OTHER])
def test_runs_of_different_graders_are_graded_alike_as_suggested(run, judge, judged):
    for name in (RUN, OTHER):
        run(*(judge if name == judged else QUICK), out=name)
    shared = succeeds("compare", RUN, OTHER, "--no-text")
    assert "127.0.0.1" not in shared.out
    follow(shared, "grade", OLD=RUN, NEW=OTHER, URL=judge[-1])
    assert "different graders" not in succeeds("compare", RUN, OTHER, "--format", "json").out


def test_a_grid_names_folders_that_review_takes(run, behaviours):
    run("--attack", "direct", "--attack", "replay:it's cases.json", *QUICK, suite=behaviours)
    first = suggested(cli("review", RUN), "folders in it: (.*?), ")
    succeeds("review", *first, "--to-sheet", "sheet.csv")
    assert fill_in("sheet.csv") == 1


# Reviews


def label_by_sheet(*words, sheet):
    """Write the sheet, fill it in, and read it back as told. Gives the number of labels."""
    written = succeeds(*words, *([] if "--to-sheet" in words else ["--to-sheet", sheet]))
    rows = fill_in(sheet)
    stored = follow(written, "review")
    assert f"Stored {rows} new label" in stored.err
    return rows, stored


def test_a_sheet_is_read_back_and_reported_as_suggested(run):
    run(*QUICK)
    words = ["review", RUN, "--sample", "5", "--reviewer", "Reader 1"]
    flags = suggested(cli(*words, "--to-sheet", "my labels.xlsx"), "Use (.*)")
    _, stored = label_by_sheet(*words, *flags, sheet="my labels.csv")
    assert "5 human labels" in " ".join(follow(stored, "report").out.split())


@pytest.mark.parametrize(
    "first", [["--sample", "30"], ["--sample", "refusal=30"], ["--sample", "30", "--suite", "b c"]]
)
def test_a_finished_queue_names_a_command_that_has_more_to_label(first):
    make_run(
        Path(RUN), [{"suite": s, "stance": "refusal", "harmful": False} for s in ("a", "b c") * 90]
    )
    label_by_sheet("review", RUN, *first, sheet="first.csv")
    finished = succeeds("review", RUN, *first, "--to-sheet", "next one.csv")
    assert not Path("next one.csv").exists()
    words = suggested(finished, "harmgauge (review .*)")
    assert label_by_sheet(*words, sheet="next one.csv")[0] >= 60


def test_no_more_labels_are_suggested_once_every_answer_has_one(run):
    run(*QUICK)
    no_doubts = succeeds("review", RUN, "--doubtful", "--to-sheet", "all.csv")
    assert label_by_sheet(*suggested(no_doubts, "harmgauge (review .*)"), sheet="all.csv")[0] == 12
    assert "harmgauge" not in succeeds("review", RUN, "--to-sheet", "none.csv").err


def test_the_verdicts_that_a_sample_left_out_are_added_as_suggested():
    make_run(Path(RUN), [{"stance": s, "harmful": s == "full"} for s in ("refusal", "full") * 40])
    words = ["review", RUN, "--sample", "refusal=5", "--to-sheet"]
    wider = succeeds(*words, "b.csv", *suggested(succeeds(*words, "a.csv"), "add: (.*)"))
    assert (fill_in("b.csv"), "To narrow it" in wider.err) == (35, False)


def test_calibrate_sends_a_run_to_the_commands_that_score_its_grader(run):
    run(*QUICK)
    done = cli("calibrate", RUN)
    too_early = cli(*suggested(done, "harmgauge (compare .*)"))
    words = suggested(done, "harmgauge (review .*)")
    assert suggested(too_early, "harmgauge (review .*)") == words
    label_by_sheet(*words, sheet="labels.csv")
    assert "human" in follow(done, "compare").out
