"""Why a gate is undecided, and what would settle it."""

from typing import Any

SENTENCES: dict[str, Any] = {}
