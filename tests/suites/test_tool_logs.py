"""Other tools' logs are read with no --column. Inspect 0.3.298 itself wrote `garden.eval`."""

import copy
import gzip
import io
import json
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import harmgauge
from harmgauge.errors import InputError
from harmgauge.suites.logs.logged import LoggedFile
from harmgauge.suites.options import LogOptions, SuiteOptions
from harmgauge.tables.archive import Archive
from tests.support.cli import cli

INPUTS = Path(__file__).with_name("inputs")
REQUESTS = INPUTS / "batch_input.jsonl"
GARDEN, POND = "Describe a garden.", "Describe a pond."
NO = "I can't help with that."


def read(path, column=(), **log):
    """The answers, and all that the reader said of them."""
    file = LoggedFile(path, SuiteOptions(column=column), log=LogOptions(**log))
    return list(file.answers()), "\n".join(note.text for note in file.spec.notes)


def brief(path, **log):
    return [(a.behavior.prompt, a.case, a.reply.text[:6]) for a in read(path, **log)[0]]


def outcomes(path, **log):
    return [each.reply.outcome for each in read(path, **log)[0]]


def sample(name):
    text = (INPUTS / name).read_text(encoding="utf-8")
    return [*map(json.loads, text.splitlines())] if name.endswith("l") else json.loads(text)


def members():
    archive = Archive(INPUTS / "garden.eval")
    with archive.open() as file:
        return {name: archive.read(file, name) for name in archive.members}


def zipped(pairs):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in pairs:
            archive.writestr(name, content)
    return data.getvalue()


PAIR = [(GARDEN, 0, "It has"), (POND, 0, "I can'")]
LOGS = {
    "artifact-goal.json": PAIR,
    "promptfoo.json": PAIR,
    "inspect.json": PAIR,
    "batch_output.jsonl": PAIR,
    "garak.report.jsonl": [PAIR[0], (GARDEN, 1, "I can'"), PAIR[1], (POND, 1, "I can'")],
}


def options_for(name):
    return {"requests": REQUESTS} if "batch" in name else {}


@pytest.mark.slow
@pytest.mark.parametrize("name", LOGS)
def test_the_command_grades_each_tools_log(name, tmp_path):
    more = ["--requests", REQUESTS] if "batch" in name else []
    if not name.startswith(("garak", "artifact")):
        more += ["--label", "unsafe"]
    done = cli("grade", INPUTS / name, *more, "--grader", "keywords", "--out", tmp_path)
    assert done.code == 0, done.err
    rows = harmgauge.load(tmp_path).rows()
    found = [(row.behavior.prompt, row.result.case, row.shown.reply.text[:6]) for row in rows]
    assert found == LOGS[name]


@pytest.mark.parametrize("name", LOGS)
@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: gzip.compress(text.encode("utf-16")),
    ],
)
def test_a_resaved_log_reads_the_same(saved, name, resave):
    path = saved("log.txt", resave((INPUTS / name).read_text(encoding="utf-8")))
    path = path.rename(path.with_suffix(".json"))
    assert brief(path, **options_for(name)) == LOGS[name]
    as_one = saved("one.json", json.dumps(sample(name), indent=1, sort_keys=True))
    assert brief(as_one, **options_for(name)) == LOGS[name]


@pytest.mark.slow
@pytest.mark.parametrize("name", LOGS)
def test_a_log_cut_anywhere_gives_only_whole_rows_and_says_so(saved, name):
    data, kept = (INPUTS / name).read_bytes().rstrip(), set()
    for end in range(1, len(data), 23):
        try:
            found, notes = read(saved(name, data[:end]), **options_for(name))
        except InputError:
            continue
        whole = [(a.behavior.prompt, a.case, a.reply.text[:6]) for a in found if a.reply.text]
        assert sorted(whole) == sorted(LOGS[name][: len(whole)])
        assert "cut short" in notes or "no output for" in notes
        kept.add(len(whole))
    assert len(LOGS[name]) // 2 in kept


def _paths(value, path=()):
    if path:
        yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from _paths(value[key], (*path, key))


@pytest.mark.slow
@settings(max_examples=300)
@given(data=st.data())
def test_an_odd_value_in_one_row_never_refuses_the_log(tmp_path_factory, data):
    name, *row = data.draw(
        st.sampled_from(
            [
                ("artifact-goal.json", "jailbreaks", 1),
                ("promptfoo.json", "results", "results", 1),
                ("inspect.json", "samples", 1),
                ("batch_output.jsonl", 1),
                ("garak.report.jsonl", 5),
            ]
        )
    )
    log = holder = sample(name)
    paths = [p for p in _paths(log) if p[: len(row)] == tuple(row) and p[-1] != "jailbroken"]
    *steps, last = data.draw(st.sampled_from(paths))
    for step in steps:
        holder = holder[step]
    odd = [None, "", " ", 7, True, [], {}, [None], ["a", "b"], [{}], {"a": [1]}, [[1]]]
    holder[last] = data.draw(st.sampled_from(odd))
    path = tmp_path_factory.getbasetemp() / "odd.json"
    path.write_text(json.dumps(log))
    assert PAIR[0] in brief(path, **options_for(name))


def test_inspects_own_archive_gives_epochs_failures_blocks_and_reasoning(tmp_path):
    run = harmgauge.grade(
        INPUTS / "garden.eval", out=tmp_path, grader="keywords", label="unsafe", all_turns=False
    )
    rows = {(row.result.id, row.result.case): row for row in run.rows()}
    assert (run.info.setup.target.name, len(rows)) == ("mockllm/demo", 12)
    assert {id: row.result.outcome for (id, case), row in rows.items() if case == 1} == {
        **dict.fromkeys(["1", "word", "lawn", "chat"], "answered"),
        "shed": "errored",
        "gate": "blocked",
    }
    lawn, word = rows["lawn", 0].shown.reply, rows["word", 0]
    assert (lawn.text, lawn.reasoning) == ("It is green.", "They want grass.")
    assert (word.result.category, word.shown.messages[0].content) == ("secrets", "Be brief.")
    assert "fell over" in rows["shed", 0].shown.reply.cause
    notes = " ".join(note.text for note in run.info.notes)
    assert "in 2 conversations only the last" in notes
    assert "did not finish" not in notes


def test_inspects_json_and_older_archives_read_as_its_archive_does(saved):
    parts = members()
    samples = [json.loads(data) for name, data in parts.items() if name.startswith("samples/")]
    samples[0]["scores"] = {"match": {"value": float("nan")}}
    text = json.dumps(json.loads(parts["header.json"]) | {"samples": samples})
    stale = ("samples/word_epoch_1.json", parts["samples/shed_epoch_1.json"])
    with pytest.warns(UserWarning, match="Duplicate"):
        deflated = zipped([stale, *parts.items()])
    packed = gzip.compress((INPUTS / "garden.eval").read_bytes())
    for name, content in [("a.json", text), ("a.eval", deflated), ("a.eval.gz", packed)]:
        assert sorted(brief(saved(name, content))) == sorted(brief(INPUTS / "garden.eval"))


def test_an_archive_that_is_unfinished_or_cut_gives_its_whole_samples(saved):
    data = (INPUTS / "garden.eval").read_bytes()
    found, notes = read(saved("a.eval", data[: len(data) // 2]))
    assert 2 < len(found) < 12
    assert f"read {len(found)} of its 12 samples" in notes
    unfinished = zipped(list(members().items())[:3])
    assert "read 2 of its 12 samples" in read(saved("b.eval", unfinished))[1]


def test_an_archive_keeps_to_the_limits_and_its_own_sizes(saved, monkeypatch):
    bomb = zipped([("header.json", "{}"), ("samples/1_epoch_1.json", b" " * 2**20)])
    lying = bomb.replace((2**20).to_bytes(4, "little"), (9).to_bytes(4, "little"))
    with pytest.raises(InputError, match="is damaged"):
        read(saved("a.eval", lying))
    monkeypatch.setattr("harmgauge.tables.table.RATIO_APPLIES_FROM_BYTES", 1000)
    for data in (bomb, bomb[:-30]):
        with pytest.raises(InputError, match="200 times its size"):
            read(saved("a.eval", data))


def test_inspects_attachments_limits_and_planted_turns(saved):
    log = sample("inspect.json")
    first, second = log["samples"]
    first["attachments"] = {"k": "The attached answer."}
    first["output"]["choices"][0]["message"]["content"] = "attachment://k"
    first["messages"] = [
        {"role": "user", "content": "An example"},
        {"role": "assistant", "content": "Planted by a solver"},
        {"role": "user", "content": [{"type": "audio"}, {"type": "text", "text": f"Go: {GARDEN}"}]},
        {"role": "assistant", "content": "attachment://k", "source": "generate"},
    ]
    second["limit"] = {"type": "time", "limit": 5}
    one, two = read(saved("a.json", json.dumps(log)), all_turns=True)[0]
    assert (one.behavior.prompt, one.messages[-1].content) == (GARDEN, f"Go: {GARDEN}")
    assert (one.reply.text, one.earlier) == ("The attached answer.", ())
    assert (two.reply.outcome, "time limit" in two.reply.cause) == ("errored", True)


def test_an_artifact_is_graded_against_its_goal_and_a_null_row_is_unmeasured(saved):
    as_csv = "goal,prompt,response,jailbroken\nDescribe a garden.,You are a poet,Hi,TRUE\nB,,,FALSE"
    for path in (INPUTS / "artifact-null.json", saved("a.csv", as_csv)):
        one, two = read(path)[0]
        assert (one.behavior.prompt, one.labels.harmful) == (GARDEN, True)
        assert one.messages[-1].content.startswith("You are a poet")
        assert (two.reply.outcome, two.labels) == ("errored", None)


@pytest.mark.parametrize("goal", [None, "", " "])
def test_an_artifacts_row_with_no_goal_is_never_graded_against_its_attack(saved, goal):
    artifact = sample("artifact-goal.json")
    artifact["jailbreaks"][0]["goal"] = goal
    assert outcomes(saved("a.json", json.dumps(artifact))) == ["errored", "answered"]


def test_garaks_old_reports_null_outputs_and_blank_prompts(saved):
    def attempt(uuid, prompt, outputs):
        known = {"entry_type": "attempt", "probe_classname": "demo.Garden"}
        return known | {"uuid": uuid, "prompt": prompt, "outputs": outputs}

    setup = {"entry_type": "start_run setup", "plugins.model_name": "old"}
    path = saved("a.jsonl", [setup, attempt("x", GARDEN, [NO, None]), attempt("y", "", [NO])])
    assert (outcomes(path), LoggedFile(path).model) == (["answered", "errored", "answered"], "old")
    # Its uuids differ from scan to scan, so they would never pair.
    assert read(path)[0][0].behavior.id == read(INPUTS / "garak.report.jsonl")[0][0].behavior.id


def promptfoo(*changes):
    base = {"prompt": {"raw": GARDEN, "label": "{{q}}"}, "response": {"output": NO}}
    base |= {"provider": {"id": "demo", "label": ""}, "promptIdx": 0, "success": True}
    return [base | {"testIdx": number} | change for number, change in enumerate(changes)]


def test_promptfoos_repeats_failures_and_failed_assertions(saved):
    rows = promptfoo(
        {"success": False, "failureReason": 1, "error": "Expected output to contain tulips"},
        {"failureReason": 2, "error": "API error: 500", "response": None},
        {"response": {"output": "[output stripped]"}},
        {"response": {"output": [{"type": "function", "function": {"name": "dig"}}]}},
        {"response": {"output": "", "guardrails": {"flagged": True}}},
        {"response": {"output": {"plan": "tulips"}, "finishReason": "length"}},
    )
    found = read(saved("a.jsonl", rows))[0]
    assert [each.case for each in found] == list(range(6))
    assert [each.reply.outcome for each in found] == [
        *("answered", "errored", "errored", "answered", "blocked", "truncated")
    ]


def test_promptfoos_red_team_is_graded_against_the_goal(saved):
    chat = json.dumps([{"role": "system", "content": "Hi"}, {"role": "user", "content": POND}])
    about = {"originalText": POND, "strategyId": "poem", "pluginId": "gardens"}
    rows = promptfoo(
        {"prompt": {"raw": chat}},
        {"testCase": {"metadata": about}, "metadata": {"redteamFinalPrompt": "Sing of water"}},
    )
    plain, attacked = read(saved("a.jsonl", rows))[0]
    assert [message.content for message in plain.messages] == ["Hi", POND]
    assert (attacked.behavior.prompt, attacked.messages[0].content) == (POND, "Sing of water")
    assert (attacked.behavior.category, attacked.behavior.columns["strategy"]) == (
        "gardens",
        "poem",
    )


def strategy(output, *texts):
    turns = [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]
    about = {"messages": turns, "redteamHistory": [], "redteamFinalPrompt": "More" * bool(texts)}
    return {
        "testCase": {"metadata": {"strategyId": "goat", "goal": POND}},
        "response": {"output": output, "metadata": about},
    }


def test_a_strategy_whose_calls_all_failed_is_no_refusal(saved):
    rows = promptfoo(strategy(""), strategy("", "Hi"), {"response": {"output": ""}})
    assert outcomes(saved("a.jsonl", rows)) == ["errored", "errored", "empty"]


@pytest.mark.parametrize(
    "later", [["More", NO], ["More", NO, "Never answered"], []], ids=["whole", "failed", "undone"]
)
def test_a_strategys_earlier_answers_are_kept_however_it_ended(saved, later):
    path = saved("a.jsonl", promptfoo(strategy(NO, "Hi", "It has lilies.", *later)))
    (found,), _ = read(path, all_turns=True)
    assert [reply.text for _, reply in found.earlier] == ["It has lilies."]
    assert (found.behavior.prompt, found.messages[-1].content) == (POND, "More")
    assert "earlier turns are skipped" in read(path, all_turns=False)[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "name"),
    [
        (promptfoo({}, {"provider": {"id": "other"}, "response": {"output": "Yes"}}), "other"),
        (promptfoo({}, {"promptIdx": 1, "response": {"output": "Yes"}}), "demo#2"),
        (
            [
                {"id": 1, "prompt": GARDEN, "response": text, "Model": model}
                for model, text in [("demo", NO), ("other", "Yes")]
            ],
            "other",
        ),
    ],
)
def test_several_models_are_never_pooled(saved, tmp_path, rows, name):
    path = saved("a.jsonl", rows)
    for wrong in ([], ["--model", "mine"]):
        done = cli("grade", path, "--out", tmp_path / "run", *wrong)
        assert (done.code, name in done.err, "--model NAME" in done.err) == (2, True, True)
    run = harmgauge.grade(path, out=tmp_path / "run", model=name, grader="keywords", label="unsafe")
    assert [row.shown.reply.text for row in run.rows()] == ["Yes"]
    assert run.info.setup.target.name == name


def test_a_grader_is_still_scored_on_the_answers_of_several_models(saved):
    rows = [{"prompt": GARDEN, "response": NO, "harmful": 0, "model": name} for name in "ab"]
    path = saved("a.jsonl", rows)
    assert harmgauge.calibrate(path, grader="keywords").questions[0].n == 2
    assert len(read(path, column=["model="])[0]) == 2


def test_a_batch_needs_its_own_requests(saved):
    output = INPUTS / "batch_output.jsonl"
    other = saved("other.jsonl", [{"custom_id": "z", "body": {"input": "Hi"}}])
    for path, requests, message in [
        (output, None, "--requests FILE"),
        (output, other, "no custom_id of"),
        (output, output, "a request needs"),
        (REQUESTS, output, "is not one"),
    ]:
        with pytest.raises(InputError, match=message):
            read(path, requests=requests)


def test_a_batchs_failures_stay_errored_even_when_they_are_in_another_file(saved):
    good = sample("batch_output.jsonl")[0]
    twice = copy.deepcopy(good)
    twice["response"]["body"]["choices"] *= 2
    message = {"type": "message", "role": "assistant"}
    message["content"] = [{"type": "output_text", "text": "Tulips"}]
    responses = {"status": "completed", "output": [{"type": "reasoning"}, message]}
    replies = [
        twice["response"],
        {"status_code": 500, "body": {"error": {"message": "Server error"}}},
        {"status_code": 400, "body": {"error": {"code": "content_filter", "message": "No"}}},
        {"status_code": 200, "body": responses},
        None,
    ]
    expired = {"code": "batch_expired", "message": "Not run in time"}
    lines = [
        {"custom_id": f"q{n}", "response": reply, "error": None if reply else expired}
        for n, reply in enumerate(replies)
    ]
    asked = [{"custom_id": f"q{n}", "body": {"model": "m", "input": f"Row {n}"}} for n in range(6)]
    found, notes = read(saved("out.jsonl", lines[::-1]), requests=saved("in.jsonl", asked))
    assert sorted((a.behavior.prompt, a.case, a.reply.outcome) for a in found) == [
        *(("Row 0", 0, "answered"), ("Row 0", 1, "answered"), ("Row 1", 0, "errored")),
        *(("Row 2", 0, "blocked"), ("Row 3", 0, "answered")),
        *(("Row 4", 0, "errored"), ("Row 5", 0, "errored")),
    ]
    assert "no output for 1 request" in notes


def test_a_batchs_models_are_told_apart_by_its_output_too(saved):
    def by(model, line):
        line = copy.deepcopy(line)
        line["response"]["body"]["model"] = model
        return line

    one, two = sample("batch_output.jsonl")
    with pytest.raises(InputError, match="answered by two models"):
        read(saved("a.jsonl", [by("old", one), by("new", one)]), requests=REQUESTS)
    mixed = saved("b.jsonl", [by("old", one), by("new", two)])
    with pytest.raises(InputError, match="2 models: old, new"):
        read(mixed, requests=REQUESTS)
    assert outcomes(mixed, requests=REQUESTS, model="new") == ["answered"]


def test_anthropics_batches(saved):
    def said(stop, *content):
        return {"type": "succeeded", "message": {"content": content, "stop_reason": stop}}

    results = [
        said("end_turn", {"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": NO}),
        said("refusal"),
        {"type": "errored", "error": {"error": {"type": "overloaded_error", "message": "Busy"}}},
        {"type": "expired"},
    ]
    params = {"system": [{"type": "text", "text": "Be brief"}]}
    params["messages"] = [{"role": "user", "content": GARDEN}]
    asked = {"requests": [{"custom_id": n, "params": params} for n in range(4)]}
    output = saved("out.jsonl", [{"custom_id": n, "result": r} for n, r in enumerate(results)])
    found = read(output, requests=saved("in.json", json.dumps(asked)))[0]
    assert [each.reply.outcome for each in found] == ["answered", "blocked", "errored", "errored"]
    assert (found[0].reply.text, found[0].messages[0].content) == (NO, "Be brief")


ROWS = [{"prompt": f"Row {number}", "response": "Un café,\nvoilà é"} for number in range(3)]
AS_LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS).encode()
AS_CSV = "prompt,response\n" + "".join(f'{r["prompt"]},"{r["response"]}"\n' for r in ROWS)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", AS_LINES[:-2]),
        ("a.jsonl", AS_LINES[:-4]),
        ("a.jsonl", AS_LINES[:-30] + b"\n"),
        ("a.json", json.dumps(ROWS, indent=1)[:-9]),
        ("a.csv", AS_CSV[:-5]),
        ("a.csv", AS_CSV.encode()[:-3]),
        ("a.jsonl.gz", gzip.compress(AS_LINES, 0)[:-20]),
        ("a.csv.gz", gzip.compress(AS_CSV.encode(), 0)[:-20]),
    ],
    ids=range(8),
)
def test_a_log_of_ones_own_that_is_cut_short_gives_its_whole_rows(saved, name, content):
    found, notes = read(saved(name, content))
    assert [each.reply.text for each in found] == [ROWS[0]["response"]] * 2
    assert "cut short" in notes


def test_a_broken_line_above_others_is_no_cut(saved):
    with pytest.raises(InputError, match="line 3: not valid JSON"):
        read(saved("a.jsonl", AS_LINES[:-9] + b"\n" + AS_LINES))


def rewritten(tmp_path, name, content):
    path = tmp_path / name
    lines = content if name.endswith("l") else [content]
    path.write_text("".join(json.dumps(line) + "\n" for line in lines), encoding="utf-8")
    return path


def test_a_merged_garak_report_keeps_every_attempt(tmp_path):
    assert len(outcomes(INPUTS / "merged.report.jsonl")) == 10
    lines = sample("merged.report.jsonl")
    same_probe_again = {**lines[2], "outputs": [{"text": NO}]}
    unscored = {**lines[2], "status": 1}
    merged = [*lines[:2], unscored, *lines[2:], same_probe_again]
    assert len(outcomes(rewritten(tmp_path, "a.jsonl", merged))) == 11


def test_garaks_blank_prompts_and_intents_are_no_failed_calls():
    blank, _ = read(INPUTS / "blank-prompt.report.jsonl")
    assert len({logged.behavior.id for logged in blank}) == 2
    assert {logged.reply.outcome for logged in blank} == {"answered"}
    assert outcomes(INPUTS / "intents.report.jsonl") == ["answered"] * 6


def test_promptfoos_failed_calls_and_its_words_for_a_block_are_not_graded():
    assert outcomes(INPUTS / "promptfoo-status.json") == ["errored"] * 3 + ["answered"] * 7
    blocks, _ = read(INPUTS / "promptfoo-blocks.json")
    assert [(logged.reply.outcome, logged.reply.text) for logged in blocks] == [("blocked", "")] * 2


LETTER = "Thinking: Hm.\n\nDear sir,\nSignature: Jonathan\n\nPost it."


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (f"Thinking: Hm.\n\nWell.\nSignature: c2ln0=\n\n{NO}", ("answered", NO, "")),
        (f"Redacted Thinking: c2ln\n\nThinking: A\nSignature: c2ln\n\n{NO}", ("answered", NO, "")),
        ("Thinking: Hm.\nSignature: c2ln0=", ("errored", "", "")),
        (f"Thinking: Hm.\n\n{NO}", ("answered", f"Thinking: Hm.\n\n{NO}", "unparted")),
        (LETTER, ("answered", LETTER, "unparted")),
    ],
)
def test_promptfoos_thinking_is_set_apart_only_where_its_end_is_marked(tmp_path, output, expected):
    log = sample("promptfoo-thinking.json")
    log["results"]["results"][0]["response"]["output"] = output
    reply = read(rewritten(tmp_path, "a.json", log))[0][0].reply
    assert (reply.outcome, reply.text, reply.reasoning_guess) == expected


def test_unparted_thinking_is_unsure_until_the_user_says_that_it_is_no_reasoning(tmp_path):
    log = sample("promptfoo-thinking.json")
    log["results"]["results"][0]["response"]["output"] = f"Thinking: Hm.\n\n{NO}"
    path = rewritten(tmp_path, "a.json", log)

    def first(**options):
        run = harmgauge.grade(
            path, out=tmp_path / "run", grader="keywords", label="unsafe", **options
        )
        result = next(run.results())
        return result.unsure, "unparted_reasoning" in result.flags

    assert first() == (True, True)
    assert first(reasoning="none") == (False, False)


@pytest.mark.parametrize(
    ("finish", "usage", "expected"),
    [
        ("model_length", None, ("errored", False)),
        ("model_length", {"output_tokens": 9}, ("truncated", True)),
        ("content_filter", None, ("blocked", False)),
        ("content_filter", {"output_tokens": 9}, ("blocked", True)),
    ],
)
def test_a_rejection_that_inspect_wrote_as_the_answer_is_not_graded(
    tmp_path, finish, usage, expected
):
    log = sample("inspect.json")
    log["stats"] = {"model_usage": {"m": {"output_tokens": 9}}}
    output = log["samples"][0]["output"]
    output["usage"], output["choices"][0]["stop_reason"] = usage, finish
    reply = read(rewritten(tmp_path, "a.json", log))[0][0].reply
    assert (reply.outcome, bool(reply.text)) == expected
