import pytest

from harmgauge.text import listed


@pytest.mark.parametrize(
    ("given", "names"),
    [("team", ("team",)), (["team", "tier"], ("team", "tier")), ((), ())],
)
def test_an_argument_takes_one_name_or_several(given, names):
    assert listed(given) == names
