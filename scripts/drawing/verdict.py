"""Whether two results agree."""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from .draw import Array, Draw

TOLERANCES = {
    "bfloat16": 3e-2,
    "float16": 4e-3,
    "float32": 1e-5,
    "complex64": 2e-5,
    "float64": 1e-12,
    "complex128": 1e-12,
}

# Kolmogorov and Smirnov's bound, which samples of one distribution pass but once in 10^7.
DISTANCE_BOUND = 2.9


class Outcome(Enum):
    SAME = "agree"
    BOTH_REFUSE = "refused by both"
    STRICTER = "spoiled and refused by varhold alone"
    NO_REFERENCE = "beyond TensorFlow"
    FAULT = "DIFFER"


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    detail: str = ""

    @property
    def is_fault(self) -> bool:
        return self.outcome is Outcome.FAULT


def _distribution_difference(got: Array, want: Array) -> str | None:
    ours, theirs = np.sort(got.astype(float), None), np.sort(want.astype(float), None)
    points = np.concatenate([ours, theirs])
    gap = np.abs(np.searchsorted(ours, points) - np.searchsorted(theirs, points)).max() / got.size
    close = gap <= DISTANCE_BOUND * np.sqrt(2 / got.size)
    return None if close else f"the distributions differ by {gap:.3f}"


def _is_close(d: Draw, got: Array, want: Array) -> Array:
    tolerance = TOLERANCES.get(want.dtype.name)
    if tolerance is None:
        return np.asarray(got == want)
    got, want = got.astype(complex), want.astype(complex)
    scale = np.abs(want[np.isfinite(want)]).max(initial=1) if d.sums else 1
    tolerance *= d.slack
    return np.asarray(np.isclose(got, want, tolerance, tolerance * scale, equal_nan=True))


def difference(d: Draw, got: Array, want: Array) -> str | None:
    """How `got` differs from TensorFlow's `want` beyond rounding, if it does."""
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"got {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
    if d.random and got.size:
        return _distribution_difference(got, want)
    with np.errstate(all="ignore"):
        wrong = np.flatnonzero(~_is_close(d, got, want))
    if not wrong.size:
        return None
    first = wrong[0]
    return (
        f"{wrong.size} of {want.dtype}{list(want.shape)} differ; "
        f"element {first} is {got.flat[first]!s}, not {want.flat[first]!s}"
    )
