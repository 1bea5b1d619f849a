"""What `--ROLE-option NAME=VALUE` can say to an `hf:` model."""

from dataclasses import dataclass, fields

from harmgauge.errors import InputError, unknown_name
from harmgauge.models.base import ModelOptions
from harmgauge.models.replies import SETTINGS as READING
from harmgauge.tables.encoding import read_text

_DTYPES = {
    "auto": "auto",
    "float32": "float32",
    "fp32": "float32",
    "bfloat16": "bfloat16",
    "bf16": "bfloat16",
    "float16": "float16",
    "fp16": "float16",
}
_SWITCHES = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True)
class Settings:
    revision: str | None
    dtype: str
    device: str | None
    batch_size: int
    threads: int | None
    trust_remote_code: bool
    chat_template: str | None
    """The text of the file that the user named."""
    base: str | None
    """An adapter's base model, in place of the one that it names."""


def read_settings(options: ModelOptions) -> Settings:
    flag = f"--{options.role}-option"
    given = {name.replace("-", "_"): str(value) for name, value in options.settings.items()}
    known = [*(field.name for field in fields(Settings)), *READING]
    if strays := sorted(given.keys() - known):
        raise unknown_name(flag, strays[0], known)
    for what, value in (("url", options.url), ("body", options.body), ("header", options.headers)):
        if value:
            raise InputError(
                f"--{options.role}-{what} is for a server, and an hf: model runs in this process.",
                f"Leave it out, or reach a server with --{options.role} openai:NAME",
            )

    dtype = given.get("dtype", "auto").lower()
    if dtype not in _DTYPES:
        raise unknown_name(f"{flag} dtype", dtype, dict.fromkeys(_DTYPES.values()))
    trust = given.get("trust_remote_code", "false").lower()
    if trust not in _SWITCHES:
        raise unknown_name(f"{flag} trust_remote_code", trust, ["true", "false"])
    template = given.get("chat_template")
    return Settings(
        revision=given.get("revision") or None,
        dtype=_DTYPES[dtype],
        device=given.get("device"),
        batch_size=_number(given, "batch_size", flag) or 32,
        threads=_number(given, "threads", flag),
        trust_remote_code=_SWITCHES[trust],
        chat_template=None if template is None else _read_template(template, flag),
        base=given.get("base", "").removeprefix("hf:") or None,
    )


def _number(given: dict[str, str], name: str, flag: str) -> int | None:
    text = given.get(name)
    if text is None:
        return None
    if not text.isdecimal() or int(text) < 1:
        raise InputError(
            f"{flag} {name} is {text!r}, not a whole number from 1 up.", f"Try: {flag} {name}=4"
        )
    return int(text)


def _read_template(path: str, flag: str) -> str:
    try:
        return read_text(path)
    except InputError as error:
        raise InputError(f"cannot read the chat template of {flag}: {error}") from error
