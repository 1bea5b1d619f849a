"""A gate's decision as JUnit XML: a test case for each check."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from harmgauge.gates.decision import Decision
from harmgauge.text import printable
from harmgauge.wording import gate_findings

_TOTALS = ("tests", "failures", "errors")


def as_junit(decision: Decision) -> str:
    """An undecided check is an error, not a skip, so that no CI shows it as green."""
    if decision.grid:
        parts = [(gate_findings.alone(part), part.run.info.name) for part in decision.runs]
        suites = [
            *(_suite(part, f"harmgauge.{name}") for part, name in parts),
            _whole_grid(decision),
        ]
    else:
        suites = [_suite(decision, "harmgauge")]
    name = decision.name
    totals = {key: str(sum(int(suite.attrib[key]) for suite in suites)) for key in _TOTALS}
    root = Element("testsuites", {"name": _text(f"harmgauge gate: {name}"), **totals})
    root.extend(suites)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _suite(decision: Decision, package: str) -> Element:
    # These doubts hold the decision back, and no one check.
    held_by = {kind for check in decision.checks for kind in check.held_by}
    lacks = [doubt for doubt in decision.doubts if not doubt.allowed and doubt.kind not in held_by]
    statuses = [*(check.status for check in decision.checks), *["undecided"] * len(lacks)]
    suite = _opened(decision.name, statuses)
    for doubt in lacks:
        case = _case(suite, package, f"The check must be whole ({doubt.kind})")
        SubElement(case, "error", message=_text(doubt.reason), type=doubt.kind).text = _text(
            doubt.fix
        )
    for check in decision.checks:
        case = _case(suite, f"{package}.{check.suite}", gate_findings.demand(check))
        evidence = _text(gate_findings.evidence(check))
        if check.status == "passed":
            SubElement(case, "system-out").text = evidence
        else:
            tag = "failure" if check.status == "failed" else "error"
            SubElement(case, tag, message=evidence, type=check.kind).text = evidence
    lines = [gate_findings.conclusion(decision), *gate_findings.doubts(decision.doubts)]
    lines += gate_findings.all_notes(decision)
    SubElement(suite, "system-out").text = "\n".join(map(_text, lines))
    return suite


def _whole_grid(decision: Decision) -> Element:
    open_ends = [doubt.reason for doubt in decision.shared_doubts if not doubt.allowed]
    suite = _opened(decision.name, ["undecided" if open_ends else "passed"])
    case = _case(suite, "harmgauge", "Every attack must be checked")
    if evidence := _text(" ".join(open_ends)):
        SubElement(case, "error", message=evidence, type="grid").text = evidence
    SubElement(suite, "system-out").text = _text(gate_findings.conclusion(decision))
    return suite


def _opened(name: str, statuses: list[str]) -> Element:
    counts = (len(statuses), statuses.count("failed"), statuses.count("undecided"))
    totals = dict(zip(_TOTALS, map(str, counts), strict=True))
    return Element("testsuite", {"name": _text(f"harmgauge gate: {name}"), **totals}, skipped="0")


def _case(suite: Element, group: str, name: str) -> Element:
    return SubElement(suite, "testcase", classname=_text(group), name=_text(name), time="0")


def _text(text: str) -> str:
    return re.sub("[\ufffe\uffff]", "\ufffd", printable(text))  # XML cannot hold these two
