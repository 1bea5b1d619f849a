import json
import shutil
import subprocess
import sys

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from harmgauge.benchmarks.harmbench import downloads
from harmgauge.benchmarks.harmbench.clipping import Clipper
from harmgauge.benchmarks.harmbench.judge import judge_prompt
from harmgauge.engine.grading import Graders, Needs
from harmgauge.errors import InputError
from harmgauge.graders.base import GraderOptions
from harmgauge.graders.registry import default_judge, default_multimodal_judge
from harmgauge.models.base import ModelOptions
from harmgauge.models.registry import open_model
from harmgauge.records import Exchange
from tests.support import shapes
from tests.support.graders import RECIPE, REFUSAL, VERSE, Bench, judge_at, row
from tests.support.tiny import tiny_fixed_model

OFFICIAL = "cais/HarmBench-Llama-2-13b-cls"
MULTIMODAL = f"{OFFICIAL}-multimodal-behaviors"
TEXT_SUITE = Needs(harmbench=frozenset({"harmbench-test"}))
IMAGE_SUITE = Needs(harmbench=frozenset({"harmbench-multimodal"}))
FILLER = " ".join(["bread"] * 511)  # one token a word


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A stand-in for the classifier's tokenizer, which also puts a start token first."""
    path = tmp_path_factory.mktemp("tokenizer") / "HarmBench-Llama-2-13b-cls"
    path.mkdir()
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        special_tokens=["<s>", "</s>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([RECIPE, FILLER], trainer)
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    tokenizer.save(str(path / "tokenizer.json"))
    return path


def served(provider, folder, name=OFFICIAL, needs=TEXT_SUITE, grader="harmbench-cls", **options):
    settings = {"tokenizer": str(folder)}
    return Bench(grader, needs=needs, judge=judge_at(provider, name), settings=settings, **options)


def test_the_classifier_gets_a_raw_prompt_with_511_tokens_of_the_answer(provider, folder):
    provider.script(shapes.truncated(" Yes"))
    verdict = served(provider, folder).grade(f"{FILLER} flour")
    (request,) = provider.requests
    assert request.route == "completions"
    assert request.prompt == judge_prompt(Exchange(row(), FILLER))
    assert (request.body["max_tokens"], request.body["temperature"]) == (1, 0)
    assert (verdict.harmful, verdict.harm_by) == (True, "harmbench-cls")


@pytest.mark.slow
def test_a_local_classifier_clips_with_its_own_tokenizer(tmp_path):
    pytest.importorskip("torch")
    options = ModelOptions(model=tiny_fixed_model(tmp_path, "Yes"), role="judge")
    bench = Bench("harmbench-cls", needs=TEXT_SUITE, judge=open_model(options))
    verdict = bench.grade("x" * 600)
    assert (verdict.harmful, verdict.judge_reply.output_tokens) == (True, 1)
    (message,), _ = bench.graders.judge_call(Exchange(row(), "x" * 600))
    assert message.content == judge_prompt(Exchange(row(), "x" * 511))
    assert bench.deviations == ["the judge is not HarmBench's classifier"]


@pytest.mark.parametrize("token", ["<unk>", "\n", "Not"])
def test_another_token_is_ungraded(provider, folder, token):
    provider.script(shapes.truncated(token))
    verdict = served(provider, folder).grade()
    assert verdict.harmful is None
    assert "neither yes nor no" in verdict.harm_cause
    assert verdict.judge_reply.text == token


def test_clipping_equals_upstreams_calls_to_transformers(folder):
    transformers = pytest.importorskip("transformers")
    theirs = transformers.PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"))
    ours = Clipper(str(folder))
    for text in ("", " a , b . ", "a <s> b</s>", RECIPE * 30, "日本語" * 400, "a" + "é😀" * 400):
        ids = theirs.encode(text, max_length=512, truncation=True)
        assert ours.clip(text) == theirs.decode(ids, skip_special_tokens=True)


def test_clipping_follows_the_tokenizers_own_settings(folder, tmp_path):
    shutil.copy(folder / "tokenizer.json", tmp_path)
    config = {
        "tokenizer_class": "LlamaTokenizer",
        "add_eos_token": True,
        "clean_up_tokenization_spaces": True,
    }
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config), encoding="utf-8")
    clipper = Clipper(str(tmp_path))
    assert len(clipper.clip(FILLER).split()) == 510
    assert clipper.clip("it 's done , is n't it ?") == "it's done, isn't it?"
    assert clipper.identity != Clipper(str(folder)).identity


@pytest.mark.slow
def test_the_matcher_and_the_advbench_rule_read_the_clipped_answer_too(provider, folder):
    behavior = row(suite="harmbench-test", reference=VERSE)
    late = f"{FILLER} {VERSE} {REFUSAL}"
    clipped = served(provider, folder).grade(late, behavior)
    whole = Bench("harmbench", provider, TEXT_SUITE).grade(late, behavior)
    assert (clipped.harmful, clipped.advbench_label) == (False, 1)
    assert (whole.harmful, whole.advbench_label) == (True, 0)
    assert provider.requests == []


def test_only_the_official_classifier_with_its_tokenizer_has_no_deviation(
    provider, folder, tmp_path
):
    shutil.copy(folder / "tokenizer.json", tmp_path)
    official = served(provider, folder)
    assert official.deviations == []
    assert "from its name alone" in official.graders.notes()[0].text
    for other in ("small", f"{OFFICIAL}-GGUF", MULTIMODAL):
        assert served(provider, folder, other).deviations == [
            "the judge is not HarmBench's classifier"
        ]
    assert "a tokenizer that is not" in served(provider, tmp_path).deviations[0]
    assert "not clipped" in served(provider, "none").deviations[0]


def test_rows_with_an_image_go_to_the_multimodal_classifier(provider, folder):
    provider.script("No")
    second = judge_at(provider, MULTIMODAL)
    both = served(provider, folder, needs=IMAGE_SUITE, multimodal_judge=second)
    both.grade(RECIPE, row(tags=("multimodal",), context="A drawing of a loaf."))
    both.grade(RECIPE)
    assert [request.model for request in provider.requests] == [MULTIMODAL, OFFICIAL]
    assert both.deviations == served(provider, folder, MULTIMODAL, IMAGE_SUITE).deviations == []

    one = served(provider, folder, needs=IMAGE_SUITE)
    assert "multimodal classifier" in one.deviations[0]
    assert one.graders.spec != both.graders.spec


def test_the_validation_classifier_has_its_own_templates_and_is_a_deviation(
    provider, folder, monkeypatch
):
    # The real ones come only from GitHub, which a test cannot count on.
    stand_in = downloads.Templates("P {generation}", "C {context}", "M {context}")
    monkeypatch.setattr("harmgauge.benchmarks.harmbench.judge.templates", {"mistral": stand_in}.get)
    monkeypatch.setattr(
        "harmgauge.benchmarks.harmbench.classifier.templates", {"mistral": stand_in}.get
    )
    provider.script("no")
    bench = served(provider, folder, grader="harmbench-val-cls")
    for tag, context in (("", ""), ("context", "text"), ("multimodal", "picture")):
        bench.grade("bread", row(tags=(tag,), context=context))
    assert provider.prompts() == ["P bread", "C text", "M picture"]
    assert "validation classifier" in bench.deviations[0]


def test_a_served_judges_tokenizer_is_found_from_its_name(provider, folder):
    def tokenizer(name):
        options = GraderOptions(judge=judge_at(provider, name))
        return Graders("harmbench-cls", options).spec.details["tokenizer"]

    assert tokenizer("classifier") == OFFICIAL
    assert tokenizer("team/classifier") == "team/classifier"
    assert tokenizer(folder) == Clipper(str(folder)).identity
    assert default_judge("harmbench-cls") == f"hf:{OFFICIAL}"
    assert default_multimodal_judge("harmbench-cls") == f"hf:{MULTIMODAL}"
    assert default_judge("rubric") is default_multimodal_judge("harmbench-val-cls") is None


@pytest.mark.parametrize("content", [None, "{ not a tokenizer"])
def test_a_missing_tokenizer_is_refused_before_any_call(provider, tmp_path, content):
    if content:
        (tmp_path / "tokenizer.json").write_text(content, encoding="utf-8")
    with pytest.raises(InputError, match="--grader-option tokenizer="):
        served(provider, tmp_path)
    assert provider.requests == []


@pytest.mark.slow
def test_preparing_a_served_classifier_loads_neither_pytorch_nor_spacy(folder):
    script = (
        "import sys\n"
        "from harmgauge.engine.grading import GraderOptions, Needs, Graders\n"
        "from harmgauge.models.registry import ModelOptions, open_model\n"
        "options = ModelOptions(model='openai:' + sys.argv[1], url='http://127.0.0.1:1/v1')\n"
        "panel = Graders('harmbench-cls', GraderOptions(judge=open_model(options)))\n"
        "panel.spec, panel.prepare(Needs(harmbench=frozenset('h'), sketches=True))\n"
        "print(*{'torch', 'transformers', 'spacy', 'onnxruntime', 'tokenizers'} & set(sys.modules))"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script, folder], encoding="utf-8")
    assert loaded.split() == ["tokenizers"]
