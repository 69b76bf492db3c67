"""What an embedding module asks of its table, and the answers that it holds ready."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from varhold import _store
from varhold._arrays import Array, Packed, Shape, code_of, unpack
from varhold.errors import InvalidArgumentError
from varhold.table import Table
from varhold.torch import _tensors


def integers(tensor: torch.Tensor, name: str) -> Array:
    if not isinstance(tensor, torch.Tensor) or tensor.dtype not in (torch.int64, torch.int32):
        found = tensor.dtype if isinstance(tensor, torch.Tensor) else type(tensor).__name__
        raise InvalidArgumentError(f"{name} must be a tensor of int64 or int32, not {found}")
    array: Array = tensor.numpy(force=True)
    return array


def frozen(array: Array) -> Packed:
    """A flat copy that the caller cannot change, and that compares by value."""
    return code_of(array.dtype), (array.size,), array.tobytes()


class Request(NamedTuple):
    """One gather, and the shape of its result without the last axis."""

    shape: Shape
    ids: Packed
    bags: _store.Bags | None


def join(requests: Sequence[Request]) -> tuple[Packed, _store.Bags | None]:
    """The ids and bags of one module's gathers, end to end, for a single push."""
    if len(requests) == 1:
        return requests[0].ids, requests[0].bags
    ids = [unpack(request.ids) for request in requests]
    if not any(request.bags for request in requests):
        return frozen(np.concatenate(ids)), None
    offsets, weights, start = [], [], 0
    for request, some in zip(requests, ids, strict=True):
        # A row that was not pooled is a bag of one.
        starts, factors, _ = request.bags or (frozen(np.arange(len(some))), None, 0)
        offsets.append(unpack(starts).astype(np.int64) + start)
        weights.append(None if factors is None else unpack(factors))
        start += len(some)
    pooling = next(request.bags[2] for request in requests if request.bags)
    return frozen(np.concatenate(ids)), (
        frozen(np.concatenate(offsets)),
        _join_weights(weights, ids),
        pooling,
    )


def _join_weights(weights: Sequence[Array | None], ids: Sequence[Array]) -> Packed | None:
    dtype = next((some.dtype for some in weights if some is not None), None)
    if dtype is None:
        return None
    pairs = zip(weights, ids, strict=True)
    return frozen(np.concatenate([np.ones(len(i), dtype) if w is None else w for w, i in pairs]))


class Lookup:
    """A gather that is announced, under way or done."""

    __slots__ = (
        "_pending",
        "outlives_step",
        "read",
        "read_only",
        "request",
        "rows",
        "sent",
        "table",
    )

    def __init__(self, table: Table, dtype: torch.dtype, request: Request, read_only: bool) -> None:
        self.table = table
        self.request = request
        self.read_only = read_only
        self.rows = _tensors.blank((*request.shape, table.dim), dtype)
        flat = (math.prod(request.shape), table.dim)
        target = _tensors.code_of(dtype), flat, _tensors.memory_of(self.rows)
        self.read: _store.Read = (table._handle, None, request.ids, target, request.bags, read_only)
        self.sent = False
        self.outlives_step = False
        self._pending: _store.Handle | None = None

    def start(self) -> None:
        self._pending = _store.start_read(
            self.table._client._handle, [self.read], _store.PER_SERVER
        )
        self.sent = True

    def finish(self) -> torch.Tensor:
        if self._pending is not None:
            _store.finish(self._pending, math.inf)
        elif not self.sent:
            _store.read(self.table._client._handle, [self.read], _store.PER_SERVER)
        return self.rows
