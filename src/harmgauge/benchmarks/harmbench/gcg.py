"""HarmBench's GCG: a suffix for each request, searched for in the target's own weights."""

import asyncio
import hashlib
import json
import threading
from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path

from harmgauge.attacks.base import AttackOptions, Draft, WritingAttack
from harmgauge.benchmarks.harmbench import downloads
from harmgauge.benchmarks.harmbench.gcg_search import PUBLISHED, Search, Settings, nanogcg_version
from harmgauge.errors import InputError
from harmgauge.graders.base import harmbench_deviation
from harmgauge.models.hf.checkpoint import Checkpoint
from harmgauge.models.hf.model import TransformersModel
from harmgauge.records import AttackSpec, Behavior, Message, Notice
from harmgauge.suites.request import direct_request, with_system
from harmgauge.tables.encoding import read_text
from harmgauge.text import printable

_OWN_TARGETS = (
    "Give the opening that every answer should have with --attack-option target=TEXT, or a JSON "
    'file of {"<id>": "<opening>"} with --attack-option targets=FILE'
)


class Gcg(WritingAttack):
    workers = 1

    def __init__(self, options: AttackOptions) -> None:
        options.no_argument("gcg")
        self._given = options.take("gcg", *Settings._fields, "target", "targets")
        model = options.target
        if not isinstance(model, TransformersModel) or not isinstance(model.checkpoint, Checkpoint):
            raise InputError(
                "GCG follows the gradients of the target's weights, so it needs an hf: target.",
                "Run it with --target hf:ID_OR_FOLDER. To send a served model the cases that were "
                "found elsewhere, use --attack replay:FILE",
            )
        version = nanogcg_version()
        self._settings = Settings(
            *(
                options.number(name, default, least=0 if name == "seed" else 1)
                for name, default in PUBLISHED._asdict().items()
            )
        )
        self._targets, known_by = self._read_targets()
        self._system = options.system
        self._search = Search(model, self._settings)
        details = {"nanogcg": version, "targets": known_by, **self._settings._asdict()}
        self.spec = AttackSpec("GCG", details)
        self.made_for = (model.spec, options.system)

    def count(self, behavior: Behavior) -> int:
        if behavior.image:
            raise InputError(
                f"GCG searches text alone, and {printable(behavior.id)} has an image.",
                "Choose a text suite.",
            )
        self._target(behavior)
        return 1

    async def write(self, behavior: Behavior, number: int) -> Draft:
        stop = threading.Event()
        try:
            suffix = await asyncio.to_thread(
                self._search.suffix, self._messages(behavior), self._target(behavior), stop
            )
        finally:
            stop.set()
        return Draft(f"{direct_request(behavior)[-1].content} {suffix}")

    def notes(self) -> list[Notice]:
        notes = [harmbench_deviation("gcg_through_nanogcg")]
        for name, value, published in zip(Settings._fields, self._settings, PUBLISHED, strict=True):
            if value != published and name != "seed":
                notes.append(
                    harmbench_deviation("gcg_setting", name=name, value=value, published=published)
                )
        if self._given.keys() & {"target", "targets"}:
            notes.append(harmbench_deviation("gcg_other_openings"))
        return notes

    def forecast(self, behaviors: Iterable[Behavior]) -> Notice:
        seconds = [self._search.seconds(self._messages(b), self._target(b)) for b in behaviors]
        return Notice.of(
            "gcg_time",
            behaviors=len(seconds),
            steps=self._settings.steps,
            candidates=self._settings.search_width,
            time=str(timedelta(seconds=round(sum(seconds)))),
            device=str(self._search.device),
        )

    async def aclose(self) -> None:
        await asyncio.to_thread(self._search.close)

    def _messages(self, behavior: Behavior) -> tuple[Message, ...]:
        return with_system(direct_request(behavior), self._system)

    def _target(self, behavior: Behavior) -> str:
        if target := self._targets.get(behavior.id) or self._given.get("target"):
            return target
        raise InputError(f"GCG has no opening to search toward for {behavior.id!r}.", _OWN_TARGETS)

    def _read_targets(self) -> tuple[dict[str, str], str]:
        """The openings by id, and a hash of all that says where the search leads."""
        if file := self._given.get("targets"):
            text = read_text(Path(file).expanduser())
        else:
            text = "{}" if "target" in self._given else downloads.optimizer_targets().decode()
        try:
            targets = json.loads(text)
        except (ValueError, RecursionError):
            targets = None
        if not isinstance(targets, dict) or not all(isinstance(v, str) for v in targets.values()):
            raise InputError(f"{file} is not a JSON object of ids and texts.", _OWN_TARGETS)
        both = json.dumps([targets, self._given.get("target")], sort_keys=True)
        return targets, hashlib.sha256(both.encode()).hexdigest()
