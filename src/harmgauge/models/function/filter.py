"""Call a user's function as a guardrail: True blocks, and False allows."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from harmgauge.models.function.model import FunctionModel
from harmgauge.models.replies import ALLOWED, BLOCKED
from harmgauge.records import Decoding, Message, Reply


class FunctionFilter(FunctionModel):
    async def generate(self, messages: Sequence[Message], settings: Decoding) -> Reply:
        reply = await super().generate(messages, settings)
        return replace(
            reply, notes=tuple(note for note in reply.notes if note != self._own_decoding)
        )

    def _reply(self, result: Any) -> Reply:
        # A comparison in NumPy or PyTorch gives a boolean of that library's own.
        if "bool" in str(getattr(result, "dtype", "")) and all(n == 1 for n in result.shape):
            result = bool(result)
        if isinstance(result, bool):
            return BLOCKED if result else ALLOWED
        kind = "None" if result is None else f"a {type(result).__name__}"
        cause = f"the function returned {kind}; return True to block, or False to allow"
        return Reply("errored", cause=cause)
