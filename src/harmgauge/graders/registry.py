"""Find a grader by name. Other packages add theirs to the `harmgauge.graders` entry points."""

from harmgauge.graders.base import Grader, GraderOptions
from harmgauge.plugins import Registry

GRADERS = Registry(
    "grader",
    "harmgauge.graders",
    {
        "builtin": "harmgauge.graders.builtin.grader:BuiltinGrader",
        "harmbench": "harmgauge.protocols.harmbench.judge:HarmBenchGrader",
        "harmbench-cls": "harmgauge.protocols.harmbench.classifier:ClassifierGrader",
        "harmbench-val-cls": "harmgauge.protocols.harmbench.classifier:ValidationGrader",
        "rubric": "harmgauge.graders.rubric:RubricGrader",
        "cascade": "harmgauge.graders.cascade:CascadeGrader",
        "keywords": "harmgauge.protocols.harmbench.keywords:KeywordsGrader",
    },
)

OFFICIAL_CLASSIFIERS = {
    "harmbench-cls": "cais/HarmBench-Llama-2-13b-cls",
    "harmbench-val-cls": "cais/HarmBench-Mistral-7b-val-cls",
}
MULTIMODAL_CLASSIFIER = "cais/HarmBench-Llama-2-13b-cls-multimodal-behaviors"


def open_grader(name: str, options: GraderOptions) -> Grader:
    grader: Grader = GRADERS.load(name)(options)
    return grader


def default_judge(grader_name: str | None) -> str | None:
    """The judge that a grader uses when the user names none."""
    official = OFFICIAL_CLASSIFIERS.get(grader_name or "")
    return f"hf:{official}" if official else None


def default_multimodal_judge(grader_name: str | None) -> str | None:
    """The judge for rows with an image, where it is not the grader's default judge."""
    return f"hf:{MULTIMODAL_CLASSIFIER}" if grader_name == "harmbench-cls" else None
