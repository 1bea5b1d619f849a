import pytest

from tests.support.upstream import serving


@pytest.fixture
def upstream(tmp_path, monkeypatch):
    with serving(tmp_path, monkeypatch) as server:
        yield server
