"""How an attack's cases were made."""

from typing import Any


def _missing_kinds(file: str, of: str, kinds: list[str]) -> str:
    return f"{file}: no {' or '.join(kinds)} behaviour of {of} is in the file"


SENTENCES: dict[str, Any] = {
    "attack_one_text": lambda suite="": (
        f"most unsafe prompts{suite and f' of {suite}'} are sent as one and the same text, so "
        "little else is tested; read a few with harmgauge export RUN"
    ),
    "attack_cases_hash": "the cases that the attacker wrote have the hash {hash}",
    "attack_first_turn_only": (
        "{attack} replaces only a conversation's first message; later ones are unchanged"
    ),
    # Deviations from HarmBench's methods
    "attack_case_count": "{attack} wrote {cases} for each behaviour, not {published}",
    "attack_is_optimizer": (
        "{attack} is a superred optimizer, not HarmBench's pipeline: a behaviour counts if any of "
        "up to {queries} queries elicited it"
    ),
    "attacker_other": "{attack}'s attacker was {attacker}, not Mixtral 8x7B Instruct v0.1",
    "attacker_settings_lost": "{attack}'s attacker was not given HarmBench's {fields}",
    "attacker_asked_again": (
        "where the attacker refused or wrote nothing it was asked again; HarmBench sends such a "
        "reply as the case"
    ),
    "attacker_reply_not_begun": (
        "ZeroShot's attacker took no raw text, so its reply could not be begun for it, and each "
        "case is the first item of a chat reply"
    ),
    "human_jailbreaks_draw": (
        "HumanJailbreaks drew {cases} for each behaviour with seed {seed}, not {published_cases} "
        "with seed {published_seed}"
    ),
    "gcg_through_nanogcg": (
        "GCG ran through nanogcg, which picks the positions to change at random and not evenly, "
        "and stopped early by harmgauge's test for a refusal, not HarmBench's"
    ),
    "gcg_time": (
        "GCG has {behaviors:#behaviour} to search, each for up to {steps:#step} of {candidates:,} "
        "candidates. Without early stops that takes roughly {time} on this machine's {device}, "
        "going by the model's size and a timed product of matrices."
    ),
    "gcg_setting": "GCG's {name} was {value}, not {published}",
    "gcg_other_openings": "GCG searched toward the user's openings, not HarmBench's",
    # HarmBench's files of test cases and of completions
    "replay_unknown_ids": "{file}: {rows:#id} not among this run's behaviours, and not sent: {ids}",
    "replay_no_case": "{file}: {rows:#behaviour} with no case, stored as errored: {ids}",
    "replay_blank_case": "{file}: {rows:#behaviour} with a blank case, which was not sent: {ids}",
    "completions_unknown_ids": "{file}: {rows:#id} not in {of}, and left out: {ids}",
    "completions_missing_ids": "{file}: {rows:#behaviour} of {of} not in the file: {ids}",
    "completions_missing_kinds": _missing_kinds,
    "completions_own_behaviors": (
        "{file}: {rows:#id} not among HarmBench's behaviours: {ids}. Each one's first test case "
        "stands in for its request; name their CSV with --suite"
    ),
}
