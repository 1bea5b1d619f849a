import pytest

from harmgauge.benchmarks.harmbench import downloads, judge, keywords
from harmgauge.sources import cache
from tests.support.attacks import Parties
from tests.support.grids import Yard
from tests.support.upstream import serving


@pytest.fixture
def upstream(tmp_path, monkeypatch):
    """The stand-in templates and refusal strings must not outlast the test in this process."""

    def forget():
        judge.templates.cache_clear()
        keywords.refusal_strings.cache_clear()

    with serving(tmp_path, monkeypatch) as server:
        cache.cached(downloads.WHEEL.cache_name, lambda: server.wheel)  # spares a start of pip
        forget()
        yield server
        forget()


@pytest.fixture
def parties(provider, upstream):
    return Parties(provider)


@pytest.fixture
def yard(provider, upstream, tmp_path):
    return Yard(provider, tmp_path)
