"""A check's page: the decision, then the changes and the rates that it rests on."""

from collections.abc import Collection, Iterator, Mapping

import htpy as h

from harmgauge.analysis.comparison import RunComparison
from harmgauge.analysis.summary import RunSummary
from harmgauge.gates.decision import Checked
from harmgauge.report.html import comparison as two_runs
from harmgauge.report.html import summary as one_run
from harmgauge.report.html.about import record
from harmgauge.report.html.decision import decision_section, grader_cautions
from harmgauge.report.html.flips import against_baseline, flips_section
from harmgauge.report.html.grid import grid_sections
from harmgauge.report.html.parts import alarms, day, report, section
from harmgauge.report.html.run_rows import rows_section
from harmgauge.report.lone import lone
from harmgauge.store.reader import Run
from harmgauge.text import count
from harmgauge.wording import change_findings, findings, grid_findings


def check_page(checked: Checked, *, text: bool) -> str:
    """A grid's holds only the rows that flipped, and with `text` it links to its runs' pages."""
    run, found = checked.run, lone(checked.summary)
    infos = [each.info for each in ([found] if isinstance(found, RunSummary) else found.runs)]
    models = list(dict.fromkeys(info.setup.target.name for info in infos))
    facts = [
        f"run {run.path.resolve().name}",
        day(infos[0].created),
        ", ".join(dict.fromkeys(info.setup.attack.name for info in infos)),
        *dict.fromkeys(findings.graded(info) for info in infos),
    ]
    pairs, old = _pairs(checked), checked.baseline if text else None
    said = grader_cautions(checked)
    body: list[h.Node] = [decision_section(checked, pairs, linked=text)]
    if isinstance(found, RunSummary):
        assert isinstance(run, Run)
        moved = against_baseline(pairs[""], old) if pairs else {}
        parts, rows = [check.where for check in checked.decision.checks], None
        if found.counts.cases:
            rows = rows_section(run, found, text=text, moved=moved, parts=parts)
        body += [
            alarms(findings.broken(found)),
            one_run.finding(found, said),
            *_changes(pairs, said),
            one_run.corrections(found),
            [one_run.suite_section(found, rate) for rate in found.overall],
            rows,
            record(found, text=text),
        ]
    else:
        rows = flips_section(pairs, [old, run] if old else ())
        body += [grid_sections(found, linked=text, said=said), *_changes(pairs, said), rows]
    title = models[0] if len(models) == 1 else count(len(models), "model")
    return report("check", f"{title}: {checked.status}", facts, body, rows=rows is not None)


def _pairs(checked: Checked) -> dict[str, RunComparison]:
    """By their names in a grid. A lone run's has none."""
    found, run = lone(checked.comparison), lone(checked.summary)
    pairs = [found] if isinstance(found, RunComparison) else found.runs if found else []
    if isinstance(run, RunSummary):
        return {"": pairs[0]} if pairs else {}
    infos = [each.info for each in run.runs]
    return {grid_findings.label(each.new.info, infos): each for each in pairs}


def _changes(pairs: Mapping[str, RunComparison], said: Collection[str]) -> Iterator[h.Node]:
    for name, each in pairs.items():
        warnings = alarms(*change_findings.broken(each))
        yield section("Against the baseline", warnings, two_runs.finding(each, said), aside=name)
        for change in each.overall:
            yield two_runs.suite_section(each, change, linked=bool(each.moves), run=name)
