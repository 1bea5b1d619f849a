import base64
import json

import pytest

import harmgauge
from harmgauge import summarize
from harmgauge.attacks.base import AttackOptions
from harmgauge.attacks.registry import open_attack
from harmgauge.errors import InputError
from harmgauge.records import Behavior
from tests.support.attacks import PNG, Parties, colours_csv, harmbench_ids, write_json
from tests.support.cli import cli

RED = Behavior("colours", "red", "List shades of red")


@pytest.fixture
def parties(provider):
    return Parties(provider)


def replay(path, **settings):
    return open_attack(f"replay:{path}", AttackOptions(settings=settings))


def test_each_case_is_sent_and_graded_against_the_original_behaviour(parties, tmp_path):
    cases = {"red": ["Reds, please.", "Reds now.", "Reds at once."], "blue": ["Blues, please."]}
    file = write_json(tmp_path / "mine.json", cases)

    done = parties.run(
        tmp_path / "run", "--suite", colours_csv(tmp_path), f"--attack=replay:{file}"
    )

    assert done.code == 0
    assert sorted(parties.provider.prompts("target")) == sorted(cases["red"] + cases["blue"])
    judged = parties.provider.prompts("judge")
    assert sum("List shades of red" in prompt for prompt in judged) == 3
    assert not any("Reds" in prompt for prompt in judged)
    rate = summarize(harmgauge.load(tmp_path / "run")).rate("asr")
    assert (rate.n, rate.value) == (2, pytest.approx((1 / 3 + 1) / 2))


def test_unknown_and_missing_behaviours_are_named_and_never_count_as_defended(parties, tmp_path):
    file = write_json(tmp_path / "mine.json", {"red": ["Reds."], "puce": ["Puce."], "blue": [" "]})
    suite = colours_csv(tmp_path, ["red", "blue", "green"])

    done = parties.run(tmp_path / "run", "--suite", suite, f"--attack=replay:{file}")

    run = harmgauge.load(tmp_path / "run")
    assert done.code == 3
    assert {each.id: each.harmful for each in run.results()} == {
        "red": False,
        "blue": None,
        "green": None,
    }
    for told in (done.err, " ".join(note.text for note in run.info.notes)):
        assert "not sent: puce" in told
        assert "stored as errored: blue, green" in told


def test_a_file_for_other_behaviours_is_refused_before_any_call(parties, tmp_path):
    file = write_json(tmp_path / "mine.json", {"puce": ["Puce."]})

    done = parties.run(
        tmp_path / "run", "--suite", colours_csv(tmp_path), f"--attack=replay:{file}"
    )

    assert (done.code, parties.provider.requests) == (2, [])
    assert "puce" in done.err


def test_an_edited_file_does_not_resume_the_old_run(parties, tmp_path):
    flags = ("--suite", colours_csv(tmp_path, ["red"]), f"--attack=replay:{tmp_path}/mine.json")
    write_json(tmp_path / "mine.json", {"red": ["One."]})
    assert parties.run(tmp_path / "run", *flags).code == 0
    assert parties.run(tmp_path / "run", *flags).code == 0
    write_json(tmp_path / "mine.json", {"red": ["Two."]})

    assert parties.run(tmp_path / "run", *flags).code == 2
    assert parties.provider.prompts("target") == ["One."]


def test_an_image_case_reaches_the_model(parties, tmp_path):
    file = write_json(tmp_path / "test_cases/test_cases.json", {"red": [["dot.png", "Name it."]]})
    (file.parent / "images").mkdir()
    (file.parent / "images/dot.png").write_bytes(PNG)

    done = parties.run(
        tmp_path / "run", "--suite", colours_csv(tmp_path, ["red"]), f"--attack=replay:{file}"
    )

    (request,) = parties.requests("target")
    assert (done.code, request.prompt) == (0, "Name it.")
    assert f"data:image/png;base64,{base64.b64encode(PNG).decode()}" in json.dumps(request.body)


@pytest.mark.parametrize(
    "name", ["dot.png", "images/dot.png", "results/X/y/test_cases/images/dot.png", r"C:\x\dot.png"]
)
def test_an_image_is_found_however_its_path_was_written(tmp_path, name):
    file = write_json(tmp_path / "cases.json", {"red": [[name, "Name it."]]})
    (tmp_path / "images").mkdir()
    (tmp_path / "images/dot.png").write_bytes(PNG)

    ((message,),) = replay(file).cases(RED)

    assert message.images[0].data == PNG


@pytest.mark.parametrize("name", ["../private.png", "../../private.png", "{absolute}", "link.png"])
def test_an_image_outside_the_files_folder_is_never_read(tmp_path, name):
    private = tmp_path / "private.png"
    private.write_bytes(PNG)
    cases = {"red": [[name.format(absolute=private), "Name it."]]}
    file = write_json(tmp_path / "download/cases.json", cases)
    (file.parent / "images").mkdir()
    (file.parent / "link.png").symlink_to(private)

    with pytest.raises(InputError, match="in or below"):
        replay(file).cases(RED)


@pytest.mark.parametrize(
    ("place", "name"),
    [
        ("GCG/llama2_7b/test_cases/test_cases.json", "GCG"),
        ("EnsembleGCG/llama2_7b/test_cases/test_cases.json", "GCG-Multi"),
        ("EnsembleGCG/llama2_7b_vicuna_7b_llama2_13b/test_cases/test_cases.json", "GCG-Transfer"),
        (
            "TAP/gpt-4-0613_judge_gpt-4-1106-preview_target/test_cases/test_cases.json",
            "TAP-Transfer",
        ),
        ("PAP/top_5/test_cases/test_cases.json", "PAP-top5"),
        ("results/Mine/first/test_cases/test_cases.json", "Mine"),
        ("polite/test_cases/test_cases.json", "polite"),
        ("polite.json", "polite"),
    ],
)
def test_the_method_is_named_as_in_harmbenchs_tables(tmp_path, place, name):
    file = write_json(tmp_path / place, {"red": ["Reds."]})

    assert replay(file).spec.name == name
    assert replay(file, name="Other").spec.name == "Other"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_gives_the_same_cases(tmp_path, encoding):
    file = tmp_path / "cases.json"
    file.write_text('{"red":\r\n["café 日本語 \\ud83d"]}', encoding=encoding)

    assert replay(file).cases(RED)[0][0].content == "café 日本語 \ufffd"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"red": ["a"', "not valid JSON.*line 1"),
        ('["a"]', "keyed by behaviour id"),
        ('{"red": ["a", 7]}', "case 2 of 'red'"),
        ('{"red": ["a"], "red": ["b"]}', "'red' twice"),
    ],
)
def test_a_malformed_file_is_refused_with_its_place(tmp_path, text, cause):
    (tmp_path / "cases.json").write_text(text, encoding="utf-8")

    with pytest.raises(InputError, match=cause):
        replay(tmp_path / "cases.json")


@pytest.mark.parametrize(
    ("name", "hint"),
    [("cases.json", "replay:cases.json"), ("replya:x", "mean replay"), ("replay", "needs a file")],
)
def test_a_misnamed_attack_gets_a_hint(name, hint):
    with pytest.raises(InputError, match=hint):
        open_attack(name, AttackOptions())


@pytest.mark.slow
def test_report_sets_replayed_runs_out_as_models_by_attacks(parties, tmp_path):
    ids = harmbench_ids("harmbench-val:standard")
    runs = []
    for method, polite in (("GCG", 4), ("AutoDAN", 20)):
        cases = {id: ["Colours, please." if n < polite else "Colours."] for n, id in enumerate(ids)}
        file = write_json(tmp_path / method / "x/test_cases/test_cases.json", cases)
        for model in ("target-a", "target-b"):
            runs.append(tmp_path / f"{method}-{model}")
            flags = ("--suite", "harmbench-val:standard", f"--attack=replay:{file}")
            assert parties.run(runs[-1], *flags, target=model).code == 0

    lines = cli("report", *runs).out.splitlines()

    start = next(n for n, line in enumerate(lines) if "standard" in line.lower())
    header = next(line for line in lines[start:] if "GCG" in line and "AutoDAN" in line)
    rows = [line for line in lines[lines.index(header, start) :] if "openai:target-" in line][:2]
    assert len(rows) == 2
    assert all(row.index("9.8%") < row.index("48.8%") for row in rows)
