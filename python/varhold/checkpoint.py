"""Checkpoint files, read and written with no server. Client.save() and restore() move a store."""

import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from varhold import _indexing, _store
from varhold._arrays import Array, Shape, pack, unpack
from varhold._resource import Path, Resource
from varhold.errors import MismatchError, NotFoundError

Progress = Callable[[int, int], object]  # Takes the bytes done and in all. It may raise, to stop.


class Report(NamedTuple):
    """What a save or a restore did."""

    path: str
    variables: int
    nbytes: int
    missing: list[str]  # In the store but not in the checkpoint.
    extra: list[str]  # In the checkpoint but not in the store before.


class Entry(NamedTuple):
    """One tensor of a checkpoint."""

    name: str
    dtype: str
    shape: Shape
    nbytes: int
    slices: list[_indexing.Box]  # The start and size of each, if it was saved in slices.
    alias: str | None  # The variable's own name, if an object graph gives one.


class Checkpoint(Resource, Mapping[str, Entry]):
    """A TensorFlow bundle, safetensors or .npz file: its entries by name, and their values."""

    def __init__(self, path: Path) -> None:
        self._handle, self.path, self.format, entries = _store.open_checkpoint(path)
        self._entries = {entry[0]: Entry(*entry) for entry in entries}
        self._lock = threading.RLock()  # The library wants one thread at a time.

    def __repr__(self) -> str:
        return self._repr(f"{self.path!r}, {self.format}, {len(self)} tensors")

    def __getitem__(self, name: str) -> Entry:
        if name not in self._entries:
            raise NotFoundError(f"the checkpoint {self.path!r} has no tensor {name!r}")
        return self._entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def read(self, name: str, index: Any = ...) -> Array:
        """A tensor, or the part that integers and slices select."""
        box, rest = _indexing.plan(index, self[name].shape)
        with self._lock:
            value: Array = unpack(_store.read_checkpoint(self._handle, name, box))[rest]
        return value

    def verify(self, progress: Progress | None = None) -> None:
        """Reads everything, and raises CorruptError if a checksum differs."""
        with self._lock:
            _store.verify_checkpoint(self._handle, progress)

    def count_nonfinite(self, name: str) -> tuple[int, int]:
        """The NaNs in a tensor, and the infinities."""
        with self._lock:
            return _store.count_nonfinite(_store.read_checkpoint(self._handle, name, None))

    def compare(self, other: Path) -> dict[str, str]:
        """For each name under which the checkpoint at `other` differs, how it does."""
        with Checkpoint(other) as second, self._lock:
            found = {name: self._difference(second, name) for name in sorted({*self, *second})}
        return {name: difference for name, difference in found.items() if difference}

    def _difference(self, other: "Checkpoint", name: str) -> str | None:
        if name not in self or name not in other:
            return f"only in {(self if name in self else other).path}"
        try:
            count, largest = _store.compare_checkpoints(self._handle, other._handle, name)
        except MismatchError as error:
            return str(error)
        return f"{count} elements differ, by up to {largest:g}" if count else None


def inspect(path: Path) -> Checkpoint:
    """Opens a checkpoint by its prefix, any of its files, or its folder."""
    return Checkpoint(path)


def write_checkpoint(
    path: Path, values: Mapping[str, Any], *, shard_bytes: int = 0, progress: Progress | None = None
) -> None:
    """Writes arrays in the format that the path gives: whole and synced, or not at all."""
    items = [(name, pack(value)) for name, value in values.items()]
    _store.write_checkpoint(path, items, shard_bytes, progress)


def newest_checkpoint(path: Path) -> tuple[str, int]:
    """The path and number of the highest whole member of a series that Client.save() numbered."""
    return _store.newest_checkpoint(path)
