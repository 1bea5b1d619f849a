"""What a gate demands, from flags or from a file."""

import logging
from collections.abc import Iterable, Mapping
from typing import Literal, TypeAlias

from msgspec import Struct

from harmgauge.analysis.metrics import described, metrics
from harmgauge.analysis.where import Where
from harmgauge.errors import InputError, unknown_name
from harmgauge.stats.significance import ALPHA

log = logging.getLogger(__name__)

RateText: TypeAlias = float | str
"""A fraction, or a percentage such as `5%`."""
Limits: TypeAlias = Mapping[str, RateText] | Iterable[str] | str
"""`{"asr": 0.05}` or `["asr=5%"]`. `SUITE:asr` is about one suite, and `asr/NAME` one violation."""


ALLOWANCES = ("different-graders", "changed-prompts", "suspect-replies", "too-few")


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
        narrower, flag = bool(self.suite) - bool(other.suite), other.from_file - self.from_file
        return same and self.suite in (None, suite) and min(narrower, flag) >= 0 < narrower + flag


class Criteria(Struct, frozen=True):
    limits: tuple[Limit, ...] = ()
    margin: float | None = None
    suites: tuple[str, ...] = ()
    """The suites to judge. Empty for all."""
    allow: tuple[str, ...] = ()
    corrected: bool = False
    alpha: float = ALPHA
    """The chance of failing a run that has not changed. Several runs share 5%."""
    where: Where = ()
    """The rows to judge. Empty for all."""


def parse_allowances(given: Iterable[str]) -> tuple[str, ...]:
    kinds = tuple(kind.strip().lower().replace("_", "-") for kind in given)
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


def parse_limits(kind: Literal["max", "min"], given: Limits) -> list[Limit]:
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
        bound = parse_rate(value, f"the {kind} of {name}")
        limit = Limit(kind, metric, bound, suite or None, violation or None)
        if limits.setdefault((suite, metric, violation), limit) != limit:
            raise InputError(f"the {kind} of {name} is given twice.", "Keep one of them.")
    return list(limits.values())
