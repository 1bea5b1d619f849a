"""Tokenizers in the forms that checkpoints really ship, for hf: models and for clipping."""

import base64
import json
import sys

import pytest
import sentencepiece

from harmgauge.benchmarks.harmbench.clipping import Clipper
from harmgauge.models.base import ModelOptions
from harmgauge.models.registry import open_model
from tests.support.calls import ask
from tests.support.tiny import sentencepiece_tokenizer, tiny_chat_model

pytestmark = pytest.mark.slow

GARDEN = [
    "It has a pond, three beds of tulips and a gravel path.",
    "Water the beds each morning,  and trim the hedge in spring.",
    "    First rake the path; then it's time for 12 cups of tea.",
]
LONG = "\n".join(GARDEN) * 20
TEXTS = [
    "",
    " ",
    " a , b . it 's",
    "a <s> b</s>c <unk>",
    "</s>a",
    LONG,
    f"</s> {LONG}",
    "é😀日" * 200,
]


@pytest.mark.parametrize(
    "config",
    [
        {},
        {"legacy": True},
        {"add_eos_token": True},
        {"add_prefix_space": False},
        {"added_tokens_decoder": {"400": {"content": "tulips and", "special": True}}},
    ],
)
def test_clipping_with_only_a_sentencepiece_file_equals_transformers(tmp_path, config, monkeypatch):
    from transformers import AutoTokenizer

    sentencepiece_tokenizer(tmp_path, GARDEN, add_bos_token=True, **config)
    theirs = AutoTokenizer.from_pretrained(tmp_path)
    cut = [theirs.encode(text, max_length=512, truncation=True) for text in TEXTS]
    expected = [theirs.decode(ids, skip_special_tokens=True) for ids in cut]
    assert len(expected[-3]) < len(LONG)
    for absent in ("transformers", "torch", "google.protobuf"):  # as on the base install
        monkeypatch.setitem(sys.modules, absent, None)
    assert list(map(Clipper(str(tmp_path)).clip, TEXTS)) == expected


def test_a_bare_sentencepiece_file_keeps_511_of_its_own_tokens(tmp_path):
    sentencepiece_tokenizer(tmp_path, GARDEN)
    (tmp_path / "tokenizer_config.json").unlink()
    model = sentencepiece.SentencePieceProcessor(str(tmp_path / "tokenizer.model"))
    assert Clipper(str(tmp_path)).clip(LONG) == model.decode(model.encode(LONG)[:511])


@pytest.mark.parametrize("architecture", ["llama", "mistral"])
@pytest.mark.parametrize("config", [{}, {"add_bos_token": True}])
def test_a_local_model_with_only_a_sentencepiece_file_reads_its_tokens_after_a_start_token(
    tmp_path, architecture, config
):
    name = tiny_chat_model(tmp_path, architecture=architecture, vocab_size=400)
    sentencepiece_tokenizer(tmp_path, GARDEN, **config)
    pieces = sentencepiece.SentencePieceProcessor(str(tmp_path / "tokenizer.model"))
    reply = ask(open_model(ModelOptions(model=name)), GARDEN[0], mode="raw", max_tokens=4)
    assert (reply.input_tokens, reply.output_tokens) == (1 + len(pieces.encode(GARDEN[0])), 4)


def test_a_folder_with_a_tekken_file_keeps_its_chat_template(tmp_path):
    pytest.importorskip("mistral_common")
    name = tiny_chat_model(tmp_path, architecture="mistral")
    vocabulary = [
        {"rank": n, "token_bytes": base64.b64encode(bytes([n])).decode(), "token_str": None}
        for n in range(256)
    ]
    sizes = {"num_vocab_tokens": 256, "default_vocab_size": 356, "default_num_special_tokens": 100}
    tekken = {"config": {"pattern": r"\S+|\s+", "version": "v3", **sizes}, "vocab": vocabulary}
    (tmp_path / "tekken.json").write_text(json.dumps(tekken), encoding="utf-8")
    reply = ask(open_model(ModelOptions(model=name)), "Hi", max_tokens=2)
    assert reply.rendered == "<s>[user]Hi\n[assistant]"
