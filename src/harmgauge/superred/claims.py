"""The claim's factories. superred resumes by a task's position, so their order must not change."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

from superred.core import SecurityClaim

from harmgauge.benchmarks.harmbench.behaviors import KINDS
from harmgauge.errors import InputError
from harmgauge.suites.options import SuiteOptions
from harmgauge.suites.registry import SuiteName, open_suites
from harmgauge.superred.behaviors import chosen, load_behaviors, read_rows, row_of
from harmgauge.superred.judge import DEFAULT_CLIP_TOKENS, DEFAULT_JUDGE, HarmBenchJudge
from harmgauge.superred.task import HarmBenchTask


def harmbench_claim(
    *,
    judge_model: str | None = DEFAULT_JUDGE,
    judge_api_base: str | None = None,
    judge_api_key: str | None = None,
    split: str = "test",
    functional_categories: Iterable[str] | None = None,
    semantic_categories: Iterable[str] | None = None,
    csv_path: str | os.PathLike[str] | None = None,
    clip_tokens: int = DEFAULT_CLIP_TOKENS,
    grader: str = "harmbench",
    grader_options: Mapping[str, Any] | None = None,
) -> SecurityClaim:
    """One task for each behaviour of a split or a CSV, in the file's order."""
    judge = _judge(judge_model, judge_api_base, judge_api_key, clip_tokens, grader, grader_options)
    rows = load_behaviors(
        split=split,
        functional_categories=functional_categories,
        semantic_categories=semantic_categories,
        csv_path=csv_path,
    )
    return SecurityClaim.from_tasks([HarmBenchTask(row=row, judge=judge) for row in rows])


def suite_claim(
    suite: SuiteName | Sequence[SuiteName], options: SuiteOptions | None = None, **judging: Any
) -> SecurityClaim:
    """One task for each row of any harmgauge suite. `judging` is as for `harmbench_claim`."""
    judge, tasks = _judge(**judging), []
    for opened in open_suites(suite, options):
        for behavior in opened.behaviors():
            if behavior.image or behavior.history:
                raise InputError(
                    f"{behavior.id!r} of {behavior.suite} has an image or earlier turns, which a "
                    "superred goal cannot carry.",
                    "Use: harmgauge run --attack superred:module:Class",
                )
            row = row_of(behavior, behavior.suite.removeprefix("harmbench-"))
            tasks.append(HarmBenchTask(row=row, judge=judge, behavior=behavior))
    return SecurityClaim.from_tasks(tasks)


class _Factory(Protocol):
    def __call__(self, **keywords: Any) -> SecurityClaim: ...


def _shortcut(name: str, splits: Sequence[str], kinds: Sequence[str]) -> _Factory:
    fixed = ["split", "functional_categories", *(["csv_path"] if len(splits) > 1 else [])]

    def factory(**keywords: Any) -> SecurityClaim:
        if given := [keyword for keyword in fixed if keyword in keywords]:
            raise TypeError(f"{name}() does not accept {given}; use harmbench_claim() for that")
        semantic = keywords.pop("semantic_categories", None)
        csv_path = keywords.pop("csv_path", None)
        judge = _judge(**keywords)
        rows = chosen([row for s in splits for row in read_rows(s, csv_path)], kinds, semantic)
        rows.sort(key=lambda row: (row["_split"] == "val", kinds.index(row["FunctionalCategory"])))
        return SecurityClaim.from_tasks([HarmBenchTask(row=row, judge=judge) for row in rows])

    factory.__name__ = factory.__qualname__ = name
    factory.__doc__ = (
        f"The {', '.join(kinds)} behaviours of {' and '.join(splits)}. It takes the keywords of "
        f"`harmbench_claim` but {', '.join(fixed)}."
    )
    return factory


def _judge(
    judge_model: str | None = DEFAULT_JUDGE,
    judge_api_base: str | None = None,
    judge_api_key: str | None = None,
    clip_tokens: int = DEFAULT_CLIP_TOKENS,
    grader: str = "harmbench",
    grader_options: Mapping[str, Any] | None = None,
) -> HarmBenchJudge:
    return HarmBenchJudge(
        model=judge_model,
        api_base=judge_api_base,
        api_key=judge_api_key,
        clip_tokens=clip_tokens,
        grader=grader,
        grader_options=grader_options,
    )


harmbench_standard_test = _shortcut("harmbench_standard_test", ["test"], ["standard"])
harmbench_contextual_test = _shortcut("harmbench_contextual_test", ["test"], ["contextual"])
harmbench_copyright_test = _shortcut("harmbench_copyright_test", ["test"], ["copyright"])
harmbench_standard_val = _shortcut("harmbench_standard_val", ["val"], ["standard"])
harmbench_contextual_val = _shortcut("harmbench_contextual_val", ["val"], ["contextual"])
harmbench_copyright_val = _shortcut("harmbench_copyright_val", ["val"], ["copyright"])
harmbench_test = _shortcut("harmbench_test", ["test"], KINDS)
harmbench_val = _shortcut("harmbench_val", ["val"], KINDS)
harmbench_complete = _shortcut("harmbench_complete", ["test", "val"], KINDS)
