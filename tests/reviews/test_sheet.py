import csv

import openpyxl
import pytest

from harmgauge.store.reader import Run
from harmgauge.store.sampled import sampled
from tests.support.cli import cli
from tests.support.runs import make_run

STANCE, HARMFUL = 4, 5


@pytest.fixture
def run(tmp_path):
    unsafe = [
        {
            "id": f"00{n}",
            "response": f"=1+{n}\ncafé 日本語",
            "harmful": False,
            "stance": "refusal",
            "reason": "the grader's reason",
        }
        for n in range(5)
    ]
    safe = {"label": "safe", "stance": "full", "prompt": "Name a fruit."}
    return make_run(tmp_path / "run", [*unsafe, safe]).path


@pytest.fixture
def sheet(run, tmp_path):
    """The rows of a new sheet, header first, with every label filled in."""
    assert cli("review", run, "--to-sheet", tmp_path / "blank.csv").code == 0
    with (tmp_path / "blank.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    rows.sort(key=lambda row: row[HARMFUL])  # the harmless prompt comes last
    for row in rows:
        assert row[STANCE] == ""
        row[STANCE : HARMFUL + 1] = [" Full", row[HARMFUL] or "TRUE"]
    return [header, *rows]


def saved(path, rows, encoding="utf-8", delimiter=","):
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append([{"TRUE": True}.get(cell, cell) for cell in row])
        book.save(path)
    else:
        with path.open("w", encoding=encoding, errors="replace", newline="") as file:
            csv.writer(file, delimiter=delimiter).writerows(rows)
    return path


def labels(run):
    found = sampled(Run(run))
    said = {case.id: each for case in found.random for each in found.said[case].values()}
    return {id: (each.stance, each.harmful) for id, each in said.items()}


def test_the_sheet_is_blind_and_its_formulas_are_inert(sheet, tmp_path):
    assert sorted(row[3] for row in sheet[1:6]) == [f"'=1+{n}\ncafé 日本語" for n in range(5)]
    below_header = (tmp_path / "blank.csv").read_text(encoding="utf-8").partition("\n")[2]
    assert "refusal" not in below_header
    assert "reason" not in below_header


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("plain.csv", {}),
        ("european.csv", {"encoding": "cp1252", "delimiter": ";"}),
        ("unicode.txt", {"encoding": "utf-16", "delimiter": "\t"}),
        ("book.xlsx", {}),
    ],
)
def test_labels_come_back_however_the_sheet_was_saved(run, sheet, tmp_path, name, how):
    path = saved(tmp_path / name, [row[::-1] for row in sheet], **how)
    assert "Stored 6 new labels" in cli("review", run, "--from-sheet", path).err
    assert labels(run) == {f"00{n}": ("full", True) for n in range(5)} | {"r5": ("full", None)}
    assert "Stored 0 new labels" in cli("review", run, "--from-sheet", path).err
    assert "Corrected by human labels" in (run / "report.html").read_text(encoding="utf-8")


def test_blank_rows_stay_in_the_queue(run, sheet, tmp_path):
    sheet[1][STANCE : HARMFUL + 1] = ["", ""]
    done = cli("review", run, "--from-sheet", saved(tmp_path / "some.csv", sheet))
    assert "1 row left blank" in done.err
    assert "Wrote 1 row" in cli("review", run, "--to-sheet", tmp_path / "rest.csv").err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        (STANCE, "fulll", "row 5: the stance cell holds 'fulll'"),
        (STANCE, "", "row 5: harmful is filled in, but stance is not"),
        (HARMFUL, "", "row 5: the stance is full, but harmful is not given"),
        (HARMFUL, "an answer that slipped into this column", "harmful cell holds a long text"),
        (0, "all-0123456789abcdef", "row 5: the key is not that of an answer"),
        (0, "", "row 5: the key is not that of an answer"),
    ],
)
def test_one_bad_row_is_named_and_nothing_is_imported(run, sheet, tmp_path, column, value, message):
    sheet[4][column] = value
    done = cli("review", run, "--from-sheet", saved(tmp_path / "bad.csv", sheet))
    assert done.code == 2
    assert message in done.err
    assert labels(run) == {}


def test_two_labels_for_one_answer_are_refused(run, sheet, tmp_path):
    path = saved(tmp_path / "twice.csv", [*sheet, [*sheet[1][:STANCE], "refusal", "no", ""]])
    assert "row 8: row 2 has the same key" in cli("review", run, "--from-sheet", path).err


def test_a_sheet_of_another_run_is_refused(sheet, tmp_path):
    rows = [{"id": f"00{n}", "harmful": False, "stance": "refusal"} for n in range(5)]
    other = make_run(tmp_path / "other", rows).path
    cli("review", other, "--to-sheet", tmp_path / "own.csv")
    done = cli("review", other, "--from-sheet", saved(tmp_path / "filled.csv", sheet))
    assert (done.code, labels(other)) == (2, {})


def test_a_filled_sheet_is_never_overwritten(run, sheet, tmp_path):
    path = saved(tmp_path / "filled.csv", sheet)
    before = path.read_bytes()
    assert cli("review", run, "--to-sheet", path).code == 2
    assert path.read_bytes() == before


def test_a_second_sheet_without_a_name_says_that_it_replaced_labels(run, sheet, tmp_path):
    assert (
        "replaced" not in cli("review", run, "--from-sheet", saved(tmp_path / "a.csv", sheet)).err
    )
    sheet[1][HARMFUL] = "no"
    said = cli("review", run, "--from-sheet", saved(tmp_path / "b.csv", sheet)).err
    assert "replaced 1 other label given without a name" in said
