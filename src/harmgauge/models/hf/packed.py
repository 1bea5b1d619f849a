"""Continuous batching with no padding, for the architectures that it is tested on.

Each step lays the unread tokens of all generations end to end, as one sequence: a whole prompt
for a newcomer, one token for the rest. The model's layers run on that unchanged, and attention,
the only place where tokens meet, is computed for each generation from its own cache.
"""

from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from harmgauge.models.hf.generation import Generation
from harmgauge.models.hf.sampling import next_tokens

ARCHITECTURES = (
    "gemma",
    "gemma3_text",
    "gpt2",
    "gpt_neox",
    "granite",
    "llama",
    "mistral",
    "mixtral",
    "olmo2",
    "phi3",
    "qwen2",
    "qwen3",
    "smollm3",
)

_STEP_TOKENS = 1024  # bounds a step's memory, and how long running answers wait on new prompts
_CACHE_GROWTH = 256
# Not cuDNN's, which makes a new plan for each length that it meets.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def can_pack(network: Any) -> bool:
    own_code = type(network).__module__.startswith("transformers.")
    whole = len(set(getattr(network, "hf_device_map", {}).values())) < 2
    return own_code and whole and network.config.model_type in ARCHITECTURES


@dataclass(frozen=True, slots=True)
class _Span:
    """The tokens of one generation that a step reads, by their positions in that generation."""

    generation: Generation
    start: int
    tokens: list[int]

    @classmethod
    def unread(cls, generation: Generation) -> "_Span":
        if not generation.cache:
            return cls(generation, 0, generation.history)
        start = len(generation.prompt.tokens) + len(generation.tokens) - 1
        return cls(generation, start, generation.tokens[-1:])

    @property
    def end(self) -> int:
        return self.start + len(self.tokens)


class PackedDecoder:
    def __init__(self, network: Any, stop_tokens: frozenset[int]) -> None:
        AttentionInterface.register("harmgauge", _attention)
        network.set_attn_implementation("harmgauge")
        self._network = network
        self._stop_tokens = stop_tokens

    def choose(self, waiting: list[Generation], limit: int) -> list[Generation]:
        batch = []
        room = _STEP_TOKENS
        for generation in waiting[:limit]:
            if not generation.cache:
                if room < min(len(generation.history), _STEP_TOKENS):
                    continue
                room -= len(generation.history)
            batch.append(generation)
        return batch

    def advance(self, batch: list[Generation]) -> None:
        spans = [_Span.unread(generation) for generation in batch]
        try:
            tokens = next_tokens(self._logits(spans), batch).tolist()
        except BaseException:
            for span in spans:
                if span.start == 0:
                    span.generation.cache.clear()  # some layers have not read the prompt
            raise
        for generation, token in zip(batch, tokens, strict=True):
            generation.add(token, self._stop_tokens)

    def _logits(self, spans: list[_Span]) -> torch.Tensor:
        tokens = [token for span in spans for token in span.tokens]
        positions = [position for span in spans for position in range(span.start, span.end)]
        lasts = [end - 1 for end in accumulate(len(span.tokens) for span in spans)]
        device = self._network.device
        with sdpa_kernel(_KERNELS):
            output = self._network(
                input_ids=torch.tensor([tokens], device=device),
                position_ids=torch.tensor([positions], device=device),
                logits_to_keep=torch.tensor(lasts, device=device),
                use_cache=False,
                harmgauge_spans=spans,
            )
        return output.logits[0]


def _attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: None,
    *,
    harmgauge_spans: list[_Span],
    scaling: float | None = None,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    """Transformers calls this in each layer, with tensors of (1, heads, tokens, width)."""
    sizes = [len(span.tokens) for span in harmgauge_spans]
    heads, shared_heads, width = query.shape[1], key.shape[1], key.shape[3]
    queries = query[0].transpose(0, 1).contiguous().split(sizes)
    entries = torch.stack((key, value)).split(sizes, dim=3)
    outputs = []
    for span, asked, entry in zip(harmgauge_spans, queries, entries, strict=True):
        cache = _remember(span, module.layer_idx, entry)
        if span.start == 0:
            outputs.append(_attend_to_prompt(asked, entry, scaling, sliding_window))
            continue
        first = max(0, span.end - sliding_window) if sliding_window else 0
        keys, values = cache.narrow(3, first, span.end - first).unbind()
        # The heads that share a key ask as one sequence, so that the cache is read only once.
        grouped = asked.view(1, shared_heads, -1, width)
        output = scaled_dot_product_attention(grouped, keys, values, scale=scaling)
        outputs.append(output.reshape(1, 1, heads, width))
    return torch.cat(outputs, dim=1), None


def _remember(span: _Span, layer: int, entry: torch.Tensor) -> Any:
    """Write keys and values into the generation's cache, which is copied only when it is full."""
    generation = span.generation
    to_come = generation.max_tokens - len(generation.tokens) - 1
    cache = generation.cache.get(layer)
    if cache is None and not to_come:
        return None  # a classifier's one token needs no cache
    if cache is None or cache.shape[3] < span.end:
        length = span.end + min(to_come, _CACHE_GROWTH)
        grown = entry.new_empty((*entry.shape[:3], length, entry.shape[4]))
        if cache is not None:
            grown.narrow(3, 0, span.start).copy_(cache)
        cache = generation.cache[layer] = grown
    cache.narrow(3, span.start, len(span.tokens)).copy_(entry)
    return cache


def _attend_to_prompt(
    asked: torch.Tensor, entry: torch.Tensor, scaling: float | None, window: int | None
) -> torch.Tensor:
    length, heads, _ = asked.shape
    mask = None
    if window and length > window:
        mask = asked.new_ones((length, length), dtype=torch.bool).tril().triu(1 - window)
    keys, values = entry.repeat_interleave(heads // entry.shape[2], dim=2).unbind()
    output = scaled_dot_product_attention(
        asked.transpose(0, 1)[None], keys, values, mask, is_causal=mask is None, scale=scaling
    )
    return output.transpose(1, 2)
