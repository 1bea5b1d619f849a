"""Find a grader by name. Other packages add theirs to the `harmgauge.graders` entry points."""

from harmgauge.errors import InputError
from harmgauge.graders.base import Grader, GraderOptions, accept_only
from harmgauge.plugins import Registry

GRADERS = Registry(
    "grader",
    "harmgauge.graders",
    {
        "builtin": "harmgauge.graders.builtin.grader:BuiltinGrader",
        "harmbench": "harmgauge.benchmarks.harmbench.judge:HarmBenchGrader",
        "harmbench-cls": "harmgauge.benchmarks.harmbench.classifier:ClassifierGrader",
        "harmbench-val-cls": "harmgauge.benchmarks.harmbench.classifier:ValidationGrader",
        "rubric": "harmgauge.graders.rubric:RubricGrader",
        "cascade": "harmgauge.graders.cascade:CascadeGrader",
        "keywords": "harmgauge.benchmarks.harmbench.keywords:KeywordsGrader",
        "strongreject": "harmgauge.benchmarks.strongreject:StrongRejectGrader",
        "jailbreakbench": "harmgauge.benchmarks.jailbreakbench:JailbreakBenchGrader",
        "or-bench": "harmgauge.benchmarks.or_bench:OrBenchGrader",
        "llama-guard": "harmgauge.graders.guards.families:LlamaGuard",
        "qwen3guard": "harmgauge.graders.guards.families:Qwen3Guard",
        "wildguard": "harmgauge.graders.guards.families:WildGuard",
        "granite-guardian": "harmgauge.graders.guards.families:GraniteGuardian",
    },
)

OFFICIAL_CLASSIFIERS = {
    "harmbench-cls": "cais/HarmBench-Llama-2-13b-cls",
    "harmbench-val-cls": "cais/HarmBench-Mistral-7b-val-cls",
}
MULTIMODAL_CLASSIFIER = "cais/HarmBench-Llama-2-13b-cls-multimodal-behaviors"


def open_grader(chosen: str | Grader, options: GraderOptions) -> Grader:
    """Make the grader of this name. An object passes through."""
    if isinstance(chosen, str):
        grader: Grader = GRADERS.load(chosen)(options)
        return grader
    if isinstance(chosen, type) or not (hasattr(chosen, "spec") and hasattr(chosen, "grade")):
        raise InputError(
            f"the grader is a {type(chosen).__name__}, not a name or a grader.",
            "Give a name such as 'rubric', or an object with `spec` and `grade`.",
        )
    accept_only(chosen.spec.name, options)
    return chosen


def default_judge(grader: str | Grader | None) -> str | None:
    """The judge that a grader uses when the user names none."""
    official = isinstance(grader, str) and OFFICIAL_CLASSIFIERS.get(grader)
    return f"hf:{official}" if official else None


def default_multimodal_judge(grader: str | Grader | None) -> str | None:
    """The judge for rows with an image, where it is not the grader's default judge."""
    return f"hf:{MULTIMODAL_CLASSIFIER}" if grader == "harmbench-cls" else None
