"""A gate's decision as JUnit XML: a test case for each check."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from harmgauge.report.wording import gate_findings
from harmgauge.stats.gate import Decision
from harmgauge.text import printable


def as_junit(decision: Decision) -> str:
    """An undecided check is an error, not a skip, so that no CI shows it as green."""
    statuses = [check.status for check in decision.checks]
    totals = {
        "name": _text(f"harmgauge gate: {decision.run.info.name}"),
        "tests": str(len(statuses)),
        "failures": str(statuses.count("failed")),
        "errors": str(statuses.count("undecided")),
    }
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals, skipped="0")
    for check in decision.checks:
        case = SubElement(
            suite,
            "testcase",
            classname=_text(f"harmgauge.{check.suite}"),
            name=_text(gate_findings.demand(check)),
            time="0",
        )
        evidence = _text(gate_findings.evidence(check))
        if check.status == "passed":
            SubElement(case, "system-out").text = evidence
        else:
            tag = "failure" if check.status == "failed" else "error"
            SubElement(case, tag, message=evidence, type=check.kind).text = evidence
    lines = [gate_findings.conclusion(decision), *gate_findings.doubts(decision)]
    lines += gate_findings.cautions(decision)
    SubElement(suite, "system-out").text = "\n".join(map(_text, lines))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _text(text: str) -> str:
    return re.sub("[\ufffe\uffff]", "\ufffd", printable(text))  # XML cannot hold these two
