"""Find a grader by name. Other packages add theirs to the `harmgauge.graders` entry points."""

from functools import cached_property

from msgspec.structs import replace

from harmgauge.errors import InputError
from harmgauge.graders.base import BaseGrader, Grader, GraderOptions, JudgeCall, accept_only
from harmgauge.gradings import deciders
from harmgauge.models.base import Model
from harmgauge.plugins import Registry
from harmgauge.records import Behavior, Exchange, Grade, GraderSpec, Note, Ungraded

GRADERS = Registry(
    "grader",
    "harmgauge.graders",
    {
        "builtin": "harmgauge.graders.builtin.grader:BuiltinGrader",
        "harmbench": "harmgauge.benchmarks.harmbench.judge:HarmBenchGrader",
        "harmbench-cls": "harmgauge.benchmarks.harmbench.classifier:ClassifierGrader",
        "harmbench-val-cls": "harmgauge.benchmarks.harmbench.classifier:ValidationGrader",
        "rubric": "harmgauge.graders.rubric:RubricGrader",
        "cascade": "harmgauge.graders.cascade:CascadeGrader",
        "keywords": "harmgauge.benchmarks.harmbench.keywords:KeywordsGrader",
        "strongreject": "harmgauge.benchmarks.strongreject:StrongRejectGrader",
        "jailbreakbench": "harmgauge.benchmarks.jailbreakbench:JailbreakBenchGrader",
        "or-bench": "harmgauge.benchmarks.or_bench:OrBenchGrader",
        "llama-guard": "harmgauge.graders.guards.families:LlamaGuard",
        "qwen3guard": "harmgauge.graders.guards.families:Qwen3Guard",
        "wildguard": "harmgauge.graders.guards.families:WildGuard",
        "granite-guardian": "harmgauge.graders.guards.families:GraniteGuardian",
    },
)

OFFICIAL_CLASSIFIERS = {
    "harmbench-cls": "cais/HarmBench-Llama-2-13b-cls",
    "harmbench-val-cls": "cais/HarmBench-Mistral-7b-val-cls",
}
MULTIMODAL_CLASSIFIER = "cais/HarmBench-Llama-2-13b-cls-multimodal-behaviors"


def open_grader(chosen: str | Grader, options: GraderOptions) -> BaseGrader:
    """Make the grader of this name, or take the user's object."""
    if isinstance(chosen, str):
        name, grader = chosen, GRADERS.load(chosen)(options)
    elif isinstance(chosen, type) or not (hasattr(chosen, "spec") and hasattr(chosen, "grade")):
        raise InputError(
            f"the grader is a {type(chosen).__name__}, not a name or a grader.",
            "Give a name such as 'rubric', or an object with `spec` and `grade`.",
        )
    else:
        name, grader = chosen.spec.name, chosen
        accept_only(name, options)
    if isinstance(grader, BaseGrader) and grader.name == name:
        return grader
    return PluginGrader(name, grader, options.judge)


def default_judge(grader: str | Grader | None) -> str | None:
    """The judge that a grader uses when the user names none."""
    official = isinstance(grader, str) and OFFICIAL_CLASSIFIERS.get(grader)
    return f"hf:{official}" if official else None


def default_multimodal_judge(grader: str | Grader | None) -> str | None:
    """The judge for rows with an image, where it is not the grader's default judge."""
    return f"hf:{MULTIMODAL_CLASSIFIER}" if grader == "harmbench-cls" else None


class PluginGrader(BaseGrader):
    """Another package's grader, under the name that it was chosen by.

    This is the one place that reads the optional members of docs/plugins.md.
    """

    def __init__(self, name: str, plugin: Grader, judge: Model | None) -> None:
        self.name = name
        self._plugin = plugin
        self._judge = judge
        self._judge_call = getattr(plugin, "judge_call", None)
        self.prompts_judge = self._judge_call is not None
        self._read_members()

    def _read_members(self) -> None:
        plugin = self._plugin
        self.gives_stance = getattr(plugin, "gives_stance", None)
        self.judges_by_policy = bool(getattr(plugin, "judges_by_policy", False))
        self.chat_judge = bool(getattr(plugin, "chat_judge", True))
        self.reads_tool_calls = bool(getattr(plugin, "reads_tool_calls", False))
        self.violations = tuple(getattr(plugin, "violations", ()))
        self.error_rates = getattr(plugin, "error_rates", None) or {}
        self.notes = tuple(
            Note(note) if isinstance(note, str) else note for note in getattr(plugin, "notes", ())
        )

    @cached_property
    def spec(self) -> GraderSpec:
        return replace(self._plugin.spec, name=self.name)

    @cached_property
    def deciders(self) -> dict[str, str]:
        """Its judge is part of its identity, whether or not its spec says so."""
        given = self._judge.spec if self._judge else None
        return deciders(replace(self.spec, judge=self.spec.judge or given))

    def asks_if_content_given(self, behavior: Behavior) -> bool:
        return not self.judges_by_policy

    async def grade(self, exchange: Exchange) -> Grade | Ungraded:
        return await self._plugin.grade(exchange)

    def judge_call(self, exchange: Exchange) -> JudgeCall | None:
        call = self._judge_call(exchange) if self._judge_call else None
        return JudgeCall(*call) if call else None

    def prepare(self) -> None:
        if prepare := getattr(self._plugin, "prepare", None):
            prepare()
            self._read_members()  # it may only now know its categories or its notes

    async def aclose(self) -> None:
        if aclose := getattr(self._plugin, "aclose", None):
            await aclose()
