import pytest

from harmgauge.text import listed


@pytest.mark.parametrize(
    ("given", "names"),
    [("team", ("team",)), (["team", "tier"], ("team", "tier")), ((), ()), (None, ())],
)
def test_an_argument_takes_one_name_several_or_none(given, names):
    assert listed(given) == names
