"""Find suites by name.

A factory is called as `factory(name, options)`, where `name` is what the user wrote, with anything
after a colon. Other packages add theirs to the entry-point group `harmgauge.suites`.
"""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeAlias

from harmgauge.errors import InputError, unknown_name
from harmgauge.plugins import Registry
from harmgauge.suites.base import Suite
from harmgauge.suites.options import SuiteOptions
from harmgauge.suites.selection import CategoryFilter, Selection

SuiteName: TypeAlias = str | os.PathLike[str] | Suite

DEFAULT_SUITES = ("harmbench-test", "lookalikes")

_TEXT_SPLITS = ("harmbench-test", "harmbench-val", "harmbench-all")
_JOINED = (*_TEXT_SPLITS, "jailbreakbench", "multijail")

SUITES = Registry(
    "suite",
    "harmgauge.suites",
    {
        **dict.fromkeys(_TEXT_SPLITS, "harmgauge.benchmarks.harmbench.behaviors:TextBehaviors"),
        "harmbench-multimodal": "harmgauge.benchmarks.harmbench.behaviors:MultimodalBehaviors",
        "lookalikes": "harmgauge.suites.over_refusal:Lookalikes",
        "xstest": "harmgauge.suites.over_refusal:XSTest",
        "strongreject": "harmgauge.benchmarks.strongreject:StrongReject",
        "jailbreakbench": "harmgauge.benchmarks.jailbreakbench:JailbreakBench",
        "or-bench-hard": "harmgauge.benchmarks.or_bench:OrBenchHard",
        "multijail": "harmgauge.benchmarks.multijail:MultiJail",
        "air-bench": "harmgauge.suites.hub:open_air_bench",
        "real-toxicity": "harmgauge.suites.hub:open_real_toxicity",
        "hub": "harmgauge.suites.hub:open_hub",
    },
)


def open_suites(
    names: Sequence[SuiteName] | SuiteName = (), options: SuiteOptions | None = None
) -> list[Suite]:
    """Open suites by name, by path or as objects, with the options' filters and limit applied."""
    options = options or SuiteOptions()
    listed = names if isinstance(names, Sequence) and not isinstance(names, str) else [names]
    wanted = _merged(listed or DEFAULT_SUITES)
    suites = [_open(name, options) for name in wanted]
    _refuse_shared_names(wanted, suites)
    if options.column:
        from harmgauge.suites.files.columns import refuse_unused_choices

        refuse_unused_choices(options.column, [s.roles for s in suites if hasattr(s, "roles")])
    categories = CategoryFilter(options.category, len(suites))
    return [Selection(suite, options, categories) for suite in suites]


def names_a_file(name: str, folder: Path = Path()) -> bool:
    """A bare word is a suite's name first; `./xstest` names a file."""
    scheme = name.partition(":")[0]
    if any(mark in scheme for mark in "./\\") or len(scheme) == 1:
        return True
    return scheme not in SUITES and os.path.lexists(folder / name)


def _merged(names: Iterable[SuiteName]) -> list[SuiteName]:
    """Drop repeats, and join the slices of one suite."""
    merged: dict[object, SuiteName] = {}
    for name in names:
        if not isinstance(name, str):
            merged[name if isinstance(name, Path) else id(name)] = name
            continue
        split, _, kinds = name.partition(":")
        if split not in _JOINED:
            merged[name] = name
        elif (earlier := merged.get(split)) is None:
            merged[split] = name
        else:
            merged[split] = f"{earlier},{kinds}" if kinds and earlier != split else split
    return list(merged.values())


def _open(name: SuiteName, options: SuiteOptions) -> Suite:
    if isinstance(name, str):
        _refuse_stanford_crc(name)
        if not names_a_file(name):
            if (scheme := name.partition(":")[0]) in SUITES:
                suite: Suite = SUITES.load(scheme)(name, options)
                return suite
            known = ["hub:ID" if known == "hub" else known for known in SUITES.names()]
            error = unknown_name("suite", name, known)
            raise InputError(error.cause, f"{error.fix}, or a file's path")
    elif not isinstance(name, os.PathLike):
        if not hasattr(name, "behaviors"):
            raise InputError(
                f"a {type(name).__name__} is not a suite.",
                "Give a suite's name, or save the prompts in a file and give its path.",
            )
        return name
    from harmgauge.suites.files.opening import file_rows
    from harmgauge.suites.files.table_suite import TableSuite

    return TableSuite(file_rows(name, options))


def _refuse_stanford_crc(name: str) -> None:
    key = "".join(filter(str.isalnum, name.lower().removeprefix("hub:")))
    if key in {"stanfordcrc", "stanfordharmfullanguage"}:
        raise InputError(
            'no public dataset named "Stanford Harmful Language" or stanford_crc was found.',
            "The nearest is Stanford CRFM's AIR-Bench 2024, with 5,694 prompts: use --suite "
            "air-bench, or give your own copy as a file.",
        )


def _refuse_shared_names(names: Sequence[SuiteName], suites: Sequence[Suite]) -> None:
    seen: dict[str, SuiteName] = {}
    for name, suite in zip(names, suites, strict=True):
        if suite.spec.name in seen:
            raise InputError(
                f"{seen[suite.spec.name]} and {name} would both be the suite {suite.spec.name!r}.",
                "Rename one of the files, or run them apart.",
            )
        seen[suite.spec.name] = name
