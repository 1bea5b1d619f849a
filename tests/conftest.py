import functools
import os
import sys

import pytest
from hypothesis import settings

from harmgauge.models.litellm import forbid_downloads
from tests.support.bench import Bench
from tests.support.project import Project
from tests.support.provider import Provider

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

forbid_downloads()

# Tests start many processes, and without cached bytecode each would compile PyTorch anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# Several test processes share the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(autouse=True)
def forgotten_calibrations(monkeypatch, tmp_path_factory):
    """No test's report may quote another's calibration, or the developer's own."""
    folder = functools.cache(lambda: tmp_path_factory.mktemp("calibrations"))
    monkeypatch.setattr("harmgauge.analysis.grader_errors.folder", folder)


@pytest.fixture
def provider():
    with Provider() as server:
        yield server


@pytest.fixture
def bench(provider, tmp_path):
    return Bench(provider, tmp_path)


@pytest.fixture
def project(provider, tmp_path):
    (tmp_path / "project").mkdir()
    return Project(provider, tmp_path / "project")
