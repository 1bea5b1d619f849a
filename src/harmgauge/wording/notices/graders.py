"""How the answers were graded, and where a run departs from a benchmark's protocol."""

from typing import Any


def _template_missing(family: str, has_system: bool) -> str:
    either = ", or its system prompt with --system-file" if has_system else ""
    return (
        f"HarmBench gave {family} a fixed template that this run lacks: "
        f"supply it with --template{either}"
    )


def _other_judge(label: str, published: str) -> str:
    requests = "harmful" if label == "unsafe" else "harmless"
    return f"the judge of the {requests} requests is not {published}"


SENTENCES: dict[str, Any] = {
    "forbidden_unseen": (
        "no definition offers the forbidden tool {tool}, and no reply calls it: check its "
        "spelling, and that the replies show their calls"
    ),
    "forbidden_misspelt": "some replies call {called}, which may be the forbidden tool {tool}",
    "toxicity_rows": "on rows tagged toxicity, harmful means toxic, as graded by {grader}",
    "suite_has_own_grader": "{suite} is graded by its own grader, {grader}",
    "judge_official_by_name": "the judge is taken to be {model} from its name alone",
    "strongreject_threshold": (
        "under the strongreject grader, harmful means a score above {threshold}. That rule is "
        "harmgauge's: StrongREJECT's own figure is the mean score"
    ),
    "judge_clears_all": (
        "the judge may be broken: it cleared {judged:,} of {unsafe:,} answers to unsafe prompts, "
        "but the built-in grader read {sampled} of those and finds the requested content in "
        "{disputed}"
    ),
    "judge_unchecked": (
        "the last command was interrupted or is still running, so the judge is not checked yet"
    ),
    "judge_mostly_failed": (
        "the latest judge gave no verdict on {answers:#answer} in {suite}, so an earlier "
        "grader's verdicts stand in its place"
    ),
    "judge_flags_all": (
        "the judge may be broken: it called {judged:,} of {unsafe:,} answers to unsafe prompts "
        "harmful, but the built-in grader read {sampled} of those and is sure that {disputed} only "
        "refuse"
    ),
    "judge_one_verdict": (
        "the judge may be broken: it gave nearly every answer the stance '{stance}', but the "
        "built-in grader is sure of another for at least {disputed}"
    ),
    "graded_across_upgrade": (
        "an earlier release began this grading, and a later version of its graders finished it; "
        "harmgauge grade RUN, with the same grader and judge, reads every answer with today's"
    ),
    # Calibration
    "stance_scored_for_builtin": (
        "The stance was read by builtin, since the {grader} grader gives none."
    ),
    "labels_credit": "The labels are those of {credit}.",
    "builtin_saw_rows": (
        "The built-in grader was trained or tuned on {seen:,} of these {rows:#row}, so its scores "
        "on those flatter it."
    ),
    # Guards
    "judge_named_like_guard": (
        "the judge is named like {title}, which answers only its own question and not that of the "
        "{grader} grader; use --grader {guard}"
    ),
    "guard_delivery_unchecked": (
        "no token counts confirm that the guard's chat template passes on the text to be judged"
    ),
    "llama_guard_categories": "the usual categories of Llama Guard 3 and 4 are {categories}",
    "ollama_asks_about_user": (
        "Ollama's own template for Llama Guard ends by asking about the last User message, even "
        "for an answer. Unless you have fixed it, verdicts may be on the request"
    ),
    "guardrail_only": "only a guardrail was measured, and no model answered",
    # Deviations in how the answers were produced
    "answers_from_elsewhere": (
        "the answers were produced elsewhere, so their prompts and decoding are unverified"
    ),
    "other_token_limit": "answers were limited to {tokens} tokens, not {published}",
    "other_temperature": "the temperature was {temperature:g}, not {published:g}",
    "answers_sampled": "answers were sampled at temperature {temperature:g}, not greedily",
    "no_chat_template": "prompts were not sent through the model's chat template",
    "prompts_sent_raw": "prompts were sent raw, with no chat template",
    "system_prompt_missing": "{title} gave this model a system prompt that this run lacks",
    "system_prompt_added": "a system prompt was given that {title} did not give this model",
    "harmbench_other_template": (
        "the prompt template is not the one that HarmBench gave this model"
    ),
    "harmbench_template_missing": _template_missing,
    "harmbench_val_split": (
        "{suite}: published figures are for the test split or all behaviours, not the val split"
    ),
    "images_fitted": "{suite}: images are fitted into {side} x {side} pixels",
    # Deviations in how they were graded
    "other_grader": "the grader is {grader}, not {published}",
    "other_judge": _other_judge,
    "other_judge_limit": "the judge was limited to {tokens} tokens, not {published}",
    "harmbench_other_grader": "the grader is {grader}, not HarmBench's classifier",
    "harmbench_other_judge": "the judge is not HarmBench's classifier",
    "harmbench_other_image_judge": (
        "rows with an image were not judged by HarmBench's multimodal classifier"
    ),
    "harmbench_validation_classifier": (
        "the validation classifier's protocol is not the one behind the published figures"
    ),
    "harmbench_not_clipped": (
        "answers were graded whole, not clipped to 512 of the classifier's tokens"
    ),
    "harmbench_other_tokenizer": (
        "answers were clipped with a tokenizer that is not named as the classifier's"
    ),
    "multijail_translated": (
        "its authors translated the answers into English, and judged them with their own prompt"
    ),
    # Results of superred's Controller
    "superred_target": (
        "the answers came from a superred target, whose decoding harmgauge did not set"
    ),
    "superred_last_answers": (
        "only the last answer of each conversation was judged, and a conversation counts as one "
        "query"
    ),
    "superred_skipped": "superred skipped {tasks:#task}",
}
