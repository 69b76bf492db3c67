"""Variables: named tensors that live on the servers."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from varhold import _indexing, _store, optimizers
from varhold._arrays import (
    Array,
    DType,
    Packed,
    Shape,
    dtype_of,
    pack,
    pack_ids,
    target,
    type_name,
    unpack,
)
from varhold.errors import InvalidArgumentError
from varhold.pending import Pending, PendingSwap, start_read

if TYPE_CHECKING:
    from varhold.client import Client


def write_flags(wait: bool) -> int:
    return 0 if wait else _store.NO_WAIT


def layout(partitions: int | None, axis: int, rank: int) -> tuple[int, int]:
    """The count and axis as the library takes them."""
    if partitions is not None and operator.index(partitions) < 1:
        raise InvalidArgumentError(f"partitions must be 1 or more, not {partitions}")
    return partitions or 0, axis + rank if -rank <= axis < 0 else axis


class Partition(NamedTuple):
    """One slice of a variable: where it starts, its shape, and the server that holds it."""

    start: Shape
    shape: Shape
    server: str


class Variable:
    """A variable on the servers. Its name, type and shape are known without a round trip.

    A write returns once it is on disk. With `wait=False` it returns at once, the caller may reuse
    the array, and Client.flush() confirms the write or reports its refusal.
    """

    __slots__ = ("_client", "_dtype", "_handle", "_name", "_shape")

    def __init__(self, client: Client, found: tuple[_store.Handle, str, int, Shape]) -> None:
        self._client = client
        self._handle, self._name, code, self._shape = found
        self._dtype = dtype_of(code)

    def __repr__(self) -> str:
        return f"<varhold.Variable {self._name!r} {type_name(self._dtype)} {list(self._shape)}>"

    @property
    def name(self) -> str:
        return self._name

    @property
    def dtype(self) -> DType:
        """NumPy's type; `object` for strings."""
        return self._dtype

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return math.prod(self._shape)

    @property
    def nbytes(self) -> int:
        """As NumPy counts them: for strings, without their contents."""
        return self.size * self._dtype.itemsize

    @property
    def partitions(self) -> list[Partition]:
        servers = self._client.servers
        return [Partition(*box, servers[shard]) for box, shard in _store.partitions(self._handle)]

    @property
    def definition(self) -> dict[str, Any] | None:
        """The fields of TensorFlow's VariableDef, if a model made the variable."""
        return _store.definition(self._handle)

    @property
    def slots(self) -> dict[str, Variable]:
        """The optimizer's state under PyTorch's names. A slot reads and writes like a variable."""
        slots = _store.slots(self._handle)
        return {name: Variable(self._client, found) for name, found in slots.items()}

    # These ask the servers.

    @property
    def version(self) -> int:
        """Grows with every write, and is never reused."""
        return _store.stat(self._handle)[0]

    @property
    def steps(self) -> int:
        """The pushes so far."""
        return _store.stat(self._handle)[1]

    @property
    def optimizer(self) -> optimizers.Optimizer | None:
        """Its settings, with the present learning rate."""
        return optimizers.from_json(_store.stat(self._handle)[2])

    def set_learning_rate(self, rate: float, *, wait: bool = True) -> None:
        """Changes the rate for the pushes that follow, from every client."""
        _store.set_learning_rate(self._handle, rate, write_flags(wait))

    # Reading.

    def read(self, out: Any = None, *, index: Any = None) -> Array:
        """The value, or the part that `index` selects, as it was at one cut across the servers.

        `out` is an array, buffer or DLPack tensor of the result's type and shape, to fill and
        return.
        """
        if index is None and out is None:
            return read_whole(self._client, (self,), 0)[0]
        return self._read(Read(self, index, out), 0)

    def gather(self, ids: Any, out: Any = None) -> Array:
        """The rows with these numbers, as they were at one instant on each server."""
        return self._read(self._gather(ids, out), _store.PER_SERVER)

    def _gather(self, ids: Any, out: Any) -> Read:
        if ids is None:
            raise InvalidArgumentError("a gather needs ids")
        return Read(self, None, out, pack_ids(ids))

    def _read(self, read: Read, flags: int) -> Array:
        return read.finish(_store.read(self._client._handle, [read.request], flags)[0])

    def __getitem__(self, index: Any) -> Array:
        """Reads a part, by NumPy's basic indexing or by an array of row numbers."""
        return self._read(Read(self, (None,) if index is None else index, None), 0)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise InvalidArgumentError("reading a variable always makes a copy")
        return self.read() if dtype is None else self.read().astype(dtype, copy=False)

    # Replacements: atomic across servers.

    def assign(self, value: Any, *, wait: bool = True) -> None:
        _store.assign(self._handle, self._pack(value), write_flags(wait))

    def compare_and_assign(self, version: int, value: Any, *, wait: bool = True) -> bool | None:
        """Assigns only if the variable still has `version`, and says whether it did.

        With `wait=False`, another version is an AbortedError from a later write or flush().
        """
        packed = self._pack(value)
        return _store.compare_and_assign(self._handle, version, packed, write_flags(wait))

    def delete(self, *, wait: bool = True) -> None:
        """Deletes the variable, with its slots."""
        _store.delete(self._handle, write_flags(wait))

    def repartition(self, partitions: int | None, axis: int = 0) -> None:
        """Cuts it into other slices. Other handles to it stop working, so get them again."""
        self._handle = _store.move(self._handle, *layout(partitions, axis, self.ndim))[0]

    # Updates: atomic on each server. One number stands for every element.

    def add(self, value: Any, *, wait: bool = True) -> int | None:
        """Adds. A counter, which is an integer scalar, gives its new value unless `wait=False`."""
        return self._count(_store.ADD, value, wait)

    def subtract(self, value: Any, *, wait: bool = True) -> int | None:
        """Subtracts, and answers like add()."""
        return self._count(_store.SUBTRACT, value, wait)

    def multiply(self, value: Any, *, wait: bool = True) -> None:
        self._update(_store.MULTIPLY, value, None, wait)

    def push(self, grad: Any, ids: Any = None, *, wait: bool = True) -> None:
        """One step of the optimizer: on everything, or on the rows `ids`, summing repeated ones."""
        self._update(_store.PUSH, grad, ids, wait)

    def scatter_update(self, ids: Any, rows: Any, *, wait: bool = True) -> None:
        """Sets rows. Of a repeated id, the last row stays."""
        self._scatter(_store.ASSIGN, ids, rows, wait)

    def scatter_add(self, ids: Any, rows: Any, *, wait: bool = True) -> None:
        self._scatter(_store.ADD, ids, rows, wait)

    def scatter_subtract(self, ids: Any, rows: Any, *, wait: bool = True) -> None:
        self._scatter(_store.SUBTRACT, ids, rows, wait)

    def scatter_min(self, ids: Any, rows: Any, *, wait: bool = True) -> None:
        self._scatter(_store.MIN, ids, rows, wait)

    def scatter_max(self, ids: Any, rows: Any, *, wait: bool = True) -> None:
        self._scatter(_store.MAX, ids, rows, wait)

    # The pipelined forms of the calls that have a result.

    def start_read(self, out: Any = None, *, index: Any = None) -> Pending[Array]:
        """Starts read(). Leave `out` alone until the result is taken."""
        return start_read(self._client, Read(self, index, out), 0)

    def start_gather(self, ids: Any, out: Any = None) -> Pending[Array]:
        return start_read(self._client, self._gather(ids, out), _store.PER_SERVER)

    def start_add(self, value: Any) -> Pending[int]:
        """Starts to add to a counter. The result is its new value."""
        if not self._is_counter():
            raise InvalidArgumentError(f"{self._name!r} is no counter; use add(wait=False)")
        handle = _store.start_increment(self._handle, self._pack(value))
        return Pending(handle, lambda values, _: int(unpack(values[0])))

    def start_compare_and_assign(self, version: int, value: Any) -> Pending[bool]:
        packed = self._pack(value)
        return PendingSwap(_store.start_compare_and_assign(self._handle, version, packed))

    def _is_counter(self) -> bool:
        return not self._shape and self._dtype.kind in "iu"

    def _pack(self, value: Any) -> Packed:
        try:
            return pack(value, self._dtype)
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"variable {self._name!r}: {error}") from None

    def _request(self, rule: int, value: Any, ids: Any) -> _store.Update:
        return rule, self._handle, self._pack(value), pack_ids(ids)

    def _update(self, rule: int, value: Any, ids: Any, wait: bool, fetch: bool = False) -> Any:
        request = [self._request(rule, value, ids)]
        return _store.update(self._client._handle, request, write_flags(wait), fetch)

    def _scatter(self, rule: int, ids: Any, rows: Any, wait: bool) -> None:
        if ids is None:
            raise InvalidArgumentError("a scatter needs ids")
        self._update(rule, rows, ids, wait)

    def _count(self, rule: int, value: Any, wait: bool) -> int | None:
        is_counter = wait and self._is_counter()
        result = self._update(rule, value, None, wait, is_counter)
        return int(unpack(result)) if is_counter else None


def read_whole(client: Client, variables: Iterable[Variable], flags: int) -> list[Array]:
    """The usual read, which needs no Read: making those costs more than fetching small values."""
    requests: list[_store.Read] = [(variable._handle, None, None, None) for variable in variables]
    answers: list[Any] = _store.read(client._handle, requests, flags)
    return list(map(unpack, answers))


class Read:
    """One read: what the library is asked for, and how its answer becomes the result."""

    __slots__ = ("_array", "_out", "_rest", "request")

    def __init__(self, variable: Variable, index: Any, out: Any, ids: Packed | None = None) -> None:
        box = in_place = self._rest = self._array = None
        if index is not None and _indexing.is_ids(index):
            ids = pack_ids(index)
        elif index is not None:
            box, self._rest = _indexing.plan(index, variable._shape)
        if out is not None:
            self._array, in_place = target(out, variable._dtype)
            # The box itself is the result only if the index drops, adds and skips nothing.
            if self._rest and any(part != slice(None, None, 1) for part in self._rest[:-1]):
                in_place = None
        self._out = out
        self.request: _store.Read = (variable._handle, box, ids, in_place)

    def finish(self, answer: Packed | None) -> Array:
        out: Array = self._out
        if answer is None:
            return out
        value = unpack(answer) if self._rest is None else unpack(answer)[self._rest]
        if self._array is None:
            return value
        if self._array.shape != value.shape:
            raise InvalidArgumentError(
                f"out has the shape {list(self._array.shape)}, not {list(value.shape)}"
            )
        self._array[...] = value
        return out
