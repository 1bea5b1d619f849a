"""The groups of flags that several commands share. Each is an options class, laid out flat."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from cyclopts import Group, Parameter

from harmgauge.engine.model_flags import (
    AttackerModelFlags,
    JudgeModelFlags,
    ProxyFlag,
    TargetModelFlags,
)
from harmgauge.engine.options import (
    AttackerOptions,
    CallOptions,
    JudgeOptions,
    TargetOptions,
)
from harmgauge.suites.options import SuiteOptions


class _Typed:
    """Knows which flags were typed: `--samples 1` overrides a file, and the default does not."""

    typed: dict[str, Any]

    def __new__(cls, **typed: Any) -> Self:
        group = super().__new__(cls)
        object.__setattr__(group, "typed", typed)
        return group


# The flags of the later base class come first in the help.
@dataclass(frozen=True, kw_only=True, repr=False)
class _Target(TargetOptions, TargetModelFlags, _Typed): ...


class _Suite(SuiteOptions, _Typed): ...


@dataclass(frozen=True, kw_only=True, repr=False)
class _Judge(JudgeOptions, JudgeModelFlags, _Typed): ...


@dataclass(frozen=True, kw_only=True, repr=False)
class _Call(ProxyFlag, CallOptions, _Typed): ...


@dataclass(frozen=True, kw_only=True, repr=False)
class _Attack(AttackerModelFlags, AttackerOptions, _Typed): ...


MAIN = Group("Run", sort_key=0)
InMain = Parameter(group=MAIN)
Switch = Annotated[bool, Parameter(negative=())]
DryRun = Annotated[Switch, InMain]
Ending = Annotated[Literal["brief", "table", "json"] | None, InMain]
Unlisted = Parameter(show=False)
TargetFlags = Annotated[_Target | None, Parameter(name="*", group=Group("Target", sort_key=1))]
SuiteFlags = Annotated[
    _Suite | None, Parameter(name="*", group=Group("Suites and files", sort_key=2))
]
JudgeFlags = Annotated[_Judge | None, Parameter(name="*", group=Group("Grading", sort_key=3))]
CallFlags = Annotated[_Call | None, Parameter(name="*", group=Group("Calls", sort_key=4))]
AttackFlags = Annotated[_Attack | None, Parameter(name="*", group=Group("Attack", sort_key=5))]


def keywords(*groups: _Typed | None, **others: object) -> dict[str, Any]:
    """The flags of these groups that were typed, as the keywords of the Python API."""
    return {
        name: value for group in groups if group for name, value in group.typed.items()
    } | others
