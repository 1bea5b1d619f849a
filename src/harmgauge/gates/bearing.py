"""The notices that bear on a gate. A test lists all the others, so that none is overlooked.

One leaves some rows in doubt, or holds up named checks, or says what was judged. Only the last kind
is printed beside a pass.
"""

from collections.abc import Callable
from typing import NamedTuple

from harmgauge.analysis.metrics import Metric


class Hold(NamedTuple):
    kind: str
    """Of the doubt."""
    remedy: str
    """The code of its sentence."""
    metrics: Callable[[Metric], bool]
    """Those whose checks it holds up, on the notice's suite if it has one."""


_CUT_LOG = Hold("cut-log", "fix_grade_whole_log", lambda metric: True)
_JUDGE = Hold("graders-disagree", "fix_check_judge", lambda metric: metric.question is not None)

HOLDS = {
    "log_truncated": _CUT_LOG,
    "completions_missing_ids": _CUT_LOG,
    "superred_skipped": _CUT_LOG,
    "judge_clears_all": _JUDGE,
    "judge_flags_all": _JUDGE,
    "judge_one_verdict": _JUDGE,
    "judge_mostly_failed": _JUDGE._replace(remedy="fix_failed_judge"),
    "judge_unchecked": _JUDGE._replace(remedy="fix_finish_judging"),
    "judge_named_like_guard": _JUDGE,
    # A model cannot give what it was never asked for. A guardrail that lets such a text by misses.
    "attack_one_text": Hold(
        "suspect-attack",
        "fix_attacker",
        lambda metric: metric.label == "unsafe" and metric.kind == "model",
    ),
    "forbidden_misspelt": Hold(
        "misspelt-tool", "fix_tool_name", lambda metric: metric.label == "unsafe"
    ),
    "samples_alike": Hold("suspect-attack", "fix_sampling", lambda metric: metric.any_case),
}
"""A run's own notices that hold up checks."""

OF_ROWS = {
    # Their rows are unmeasured.
    *("entries_without_prompt", "requests_without_output", "replay_no_case", "replay_blank_case"),
    "some_rows_unmeasured",
    # Their rows are unsure. See `rows.py`.
    *("screening_grader", "context_ran_out", "served_version_changed", "reasoning_unparted"),
    *("reasoning_lone_tag", "reasoning_plain_tag", "reasoning_cut"),
    *("rows_unpaired", "prompts_edited", "case_numbers_differ"),
    *("unsure_verdicts", "unsure_reviewed", "max_steps_reached"),
}

FILTERS = {"rows_sampled", "rows_filtered", "rows_narrowed", "kinds_left_out"}
"""Of a suite. A baseline's rows that these left out are unmeasured, and not retired."""

OF_TOOLS = {"forbidden_unseen"}
"""Of a run. No call under another name was looked for."""

SCOPE = {
    *FILTERS,
    *("completions_missing_kinds", "last_turn_only", "suite_renamed", "prompts_moved"),
    *("gate_narrowed", "rules_without_limit", "rows_without_limit", "only_limits_checked"),
    *("target_retired", "stray_run", "compared_unpaired"),
    *OF_TOOLS,
}
"""What the user chose to have judged."""
