"""Tables: embeddings keyed by any int64, with no size fixed in advance."""

from __future__ import annotations

import json
import math
import threading
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from varhold import _store
from varhold._arrays import Array, DType, Packed, pack, pack_ids, type_name, unpack
from varhold._resource import Path, Resource
from varhold.checkpoint import Progress
from varhold.errors import InvalidArgumentError
from varhold.pending import Pending, start_read
from varhold.variable import Read, Variable, write_flags

if TYPE_CHECKING:
    from varhold._store import PackedPage
    from varhold.client import Client

POOLINGS = {"sum": _store.POOL_SUM, "mean": _store.POOL_MEAN}
_SCANS = {
    "values": _store.SCAN_VALUES,
    "rows": _store.SCAN_ROWS,
    "candidates": _store.SCAN_CANDIDATES,
}
_UINT32: DType = np.dtype(np.uint32)


class Count(NamedTuple):
    """A table's rows, and the ids that were seen but not yet often enough to get one."""

    rows: int
    candidates: int


class Page(NamedTuple):
    """Some of a table. Each array has one row or element for each id."""

    ids: Array
    values: Array | None = None
    slots: Mapping[str, Array] = types.MappingProxyType({})
    sights: Array | None = None
    ages: Array | None = None


class Table(Variable):
    """A variable whose rows are made as their ids appear. Its shape is (0, dim).

    It takes the calls of a variable that name rows, such as scatter_update() and scatter_add(),
    and refuses those that take the whole value.
    """

    __slots__ = ()

    def __repr__(self) -> str:
        return f"<varhold.Table {self._name!r} {type_name(self._dtype)} dim {self.dim}>"

    @property
    def dim(self) -> int:
        return self._shape[1]

    @property
    def settings(self) -> dict[str, Any]:
        """First values, admission and expiry, as Client.create_table() takes them."""
        return dict(json.loads(_store.table_settings(self._handle) or "{}"))

    def gather(
        self,
        ids: Any,
        out: Any = None,
        *,
        offsets: Any = None,
        weights: Any = None,
        pooling: str = "sum",
        read_only: bool = False,
    ) -> Array:
        """The rows of these ids, which counts as a sight of them unless it is `read_only`.

        With `offsets`, where each bag of ids starts, the servers pool the rows: one for each bag,
        as their "sum" or "mean", each row times its weight.
        """
        read = self._pooled(ids, out, self._bags(offsets, weights, pooling), read_only)
        return self._read(read, _store.PER_SERVER)

    def start_gather(
        self,
        ids: Any,
        out: Any = None,
        *,
        offsets: Any = None,
        weights: Any = None,
        pooling: str = "sum",
        read_only: bool = False,
    ) -> Pending[Array]:
        read = self._pooled(ids, out, self._bags(offsets, weights, pooling), read_only)
        return start_read(self._client, read, _store.PER_SERVER)

    def _pooled(self, ids: Any, out: Any, bags: _store.Bags | None, read_only: bool) -> Read:
        read = self._gather(ids, out)
        read.request = (*read.request[:4], bags, read_only)
        return read

    def push(
        self,
        grad: Any,
        ids: Any = None,
        *,
        offsets: Any = None,
        weights: Any = None,
        pooling: str = "sum",
        wait: bool = True,
    ) -> None:
        """One step of the optimizer, given the gradient of the gather with these arguments."""
        bags = self._bags(offsets, weights, pooling)
        update: _store.Update = (
            _store.PUSH,
            self._handle,
            self._pack(grad),
            _needed(ids),
            bags,
            [],
        )
        _store.update(self._client._handle, [update], write_flags(wait), False)

    def remove(self, ids: Any, *, wait: bool = True) -> None:
        """Deletes rows, and forgets how often their ids were seen."""
        _store.remove_rows(self._handle, _needed(ids), write_flags(wait))

    def __getitem__(self, ids: Any) -> Array:
        """A read-only gather."""
        return self.gather(_as_key(ids), read_only=True)

    def __setitem__(self, ids: Any, rows: Any) -> None:
        self.scatter_update(_as_key(ids), rows)

    def __delitem__(self, ids: Any) -> None:
        self.remove(_as_key(ids))

    def count(self) -> Count:
        return Count(*_store.count_rows(self._handle))

    def scan(self, kind: str = "values") -> Scan:
        """Goes through the table as it is now, in pages of a few MiB, in no order.

        "values" gives ids and values, "rows" also slots and ages, and "candidates" the ids that
        are not admitted yet, with their sights and ages.
        """
        return Scan(self, *_store.open_scan(self._handle, _choice("kind", kind, _SCANS)))

    def export(self, path: Path, progress: Progress | None = None) -> int:
        """Writes the tensors "ids" and "values" in any checkpoint format, and gives their rows."""
        return _store.export_table(self._handle, path, progress)

    def __iter__(self) -> Iterator[Page]:
        return self.scan()

    def __contains__(self, _: object) -> bool:
        # Python would otherwise compare the id with each page.
        raise InvalidArgumentError("a table cannot tell whether it has one id; scan() it")

    def _bags(self, offsets: Any, weights: Any, pooling: str) -> _store.Bags | None:
        code = _choice("pooling", pooling, POOLINGS)
        if offsets is not None:
            return _needed(offsets), None if weights is None else self._pack(weights), code
        if weights is not None or code != _store.POOL_SUM:
            raise InvalidArgumentError("weights and pooling need the offsets of the bags")
        return None


class Scan(Resource, Iterator[Page]):
    """The pages of a table at one cut. The servers hold that cut until it ends or is closed."""

    def __init__(self, table: Table, handle: _store.Handle, rows: int, candidates: int) -> None:
        self._table = table
        self._handle = handle
        self._turn = threading.Lock()
        self._ended = False
        self.count = Count(rows, candidates)

    def __repr__(self) -> str:
        return self._repr(repr(self._table.name))

    def __next__(self) -> Page:
        with self._turn:
            page = None if self._ended else _store.next_page(self._handle, self._table._handle)
            if page is None:
                self._ended = True
                self.close()
                raise StopIteration
        ids, values, slots, sights, ages = page
        return Page(
            unpack(ids),
            None if values is None else unpack(values),
            {name: unpack(slot) for name, slot in slots.items()},
            None if sights is None else unpack(sights),
            None if ages is None else unpack(ages),
        )


def wrap(client: Client, found: _store.Found) -> Variable:
    """The Table or plain Variable for what the library found."""
    return (Variable if _store.table_settings(found[0]) is None else Table)(client, found)


def _needed(ids: Any) -> Packed:
    packed = pack_ids(ids)
    if packed is None:
        raise InvalidArgumentError("a table is read and written by ids")
    return packed


def _as_key(ids: Any) -> Any:
    # To NumPy, t[3, 0] is one element. It must not pass for the rows 3 and 0.
    if isinstance(ids, (tuple, slice)):
        raise InvalidArgumentError("a table is indexed by one id, or by a list or array of ids")
    return ids


def _choice(name: str, given: str, choices: Mapping[str, int]) -> int:
    if given not in choices:
        raise InvalidArgumentError(f"{name} must be {' or '.join(choices)}, not {given!r}")
    return choices[given]


def settings_to_json(settings: Mapping[str, Any]) -> str:
    """Leaves out what is None. The library checks the rest, and has the defaults."""
    plain = {}
    for name, value in settings.items():
        value = value.item() if isinstance(value, np.generic) else value
        is_number = isinstance(value, (int, float)) and -math.inf < value < math.inf
        if is_number or isinstance(value, str):
            plain[name] = value
        elif value is not None:
            raise InvalidArgumentError(f"{name} cannot be {value!r}")
    return json.dumps(plain)


def pack_pages(pages: Iterable[tuple[Any, ...]], dtype: DType) -> Iterator[PackedPage]:
    for item in pages:
        if not (isinstance(item, tuple) and 2 <= len(item) <= len(Page._fields)):
            raise InvalidArgumentError("pages must hold Pages, or (ids, values) pairs")
        page = Page(*item)
        yield (
            pack(unpack(_needed(page.ids)), np.dtype(np.int64)),
            None if page.values is None else pack(page.values, dtype),
            {name: pack(slot, dtype) for name, slot in page.slots.items()},
            None if page.sights is None else pack(page.sights, _UINT32),
            None if page.ages is None else pack(page.ages, _UINT32),
        )
