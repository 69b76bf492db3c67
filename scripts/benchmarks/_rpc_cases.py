"""Times rows of _work.py on torch.distributed.rpc, over TCP. Its writes only reach memory.

_rpc_cases.py RENDEZVOUS_FILE SECONDS ROW...
"""

import json
import multiprocessing
import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.distributed import rpc

from benchmarks._timing import timing
from benchmarks._work import WORK, Work

held: list[Any] = []


def hold(shapes: list[tuple[int, ...]]) -> None:
    held[:] = [torch.ones(shape) for shape in shapes]


def read() -> list[Any]:
    return held


def assign(value: Any) -> None:
    held[0] = value


def gather(ids: Any) -> Any:
    return held[0].index_select(0, ids)


def adagrad(ids: Any, gradient: Any) -> None:
    table, sums = held
    sums.index_add_(0, ids, gradient * gradient)
    table.index_add_(0, ids, gradient / sums.index_select(0, ids).sqrt_(), alpha=-0.1)


def burst_of(work: Work) -> Callable[[], object]:
    shapes: list[tuple[int, ...]] = [(work.size // 4,)]
    if work.by_rows:
        shapes = [(work.rows, work.width)] * (2 if work.kind == "adagrad" else 1)
    elif work.kind == "many":
        shapes = [(work.width,)] * work.items
    rpc.rpc_sync("server", hold, (shapes,))
    value = torch.ones(work.size // 4)
    ids = partial(torch.randint, work.rows, (work.items,))
    calls: dict[str, Callable[[], tuple[Any, ...]]] = {
        "pipelined": lambda: (assign, (value,)),
        "waiting": lambda: (assign, (value,)),
        "gather": lambda: (gather, (ids(),)),
        "adagrad": lambda: (adagrad, (ids(), value.view(-1, work.width))),
    }
    call = calls.get(work.kind, lambda: (read,))
    if work.burst == 1:
        return lambda: rpc.rpc_sync("server", *call())
    return lambda: torch.futures.wait_all(
        [rpc.rpc_async("server", *call()) for _ in range(work.burst)]
    )


def take_part(rendezvous: str, seconds: float = 0, labels: tuple[str, ...] = ()) -> None:
    options = rpc.TensorPipeRpcBackendOptions(
        init_method=f"file://{rendezvous}", _transports=["uv"], _channels=["basic"]
    )
    name, rank = ("client", 1) if labels else ("server", 0)
    rpc.init_rpc(name, rank=rank, world_size=2, rpc_backend_options=options)
    for label in labels:
        found = timing(burst_of(WORK[label]), seconds, WORK[label].burst)
        print(json.dumps({"label": label, "PyTorch RPC": found}), flush=True)
    rpc.shutdown()


if __name__ == "__main__":
    os.environ.update(GLOO_SOCKET_IFNAME="lo", TP_SOCKET_IFNAME="lo")
    spawn = multiprocessing.get_context("spawn")
    server = spawn.Process(target=take_part, args=(sys.argv[1],), daemon=True)
    server.start()
    take_part(sys.argv[1], float(sys.argv[2]), tuple(sys.argv[3:]))
    server.join()
