"""A click model, and a click log to train it on that is made from a seed."""

from typing import NamedTuple

import numpy as np
import torch
from torch import nn

import varhold.torch

IDS = 1_000_000  # Of each feature. The tables never learn this number.
CONTEXT_FIELDS = 6
NUMBERS = 13
DIM = 16
LEARNING_RATE = 0.03


class Batch(NamedTuple):
    users: torch.Tensor
    items: torch.Tensor
    context: torch.Tensor  # An id for each field, such as the site or the device.
    history: torch.Tensor  # The items that each user saw last, end to end,
    starts: torch.Tensor  # and where each user's start.
    numbers: torch.Tensor
    clicks: torch.Tensor


def make_log(seed: int, batches: int, size: int) -> list[Batch]:
    """Ids follow Zipf's law, and each has a hidden effect on the odds of a click."""
    effects = np.random.default_rng(0).standard_normal((4, IDS), np.float32)
    random = np.random.default_rng([1, seed])

    def draw(*shape: int) -> np.typing.NDArray[np.int64]:
        return random.zipf(1.2, shape) % IDS * 2654435761 % IDS

    def make_batch() -> Batch:
        users, items = draw(size), draw(size)
        context = (draw(size, CONTEXT_FIELDS) + np.arange(CONTEXT_FIELDS) * 40503) % IDS
        lengths = random.integers(0, 21, size)
        history = draw(lengths.sum())
        taste = np.bincount(np.repeat(np.arange(size), lengths), effects[3, history], size)
        numbers = random.standard_normal((size, NUMBERS), np.float32)
        odds = effects[0, users] + effects[1, items] + 0.5 * effects[2, context].sum(1)
        odds += 2 * taste / lengths.clip(1) + 0.5 * numbers[:, 0]
        clicks = (random.logistic(size=size) < odds).astype(np.float32)
        starts = lengths.cumsum() - lengths
        return Batch(
            *map(torch.from_numpy, (users, items, context, history, starts, numbers, clicks))
        )

    return [make_batch() for _ in range(batches)]


def held_out() -> list[Batch]:
    """Worker `rank` trains on the seed `rank + 1`."""
    return make_log(0, 8, 2048)


def make_tower() -> nn.Module:
    width = (3 + CONTEXT_FIELDS) * DIM + NUMBERS
    layers = nn.Linear(width, 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, 1)
    return nn.Sequential(*layers)


def loss_of(logits: torch.Tensor, batch: Batch) -> torch.Tensor:
    return nn.functional.binary_cross_entropy_with_logits(logits.squeeze(1), batch.clicks)


class ClickModel(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.users = varhold.torch.Embedding(None, DIM, scale=0.01)
        self.items = varhold.torch.Embedding(None, DIM, scale=0.01)
        self.context = varhold.torch.Embedding(None, DIM, scale=0.01)
        self.history = varhold.torch.EmbeddingBag(None, DIM, mode="mean", scale=0.01)
        self.tower = make_tower()
        self.register_buffer("progress", torch.tensor(0.0))  # Tells readers how far training is.

    def forward(self, batch: Batch) -> torch.Tensor:
        features = [
            self.users(batch.users),
            self.items(batch.items),
            self.context(batch.context).flatten(1),
            self.history(batch.history, batch.starts),
            batch.numbers,
        ]
        return self.tower(torch.cat(features, 1))

    def prefetch(self, batch: Batch) -> None:
        self.users.prefetch(batch.users)
        self.items.prefetch(batch.items)
        self.context.prefetch(batch.context)
        self.history.prefetch(batch.history, batch.starts)


def mean_loss(model: nn.Module, batches: list[Batch]) -> float:
    with torch.no_grad():
        return sum(float(loss_of(model(batch), batch)) for batch in batches) / len(batches)
