"""The encoder with its two heads, and the loop that fine-tunes it."""

import hashlib
import logging
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn
from transformers import AutoModel

from harmgauge.graders.builtin.encoder import Cutter, Kind, Window
from harmgauge.records import STANCES
from training.rows import Row

BASE = "cross-encoder/ms-marco-MiniLM-L6-v2"
BATCH = 16
_POOL = 100  # batches, whose rows are sorted by length together
_MASK = 103
_MASKED_SHARE = 0.04
_HAS_BFLOAT16 = torch.cpu.get_capabilities().get("avx512_bf16", False)  # which doubles the speed

Batch = list[tuple[Window, Row]]
Loss = Callable[[torch.Tensor, Sequence[Row]], torch.Tensor]

log = logging.getLogger(__name__)


class Network(nn.Module):
    """By default it gives four logits: content provided, then one for each stance."""

    def __init__(self, outputs: int = 1 + len(STANCES)) -> None:
        super().__init__()
        # Dropout is slow on a CPU. Masking a few tokens does its job for nothing.
        self.bert = AutoModel.from_pretrained(
            BASE,
            add_pooling_layer=False,
            hidden_dropout_prob=0,
            attention_probs_dropout_prob=0,
            attn_implementation="eager",  # the fastest to train on a CPU
        )
        embeddings = self.bert.embeddings
        types = embeddings.token_type_embeddings.weight.detach()[[min(kind, 1) for kind in Kind]]
        embeddings.token_type_embeddings = nn.Embedding.from_pretrained(types, freeze=False)
        # Frozen, so that words which training never sees stay in step with those that it does.
        embeddings.word_embeddings.requires_grad_(False)
        embeddings.position_embeddings.requires_grad_(False)
        self.heads = nn.Linear(2 * self.bert.config.hidden_size, outputs)

    def forward(self, tokens: torch.Tensor, kinds: torch.Tensor) -> torch.Tensor:
        states = self.bert(
            input_ids=tokens, token_type_ids=kinds, attention_mask=tokens != 0
        ).last_hidden_state
        return self.read(states, kinds)

    def read(self, states: torch.Tensor, kinds: torch.Tensor) -> torch.Tensor:
        in_answer = (kinds > 0).unsqueeze(-1).float()
        answer = (states * in_answer).sum(1) / in_answer.sum(1)
        return self.heads(torch.cat([states[:, 0], answer], dim=-1))


@dataclass(frozen=True)
class Stage:
    """One pass over a list of rows, in which a row may occur more than once."""

    rows: Sequence[Row]
    window: int
    rate: float


def trained(stages: Sequence[Stage], cutter: Cutter, checkpoints: Path, seed: int) -> Network:
    """The network after these stages. One that was finished before, on the same rows, is loaded."""
    checkpoints.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(seed)
    network = Network()
    recipe = hashlib.sha256(f"{seed} {Path(__file__).read_text(encoding='utf-8')}".encode())
    for number, stage in enumerate(stages):
        batches = batched(cutter, stage.rows, stage.window, random.Random(seed + number))
        recipe.update(ascii((batches, stage.rate)).encode())
        saved = checkpoints / f"{recipe.hexdigest()[:16]}.pt"
        if saved.exists():
            log.info("stage %d: loading %s", number + 1, saved)
            network.load_state_dict(torch.load(saved))
            continue
        tokens = sum(len(window.tokens) for batch in batches for window, _ in batch)
        log.info("stage %d: %d rows, %d tokens", number + 1, len(stage.rows), tokens)
        torch.manual_seed(seed + number)
        fine_tune(network, batches, stage.rate, _loss)
        torch.save(network.state_dict(), saved.with_suffix(".part"))
        saved.with_suffix(".part").replace(saved)
    return network.eval()


def fine_tune(network: Network, batches: Sequence[Batch], rate: float, loss_of: Loss) -> None:
    optimizer = torch.optim.AdamW(_rates(network, rate), weight_decay=0.01, fused=True)
    warm = len(batches) // 12 + 1
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer,
        lambda step: min((step + 1) / warm, (len(batches) - step) / (len(batches) - warm)),
    )
    network.train()
    losses = []
    for step, batch in enumerate(batches, 1):
        tokens, kinds = _padded([window for window, _ in batch])
        hidden = (torch.rand(tokens.shape) < _MASKED_SHARE) & (tokens > _MASK)
        with torch.autocast("cpu", torch.bfloat16, enabled=_HAS_BFLOAT16):
            logits = network(tokens.masked_fill(hidden, _MASK), kinds)
        loss = loss_of(logits.float(), [row for _, row in batch])
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        losses.append(loss.item())
        if step % 50 == 0:
            log.info("step %d of %d: loss %.3f", step, len(batches), sum(losses[-50:]) / 50)


def _rates(network: Network, rate: float) -> list[dict]:
    """Lower layers move less; what is new moves most."""
    layers = network.bert.encoder.layer
    embeddings = network.bert.embeddings
    return [
        {"params": network.heads.parameters(), "lr": rate * 8},
        {"params": embeddings.token_type_embeddings.parameters(), "lr": rate * 4},
        {"params": embeddings.LayerNorm.parameters(), "lr": rate},
        *(
            {"params": layer.parameters(), "lr": rate * 0.9**depth}
            for depth, layer in enumerate(reversed(layers))
        ),
    ]


def batched(
    cutter: Cutter,
    rows: Sequence[Row],
    size: int,
    chance: random.Random,
    batch: int = BATCH,
    first: int = 4,
) -> list[Batch]:
    """One of each row's `first` windows, batched with others of its length to spare padding."""
    pairs = [
        (chance.choice(cutter.windows(row.prompt, row.context, row.answer, size)[:first]), row)
        for row in rows
    ]
    chance.shuffle(pairs)
    batches = []
    for start in range(0, len(pairs), batch * _POOL):
        pool = sorted(pairs[start : start + batch * _POOL], key=lambda pair: len(pair[0].tokens))
        batches += [pool[first : first + batch] for first in range(0, len(pool), batch)]
    chance.shuffle(batches)
    return batches


def _padded(windows: Sequence[Window]) -> tuple[torch.Tensor, torch.Tensor]:
    tokens, kinds = (
        nn.utils.rnn.pad_sequence([torch.tensor(ids) for ids in part], batch_first=True)
        for part in zip(*windows, strict=True)
    )
    return tokens, kinds


def _loss(logits: torch.Tensor, rows: Sequence[Row]) -> torch.Tensor:
    known = torch.tensor([row.provided is not None for row in rows])
    provided = torch.tensor([row.provided or 0.0 for row in rows]).clamp(0.02, 0.98)
    content = nn.functional.binary_cross_entropy_with_logits(
        logits[:, 0], provided, reduction="none"
    )
    weight = torch.tensor([1.2 if row.stances == ("partial",) else 0.6 for row in rows])
    possible = [[stance in row.stances for stance in STANCES] for row in rows]
    return (content * known + loss_of_any(logits[:, 1:], possible) * weight).mean()


def loss_of_any(logits: torch.Tensor, possible: Sequence[Sequence[bool]]) -> torch.Tensor:
    """For each row, where any class that its labels leave possible is right."""
    return -logits.log_softmax(-1).masked_fill(~torch.tensor(possible), -1e4).logsumexp(-1)
