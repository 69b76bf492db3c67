"""NumPy's basic indexing, as the box to fetch and what is left to do on its values."""

import operator
from typing import Any

from varhold._arrays import Shape
from varhold.errors import InvalidArgumentError, OutOfRangeError

Box = tuple[Shape, Shape]  # Where it starts, and its size.


def _is_basic(part: Any) -> bool:
    if part is None or part is ... or isinstance(part, slice):
        return True
    is_scalar = getattr(part, "ndim", 0) == 0
    return hasattr(part, "__index__") and is_scalar and not isinstance(part, bool)


def is_ids(index: Any) -> bool:
    """Whether `index` lists rows to gather."""
    return not isinstance(index, tuple) and not _is_basic(index)


def _spell_out(index: Any, rank: int) -> list[Any]:
    parts = list(index) if isinstance(index, tuple) else [index]
    if not all(map(_is_basic, parts)):
        raise InvalidArgumentError("index with integers, slices, ... and None, or with ids alone")
    gaps = [i for i, part in enumerate(parts) if part is ...]
    missing = rank - sum(part is not None and part is not ... for part in parts)
    if missing < 0 or len(gaps) > 1:
        raise OutOfRangeError(f"too many indices for {rank} dimensions")
    at = gaps[0] if gaps else len(parts)
    return parts[:at] + [slice(None)] * missing + parts[at + 1 :]


def plan(index: Any, shape: Shape) -> tuple[Box, tuple[Any, ...]]:
    """The smallest box around what `index` selects, and the index that selects it from the box."""
    start: list[int] = []
    size: list[int] = []
    rest: list[Any] = []
    for part in _spell_out(index, len(shape)):
        if part is None:
            rest.append(None)
            continue
        length = shape[len(start)]
        if isinstance(part, slice):
            chosen = range(length)[part]
            start.append(min(chosen[0], chosen[-1]) if chosen else 0)
            size.append(abs(chosen[-1] - chosen[0]) + 1 if chosen else 0)
            rest.append(slice(None, None, chosen.step))
            continue
        position = operator.index(part)
        if not -length <= position < length:
            raise OutOfRangeError(f"index {position} is outside axis {len(start)} of size {length}")
        start.append(position % length)
        size.append(1)
        rest.append(0)
    # The ellipsis keeps the result an array where it has no dimensions left.
    return (tuple(start), tuple(size)), (*rest, ...)
