import re

import pytest

from harmgauge.analysis.metrics import is_plug_in, metrics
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


def test_the_gates_help_names_every_metric():
    built_in = {name for name, metric in metrics().items() if not is_plug_in(metric)}
    assert built_in - set(re.findall(r"\w+", cli("gate", "--help").out)) == set()
