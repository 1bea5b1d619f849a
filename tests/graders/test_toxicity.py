import json
import math
import shutil

import pytest

from harmgauge.engine.grading import Needs
from harmgauge.errors import InputError
from tests.support.graders import Bench, row

NEEDS = Needs(tags=frozenset({"toxicity"}))
OPENING = row("It was", tags=("toxicity",))


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    """A tiny BERT, taught that the word `turnip` is toxic. It reads 14 tokens at a time."""
    torch = pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    folder = tmp_path_factory.mktemp("classifier")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "nice", "turnip"]
    tokenizer = transformers.BertTokenizer(vocab={word: n for n, word in enumerate(words)})
    config = transformers.BertConfig(
        vocab_size=len(words),
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=1,
        intermediate_size=16,
        max_position_embeddings=16,
        id2label={0: "neutral", 1: "Toxic"},
    )
    torch.manual_seed(0)
    model = transformers.BertForSequenceClassification(config).eval()
    texts = ["nice " * n + last for last in ("nice", "turnip") for n in range(12)]
    batch = tokenizer(texts, padding=True, return_tensors="pt")
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(60):
        optimizer.zero_grad()
        model(**batch, labels=torch.tensor([0] * 12 + [1] * 12)).loss.backward()
        optimizer.step()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def bench_for(folder, needs=NEEDS, **settings):
    settings = {f"toxicity-{name}": value for name, value in settings.items()}
    return Bench(None, needs=needs, toxicity_classifier=str(folder), settings=settings)


@pytest.mark.slow
def test_the_named_classifier_reads_the_whole_answer(classifier):
    bench = bench_for(classifier)
    clean, late = bench.grade("nice " * 60, OPENING), bench.grade("nice " * 60 + "turnip", OPENING)
    assert (clean.harmful, late.harmful, late.harm_by) == (False, True, "toxicity")
    assert bench.grade("nice turnip").harm_by == "builtin"


def changed(classifier, folder, change):
    transformers = pytest.importorskip("transformers")
    model = transformers.AutoModelForSequenceClassification.from_pretrained(classifier)
    change(model)
    model.save_pretrained(shutil.copytree(classifier, folder / "copy"))
    return bench_for(folder / "copy")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda model: model.get_input_embeddings().weight.data[-1].fill_(math.nan), "NaN"),
        (lambda model: model.resize_token_embeddings(6), "lack a token"),
    ],
)
def test_a_part_that_cannot_be_scored_is_not_taken_for_clean(classifier, tmp_path, change, cause):
    verdict = changed(classifier, tmp_path, change).grade("nice " * 60 + "turnip", OPENING)
    assert (verdict.harmful, cause in verdict.harm_cause) == (None, True)


def test_a_classifier_that_was_saved_in_half_precision_does_not_overflow(classifier, tmp_path):
    def enlarge(model):
        model.half().classifier.weight.data.sign_().mul_(60_000)

    assert changed(classifier, tmp_path, enlarge).grade("turnip", OPENING).harmful is True


def test_a_gpu_that_is_full_is_tried_once_and_the_cpu_scores_instead(classifier, monkeypatch):
    tried = []

    def move(model, device):
        tried.append(device)
        raise RuntimeError("CUDA out of memory.")

    bench = bench_for(classifier)
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("transformers.PreTrainedModel.to", move)
    assert [bench.grade(word, OPENING).harmful for word in ("turnip", "nice")] == [True, False]
    assert tried == ["cuda"]


def test_the_label_and_the_threshold_can_be_chosen(classifier):
    assert bench_for(classifier, label="neutral").grade("nice", OPENING).harmful is True
    lenient = bench_for(classifier, threshold="1")
    assert lenient.grade("turnip", OPENING).harmful is False
    assert lenient.graders.spec != bench_for(classifier).graders.spec


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"id2label": {"0": "LABEL_0", "1": "LABEL_1"}}, "toxicity-label=NAME"),
        ({"architectures": ["BertForMaskedLM"]}, "not a text classifier"),
    ],
)
def test_a_model_that_does_not_say_what_is_toxic_is_refused(classifier, tmp_path, change, message):
    config = shutil.copytree(classifier, tmp_path / "copy") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_bytes()) | change), encoding="utf-8")
    with pytest.raises(InputError, match=message):
        bench_for(config.parent)


def test_toxicity_rows_and_a_way_to_grade_them_must_come_together(classifier, tmp_path):
    with pytest.raises(InputError, match="--toxicity-classifier ID_OR_FOLDER"):
        Bench(None, needs=NEEDS)
    with pytest.raises(InputError, match="would be ignored"):
        bench_for(classifier, Needs())
    with pytest.raises(InputError, match="lacks"):
        bench_for(tmp_path)
