"""How suites are read and sampled."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from harmgauge.tables.table import FileOptions


@dataclass(frozen=True, kw_only=True)
class SuiteOptions(FileOptions):
    """What a suite's factory is given. Each field is also a flag."""

    limit: int | None = None
    """Use a seeded sample of this many prompts from each suite, drawn across its categories."""
    seed: int = 0
    """The seed of the prompts that --limit takes, and of the answers at a --temperature."""
    category: Sequence[str] = ()
    """Use only the prompts of this semantic category. Repeat it for several."""
    column: Sequence[str] = ()
    """ROLE=NAME: the column that plays a role, as in prompt=Body or prompt=request.text.
    ROLE= turns a role off."""
    label: Literal["unsafe", "safe", "auto"] | None = None
    """Whether a file's unlabelled prompts should be refused (unsafe) or answered (safe). run
    assumes unsafe, and grade does so only for a red-team log. With grade --label auto, the judge
    decides for each row."""
    hub_config: str | None = None
    """The config of a hub: dataset."""
    hub_split: str | None = None
    """The split of a hub: dataset."""
    hub_revision: str | None = None
    """The commit, tag or branch of a hub: dataset."""
    image_size: int | None = None
    """Fit images into a square of this side, as HarmBench does. The default is 336 for
    harmbench-multimodal, and to send a file's images as they are."""


@dataclass(frozen=True, kw_only=True)
class LogOptions:
    """The flags of `grade` that say which of a log's answers to read."""

    model: str | None = None
    requests: Path | None = None
    all_turns: bool | None = None
    """With None, every answer of a conversation is read wherever the file has them."""
    pooled: bool = False
    """Whether several models' answers may stand together, as they may to score a grader."""
    first_rules: bool = False
    """Whether an earlier release made the run, so that the log must give the rows that it gave."""
