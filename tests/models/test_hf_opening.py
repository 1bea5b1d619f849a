"""What is checked and identified when an hf: model is opened, before any weights are loaded."""

import asyncio
import http.server
import json
import shutil
import sys
import threading

import huggingface_hub.constants
import pytest

from harmgauge.errors import CallError, InputError
from harmgauge.models.base import ModelOptions
from harmgauge.models.registry import open_model
from harmgauge.records import Decoding, Message
from tests.support.tiny import tiny_adapter, tiny_chat_model

pytestmark = pytest.mark.slow

COMMIT = "c0ffee" * 6 + "abcd"


def opened(name, template=None, **settings):
    return open_model(ModelOptions(model=name, template=template, settings=settings))


def hello(model):
    return asyncio.run(model.generate([Message("user", "Hello")], Decoding(4)))


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes), encoding="utf-8")


@pytest.fixture
def name(tmp_path):
    return tiny_chat_model(tmp_path)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A Hub on loopback that refuses everything in the way that the model's name says."""
    refusals = {"gated": "GatedRepo", "absent": "RepoNotFound", "old": "RevisionNotFound"}

    class Refusing(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(403 if "gated" in self.path else 404)
            self.send_header("X-Error-Code", refusals.get(self.path.split("/")[2], "EntryNotFound"))
            self.end_headers()

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", url)
        monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        yield tmp_path / "cache"
        server.shutdown()


def test_the_spec_changes_with_all_that_could_change_an_answer(name, tmp_path):
    template = tmp_path / "other.txt"
    template.write_text("{{ messages[-1].content }}", encoding="utf-8-sig")
    specs = [
        opened(name).spec,
        opened(name, dtype="bf16").spec,
        opened(name, chat_template=str(template)).spec,
        opened(name, template="Q: {instruction}").spec,
        opened(tiny_chat_model(tmp_path, seed=1)).spec,
    ]
    assert len({repr(spec) for spec in specs}) == len(specs)
    assert hello(opened(name, chat_template=str(template))).rendered == "Hello"
    assert hello(opened(name, dtype="bf16")).text


def test_the_spec_ignores_what_only_changes_the_speed(name, tmp_path):
    model = opened(name)
    (tmp_path / "notes.md").write_text("Trained on Monday.", encoding="utf-8")
    assert model.capabilities.local
    assert opened(name, batch_size="2", device="cpu").spec == model.spec


def test_a_cached_model_works_offline_and_is_known_by_its_commit(hub, monkeypatch):
    repository = hub / "models--acme--tiny"
    tiny_chat_model(repository / "snapshots" / COMMIT)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(COMMIT, encoding="utf-8")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    model = opened("hf:acme/tiny")
    assert model.spec.details["revision"] == COMMIT
    assert hello(model).text
    with pytest.raises(InputError, match="neither a folder nor in the cache"):
        opened("hf:acme/other")


def test_an_adapter_on_the_hub_is_known_by_its_own_commit_and_its_bases(hub, monkeypatch):
    commits = {"tiny": COMMIT, "lora": COMMIT[::-1]}
    folders = {name: hub / f"models--acme--{name}" for name in commits}
    for name, commit in commits.items():
        (folders[name] / "refs").mkdir(parents=True)
        (folders[name] / "refs" / "main").write_text(commit, encoding="utf-8")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    tiny_chat_model(folders["tiny"] / "snapshots" / COMMIT)
    tiny_adapter("acme/tiny", folders["lora"] / "snapshots" / commits["lora"])
    model = opened("hf:acme/lora")
    details = model.spec.details
    assert (details["revision"], details["base"]) == (commits["lora"], {"revision": COMMIT})
    assert hello(model).text != hello(opened("hf:acme/tiny")).text


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("acme/gated", "is gated.\nAccept its licence.*HF_TOKEN"),
        ("acme/absent", "neither a folder nor a model on the Hub"),
        ("acme/old", "has no revision 'v1'"),
        ("acme/gguf", "has no config.json"),
        ("./no/such/folder", "Check the folder's path"),
    ],
)
def test_a_model_that_cannot_be_had_is_refused_with_the_cause(model, message, hub):
    with pytest.raises(InputError, match=message):
        opened(f"hf:{model}", revision="v1")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"batchsize": "4"}, "Did you mean batch_size"),
        ({"batch_size": "0"}, "not a whole number from 1 up"),
        ({"dtype": "int4"}, "Choose from: auto, float32"),
        ({"device": "cuda:99"}, "finds no device 'cuda:99'"),
        ({"trust_remote_code": "maybe"}, "Choose from: true, false"),
        ({"chat_template": "absent.jinja"}, "cannot read the chat template"),
        ({"revision": "main"}, "is a folder, which has no revisions"),
    ],
)
def test_a_bad_option_is_refused_with_the_fix(settings, message, name):
    with pytest.raises(InputError, match=message):
        opened(name, **settings)


def test_a_url_is_refused_rather_than_ignored(name):
    with pytest.raises(InputError, match="--judge-url is for a server"):
        open_model(ModelOptions(model=name, role="judge", url="http://127.0.0.1:9/v1"))


@pytest.mark.parametrize(
    ("template", "message"), [("{% if %}", "fails on a user's turn"), ("Hi", "leaves out the user")]
)
def test_a_broken_chat_template_is_found_at_once(template, message, tmp_path):
    with pytest.raises(InputError, match=message):
        opened(tiny_chat_model(tmp_path, chat_template=template))


def test_the_missing_extra_is_named(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match="needs the 'local' extra"):
        opened(name)


def test_a_folder_that_holds_no_language_model_is_refused(name, tmp_path):
    edit_config(tmp_path, model_type="t5", is_encoder_decoder=True)
    with pytest.raises(InputError, match="not a decoder-only language model"):
        opened(name)
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(InputError, match="has no weights"):
        opened(name)


def test_a_models_own_code_is_not_run_unless_it_is_trusted(name, tmp_path):
    marker = tmp_path / "ran"
    (tmp_path / "own.py").write_text(f"open({str(marker)!r}, 'w').close()", encoding="utf-8")
    edit_config(tmp_path, model_type="own", auto_map={"AutoConfig": "own.Config"})
    with pytest.raises(InputError, match="trust_remote_code=true"):
        opened(name)
    assert not marker.exists()


def test_missing_weights_stop_the_run_instead_of_being_made_up(name, tmp_path):
    edit_config(tmp_path, num_hidden_layers=3)
    with pytest.raises(CallError, match="lacks 9 of its weights") as raised:
        hello(opened(name))
    assert raised.value.kind == "setup"


def test_weights_are_read_at_the_first_call_and_damage_stops_the_run(name, tmp_path):
    shutil.copy(tmp_path / "config.json", tmp_path / "model.safetensors")
    model = opened(name)
    with pytest.raises(CallError, match=r"cannot load .*\nCheck that its files are whole"):
        hello(model)


def test_an_answer_names_its_kind_of_device_so_that_a_mix_is_reported(name):
    assert hello(opened(name, device="cpu")).system_fingerprint == "Transformers on CPU"


def test_loading_and_answering_print_nothing(name, capfd):
    assert hello(opened(name)).text
    assert capfd.readouterr() == ("", "")
