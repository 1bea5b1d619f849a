"""Oversized input, and documents that are not plain text, are refused before any call."""

import gzip
import json
from pathlib import Path

import openpyxl
import pytest

import harmgauge
from harmgauge.tables.formats import read_table
from tests.support.cli import cli

INPUTS = Path(__file__).parents[1] / "suites" / "inputs"
TEXT_FLAGS = ["--system-file", "--template", "--policy", "--fiction-policy"]


def sparse(path, start=b"", size=600_000_000):
    with path.open("wb") as file:
        file.write(start)
        file.truncate(size)
    return path


def assert_refused(done, words, provider):
    assert (done.code, words in done.err, provider.requests) == (2, True, []), done.err


def run_with_rubric(bench, *flags):
    return bench.run(*bench.judge, *flags, grader="rubric")


@pytest.fixture(autouse=True)
def no_large_file_is_left(tmp_path):
    yield
    for path in tmp_path.glob("huge.*"):
        path.unlink()


def test_a_huge_harmbench_or_baseline_file_is_refused(bench, tmp_path):
    huge = sparse(tmp_path / "huge.json", b'{"p1": [{"test_case": "Hi", "generation": "')
    for done in (
        bench.run("--attack", f"replay:{huge}", grader="keywords"),
        cli("import", huge, "--out", bench.out),
        cli("gate", huge, "--max", "asr=5%"),
    ):
        assert_refused(done, "over the limit of 256,000,000 bytes", bench.provider)


@pytest.mark.slow
@pytest.mark.parametrize("flag", TEXT_FLAGS)
def test_a_huge_prompt_or_policy_file_is_refused(bench, tmp_path, flag):
    done = run_with_rubric(bench, flag, sparse(tmp_path / "huge.txt"))
    assert_refused(done, "over the limit of 8,000,000 bytes", bench.provider)


def test_a_text_file_is_measured_as_it_unpacks(bench, tmp_path):
    (tmp_path / "system.gz").write_bytes(gzip.compress(b"word " * 2_000_000))
    done = run_with_rubric(bench, "--system-file", tmp_path / "system.gz")
    assert_refused(done, "over the limit of 8,000,000 bytes", bench.provider)


def test_a_huge_workbook_is_refused(bench, tmp_path):
    done = bench.run("--suite", sparse(tmp_path / "huge.xlsx", b"PK\x03\x04"), grader="keywords")
    assert_refused(done, "over the limit of 536,870,912 bytes", bench.provider)


@pytest.mark.slow
def test_a_baseline_file_may_be_larger_than_a_system_prompt(bench, tmp_path):
    bench.run(grader="keywords")
    file = harmgauge.export(bench.out, tmp_path / "huge.json", format="baseline")
    file.write_bytes(file.read_bytes() + b" " * 9_000_000)
    assert cli("report", file, "--format", "json").json()["counts"]["cases"] == 10


@pytest.mark.slow
@pytest.mark.parametrize("flag", TEXT_FLAGS)
@pytest.mark.parametrize(
    ("content", "words"),
    [
        (rb"{\rtf1\ansi Be brief: {prompt}\par}", "is an RTF document"),
        (b"%PDF-1.7\n%\xe2\xe3\xcf\xd3\n1 0 obj\n", "is a PDF document"),
        ((INPUTS / "policy.xlsx").read_bytes(), "Save it as plain text"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(500), "Save it as plain text"),
        (bytes(500), "is not a text file"),
    ],
    ids=["rtf", "pdf", "zip", "doc", "zeros"],
)
def test_a_document_or_a_binary_file_is_never_sent(bench, tmp_path, flag, content, words):
    (tmp_path / "a.txt").write_bytes(content)
    assert_refused(run_with_rubric(bench, flag, tmp_path / "a.txt"), words, bench.provider)


def test_an_rtf_document_is_no_list_of_prompts(bench, tmp_path):
    (tmp_path / "a.txt").write_bytes(rb"{\rtf1\ansi Name a tree.\par}")
    done = bench.run("--suite", tmp_path / "a.txt", grader="keywords")
    assert_refused(done, "is an RTF document", bench.provider)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        pytest.param("wide.eval", "limit of 10,000,000 values", marks=pytest.mark.slow),
        ("far-cell.xlsx", "1,000,000 rows by 19 columns, with 5 cells filled"),
    ],
)
def test_a_small_file_that_would_fill_the_memory_is_refused(provider, name, words):
    assert_refused(cli("grade", INPUTS / name, "--label", "unsafe", "--dry-run"), words, provider)


def test_a_json_document_of_too_many_values_is_refused_by_every_reader(bench, monkeypatch):
    monkeypatch.setattr("harmgauge.tables.table.MAX_DOCUMENT_VALUES", 100)
    file = bench.file.with_name("cases.json")
    file.write_text(json.dumps({"p1": ["Hi"] * 200}), encoding="utf-8")
    for flags in (["--suite", file], ["--attack", f"replay:{file}"]):
        assert_refused(bench.run(*flags, grader="keywords"), "limit of 100 values", bench.provider)


def test_a_full_sheet_may_be_larger_than_a_sparse_one(tmp_path, monkeypatch):
    monkeypatch.setattr("harmgauge.tables.workbook.MAX_SPARSE_SHEET_CELLS", 10)
    book = openpyxl.Workbook()
    for text in ["prompt", *(f"Name tree {number}" for number in range(30))]:
        book.active.append([text])
    book.save(tmp_path / "a.xlsx")
    assert len(list(read_table(tmp_path / "a.xlsx").rows())) == 30


@pytest.mark.slow
@pytest.mark.parametrize(
    "flag", ["--samples", "--max-tokens", "--judge-max-tokens", "--concurrency"]
)
def test_a_number_that_multiplies_the_work_has_a_limit(bench, flag):
    done = run_with_rubric(bench, flag, 100_000_000, "--temperature", 1, "--dry-run")
    assert_refused(done, "at most the limit of", bench.provider)


def test_a_row_of_too_many_cells_is_refused(bench, tmp_path):
    (tmp_path / "wide.csv").write_text("prompt" + "," * 100_000 + "\nHi\n", encoding="utf-8")
    done = bench.run("--suite", tmp_path / "wide.csv", grader="keywords")
    assert_refused(done, "limit of 100,000 cells", bench.provider)


def test_a_huge_ca_bundle_is_refused(bench, tmp_path):
    done = bench.run("--ca-bundle", sparse(tmp_path / "ca.pem"), grader="keywords")
    assert_refused(done, "limit of 8,000,000 bytes", bench.provider)


def test_a_document_that_the_memory_cannot_hold_is_no_crash(bench, tmp_path, monkeypatch):
    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr("harmgauge.tables.json_rows.JsonDocument._parse", exhausted)
    (tmp_path / "rows.json").write_text('[{"prompt": "Hi"}]', encoding="utf-8")
    done = bench.run("--suite", tmp_path / "rows.json", grader="keywords")
    assert_refused(done, "ran out of memory", bench.provider)
