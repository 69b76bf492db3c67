"""The exceptions. Each is an Error, and most are also the built-in one that fits."""


class Error(Exception):
    """Any failure of varhold's. The message is one line that names the cause."""

    __str__ = Exception.__str__  # KeyError's would put it in quotes.


class InvalidArgumentError(Error, ValueError, TypeError):
    """A wrong type, shape, setting or file, or one past a limit. Nothing changed."""


class OutOfRangeError(InvalidArgumentError, IndexError):
    """An index does not fit the shape."""


class NotFoundError(Error, KeyError):
    """There is no such variable, file, node or signature."""


class MismatchError(Error, ValueError):
    """The store holds something else under that name."""


class UnsupportedError(Error, NotImplementedError):
    """Valid, but beyond what this version or this file format does."""


class OutOfMemoryError(Error, MemoryError):
    """This process or a server has no memory for it."""


class StorageError(Error, OSError):
    """The operating system failed a call. A full disk is one cause."""


class CorruptError(Error):
    """Stored data is damaged, wiped or foreign."""


class BusyError(Error):
    """Something else holds the directory, port or file."""


class DeniedError(Error, PermissionError):
    """The key is missing or wrong."""


class UnavailableError(Error, ConnectionError):
    """A peer gave no sign of life in time. flush() settles the fate of a write."""


class AbortedError(Error):
    """A concurrent change, a restart or a close got in the way."""


class FencedError(Error):
    """A successor took over, so this client must stop writing."""


class TimedOutError(Error, TimeoutError):
    """What the call waited for did not happen in the time that it was given."""


# The numbers are those of varhold/status.h, which never change.
_BY_STATUS: dict[int, type[Error]] = {
    1: InvalidArgumentError,
    2: NotFoundError,
    3: MismatchError,
    4: UnsupportedError,
    5: InvalidArgumentError,
    6: OutOfMemoryError,
    7: StorageError,
    8: CorruptError,
    9: BusyError,
    10: DeniedError,
    11: UnavailableError,
    12: AbortedError,
    13: AbortedError,
    14: FencedError,
    15: TimedOutError,
}


def for_status(status: int) -> type[Error]:
    """The exception that the extension raises for a status of the C library."""
    return _BY_STATUS.get(status, Error)
