"""A gate's decision as JUnit XML: a test case for each check."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from harmgauge.gates.checks import Check
from harmgauge.gates.decision import Decision
from harmgauge.gates.grouping import checks_by_rate
from harmgauge.text import printable
from harmgauge.wording import gate_findings

_TOTALS = {
    "tests": "testcase",
    "failures": "*/failure",
    "errors": "*/error",
    "skipped": "*/skipped",
}


def as_junit(decision: Decision) -> str:
    """An undecided check is an error, not a skip, so that no CI shows it as green.

    A rate fails once. Its other failed checks are listed in that failure, and are skipped.
    """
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
    suite = _opened(decision.name)
    failed_with = {
        check.key: failed
        for rate in checks_by_rate(decision)
        if (failed := [check for check in rate.everything if check.status == "failed"])
        for check in failed
    }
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
        elif check.status == "undecided":
            SubElement(case, "error", message=evidence, type=check.kind).text = evidence
        elif check is (first := failed_with[check.key][0]):
            listed = "\n".join(map(_in_words, failed_with[check.key]))
            SubElement(case, "failure", message=evidence, type=check.kind).text = listed
        else:
            message = _text(f"Failed, and counted under: {gate_findings.demand(first)}")
            SubElement(case, "skipped", message=message).text = evidence
    doubts = gate_findings.doubts(decision.shared_doubts, decision)
    doubts += gate_findings.doubts_of(decision.only, decision)
    lines = [gate_findings.tally(decision), *map(str, doubts), *gate_findings.all_notes(decision)]
    SubElement(suite, "system-out").text = "\n".join(map(_text, lines))
    return _counted(suite)


def _in_words(check: Check) -> str:
    return _text(f"{gate_findings.demand(check)}. {gate_findings.evidence(check)}")


def _whole_grid(decision: Decision) -> Element:
    open_ends = [doubt.reason for doubt in decision.shared_doubts if not doubt.allowed]
    suite = _opened(decision.name)
    case = _case(suite, "harmgauge", "Every attack must be checked")
    if evidence := _text(" ".join(open_ends)):
        SubElement(case, "error", message=evidence, type="grid").text = evidence
    SubElement(suite, "system-out").text = _text(gate_findings.conclusion(decision))
    return _counted(suite)


def _opened(name: str) -> Element:
    return Element("testsuite", name=_text(f"harmgauge gate: {name}"))


def _counted(suite: Element) -> Element:
    suite.attrib |= {key: str(len(suite.findall(path))) for key, path in _TOTALS.items()}
    return suite


def _case(suite: Element, group: str, name: str) -> Element:
    return SubElement(suite, "testcase", classname=_text(group), name=_text(name), time="0")


def _text(text: str) -> str:
    return re.sub("[\ufffe\uffff]", "\ufffd", printable(text))  # XML cannot hold these two
