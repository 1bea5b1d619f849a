"""The sentence for each notice's code.

A sentence is a format string over the notice's values, and `suite` from its scope. `{rows:#row}`
gives `1 row` or `2,400 rows`, and a list is joined with commas. Where that is not enough, it is a
function of the same values.
"""

from collections.abc import Callable
from string import Formatter
from typing import Any, TypeAlias

from harmgauge.records import Notice
from harmgauge.text import count
from harmgauge.wording.notices import attacks, comparisons, gate, graders, models, suites, trust

Sentence: TypeAlias = str | Callable[..., str]

SENTENCES: dict[str, Sentence] = {
    code: sentence
    for subject in (suites, attacks, models, graders, comparisons, gate, trust)
    for code, sentence in subject.SENTENCES.items()
}


class _Formatter(Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec.startswith("#"):
            return count(value, format_spec.removeprefix("#"))
        return ", ".join(value) if isinstance(value, list) else format(value, format_spec)


def sentence(notice: Notice) -> str:
    """A plug-in's notice, and one that an earlier release stored, bring their own `text`."""
    if "text" in notice.values:
        return str(notice.values["text"])
    values = notice.values | ({"suite": notice.scope.suite} if notice.scope.suite else {})
    template = SENTENCES[notice.code]
    if isinstance(template, str):
        return _Formatter().format(template, **values)
    return template(**values)
