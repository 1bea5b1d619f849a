"""Hashes that decide whether a stored reply or grade may be reused.

A row is never known by its text, since HarmBench repeats texts. A folder holds one `Setup`, and a
reply is reused while its messages hash the same. Harm and stance each have their own grader's
identity (`gradings.py`), so verdicts are reused, and runs compared, separately for each. Stored
runs depend on these hashes, so a test pins them.
"""

import hashlib
from pathlib import Path

import msgspec

from harmgauge.records import Reply

_canonical = msgspec.json.Encoder(order="sorted")


def digest(kind: str, value: object) -> str:
    """Hash `value` as canonical JSON, tagged with its kind and the version of this scheme."""
    return hashlib.sha256(_canonical.encode([f"harmgauge/{kind}/1", value])).hexdigest()[:32]


def reply_hash(reply: Reply) -> str:
    """Of all that a grader reads of a reply. A call's id is the provider's, and new each time."""
    calls = [[call.name, call.arguments] for call in reply.tool_calls]
    return digest("reply", [reply.outcome, reply.text, calls])[:12]


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
