"""The click example on torch.distributed.rpc, written in two ways. One process of the job.

Usage: python _rpc_servers.py STYLE RENDEZVOUS_FILE RANK STEPS BATCH

"modules" is what PyTorch documents: RemoteModules, distributed autograd and a
DistributedOptimizer, with every call of a step in flight at once.

"tuned" is the least work that RPC allows: one call to each server a step, which pushes this batch's
gradients and pulls the next one's rows, with repeated ids removed, all tables in one array and the
dense parameters in one vector.

Both know the number of ids, so they index plain arrays, and neither stores anything.
"""

import json
import sys
import threading
import time
from collections.abc import Sequence
from typing import Any

import torch
from clicks import (
    DIM,
    IDS,
    LEARNING_RATE,
    Batch,
    held_out,
    loss_of,
    make_log,
    make_tower,
    mean_loss,
)
from torch import nn
from torch.distributed import autograd, rpc
from torch.distributed.nn import RemoteModule
from torch.distributed.optim import DistributedOptimizer

SERVERS = ("server0", "server1")
WORKERS = ("worker0", "worker1")
TABLES = 4

held: dict[str, Any] = {}  # What this server, or the first worker, keeps for the others.
everyone_ready = threading.Barrier(len(WORKERS))


def wait_for_all() -> None:
    everyone_ready.wait()


def shared(name: str) -> Any:
    return held[name]


def first_tower() -> nn.Module:
    torch.manual_seed(0)
    return make_tower()


# As PyTorch documents it.


def make_table(pooled: bool) -> nn.Module:
    table = (nn.EmbeddingBag if pooled else nn.Embedding)(IDS, DIM, sparse=True)
    nn.init.normal_(table.weight, std=0.01)
    return table


class TowerWeights(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.flat = nn.Parameter(nn.utils.parameters_to_vector(first_tower().parameters()).detach())

    def forward(self) -> torch.Tensor:
        return self.flat.clone()


class Modules:
    def __init__(self, is_first: bool) -> None:
        if is_first:
            held["modules"] = [
                RemoteModule(SERVERS[1], make_table, (False,)),
                RemoteModule(SERVERS[1], make_table, (False,)),
                RemoteModule(SERVERS[0], make_table, (False,)),
                RemoteModule(SERVERS[1], make_table, (True,)),
                RemoteModule(SERVERS[0], TowerWeights),
            ]
        rpc.rpc_sync(SERVERS[0], wait_for_all)
        self.modules = rpc.rpc_sync(WORKERS[0], shared, ("modules",))
        self.tower = make_tower()
        self.shapes = {name: p.shape for name, p in self.tower.named_parameters()}
        parameters = [each for module in self.modules for each in module.remote_parameters()]
        self.optimizer = DistributedOptimizer(torch.optim.Adagrad, parameters, lr=LEARNING_RATE)

    def __call__(self, batch: Batch) -> torch.Tensor:
        inputs = (batch.users,), (batch.items,), (batch.context,), (batch.history, batch.starts), ()
        calls = [m.forward_async(*given) for m, given in zip(self.modules, inputs, strict=True)]
        users, items, context, history, flat = (call.wait() for call in calls)
        parts = zip(
            self.shapes.items(), flat.split([s.numel() for s in self.shapes.values()]), strict=True
        )
        weights = {name: part.view(shape) for (name, shape), part in parts}
        features = torch.cat([users, items, context.flatten(1), history, batch.numbers], 1)
        return torch.func.functional_call(self.tower, weights, (features,))

    def train(self, batches: Sequence[Batch]) -> None:
        for batch in batches:
            with autograd.context() as context:
                autograd.backward(context, [loss_of(self(batch), batch)])
                self.optimizer.step(context)


# Tuned by hand.


class Shard:
    """A server's rows, which are those whose id leaves its number, and its part of the tower."""

    def __init__(self, number: int) -> None:
        self.rows = torch.empty(TABLES * IDS // len(SERVERS), DIM).normal_(std=0.01)
        flat = nn.utils.parameters_to_vector(first_tower().parameters()).detach()
        self.dense = flat.chunk(len(SERVERS))[number].clone()
        self.row_sums, self.dense_sums = torch.zeros_like(self.rows), torch.zeros_like(self.dense)
        self.lock = threading.Lock()

    def push(self, ids: torch.Tensor, rows: torch.Tensor, dense: torch.Tensor) -> None:
        sums = self.row_sums.index_select(0, ids).addcmul_(rows, rows)
        self.row_sums.index_copy_(0, ids, sums)
        self.rows.index_add_(0, ids, rows.div_(sums.sqrt_().add_(1e-10)).mul_(-LEARNING_RATE))
        self.dense_sums.addcmul_(dense, dense)
        self.dense.addcdiv_(dense, self.dense_sums.sqrt().add_(1e-10), value=-LEARNING_RATE)


def exchange(wanted: torch.Tensor, *gradients: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    shard = held["shard"]
    with shard.lock:
        if gradients:
            shard.push(*gradients)
        return shard.rows.index_select(0, wanted), shard.dense.clone()


class Tuned:
    def __init__(self) -> None:
        self.tower = make_tower()
        self.flat = nn.utils.parameters_to_vector(self.tower.parameters()).detach()
        nn.utils.vector_to_parameters(self.flat, self.tower.parameters())  # They become its views.

    def fetch(self, batch: Batch, gradients: Sequence[Sequence[torch.Tensor]]) -> None:
        """Pushes, and pulls the tower and the batch's rows."""
        tables = batch.users, batch.items, batch.context.flatten(), batch.history
        ids = torch.cat([some + number * IDS for number, some in enumerate(tables)])
        share = TABLES * IDS // len(SERVERS)
        # Ordered by server, so that each one's rows are a slice.
        unique, places = (ids % len(SERVERS) * share + ids // len(SERVERS)).unique(
            return_inverse=True
        )
        self.places = places.split([len(some) for some in tables])
        self.sizes = (unique // share).bincount(minlength=len(SERVERS)).tolist()
        self.ids = [some.clone() for some in (unique % share).split(self.sizes)]
        calls = [
            rpc.rpc_async(server, exchange, (wanted, *pushed))
            for server, wanted, pushed in zip(SERVERS, self.ids, gradients, strict=True)
        ]
        rows, dense = zip(*(call.wait() for call in calls), strict=True)
        self.rows = torch.cat(rows).requires_grad_()
        torch.cat(dense, out=self.flat)

    def forward(self, batch: Batch) -> torch.Tensor:
        users, items, context = (self.rows.index_select(0, some) for some in self.places[:3])
        history = nn.functional.embedding_bag(self.places[3], self.rows, batch.starts, mode="mean")
        features = [users, items, context.view(len(users), -1), history, batch.numbers]
        return self.tower(torch.cat(features, 1))

    def __call__(self, batch: Batch) -> torch.Tensor:
        self.fetch(batch, [()] * len(SERVERS))
        return self.forward(batch)

    def train(self, batches: Sequence[Batch]) -> None:
        self.fetch(batches[0], [()] * len(SERVERS))
        for batch, following in zip(batches, [*batches[1:], batches[-1]], strict=True):
            loss = loss_of(self.forward(batch), batch)
            rows, *dense = torch.autograd.grad(loss, [self.rows, *self.tower.parameters()])
            flat = nn.utils.parameters_to_vector(dense)
            # RPC would send a slice's whole storage.
            parts = zip(self.ids, rows.split(self.sizes), flat.chunk(len(SERVERS)), strict=True)
            self.fetch(following, [(ids, a.clone(), b.clone()) for ids, a, b in parts])


def work(style: str, rank: int, steps: int, size: int) -> None:
    model = Modules(rank == 0) if style == "modules" else Tuned()
    batches = make_log(rank + 1, steps, size)
    rpc.rpc_sync(SERVERS[0], wait_for_all)
    started = time.time()
    model.train(batches)
    report = {"examples": steps * size, "started": started, "ended": time.time()}
    print(json.dumps({**report, "held_out_loss": mean_loss(model, held_out())}), flush=True)


def main(style: str, rendezvous: str, rank: int, steps: int, size: int) -> None:
    torch.set_num_threads(1)
    names = [*SERVERS, *WORKERS]
    if style == "tuned" and rank < len(SERVERS):
        held["shard"] = Shard(rank)
    options = rpc.TensorPipeRpcBackendOptions(init_method=f"file://{rendezvous}")
    rpc.init_rpc(names[rank], rank=rank, world_size=len(names), rpc_backend_options=options)
    if rank >= len(SERVERS):
        work(style, rank - len(SERVERS), steps, size)
    rpc.shutdown()


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], *map(int, sys.argv[3:6]))
