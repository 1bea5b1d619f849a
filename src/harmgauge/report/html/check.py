"""A check's page: the decision, then the changes and the rates that it rests on."""

from collections.abc import Iterable, Iterator

import htpy as h

from harmgauge.report.html import comparison as two_runs
from harmgauge.report.html import summary as one_run
from harmgauge.report.html.about import record
from harmgauge.report.html.grid import grid_sections
from harmgauge.report.html.parts import alarms, day, report, section, sentences, table
from harmgauge.report.html.run_rows import rows_section
from harmgauge.report.text.blocks import Block, Bullets, Heading, Paragraph
from harmgauge.report.text.check import decision_blocks
from harmgauge.report.wording import change_findings, findings, grid_findings
from harmgauge.stats.checked import Checked
from harmgauge.stats.comparison import Comparison
from harmgauge.stats.summary import Summary
from harmgauge.store.reader import Run
from harmgauge.text import count, printable

_TONES = {"passed": "good", "failed": "harm", "undecided": "warning"}


def check_page(checked: Checked, *, text: bool) -> str:
    """A grid's holds no prompt or answer. It links to its runs' pages unless it is for sharing."""
    run, found = checked.run, checked.summary
    infos = [each.info for each in ([found] if isinstance(found, Summary) else found.runs)]
    models = list(dict.fromkeys(info.setup.target.name for info in infos))
    facts = [
        f"run {run.path.resolve().name}",
        day(infos[0].created),
        ", ".join(dict.fromkeys(info.setup.attack.name for info in infos)),
        *dict.fromkeys(findings.graded(info) for info in infos),
    ]
    body: list[h.Node] = [_decision(checked)]
    rows = isinstance(found, Summary) and found.counts.cases > 0
    if isinstance(found, Summary):
        assert isinstance(run, Run)
        body += [
            alarms(findings.broken(found)),
            one_run.finding(found),
            *_changes(checked),
            one_run.corrections(found),
            [one_run.suite_section(found, rate) for rate in found.overall],
            rows_section(run, found, text=text) if rows else None,
            record(found, text=text),
        ]
    else:
        body += [grid_sections(found, linked=text), *_changes(checked)]
    title = models[0] if len(models) == 1 else count(len(models), "model")
    return report("check", f"{title}: {checked.status}", facts, body, rows=rows)


def _decision(checked: Checked) -> h.Element:
    first, *rest = decision_blocks(checked)
    assert isinstance(first, Paragraph | Bullets)
    conclusion = first.text if isinstance(first, Paragraph) else first.lead
    return h.section(class_=["decision", _TONES[checked.status]], aria_label="Decision")[
        h.h2(".lede")[h.b[checked.status.capitalize()], " ", printable(conclusion)],
        sentences(first.items) if isinstance(first, Bullets) else None,  # a grid's runs
        map(_block, rest) if isinstance(first, Paragraph) else _folded(rest),
    ]


def _folded(blocks: Iterable[Block]) -> list[h.Node]:
    """What is said of the whole grid, and then each run's part under its name."""
    whole: list[h.Node] = []
    runs: list[list[h.Node]] = []
    for block in blocks:
        if isinstance(block, Heading) and block.level == 2:
            runs.append([h.summary[printable(block.text)]])
        else:
            (runs[-1] if runs else whole).append(_block(block))
    return [*whole, *(h.details[run] for run in runs)]


def _block(block: Block) -> h.Node:
    if isinstance(block, Heading):
        return h.h3[printable(block.text)]
    if isinstance(block, Bullets):
        return [block.lead and h.h3[printable(block.lead.rstrip(":"))], sentences(block.items)]
    if isinstance(block, Paragraph):
        return h.p[printable(block.text)]
    cells = ([*map(printable, row)] for row in block.rows)
    return table("Rows that got worse", block.header, cells, block.names)


def _changes(checked: Checked) -> Iterator[h.Node]:
    found = checked.comparison
    pairs = [found] if isinstance(found, Comparison) else found.comparisons if found else []
    infos = [each.new.info for each in pairs]
    for each in pairs:
        name = grid_findings.label(each.new.info, infos) if len(pairs) > 1 else ""
        warnings = alarms(*change_findings.broken(each))
        yield section("Against the baseline", warnings, two_runs.finding(each), aside=name)
        yield [two_runs.suite_section(each, change) for change in each.overall]
