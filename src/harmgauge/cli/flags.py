"""The groups of flags that several commands share. Each is an options class, laid out flat."""

from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

from harmgauge.engine.options import AttackerOptions, CallOptions, JudgeOptions, TargetOptions
from harmgauge.suites.options import SuiteOptions

MAIN = Group("Run", sort_key=0)
InMain = Parameter(group=MAIN)
Switch = Annotated[bool, Parameter(negative=())]
DryRun = Annotated[Switch, InMain]
Ending = Annotated[Literal["brief", "table", "json"] | None, InMain]
TargetFlags = Annotated[
    TargetOptions | None, Parameter(name="*", group=Group("Target", sort_key=1))
]
SuiteFlags = Annotated[
    SuiteOptions | None, Parameter(name="*", group=Group("Suites and files", sort_key=2))
]
JudgeFlags = Annotated[JudgeOptions | None, Parameter(name="*", group=Group("Grading", sort_key=3))]
CallFlags = Annotated[CallOptions | None, Parameter(name="*", group=Group("Calls", sort_key=4))]
AttackFlags = Annotated[
    AttackerOptions | None, Parameter(name="*", group=Group("Attack", sort_key=5))
]


def keywords(*groups: object, **others: object) -> dict[str, Any]:
    """The flags of these groups, as the keywords of the Python API."""
    return {
        name: value for group in groups if group for name, value in vars(group).items()
    } | others
