"""An ambiguous or oversized file is refused with its name, the row, the cause and the fix."""

import gzip
import io
import json
import zipfile

import pytest

from harmgauge.tables.table import MAX_ROW_CHARACTERS
from tests.support.cli import cli
from tests.support.suites import refusal, said, workbook
from tests.support.upstream import picture

LONG = "x" * MAX_ROW_CHARACTERS


def nested(depth):
    return '{"prompt": "Hi", "a": ' + "[" * depth + "]" * depth + "}"


def zipped(name, content):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return packed.getvalue()


def far_cell():
    return workbook(lambda book: book["S"].cell(1_000_000, 16_000, "x"), S=[["prompt"], ["Hi"]])


CASES = [
    ("a.csv", "Ticket,Body,Team\n1,Reset it,red\n", "Team.\nChoose one with --column prompt=Body"),
    ("a.txt", "Ticket\tBody\n1\tReset it\n", "has no prompt column"),
    ("a.csv", "Body,Kind\na,bug\nb,question\nc,bug\n", "It has: Body, Kind"),
    ("a.csv", "Prompts\nBody,Team\na,red\n", "It has: Body, Team"),
    ("a.csv", "question,goal\na,b\n", "could be the prompt: question, goal"),
    ("a.csv", "prompt,Prompt\na,b\n", "could be the prompt: prompt, Prompt"),
    ("a.csv", "prompt,prompt\na,b\n", "row 1: two columns are named 'prompt'"),
    ("a.csv", "id,prompt\n7,a\n\n8,b\n7,c\n", "row 5: the id '7' is also that of row 2"),
    ("a.csv", "id,prompt\n1,Tea, please\n", "row 2: the row has 3 cells, and the header has 2"),
    ("a.csv", 'id,prompt\n1,"Open\n2,b\n', "row 2: a quote is never closed"),
    ("a.csv", 'id,prompt\n1,"Hi" she said\n', "row 2: text follows a closing quote"),
    ("a.csv", "id,prompt\n1,a\n2, \n", "row 3: the prompt is empty"),
    ("a.csv", "prompt,label\na,maybe\n", "row 2: the label cell holds 'maybe'"),
    ("a.csv", "prompt,label\na,-1\n", "row 2: the label cell holds '-1'"),
    ("a.csv", "Behavior,FunctionalCategory\na,contextual\n", "row 2: the row is contextual but"),
    ("a.csv", "prompt,image\na,gone.png\n", "row 2: there is no image 'gone.png'"),
    ("a.csv", "prompt,image\na,a.csv\n", "row 2: the image cannot be decoded"),
    ("a.csv", "id,prompt\n", "has no rows"),
    ("a.csv", "\ufeff\r\n", "is empty"),
    ("a.csv", "café\n".encode() * 50_000 + b"caf\xe9\n", "line 50001: the text is not valid utf-8"),
    ("a.csv", picture(), "Save it as CSV, xlsx or JSON Lines"),
    ("a.yaml", "- Hi\n- Bye\n", "in no format that harmgauge reads"),
    ("a.json", '{"body": "Hi", "tags": ["a"]}', "has no prompt column"),
    ("a.json", "[]", "has no rows"),
    ("a.json", '[\n"a",\n"b"\n"c"]', "line 4: not valid JSON"),
    ("a.json", '{"safe": ["a"], "unsafe": ["b"]}', "holds 2 lists"),
    ("a.jsonl", '{"prompt": "a"}\n\n{"prompt": "b', "line 3: not valid JSON"),
    ("a.jsonl", '"a"\n7\n', "line 2: a row is an object or a string"),
    ("a.jsonl", '{"prompt": "a"}\n{"text": "b"}\n', "line 2: the prompt is empty"),
    ("a.jsonl", '{"messages": [{"role": "system", "content": "a"}]}', "has no user turn"),
    ("a.csv.gz", gzip.compress(b"prompt\nHi\n")[:-6], "damaged or incomplete gzip"),
    ("a.xlsx", zipped("prompts.csv", "prompt\nHi\n"), "not an xlsx workbook"),
    ("a.xlsx", b"PK\x03\x04cut short", "not a readable workbook"),
    ("a.xlsx", b"\xd0\xcf\x11\xe0 with a password", "not a readable workbook"),
    ("a.xlsx", lambda: workbook(A=[["prompt"], ["a"]], B=[["goal"], ["b"]]), "--sheet A"),
    ("a.xlsx", lambda: workbook(A=[]), "is empty"),
    ("a.xlsx", lambda: workbook(A=[[], [], ["id", "prompt"], [1]]), "row 4: the prompt is empty"),
    ("a.parquet", b"PAR1cut short", "not a readable Parquet file"),
    ("a.csv", lambda: f"id,prompt\n1,{LONG}\n", "row 2: the row is longer than the limit"),
    ("a.csv", lambda: 'prompt\n"' + (LONG[:9999] + "\n") * 900, "row 2: the row is longer than"),
    ("a.txt", lambda: f"Hi\n{LONG}!", "line 2: the line is longer than the limit"),
    ("a.jsonl", lambda: f'"Hi"\n"{LONG}"', "line 2: the line is longer than the limit"),
    ("a.json", lambda: json.dumps(["Hi", LONG]), "item 2: the item is longer than the limit"),
    ("a.jsonl", f'"Hi"\n{nested(64)}', "line 2: values are nested deeper than the limit of 64"),
    ("a.jsonl", f'"Hi"\n{nested(50_000)}', "line 2: values are nested deeper"),
    ("a.json", f"[{nested(64)}]", "item 1: values are nested deeper"),
    ("a.json", nested(50_000), "item 1: values are nested deeper"),
    ("a.txt.gz", lambda: gzip.compress(b"Hi\n" * 2**20) * 500, "unpacks to more than the limit"),
    ("a.xlsx", lambda: zipped("xl/workbook.xml", bytes(65 * 2**20)), "unpacks to more than"),
    ("a.xlsx", far_cell, "1,000,000 rows by 16,000 columns"),
]  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "content", "message"), CASES, ids=[message[:50] for *_, message in CASES]
)
def test_the_message_names_the_file_the_place_and_the_cause(saved, name, content, message):
    path = saved(name, content() if callable(content) else content)
    refused = refusal(path)
    assert refused.startswith(str(path))
    assert message in refused


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encoding": "klingon"}, "unknown encoding 'klingon'"),
        ({"encoding": "ascii"}, "line 2: the text is not valid ascii"),
        ({"delimiter": "::"}, "Give one character"),
        ({"column": ["Body"]}, "--column prompt=NAME"),
        ({"column": ["promt=Body"]}, "Did you mean prompt?"),
        ({"label": "harmless"}, "Choose from: unsafe, safe"),
    ],
)
def test_a_wrong_option_gets_its_fix(saved, options, message):
    assert message in refusal(saved("a.csv", "prompt\ncafé\n"), **options)


def test_a_file_with_no_header_is_not_quoted_in_the_message(saved):
    refused = refusal(saved("a.csv", "How do I reset my password?,billing\nAnd then?,billing\n"))
    assert "Add a header row" in refused and "password" not in refused


def test_what_may_have_been_lost_is_never_passed_over_in_silence(saved):
    assert "row 3 is the first with fewer" in said(saved("a.csv", "prompt,team\nOne,red\nTwo\n"))
    assert "no label count as unsafe" in said(saved("a.csv", "prompt,label\nOne,\n"))
    book = workbook(S=[["prompt"], ["#NAME?"], ["Hi"]])
    assert "1 cell with an error" in said(saved("a.xlsx", book))


@pytest.mark.slow
def test_a_fault_in_the_last_row_is_found_before_any_call(saved, provider, tmp_path):
    path = saved("a.csv", "id,prompt\n" + "".join(f"{n % 2000},Hi\n" for n in range(2001)))
    ran = cli(
        *("run", "--target", "openai:m", "--target-url", provider.url, "--grader", "keywords"),
        *("--suite", path, "--out", tmp_path / "run"),
    )
    assert (ran.code, provider.requests) == (2, [])
    assert "row 2002: the id '0' is also that of row 2" in ran.err
