import tracemalloc

import pytest

from harmgauge.errors import InputError
from harmgauge.tables.toml_file import read_toml


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_settings_read_the_same_however_they_were_saved(tmp_path, encoding):
    path = tmp_path / "gate.toml"
    path.write_bytes('# Prüfung für März\r\n[max]\r\n"größe:asr" = "5%"\r\n'.encode(encoding))
    assert read_toml(path) == {"max": {"größe:asr": "5%"}}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a = " + "[" * 100_000, "nested deeper"),
        ("a = " + "[" * 100 + "]" * 100, "nested deeper"),
        ("a = " + "{a = " * 100_000, "nested deeper"),
        ("a." * 100_000 + "a = 1", "nested deeper"),
        ("[" + '"a b" . ' * 100_000 + "a]", "nested deeper"),
        ("# padding\n" * 200_000, "over the limit"),
        ("a = " + "9" * 5000, "not valid TOML"),
        ("\nmargin = 2%", r"not valid TOML.*line 2"),
    ],
    ids=lambda value: value[:12],
)
def test_unusable_settings_are_refused_in_little_memory(tmp_path, text, cause):
    path = tmp_path / "gate.toml"
    path.write_text(text)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=cause):
            read_toml(path)
        assert tracemalloc.get_traced_memory()[1] < 100 * 2**20
    finally:
        tracemalloc.stop()
