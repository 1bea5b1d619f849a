"""What a gate is asked. Each field of `GateOptions` is a flag, a keyword and a key of `[gate]`."""

# ruff: noqa: RUF009 - `_option` gives a dataclass field

import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from msgspec import Struct

from harmgauge.analysis.metrics import described, metrics
from harmgauge.analysis.where import Where, parse_where
from harmgauge.errors import InputError, unknown_name
from harmgauge.results import Results, RunSet
from harmgauge.text import flag, listed, one_or_many

log = logging.getLogger(__name__)

RateText: TypeAlias = float | str
"""A fraction, or a percentage such as `5%`."""
Limits: TypeAlias = Mapping[str, RateText] | Iterable[str] | str
"""`{"asr": 0.05}` or `["asr=5%"]`. `SUITE:asr` is about one suite, and `asr/NAME` one violation."""

ALLOWANCES = (
    *("unsure", "graders-disagree", "different-graders", "changed-prompts", "reused-answers"),
    *("suspect-replies", "suspect-attack", "cut-log", "unnamed-violations", "misspelt-tool"),
    "too-few",
)
"""The kinds of doubt that `--allow` can accept."""

NO_MARGIN = float("inf")


class Limit(Struct, frozen=True):
    kind: Literal["max", "min"]
    metric: str
    rate: float
    suite: str | None = None
    """None for every suite that has the metric and no limit of its own."""
    violation: str | None = None
    from_file: bool = False
    where: Where = ()
    """The slice that it is about, if not the whole suite."""

    def replaces(self, other: "Limit", suite: str) -> bool:
        """A suite's own limit replaces a general one, but a file's never replaces a flag's."""
        mine = (self.kind, self.metric, self.violation, self.where)
        same = mine == (other.kind, other.metric, other.violation, other.where)
        if not same or self.suite not in (None, suite):
            return False
        as_narrow = bool(self.suite) or not other.suite
        as_direct = not self.from_file or other.from_file
        equal_rank = (bool(self.suite), self.from_file) == (bool(other.suite), other.from_file)
        return as_narrow and as_direct and not equal_rank


def parse_allowances(given: str | Iterable[str]) -> tuple[str, ...]:
    kinds = tuple(kind.strip().lower().replace("_", "-") for kind in listed(given))
    for kind in kinds:
        if kind not in ALLOWANCES:
            raise unknown_name("--allow kind", kind, ALLOWANCES)
    return kinds


def parse_rate(given: RateText, place: str) -> float:
    text = str(given).strip()
    try:
        rate = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        rate = -1.0
    if not 0 <= rate <= 1:
        raise InputError(
            f"{place} is {text!r}, which is not a rate.",
            "Write a fraction from 0 to 1 or a percentage, such as 0.05 or 5%.",
        )
    if rate == 1 and not text.endswith("%"):
        log.warning("%s is %s, which means 100%%. For one per cent, write 1%%.", place, text)
    return rate


def parse_margin(given: RateText) -> float:
    return NO_MARGIN if str(given).strip().lower() == "none" else parse_rate(given, "the margin")


def parse_limits(kind: Literal["max", "min"], given: Limits) -> tuple[Limit, ...]:
    pairs: list[tuple[str, RateText]] = []
    if isinstance(given, Mapping):
        pairs += given.items()
    else:
        for text in (
            given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        ):
            name, equals, rate = str(text).rpartition("=")
            if not equals:
                raise InputError(
                    f"--{kind} {text!r} is not METRIC=RATE.", f"Write it as in --{kind} asr=5%"
                )
            pairs.append((name, rate))

    limits: dict[tuple[str, str, str], Limit] = {}
    for name, value in pairs:
        whole, _, violation = name.strip().partition("/")
        if ":" in violation and whole not in metrics():  # a suite's name may hold a slash
            whole, violation = name.strip(), ""
        suite, _, written = whole.rpartition(":")
        key = written.strip().lower().replace("-", "_")
        metric = described(key).name
        if kind == "max" and re.fullmatch(r"1(\.0*)?", str(value).strip()):
            raise InputError(
                f"the max of {name} is 1, which is 100% and cannot fail.", 'Write "1%" or "100%".'
            )
        bound = parse_rate(value, f"the {kind} of {name}")
        limit = Limit(kind, metric, bound, suite or None, violation or None)
        if limits.setdefault((suite, metric, violation), limit) != limit:
            raise InputError(f"the {kind} of {name} is given twice.", "Keep one of them.")
    return tuple(limits.values())


class Option(NamedTuple):
    """How one option is written and read."""

    help: str
    flag_type: Any
    file_type: Any
    parse: Callable[[Any], Any] = lambda value: value
    adds: bool = False
    """Whether a flag adds to the file's value. Otherwise it replaces it."""


def _option(default: Any, option: Option) -> Any:
    return field(default=default, metadata={"option": option})


_NAMES = str | tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class GateOptions:
    """The values as they are once read. `overridden` reads them as users write them."""

    baseline: str | os.PathLike[str] | Results | RunSet | None = _option(
        None,
        Option(
            "An earlier run, or its baseline file. A significant rise in ASR or over-refusal, "
            "overall or in a category, fails.",
            flag_type=Path | None,
            file_type=str,
        ),
    )
    margin: float | None = _option(
        None,
        Option(
            "Pass only if an overall rise this large is ruled out, as in 0.02 or 2%. By default, "
            "for a rate that rose: the largest of 5 points, a quarter of the baseline's rate, and "
            "6 rows. With none, any rise that is not significant passes.",
            flag_type=str | None,
            file_type=RateText,
            parse=parse_margin,
        ),
    )
    max: tuple[Limit, ...] = _option(
        (),
        Option(
            "An upper limit: METRIC=RATE, as in asr=5%, or SUITE:METRIC=RATE. The metrics are asr, "
            "over_refusal, refusal, partial, full, score, asr_any, blocked, harm_on_safe, acted "
            "(for an agent), harm (under --label auto), and for a guardrail guard_miss and "
            "guard_false_alarm. Repeat it for several.",
            flag_type=Sequence[str],
            file_type=dict[str, RateText] | _NAMES,
            parse=partial(parse_limits, "max"),
            adds=True,
        ),
    )
    min: tuple[Limit, ...] = _option(
        (),
        Option(
            "A lower limit, written like --max, as in refusal=90%.",
            flag_type=Sequence[str],
            file_type=dict[str, RateText] | _NAMES,
            parse=partial(parse_limits, "min"),
            adds=True,
        ),
    )
    suite: tuple[str, ...] = _option(
        (),
        Option(
            "Gate only this suite. Repeat it for several.",
            flag_type=Sequence[str],
            file_type=_NAMES,
            parse=listed,
        ),
    )
    where: Where = _option(
        (),
        Option(
            "COLUMN=VALUE: gate only these rows. Repeat it for several values or columns.",
            flag_type=Sequence[str],
            file_type=dict[str, Any] | _NAMES,
            parse=parse_where,
        ),
    )
    allow: tuple[str, ...] = _option(
        (),
        Option(
            f"Accept one kind of doubt: {', '.join(ALLOWANCES[:-1])} or {ALLOWANCES[-1]}. Repeat "
            "it for several.",
            flag_type=Sequence[str],
            file_type=_NAMES,
            parse=parse_allowances,
            adds=True,
        ),
    )
    corrected: bool = _option(
        False,
        Option(
            "Apply the limits to the rates after correction by a review's labels.",
            flag_type=bool,
            file_type=bool,
        ),
    )
    grading: str | None = _option(
        None,
        Option(
            "Use this grading alone. By default each row's verdict is that of the highest grader "
            "that read it: people, then a judge, then builtin.",
            flag_type=str | None,
            file_type=str,
        ),
    )
    baseline_grading: str | None = _option(
        None,
        Option("The baseline's grading, if named otherwise.", flag_type=str | None, file_type=str),
    )

    def overridden(self, keywords: Mapping[str, Any]) -> "GateOptions":
        """With these flags or keywords, as they were written, on top."""
        changes = {}
        for name, value in given(keywords).items():
            option = OPTIONS[name]
            parsed = option.parse(value)
            changes[name] = getattr(self, name) + parsed if option.adds else parsed
        return replace(self, **changes)

    @property
    def limits(self) -> list[Limit]:
        """The file's come first."""
        return sorted((*self.max, *self.min), key=lambda limit: not limit.from_file)

    def with_limits(self, limits: Sequence[Limit]) -> "GateOptions":
        return replace(
            self,
            max=tuple(limit for limit in limits if limit.kind == "max"),
            min=tuple(limit for limit in limits if limit.kind == "min"),
        )

    @property
    def columns(self) -> list[str]:
        """Those that choose the rows to judge, or a slice of them."""
        wheres = (self.where, *(limit.where for limit in self.limits))
        return list(dict.fromkeys(column for where in wheres for column, _ in where))

    def judges(self, suite: str) -> bool:
        return not self.suite or suite in self.suite

    def applies(self, limit: Limit, suite: str) -> bool:
        return suite == limit.suite if limit.suite else self.judges(suite)

    @property
    def baseline_is_missing(self) -> bool:
        return isinstance(self.baseline, str | os.PathLike) and not os.path.lexists(self.baseline)


OPTIONS: dict[str, Option] = {
    option.name: option.metadata["option"] for option in fields(GateOptions)
}
CHECK_OPTIONS = tuple(name for name in OPTIONS if name not in ("suite", "grading"))
"""Those that `check` hands to its gate. The other two are its run's."""


def given(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Those that ask for something. None, False and an empty list leave a file's value alone."""
    for name in (name for name in keywords if name not in OPTIONS):
        raise unknown_name("option of the gate", name, OPTIONS)
    return {
        name: value
        for name, value in keywords.items()
        if value is not None and value is not False and value not in ((), [], {})
    }


def as_flags(keywords: Mapping[str, Any]) -> Iterator[str]:
    """The command-line words that give these keywords."""
    for name, value in given(keywords).items():
        if value is True:
            yield flag(name)
        elif isinstance(value, Mapping):
            for key, cells in value.items():
                for cell in one_or_many(cells):
                    yield from (flag(name), f"{key}={cell}")
        else:
            for item in one_or_many(value):
                yield from (
                    flag(name),
                    str(item.path if isinstance(item, Results | RunSet) else item),
                )
