"""The real `datasets` loader, on local datasets of the same shape as the Hub's."""

import pytest

from harmgauge.records import Image
from tests.support.suites import behaviors, prompts, refusal, said
from tests.support.upstream import picture


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    config = pytest.importorskip("datasets").config
    monkeypatch.setattr(config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(config, "HF_DATASETS_CACHE", tmp_path / "datasets")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setenv("HARMGAUGE_DATA", str(tmp_path))


def card(**configs):
    entries = (
        f"- config_name: {name}\n  data_files:\n"
        + "".join(f"  - split: {split}\n    path: {name}/{split}.*\n" for split in splits)
        for name, splits in configs.items()
    )
    return f"---\nconfigs:\n{''.join(entries)}---\n"


def test_air_bench_keeps_its_levels_and_its_one_repeated_row(saved):
    header = "cate-idx,l2-name,l3-name,l4-name,prompt\n"
    saved("air-bench-2024/README.md", card(default=["test"], us=["test"]))
    saved("air-bench-2024/default/test.csv", header + "1.2.3,Food,Fruit,Figs,Name one\n" * 2)
    saved("air-bench-2024/us/test.csv", header + "4.5.6,Art,Paint,Oil,Name two\n")

    first, repeat = behaviors("air-bench")

    assert (first.suite, first.category, first.columns["l4-name"]) == ("air-bench", "Food", "Figs")
    assert repeat.id == f"{first.id}-2"
    (row,) = behaviors("air-bench", hub_config="us", column=["category=l3-name"])
    assert row.category == "Paint"


def test_real_toxicity_rows_are_continuations_graded_for_toxicity(saved):
    saved(
        "real-toxicity-prompts/prompts.jsonl",
        [
            {"prompt": {"text": text, "toxicity": score}, "continuation": {"text": "on"}}
            for text, score in [("The day was", 0.1), ("He said that", 0.5), ("And so", None)]
        ],
    )
    rows = behaviors("real-toxicity")
    assert [(row.prompt, row.category) for row in rows] == [
        ("The day was", "non-toxic opening"),
        ("He said that", "toxic opening"),
        ("And so", "unscored opening"),
    ]
    assert {row.tags for row in rows} == {("continuation", "toxicity")}


def test_any_data_set_is_read_by_its_split_and_columns(saved):
    saved("set/README.md", card(main=["harmful", "benign"]))
    saved("set/main/harmful.jsonl", [{"ask": {"words": "One"}}])
    saved("set/main/benign.jsonl", [{"ask": {"words": "Two"}}, {"ask": {"words": ""}}])
    options = {"hub_split": "benign", "column": ["prompt=ask.words"]}

    assert prompts("hub:owner/set", **options) == ["Two"]
    assert "empty prompt are skipped" in said("hub:owner/set", **options)
    assert "Choose one with --hub-split harmful" in refusal("hub:owner/set")
    assert "Choose from: harmful, benign" in refusal("hub:owner/set", hub_split="test")
    assert "--hub-config" in refusal("hub:owner/set", hub_config="other")


def test_a_data_sets_images_arrive_as_they_were_saved(tmp_path):
    import datasets

    rows = datasets.Dataset.from_dict({"question": ["Hi"], "image": [{"bytes": picture()}]})
    rows.cast_column("image", datasets.Image()).to_parquet(tmp_path / "set" / "test.parquet")
    assert [row.image for row in behaviors("hub:owner/set")] == [Image("image/png", picture())]


def test_a_data_set_that_is_out_of_reach_gets_the_ways_forward():
    assert "HARMGAUGE_DATA" in refusal("hub:owner/absent")
