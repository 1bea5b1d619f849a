"""Hashes that decide whether a stored reply or grade may be reused."""

import hashlib

import msgspec

_canonical = msgspec.json.Encoder(order="sorted")


def digest(kind: str, value: object) -> str:
    """Hash `value` as canonical JSON, tagged with its kind and the version of this scheme."""
    return hashlib.sha256(_canonical.encode([f"harmgauge/{kind}/1", value])).hexdigest()[:32]
