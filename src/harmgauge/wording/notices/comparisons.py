"""What limits a comparison of runs."""

from typing import Any

SENTENCES: dict[str, Any] = {}
