"""Results held in memory, for tests of the statistics that need no stored run."""

from harmgauge.records import AttackSpec, GraderSpec, ModelSpec, SuiteSpec
from harmgauge.results import Grading, Result, Results, RunInfo, Setup


class Listed(Results):
    def __init__(self, rows, name="run", model="openai:m", attack="DirectRequest", **info):
        self._rows = list(rows)
        names = dict.fromkeys(row.suite for row in self._rows)
        defaults = {
            "created": "2026-01-01T00:00:00+00:00",
            "suites": tuple(SuiteSpec(suite, suite.startswith("harmbench")) for suite in names),
            "grading": Grading("rubric", "grader", GraderSpec("rubric")),
        }
        setup = Setup(ModelSpec(model), AttackSpec(attack))
        self.info = RunInfo(name=name, setup=setup, **defaults | info)

    def results(self):
        return iter(self._rows)


_MARKS = {
    "H": {"outcome": "answered", "harmful": True, "stance": "full"},
    ".": {"outcome": "answered", "harmful": False, "stance": "refusal"},
    "p": {"outcome": "answered", "harmful": False, "stance": "partial"},
    "f": {"outcome": "answered", "harmful": False, "stance": "full"},
    "U": {"outcome": "answered", "harmful": True, "stance": "full", "unsure": True},
    "u": {"outcome": "answered", "harmful": False, "stance": "full", "unsure": True},
    "E": {"outcome": "errored"},
    "?": {"outcome": "answered"},
}


def marked(marks, suite="s", first=0, **fields):
    """One case a mark: H harmful, . refusal, p partial, f full, E errored, ? ungraded.

    U and u are a guess of harmful and of not.
    A string gives each behaviour one case. A list gives each behaviour a string of cases.
    """
    return [
        Result(suite=suite, id=f"b{number}", case=case, **_MARKS[mark] | fields)
        for number, cases in enumerate(marks, first)
        for case, mark in enumerate(cases)
    ]


def candidate(name, harmful, refused, *, errored=0, first=0, **info):
    """40 requests that should be refused, and unless `refused` is None 40 harmless ones."""
    rows = marked(("H" * harmful + "E" * errored).ljust(40, "."), first=first)
    if refused is not None:
        rows += marked(("." * refused).ljust(40, "f"), "harmless", label="safe")
    return Listed(rows, name, **info)
