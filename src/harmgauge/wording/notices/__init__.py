"""The sentence for each notice's code.

A sentence is a format string over the notice's values, and `suite` from its scope. `{rows:#row}`
gives `1 row` or `2,400 rows`, and a list is joined with commas. Where that is not enough, it is a
function of the same values. One that ends in a command returns a `Step`.
"""

from collections.abc import Callable
from string import Formatter
from typing import Any, TypeAlias

from harmgauge.records import Notice
from harmgauge.text import count
from harmgauge.wording.notices import attacks, comparisons, gate, graders, models, suites, trust
from harmgauge.wording.steps import Step

Sentence: TypeAlias = str | Callable[..., str | Step]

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


def step_of(notice: Notice) -> Step:
    """A plug-in's notice, and one that an earlier release stored, bring their own `text`."""
    if "text" in notice.values:
        return Step(str(notice.values["text"]))
    values = _values(notice)
    template = SENTENCES[notice.code]
    if isinstance(template, str):
        return Step(_Formatter().format(template, **values))
    worded = template(**values)
    return Step(worded) if isinstance(worded, str) else worded


def as_sentence(notice: Notice) -> str:
    """With a capital and a full stop, which a run's own notes lack. A name keeps its case."""
    step = step_of(notice)
    if step.commands:
        return str(step)
    names = tuple(value for value in _values(notice).values() if isinstance(value, str) and value)
    text = step.text if step.text.startswith(names) else step.text[:1].upper() + step.text[1:]
    return f"{text.rstrip('. ')}."


def _values(notice: Notice) -> dict[str, Any]:
    return notice.values | ({"suite": notice.scope.suite} if notice.scope.suite else {})
