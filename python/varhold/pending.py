"""Operations that go on while the program computes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Generic, TypeVar

from varhold import _store
from varhold._arrays import Array, Packed
from varhold._resource import Resource
from varhold.errors import AbortedError

if TYPE_CHECKING:
    from varhold.client import Client
    from varhold.variable import Read

T = TypeVar("T")


class Pending(Resource, Generic[T]):
    """An operation that a `start_` method began. It sees earlier writes, and no later ones.

    Closing or dropping it abandons a read. A write goes on, and if result() has not raised its
    refusal, a later write or Client.flush() does.
    """

    def __init__(
        self, handle: _store.Handle, conclude: Callable[[list[Packed], list[_store.Found]], T]
    ) -> None:
        self._handle = handle
        self._conclude = conclude
        self._kept: tuple[T] | None = None

    def __repr__(self) -> str:
        return self._repr("with its result" if self._kept else "not yet awaited")

    def done(self) -> bool:
        """Whether it has ended, well or not."""
        return self._kept is not None or _store.poll(self._handle)

    def result(self, timeout: float | None = None) -> T:
        """Waits, and gives the result or raises the failure, the same each time.

        After `timeout` seconds it raises TimedOutError. The operation then goes on, as it does
        after Ctrl-C or an UnavailableError.
        """
        if self._kept is None:
            self._kept = (self._finish(math.inf if timeout is None else timeout),)
        return self._kept[0]

    def _finish(self, seconds: float) -> T:
        return self._conclude(*_store.finish(self._handle, seconds))


class PendingSwap(Pending[bool]):
    """A compare-and-assign, for which another version is an answer and no failure."""

    def __init__(self, handle: _store.Handle) -> None:
        super().__init__(handle, lambda *_: True)

    def _finish(self, seconds: float) -> bool:
        try:
            return super()._finish(seconds)
        except AbortedError:
            return False


def _finish_read(read: Read, answer: Packed) -> Array:
    filled_in_place = read.request[3] is not None
    return read.finish(None if filled_in_place else answer)


def start_read(client: Client, read: Read, flags: int) -> Pending[Array]:
    handle = _store.start_read(client._handle, [read.request], flags)
    return Pending(handle, lambda answers, _: _finish_read(read, answers[0]))


def start_reads(client: Client, reads: list[Read], flags: int) -> Pending[list[Array]]:
    handle = _store.start_read(client._handle, [read.request for read in reads], flags)
    return Pending(handle, lambda answers, _: list(map(_finish_read, reads, answers)))
