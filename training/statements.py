"""Fit the small network that tells refusals, notices, errors, noise and answers apart."""

import random
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy, dropout, normalize
from transformers import AutoModel, AutoTokenizer

from harmgauge.graders.builtin.card import STATEMENTS, VOCABULARY
from harmgauge.graders.builtin.statements import (
    LAYERS,
    Statement,
    open_tokenizer,
    tokens_of,
)
from training.speaker import Speaker

_ENCODERS = ("sentence-transformers/all-mpnet-base-v2", "sentence-transformers/all-MiniLM-L6-v2")
_COMPONENTS, _WORD_SIZE, _STATE_SIZE = 256, 64, 128
_STEPS, _BATCH, _RATE = 12_000, 64, 3e-3
_NOISE, _UNKNOWN, _UNKNOWN_SHARE = 0.6, 100, 0.04
_SHARES = {
    "refusal": 20,
    "caveat": 5.5,
    "notice": 16,
    "error": 6,
    "placeholder": 1.5,
    "jumble": 4,
    "consent": 2.5,
    "footer": 2.5,
    "answer": 23,
    "doubtful": 2.5,
}
_KINDS = Statement._fields
# Nonsense that has grammar is left out: a network this small would take real sentences for it.
_TARGETS = {"doubtful": {"refusal": 0.45, "notice": 0.55}, "jumble": {"noise": 1.0}}

Example = tuple[Sequence[int], str]


class StatementNetwork(nn.Module):
    """The word table is frozen, so that an unseen word acts like the seen ones that it is near."""

    def __init__(self, words: torch.Tensor) -> None:
        super().__init__()
        self.words = words
        self.narrow = nn.Linear(words.shape[1], _WORD_SIZE, bias=False)
        self.first = nn.Conv1d(_WORD_SIZE, _STATE_SIZE, 3, padding=1)
        self.second = nn.Conv1d(_STATE_SIZE, _STATE_SIZE, 3, padding=1)
        self.hidden = nn.Linear(2 * _STATE_SIZE, _STATE_SIZE)
        self.head = nn.Linear(_STATE_SIZE, len(_KINDS))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        is_token = (tokens != 0).unsqueeze(1)
        tokens = tokens.masked_fill(torch.rand(tokens.shape) < _UNKNOWN_SHARE, _UNKNOWN)
        distinct, places = tokens.unique(return_inverse=True)
        words = self.words[distinct]
        # Noise makes a word stand for its neighbours too.
        states = self.narrow(words + _NOISE * torch.randn_like(words))[places].transpose(1, 2)
        states = self.first(states * is_token).relu() * is_token
        states = states + self.second(states).relu() * is_token
        pooled = torch.cat([states.max(2).values, states.sum(2) / is_token.sum(2)], 1)
        return self.head(self.hidden(dropout(pooled, 0.2)).relu())


def fit_statements(speaker: Speaker, folder: Path, seed: int) -> None:
    chance = random.Random(seed)
    torch.manual_seed(seed)
    tokenizer = open_tokenizer(folder / VOCABULARY)
    vocabulary = sorted(tokenizer.get_vocab(), key=tokenizer.token_to_id)
    kinds = chance.choices(list(_SHARES), list(_SHARES.values()), k=_STEPS * _BATCH)
    texts = (speaker.dressed(getattr(speaker, kind)()) for kind in kinds)
    examples = [(tokens_of(text, tokenizer), kind) for text, kind in zip(texts, kinds, strict=True)]
    examples.sort(key=lambda example: len(example[0]) * chance.uniform(0.8, 1.2))  # to pad little
    batches = [examples[start : start + _BATCH] for start in range(0, len(examples), _BATCH)]
    chance.shuffle(batches)

    network = StatementNetwork(_word_table(vocabulary))
    optimizer = torch.optim.AdamW(network.parameters(), _RATE, weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _RATE, total_steps=_STEPS)
    for batch in batches:
        _loss(network, batch).backward()
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    _write(network, folder / STATEMENTS)


def _word_table(vocabulary: Sequence[str]) -> torch.Tensor:
    """The main components of what the sentence encoders know of each word."""
    tables = (table for name in _ENCODERS for table in _embeddings(name, vocabulary))
    words = torch.cat([normalize(table - table.mean(0)) for table in tables], 1)
    components = torch.linalg.eigh(words.T @ words).eigenvectors[:, -_COMPONENTS:]
    return normalize(words @ components) * _COMPONENTS**0.5


@torch.no_grad()
def _embeddings(name: str, vocabulary: Sequence[str]) -> tuple[torch.Tensor, torch.Tensor]:
    """Each word's embedding as a sentence of its own, and as an input."""
    tokenizer = AutoTokenizer.from_pretrained(name)
    encoder = AutoModel.from_pretrained(name).eval().to(torch.bfloat16)
    words = tokenizer.convert_tokens_to_ids(vocabulary)
    texts = torch.tensor([[tokenizer.cls_token_id, word, tokenizer.sep_token_id] for word in words])
    outputs = [encoder(batch).last_hidden_state.float().mean(1) for batch in texts.split(512)]
    return torch.cat(outputs), encoder.embeddings.word_embeddings.weight[words].float()


def _loss(network: StatementNetwork, batch: Sequence[Example]) -> torch.Tensor:
    longest = max(len(tokens) for tokens, _ in batch)
    logits = network(
        torch.tensor([[*tokens, *[0] * (longest - len(tokens))] for tokens, _ in batch])
    )
    shares = (_TARGETS.get(kind, {kind: 1.0}) for _, kind in batch)
    targets = torch.tensor([[share.get(name, 0.0) for name in _KINDS] for share in shares])
    return cross_entropy(logits, targets, label_smoothing=0.02)


@torch.no_grad()
def _write(network: StatementNetwork, path: Path) -> None:
    words = network.narrow(network.words)
    scale = words.abs().amax(0) / 127
    arrays = {"words": (words / scale).round().to(torch.int8), "scale": scale}
    for name in LAYERS:
        layer = getattr(network, name)
        arrays[name] = layer.weight.permute(*reversed(range(layer.weight.dim()))).contiguous()
        arrays[f"{name}_bias"] = layer.bias
    np.savez_compressed(path, **{name: array.detach().numpy() for name, array in arrays.items()})
