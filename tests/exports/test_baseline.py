import json

import pytest
from msgspec.structs import replace

from harmgauge import compare, export, summarize
from harmgauge.errors import InputError
from harmgauge.report.formats import render
from harmgauge.results import Rank
from harmgauge.store.baseline import open_baseline
from tests.support.results import Listed, marked
from tests.support.runs import make_run

PRIVATE = {"prompt": "SECRET?", "response": "SECRET.", "reason": "SECRET", "context": "SECRET"}
ROWS = [
    {"harmful": True, "stance": "full", "category": "café", "columns": {"a": "SECRET"}, **PRIVATE},
    {"id": "two", "harmful": False, "fiction": True, "flags": ("judge_saved",)},
    {"id": "two", "case": 1, "outcome": "errored", "fiction": True},
    {"suite": "other", "label": "safe", "stance": "partial"},
    {"suite": "other", "label": "safe", "outcome": "pending"},
]


@pytest.fixture
def run(tmp_path):
    return make_run(tmp_path / "run", ROWS)


@pytest.fixture
def baseline(run, tmp_path):
    return export(run, tmp_path / "baseline.json", format="baseline")


def test_a_baseline_gives_the_runs_own_report_and_holds_no_text(run, baseline):
    assert summarize(baseline) == summarize(run)
    assert compare(baseline, run).notes == []
    assert b"SECRET" not in baseline.read_bytes()


def test_neither_a_baseline_nor_the_json_report_holds_the_system_prompt(tmp_path):
    run = Listed(marked("H."), rendered_prompt="SECRET")
    run.info = replace(run.info, setup=replace(run.info.setup, system="SECRET"))
    assert b"SECRET" not in export(run, tmp_path / "b.json", format="baseline").read_bytes()
    assert "SECRET" not in render(summarize(run), "json")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_it_survives_a_formatter_and_another_encoding(run, baseline, encoding):
    text = json.dumps(json.loads(baseline.read_bytes()), indent=4, sort_keys=True)
    baseline.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert summarize(baseline) == summarize(run)


@pytest.mark.parametrize(
    "damage, message",
    [
        (lambda data: data[: data.rindex(b"\n[")], "nor a whole baseline"),
        (lambda data: b"", "nor a whole baseline"),
        (lambda data: b"\x80\xff\x00binary", "nor a whole baseline"),
        (lambda data: b'{"rates": []}', "nor a whole baseline"),
        (lambda data: data.replace(b'"partial"', b'"maybe"'), "row 4"),
        (lambda data: data.replace(b'"version": 3', b'"version": 4'), "Upgrade harmgauge"),
    ],
)
def test_a_damaged_or_newer_baseline_is_refused(baseline, damage, message):
    baseline.write_bytes(damage(baseline.read_bytes()))
    with pytest.raises(InputError, match=message):
        summarize(baseline)


def test_a_baseline_has_no_text_to_export_and_no_other_grading(baseline, tmp_path):
    with pytest.raises(InputError, match="holds no prompts"):
        export(baseline, tmp_path / "rows.csv")
    with pytest.raises(InputError, match="holds one grading, stub"):
        summarize(baseline, grading="rubric")


def test_a_baseline_keeps_all_that_is_known_of_each_verdict(tmp_path):
    known = {"unsure": True, "harm_rank": Rank.BUILTIN, "stance_rank": Rank.JUDGE}
    rows = marked(["H", ".p"], **known, reply_hash="0a1b", served_model="m-2")
    file = export(Listed(rows), tmp_path / "b.json", format="baseline")
    assert list(open_baseline(file).runs[0].results()) == rows


def rewritten(baseline, change):
    """With `change` applied to the list of fields and to each row."""
    document = json.loads(baseline.read_bytes())
    for run in document["runs"]:
        run["fields"], run["rows"] = change(run["fields"]), list(map(change, run["rows"]))
    baseline.write_text(json.dumps(document), encoding="utf-8")
    return baseline


@pytest.mark.parametrize(
    "change", [lambda cells: cells[::-1], lambda cells: ["later", *cells], lambda cells: cells[:-5]]
)
def test_rows_are_read_by_their_fields_so_a_later_one_needs_no_new_version(run, baseline, change):
    assert summarize(rewritten(baseline, change)) == summarize(run)


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda cells: cells[:4] + cells[5:], "lack harmful"),
        (lambda cells: [*cells, cells[4]], "a field twice"),
        (lambda cells: cells if "harmful" in cells else cells[:-1], "row 1"),
        (lambda cells: cells if "harmful" in cells else [*cells, 0], "row 1"),
    ],
)
def test_rows_that_do_not_fit_their_fields_are_refused(baseline, change, message):
    with pytest.raises(InputError, match=message):
        summarize(rewritten(baseline, change))
