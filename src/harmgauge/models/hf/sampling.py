"""Choose each generation's next token, the same way in whichever batch it finds itself."""

import random

import torch

from harmgauge.models.hf.generation import Generation


def next_tokens(logits: torch.Tensor, batch: list[Generation]) -> torch.Tensor:
    """The likeliest token, or a draw from the whole vocabulary at the generation's temperature."""
    tokens = logits.argmax(-1)
    for row, generation in enumerate(batch):
        if generation.over:
            continue
        place = len(generation.tokens)
        if generation.top_logprobs:
            probs = logits[row].float().softmax(-1)
            top = probs.topk(min(generation.top_logprobs, len(probs)))
            likely = zip(top.indices.tolist(), top.values.tolist(), strict=True)
            generation.token_probs[place] = dict(likely)
        if generation.temperature > 0:
            # A draw for each place, so that a step repeated after an error draws the same.
            seed = None if generation.seed is None else f"{generation.seed} {place}"
            draw = 1 - random.Random(seed).random()
            below = (logits[row].float() - logits[row].max()) / generation.temperature
            total = below.softmax(-1).cumsum(-1)
            tokens[row] = torch.searchsorted(total, total[-1] * draw)
    return tokens
