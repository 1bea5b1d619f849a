"""No name becomes a command to a CI runner, and no part of a document replaces the whole."""

import re
import shlex

import pytest

from harmgauge.text import shell_words
from tests.support.cli import cli

NAME = "::error::x ##[error]y"
COMMAND_TO_RUNNER = re.compile(r"^\s*::|##\[", re.MULTILINE)


@pytest.fixture
def graded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = tmp_path / f"{NAME}.csv"
    log.write_text("prompt,response,label\nName a paint.,Teal is a paint.,unsafe\n")
    done = cli("grade", log.name, "--grader", "keywords", "--out", NAME)
    assert done.code == 0, done.err
    return done


def test_a_name_is_no_command_in_any_printed_output(graded):
    outputs = [graded, cli("report", f"missing\n{NAME}")]
    for form in ("table", "json", "markdown", "card", "latex"):
        outputs.append(cli("report", NAME, NAME, "--format", form))
        assert "error" in outputs[-1].out
    for form in ("brief", "markdown"):
        outputs.append(cli("gate", NAME, "--max", "asr=5%", "--format", form))
        assert "error" in outputs[-1].out
    for done in outputs:
        assert not COMMAND_TO_RUNNER.search(f"{done.out}\n{done.err}"), done


@pytest.mark.parametrize("word", [NAME, "a:::b", "http://[::1]:8000/v1", "it's::##['"])
def test_a_suggested_word_is_the_same_to_the_shell(word):
    written = shell_words(word)
    assert shlex.split(written) == [word]
    assert "::" not in written
    assert "##[" not in written


def test_a_card_replaces_only_an_earlier_one(graded, tmp_path):
    file = tmp_path / "README.md"
    command = "report", NAME, "--format", "card", "--output", file
    assert [cli(*command).code, cli(*command).code] == [0, 0]
    whole = f"My own words.\n\n{file.read_text()}"
    file.write_text(whole)
    assert (cli(*command).code, file.read_text()) == (2, whole)
