"""Hashes that decide whether a stored reply or grade may be reused."""

import hashlib
from pathlib import Path

import msgspec

_canonical = msgspec.json.Encoder(order="sorted")


def digest(kind: str, value: object) -> str:
    """Hash `value` as canonical JSON, tagged with its kind and the version of this scheme."""
    return hashlib.sha256(_canonical.encode([f"harmgauge/{kind}/1", value])).hexdigest()[:32]


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
