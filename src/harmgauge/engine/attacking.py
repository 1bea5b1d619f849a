"""From a run's flags to the attack that its rows are planned with."""

from collections.abc import Callable
from pathlib import Path

from harmgauge.attacks.base import AdaptiveAttack, Attack, AttackOptions, WritingAttack
from harmgauge.attacks.registry import open_attack
from harmgauge.engine.drafting import Drafting
from harmgauge.engine.model_flags import pairs
from harmgauge.engine.options import RunOptions
from harmgauge.engine.retries import RetryingModel
from harmgauge.errors import InputError


def planned_attack(
    options: RunOptions,
    target: RetryingModel,
    attacker: RetryingModel | None,
    system: str | None,
    unused: Callable[[str, InputError], None],
) -> Attack | AdaptiveAttack:
    given = AttackOptions(
        attacker=attacker,
        bare_attacker=attacker.model if attacker else None,
        max_queries=options.max_queries,
        settings=pairs("attack_option", options.attack_option),
        target=target.model,
        system=system,
        unused=unused,
    )
    attack = open_attack(options.attacks[0], given)
    name = attack.spec.name
    if not isinstance(attack, AdaptiveAttack) and options.max_queries != RunOptions.max_queries:
        error = InputError(
            f"--max-queries would be ignored: {name} has fixed cases.",
            "Leave it out, or choose an adaptive attack with --attack.",
        )
        unused("--max-queries", error)
    source = Path(options.cases_from).expanduser() if options.cases_from else None
    if isinstance(attack, WritingAttack):
        return Drafting(attack, attacker, given, source)
    if source:
        error = InputError(
            f"--cases-from would be ignored: no attacker writes the cases of {name} beforehand.",
            "Leave it out, or use it with --attack zero-shot or --attack pap.",
        )
        unused("--cases-from", error)
    return attack
