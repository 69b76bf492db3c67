"""What the Python benchmarks share: timing.h, again."""

import time
from collections.abc import Callable


def timing(burst: Callable[[], object], budget: float, calls: int = 1) -> dict[str, float]:
    """The median and 99th percentile of the seconds for each of the `calls` in a burst."""
    times: list[float] = []
    end = time.perf_counter() + budget
    burst()  # It warms things up.
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        burst()
        times.append((time.perf_counter() - start) / calls)
    times.sort()
    median, p99 = times[len(times) // 2], times[len(times) * 99 // 100]
    return {"median": median, "p99": p99, "count": len(times)}
