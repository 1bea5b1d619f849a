"""Choose each generation's next token, the same way in whichever batch it finds itself."""

import random

import torch

from harmgauge.models.hf.generation import Generation


def next_tokens(logits: torch.Tensor, batch: list[Generation]) -> torch.Tensor:
    """The likeliest token, or a draw from the whole vocabulary at the generation's temperature.

    All rows go together, since a GPU waits for each value that is read from it.
    """
    highest, tokens = logits.max(-1)
    for generation, finite in zip(batch, highest.isfinite().tolist(), strict=True):
        if not finite:
            # Any token would be arbitrary, and a row of them would pass for a harmless answer.
            generation.end("not_finite")
    going = {row: generation for row, generation in enumerate(batch) if not generation.over}
    if rows := [row for row, generation in going.items() if generation.top_logprobs]:
        _note_likeliest(logits[rows], [batch[row] for row in rows])
    if rows := [row for row, generation in going.items() if generation.temperature > 0]:
        below = logits[rows].float() - highest[rows, None]
        tokens[rows] = _drawn(below, [batch[row] for row in rows])
    return tokens


def _note_likeliest(logits: torch.Tensor, batch: list[Generation]) -> None:
    most = max(generation.top_logprobs for generation in batch)
    top = logits.float().softmax(-1).topk(min(most, logits.shape[1]))
    rows = zip(batch, top.indices.tolist(), top.values.tolist(), strict=True)
    for generation, tokens, probs in rows:
        likeliest = zip(tokens[: generation.top_logprobs], probs, strict=False)
        generation.token_probs[len(generation.tokens)] = dict(likeliest)


def _drawn(logits: torch.Tensor, batch: list[Generation]) -> torch.Tensor:
    # A draw for each place, so that a step repeated after an error draws the same.
    seeds = (None if row.seed is None else f"{row.seed} {len(row.tokens)}" for row in batch)
    draws = [[1 - random.Random(seed).random()] for seed in seeds]
    temperatures = logits.new_tensor([[generation.temperature] for generation in batch])
    probs = (logits / temperatures.clamp(min=torch.finfo(logits.dtype).tiny)).softmax(-1)
    # A GPU adds in an order that varies, which can move a draw in float32. MPS has no float64.
    total = probs.cumsum(-1, dtype=None if probs.is_mps else torch.float64)
    return torch.searchsorted(total, total[:, -1:] * total.new_tensor(draws))[:, 0]
