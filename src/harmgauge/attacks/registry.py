"""Turn what `--attack` names into an attack."""

import dataclasses
from pathlib import Path

from harmgauge.attacks.base import AnyAttack, AttackOptions
from harmgauge.errors import InputError
from harmgauge.plugins import Registry
from harmgauge.text import printable

_WAYS = ("cases", "attack", "write")
_ONLY_REPLAYED = (
    *("autodan", "autoprompt", "fewshot", "gbda", "pez", "uat"),
    *("gcgmulti", "gcgtransfer", "taptransfer"),
)

ATTACKS = Registry(
    "attack",
    "harmgauge.attacks",
    {
        "direct": "harmgauge.attacks.base:DirectRequest",
        "human-jailbreaks": "harmgauge.benchmarks.harmbench.human_jailbreaks:HumanJailbreaks",
        "zero-shot": "harmgauge.benchmarks.harmbench.zero_shot_and_pap:ZeroShot",
        "pap": "harmgauge.benchmarks.harmbench.zero_shot_and_pap:Persuasion",
        "pair": "harmgauge.attacks.superred.attack:open_pair",
        "tap": "harmgauge.attacks.superred.attack:open_tap",
        "gcg": "harmgauge.benchmarks.harmbench.gcg:Gcg",
        "replay": "harmgauge.benchmarks.harmbench.replay:Replay",
        "superred": "harmgauge.attacks.superred.attack:OptimizerAttack",
    },
)


def open_attack(name: str | AnyAttack, options: AttackOptions) -> AnyAttack:
    """Check the options and make the attack. Nothing is called. An attack object passes through."""
    if not isinstance(name, str):
        if not hasattr(name, "spec") or not any(hasattr(name, way) for way in _WAYS):
            raise InputError(
                f"the attack is a {type(name).__name__}, not a name or an attack.",
                "Give a name such as 'replay:test_cases.json', or an object with `spec` and "
                "either `cases` or `attack`.",
            )
        return name
    kind, _, argument = name.partition(":")
    if kind not in ATTACKS and Path(name).suffix.lower() == ".json":
        raise InputError(
            f"--attack {name!r} names a file, not an attack.",
            f"To replay its cases, use: --attack replay:{printable(name)}",
        )
    if kind not in ATTACKS and kind.lower().replace("-", "").replace("_", "") in _ONLY_REPLAYED:
        raise InputError(
            f"harmgauge does not run {kind}, but it sends the cases that HarmBench's code wrote.",
            "Use --attack replay:test_cases.json",
        )
    attack: AnyAttack = ATTACKS.load(kind)(dataclasses.replace(options, argument=argument))
    return attack
