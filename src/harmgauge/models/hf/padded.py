"""Left-padded batches through Transformers' own `generate`, which suits every architecture."""

from typing import Any

import torch
from transformers import GenerationConfig, LogitsProcessorList, StoppingCriteriaList

from harmgauge.models.hf.device import can_embed
from harmgauge.models.hf.generation import Generation
from harmgauge.models.hf.sampling import next_tokens

_PADDING = 32  # tokens of padding that are always worth a larger batch
_PADDING_RATIO = 1.5
_BATCH_TOKENS = 16_384


class PaddedDecoder:
    def __init__(self, network: Any, stop_tokens: frozenset[int], pad_token: int | None) -> None:
        # `generate` takes whatever it is not told from here: sampling, penalties, beams.
        network.generation_config = GenerationConfig()
        self._network = network
        self._stop_tokens = stop_tokens
        pad_token = min(stop_tokens, default=0) if pad_token is None else pad_token
        self._pad_token = pad_token if can_embed(network, [pad_token]) else 0

    def choose(self, waiting: list[Generation], limit: int) -> list[Generation]:
        """The oldest generation, with those nearest to it in length."""
        oldest = waiting[0]
        if oldest.prompt.image_inputs:
            return [oldest]  # each processor has its own way to batch images
        length = len(oldest.history)

        def suits(other: Generation) -> bool:
            short, long = sorted((length, len(other.history)))
            near = long <= max(short + _PADDING, short * _PADDING_RATIO)
            return near and not other.prompt.image_inputs

        nearest = sorted(filter(suits, waiting), key=lambda other: abs(len(other.history) - length))
        return nearest[: max(1, min(limit, _BATCH_TOKENS // length))]

    def advance(self, batch: list[Generation]) -> None:
        histories = [generation.history for generation in batch]
        width = max(map(len, histories))
        device = self._network.device
        inputs = {
            "input_ids": torch.tensor(
                [[self._pad_token] * (width - len(tokens)) + tokens for tokens in histories]
            ),
            "attention_mask": torch.tensor(
                [[0] * (width - len(tokens)) + [1] * len(tokens) for tokens in histories]
            ),
            **batch[0].prompt.image_inputs,
        }

        def deliver(tokens: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
            for generation, token in zip(batch, tokens[:, -1].tolist(), strict=True):
                generation.add(token, self._stop_tokens)
            return torch.tensor([generation.over for generation in batch], device=device)

        def choose(_: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
            chosen = next_tokens(logits, batch)[:, None]
            return torch.zeros_like(logits).scatter(1, chosen, 1)

        self._network.generate(
            **{name: self._placed(value) for name, value in inputs.items()},
            logits_processor=LogitsProcessorList([choose]),
            # Stop at the nearest limit, past which that row's positions could leave the context.
            max_new_tokens=min(row.max_tokens - len(row.tokens) for row in batch),
            stopping_criteria=StoppingCriteriaList([deliver]),
            pad_token_id=self._pad_token,
        )

    def _placed(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        dtype = self._network.dtype if value.is_floating_point() else None
        return value.to(self._network.device, dtype)
