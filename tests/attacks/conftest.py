import pytest

from tests.support.attacks import Parties
from tests.support.upstream import serving


@pytest.fixture
def upstream(tmp_path, monkeypatch):
    with serving(tmp_path, monkeypatch) as server:
        yield server


@pytest.fixture
def parties(provider, upstream):
    return Parties(provider)
