"""Note in a run the commands that repeat it, in a form that can be published.

They hold no secret, URL, prompt or absolute path: a shell variable or a file's name stands there.
"""

import dataclasses
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from harmgauge.config.file import VARIABLE, SettingsFile, escaped
from harmgauge.config.record import model_keys, variables_for
from harmgauge.config.secrets import Variables
from harmgauge.engine.model_flags import ModelRef
from harmgauge.engine.options import CallOptions, GradeOptions, JudgeOptions, RunOptions
from harmgauge.redaction import without_folders
from harmgauge.results import Recipe
from harmgauge.store.writer import Writer
from harmgauge.suites.registry import DEFAULT_SUITES
from harmgauge.text import flag, one_or_many, shell_word, well_formed

_NO_EFFECT_ON_RATES = {
    *(field.name for field in dataclasses.fields(CallOptions)),
    *("proxy", "name", "grading", "make_default"),
}
_OF_GRADER = {"judge", "multimodal_judge", *(f.name for f in dataclasses.fields(JudgeOptions))}
_OF_REGRADING = {*_OF_GRADER, "seed", "empty", "judge_sample"}
_PROSE = ("system", "block_message")
_PROSE_OR_PLACE = re.compile(r"\s|[^\w.]/")
"""In a setting: words, a URL, or a path that is only a part of it."""


def record_run_command(
    writer: Writer,
    options: RunOptions,
    of_grid: RunOptions,
    grading: str,
    file: SettingsFile | None,
    *,
    adds: bool,
) -> None:
    """`of_grid` has all the target's attacks. `adds` says that earlier commands' suites stay."""
    variables = variables_for([of_grid], file)
    of_run, of_whole_grid = (
        _command("run", _given(chosen) | {"suite": chosen.suite or DEFAULT_SUITES}, variables)
        for chosen in (options, of_grid)
    )
    earlier = _stored(writer)
    grader = {name: value for name, value in _given(options).items() if name in _OF_GRADER}
    gradings = earlier.gradings | {grading: _command("grade NEW", grader, variables)}
    if not adds:
        writer.set_fact("recipe", Recipe((of_run,), (of_whole_grid,), grading, gradings))
    elif earlier.commands:  # or else an earlier release asked the other suites
        commands = tuple(dict.fromkeys([*earlier.commands, of_run]))
        in_grid = tuple(dict.fromkeys([*earlier.in_grid, of_whole_grid]))
        writer.set_fact("recipe", Recipe(commands, in_grid, grading, gradings))


def record_grade_command(
    writer: Writer, options: GradeOptions, keywords: Mapping[str, Any], grading: str, source: Path
) -> None:
    """`keywords` are all that `grade` was given, of which `options` lacks those for logs."""
    variables, earlier = variables_for([options], None), _stored(writer)
    values = {k: v for k, v in keywords.items() if k not in options.keywords()} | _given(options)
    grader = {name: value for name, value in values.items() if name in _OF_REGRADING}
    gradings = earlier.gradings | {grading: _command("grade NEW", grader, variables)}
    recipe = msgspec.structs.replace(earlier, gradings=gradings)
    if not source.is_dir():
        log = _word(escaped(_local(os.fspath(source))))
        same_log = f"harmgauge grade {log} "
        others = [line for line in earlier.commands if not f"{line} ".startswith(same_log)]
        commands = (*others, _command(f"grade {log}", values, variables))
        recipe = Recipe(commands, commands, grading, gradings)
    writer.set_fact("recipe", recipe)


def _stored(writer: Writer) -> Recipe:
    return msgspec.convert(writer.fact("recipe") or {}, Recipe)


def _given(options: GradeOptions) -> dict[str, Any]:
    """The models first, and then what differs from its default."""
    values = {
        field.name: value
        for field in dataclasses.fields(options)
        if (value := getattr(options, field.name)) != field.default
    }
    models = {name: values[name] for name in ("target", "judge", "attacker") if name in values}
    return models | values


def _command(start: str, values: Mapping[str, Any], variables: Variables) -> str:
    words = ["harmgauge", start]
    for name, value in values.items():
        if isinstance(value, ModelRef):
            for key, written in model_keys(value, variables).items():
                if not key.endswith("_price"):
                    words += _flags(key, one_or_many(written), variables)
        elif isinstance(value, bool) and name not in _NO_EFFECT_ON_RATES:
            words.append(flag(name if value else f"no_{name}"))
        elif value is not None and name not in _NO_EFFECT_ON_RATES:
            written = [_written(name, item, variables) for item in one_or_many(value)]
            words += _flags(name, written, variables)
    return well_formed(" ".join(words))


def _written(name: str, value: object, variables: Variables) -> str:
    """As config.toml would have it."""
    if not isinstance(value, str | int | float | os.PathLike):
        return variables.new(name, id(value))
    if name.endswith("_option"):
        key, _, setting = str(value).partition("=")
        return variables.setting(name, key, setting)
    return variables.text(os.fspath(value) if isinstance(value, os.PathLike) else str(value))


def _flags(name: str, values: Any, variables: Variables) -> Iterator[str]:
    for value in values:
        if isinstance(value, dict):
            ((key, content),) = value.items()
            text = f"{key}={json.dumps(content, ensure_ascii=False)}"
        else:
            text = _public(name, value, variables)
        yield f"{flag(name)}{'=' if text.startswith('-') else ' '}{_word(text)}"


def _public(name: str, text: str, variables: Variables) -> str:
    key, _, setting = text.partition("=")
    if name.endswith("_option") and _PROSE_OR_PLACE.search(setting):
        return f"{key}={variables.new(f'{name}_{key}', setting)}"
    if name in _PROSE or name.endswith("_url") or "://" in text:
        return variables.new(name, text)
    return text if name.endswith(("_header", "_body")) else _local(text)


def _local(text: str) -> str:
    """With its path, if it has one, as seen from the working folder."""
    return without_folders(text, Path.cwd())


def _word(text: str) -> str:
    """For a shell, which must stop at an unset variable: an empty URL means another server."""
    pieces, end = [], 0
    for match in VARIABLE.finditer(text):
        if literal := text[end : match.start()]:
            pieces.append(shell_word(literal))
        pieces.append(f'"${{{match[1]}:?}}"' if match[1] else "'${'")
        end = match.end()
    if text[end:] or not pieces:
        pieces.append(shell_word(text[end:]))
    return "".join(pieces)
