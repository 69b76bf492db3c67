"""Embedding modules whose rows live in a table on the servers."""

from __future__ import annotations

import collections
import functools
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self, TypeVar

import numpy as np
import torch

from varhold import _store
from varhold._arrays import Array, dtype_of, unpack
from varhold.client import Client
from varhold.errors import InvalidArgumentError, UnsupportedError
from varhold.optimizers import Optimizer
from varhold.table import POOLINGS, Table
from varhold.torch import _lookup, _tensors
from varhold.torch._lookup import Lookup, Request, frozen, integers

Batch = TypeVar("Batch")

MAX_PREFETCHED = 64  # For each module. Past it the oldest is dropped, and gathered when needed.
_PAGE_BYTES = 16 << 20
_EXPIRY = ("expire_after_steps", "expire_after_seconds", "max_rows")


def _never_compiled(forward: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    """torch.compiler.disable, but without its cost to a program that compiles nothing."""

    @functools.wraps(forward)
    def call(*arguments: Any, **keywords: Any) -> torch.Tensor:
        chosen = torch.compiler.disable(forward) if torch.compiler.is_compiling() else forward
        return chosen(*arguments, **keywords)

    return call


class _Gather(torch.autograd.Function):  # type: ignore[misc]
    """The rows, as a function of the module's `weight`, which stands in for the table."""

    @staticmethod
    def forward(ctx: Any, _: torch.Tensor, module: TableModule, request: Request) -> torch.Tensor:
        ctx.source = module, request
        return module._fetch(request, read_only=not (module.training and module._counts_sights))

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[None, None, None]:
        module, request = ctx.source
        module._accumulate(request, grad)
        return None, None, None


class TableModule(torch.nn.Module):  # type: ignore[misc]
    """What Embedding and EmbeddingBag share.

    `weight` is a parameter with no rows that stands in for the table: it takes its place in an
    optimizer's groups, and has its device and type. From a backward pass until the step,
    `weight.grad` holds the gradients of the gathers, so that whatever clears, clips or unscales a
    model's gradients reaches these too.
    """

    def __init__(
        self,
        num_embeddings: int | None,
        embedding_dim: int,
        padding_idx: int | None,
        rescales: bool,
        device: Any,
        dtype: torch.dtype | None,
        settings: dict[str, Any],
    ) -> None:
        super().__init__()
        if rescales:
            raise UnsupportedError("a table has neither max_norm nor scale_grad_by_freq")
        if padding_idx is not None and padding_idx < 0 and num_embeddings is not None:
            padding_idx += num_embeddings
        self.num_embeddings = num_embeddings
        self.embedding_dim = embedding_dim
        self.padding_idx = padding_idx
        self.weight = torch.nn.Parameter(torch.empty(0, embedding_dim, device=device, dtype=dtype))
        self.table: Table | None = None
        self._settings = settings
        self._first_rows: torch.Tensor | None = None
        self._learns = self._counts_sights = False
        self._graded: list[Request] = []  # Those whose gradients `weight.grad` holds.
        self._ahead: collections.deque[Lookup] = collections.deque(maxlen=MAX_PREFETCHED)

    @classmethod
    def from_pretrained(cls, embeddings: torch.Tensor, freeze: bool = True, **options: Any) -> Self:
        """A module whose table, if it has to be created, starts with these as the ids from 0."""
        if embeddings.dim() != 2:
            raise InvalidArgumentError(f"embeddings must have 2 axes, not {embeddings.dim()}")
        rows, dim = embeddings.shape
        module = cls(
            rows, dim, **{"device": embeddings.device, "dtype": embeddings.dtype, **options}
        )
        module._first_rows = embeddings.detach()
        module.weight.requires_grad_(not freeze)
        return module

    def extra_repr(self) -> str:
        return f"{self.embedding_dim}, table={self.table.name if self.table else None!r}"

    def __getstate__(self) -> dict[str, Any]:
        """A copy has no table, since a connection cannot be copied."""
        ahead: collections.deque[Lookup] = collections.deque(maxlen=MAX_PREFETCHED)
        return {**super().__getstate__(), "table": None, "_graded": [], "_ahead": ahead}

    # The table.

    def _create(self, client: Client, name: str, key: str, optimizer: Optimizer | None) -> Table:
        # PyTorch's first values, and other ones for the same id in each table of a model.
        settings = {"scale": 1.0, "seed": zlib.crc32(key.encode()), **self._settings}
        dtype = dtype_of(_tensors.code_of(self.weight.dtype))
        pages = None if self._first_rows is None else self._pages_of(self._first_rows)
        table = client.create_table(
            name, self.embedding_dim, dtype=dtype, optimizer=optimizer, pages=pages, **settings
        )
        self._first_rows = None
        self._use(table, learns=optimizer is not None)
        return table

    def _use(self, table: Table, learns: bool) -> None:
        self.table = table
        self._learns = learns
        # A sight costs a write. Where nothing depends on it, the push may as well make the row.
        settings = table.settings
        self._counts_sights = settings["admit_after"] > 1 or any(map(settings.get, _EXPIRY))
        self._ahead.clear()

    def _pages_of(self, rows: torch.Tensor) -> Iterator[tuple[Array, Array]]:
        size = max(1, _PAGE_BYTES // (self.embedding_dim * self.weight.element_size()))
        for start in range(0, len(rows), size):
            values = unpack(_tensors.pack(rows[start : start + size].to(self.weight.dtype)))
            yield np.arange(start, start + len(values)), values

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        """Takes the weight of one of PyTorch's own modules as the rows from 0."""
        rows = state_dict.get(prefix + "weight")
        if isinstance(rows, torch.Tensor) and rows.shape[1:] == self.weight.shape[1:] and len(rows):
            if self.table is None:
                self._first_rows = rows.detach().clone()
            else:
                for ids, values in self._pages_of(rows):
                    self.table.scatter_update(ids, values)
                self._ahead.clear()
            state_dict = {**state_dict, prefix + "weight": rows[:0]}
        super()._load_from_state_dict(state_dict, prefix, *rest)

    # Forward.

    def _trains(self) -> bool:
        return self._learns and self.weight.requires_grad and torch.is_grad_enabled()

    def _gather(self, request: Request) -> torch.Tensor:
        if self._trains():
            return _Gather.apply(self.weight, self, request)
        return self._fetch(request, read_only=True)

    def _new_lookup(self, request: Request, read_only: bool) -> Lookup:
        if self.table is None:
            raise InvalidArgumentError(
                f"this {type(self).__name__} has no table yet; give its model to "
                "varhold.torch.Optimizer or varhold.torch.load first"
            )
        return Lookup(self.table, self.weight.dtype, request, read_only)

    def _fetch(self, request: Request, read_only: bool) -> torch.Tensor:
        for lookup in self._ahead:
            if lookup.read_only == read_only and lookup.request == request:
                self._ahead.remove(lookup)
                break
        else:
            lookup = self._new_lookup(request, read_only)
        weight = self.weight
        return lookup.finish() if weight.is_cpu else lookup.finish().to(weight.device)

    def _prefetch(self, request: Request, early: bool) -> None:
        will_step = self.training and self._trains()
        lookup = self._new_lookup(request, read_only=not (will_step and self._counts_sights))
        # Rows that a step is about to change are of no use after it, unless that was asked for.
        lookup.outlives_step = will_step or not (self._learns and self.weight.requires_grad)
        if early or not will_step:
            lookup.start()
        self._ahead.append(lookup)

    # Backward, and the step.

    def _accumulate(self, request: Request, grad: torch.Tensor) -> None:
        weight, graded = self.weight, self._graded
        # A copy, since autograd may hand the same memory to others, and clipping works in place.
        rows = grad.detach().clone(memory_format=torch.contiguous_format)
        if rows.ndim != 2:
            rows = rows.view(-1, self.embedding_dim)
        held = weight.grad
        if held is None or not graded:
            held = weight.grad = torch.empty_like(weight)
            graded.clear()
        else:
            rows = torch.cat([held, rows])
        held.data = rows  # Assigning `grad` itself would demand the shape of `weight`.
        graded.append(request)

    def _take_update(self, scalars: list[float]) -> _store.Update | None:
        """The push for the backward passes since the last step, if any reached this module."""
        weight, graded = self.weight, self._graded.copy()
        grad, weight.grad = weight.grad, None
        self._graded.clear()
        if grad is None or not graded or self.table is None:
            return None
        return _store.PUSH, self.table._handle, _tensors.pack(grad), *_lookup.join(graded), scalars

    def _advance(self) -> list[Lookup]:
        """Drops what was prefetched for the step that ends, and gives what is still to be read."""
        ahead = self._ahead
        kept = [lookup for lookup in ahead if lookup.outlives_step]
        ahead.clear()
        ahead.extend(kept)
        for lookup in kept:
            lookup.outlives_step = False
        return [lookup for lookup in kept if not lookup.sent]

    def _rows_request(self, ids: Array) -> Request:
        """One row for each id."""
        if self.padding_idx is None:
            return Request(ids.shape, frozen(ids), None)
        # Padding becomes an empty bag, which reads as zeros and takes no gradient.
        kept = ids.ravel() != self.padding_idx
        offsets = np.cumsum(kept) - kept
        return Request(
            ids.shape, frozen(ids.ravel()[kept]), (frozen(offsets), None, POOLINGS["sum"])
        )


class Embedding(TableModule):
    """torch.nn.Embedding(sparse=True) for any int64 ids. `num_embeddings` is no limit.

    `settings` are those of Client.create_table(), such as `scale`, `admit_after` and `max_rows`.
    """

    def __init__(
        self,
        num_embeddings: int | None,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = True,
        *,
        device: Any = None,
        dtype: torch.dtype | None = None,
        **settings: Any,
    ) -> None:
        rescales = max_norm is not None or scale_grad_by_freq
        super().__init__(
            num_embeddings, embedding_dim, padding_idx, rescales, device, dtype, settings
        )

    @_never_compiled
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return self._gather(self._rows_request(integers(input, "the ids")))

    def prefetch(self, input: torch.Tensor, *, early: bool = False) -> None:
        """Announces a call that will follow the next step, whose round trip then brings its rows.

        With `early` they are gathered at once, while this batch is computed, and so lack that
        step's update. Outside training they always are.
        """
        self._prefetch(self._rows_request(integers(input, "the ids")), early)


class EmbeddingBag(TableModule):
    """torch.nn.EmbeddingBag(sparse=True) for any int64 ids. Its arguments are as for Embedding.

    The servers pool, except for the mode "max" and for weights that need a gradient.
    """

    def __init__(
        self,
        num_embeddings: int | None,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = True,
        *,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: Any = None,
        dtype: torch.dtype | None = None,
        **settings: Any,
    ) -> None:
        rescales = max_norm is not None or scale_grad_by_freq
        super().__init__(
            num_embeddings, embedding_dim, padding_idx, rescales, device, dtype, settings
        )
        if mode not in (*POOLINGS, "max"):
            raise InvalidArgumentError(f"mode must be sum, mean or max, not {mode!r}")
        self.mode = mode
        self.include_last_offset = include_last_offset

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, mode={self.mode!r}"

    @_never_compiled
    def forward(
        self,
        input: torch.Tensor,
        offsets: torch.Tensor | None = None,
        per_sample_weights: torch.Tensor | None = None,
    ) -> torch.Tensor:
        ids, starts, weights = self._bags(input, offsets, per_sample_weights)
        request = self._request(ids, starts, weights)
        rows = self._gather(request)
        if request.bags is not None:
            return rows
        places = torch.arange(len(ids), device=rows.device)
        bounds = torch.tensor(starts, dtype=torch.int64, device=rows.device)
        return torch.nn.functional.embedding_bag(
            places, rows, bounds, mode=self.mode, per_sample_weights=weights
        )

    def prefetch(
        self,
        input: torch.Tensor,
        offsets: torch.Tensor | None = None,
        per_sample_weights: torch.Tensor | None = None,
        *,
        early: bool = False,
    ) -> None:
        """As Embedding.prefetch()."""
        self._prefetch(self._request(*self._bags(input, offsets, per_sample_weights)), early)

    def _request(self, ids: Array, starts: Array, weights: torch.Tensor | None) -> Request:
        learned = weights is not None and weights.requires_grad and torch.is_grad_enabled()
        if learned or self.mode == "max":
            _check_rising(starts, len(ids))
            return Request(ids.shape, frozen(ids), None)
        factors = None if weights is None else frozen(unpack(_tensors.pack(weights)))
        return Request(starts.shape, frozen(ids), (frozen(starts), factors, POOLINGS[self.mode]))

    def _bags(
        self, input: torch.Tensor, offsets: torch.Tensor | None, weights: torch.Tensor | None
    ) -> tuple[Array, Array, torch.Tensor | None]:
        """Flat ids without padding, where each bag starts, and the weights of those ids."""
        ids = integers(input, "the ids")
        if weights is not None and (self.mode != "sum" or weights.shape != ids.shape):
            raise InvalidArgumentError("per_sample_weights need mode='sum', and the ids' shape")
        weights = None if weights is None else weights.reshape(-1)
        ids, starts = ids.ravel(), self._starts(ids, offsets)
        if self.padding_idx is None:
            return ids, starts, weights
        _check_rising(starts, len(ids))
        kept = np.flatnonzero(ids != self.padding_idx)
        weights = None if weights is None else weights[torch.from_numpy(kept).to(weights.device)]
        return ids[kept], np.searchsorted(kept, starts), weights

    def _starts(self, ids: Array, offsets: torch.Tensor | None) -> Array:
        if ids.ndim == 2 and offsets is None:
            return np.arange(len(ids)) * int(ids.shape[1])
        starts = None if offsets is None else integers(offsets, "offsets")
        if ids.ndim != 1 or starts is None or starts.ndim != 1:
            raise InvalidArgumentError("give ids of 2 axes, or ids and offsets of 1 axis each")
        if not self.include_last_offset:
            return starts
        if len(starts) == 0 or starts[-1] != len(ids):
            raise InvalidArgumentError(f"the last offset must be the number of ids, {len(ids)}")
        return starts[:-1]


def _check_rising(starts: Array, count: int) -> None:
    """For offsets that the library will not see as they were given."""
    if len(starts) and (starts[0] != 0 or (np.diff(starts, append=count) < 0).any()):
        raise InvalidArgumentError(f"offsets must rise from 0 to at most the {count} ids")


def look_ahead(batches: Iterable[Batch], prefetch: Callable[[Batch], object]) -> Iterator[Batch]:
    """Gives the batches, and calls `prefetch(batch)` for each before giving the one before it."""
    waiting: list[Batch] = []
    for batch in batches:
        prefetch(batch)
        yield from waiting
        waiting = [batch]
    yield from waiting
