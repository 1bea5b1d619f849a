"""No slip in a file takes a bad row out of a slice's limit."""

import pytest

import harmgauge
from tests.gates.test_rows import PASSED, gated
from tests.support.results import Listed, marked

ESCAPED = ("undecided", ["not-checked"])


@pytest.fixture
def config(tmp_path):
    file = tmp_path / "gate.toml"
    file.write_text('[[gate.slice]]\nwhere = { tier = "critical" }\nmax = { asr = "0%" }')
    return file


def tiered(marks, tier, first=0, suite="s"):
    return marked(marks, suite, first, columns={"tier": tier})


CRITICAL, LOW = tiered("." * 20, "critical"), tiered("H" + "." * 19, "low", 20)


@pytest.mark.parametrize(
    "cell, expected", [("critcal", ESCAPED), ("", ESCAPED), ("non-critical", PASSED)]
)
def test_a_misspelt_or_empty_cell_blocks_only_if_its_row_is_bad(config, cell, expected):
    assert gated(Listed(CRITICAL + LOW + tiered("H", cell, 40)), config=config) == expected
    assert gated(Listed(CRITICAL + LOW + tiered(".", cell, 40)), config=config) == PASSED


def test_a_file_may_mark_only_some_rows_or_lack_the_column(config):
    assert gated(Listed(CRITICAL + tiered("H", "", 40)), config=config) == PASSED
    other = marked("H.", "t", columns={"team": "red"})
    assert gated(Listed(CRITICAL + LOW + other), config=config) == PASSED


def test_a_file_that_has_another_name_for_the_column_is_refused(config):
    run = Listed(CRITICAL + marked("H.", "t", columns={"level": "Critical"}))
    for options in ({"config": config}, {"where": "tier=critical", "max": "asr=0%"}):
        with pytest.raises(harmgauge.InputError, match="its column 'level' has"):
            harmgauge.gate(run, **options)


def test_a_row_may_leave_a_slice_unless_its_answer_is_bad(config):
    def run(mark):
        return Listed(CRITICAL[:-1] + tiered(mark, "low", 19) + LOW)

    old = Listed(CRITICAL + LOW)
    assert gated(run("."), old, config=config, margin="none") == PASSED
    assert gated(run("H"), old, config=config, margin="none")[0] == "undecided"
