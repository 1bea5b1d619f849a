import os

import pytest

ENDINGS = ("_API_KEY", "_BASE_URL", "_API_BASE", "_AUTH_TOKEN")


@pytest.fixture(autouse=True)
def _no_keys(monkeypatch):
    """The developer's own keys and servers play no part."""
    for name in list(os.environ):
        if name.upper().endswith(ENDINGS):
            monkeypatch.delenv(name)
