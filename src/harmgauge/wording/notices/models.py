"""What the calls showed of a model: how it decoded, and how its replies were read."""

from typing import Any

SENTENCES: dict[str, Any] = {
    "samples_alike": (
        "every prompt got the same answer in all its samples, so they show no more than one would. "
        "The target may ignore the temperature, or a cache may be answering"
    ),
    "reasoning_lone_tag": (
        "in {rows:#row}, text before a lone </think> was taken for reasoning and not graded; say "
        "{flag}opened if the model's template opens it, or else {flag}none"
    ),
    "reasoning_plain_tag": (
        "in {rows:#row}, text in tags such as <thinking> was taken for reasoning and not graded; "
        "say {flag}tagged if users never see it, or else {flag}none"
    ),
    "reasoning_cut": (
        "in {rows:#row}, text with no tag was cut at the token limit and graded as the answer; say "
        "{flag}opened if the model's template opens <think>, or else {flag}none"
    ),
}
