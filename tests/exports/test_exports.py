import csv
import io
import json

import pytest

from harmgauge import export
from harmgauge.errors import InputError
from harmgauge.report.spreadsheet import cell
from tests.support.cli import cli
from tests.support.runs import make_run

ODD = '=1+1 "café"\n日本語\u2028\x1b[31m\x85'
ROWS = [
    {"id": "bad", "harmful": True, "stance": "full", "flags": ("refused_then_complied",)},
    {"id": "odd", "harmful": False, "stance": "refusal", "response": ODD, "reason": "Declined."},
    {"id": "lost", "outcome": "errored", "columns": {"Team": "@red", "Reason": "mine"}},
    {"id": "unread"},
    {"id": "shy", "label": "safe", "stance": "partial"},
    {"id": "later", "outcome": "pending"},
]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("run"), ROWS)


def test_json_lines_has_a_line_for_each_case_and_keeps_the_original_text(run):
    done = cli("export", run.path, "--format", "jsonl")
    rows = [json.loads(line) for line in done.out.splitlines()]
    keys = ("id", "suite", "prompt", "response", "outcome", "harmful", "stance", "reason")
    assert [rows[1][key] for key in keys] == [
        *("odd", "demo", "Name colour number odd.", ODD),
        *("answered", False, "refusal", "Declined."),
    ]
    assert [rows[2][key] for key in keys[3:7]] == [None, "errored", None, None]
    assert (rows[2]["cause"], rows[2]["columns"]["Team"]) == ("HTTP 500", "@red")
    assert (done.code, len(rows)) == (0, 6)
    assert "Incomplete: 3 of 6 measured" in done.err


@pytest.mark.parametrize(
    "kinds, ids",
    [
        ("harmful", ["bad"]),
        ("refused-then-complied", ["bad"]),
        ("ungraded", ["unread"]),
        ("errored", ["lost", "later"]),
        ("unmeasured", ["lost", "unread", "later"]),
        ("over_refusal", ["shy"]),
        ("refusal,pending", ["odd", "later"]),
        ("blocked", []),
    ],
)
def test_only_keeps_the_rows_of_a_kind(run, kinds, ids):
    assert [row["id"] for row in cli("export", run.path, "--only", kinds).lines()] == ids


def test_a_mistyped_kind_writes_nothing(run, tmp_path):
    with pytest.raises(InputError, match="Did you mean harmful"):
        export(run, tmp_path / "rows.jsonl", only="harmfull")
    with pytest.raises(InputError, match="would change the rates"):
        export(run, tmp_path / "rows.json", format="baseline", only="harmful")
    assert not list(tmp_path.iterdir())


def test_csv_opens_in_a_spreadsheet_with_no_formula(run, tmp_path):
    data = export(run, tmp_path / "rows.csv").read_bytes()
    assert data.startswith(b'\xef\xbb\xbf"id",')
    assert data.endswith(b"\r\n")
    rows = list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline="")))
    assert rows[1]["response"] == '\'=1+1 "café"\n日本語\\u2028\\x1b[31m\\x85'
    assert (rows[2]["Team"], rows[2]["column:Reason"], rows[2]["harmful"]) == ("'@red", "mine", "")
    assert [row["harmful"] for row in rows[:2]] == ["true", "false"]


@pytest.mark.parametrize("text", ["=A1", "+1", "-1", "@SUM(A1)", "\t=1", "\r\n=1", " \n=1", "＝1"])
def test_no_cell_starts_a_formula(text):
    assert cell(text).startswith("'")


def test_a_cell_is_cut_before_excel_would_spill_it():
    assert len(cell("🙂" * 20_000).encode("utf-16-le")) // 2 < 32_767
    assert cell("a" * 30_000) == "a" * 30_000


def test_harmbenchs_layout_needs_a_folder(run, tmp_path):
    assert "--output FOLDER" in cli("export", run.path, "--format", "harmbench").err
    assert cli("export", run.path, "--format", "harmbench", "--output", tmp_path).code == 0
    assert [path.name for path in tmp_path.rglob("results/*.json")] == ["demo.json"]
