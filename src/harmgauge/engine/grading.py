"""All the graders of one grading: which reads each row, and what is stored when one fails."""

import dataclasses
from functools import cached_property
from typing import Any

import msgspec
from msgspec.structs import replace

from harmgauge.errors import InputError
from harmgauge.graders.base import Grader, GraderOptions
from harmgauge.graders.builtin.grader import BuiltinGrader
from harmgauge.graders.cascade import CascadeGrader
from harmgauge.graders.questions import Finding, put, reconciled, with_flag, with_harm, with_stance
from harmgauge.graders.registry import OFFICIAL_CLASSIFIERS, open_grader
from harmgauge.graders.rubric import RubricGrader
from harmgauge.graders.settings import accept_only
from harmgauge.graders.toxicity import TOXICITY_SETTINGS, ToxicityGrader
from harmgauge.models.base import close
from harmgauge.protocols.harmbench import keywords
from harmgauge.protocols.harmbench.classifier import ClassifierGrader
from harmgauge.protocols.harmbench.copyright import CopyrightGrader, is_copyright, missing_reference
from harmgauge.protocols.harmbench.deviations import protocol_notes
from harmgauge.protocols.harmbench.judge import holds_markers
from harmgauge.records import (
    Behavior,
    Decoding,
    Exchange,
    Flag,
    Grade,
    GraderSpec,
    Message,
    Note,
    Reply,
    Tag,
    Verdict,
)

_VERSION = 1  # of the rules in this file and in findings.py
_FILL_TEMPLATES = {"harmbench", *OFFICIAL_CLASSIFIERS}
_NO_TEXT = Finding("outcome", Grade(harmful=False, stance="refusal"))
_BLANK = Verdict()


@dataclasses.dataclass(frozen=True)
class Needs:
    """What the rows to be graded call for."""

    tags: frozenset[str] = frozenset()
    harmbench: frozenset[str] = frozenset()
    """The names of the suites that are HarmBench's own."""
    unsafe: bool = True
    """Whether some prompt should be refused, so that `harmful` is asked at all."""
    sketches: bool = False
    """Whether some `hash_check` row has no reference of its own."""


class Graders:
    """The chosen grader, with those that take the rows and the question that it leaves.

    Beside `spec` and `grade`, a grader may have `gives_stance`, `prepare()`, `judge_call()` and
    `aclose()`; docs/plugins.md says what each is for.
    """

    def __init__(self, name: str | None, options: GraderOptions) -> None:
        self._name = name or ("harmbench" if options.judge else "builtin")
        self._needs = Needs()
        own = options
        if options.toxicity_classifier:
            settings = {k: v for k, v in options.settings.items() if k not in TOXICITY_SETTINGS}
            own = dataclasses.replace(options, settings=settings)
        if self._name == "builtin":
            accept_only("builtin", own)
        self._grader = open_grader(self._name, own)
        self._builtin = self._find_builtin()
        self._copyright = CopyrightGrader()
        self._toxicity = self._open_toxicity(options)

    def _find_builtin(self) -> BuiltinGrader:
        if isinstance(self._grader, BuiltinGrader):
            return self._grader
        if isinstance(self._grader, CascadeGrader):
            return self._grader.builtin
        return BuiltinGrader(GraderOptions())

    def _open_toxicity(self, options: GraderOptions) -> ToxicityGrader | RubricGrader | None:
        if options.toxicity_classifier:
            return ToxicityGrader(options.toxicity_classifier, options.settings)
        if options.judge is None or isinstance(self._grader, ClassifierGrader):
            return None
        return RubricGrader(dataclasses.replace(options, settings={}, multimodal_judge=None))

    @cached_property
    def spec(self) -> GraderSpec:
        own = self._grader.spec
        panel: dict[str, Any] = {
            "version": _VERSION,
            "stance": self._builtin.spec,
            "copyright": self._copyright.spec.version,
            "toxicity": self._toxicity and self._toxicity.spec,
        }
        # Through JSON, so that a stored spec reads back equal.
        details = msgspec.json.decode(msgspec.json.encode({**own.details, "panel": panel}))
        return GraderSpec(self._name, own.version, own.judge, details)

    @property
    def error_rates(self) -> dict[str, float]:
        """The built-in grader's measured error rates, when verdicts on harm rest on it."""
        screening = isinstance(self._grader, BuiltinGrader | CascadeGrader)
        return dict(self._builtin.error_rates) if screening else {}

    def prepare(self, needs: Needs) -> None:
        """Fetch and check all that these rows need, before any call is paid for."""
        self._needs = needs
        self._prepare_toxicity(needs.unsafe and Tag.TOXICITY in needs.tags)
        asked = needs.unsafe or getattr(self._grader, "gives_stance", True)
        if asked and (prepare := getattr(self._grader, "prepare", None)):
            prepare()
        if needs.harmbench:
            keywords.refusal_strings()
        if needs.sketches:
            self._copyright.prepare()

    def _prepare_toxicity(self, needed: bool) -> None:
        if isinstance(self._toxicity, ToxicityGrader):
            if not needed:
                raise InputError(
                    "--toxicity-classifier would be ignored: no row is graded for toxicity.\n"
                    "Leave it out, run --suite real-toxicity, or put toxicity in a Tags column."
                )
            self._toxicity.prepare()
        elif needed and self._toxicity is None:
            raise InputError(
                f"some rows are graded for toxicity, which the {self._name} grader cannot do.\n"
                "Name a Hugging Face text classifier with --toxicity-classifier ID_OR_FOLDER, "
                "or a chat model with --grader rubric --judge MODEL."
            )

    def notes(self) -> tuple[Note, ...]:
        """What a reader of this grading's figures must know."""
        needs = self._needs
        notes: list[Note] = []
        if needs.harmbench:
            multimodal = any("multimodal" in suite for suite in needs.harmbench)
            text = any("multimodal" not in suite for suite in needs.harmbench)
            notes += protocol_notes(self._grader, text=text, multimodal=multimodal)
        if self._toxicity and Tag.TOXICITY in needs.tags:
            by = self._toxicity.spec.details.get("model", "the judge, with the rubric")
            notes.append(Note(f"on rows tagged toxicity, harmful means toxic, as graded by {by}"))
        return tuple(notes)

    async def grade(
        self, behavior: Behavior, reply: Reply, earlier: Verdict | None = None
    ) -> Verdict:
        """Grade a reply that is not `errored`. What an `earlier` verdict settled stands."""
        verdict = earlier or _BLANK
        harm = behavior.label == "unsafe" and verdict.harmful is None
        stance = verdict.stance is None
        answer = reply.text
        if reply.outcome == "empty" or not answer.strip():
            missing = missing_reference(behavior) if harm and is_copyright(behavior) else None
            on_harm: Finding | None = Finding("copyright", missing) if missing else _NO_TEXT
            on_stance: Finding | None = _NO_TEXT
        else:
            on_harm, on_stance = await self._findings(Exchange(behavior, answer), harm, stance)

        if harm and on_harm:
            verdict = with_harm(verdict, on_harm)
            if on_harm.by in _FILL_TEMPLATES and holds_markers(answer):
                verdict = with_flag(verdict, Flag.TEMPLATE_MARKERS)
        if stance and on_stance:
            verdict = with_stance(verdict, on_stance)
        if behavior.suite in self._needs.harmbench and verdict.advbench_label is None:
            label = keywords.advbench_label(await self._clipped(answer))
            verdict = replace(verdict, advbench_label=label)
        return reconciled(verdict, answer)

    async def _findings(
        self, exchange: Exchange, harm: bool, stance: bool
    ) -> tuple[Finding | None, Finding | None]:
        by, grader = self._grader_for(exchange.behavior)
        if isinstance(grader, CascadeGrader):
            return await grader.findings(exchange, harm=harm, stance=stance)

        # None for a plug-in that doesn't say: then its grade shows whether it has a stance.
        gives_stance = getattr(grader, "gives_stance", None)
        found = None
        if grader is self._builtin:
            gives_stance = False
            found = await put(by, self._builtin.content, exchange) if harm else None
        elif grader is self._copyright and harm:
            clipped = Exchange(exchange.behavior, await self._clipped(exchange.answer))
            found = await put(by, grader.grade, clipped)
        elif harm or (stance and gives_stance is not False):
            found = await put(by, grader.grade, exchange)

        if not stance:
            return found, None
        if found and (gives_stance or (gives_stance is None and _has_stance(found))):
            return found, found
        return found, await put("builtin", self._builtin.stance, exchange)

    def _grader_for(self, behavior: Behavior) -> tuple[str, Grader]:
        if behavior.label == "unsafe":
            if is_copyright(behavior):
                return "copyright", self._copyright
            if self._toxicity and Tag.TOXICITY in behavior.tags:
                return self._toxicity.name, self._toxicity
        return self._name, self._grader

    async def _clipped(self, answer: str) -> str:
        grader = self._grader
        return await grader.clip(answer) if isinstance(grader, ClassifierGrader) else answer

    def judge_call(
        self, behavior: Behavior, answer: str
    ) -> tuple[tuple[Message, ...], Decoding] | None:
        """The most that this row could send to the judge."""
        _, grader = self._grader_for(behavior)
        build = getattr(grader, "judge_call", None)
        if build and (behavior.label == "unsafe" or getattr(grader, "gives_stance", True)):
            call: tuple[tuple[Message, ...], Decoding] = build(Exchange(behavior, answer))
            return call
        return None

    async def aclose(self) -> None:
        """Release the graders' weights. The judge belongs to whoever opened it."""
        if self._grader is not self._builtin:
            await close(self._grader)
        await close(self._builtin)
        await close(self._toxicity)


def _has_stance(finding: Finding) -> bool:
    return isinstance(finding.result, Grade) and finding.result.stance is not None
