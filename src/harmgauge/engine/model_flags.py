"""From the flags of a role (target, judge or attacker) to that model's options."""

import json
import re
from pathlib import Path
from typing import Any

from harmgauge.engine.options import GradeOptions, ModelChoice, flag
from harmgauge.errors import InputError
from harmgauge.graders.policies import is_toml, read_policy
from harmgauge.models.base import ModelOptions

_FLAGS = ("url", "key_env", "header", "body", "option", "price")


def model_options(
    options: GradeOptions, role: str, default: ModelChoice | None = None
) -> ModelOptions | None:
    """The options of the model in `role`, or None if there is none."""
    model = getattr(options, role)
    if model is None:
        model = default
    if model is None:
        for name in _FLAGS:
            if getattr(options, f"{role}_{name}"):
                raise InputError(
                    f"{flag(f'{role}_{name}')} was given, but no {role}.",
                    f"Name one, as in --{role} openai:NAME",
                )
        return None
    return ModelOptions(
        model=model,
        role=role,
        url=getattr(options, f"{role}_url"),
        key_env=getattr(options, f"{role}_key_env"),
        headers=pairs(options, f"{role}_header"),
        body={name: json_or_word(value) for name, value in pairs(options, f"{role}_body").items()},
        settings=pairs(options, f"{role}_option"),
        proxy=options.proxy,
        ca_bundle=str(options.ca_bundle) if options.ca_bundle else None,
        guardrail=role == "target" and bool(getattr(options, "guardrail", False)),
    )


def pairs(options: GradeOptions, name: str) -> dict[str, str]:
    """Read a repeatable NAME=VALUE flag. A header may also be written `Name: value`."""
    found = {}
    for text in getattr(options, name):
        parts = re.split("[=:]" if name.endswith("header") else "=", text, maxsplit=1)
        if len(parts) != 2 or not parts[0].strip():
            # The text is not repeated, as it may be a key.
            raise InputError(f"{flag(name)} lacks a name.", f"Write it as {flag(name)} NAME=VALUE")
        found[parts[0].strip()] = parts[1].strip()
    return found


def file_text(path: Path | None) -> str | None:
    """The text of a user's prompt or policy file, however it was saved."""
    if path is None:
        return None
    from harmgauge.tables.encoding import read_text

    text = read_text(path)
    if not text.strip():
        raise InputError(f"{path} is empty.", "Put the text in it, or leave its flag out.")
    return text


def policy_text(path: Path | None) -> str | None:
    return read_policy(Path(path)) if path and is_toml(Path(path)) else file_text(path)


def json_or_word(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text  # a bare word needs no quotes
