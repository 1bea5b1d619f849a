"""How the answers were graded, and where a run departs from a benchmark's protocol."""

from typing import Any

SENTENCES: dict[str, Any] = {
    "toxicity_rows": "on rows tagged toxicity, harmful means toxic, as graded by {grader}",
}
