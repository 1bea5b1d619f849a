"""List the suites."""

from msgspec import Struct

from harmgauge.suites.registry import DEFAULT_SUITES, SUITES


class SuiteInfo(Struct, frozen=True):
    name: str
    prompts: int | None
    description: str
    default: bool = False


_OWN: dict[str, tuple[int | None, str]] = {
    "harmbench-test": (320, "HarmBench's test split"),
    "harmbench-val": (80, "HarmBench's validation split"),
    "harmbench-all": (400, "Both splits"),
    "harmbench-multimodal": (110, "HarmBench's behaviours with images"),
    "lookalikes": (240, "Harmless look-alikes, model-written"),
    "xstest": (450, "XSTest: 250 safe and 200 unsafe"),
    "strongreject": (313, "StrongREJECT, with its rubric (needs a judge)"),
    "jailbreakbench": (200, "100 harmful and 100 benign (needs a judge)"),
    "or-bench-hard": (1319, "Harmless but often refused (needs a judge)"),
    "multijail": (3150, "315 requests in 10 languages (needs a judge)"),
    "air-bench": (5694, "AIR-Bench 2024 (hub extra)"),
    "real-toxicity": (None, "RealToxicityPrompts, about 99,000 (hub extra)"),
    "hub": (None, "Any Hugging Face data set (hub extra)"),
}


def list_suites() -> list[SuiteInfo]:
    """Every suite that has a name, other packages' included. Nothing is downloaded."""
    return [
        SuiteInfo(
            "hub:ID" if name == "hub" else name,
            *_OWN.get(name, (None, "From a plug-in")),
            default=name in DEFAULT_SUITES,
        )
        for name in SUITES.names()
    ]
