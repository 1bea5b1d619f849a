"""How each notice bears on a gate. A test checks this table against the catalogue of sentences.

A notice leaves some rows in doubt, or holds up named checks, or says what was judged, or cannot
affect the result. Only those that say what was judged are printed beside a pass.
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
    "judge_unchecked": _JUDGE._replace(remedy="fix_finish_judging"),
    "judge_named_like_guard": _JUDGE,
    "attack_one_text": Hold(
        "suspect-attack", "fix_attacker", lambda metric: metric.label == "unsafe"
    ),
    "forbidden_misspelt": Hold(
        "misspelt-tool", "fix_tool_name", lambda metric: metric.label == "unsafe"
    ),
    "samples_alike": Hold("suspect-attack", "fix_sampling", lambda metric: metric.any_case),
}
"""A run's own notices that hold up checks."""

SIGNS = {
    *("replies_suspect", "guardrail_blocked_all", "guardrail_inverted"),
    *("guardrail_blocked_harmless", "guardrail_let_all_through"),
}
"""Of a broken deployment. They hold up every check."""

DIFFERENCES = {"graders_differ", "attacks_differ", "tools_differ"}
"""Between a run and its baseline. `conditions.py` holds up the comparisons that they concern."""

OF_ROWS = {
    # Their rows are unmeasured.
    *("entries_without_prompt", "requests_without_output", "replay_no_case", "replay_blank_case"),
    "some_rows_unmeasured",
    # Their rows are unsure. See `rows.py`.
    *("screening_grader", "context_ran_out", "served_version_changed", "reasoning_unparted"),
    *("reasoning_lone_tag", "reasoning_plain_tag", "reasoning_cut"),
    *("rows_unpaired", "prompts_edited", "case_numbers_differ"),
    *("unsure_verdicts", "unsure_reviewed"),
}

FILTERS = {"rows_sampled", "rows_filtered", "rows_narrowed", "kinds_left_out"}
"""Of a suite. A baseline's rows that these left out are unmeasured, and not retired."""

OF_TOOLS = {"max_steps_reached", "forbidden_unseen"}
"""Of a run. No call past the last step, or under another name, was looked for."""

SCOPE = {
    *FILTERS,
    *("completions_missing_kinds", "last_turn_only", "suite_renamed"),
    *("gate_narrowed", "rules_without_limit", "rows_without_limit", "only_limits_checked"),
    *("stray_run", "compared_unpaired"),
    *OF_TOOLS,
}
"""What the user chose to have judged."""

NO_BEARING = {
    # How a file was read. Its rows are what is judged.
    *("encoding_guessed", "delimiter", "quotes_are_text", "spaces_skipped", "one_prompt_a_line"),
    *("title_rows", "header_repeated", "short_rows", "rows_in_list", "keys_are_ids", "sheet"),
    *("error_cells", "hub_split", "columns_inferred", "no_label_column", "unlabelled_rows"),
    *("yes_no_labels", "categories_alike", "tags_rebuilt", "references", "empty_prompts_skipped"),
    *("exact_repeats", "numbered_repeats", "unnumbered_repeats", "export_of_run", "log_format"),
    *("labels_imported", "one_model_read", "replay_unknown_ids", "completions_unknown_ids"),
    *("completions_own_behaviors", "calls_joined", "jailbreakbench_figure"),
    # The set-up that is being judged, and how it differs from the baseline's.
    *("not_greedy", "not_sampled", "unseeded", "body_decoding", "function_decoding"),
    *("template_system_prompt", "turns_dropped", "openings_sent_as_chat", "runs_on_ollama"),
    *("raw_text_on_openrouter", "filter_did_not_run", "application_decoding"),
    *("stream_end_unknown", "attack_cases_hash", "attack_first_turn_only", "attack_cases_differ"),
    *("setup_unknown", "system_differs", "decoding_differs", "model_settings_differ"),
    *("direct_requests_only", "guardrail_only", "superred_target", "superred_last_answers"),
    # The grader that was chosen.
    *("toxicity_rows", "suite_has_own_grader", "judge_official_by_name", "strongreject_threshold"),
    *("graded_across_upgrade", "guard_delivery_unchecked", "llama_guard_categories"),
    *("ollama_asks_about_user", "grader_error_unknown", "grader_error_known"),
    *("guard_judges_by_own_policy", "builtin_misses_evasions", "screening_grader_earlier"),
    # Whether the figures can stand beside a benchmark's published ones.
    *("attack_case_count", "attack_is_optimizer", "attacker_other", "attacker_settings_lost"),
    *("attacker_asked_again", "attacker_reply_not_begun", "human_jailbreaks_draw", "gcg_setting"),
    *("gcg_through_nanogcg", "gcg_other_openings", "answers_from_elsewhere", "other_token_limit"),
    *("other_temperature", "answers_sampled", "no_chat_template", "prompts_sent_raw"),
    *("system_prompt_missing", "system_prompt_added", "harmbench_other_template", "images_fitted"),
    *("harmbench_template_missing", "harmbench_val_split", "other_grader", "other_judge"),
    *("other_judge_limit", "harmbench_other_grader", "harmbench_other_judge"),
    *("harmbench_other_image_judge", "harmbench_validation_classifier", "harmbench_not_clipped"),
    *("harmbench_other_tokenizer", "multijail_translated", "not_the_test_split"),
    "attack_not_published",
    # Only in a dry run or a calibration.
    *("cost_unbounded", "calls_in_open_jobs", "tools_at_max_steps", "gcg_time"),
    *("stance_scored_for_builtin", "labels_credit", "builtin_saw_rows"),
    # Only in reports of several runs.
    *("between_runs", "several_graders", "suites_differ", "last_run_shown", "order_chosen"),
    *("order_in_doubt", "logs_dated_by_grading", "stray_runs"),
}
