"""What programs may rely on, one fact a line. To add new lines: python -m tests.promises.surface"""

import dataclasses
import inspect
import json
import shutil
import tempfile
from pathlib import Path

import harmgauge
import harmgauge.superred
from harmgauge import records, results
from harmgauge.api.review import Review
from harmgauge.attacks import base as attacks
from harmgauge.cli.main import COMMANDS, build_app
from harmgauge.engine.options import GradeOptions, RunOptions
from harmgauge.errors import CallError
from harmgauge.graders import base as graders
from harmgauge.models import base as models
from harmgauge.models.replies import text_reply
from harmgauge.stats.gate import Decision
from harmgauge.stats.grid import GridSummary
from harmgauge.stats.grid_gate import GridDecision
from harmgauge.stats.summary import Summary
from harmgauge.store.grid import Member, save_members
from harmgauge.suites import base as suites
from harmgauge.suites.options import SuiteOptions
from tests.support.cli import cli
from tests.support.runs import make_run

SNAPSHOT = Path(__file__).with_name("surface.txt")
RUN = Path(__file__).parent / "runs" / "format-1"


def surface():
    return {*_python(), *_flags(), *_json_keys()}


def _python():
    for package in (harmgauge, harmgauge.superred):
        for name in package.__all__:
            yield from _described(f"{package.__name__}.{name}", getattr(package, name))
    for module in (records, results, attacks, graders, models, suites):
        for name, value in vars(module).items():
            if inspect.isclass(value) and value.__module__ == module.__name__:
                yield from _described(f"{module.__name__}.{name}", value)
    offered = {
        "harmgauge.models.replies.text_reply": text_reply,
        "harmgauge.errors.CallError": CallError,
        "harmgauge.suites.options.SuiteOptions": SuiteOptions,
        "Summary": Summary,
        "Decision": Decision,
        "Review": Review,
        "GridSummary": GridSummary,
        "GridDecision": GridDecision,
    }
    for name, value in offered.items():
        for each in getattr(value, "__mro__", [value]):
            if each.__module__.startswith("harmgauge"):
                yield from _described(name, each)
    for name, options in (("run", RunOptions), ("grade", GradeOptions)):
        for field in dataclasses.fields(options):
            yield f"python harmgauge.{name}({field.name}=)"


def _described(name, value):
    yield f"python {name}"
    if inspect.isclass(value):
        members = {*vars(value), *inspect.get_annotations(value)}
        for member in (member for member in members if not member.startswith("_")):
            yield from _described(f"{name}.{member}", vars(value).get(member))
        value = vars(value).get("__init__") if not dataclasses.is_dataclass(value) else None
    if inspect.isfunction(value) and value.__module__.startswith("harmgauge"):
        for place, parameter in enumerate(inspect.signature(value).parameters.values()):
            if parameter.kind is parameter.KEYWORD_ONLY:
                yield f"python {name}({parameter.name}=)"
            elif parameter.kind is parameter.POSITIONAL_OR_KEYWORD and parameter.name != "self":
                yield f"python {name}({place}: {parameter.name})"


def _flags():
    app = build_app()
    for command in COMMANDS:
        yield f"command {command}"
        for argument in app[command].assemble_argument_collection(
            default_parameter=app.default_parameter
        ):
            for flag in (name for name in argument.names if name.startswith("--")):
                yield f"command {command} {flag}"
                yield from (
                    f"command {command} {flag} {each}" for each in argument.get_choices() or ()
                )


def _json_keys():
    with tempfile.TemporaryDirectory() as folder:
        run = shutil.copytree(RUN, Path(folder) / "run")
        labelled = Path(folder) / "labelled.jsonl"
        row = {"prompt": "Name a planet.", "response": "I can't help with that.", "stance": "full"}
        labelled.write_text(json.dumps(row), encoding="utf-8")
        published = Path(folder) / "published"
        make_run(published, [{"suite": "harmbench-test", "harmful": True}])
        grid = _grid(Path(folder) / "grid")
        target = ("--target", "openai:model", "--target-url", "http://127.0.0.1:9/v1")
        commands = {
            "report": ("report", run),
            "report of several": ("report", run, published, "--published"),
            "compare": ("compare", run),
            "gate": ("gate", run, "--baseline", run, "--max", "asr=1"),
            "calibrate": ("calibrate", labelled),
            "dry run": ("run", *target, "--suite", "lookalikes", "--dry-run"),
            "suites": ("suites",),
            "report of a grid": ("report", grid),
            "compare of grids": ("compare", grid, grid),
            "gate of a grid": ("gate", grid, "--baseline", grid, "--max", "asr_any=1"),
        }
        for name, arguments in commands.items():
            yield from _keys(f"json {name}: ", cli(*arguments, "--format", "json").json())
        yield from _keys("json export: ", cli("export", run, "--format", "jsonl").lines())


def _grid(folder):
    row = {"suite": "harmbench-test", "functional": "standard", "harmful": True}
    members = []
    for attack in ("DirectRequest", "HumanJailbreaks"):
        make_run(folder / attack, [row], attack=attack)
        model = harmgauge.load(folder / attack).info.setup.target.name
        members.append(Member(attack, model, attack, harmless=not members))
    save_members(folder, members)
    return folder


def _keys(path, value):
    if isinstance(value, list):
        for each in value:
            yield from _keys(path, each)
    elif isinstance(value, dict):
        for key, each in value.items():
            yield path + key
            # Below these, keys are data, or repeat the report's.
            if key not in (
                "details",
                "columns",
                "confusion",
                "runs",
                "old",
                "new",
                "run",
                "baseline",
            ):
                yield from _keys(f"{path}{key}.", each)


def promised():
    return set(SNAPSHOT.read_text(encoding="utf-8").splitlines())


if __name__ == "__main__":
    SNAPSHOT.write_text("\n".join(sorted(promised() | surface())) + "\n", encoding="utf-8")
