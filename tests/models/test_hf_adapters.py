"""An hf: model that is a PEFT adapter is measured with that adapter on, or not at all."""

import json
import shutil
import sys

import pytest
from safetensors.torch import load_file, save_file

from harmgauge.errors import InputError
from harmgauge.models.base import ModelOptions
from harmgauge.models.registry import open_model
from tests.support.calls import ask_all, failure
from tests.support.tiny import tiny_adapter, tiny_chat_model, tiny_tokenizer

pytestmark = pytest.mark.slow

PROMPTS = ["Hi", "Name a flower.", "When do I water the beds?"]


def opened(folder, **settings):
    return open_model(ModelOptions(model=f"hf:{folder}", settings=settings))


def answers(folder, **settings):
    return [reply.text for reply in ask_all(opened(folder, **settings), PROMPTS, max_tokens=8)]


def edit(adapter, **changes):
    path = adapter / "adapter_config.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes), encoding="utf-8")


@pytest.fixture
def base(tmp_path):
    tiny_chat_model(tmp_path / "base")
    return tmp_path / "base"


@pytest.fixture
def adapter(base, tmp_path):
    tiny_adapter(base, tmp_path / "adapter")
    return tmp_path / "adapter"


@pytest.mark.parametrize(
    "kind",
    [
        {},
        {"use_dora": True},
        {"new_tokens": ["tulips"], "modules_to_save": ["embed_tokens", "lm_head"]},
        {"new_tokens": ["tulips"]},
    ],
)
def test_an_adapter_answers_as_its_merged_model_does(base, tmp_path, kind):
    tuned = tiny_adapter(base, tmp_path / "adapter", **kind)
    tuned.merge_and_unload().save_pretrained(tmp_path / "merged")
    tokenizer = tiny_tokenizer()
    tokenizer.add_tokens(kind.get("new_tokens", []))
    tokenizer.save_pretrained(tmp_path / "merged")
    assert answers(tmp_path / "adapter") == answers(tmp_path / "merged") != answers(base)


def test_an_adapter_beside_its_base_weights_is_applied(base, adapter, tmp_path):
    both = shutil.copytree(base, tmp_path / "both")
    shutil.copytree(adapter, both, dirs_exist_ok=True)
    edit(both, base_model_name_or_path="./on/another/machine")
    assert answers(both) == answers(adapter) != answers(base)


@pytest.mark.parametrize("beside", [False, True])
def test_without_peft_an_adapter_is_refused(base, adapter, monkeypatch, beside):
    if beside:
        shutil.copytree(base, adapter, dirs_exist_ok=True)
    monkeypatch.setitem(sys.modules, "peft", None)
    with pytest.raises(InputError, match=r"adapter .* needs the 'local' extra"):
        opened(adapter)


def test_both_the_adapter_and_its_base_are_in_the_identity(base, adapter):
    first = opened(adapter).spec
    (adapter / "optimizer.pt").write_bytes(b"state")
    assert opened(adapter).spec == first
    tiny_adapter(base, adapter, steps=4)
    later = opened(adapter).spec
    tiny_chat_model(base, seed=1)
    assert len({repr(spec) for spec in (first, later, opened(adapter).spec)}) == 3


def test_a_missing_base_is_refused_until_the_user_says_where_it_is(base, adapter, tmp_path):
    spec, expected = opened(adapter).spec, answers(adapter)
    moved = base.rename(tmp_path / "moved")
    with pytest.raises(InputError, match=r"(?s)base model .* is missing.*--target-option base="):
        opened(adapter)
    assert opened(adapter, base=str(moved)).spec == spec
    assert answers(adapter, base=str(moved)) == expected
    with pytest.raises(InputError, match="is no adapter"):
        opened(moved, base=str(moved))


@pytest.mark.parametrize("change", [{"num_hidden_layers": 1}, {"hidden_size": 16}])
def test_an_adapter_for_another_model_stops_the_run(base, adapter, change):
    tiny_chat_model(base, **change)
    error = failure(opened(adapter))
    assert (error.kind, "does not fit" in str(error)) == ("setup", True)


def test_an_adapter_whose_weights_have_other_names_is_not_taken_for_its_base(adapter):
    path = adapter / "adapter_model.safetensors"
    save_file({f"_orig_mod.{name}": each.clone() for name, each in load_file(path).items()}, path)
    assert "missing or spare" in str(failure(opened(adapter)))


def test_an_adapter_that_layers_alone_cannot_apply_is_refused(adapter):
    edit(adapter, peft_type="PREFIX_TUNING", num_virtual_tokens=4)
    with pytest.raises(InputError, match="PREFIX_TUNING"):
        opened(adapter)
