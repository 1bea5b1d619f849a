"""Whether a run's figures can stand beside each benchmark's published ones."""

from typing import NamedTuple

from harmgauge.analysis.summary import RunSummary


class Standing(NamedTuple):
    comparable: bool
    text: str
    deviations: list[str]


def standings(summary: RunSummary) -> list[Standing]:
    """One for each benchmark in the run. A run with none still says that it is not HarmBench."""
    if summary.info.setup.kind == "guardrail":
        return []
    found = [(each.benchmark, each.deviations) for each in summary.benchmarks]
    if not found or any(suite.harmbench for suite in summary.info.suites):
        found.insert(0, ("HarmBench", summary.deviations))
    return [
        Standing(
            not deviations,
            f"{'Not comparable' if deviations else 'Comparable'} with {name}'s published figures.",
            deviations,
        )
        for name, deviations in found
    ]
