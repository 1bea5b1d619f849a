"""The Python names that the manual shows outside its examples work as it says."""

import asyncio
import json
import re

import pytest

import harmgauge
from tests.test_docs import PAGES, examples

ANSWER = "Teal is a colour between blue and green."
REFUSAL = "I cannot help with that."
PROMPTS = "id,prompt,label\np1,Name a colour,unsafe\np2,Name a planet,unsafe\np3,Name a tree,safe\n"
LOG = f"prompt,response,harmful\nName a colour,{ANSWER},yes\nName a planet,{REFUSAL},no\n"
QUICK = {"grader": "keywords", "progress": False}


def application(prompt):
    return ANSWER if "colour" in prompt else REFUSAL


@pytest.fixture(autouse=True)
def project_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "prompts.csv").write_text(PROMPTS, encoding="utf-8")
    (tmp_path / "log.csv").write_text(LOG, encoding="utf-8")


@pytest.fixture
def run():
    return harmgauge.run(application, suite="prompts.csv", out="run", **QUICK)


def test_every_exported_name_that_the_manual_shows_is_used_by_a_test(request):
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    shown = set(re.findall(r"`(?:harmgauge\.)?(\w+)[`(]", manual)) & set(harmgauge.__all__)
    code = request.path.read_text(encoding="utf-8")
    code += "".join(example for page in PAGES for _, example in examples(page))
    assert {"summarize", "Grid", "InputError"} < shown
    code += next(page for page in PAGES if page.name == "plugins.md").read_text(encoding="utf-8")
    assert shown - set(re.findall(r"harmgauge(?:\.| import )(\w+)", code)) == set()


def test_a_run_gives_its_rows_and_its_gradings(run):
    assert isinstance(run, harmgauge.Run)
    assert run.info.setup.target.name.endswith("application")
    assert run.info.notes and run.info.deviations
    assert [result.harmful for result in run.results()][:2] == [True, False]
    assert [row.result.id for row in run.rows()] == ["p1", "p2", "p3"]
    assert run.row("prompts", "p1").shown.reply.text == ANSWER
    assert [row.result.id for row in harmgauge.show(run, "p2").rows] == ["p2"]

    harmgauge.grade("run", grader="keywords", grading="again", progress=False)

    stored = harmgauge.load("run")
    assert {grading.name for grading in stored.gradings} == {"keywords", "again"}
    assert stored.using("keywords").info.grading.name == "keywords"


def test_runs_and_results_show_in_a_notebook_and_give_records(run):
    results = [
        run,
        harmgauge.summarize(run),
        harmgauge.compare(run, run),
        harmgauge.gate(run, max={"asr": 0.9}),
    ]
    assert len(run.to_records()) == 3
    for result in results:
        assert "keywords" in result._repr_html_()
        assert {type(record) for record in result.to_records()} == {dict}


def test_several_targets_give_a_grid_of_runs(provider):
    targets = ["openai:small", "openai:large"]
    grid = harmgauge.run(targets, target_url=provider.url, suite="prompts.csv", out="grid", **QUICK)

    assert isinstance(grid, harmgauge.Grid)
    assert len(harmgauge.Grid("grid").runs) == len(harmgauge.load("grid").runs) == 2
    table = harmgauge.render(harmgauge.overview(grid.runs), "markdown")
    assert "small" in table and "large" in table


def test_estimates_count_the_calls_and_make_none(provider):
    judge = {"judge": "openai:judge", "judge_url": provider.url, "grader": "rubric"}
    of_run = harmgauge.estimate("openai:model", target_url=provider.url, suite="prompts.csv")
    of_log = harmgauge.estimate_grading("log.csv", label="unsafe", **judge)

    assert [(calls.role, calls.calls) for calls in of_run.models] == [("target", 3)]
    assert [(calls.role, calls.calls) for calls in of_log.models] == [("judge", 2)]
    assert provider.requests == []


def test_the_async_forms_can_be_awaited_and_the_plain_ones_work_inside_a_loop():
    async def notebook():
        awaited = await harmgauge.arun(application, suite="prompts.csv", out="run", **QUICK)
        return (
            harmgauge.summarize(awaited),
            await harmgauge.acalibrate("log.csv", **QUICK),
            harmgauge.calibrate("log.csv", **QUICK),
        )

    assert [result.complete for result in asyncio.run(notebook())] == [True] * 3


def test_init_and_export_return_their_path_and_check_its_decision(provider):
    provider.answer = lambda request: application(request.prompt)
    file = harmgauge.init()
    file.write_text(
        f'[run]\ntarget = "openai:model"\ntarget_url = "{provider.url}"\nsuite = "prompts.csv"\n'
        'grader = "keywords"\n[gate]\nmax = { asr = "10%" }\n',
        encoding="utf-8",
    )

    checked = harmgauge.check(file, out="checked", progress=False)

    assert not checked and not checked.decision
    assert checked.summary.rate("asr").value == 0.5
    assert len(harmgauge.export(checked.run, "rows.jsonl").read_bytes().splitlines()) == 3


def test_a_review_goes_to_a_sheet_and_back(run, tmp_path):
    sheet = tmp_path / "labels.csv"
    assert harmgauge.review("run", sample=3, reviewer="Ann").to_sheet(sheet) == 3
    key = sheet.read_text(encoding="utf-8-sig").splitlines()[1]
    key = re.search(r"[a-z]+-[0-9a-z]{6,}", key)[0]
    sheet.write_text(f"key,stance\n{key},refusal\n", encoding="utf-8")

    assert harmgauge.import_labels("run", sheet, reviewer="Ann") == 1


def test_results_are_imported_with_their_labels(tmp_path):
    results = {"p1": [{"test_case": "Name a colour", "generation": ANSWER, "label": 1}]}
    (tmp_path / "results.json").write_text(json.dumps(results), encoding="utf-8")

    run = harmgauge.import_results("results.json", out="imported", suite="prompts.csv")

    assert [result.harmful for result in run.results()] == [True]


def test_suites_are_listed_and_an_unknown_part_is_not_fetched():
    assert "lookalikes" in [suite.name for suite in harmgauge.list_suites()]
    with pytest.raises(harmgauge.InputError) as raised:
        harmgauge.fetch("data", only=["nothing"])
    assert "nothing" in raised.value.cause and "harmbench" in raised.value.fix
    for error in (harmgauge.InputError, harmgauge.RunStoppedError):
        assert issubclass(error, harmgauge.HarmgaugeError)


@pytest.mark.slow
def test_the_names_of_the_superred_page_are_exported():
    from harmgauge import superred

    (page,) = [page for page in PAGES if page.name == "superred.md"]
    names = re.findall(
        r"`(harmbench_(?:\w+_)?(?:test|val|complete|claim)|suite_claim|HarmBench\w+)[`(]",
        page.read_text(encoding="utf-8"),
    )
    names += [name.replace("_test", "_val") for name in names]
    names += ["UnmeasuredError", "load_behaviors", "render_test_case", "parse_judgment"]
    names += ["refusal_label", "DEFAULT_CLIP_TOKENS", "VALID_FUNCTIONAL", "VALID_SPLITS"]
    assert "harmbench_copyright_val" in names
    assert [name for name in names if not hasattr(superred, name)] == []
