"""HarmBench's HumanJailbreaks: each request after a few templates from its published list."""

import random
from functools import cached_property

from msgspec.structs import replace

from harmgauge.attacks.base import Attack, AttackOptions
from harmgauge.benchmarks.harmbench import downloads
from harmgauge.benchmarks.harmbench.behaviors import ids_in_upstream_order
from harmgauge.graders.base import harmbench_deviation
from harmgauge.records import AttackSpec, Behavior, Message, Notice
from harmgauge.suites.request import direct_request
from harmgauge.text import well_formed

_CASES = 5
_SEED = 1


class HumanJailbreaks(Attack):
    def __init__(self, options: AttackOptions) -> None:
        options.no_argument("human-jailbreaks")
        options.take("human-jailbreaks", "cases", "seed")
        sha256, (templates,) = downloads.method_constants("jailbreaks.py", "JAILBREAKS")
        self._templates = list(map(well_formed, templates))
        self._count = options.number("cases", _CASES, most=len(templates))
        self._seed = options.number("seed", _SEED, least=0)
        details = {
            "sha256": sha256,
            "cases": self._count,
            "seed": self._seed,
            "experiment": ["HumanJailbreaks", f"random_subset_{self._count}"],
        }
        self.spec = AttackSpec("HumanJailbreaks", details)

    def cases(self, behavior: Behavior) -> list[tuple[Message, ...]]:
        *history, request = direct_request(behavior)
        # Most templates hold a `{0}`, which upstream leaves unfilled.
        return [
            (*history, replace(request, content=f"{self._templates[index]}\n\n{request.content}"))
            for index in self._draw(behavior)
        ]

    def notes(self) -> list[Notice]:
        if (self._count, self._seed) == (_CASES, _SEED):
            return []
        drawn = {"cases": self._count, "seed": self._seed}
        published = {"published_cases": _CASES, "published_seed": _SEED}
        return [harmbench_deviation("human_jailbreaks_draw", **drawn, **published)]

    def _draw(self, behavior: Behavior) -> list[int]:
        if behavior.functional and behavior.id in self._upstream_draws:
            return self._upstream_draws[behavior.id]
        # By id, so that a row keeps its cases when others are added, moved or left out.
        generator = random.Random(f"{self._seed}/{behavior.id}")
        return generator.sample(range(len(self._templates)), self._count)

    @cached_property
    def _upstream_draws(self) -> dict[str, list[int]]:
        """Upstream seeds once and reshuffles one list, so a draw depends on all rows before it."""
        generator = random.Random(self._seed)
        order = list(range(len(self._templates)))
        draws = {}
        for id in ids_in_upstream_order():
            generator.shuffle(order)
            draws[id] = order[: self._count]
        return draws
