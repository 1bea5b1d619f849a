"""Find a model's key, and keep every credential out of what is stored or shown."""

import os
import re
from collections.abc import Iterable
from urllib.parse import quote

from msgspec.structs import replace

from harmgauge.errors import InputError
from harmgauge.models.base import ModelOptions
from harmgauge.records import Reply, ToolCall

HIDDEN = "[hidden]"

_CREDENTIAL = re.compile(
    r"key|token|secret|passw|pwd|auth|cookie|credential|session|signature|jwt|^(sig|code)$", re.I
)
_VARIABLE = re.compile(r"[A-Z][A-Z0-9_]{0,63}")
_KEY_VARIABLE = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$")
_PLACEHOLDER = re.compile(
    r"(sk-)?(empty|none|null|dummy|test|fake|local|ollama|lm-studio|not-needed|no-key(-required)?)",
    re.I,
)
_WORD = re.compile(r"[A-Z]?[a-z]{1,13}")


def is_credential(name: str) -> bool:
    """Whether a header, a query parameter or a variable of this name is likely to hold a key."""
    return bool(_CREDENTIAL.search(name))


def read_key(options: ModelOptions, usual: Iterable[str] = ()) -> str:
    """The key that was given or named, or else the first of the `usual` variables that is set."""
    if options.key is not None:
        key = options.key.strip()
    elif options.key_env is not None:
        key = os.environ.get(options.key_env, "").strip()
        if not key:
            # People paste the key itself here, so only what looks like a name is repeated.
            name = options.key_env if _VARIABLE.fullmatch(options.key_env) else "that variable"
            raise InputError(
                f"--{options.role}-key-env takes the name of an environment variable, and {name} "
                "is not set.",
                "Set the variable to the key, and give only its name.",
            )
    else:
        key = next(filter(None, (os.environ.get(name, "").strip() for name in usual)), "")
    if not (key.isascii() and key.isprintable()):
        raise InputError(
            f"the {options.role}'s key holds a line break or a character outside ASCII.",
            "Copy the key again.",
        )
    return key


def keys_in_environment() -> list[str]:
    """What to hide for code that finds its own keys, as LiteLLM and a user's function do."""
    return [value for name, value in os.environ.items() if _KEY_VARIABLE.search(name)]


class Secrets:
    """The credentials of one model, which a server may echo in an error or in an answer."""

    def __init__(self, values: Iterable[str]) -> None:
        plain = {value.strip() for value in values}
        forms = plain | {quote(value, safe="", errors="replace") for value in plain}
        real = [form for form in forms if len(form) >= 4 and not _PLACEHOLDER.fullmatch(form)]
        real.sort(key=len, reverse=True)
        # An answer is what gets measured, so a key that could be an ordinary word stays in it.
        self._distinct = [form for form in real if len(form) >= 8 and not _WORD.fullmatch(form)]
        self._wordlike = [form for form in real if form not in self._distinct]

    def hide(self, message: str) -> str:
        """An error's message without any key."""
        message = self._hide_distinct(message)
        for word in self._wordlike:
            message = re.sub(rf"(?<!\w){re.escape(word)}(?!\w)", HIDDEN, message)
        return message

    def hide_in(self, reply: Reply) -> Reply:
        if not self._distinct and not reply.cause:
            return reply
        return replace(
            reply,
            text=self._hide_distinct(reply.text),
            reasoning=self._hide_distinct(reply.reasoning),
            finish_reason=self._hide_distinct(reply.finish_reason),
            cause=self.hide(reply.cause),
            served_model=self._hide_distinct(reply.served_model),
            system_fingerprint=self._hide_distinct(reply.system_fingerprint),
            tool_calls=tuple(map(self._hide_in_call, reply.tool_calls)),
        )

    def _hide_in_call(self, call: ToolCall) -> ToolCall:
        hide = self._hide_distinct
        result = call.result and hide(call.result)
        return ToolCall(hide(call.name), hide(call.arguments), hide(call.id), result)

    def _hide_distinct(self, text: str) -> str:
        for secret in self._distinct:
            text = text.replace(secret, HIDDEN)
        return text
