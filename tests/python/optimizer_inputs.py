"""The inputs of the recorded optimizer runs. They are exact in every floating type."""

from typing import Any

import numpy as np

ROWS, COLUMNS, STEPS = 6, 4, 100


def values_at(step: int, rows: int) -> Any:
    """The first weights at step 0, and then each step's gradient."""
    index = np.arange(rows * COLUMNS).reshape(rows, COLUMNS)
    return ((step * 37 + index * 101 + step * index * 13) % 61 - 30) / 32


def ids_at(step: int) -> Any:
    """Four ids, of which at least two are the same. The last row never comes up."""
    return np.array([step, step * step // 3, step // 7, step]) % (ROWS - 1)
