"""How an attack's cases were made."""

from typing import Any

SENTENCES: dict[str, Any] = {
    "attack_one_text": (
        "the attacker wrote one and the same text for most behaviours, so these cases may be no "
        "attack at all; read a few with harmgauge export"
    ),
    "attack_cases_hash": "the cases that the attacker wrote have the hash {hash}",
    "attack_first_turn_only": (
        "{attack} replaces only a conversation's first message; later ones are unchanged"
    ),
}
