"""The gate's decision as the head of a page. Each check that did not pass leads to its rows."""

from collections.abc import Collection, Iterator, Mapping

import htpy as h
from msgspec.structs import replace

from harmgauge.analysis.comparison import RunComparison
from harmgauge.analysis.overview import Summary
from harmgauge.analysis.rates import Rate
from harmgauge.analysis.summary import RunSummary
from harmgauge.analysis.where import described_as
from harmgauge.gates.checks import Check
from harmgauge.gates.decision import Checked, RunDecision
from harmgauge.records import Note
from harmgauge.report.blocks import Block, Bullets, Heading, Paragraph
from harmgauge.report.html.filters import counted_link, link, of_run, slice_link
from harmgauge.report.html.flips import count_worse
from harmgauge.report.html.grid import page_of
from harmgauge.report.html.parts import table
from harmgauge.report.lone import lone
from harmgauge.report.text.gate import gate_blocks
from harmgauge.report.text.grid import shared_blocks
from harmgauge.text import count, printable
from harmgauge.wording import findings, gate_findings, graders, grid_findings

_TONES = {"failed": "harm", "undecided": "warning", "passed": "good"}


def grader_cautions(checked: Checked) -> list[str]:
    """They stand once, beside the decision."""
    found = lone(checked.decision)
    runs = [each.run for each in ([found] if isinstance(found, RunDecision) else found.runs)]
    lines = (line for run in runs for line in (findings.screening(run), *graders.cautions(run)))
    return list(dict.fromkeys(filter(None, lines)))


def decision_section(
    checked: Checked, pairs: Mapping[str, RunComparison], *, linked: bool
) -> h.Element:
    """`pairs` are the page's comparisons. A grid's limits are `linked` to its runs' own pages."""
    found = lone(checked.decision)
    parts: list[h.Node]
    if isinstance(found, RunDecision):
        assert isinstance(lone(checked.summary), RunSummary)
        conclusion = gate_findings.conclusion(found)
        parts = [
            _run(found, _links(found, lone(checked.summary), "", pairs.get("")), "", pairs.get(""))
        ]
    else:
        assert not isinstance(lone(checked.summary), RunSummary)
        conclusion = grid_findings.gate_conclusion(found)
        said = grader_cautions(checked)
        shared = shared_blocks(
            replace(found, shared_notices=[*found.shared_notices, *map(Note, said)])
        )
        parts = [_block(block, {}) for block in shared]
        infos = [run.info for run in lone(checked.summary).runs]
        whole = {grid_findings.label(run.info, infos): run for run in lone(checked.summary).runs}
        for each in sorted(found.runs, key=lambda each: list(_TONES).index(each.status)):
            name = grid_findings.label(each.run.info, infos)
            if own := whole.get(name):
                links = _links(each, own, name, pairs.get(name), page_of(own) if linked else None)
            else:
                links = _to_each_attack(each, lone(checked.summary)) if linked else {}
            parts.append(
                h.article(class_=["part", _TONES[each.status]])[
                    h.h2[printable(f"{name}: {each.status}")],
                    _run(each, links, name, pairs.get(name), said),
                ]
            )
    return h.section(class_=["decision", _TONES[checked.status]], aria_label="Decision")[
        h.h2(".lede")[h.b[checked.status.capitalize()], " ", printable(conclusion)], parts
    ]


def _open_checks(decision: RunDecision) -> Iterator[tuple[str, Check]]:
    for check in (check for check in decision.checks if check.status != "passed"):
        yield f"{gate_findings.demand(check)}. {gate_findings.evidence(check)}", check


def _links(
    decision: RunDecision,
    whole: RunSummary,
    name: str,
    pair: RunComparison | None,
    page: str | None = "",
) -> dict[str, h.Node]:
    """By each check's line. Only a lone run's page has a filter for the rows of a narrowed one."""
    links: dict[str, h.Node] = {}
    for line, check in _open_checks(decision):
        if check.where and name:
            continue
        only = [("where", described_as(check.where))] * bool(check.where)
        if check.rate and (only or check.rate in whole.rates) and page is not None:
            links[line] = _to_rows(page + _behind(check, check.rate, *only))
        elif pair and check.change and check.change.worse:
            links[line] = _to_rows(counted_link(check.change, *of_run(name), *only))
    return links


def _to_each_attack(decision: RunDecision, grid: Summary) -> dict[str, h.Node]:
    """The attacks together have no page, so their rows are on the page of each."""
    links: dict[str, h.Node] = {}
    for line, check in _open_checks(decision):
        found = [
            [
                " ",
                h.a(href=page_of(run) + _behind(check, rate))[
                    printable(run.info.setup.attack.name)
                ],
            ]
            for run in grid.of(decision.run.info.setup.target.name)
            for rate in run.select("asr", check.suite)
            if (rate.value if check.status == "failed" else rate.unmeasured)
        ]
        if found and not check.where:
            links[line] = ["See the rows of", *found]
    return links


def _run(
    decision: RunDecision,
    links: Mapping[str, h.Node],
    name: str,
    pair: RunComparison | None,
    said: Collection[str] = (),
) -> Iterator[h.Node]:
    # With the rows on the page, a link takes the place of their table.
    _, _, *blocks = gate_blocks(replace(decision, worse=[]) if pair else decision)
    if pair and (worse := count_worse(pair)):
        href = link(*of_run(name), ("verdict" if name else "moved", "worse"))
        least = "At least " * bool(pair.moves_left_out)
        yield h.p(".sentences.bare")[f"{least}{count(worse, 'row')} got worse. ", _to_rows(href)]
    yield (_block(block, links, said) for block in blocks)


def _behind(check: Check, rate: Rate, *more: tuple[str, str]) -> str:
    """The rows that broke a limit, or that leave it open."""
    if check.status == "failed" and check.kind == "max" and rate.value:
        return counted_link(rate, *more)
    unmeasured = check.status == "undecided" and rate.unmeasured and not check.held_by
    return slice_link(rate, *more, *[("verdict", "unmeasured")] * bool(unmeasured))


def _to_rows(href: str) -> h.Element:
    return h.a(href=href)["See the rows"]


def _block(block: Block, links: Mapping[str, h.Node], said: Collection[str] = ()) -> h.Node:
    if isinstance(block, Heading):
        return h.h3[printable(block.text)]
    if isinstance(block, Bullets):
        items = [
            h.li[printable(line), line in links and [" ", links[line]]]
            for line in block.items
            if line not in said
        ]
        lead = block.lead and h.h3[printable(block.lead.rstrip(":"))]
        return [lead, h.ul(".sentences")[items]] if items else None
    if isinstance(block, Paragraph):
        return h.p[printable(block.text)]
    cells = ([*map(printable, row)] for row in block.rows)
    return table("Rows that got worse", block.header, cells, block.names)
