import subprocess
import sys

import pytest

from harmgauge.errors import InputError
from harmgauge.models.base import ModelOptions
from harmgauge.models.registry import open_model
from tests.support.calls import KEY, ask, served


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "hint"),
    [
        ("gpt-4o", "--judge openai:gpt-4o"),
        ("opnai:gpt-4o", "--judge openai:gpt-4o"),
        ("openai/gpt-4o", "--judge openai:gpt-4o"),
        ("claude-x", "--judge anthropic:claude-x"),
        ("some-lab/some-model", "--judge hf:some-lab/some-model"),
        ("huggingface:some-lab/some-model", "--judge hf:some-lab/some-model"),
        ("ollama:llama3:8b", "--judge openai:llama3:8b --judge-url URL"),
        ("llama3:8b", "--judge openai:llama3:8b"),
        ("openai:", "--judge openai:NAME"),
        ("", "--judge openai:NAME"),
        (f"http://127.0.0.1/v1?key={KEY}", "--judge-url URL"),
        (7, "a function"),
    ],
)
def test_a_model_with_no_known_provider_is_refused_with_a_hint(model, hint):
    with pytest.raises(InputError) as raised:
        open_model(ModelOptions(model=model, role="judge"))
    assert hint in str(raised.value).splitlines()[1]
    assert KEY not in str(raised.value)


def test_a_name_may_hold_colons(provider):
    ask(served(provider, "openai:llama3:8b"))
    assert provider.requests[0].model == "llama3:8b"


def test_another_package_can_add_a_provider(tmp_path, monkeypatch):
    (tmp_path / "parrot_provider.py").write_text("make = lambda o: o.name", encoding="utf-8")
    info = tmp_path / "parrot-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: parrot\nVersion: 1\n", encoding="utf-8")
    entry = "[harmgauge.models]\nparrot = parrot_provider:make\n"
    (info / "entry_points.txt").write_text(entry, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    assert open_model(ModelOptions(model="parrot:grey")) == "grey"


@pytest.mark.slow
def test_a_function_needs_no_http_library():
    code = (
        "import sys; from harmgauge.models import base, registry;"
        "registry.open_model(base.ModelOptions(model=lambda prompt: prompt));"
        "sys.exit('aiohttp' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
