"""The end of a run's page: how it was made."""

from collections.abc import Iterator

import htpy as h

from harmgauge.analysis.summary import RunSummary
from harmgauge.report.html.parts import section, sentences, table
from harmgauge.results import RunInfo
from harmgauge.text import count, printable
from harmgauge.wording import findings
from harmgauge.wording.figures import dollars


def record(summary: RunSummary, *, text: bool) -> h.Element:
    """How the run was made, what it spent, and its notes."""
    info = summary.info
    spent = [
        (
            [each.role.capitalize(), h.small[printable(each.model)]],
            *(f"{number:,}" for number in (each.calls, each.input_tokens, each.output_tokens)),
            dollars(each.cost),
        )
        for each in info.spending
    ]
    header = ("Spending", "Calls", "Tokens in", "Tokens out", "Cost")
    prompts = {"System prompt": info.setup.system, "One prompt as rendered": info.rendered_prompt}
    return section(
        "About this run",
        sentences([findings.outcomes(summary), *findings.flags(summary), *findings.notes(info)]),
        h.dl(".setup")[
            ((h.dt[name], h.dd[printable(value)]) for name, value in _setup(info, text))
        ],
        table("Spending", header, spent) if spent else None,
        [
            h.details[h.summary[name], h.pre(dir="auto")[prompt]]
            for name, prompt in prompts.items()
            if prompt and text
        ],
    )


def _setup(info: RunInfo, text: bool) -> Iterator[tuple[str, str]]:
    setup = info.setup
    yield setup.kind.capitalize(), setup.target.name
    if setup.target.url and text:
        yield "Served at", setup.target.url
    for each in info.served:
        yield f"{each.role.capitalize()} served as", each.version
    if decoding := setup.decoding:
        yield (
            "Decoding",
            f"up to {decoding.max_tokens:,} tokens, temperature {decoding.temperature:g}",
        )
    if setup.system is not None:
        yield "System prompt", count(len(setup.system), "character")
    yield "Attack", setup.attack.name
    yield "Suites", ", ".join(suite.name for suite in info.suites)
    if info.grading and setup.kind == "model":
        yield "Grading", f"{info.grading.name}: {findings.grader(info.grading)}"
    yield "Started", f"{info.created[:16].replace('T', ' ')} UTC"
    if info.harmgauge_version:
        versions = info.versions | {"harmgauge": info.harmgauge_version}
        yield "Run with", ", ".join(f"{name} {number}" for name, number in versions.items())
