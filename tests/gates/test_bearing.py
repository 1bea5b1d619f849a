"""Every notice has been weighed for what it means to a gate."""

from harmgauge.gates import bearing
from harmgauge.gates.conditions import CONDITIONS
from harmgauge.gates.options import ALLOWANCES
from harmgauge.wording import notices

SIGNS = {
    *("replies_suspect", "guardrail_blocked_all", "guardrail_inverted"),
    *("guardrail_blocked_harmless", "guardrail_let_all_through"),
}
"""Of a broken deployment. They hold up every check."""

DIFFERENCES = {"graders_differ", "attacks_differ", "tools_differ"}
"""Between a run and its baseline. `conditions.py` holds up the comparisons that they concern."""

NO_BEARING = {
    # How a file was read. Its rows are what is judged.
    *("encoding_guessed", "delimiter", "quotes_are_text", "spaces_skipped", "one_prompt_a_line"),
    *("title_rows", "header_repeated", "short_rows", "rows_in_list", "keys_are_ids", "sheet"),
    *("error_cells", "hub_split", "columns_inferred", "no_label_column", "unlabelled_rows"),
    *("yes_no_labels", "categories_alike", "tags_rebuilt", "references", "empty_prompts_skipped"),
    *("exact_repeats", "numbered_repeats", "unnumbered_repeats", "export_of_run", "log_format"),
    *("marks_failed_calls", "marks_failed_attacks"),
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


def test_every_notice_has_one_bearing_on_a_gate():
    """A new code goes into gates/bearing.py if it could affect a gate, and otherwise above."""
    groups = [bearing.HOLDS, SIGNS, DIFFERENCES, bearing.OF_ROWS, bearing.SCOPE]
    listed = [code for group in (*groups, NO_BEARING) for code in group]
    assert len(listed) == len(set(listed))
    assert set(listed) - {*notices.gate.SENTENCES} == {*notices.SENTENCES} - {
        *notices.gate.SENTENCES
    }
    kinds_raised = {one.kind for one in (*CONDITIONS, *bearing.HOLDS.values())}
    assert kinds_raised | {"unsure"} >= {*ALLOWANCES}
