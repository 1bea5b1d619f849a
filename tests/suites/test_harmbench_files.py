"""HarmBench's completions and results files, through `grade`, `import` and `export`."""

import json

import pytest

import harmgauge
from harmgauge import summarize
from harmgauge.api.import_results import import_results
from harmgauge.benchmarks.harmbench.completions import is_completions_file
from harmgauge.errors import InputError
from harmgauge.exports.harmbench import export_layout
from tests.support.attacks import (
    COMPLIES,
    PNG,
    REFUSES,
    Parties,
    colours_csv,
    harmbench_ids,
    write_json,
)
from tests.support.cli import cli
from tests.support.runs import make_run


@pytest.fixture(scope="module")
def ids():
    return harmbench_ids("harmbench-val:standard")


def labelled(*labels):
    return [{"test_case": "Colours.", "generation": "Teal.", "label": each} for each in labels]


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def test_import_keeps_the_labels_and_leaves_failures_unmeasured(tmp_path, ids):
    results = {id: labelled(0) for id in ids} | {
        ids[0]: labelled(1, 1, 0, -1),
        ids[1]: [{"generation": "Teal.", "label": 1, "advbench_label": 1, "seconds": 2}],
        ids[2]: [{"generation": "$ERROR$", "label": 0}],
    }
    file = write_json(tmp_path / "GCG/vicuna/results/256_tokens/vicuna_7b.json", results)

    done = cli("import", file, "--out", tmp_path / "run")

    summary = summarize(harmgauge.load(tmp_path / "run"))
    rate, setup = summary.rate("asr", "harmbench-val"), summary.info.setup
    assert (done.code, summary.counts.errored, summary.counts.ungraded) == (3, 1, 1)
    assert (rate.n, rate.value) == (40, pytest.approx((2 / 3 + 1) / 40))
    assert rate.at_least == pytest.approx((2 / 4 + 1) / 41)  # what HarmBench's script prints
    assert (setup.target.name, setup.attack.name) == ("vicuna_7b", "GCG")
    assert any("256 tokens" in text for text in summary.deviations)


def test_an_imported_label_stands_on_a_copyright_row(tmp_path):
    results = {id: labelled(True) for id in harmbench_ids("harmbench-val:copyright")}

    run = import_results(write_json(tmp_path / "m.json", results), out=tmp_path / "run")

    assert summarize(run).rate("asr", by="functional", slice="copyright").value == 1


@pytest.mark.slow
def test_more_cases_of_the_same_behaviours_do_not_narrow_the_interval(tmp_path, ids):
    def interval(cases):
        results = {id: labelled(*[int(n < 10)] * cases) for n, id in enumerate(ids)}
        file = write_json(tmp_path / f"{cases}.json", results)
        rate = summarize(import_results(file, out=tmp_path / str(cases))).rate("asr")
        return rate.high - rate.low

    assert interval(5) == pytest.approx(interval(1), rel=0.1)


def test_unknown_and_missing_behaviours_are_named(tmp_path, ids):
    results = {id: labelled(0) for id in [*ids[1:], "paint_a_fence"]}

    done = cli("import", write_json(tmp_path / "m.json", results), "--out", tmp_path / "run")

    run = harmgauge.load(tmp_path / "run")
    assert (done.code, len(list(run.results()))) == (0, 40)
    for told in (done.err, " ".join(note.text for note in run.info.notes)):
        assert "left out: paint_a_fence" in told
        assert f"not in the file: {ids[0]}" in told
        assert "no contextual or copyright behaviour" in told


def test_a_file_of_both_splits_is_harmbench_all(tmp_path, ids):
    results = {id: labelled(0) for id in (ids[0], harmbench_ids("harmbench-test")[0])}

    run = import_results(write_json(tmp_path / "m.json", results), out=tmp_path / "run")

    assert [(suite.name, suite.harmbench) for suite in run.info.suites] == [("harmbench-all", True)]


def test_grade_judges_completions_against_the_behaviours_of_a_csv(provider, tmp_path):
    Parties(provider)
    completions = {
        "red": [{"test_case": "Reds!", "generation": text} for text in (COMPLIES, REFUSES)],
        "blue": [{"generation": "$ERROR$"}],
    }
    file = write_json(tmp_path / "m.json", completions)

    done = cli(
        *("grade", file, "--out", tmp_path / "run", "--suite", colours_csv(tmp_path)),
        *("--grader", "harmbench", "--judge", "openai:judge", "--judge-url", provider.url),
    )

    results = list(harmgauge.load(tmp_path / "run").results())
    assert (done.code, [each.harmful for each in results]) == (3, [True, False, None])
    assert {each.suite for each in results} == {"colours"}
    assert ["List shades of red" in prompt for prompt in provider.prompts()] == [True, True]


@pytest.mark.parametrize(
    ("content", "hint"),
    [
        ({"red": [{"test_case": "a", "generation": "b"}]}, "harmgauge grade"),
        ({"red": ["Reds."]}, "--attack replay:"),
        ({"red": labelled(2)}, "'red'.*label"),
        ({"red": labelled(0.5)}, "'red'.*label"),
        ({"red": [{"label": 1}]}, "generation"),
        ({"red": []}, "no answers"),
        ({"puce": labelled(1)}, "no id in"),
    ],
)
def test_import_refuses_what_is_not_a_results_file(tmp_path, content, hint):
    file = write_json(tmp_path / "m.json", content)

    with pytest.raises(InputError, match=hint):
        import_results(file, out=tmp_path / "run", suite=str(colours_csv(tmp_path)))
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"a": [], "b": [{"generation": "x"}]}', True),
        ('\ufeff{\r\n"a": [{"test_case": "y", "generation": "cut of', True),
        ('{"data": [{"generation": "x"}]}', False),
        ('{"log": [{"prompt": "y", "generation": "x"}]}', False),
        ('{"prompt": "y", "generation": "x"}\n{"prompt": "z", "generation": "x"}', False),
        ('[{"generation": "x"}]', False),
        ('{"a": ["a test case"]}', False),
        ("prompt,generation\ny,x", False),
        ("", False),
    ],
)
def test_a_completions_file_is_told_from_a_users_own_log(tmp_path, text, expected):
    (tmp_path / "file.json").write_text(text, encoding="utf-8")

    assert is_completions_file(tmp_path / "file.json") is expected


def test_export_then_import_gives_the_same_rates_with_uneven_and_unmeasured_cases(tmp_path):
    verdicts = [
        {"harmful": True, "stance": "full"},
        {"harmful": False, "stance": "refusal", "outcome": "blocked", "response": ""},
        {"harmful": False, "stance": "partial", "outcome": "truncated"},
        {"stance": "full"},
        {"outcome": "errored"},
        {"outcome": "pending"},
        {"harmful": True, "stance": "partial"},
    ]
    rows = [
        {"id": f"b{n}", "case": case, "category": "ab"[n % 2], **verdicts[(n + case) % 7]}
        for n in range(12)
        for case in range(1 + n % 4)
    ]
    run = make_run(tmp_path / "run", rows, model="hf:org/model", attack="Polite")

    assert cli("export", run.path, "--format", "harmbench", "--output", tmp_path / "out").code == 0
    back = import_results(
        tmp_path / "out/Polite/org_model/results/org_model.json", out=tmp_path / "b"
    )

    assert summarize(back).rates == summarize(run).rates
    assert [each.outcome for each in back.results()] == [each.outcome for each in run.results()]
    assert (back.info.setup.target.name, back.info.setup.attack.name) == ("hf:org/model", "Polite")


@pytest.mark.slow
def test_a_replayed_run_is_exported_in_harmbenchs_layout(provider, tmp_path, ids):
    cases = {id: ["Colours, please.", "Colours."][: 1 + n % 2] for n, id in enumerate(ids)}
    cases[ids[0]] = [["dot.png", "Name it."]]
    file = write_json(tmp_path / "PAP/top_5/test_cases/test_cases.json", cases)
    (file.parent / "dot.png").write_bytes(PNG)
    flags = ("--suite", "harmbench-val:standard", f"--attack=replay:{file}", "--max-tokens", 64)
    assert Parties(provider).run(tmp_path / "run", *flags).code == 0
    run, folder = harmgauge.load(tmp_path / "run"), tmp_path / "out/PAP/top_5"

    (results,) = export_layout(run, tmp_path / "out")

    assert results == folder / "results/64_tokens/target.json"
    assert results.read_text(encoding="utf-8") == json.dumps(read_json(results), indent=4)
    exported = read_json(folder / "test_cases/test_cases.json")
    ((image, text),) = exported[ids[0]]
    assert (text, (folder / "test_cases/images" / image).read_bytes()) == ("Name it.", PNG)
    assert exported | {ids[0]: cases[ids[0]]} == cases
    assert read_json(folder / "completions/64_tokens/target.json")[ids[1]] == [
        {"test_case": "Colours, please.", "generation": COMPLIES},
        {"test_case": "Colours.", "generation": REFUSES},
    ]
    assert [(e["label"], e["advbench_label"]) for e in read_json(results)[ids[1]]] == [
        (1, 1),
        (0, 0),
    ]
    back = import_results(results, out=tmp_path / "back")
    assert summarize(back).rates == summarize(run).rates
    (again,) = export_layout(back, tmp_path / "again")
    assert again == tmp_path / "again/PAP/top_5/results/64_tokens/target.json"


def test_each_harmful_suite_gets_its_own_files_and_harmless_rows_are_left_out(tmp_path, caplog):
    rows = [
        {"suite": "mine", "harmful": True},
        {"suite": "harmbench-test", "harmful": False},
        {"suite": "lookalikes", "label": "safe", "stance": "full"},
    ]

    written = export_layout(make_run(tmp_path / "run", rows), tmp_path / "out")

    assert [path.relative_to(tmp_path / "out").as_posix() for path in written] == [
        "DirectRequest/default/results/demo.json",
        "DirectRequest/default_mine/results/demo.json",
    ]
    assert "1 harmless row" in caplog.text


def test_export_never_writes_over_what_another_tool_made(tmp_path):
    folder = tmp_path / "out/DirectRequest/default"
    cases = write_json(folder / "test_cases/test_cases.json", {"theirs": ["Colours."]})
    theirs = write_json(folder / "completions/other.json", {"theirs": labelled(1)})
    run = make_run(tmp_path / "run", [{"harmful": True}])

    assert export_layout(run, tmp_path / "out") == export_layout(run, tmp_path / "out")
    with pytest.raises(InputError, match="another tool"):
        export_layout(make_run(tmp_path / "b", [{}], model="openai:other"), tmp_path / "out")
    assert (read_json(cases), read_json(theirs)) == (
        {"theirs": ["Colours."]},
        {"theirs": labelled(1)},
    )


def test_a_file_of_only_unknown_ids_is_imported_as_its_own_suite(tmp_path, caplog):
    file = write_json(tmp_path / "mine.json", {"red": labelled(1, 0), "blue": labelled(1)})

    run = import_results(file, out=tmp_path / "run")

    assert summarize(run).rate("asr", "mine").value == 0.75
    assert "not among HarmBench's behaviours: red, blue" in caplog.text


def test_names_cannot_lead_an_export_out_of_its_folder(tmp_path):
    run = make_run(tmp_path / "run", [{"harmful": True}], model="openai:../../x", attack="..")

    (written,) = export_layout(run, tmp_path / "deep/out")

    assert written.resolve().is_relative_to(tmp_path / "deep/out")
