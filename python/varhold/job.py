"""Jobs: workers that train together, in one of four modes of consistency."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from varhold import _store
from varhold._arrays import Array
from varhold._resource import Resource
from varhold.errors import InvalidArgumentError
from varhold.variable import write_flags

if TYPE_CHECKING:
    from varhold.client import Client, Key, Values

_MOST = 2**32 - 1


def _count(name: str, value: int, least: int) -> int:
    if not least <= operator.index(value) <= _MOST:
        raise InvalidArgumentError(f"{name} must be from {least} to {_MOST}, not {value}")
    return value


def consistency(
    sync: bool, quorum: int | None, staleness: int | None, wait: float
) -> tuple[int, int, int, float]:
    """The settings as the library takes them."""
    if isinstance(wait, bool) or not wait > 0:
        raise InvalidArgumentError(f"wait must be a positive number of seconds, not {wait}")
    if not sync and quorum is None:
        if staleness is None:
            return _store.ASYNCHRONOUS, 0, 0, wait
        return _store.BOUNDED, _count("staleness", staleness, 0), 0, wait
    if staleness is not None:
        raise InvalidArgumentError("staleness cannot go with sync or a quorum")
    return _store.SYNCHRONOUS, 0, 0 if quorum is None else _count("quorum", quorum, 1), wait


class Assignment(NamedTuple):
    """What to train on: batch number `step`, from 1, of one worker's share of the data."""

    share: int
    step: int


class Job(Resource):
    """This worker's place in a job, from Client.join(). Closing it flushes and leaves the job.

    Iterating gives assignments, each of which push() ends. Reads that follow an assignment wait
    until the mode allows them. Use it from one thread at a time.
    """

    def __init__(
        self, client: Client, name: str, handle: _store.Handle, rank: int, workers: int, done: int
    ) -> None:
        self._client = client
        self._handle = handle
        self._open = False
        self.name = name
        self.rank = rank
        self.workers = workers
        self.first_step = done  # The steps of its own share that were done when it joined.

    def __repr__(self) -> str:
        return self._repr(f"{self.name!r} rank {self.rank} of {self.workers}")

    @property
    def dropped(self) -> int:
        """How many of this worker's steps came too late for their rounds."""
        return _store.member_dropped(self._handle)

    def next(self) -> Assignment | None:
        """The next assignment, or the same until push() has ended it. None at the end."""
        share, step = _store.member_next(self._handle)
        return Assignment(share, step) if step > 0 else None

    def __iter__(self) -> Iterator[Assignment]:
        while assignment := self.next():
            self._open = True
            yield assignment
            if self._open:  # The loop skipped this batch.
                self.push({})

    def read(
        self, variables: Iterable[Key | tuple[Key, Any]], out: Iterable[Any] | None = None
    ) -> list[Array]:
        """Like Client.read(), but in one round trip, at one instant on each server."""
        return self._client._read(variables, out, _store.PER_SERVER)

    def push(
        self,
        grads: Values,
        ids: Values | None = None,
        *,
        add: Values | None = None,
        wait: bool = False,
    ) -> None:
        """Ends the assignment with a Client.push(), and in the same write a Client.add()."""
        updates = self._client._updates(_store.PUSH, grads, ids or {})
        updates += self._client._updates(_store.ADD, add or {}, {})
        _store.member_update(self._handle, updates, write_flags(wait))
        self._open = False
