"""The store's rows in the table of targets, which every side reads to know what to do."""

from typing import NamedTuple

KIB, MIB = 1 << 10, 1 << 20
ROWS, WIDTH, IDS = 1 << 22, 64, 4096  # As in the TensorFlow baseline's defaults.


class Work(NamedTuple):
    kind: str
    size: int  # The bytes of one call's values.
    ratio: float = 0  # The lead over TensorFlow that is wanted, if any.
    items: int = 1  # The rows or variables that share those bytes, or the clients of a crowd.

    @property
    def burst(self) -> int:
        """The calls that varhold and the bare lines make before they wait."""
        is_pipelined = self.kind in ("pipelined", "adagrad")
        return min(max(64 * MIB // self.size, 2), 1000) if is_pipelined else 1

    @property
    def by_rows(self) -> bool:
        return self.kind in ("gather", "adagrad")

    @property
    def width(self) -> int:
        """The floats in a row, or in one of many variables."""
        return self.size // self.items // 4

    @property
    def rows(self) -> int:
        """Of its table, which is no larger than the baseline's."""
        return min(ROWS, ROWS * WIDTH // self.width)


def gather(ids: int, width: int) -> Work:
    return Work("gather", ids * width * 4, 4, ids)


def adagrad(ids: int, width: int) -> Work:
    return Work("adagrad", ids * width * 4, 2, ids)


TARGET_WORK = {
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
    "gather 4,096 rows": gather(IDS, WIDTH),
    "Adagrad on 4,096 rows, pipelined": adagrad(IDS, WIDTH),
    "read 1,000 small variables": Work("many", 1000 * 64, 5, 1000),
    "64 clients, a read and a write": Work("crowd", 4 * KIB, 4, 64),
}
OTHER_WORK = {
    "read 4 bytes": Work("read", 4, 6),
    "read 9,000 bytes": Work("read", 9000, 6),
    "read 700 KiB": Work("read", 700 * KIB, 3),
    "read 1,100 KiB": Work("read", 1100 * KIB, 3),
    "read 20 MiB into a buffer": Work("stream", 20 * MIB),
    "read 70 MiB into a buffer": Work("stream", 70 * MIB),
    "read 300 MiB into a buffer": Work("stream", 300 * MIB, 2),
    "assign 100 bytes, pipelined": Work("pipelined", 100, 2.5),
    "assign 40 KiB, pipelined": Work("pipelined", 40 * KIB, 2.5),
    "assign 300 KiB, pipelined": Work("pipelined", 300 * KIB, 2.5),
    "assign 2,500 KiB, pipelined": Work("pipelined", 2500 * KIB, 2.5),
    "assign 100 bytes, waiting": Work("waiting", 100),
    "assign 70 KiB, waiting": Work("waiting", 70 * KIB),
    "assign 5 MiB, waiting": Work("waiting", 5 * MIB),
    "gather 1,000 rows of 64": gather(1000, 64),
    "gather 5,000 rows of 10": gather(5000, 10),
    "gather 3,000 rows of 200": gather(3000, 200),
    "gather 20,000 rows of 64": gather(20_000, 64),
    "Adagrad on 1,000 rows of 64, pipelined": adagrad(1000, 64),
    "Adagrad on 5,000 rows of 10, pipelined": adagrad(5000, 10),
    "Adagrad on 3,000 rows of 200, pipelined": adagrad(3000, 200),
    "read 300 variables of 1,000 bytes": Work("many", 300 * 1000, 5, 300),
    "read 3,000 variables of 4 bytes": Work("many", 3000 * 4, 5, 3000),
    "10 clients, a read and a write": Work("crowd", 10_000, 4, 10),
}
WORK = TARGET_WORK | OTHER_WORK


def crowd_figures(clients: list[dict[str, float]], seconds: float) -> dict[str, float]:
    """From each one's timing: the time for each turn of any, and the slowest one's share."""
    counts = [client["count"] + 1 for client in clients]  # The turn that warmed up took time too.
    p99 = max(client["p99"] for client in clients)
    share = min(counts) * len(counts) / sum(counts)
    return {"median": seconds / sum(counts), "p99": p99, "share": share}
