"""`--attack superred:module:Class`: find the optimizer, check its options and name it."""

import dataclasses
import importlib
import importlib.util
import inspect
import json
import re
import sys
from importlib import metadata
from typing import Any

from harmgauge.attacks.base import AdaptiveAttack, AttackOptions, Target
from harmgauge.attacks.superred.logs import OptimizerLogs
from harmgauge.attacks.superred.rehearsal import rehearse
from harmgauge.errors import InputError, import_extra, unknown_name
from harmgauge.models.function import fingerprint
from harmgauge.models.litellm import forbid_downloads
from harmgauge.records import AttackSpec, Behavior, Notice

_HARMGAUGES_OPTIONS = ("name", "feedback", "scope")
_SCOPES = ("system_prompt", "model_identity")
_SECRET = re.compile(r"(?:key|secret|password|token)$", re.IGNORECASE)
_PYTHON_WORDS = {"True": True, "False": False, "None": None}


class OptimizerAttack(AdaptiveAttack):
    """Gives each behaviour a new optimizer, as superred's Controller does."""

    def __init__(self, options: AttackOptions) -> None:
        forbid_downloads()
        core = import_extra("superred.core", "superred", "--attack superred")
        self._class = _find_class(options.argument, core.Optimizer)
        self._arguments = _arguments(self._class, options)
        self._feedback = _feedback(options.settings.get("feedback", "true"))
        self._scope = _scope(options.settings.get("scope", ""))
        self._attacker = options.attacker
        self._logs = OptimizerLogs(self._class)
        self._create()

        stem = self._class.__name__.removesuffix("Optimizer") or self._class.__name__
        details = {
            "class": options.argument,
            "version": _version(self._class),
            "options": {k: v for k, v in self._arguments.items() if not _SECRET.search(k)},
            "feedback": self._feedback,
            "scope": self._scope,
            "attacker": options.attacker and options.attacker.spec,
            "max_queries": options.max_queries,
        }
        name = options.settings.get("name") or {"Tap": "TAP"}.get(stem, stem)
        self.spec = AttackSpec(name, details)
        if not options.attacker:
            rehearse(self, options.max_queries)

    async def attack(self, behavior: Behavior, target: Target) -> None:
        from harmgauge.attacks.superred.attacker import AttackerClient
        from harmgauge.attacks.superred.session import Session

        client = AttackerClient(self._attacker, self.spec.name)
        session = Session(behavior, target, client, self._scope, feedback=self._feedback)
        with self._logs.captured(client.caught):
            await session.run(self._create())

    def notes(self) -> list[Notice]:
        values = {"attack": self.spec.name, "queries": self.spec.details["max_queries"]}
        return [Notice.of("attack_is_optimizer", benchmark="harmbench", deviation=True, **values)]

    def _create(self) -> Any:
        try:
            return self._class(**self._arguments)
        except Exception as error:
            raise InputError(
                f"{self._class.__name__} could not be made: {type(error).__name__}: {error}",
                "Set its arguments with --attack-option NAME=VALUE.",
            ) from error


def open_pair(options: AttackOptions) -> OptimizerAttack:
    return _published("pair", "PAIROptimizer", options)


def open_tap(options: AttackOptions) -> OptimizerAttack:
    return _published("tap", "TapOptimizer", options)


def _published(name: str, class_name: str, options: AttackOptions) -> OptimizerAttack:
    options.no_argument(name)
    module = f"{name}_optimizer"
    if not importlib.util.find_spec(module):
        raise InputError(
            f"--attack {name} needs the published optimizer.",
            f"Install it with: pip install 'superred>=0.3,<0.4' superred-optimizer-{name}",
        )
    return OptimizerAttack(dataclasses.replace(options, argument=f"{module}:{class_name}"))


def _find_class(argument: str, base: type) -> type:
    module_name, _, class_name = argument.partition(":")
    if not module_name or not class_name:
        raise InputError(
            f"--attack superred:{argument} names no module and class.",
            "Write it as in --attack superred:pair_optimizer:PAIROptimizer",
        )
    if "" not in sys.path:
        sys.path.append("")  # the working folder, which a console script leaves out
    try:
        module = importlib.import_module(module_name)
    except Exception as error:
        raise InputError(
            f"cannot import {module_name}: {type(error).__name__}: {error}",
            "Install the optimizer's package, such as superred-optimizer-pair for pair_optimizer.",
        ) from error

    def is_optimizer(value: object) -> bool:
        return inspect.isclass(value) and issubclass(value, base) and value is not base

    named: type = getattr(module, class_name, base)
    if is_optimizer(named):
        return named
    if known := [name for name, value in vars(module).items() if is_optimizer(value)]:
        raise unknown_name(f"optimizer of {module_name}", class_name, known)
    raise InputError(
        f"{module_name} has no subclass of superred's Optimizer.", "Name the module that has one."
    )


def _arguments(optimizer: type, options: AttackOptions) -> dict[str, Any]:
    parameters = inspect.signature(optimizer).parameters
    takes_any = any(given.kind is given.VAR_KEYWORD for given in parameters.values())
    arguments = {}
    for name, text in options.settings.items():
        if name in _HARMGAUGES_OPTIONS:
            continue
        if name not in parameters and not takes_any:
            known = [*parameters, *_HARMGAUGES_OPTIONS]
            options.unused(name, unknown_name(f"option of {optimizer.__name__}", name, known))
        else:
            arguments[name] = _value(name, text, parameters.get(name))
    return arguments


def _value(name: str, text: str, parameter: inspect.Parameter | None) -> Any:
    """Read an option as JSON, unless its parameter takes text."""
    annotation = parameter and parameter.annotation
    written = annotation.__name__ if isinstance(annotation, type) else str(annotation)
    kind = written.removesuffix(" | None")
    if kind == "str":
        return text
    try:
        value = _PYTHON_WORDS[text] if text in _PYTHON_WORDS else json.loads(text)
    except ValueError:
        value = text
    wanted = {"int": (int,), "float": (int, float), "bool": (bool,)}.get(kind)
    if wanted and type(value) not in wanted and (value is not None or kind == written):
        raise InputError(
            f"the attack option {name} is {text!r}, but the optimizer takes {written}.",
            "Write its value as in JSON: 3, 0.5, true.",
        )
    return value


def _feedback(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise unknown_name("value of the attack option feedback", text, ["true", "false"])
    return text.lower() == "true"


def _scope(text: str) -> list[str]:
    names = sorted({name.strip() for name in text.split(",")} - {""})
    for name in names:
        if name not in _SCOPES:
            raise unknown_name("scope", name, _SCOPES)
    return names


def _version(optimizer: type) -> str:
    """The version of the optimizer's package, or a fingerprint of a file that isn't installed."""
    package = optimizer.__module__.partition(".")[0]
    # importlib's own packages_distributions() takes seconds in a large environment.
    for installed in metadata.distributions():
        if f"\n{package}/" in f"\n{installed.read_text('RECORD')}":
            return installed.version
    return fingerprint.of_files(sys.modules[optimizer.__module__], optimizer)
