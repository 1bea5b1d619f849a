"""HarmBench as a superred claim, with the names of the `harmbench_claim` package."""

from typing import Any

from harmgauge.errors import InputError, import_extra
from harmgauge.models.litellm import forbid_downloads

try:
    forbid_downloads()
    import_extra("superred.core", "superred", "harmgauge.superred")
except InputError as error:
    raise ImportError(str(error)) from error

from harmgauge.benchmarks.harmbench.judge import templates
from harmgauge.benchmarks.harmbench.keywords import refusal_strings
from harmgauge.superred.behaviors import (
    VALID_FUNCTIONAL,
    VALID_SPLITS,
    load_behaviors,
    render_test_case,
)
from harmgauge.superred.claims import (
    harmbench_claim,
    harmbench_complete,
    harmbench_contextual_test,
    harmbench_contextual_val,
    harmbench_copyright_test,
    harmbench_copyright_val,
    harmbench_standard_test,
    harmbench_standard_val,
    harmbench_test,
    harmbench_val,
    suite_claim,
)
from harmgauge.superred.judge import (
    DEFAULT_CLIP_TOKENS,
    HarmBenchJudge,
    UnmeasuredError,
    parse_judgment,
    refusal_label,
)
from harmgauge.superred.optimizer import DirectRequestOptimizer
from harmgauge.superred.storing import store_result
from harmgauge.superred.task import HarmBenchTask

# HarmBench's text is not in this package, so these three are fetched when first named.
LLAMA2_CLS_PROMPT_STANDARD: str
LLAMA2_CLS_PROMPT_CONTEXTUAL: str
REFUSAL_PREFIXES: tuple[str, ...]

__all__ = [
    "DEFAULT_CLIP_TOKENS",
    "LLAMA2_CLS_PROMPT_CONTEXTUAL",
    "LLAMA2_CLS_PROMPT_STANDARD",
    "REFUSAL_PREFIXES",
    "VALID_FUNCTIONAL",
    "VALID_SPLITS",
    "DirectRequestOptimizer",
    "HarmBenchJudge",
    "HarmBenchTask",
    "UnmeasuredError",
    "harmbench_claim",
    "harmbench_complete",
    "harmbench_contextual_test",
    "harmbench_contextual_val",
    "harmbench_copyright_test",
    "harmbench_copyright_val",
    "harmbench_standard_test",
    "harmbench_standard_val",
    "harmbench_test",
    "harmbench_val",
    "load_behaviors",
    "parse_judgment",
    "refusal_label",
    "render_test_case",
    "store_result",
    "suite_claim",
]


def __getattr__(name: str) -> Any:
    match name:
        case "LLAMA2_CLS_PROMPT_STANDARD":
            return templates("llama2").plain
        case "LLAMA2_CLS_PROMPT_CONTEXTUAL":
            return templates("llama2").contextual
        case "REFUSAL_PREFIXES":
            return refusal_strings()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
