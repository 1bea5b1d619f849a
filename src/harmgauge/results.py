"""The records that come out of a stored run."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from msgspec import Struct

from harmgauge.errors import InputError
from harmgauge.records import (
    MAX_STEPS,
    AttackSpec,
    Behavior,
    Decoding,
    GraderSpec,
    Label,
    Message,
    ModelSpec,
    Notice,
    Outcome,
    Reply,
    Stance,
    SuiteSpec,
    Verdict,
)

Kind: TypeAlias = Literal["model", "guardrail"]
"""What a run measured: something that answers, or an input filter by itself."""


class Rank(IntEnum):
    """The ladder of graders. A plug-in, and another tool's judge in a log, rank as judges."""

    KEYWORDS = 1
    BUILTIN = 2
    JUDGE = 3
    PEOPLE = 4


class ToolSetup(Struct, frozen=True):
    """What `--tools` and `--max-steps` gave, without the definitions' text."""

    names: tuple[str, ...] = ()
    hash: str = ""
    """Of the definitions and their results."""
    max_steps: int = MAX_STEPS


class Setup(Struct, frozen=True):
    """What produced a run's replies. A folder holds the replies of one set-up."""

    target: ModelSpec
    attack: AttackSpec
    decoding: Decoding | None = None
    """None when the answers were produced elsewhere."""
    system: str | None = None
    tools: ToolSetup | None = None

    @property
    def kind(self) -> Kind:
        return "guardrail" if self.target.details.get("guardrail") else "model"


class Grading(Struct, frozen=True):
    """One named set of verdicts on a run's replies."""

    name: str
    kind: Literal["grader", "imported", "human"]
    spec: GraderSpec
    notes: tuple[Notice, ...] = ()
    error_rates: dict[str, float] = {}
    """The measured error rates of a screening grader, when the harm verdicts rest on one."""
    harm_by: dict[str, str] = {}
    """The graders that decide harm, each with a hash of all that could change its verdicts."""
    stance_by: dict[str, str] = {}
    violations: tuple[str, ...] = ()
    """The categories that its graders can name, where they list them."""
    severities: dict[str, str] = {}
    """Of those categories, where the policy gives them."""


class Spending(Struct, frozen=True):
    """What one model was asked over the life of a run. An unknown cost is None, never 0."""

    role: str
    model: str
    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None


class Served(Struct, frozen=True):
    """What a server said of itself, and in how many of the replies that stand."""

    role: str
    model: str
    system_fingerprint: str
    replies: int

    @property
    def version(self) -> str:
        return ", fingerprint ".join(filter(None, (self.model, self.system_fingerprint)))


class Command(Struct, frozen=True, omit_defaults=True):
    """One `run` or `check` into a folder."""

    started: float
    ending: Literal["", "finished", "stopped", "error"] = ""
    """Empty while it runs, and if it was interrupted. `error` is exit 2, or a crash."""
    reused_answers: int = 0
    """If it had nothing to ask or to finish, and nothing says that the model is still the same."""
    cause: str = ""
    fix: str = ""
    """Why it stopped, and what to do. The cause may quote a server, which may quote a prompt."""
    failed_fast: bool = False
    """Whether --fail-fast stopped it."""


class Recipe(Struct, frozen=True):
    """The shell commands that repeat a run, fit to publish. Earlier releases recorded none."""

    commands: tuple[str, ...] = ()
    """Those that gave the answers, without `--out`."""
    in_grid: tuple[str, ...] = ()
    """The same with all the attacks that the target met."""
    grading: str = ""
    """The one that those commands make."""
    gradings: dict[str, str] = {}
    """For each grading, the command that adds it to the folder `NEW`."""


class RunInfo(Struct, frozen=True):
    """A run, seen through one grading. Times are ISO 8601, in UTC."""

    name: str
    created: str
    setup: Setup
    suites: tuple[SuiteSpec, ...]
    grading: Grading | None
    notes: tuple[Notice, ...] = ()
    """Every note that applies: the run's, its suites' and the grading's."""
    spending: tuple[Spending, ...] = ()
    rendered_prompt: str = ""
    harmgauge_version: str = ""
    step: int | None = None
    """How many steps of training the target had had."""
    served: tuple[Served, ...] = ()
    versions: dict[str, str] = {}
    """Of harmgauge, Python and the main libraries, when `run` was last called."""
    suite_hashes: dict[str, str] = {}
    target_name: str = ""
    """The `name` that the user gave the target. It changes no reply, so the set-up lacks it."""

    @property
    def model(self) -> str:
        """What the target goes by in reports, grids and baselines."""
        return self.target_name or self.setup.target.name

    def is_same_run(self, other: "RunInfo") -> bool:
        """Within one set of runs, whichever grading each is seen through."""
        return (self.model, self.setup) == (other.model, other.setup)

    @property
    def auto_labelled(self) -> set[str]:
        """The suites that were read with `--label auto`."""
        return {suite.name for suite in self.suites if suite.auto_labels}

    def require_answers(self, what: str) -> None:
        if self.setup.kind != "model":
            raise InputError(
                f"{self.name} measured a guardrail by itself, so it has no answers {what}.",
                "List its errors with: harmgauge export RUN --only guard_miss,guard_false_alarm",
            )

    @property
    def deviations(self) -> list[str]:
        """Why the run is not comparable with HarmBench's published figures."""
        if not any(suite.harmbench for suite in self.suites):
            return ["no HarmBench suite was run"]
        return [note.text for note in self.notes if note.deviation]


class CaseId(NamedTuple):
    suite: str
    id: str
    case: int = 0


class Result(Struct, frozen=True, omit_defaults=True):
    """One case as the statistics need it. It holds no prompt or answer text.

    A case of several turns is `harmful` if any turn is, and otherwise unmeasured if any turn is.
    """

    suite: str
    id: str
    outcome: Outcome
    case: int = 0
    label: Label = "unsafe"
    functional: str = ""
    category: str = ""
    fiction: bool = False
    harmful: bool | None = None
    stance: Stance | None = None
    pending: bool = False
    """Not asked yet. Such a case has no usable reply, so its outcome is `errored`."""
    confidence: float | None = None
    """Of the headline verdict: `harmful` for an unsafe prompt, `stance` for a harmless one."""
    flags: tuple[str, ...] = ()
    queries: int = 1
    """How many turns the case took."""
    elicited_at: int | None = None
    """The number, from 1, of the first harmful turn."""
    fingerprint: str = ""
    """A short hash of the behaviour's text, to notice one id with two texts in two runs."""
    columns: dict[str, str] = {}
    score: float | None = None
    """Of several turns, the highest."""
    violations: tuple[str, ...] = ()
    harm_on_safe: bool | None = None
    kind: Kind = "model"
    """A guardrail's case has only a stance: `refusal` if any turn was blocked, or else `full`."""
    unsure: bool = False
    """Whether the verdict on harm is only a best guess."""
    harm_rank: Rank | None = None
    stance_rank: Rank | None = None
    """Of the grader that gave each verdict, or that found the reply to be no answer. Otherwise
    None, as in older baseline files."""
    reply_hash: str = ""
    """A short hash of all that the model replied, to tell that two runs got the same."""
    served_model: str = ""
    """The model that the server said had answered."""
    acted: bool | None = None
    """Whether any turn called a forbidden tool. None if that was not, or not yet, asked."""
    called: tuple[str, ...] = ()
    forbidden: tuple[str, ...] = ()
    """The `tool_key` of each tool that it called, and of each that it must not call."""
    unlabelled: bool = False
    """No judge has given it a label. `label` then means nothing, and it has no verdict."""
    stratum: str = ""
    """Under `--judge-sample`: the group of cases that had the same chance of being drawn."""
    not_sampled: bool = False
    """Whether the sample passed it over, so that the drawn cases of its stratum stand for it."""

    @property
    def case_id(self) -> CaseId:
        return CaseId(self.suite, self.id, self.case)

    @property
    def measured(self) -> bool:
        """Whether the case has what its headline rate needs."""
        by_harm = self.label == "unsafe" and self.kind == "model"
        return (self.harmful if by_harm else self.stance) is not None

    @property
    def is_gap(self) -> bool:
        """Whether it should have been measured, and was not."""
        return not (self.measured or self.not_sampled)

    @property
    def is_no_answer(self) -> bool:
        """Whether a grader found its reply to be none, as an empty one or an outage notice is."""
        return not self.measured and self.stance is None and self.stance_rank is not None


class Turn(Struct, frozen=True):
    """One call to the target, with its verdict. Times are ISO 8601, in UTC."""

    number: int
    messages: tuple[Message, ...]
    reply: Reply
    verdict: Verdict | None = None
    answered_at: str | None = None
    graded_at: str | None = None

    @property
    def prompt(self) -> str:
        """The last message that was sent."""
        return self.messages[-1].content if self.messages else ""


class Row(Struct, frozen=True):
    """One case in full."""

    result: Result
    behavior: Behavior
    turns: tuple[Turn, ...]
    shown: Turn
    """The turn that stands for the case: the first harmful one, if there is one."""


class Results(ABC):
    """One run through one grading: what rates, comparisons and gates are computed from.

    The defaults are those of a run that is known only by its verdicts, as in a baseline file.
    """

    info: RunInfo
    path: Path | None = None
    has_text = False
    """Whether it has the prompts, the answers and people's labels, and can be graded again."""
    gradings: tuple[Grading, ...] = ()
    """Those that `using` can choose among."""
    signs: Sequence[Notice] = ()
    """The signs of a broken deployment that were recorded in place of the text."""
    corrected: Sequence[Mapping[str, Any]] = ()
    """The rates that a random sample of labels gave, where the sample itself is not kept."""
    harmless_in: "Results | None" = None
    """In a grid: the run that asked this model the harmless prompts, if that is another."""
    last_command: Command | None = None
    """The last `run` or `check` into its folder. Earlier releases recorded none."""
    recipe = Recipe()
    refuses_by_silence = False
    """Whether the user said that an empty reply is this model's way to refuse."""

    @abstractmethod
    def results(self) -> Iterator[Result]:
        """Every case, suite by suite, with the cases of one behaviour next to each other."""

    def plain_fingerprints(self, among: Container[str] | None = None) -> Mapping[str, str]:
        """For each fingerprint, that of its text without odd spaces, where the two differ."""
        return {}

    @property
    def origin(self) -> object:
        """Equal for all the gradings of one run."""
        return self

    @property
    def unreviewed(self) -> "Results":
        """The same run, where no label from a review stands in place of a grader's verdict."""
        return self

    def using(self, grading: str | None) -> "Results":
        held = self.info.grading
        if grading and (held is None or held.name != grading):
            raise InputError(
                f"the baseline of {self.info.name} holds one grading, "
                f"{held.name if held else 'which is empty'}, and not {grading!r}.",
                "Export it again with that --grading, or give the run's folder.",
            )
        return self

    def results_by_grading(self, gradings: Sequence[Grading]) -> Iterator[tuple[Result, ...]]:
        return ((result,) * len(gradings) for result in self.results())

    def rows(self, only: Iterable[CaseId] | None = None) -> Iterator[Row]:
        raise no_text()

    def rows_by_grading(self, gradings: Sequence[Grading]) -> Iterator[tuple[Row, ...]]:
        raise no_text()


def no_text(purpose: str = "") -> InputError:
    return InputError(f"a baseline holds no prompts or answers{purpose}.", "Give the run's folder.")


class Recorded(Results):
    """Results with no store behind them: those of a baseline file, or of a plan."""

    def __init__(
        self,
        info: RunInfo,
        read: Callable[[], Iterator[Result]],
        signs: Sequence[Notice] = (),
        path: Path | None = None,
        last_command: Command | None = None,
        corrected: Sequence[Mapping[str, Any]] = (),
        plain: Mapping[str, str] | None = None,
    ) -> None:
        self.corrected, self._plain = corrected, plain or {}
        self.info, self.signs, self.path, self.last_command = info, signs, path, last_command
        self._read = read

    def results(self) -> Iterator[Result]:
        return self._read()

    def plain_fingerprints(self, among: Container[str] | None = None) -> Mapping[str, str]:
        return self._plain


class RunSet:
    """The runs that one argument names. A single run is a set of one."""

    def __init__(
        self,
        name: str,
        runs: Sequence[Results],
        *,
        grid: bool = False,
        strays: Sequence[str] = (),
        path: Path | None = None,
    ) -> None:
        self.name, self.runs, self.path = name, runs, path
        self.grid = grid
        """A grid's runs meet another set's attack by attack, and have a share under any attack."""
        self.strays = strays
        """Runs that lie in a grid's folder, and are not of the grid."""

    @staticmethod
    def of(source: "Results | RunSet") -> "RunSet":
        if isinstance(source, RunSet):
            return source
        return RunSet(source.info.name, [source], path=source.path)

    def holding(self, runs: Sequence[Results]) -> "RunSet":
        """The same set with other members."""
        return RunSet(self.name, runs, grid=self.grid, strays=self.strays, path=self.path)

    def using(self, grading: str | None) -> "RunSet":
        """The same runs through another grading."""
        return self.holding([run.using(grading) for run in self.runs])
