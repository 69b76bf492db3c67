"""What clients, snapshots, sessions and checkpoints have in common."""

import os
from typing import Any, Self

from varhold import _store

Path = str | os.PathLike[str]


class Resource:
    """Holds something in the C library until it is closed, leaves a `with` block or is dropped."""

    _handle: _store.Handle

    def close(self) -> None:
        """Frees it. Calls that other threads are waiting in fail. Closing twice is harmless."""
        self._handle.close()

    @property
    def closed(self) -> bool:
        return self._handle.is_closed()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _repr(self, details: str) -> str:
        return f"<varhold.{type(self).__name__} {details}{' (closed)' if self.closed else ''}>"


def listed(items: Any, single: type | tuple[type, ...] = str) -> list[Any]:
    """A new list of the items, where one alone stands for a list of one."""
    return [items] if isinstance(items, single) else list(items)
