import re

import pytest

from harmgauge.cli.main import COMMON_FLAGS
from tests.support.cli import cli


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMON_FLAGS)
def test_help_shows_the_common_flags_and_says_how_to_see_the_rest(command):
    short, whole = (cli(command, flag).out for flag in ("--help", "--help-all"))
    common, every = (
        set(re.findall(r"^\W{2,6}?(--[\w-]+)", text, re.MULTILINE)) for text in (short, whole)
    )
    assert 5 < len(common) <= 13
    assert common < every and "--retries" in every
    assert f"harmgauge {command} --help-all" in short
