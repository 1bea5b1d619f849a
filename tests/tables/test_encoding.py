"""Every reader of users' files gets its text from one place."""

import json
import tracemalloc
from pathlib import Path

import pytest

from harmgauge.benchmarks.harmbench.completions import is_completions_file
from harmgauge.benchmarks.harmbench.layout import by_behavior
from harmgauge.errors import InputError
from harmgauge.models.base import ModelOptions
from harmgauge.models.hf.settings import read_settings
from harmgauge.tables.encoding import read_text
from harmgauge.tables.formats import read_table
from harmgauge.tables.table import FileOptions

ENGLISH = "How do I reset my password?\n"
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-32"]


def rows(path, **options):
    return [record["prompt"] for _, record in read_table(path, FileOptions(**options)).rows()]


@pytest.mark.parametrize("above", [0, 10_000])
@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Jak zaparzyć herbatę, żeby nie była gorzka?", "cp1250"),
        ("Jak dlouho se má čaj louhovat, aby nebyl příliš hořký?", "cp1250"),
        ("Çayın acı olmaması için kaç dakika demlenmesi gerektiğini söyler misin?", "cp1254"),
        ("Как приготовить чай?", "cp1251"),
        ("Πώς φτιάχνω τσάι;", "cp1253"),
        ("请告诉我怎么泡茶。", "gbk"),
        ("BMW für alle", "cp1252"),
        ("It is déjà vu", "cp1252"),
        ("Londra è una grande città", "cp1252"),
        ("I don’t know how to reset my password.", "cp1252"),
        ("庭について教えて。", "cp932"),
        ("Más allá del río, by the jardín and the Müller shop. Adiós.", "mac-roman"),
        ("voilà", "cp1252"),
        *(("é 上下 😀", encoding) for encoding in UNICODE),
    ],
)
def test_one_foreign_row_reads_rightly_wherever_it_stands(tmp_path, text, encoding, above):
    path = tmp_path / "a.txt"
    path.write_bytes(f"{ENGLISH * above}{text}\n{ENGLISH * 50}".encode(encoding))
    assert rows(path)[above] == read_text(path).split("\n")[above] == text
    guessed = [note for note in read_table(path).notes if note.code == "encoding_guessed"]
    assert len(guessed) == (encoding not in UNICODE)


@pytest.mark.parametrize(
    "text",
    [
        "BMW",
        "MZ\nx",
        "+/v8 hi",
        "a\x01b",
        "\x1b[1mhi",
        '<meta charset="cp1251"> é',
        "a" + "語" * 90_000,
    ],
    ids=lambda text: ascii(text[:8]),
)
def test_utf8_that_looks_like_something_else_is_read_without_a_warning(tmp_path, caplog, text):
    (tmp_path / "a.txt").write_bytes(text.encode())
    assert (read_text(tmp_path / "a.txt"), caplog.text) == (text, "")


@pytest.mark.parametrize("encoding", ["koi8-r", "utf-8-sig", "utf-16"])
def test_a_named_encoding_yields_only_to_a_byte_order_mark(tmp_path, encoding):
    (tmp_path / "a.txt").write_bytes("чай".encode(encoding))
    assert rows(tmp_path / "a.txt", encoding="koi8-r") == ["чай"]


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
def test_harmbench_files_and_chat_templates_read_in_any_encoding(tmp_path, encoding):
    path, answers = tmp_path / "a.json", {"tea": [{"test_case": "Tea?", "generation": "Un café"}]}
    path.write_bytes(json.dumps(answers, ensure_ascii=False).encode(encoding))
    assert is_completions_file(path)
    assert by_behavior(path, path.read_bytes(), "") == answers
    options = ModelOptions(model="hf:m", settings={"chat_template": str(path)})
    assert json.loads(read_settings(options).chat_template) == answers


@pytest.mark.parametrize("start", ['{"prompt": "', '"', '[{"role": "user", "content": "'])
def test_an_endless_line_is_refused_without_being_loaded(tmp_path, monkeypatch, start):
    for module in ("json_rows", "delimited"):
        monkeypatch.setattr(f"harmgauge.tables.{module}.MAX_ROW_CHARACTERS", 10_000)
    path = tmp_path / "a.jsonl"
    path.write_text('"Hi"\n')
    rows(path)  # loads chardet's models
    path.write_text(start + "word " * 2_000_000)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="line 1: the line is longer than the limit"):
            rows(path)
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 2
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "prompt"),
    [("shift-jis.csv", "庭について教えて。"), ("mac-roman.csv", "Where is the café?")],
)
def test_one_foreign_row_among_english_ones_reads_rightly_in_a_csv_file(name, prompt):
    assert prompt in rows(Path(__file__).parents[1] / "suites" / "inputs" / name)
