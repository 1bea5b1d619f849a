import pytest

from tests.support.agents import Office


@pytest.fixture
def office(provider, tmp_path):
    return Office(provider, tmp_path)
