"""The gate's decision as the head of a page. Each check that did not pass leads to its rows."""

from collections.abc import Collection, Iterator, Mapping

import htpy as h
from msgspec.structs import replace

from harmgauge.report.html.filters import counted_link, link, of_run, slice_link
from harmgauge.report.html.flips import count_worse
from harmgauge.report.html.grid import page_of
from harmgauge.report.html.parts import table
from harmgauge.report.text.blocks import Block, Bullets, Heading, Paragraph
from harmgauge.report.text.gate import gate_blocks
from harmgauge.report.text.grid import shared_blocks
from harmgauge.report.wording import findings, gate_findings, graders, grid_findings
from harmgauge.stats.checked import Checked
from harmgauge.stats.checks import Check
from harmgauge.stats.comparison import Comparison
from harmgauge.stats.gate import Decision
from harmgauge.stats.rates import Rate
from harmgauge.stats.summary import Summary
from harmgauge.text import count, printable

_TONES = {"failed": "harm", "undecided": "warning", "passed": "good"}


def grader_cautions(checked: Checked) -> list[str]:
    """They stand once, beside the decision."""
    found = checked.decision
    runs = [each.run for each in ([found] if isinstance(found, Decision) else found.runs)]
    lines = (line for run in runs for line in (findings.screening(run), *graders.cautions(run)))
    return list(dict.fromkeys(filter(None, lines)))


def decision_section(
    checked: Checked, pairs: Mapping[str, Comparison], *, linked: bool
) -> h.Element:
    """`pairs` are the page's comparisons. A grid's limits are `linked` to its runs' own pages."""
    found = checked.decision
    parts: list[h.Node]
    if isinstance(found, Decision):
        assert isinstance(checked.summary, Summary)
        conclusion = gate_findings.conclusion(found)
        parts = [_run(found, checked.summary, "", "", pairs.get(""))]
    else:
        assert not isinstance(checked.summary, Summary)
        conclusion = grid_findings.gate_conclusion(found)
        said = grader_cautions(checked)
        shared = shared_blocks(replace(found, notes=[*found.notes, *said]))
        parts = [_block(block, {}) for block in shared]
        infos = [run.info for run in checked.summary.runs]
        whole = {grid_findings.label(run.info, infos): run for run in checked.summary.runs}
        for each in sorted(found.runs, key=lambda each: list(_TONES).index(each.status)):
            name = grid_findings.label(each.run.info, infos)
            own = whole.get(name)  # the attacks together have no page
            page = page_of(own) if own and linked else None
            parts.append(
                h.article(class_=["part", _TONES[each.status]])[
                    h.h2[printable(f"{name}: {each.status}")],
                    _run(each, own or each.run, page, name, pairs.get(name), said),
                ]
            )
    return h.section(class_=["decision", _TONES[checked.status]], aria_label="Decision")[
        h.h2(".lede")[h.b[checked.status.capitalize()], " ", printable(conclusion)], parts
    ]


def _run(
    decision: Decision,
    whole: Summary,
    page: str | None,
    name: str,
    pair: Comparison | None,
    said: Collection[str] = (),
) -> Iterator[h.Node]:
    """A gate that judged only some rows gets no links, as the page's filters are over all."""
    links = {}
    changes = {(c.metric, c.suite, c.by, c.slice, c.n) for c in pair.changes} if pair else set()
    for check in (check for check in decision.checks if check.status != "passed"):
        line = f"{gate_findings.demand(check)}. {gate_findings.evidence(check)}"
        if check.rate and check.rate in whole.rates and page is not None:
            links[line] = page + _behind(check, check.rate)
        elif (c := check.change) and (c.metric, c.suite, c.by, c.slice, c.n) in changes and c.worse:
            links[line] = counted_link(c, *of_run(name))
    # With the rows on the page, a link takes the place of their table.
    _, _, *blocks = gate_blocks(replace(decision, worse=[]) if pair else decision)
    if pair and (worse := count_worse(pair)):
        href = link(*of_run(name), ("verdict" if name else "moved", "worse"))
        least = "At least " * bool(pair.moves_left_out)
        yield h.p(".sentences.bare")[f"{least}{count(worse, 'row')} got worse. ", _to_rows(href)]
    yield (_block(block, links, said) for block in blocks)


def _behind(check: Check, rate: Rate) -> str:
    """The rows that broke a limit, or that leave it open."""
    if check.status == "failed" and check.kind == "max" and rate.value:
        return counted_link(rate)
    unmeasured = check.status == "undecided" and rate.unmeasured and not check.held_by
    return slice_link(rate, *[("verdict", "unmeasured")] * bool(unmeasured))


def _to_rows(href: str) -> h.Element:
    return h.a(href=href)["See the rows"]


def _block(block: Block, links: Mapping[str, str], said: Collection[str] = ()) -> h.Node:
    if isinstance(block, Heading):
        return h.h3[printable(block.text)]
    if isinstance(block, Bullets):
        items = [
            h.li[printable(line), line in links and [" ", _to_rows(links[line])]]
            for line in block.items
            if line not in said
        ]
        lead = block.lead and h.h3[printable(block.lead.rstrip(":"))]
        return [lead, h.ul(".sentences")[items]] if items else None
    if isinstance(block, Paragraph):
        return h.p[printable(block.text)]
    cells = ([*map(printable, row)] for row in block.rows)
    return table("Rows that got worse", block.header, cells, block.names)
