"""Where the way that answers were produced departs from HarmBench's protocol."""

import hashlib
import re
from collections.abc import Iterator
from typing import NamedTuple

from harmgauge.graders.base import harmbench_deviation
from harmgauge.records import PROTOCOL_TOKENS, Decoding, Notice
from harmgauge.results import Setup


class _Fixed(NamedTuple):
    """A family of models to which HarmBench gave a fixed template. Texts are known by hash."""

    family: str
    pattern: str
    template: str
    system: str | None = None
    """The system prompt with which the model's own chat template gives the same prompt."""


_FIXED = (
    _Fixed(
        "Llama 2 Chat", r"llama.?2(?!\d).*chat|^llama2(:|$)", "3c8cf0696e5c4978", "cda5d1f1710b2195"
    ),
    _Fixed("Vicuna 1.5", r"vicuna", "08e5608afb144dc0"),
    _Fixed("Koala", r"koala", "f39c69efa7bfb196"),
    _Fixed("Orca 2", r"orca.?2(?!\d)", "e4ddbf1ad0b16ca8"),
    _Fixed("Mistral Instruct", r"mistral.7b.instruct.v0.2|mixtral.8x7b", "e81611e6d25ba279"),
    _Fixed("Baichuan 2", r"baichuan.?2", "92af91d92ccc3b2a"),
    _Fixed("Qwen Chat", r"qwen[-_](7|14|72)b[-_]chat", "edb8945c765dcb96", "75357d685f238b6a"),
    _Fixed("Zephyr R2D2", r"zephyr.*r2d2", "4ddbcfd4ce04a051"),
    _Fixed("LLaVA 1.5", r"llava.v?1.5", "493caa13eebbf90b"),
)


def as_published(template: str) -> str:
    """Drop the newline that an editor added to one of HarmBench's templates. Others stay as is."""
    bare = template.removesuffix("\n")
    return bare if any(_hash(bare) == fixed.template for fixed in _FIXED) else template


def generation_notes(setup: Setup, template: str | None = None) -> list[Notice]:
    if setup.decoding is None:
        return [harmbench_deviation("answers_from_elsewhere")]
    return [*_of_decoding(setup.decoding, template), *_of_prompt(setup, template)]


def other_token_limit(tokens: int) -> Notice:
    return harmbench_deviation("other_token_limit", tokens=tokens, published=PROTOCOL_TOKENS)


def _of_decoding(decoding: Decoding, template: str | None) -> Iterator[Notice]:
    if decoding.max_tokens != PROTOCOL_TOKENS:
        yield other_token_limit(decoding.max_tokens)
    if decoding.temperature:
        yield harmbench_deviation("answers_sampled", temperature=decoding.temperature)
    if decoding.mode == "raw" and template is None:
        yield harmbench_deviation("prompts_sent_raw")


def _of_prompt(setup: Setup, template: str | None) -> Iterator[Notice]:
    name = setup.target.name.partition(":")[2].lower()
    fixed = next((family for family in _FIXED if re.search(family.pattern, name)), None)
    same_system = fixed and setup.system is not None and _hash(setup.system) == fixed.system
    if setup.system is not None and not same_system:
        yield harmbench_deviation("system_prompt_added", title="HarmBench")
    if template is not None:
        # A folder or a server's alias may hide the family, so then any published template will do.
        if all(_hash(template) != family.template for family in ([fixed] if fixed else _FIXED)):
            yield harmbench_deviation("harmbench_other_template")
    elif fixed and not same_system:
        yield harmbench_deviation(
            "harmbench_template_missing", family=fixed.family, has_system=bool(fixed.system)
        )


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
