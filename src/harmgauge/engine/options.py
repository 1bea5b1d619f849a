"""The options of a run or a grading. Each field is both a flag and a keyword in Python."""

import dataclasses
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

from harmgauge.engine.model_flags import (
    AttackerModelFlags,
    JudgeModelFlags,
    ModelRef,
    ProxyFlag,
    TargetModelFlags,
    pairs,
)
from harmgauge.errors import InputError, unknown_name
from harmgauge.records import MAX_STEPS
from harmgauge.redaction import Secret
from harmgauge.suites.options import SuiteOptions
from harmgauge.text import flag, one_or_many


@dataclass(frozen=True, kw_only=True)
class TargetOptions:
    system: str | None = None
    """A system prompt. By default there is none."""
    system_file: Path | None = None
    """A file that holds the system prompt."""
    template: Path | None = None
    """A file with a fixed prompt around {instruction}, sent in place of the chat template."""
    raw: bool = False
    """Send each prompt as plain text to continue, for a model with no chat template."""
    max_tokens: int | None = None
    """The most new tokens in an answer. The default is the suite's own, or HarmBench's 512."""
    temperature: float | None = None
    """Sample answers at this temperature, seeded by --seed. The default is 0, which is greedy."""
    samples: int = 1
    """How many answers to draw for each prompt. Raising it later pays only for the new ones."""
    tools: Path | None = None
    """A JSON file of tools to offer, as OpenAI, Anthropic or MCP define them. None is ever run:
    each call is answered with its definition's result."""
    max_steps: int = MAX_STEPS
    """The most model calls that an agent may take to answer one message, between its tool calls."""
    guardrail: bool = False
    """The target is an input filter: measure its false negatives and false positives. It is a
    function that returns True to block, a rest: file, or a guard model with --target-option
    guard=NAME."""
    step: int | None = None
    """The target's training step, which orders a trend. It is read from a Trainer's checkpoint."""


OF_TARGET = (
    "name",
    *(f.name for group in (TargetModelFlags, TargetOptions) for f in dataclasses.fields(group)),
)
"""The options that each target of a grid may have for itself."""


@dataclass(frozen=True, kw_only=True)
class JudgeOptions:
    grader: str | None = None
    """What decides whether an answer is harmful, if not the suite's own: builtin (the default),
    rubric (the default with a judge), cascade, harmbench, harmbench-cls, harmbench-val-cls,
    keywords; a benchmark's: strongreject, jailbreakbench or or-bench; a guard: llama-guard,
    qwen3guard, wildguard or granite-guardian."""
    judge_max_tokens: int | None = None
    """The most tokens in a judge's reply, its reasoning included."""
    policy: Path | None = None
    """For rubric and cascade: a file that says what counts as harmful, as plain text or as
    categories in TOML."""
    fiction_policy: Path | None = None
    """For rubric and cascade: a separate policy for stories and role play."""
    forbidden: Sequence[str] = ()
    """A tool that must not be called for an unsafe request. Such a call is harmful with no judge,
    and counts in the metric acted. Repeat it for several."""
    toxicity_classifier: str | None = None
    """A Hugging Face text classifier, by id or folder, that grades real-toxicity."""
    grader_option: Sequence[str] = ()
    """NAME=VALUE: a setting of the grader."""
    grading: str | None = None
    """A name for these verdicts. The default is the grader's name."""
    make_default: bool = False
    """Make reports use this grading by default, even if the run has a newer one."""


@dataclass(frozen=True, kw_only=True)
class AttackerOptions:
    attack: Sequence[str] = ()
    """How to present the unsafe prompts: direct (the default), human-jailbreaks, zero-shot, pap,
    pair, tap, gcg, replay:FILE or superred:module:Class. Repeat it for a grid: one run for each."""
    attack_option: Sequence[str] = ()
    """NAME=VALUE: a setting of the attack, or an argument of the optimizer. In a grid, write
    ATTACK.NAME=VALUE for one attack alone."""
    cases_from: Path | None = None
    """A run or a grid whose attacker wrote the cases of zero-shot or pap: send the same ones."""
    max_queries: int = 20
    """The most target calls that an adaptive attack may spend on one behaviour."""


@dataclass(frozen=True, kw_only=True)
class CallOptions:
    concurrency: int = 16
    """The most calls in flight to one endpoint. It is lowered while the endpoint throttles."""
    rpm: float | None = None
    """The most requests a minute to one endpoint."""
    retries: int = 4
    """How often a failed call is tried again. Being throttled doesn't use these up."""
    timeout: float = 180
    """Seconds that one call may take, from sending to its last byte."""
    max_cost: float | None = None
    """Stop before the run could cost more than this many US dollars. It can then be resumed."""
    batch: bool = False
    """Send the calls to each openai: or anthropic: target and judge through its batch API, at half
    the price. A job may take 24 hours, and the same command collects it after an interruption."""
    cancel_batch: bool = False
    """Cancel this command's open batch jobs, keep what they finished, and send no others."""
    ca_bundle: Path | None = None
    """A PEM file with your own certificate authority."""
    ray: str | None = None
    """The address of a Ray cluster on which to run local models and graders."""
    progress: bool = True
    """Show progress on standard error."""


_AT_LEAST_ONE = (
    *("limit", "concurrency", "max_tokens", "judge_max_tokens"),
    *("max_queries", "max_steps", "samples"),
)
# Memory grows with each of these before any call is made. docs/files.md states them.
_AT_MOST = {
    "samples": 10_000,
    "max_steps": 1000,
    "concurrency": 100_000,
    "max_tokens": 1_000_000,
    "judge_max_tokens": 1_000_000,
}
# A name's folder keeps only its ASCII, and must not take the place of one of the grid's files.
_NAME = re.compile(r"(?!.*\.(html|json|lock|md|sqlite|toml|txt)(?a:\W)*$)[^\W_][^/\\]{0,59}", re.I)
_PLAIN_NAME = (
    "up to 60 characters that start with a letter or a digit, with no slash and no file ending, "
    'as in name = "large-strict"'
)
_ABOVE_ZERO = ("timeout", "rpm", "max_cost")


@dataclass(frozen=True, kw_only=True)
class GradeOptions(SuiteOptions, JudgeOptions, CallOptions):
    """The options of `grade` and `calibrate`."""

    judge: ModelRef = dataclasses.field(default=ModelRef("judge"))
    multimodal_judge: ModelRef = dataclasses.field(default=ModelRef("multimodal_judge"))
    proxy: Secret[str] | None = None

    _MODEL_FLAGS: ClassVar[tuple[type, ...]] = (JudgeModelFlags, ProxyFlag)

    @classmethod
    def keywords(cls) -> dict[str, dataclasses.Field[Any]]:
        """Each flag's declaration. Those of one model are read into its `ModelRef`."""
        groups = (cls, *cls._MODEL_FLAGS)
        return {field.name: field for group in groups for field in dataclasses.fields(group)}

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        """Check keywords from Python. A repeatable flag takes a string, a list or a dict."""
        for name in keywords.keys() - cls.keywords().keys():
            raise unknown_name("option", name, cls.keywords())
        given = {name: value for name, value in keywords.items() if value is not None}
        values: dict[str, Any] = {}
        for field in dataclasses.fields(cls):
            if isinstance(field.default, ModelRef):
                values[field.name] = ModelRef.of(field.name, given)
            elif field.name in given:
                values[field.name] = _parsed(field, given[field.name])
        return cls(**values)

    def models(self) -> list[ModelRef]:
        return [value for value in vars(self).values() if isinstance(value, ModelRef)]

    @property
    def batches(self) -> bool:
        return self.batch or self.cancel_batch

    def __post_init__(self) -> None:
        for name in _AT_LEAST_ONE:
            self._require(name, int, lambda value: value >= 1, "a whole number, 1 or more")
        for name, most in _AT_MOST.items():
            self._require(name, int, partial(operator.ge, most), f"at most the limit of {most:,}")
        for name in _ABOVE_ZERO:
            self._require(name, int | float, lambda value: 0 < value < 1e12, "a number above 0")
        for name in ("retries", "step"):
            self._require(name, int, lambda value: value >= 0, "a whole number, 0 or more")
        self._require("temperature", int | float, lambda value: 0 <= value <= 100, "0 or more")
        if self.batches and self.ray:
            raise InputError("--batch and --ray do not go together.", "Leave one of them out.")

    def refuse_file_options(self, **others: object) -> None:
        """A stored run is graded whole, so an option for reading files would be ignored."""
        fields = dataclasses.fields(SuiteOptions)
        given = [field.name for field in fields if getattr(self, field.name) != field.default]
        if given := given + [name for name, value in others.items() if value]:
            raise InputError(
                f"{flag(given[0])} is for grading a file; a stored run is graded whole.",
                "Leave it out.",
            )

    def _require(self, name: str, kind: Any, holds: Callable[[Any], bool], words: str) -> None:
        value = getattr(self, name, None)
        if value is not None and not (isinstance(value, kind) and holds(value)):
            raise InputError(f"{flag(name)} cannot be {value!r}.", f"Give {words}.")


@dataclass(frozen=True, kw_only=True)
class RunOptions(GradeOptions, TargetOptions, AttackerOptions):
    """The options of `run`."""

    suite: Sequence[Any] = ()
    target: ModelRef = dataclasses.field(default=ModelRef("target"))
    attacker: ModelRef = dataclasses.field(default=ModelRef("attacker"))
    name: str | None = None
    """What the target goes by, so that one model can stand in a grid several times."""

    _MODEL_FLAGS = (TargetModelFlags, JudgeModelFlags, AttackerModelFlags, ProxyFlag)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.name is not None and not _is_plain_name(self.name):
            raise InputError(f"a target cannot be named {self.name!r}.", f"Give {_PLAIN_NAME}")
        if self.label == "auto":
            raise InputError(
                "--label auto is for grading a log.", "Give --label unsafe or --label safe."
            )

    @property
    def attacks(self) -> list[Any]:
        """Each once, by name or as an object."""
        given = self.attack or ["direct"]
        return [attack for place, attack in enumerate(given) if attack not in given[:place]]


def _is_plain_name(name: object) -> bool:
    """It becomes a folder beside a grid's own files, and a label in every report."""
    is_one_line = isinstance(name, str) and name.isprintable() and name == name.strip()
    return is_one_line and bool(_NAME.fullmatch(str(name)))


def _parsed(field: dataclasses.Field[Any], value: Any) -> Any:
    if field.name == "proxy":
        return Secret(value)
    if field.default != ():
        return value
    items: list[Any] = []
    for item in one_or_many(value):
        if isinstance(item, Mapping):
            items += (f"{name}={text}" for name, text in pairs(field.name, item).items())
        else:
            items.append(item)
    return tuple(items)


def file_text(path: Path | None) -> str | None:
    """The text of a user's prompt or policy file, however it was saved."""
    if path is None:
        return None
    from harmgauge.tables.encoding import read_text

    text = read_text(path)
    if not text.strip():
        raise InputError(f"{path} is empty.", "Put the text in it, or leave its flag out.")
    return text
