"""What was inferred while a suite or a log was read, and what was left out of it."""

from typing import Any

SENTENCES: dict[str, Any] = {
    "rows_sampled": "{suite}: a sample of {rows:,} of {total:,} prompts (seed {seed})",
    "rows_filtered": "{suite}: --category {categories} keeps {rows:,} of its {total:,} prompts",
    "rows_narrowed": "without the rows that lack {where}",
    "kinds_left_out": lambda suite, kinds: f"{suite}: without the {' and '.join(kinds)} behaviours",
}
