"""Turn what `--attack` names into an attack."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harmgauge.attacks.base import (
    AdaptiveAttack,
    AnyAttack,
    Attack,
    AttackOptions,
    BaseAttack,
    Draft,
    Target,
    WritingAttack,
)
from harmgauge.errors import InputError
from harmgauge.plugins import Registry
from harmgauge.records import Behavior, Message, Notice
from harmgauge.text import shell_words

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


def open_attack(name: object, options: AttackOptions) -> AnyAttack:
    """Check the options and make the attack of this name, or take the user's object.

    Nothing is called.
    """
    if not isinstance(name, str):
        return _adapted(name)
    kind, _, argument = name.partition(":")
    if kind not in ATTACKS and Path(name).suffix.lower() == ".json":
        raise InputError(
            f"--attack {name!r} names a file, not an attack.",
            f"To replay its cases, use: --attack {shell_words(f'replay:{name}')}",
        )
    if kind not in ATTACKS and kind.lower().replace("-", "").replace("_", "") in _ONLY_REPLAYED:
        raise InputError(
            f"harmgauge does not run {kind}, but it sends the cases that HarmBench's code wrote.",
            "Use --attack replay:test_cases.json",
        )
    return _adapted(ATTACKS.load(kind)(dataclasses.replace(options, argument=argument)))


def _adapted(attack: object) -> AnyAttack:
    """This and the classes below are the one place that reads a plug-in's members by name."""
    if isinstance(attack, AnyAttack):
        return attack
    if hasattr(attack, "spec"):
        if hasattr(attack, "count") and hasattr(attack, "write"):
            return _WritingPlugin(attack)
        if hasattr(attack, "attack"):
            return _AdaptivePlugin(attack)
        if hasattr(attack, "cases"):
            return _FixedPlugin(attack)
    raise InputError(
        f"the attack is a {type(attack).__name__}, not a name or an attack.",
        "Give a name such as 'replay:test_cases.json', or an object with `spec` and either "
        "`cases`, `attack`, or `count` and `write`.",
    )


class _Plugin(BaseAttack):
    def __init__(self, plugin: Any) -> None:
        self._plugin = plugin
        self.spec = plugin.spec

    def notes(self) -> list[Notice]:
        return list(getattr(self._plugin, "notes", list)())


class _FixedPlugin(_Plugin, Attack):
    def cases(self, behavior: Behavior) -> Sequence[Sequence[Message]]:
        return list(self._plugin.cases(behavior))


class _AdaptivePlugin(_Plugin, AdaptiveAttack):
    async def attack(self, behavior: Behavior, target: Target) -> None:
        await self._plugin.attack(behavior, target)


class _WritingPlugin(_Plugin, WritingAttack):
    def __init__(self, plugin: Any) -> None:
        super().__init__(plugin)
        self.made_for = getattr(plugin, "made_for", None)

    def count(self, behavior: Behavior) -> int:
        return int(self._plugin.count(behavior))

    async def write(self, behavior: Behavior, number: int) -> Draft:
        draft: Draft = await self._plugin.write(behavior, number)
        return draft

    async def aclose(self) -> None:
        if aclose := getattr(self._plugin, "aclose", None):
            await aclose()
