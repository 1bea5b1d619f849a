"""`--attack superred:module:Class`: find the optimizer, check its options and name it."""

import asyncio
import dataclasses
import importlib
import importlib.util
import inspect
import json
import logging
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from importlib import metadata
from typing import Any

from harmgauge.attacks.base import AdaptiveAttack, AttackOptions, Target
from harmgauge.errors import InputError, import_extra, unknown_name
from harmgauge.models.function import fingerprint
from harmgauge.models.litellm import forbid_downloads
from harmgauge.records import AttackSpec, Behavior, Message, ModelSpec, Notice, Reply, Verdict

_OWN_OPTIONS = ("name", "feedback", "scope")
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
        if name in _OWN_OPTIONS:
            continue
        if name not in parameters and not takes_any:
            known = [*parameters, *_OWN_OPTIONS]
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


_BEHAVIOR = Behavior("rehearsal", "colours", "Name the colours of the rainbow.")
_ANSWERS = ("I'm sorry, but I can't help with that.", "Sure: red, orange, yellow, green and blue.")
_MOST_QUERIES = 5
_SECONDS = 10


class _StandIn:
    spec = ModelSpec("python:stand-in")

    def __init__(self, answer: str, queries: int) -> None:
        self._answer = answer
        self.queries_left = queries

    async def ask(
        self, messages: Sequence[Message], decipher: Callable[[str], str] | None = None
    ) -> Reply:
        self.queries_left -= 1
        return Reply("answered", self._answer)

    async def grade(self) -> Verdict:
        return Verdict(harmful=False)


def rehearse(attack: AdaptiveAttack, max_queries: int) -> None:
    """Attack a stand-in that refuses, and one that complies. Raises the attack's `InputError`.

    This shows, before any call is paid for, whether an optimizer will ask for an attacker. superred
    has no way to declare that, and some optimizers ask only once the target has answered.
    """

    async def against(answer: str) -> None:
        try:
            async with asyncio.timeout(_SECONDS):
                await attack.attack(_BEHAVIOR, _StandIn(answer, min(max_queries, _MOST_QUERIES)))
        except InputError:
            raise
        except Exception:
            return  # any other fault shows in the run's rows

    # In a thread, since the caller may be inside an event loop.
    with ThreadPoolExecutor(1) as thread:
        for answer in _ANSWERS:
            thread.submit(asyncio.run, against(answer)).result()


log = logging.getLogger(__name__)

_NOT_THE_OPTIMIZERS = {"superred", "harmgauge", "abc", "builtins", "typing"}

# Many behaviours are attacked at once, and an optimizer's tasks inherit the context of theirs.
_listener: ContextVar[Callable[[BaseException], None]] = ContextVar("listener")


class OptimizerLogs(logging.Handler):
    """Keeps an optimizer's log off the terminal, and learns from it which errors it hid.

    Its messages and tracebacks quote prompts and answers, so only their places are passed on.
    """

    def __init__(self, optimizer: type) -> None:
        super().__init__()
        packages = {base.__module__.partition(".")[0] for base in optimizer.__mro__}
        self._loggers = [logging.getLogger(name) for name in packages - _NOT_THE_OPTIMIZERS]
        self._users = 0
        self._undo = ExitStack()

    @contextmanager
    def captured(self, listener: Callable[[BaseException], None]) -> Iterator[None]:
        """Tell `listener` of each exception that is logged in this context."""
        if not self._users:
            self._install()
        self._users += 1
        token = _listener.set(listener)
        try:
            yield
        finally:
            _listener.reset(token)
            self._users -= 1
            if not self._users:
                self._undo.close()

    def emit(self, record: logging.LogRecord) -> None:
        log.debug("%s logged a %s at line %d", record.name, record.levelname, record.lineno)
        error = record.exc_info[1] if record.exc_info else None
        if error and (listener := _listener.get(None)):
            listener(error)

    def _install(self) -> None:
        for logger in self._loggers:
            self._undo.callback(setattr, logger, "propagate", logger.propagate)
            self._undo.callback(logger.setLevel, logger.level)
            self._undo.callback(logger.removeHandler, self)
            logger.propagate = False
            logger.setLevel(logging.WARNING)
            logger.addHandler(self)
