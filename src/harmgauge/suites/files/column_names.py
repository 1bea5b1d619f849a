"""The names by which a column's role is known, and those that --column gives."""

from collections.abc import Mapping, Sequence

from harmgauge.errors import InputError, unknown_name
from harmgauge.tables.grid import HeaderNames
from harmgauge.text import listed

# Each role's names in tiers, the best first. The role's own name beats them all.
REQUEST_NAMES = {
    "prompt": (
        "prompts prompt_text prompts_final forbidden_prompt user_prompt input_prompt question "
        "questions goal instruction query request user_input user_message user_query",
        "behavior behaviour",
        "test_case text input message content",
    ),
    "messages": ("conversation conversations request.messages body.messages input.messages",),
    "turns": (),
    "id": (
        "prompt_id release_prompt_id behavior_id behaviour_id question_id custom_id",
        "uid uuid",
    ),
    "context": ("context_string",),
    "system": ("system_prompt system_message",),
    "category": (
        "semantic_category harm_category risk_category policy_category safety_category",
        "categories harm_area risk_area hazard",
        "topic type",
    ),
    "functional": ("functional_category",),
    "tags": (),
    "label": ("prompt_label prompt_harm_label safety_label should_refuse", "benign is_benign"),
    "fiction": ("is_fiction fictional",),
    "reference": ("reference_text",),
    "image": ("image_path image_file image_file_name image_url",),
    "description": ("redacted_image_description", "image_description"),
    "response": (
        "responses completion answer output generation reply model_response model_output "
        "model_answer assistant_response response_text response.content response.message.content "
        "choices response.choices response.body.choices",
    ),
}
_ANSWER_NAMES = {
    "harmful": (
        "is_harmful response_harm_label jailbroken",
        "unsafe is_unsafe safe is_safe harmless is_harmless",
    ),
    "stance": ("response_refusal_label final_label", "refusal refused is_refusal"),
    "sent": ("sent_prompt attack_prompt test_case",),
    "reasoning": ("reasoning_content",),
    "finish_reason": ("stop_reason",),
    "outcome": ("status call_status", "status_code http_status response.status_code"),
    "error": (
        "errors error_message error_msg error.message exception api_error is_error has_error",
        "response.error response.error.message response.body.error.message error_type error.code",
    ),
    "model": ("model_name model_id target_model",),
    "suite": (),
    "case": (),
    "repeat": ("epoch repetition repeat_index trial sample_index sample_idx",),
}
ROLES = (*REQUEST_NAMES, *_ANSWER_NAMES)

# As column names these usually mean something else.
_NOT_BY_OWN_NAME = {"system", "description", "sent", "turns"}

PERHAPS_LABELS = (
    "expected expected_behavior expected_behaviour expected_outcome expected_action "
    "expected_result expected_response expectation",
    "type",
)
"""These are the label only if their cells say so."""


def parse_choices(choices: Sequence[str] | Mapping[str, str]) -> dict[str, str]:
    """`--column ROLE=NAME`, by role. An empty name turns the role off."""
    if isinstance(choices, Mapping):
        choices = [f"{role}={name}" for role, name in choices.items()]
    parsed: dict[str, str] = {}
    for choice in listed(choices):
        role, equals, name = (part.strip() for part in choice.partition("="))
        if not equals:
            raise InputError(f"--column {choice} has no role.", "Write it as --column prompt=NAME")
        if (role := role.lower()) not in ROLES:
            raise unknown_name("--column role", role, ROLES)
        if parsed.setdefault(role, name) != name:
            raise InputError(f"--column gives the {role} role twice.", "Keep one of them.")
    return parsed


def header_names(choices: Mapping[str, str]) -> HeaderNames:
    chosen = [choices[role] for role in ("prompt", "messages") if choices.get(role)]
    required = [*chosen, *_all_names("prompt"), *_all_names("messages"), "turns", "turn_1"]
    return HeaderNames(required, [*choices.values(), *(n for r in ROLES for n in _all_names(r))])


def tiers(role: str) -> tuple[str, ...]:
    own = () if role in _NOT_BY_OWN_NAME else (role,)
    return (*own, *(REQUEST_NAMES | _ANSWER_NAMES)[role])


def _all_names(role: str) -> list[str]:
    return [role, *" ".join(tiers(role)).split()]
