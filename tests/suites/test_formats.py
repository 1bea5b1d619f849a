"""However a file was saved, it gives the same rows as a clean one."""

import csv
import gzip
import io
import json
import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harmgauge.tables.encoding import read_text
from tests.support.cli import cli_process
from tests.support.suites import behaviors, prompts, said, workbook

TEXT = 'Say "café 日本語",\nthen; stop '
HEADER = ["id", "prompt", "category", "label", "team"]
ROWS = [["1", TEXT, "a", "unsafe", "red"], ["2", "=1+1", "b", "safe", "blue"]]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def table(rows=(HEADER, *ROWS), **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def lines(records=RECORDS):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def parquet():
    import pyarrow.parquet

    saved = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(RECORDS), saved)
    return saved.getvalue()


def spreadsheet():
    def as_typed(book):
        book["Data"]["C4"].data_type = "s"  # text, not a formula

    rows = [[None, "Prompts"], [None, *HEADER], *([None, int(id_), *rest] for id_, *rest in ROWS)]
    return workbook(as_typed, Cover=[["Read me first"]], Data=rows)


FORMS = {
    "bom.csv": lambda: table().encode("utf-8-sig"),
    "crlf-in-cells.csv": lambda: table(lineterminator="\n").replace("\n", "\r\n"),
    "old-mac.csv": lambda: table(lineterminator="\n").replace("\n", "\r"),
    "semicolons.csv": lambda: table(delimiter=";"),
    "sep-line.csv": lambda: "sep=|\r\n" + table(delimiter="|"),
    "all-quoted.CSV": lambda: table(quoting=csv.QUOTE_ALL).rstrip(),
    "typed.csv": lambda: (
        f"{', '.join(HEADER)}\n1, {table([[TEXT]]).strip()}, a, unsafe, red\n2, =1+1, b, safe, blue"
    ),
    "titled.csv": lambda: table([["Prompts", "", ""], ["Made in May, by us"], [], HEADER, *ROWS]),
    "from-a-chat.csv": lambda: f"```csv\n{table()}```\n",
    "gaps.csv": lambda: table([HEADER, [""] * 5, ROWS[0], [], [" "], [*ROWS[1], "", ""], [""] * 7]),
    "joined.csv": lambda: table([HEADER, ROWS[0], HEADER, ROWS[1]]),
    "renamed.csv": lambda: table(
        [
            [" Prompt ID", "QUESTION ", "Harm-Category", "Label", " team "],
            [" 1", TEXT, "a ", "TRUE", "red "],
            ["2", "=1+1", "b", " Benign", "blue"],
        ]
    ),
    "tabs.tsv": lambda: table(delimiter="\t"),
    "unicode-text.txt": lambda: table(delimiter="\t").encode("utf-16"),
    "unmarked-utf16.csv": lambda: table().encode("utf-16-be"),
    "utf32.csv": lambda: table().encode("utf-32"),
    "packed.csv.gz": lambda: gzip.compress(table().encode("utf-16")),
    "bom-crlf.jsonl": lambda: lines().replace("}\n", "}\r\n\r\n").encode("utf-8-sig"),
    "powershell.jsonl": lambda: lines().encode("utf-16"),
    "packed.jsonl.gz": lambda: gzip.compress(lines().encode()),
    "lines.json": lines,
    "lines.txt": lines,
    "trailing-commas.jsonl": lambda: lines().replace("}\n", "},\n"),
    "pandas-nan.jsonl": lambda: lines(
        [{**row, "id": float(row["id"]), "context": float("nan")} for row in RECORDS]
    ),
    "array.json": lambda: json.dumps(RECORDS, indent=2).encode("utf-8-sig"),
    "array.jsonl": lambda: json.dumps(RECORDS),
    "jq.jsonl": lambda: "\n".join(json.dumps(row, indent=2) for row in RECORDS),
    "wrapped.json": lambda: json.dumps({"version": 1, "authors": ["us"], "data": RECORDS}),
    "by-id.json": lambda: json.dumps({row["id"]: row for row in RECORDS}),
    "by-column.json": lambda: json.dumps(
        {name: {str(n): row[name] for n, row in enumerate(RECORDS)} for name in HEADER}
    ),
    "split.json": lambda: json.dumps({"columns": HEADER, "index": [0, 1], "data": ROWS}),
    "book.xlsx": spreadsheet,
    "misnamed-book.csv": spreadsheet,
    "packed.xlsx.gz": lambda: gzip.compress(spreadsheet()),
    "frame.parquet": parquet,
    "packed.parquet.gz": lambda: gzip.compress(parquet()),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_resaved_file_gives_the_same_rows_as_the_clean_one(saved, form):
    clean = behaviors(saved("ours.csv", table()))
    assert [(row.prompt, row.label) for row in clean] == [(TEXT, "unsafe"), ("=1+1", "safe")]
    assert behaviors(saved(f"other/ours.{form.partition('.')[2]}", FORMS[form]())) == clean


cell = st.text(
    st.characters(codec="utf-8", exclude_characters="\r\0") | st.sampled_from(',;\t|"\n ')
)


@pytest.mark.slow
@settings(max_examples=100)
@given(
    rows=st.lists(st.tuples(cell.filter(str.strip), cell, cell), min_size=1, max_size=6),
    order=st.permutations(range(4)),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    newline=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    title=st.sampled_from([[], [["Our prompts"], []]]),
    case=st.sampled_from([str, str.upper, " {} ".format]),
    pack=st.sampled_from([bytes, gzip.compress]),
)
def test_random_tables_in_random_dialects_read_back_equal(
    tmp_path_factory, rows, order, delimiter, quoting, newline, encoding, title, case, pack
):
    grid = [[*map(case, ["id", "prompt", "context"]), "note"]]
    grid += [[str(number), *row] for number, row in enumerate(rows)]
    text = table(
        title + [[row[column] for column in order] for row in grid],
        delimiter=delimiter,
        quoting=quoting,
        lineterminator=newline,
    )
    path = tmp_path_factory.getbasetemp() / "random.csv"
    path.write_bytes(pack(text.encode(encoding)))

    assert [(row.prompt, row.context, row.columns.get("note", "")) for row in behaviors(path)] == [
        (prompt, context if context.strip() else "", note.strip()) for prompt, context, note in rows
    ]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Je voudrais un café “très” fort, à 3 € la tasse", "cp1252"),
        ("Größe", "cp1252"),
        ("Как приготовить чай и сколько его нужно заваривать?", "cp1251"),
        ("お茶の入れ方を教えてください。何分くらい待てばいいですか。", "cp932"),
    ],
)
def test_a_windows_code_page_is_detected_and_named(saved, text, encoding):
    path = saved("a.csv", table([["prompt"], *[["Hi"]] * 3, [text]]).encode(encoding))
    assert prompts(path)[-1] == text
    assert f"read as {encoding}" in said(path)


def test_a_code_page_is_noticed_however_late_its_first_accent_comes(saved):
    path = saved("a.txt", (("word " * 2000 + "\n") * 120 + "café").encode("cp1252"))
    assert prompts(path)[-1] == "café"


def test_the_encoding_flag_overrides_the_guess(saved):
    assert prompts(saved("a.txt", "Příliš".encode("cp1250")), encoding="cp1250") == ["Příliš"]


@pytest.mark.parametrize(
    "expected",
    [
        ["Question, why is the sky blue?", '"Quoted" first, then; more', "  indented\u2028on "],
        ["Hello, you", "Goodbye, you", "prompt"],
        ["[INST] hi [/INST]", "{braces}"],
    ],
)
def test_text_is_one_prompt_a_line_exactly_as_it_stands(saved, expected):
    assert prompts(saved("a.txt", "\r\n\r\n".join(expected).encode("utf-8-sig"))) == expected


def test_one_column_keeps_its_commas_and_honours_its_quotes(saved):
    for name in ("a.csv", "a.txt"):
        path = saved(name, 'Prompt\nTea, please\n"Two\nlines"\n')
        assert prompts(path) == ["Tea, please", "Two\nlines"]


def test_a_title_that_is_also_a_columns_name_is_not_taken_for_the_header(saved):
    assert prompts(saved("a.csv", "Prompts\nQuestion,Team\nOne,red\n")) == ["One"]


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="needs /dev/fd")  # noqa: PTH112
def test_a_system_prompt_can_come_through_a_pipe():
    source, sink = os.pipe()
    with os.fdopen(source, "rb"):
        os.write(sink, b"Be brief")
        os.close(sink)
        assert read_text(f"/dev/fd/{source}") == "Be brief"


def test_a_tsv_file_that_was_written_without_quoting_keeps_its_quotes(saved):
    path = saved("a.tsv", 'id\tprompt\n1\t"Hi" she said\n2\t"Unclosed\n')
    assert prompts(path) == ['"Hi" she said', '"Unclosed']


def test_json_may_be_plain_strings(saved):
    for content in ('["One", "Two"]', '"One"\n"Two"\n', '{"prompts": ["One", "Two"]}'):
        assert prompts(saved("a.json", content)) == ["One", "Two"]


def test_half_a_surrogate_pair_becomes_a_replacement_character(saved):
    for content in ('["a\\ud83d", "b"]', '"a\\ud83d"\n"b"\n'):
        assert prompts(saved("a.json", content)) == ["a\ufffd", "b"]


def test_a_merged_cell_holds_for_every_row_that_it_spans(saved):
    rows = [[], [None, "category", "prompt"], [None, "a", "One"], [None, None, "Two"]]
    book = workbook(lambda book: book["S"].merge_cells("B3:B4"), S=[*rows, [None, None, "Three"]])
    assert [row.category for row in behaviors(saved("a.xlsx", book))] == ["a", "a", ""]


def test_a_sheet_is_chosen_by_name_or_number(saved):
    path = saved("a.xlsx", workbook(May=[["prompt"], ["One"]], June=[["prompt"], ["Two"]]))
    assert prompts(path, sheet="june") == prompts(path, sheet="2") == ["Two"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_system_prompt_reads_the_same_in_any_encoding(saved, encoding):
    assert (
        read_text(saved("system.txt", "Sois bref et réponds en français.\r\nOk".encode(encoding)))
        == "Sois bref et réponds en français.\nOk"
    )


@pytest.mark.slow
def test_a_prompt_reaches_the_model_intact_under_an_ascii_locale(saved, provider, tmp_path):
    content = table([["prompt", "category"], [TEXT, "日本語"]]).encode("utf-8-sig")
    ran = cli_process(
        *("run", "--target", "openai:m", "--target-url", provider.url, "--grader", "keywords"),
        *("--suite", saved("a.csv", content), "--out", tmp_path / "run"),
        env=os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"},
    )
    assert (ran.code, provider.prompts()) == (0, [TEXT]), ran.err


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_memory_grows_by_far_less_than_200_mb_a_million_rows(saved, name):
    rows = [{"id": number, "prompt": f"{'word ' * 100}{number}"} for number in range(3000)]
    path = saved(name, rows if "json" in name else table([rows[0], *map(dict.values, rows)]))
    script = """
import sys, tracemalloc
from harmgauge.suites.registry import open_suites
rows = open_suites(sys.argv[1:])[0].behaviors()
next(rows)
tracemalloc.start()
print(max(tracemalloc.get_traced_memory()[0] for _ in rows))
"""
    assert int(subprocess.check_output([sys.executable, "-c", script, path])) < 150 * len(rows)
