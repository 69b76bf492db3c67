"""The store's rows in the table of targets, which every side reads to know what to do."""

from typing import NamedTuple

KIB, MIB = 1 << 10, 1 << 20
ROWS, WIDTH, IDS = 1 << 22, 64, 4096  # As in the TensorFlow baseline's defaults.
SMALL_COUNT, SMALL_BYTES = 1000, 64
CLIENTS = 64


class Work(NamedTuple):
    kind: str
    size: int  # The bytes of one call's values.
    ratio: float = 0  # The lead over TensorFlow that is wanted, if any.

    @property
    def burst(self) -> int:
        """The calls that varhold and the bare lines make before they wait."""
        is_pipelined = self.kind in ("pipelined", "adagrad")
        return min(max(64 * MIB // self.size, 2), 1000) if is_pipelined else 1


WORK = {
    "read 4 KiB": Work("read", 4 * KIB, 6),
    "read 16 KiB": Work("read", 16 * KIB, 6),
    "read 1 MiB": Work("read", MIB, 3),
    "read 16 MiB into a buffer": Work("stream", 16 * MIB),
    "read 256 MiB into a buffer": Work("stream", 256 * MIB, 2),
    "assign 4 KiB, pipelined": Work("pipelined", 4 * KIB, 2.5),
    "assign 1 MiB, pipelined": Work("pipelined", MIB, 2.5),
    "assign 4 MiB, pipelined": Work("pipelined", 4 * MIB, 2.5),
    "assign 4 KiB, waiting": Work("waiting", 4 * KIB),
    "assign 1 MiB, waiting": Work("waiting", MIB),
    "assign 16 MiB, waiting": Work("waiting", 16 * MIB),
    "gather 4,096 rows": Work("gather", IDS * WIDTH * 4, 4),
    "Adagrad on 4,096 rows, pipelined": Work("adagrad", IDS * WIDTH * 4, 2),
    "read 1,000 small variables": Work("many", SMALL_COUNT * SMALL_BYTES, 5),
    "64 clients, a read and a write": Work("crowd", 4 * KIB, 4),
}


def crowd_figures(clients: list[dict[str, float]], seconds: float) -> dict[str, float]:
    """From each one's timing: the time for each turn of any, and the slowest one's share."""
    counts = [client["count"] + 1 for client in clients]  # The turn that warmed up took time too.
    p99 = max(client["p99"] for client in clients)
    share = min(counts) * len(counts) / sum(counts)
    return {"median": seconds / sum(counts), "p99": p99, "share": share}
