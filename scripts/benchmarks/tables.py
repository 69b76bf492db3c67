"""A table larger than its server's memory, against the same table in memory.

VARHOLD_BENCH_ROWS sets its size (default: 50 million rows, under --memory 3G), and the memory in
proportion. The default needs about 25 GB of disk, and 20 GB of memory for the comparison.
"""

import os
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks._memory import evict
from benchmarks.frame import BUILD, VARHOLD, Bench, Word, json_lines, print_table

FULL_ROWS = 50_000_000
FULL_MEMORY = 3 << 30
ROW_BYTES = 2 * 32 * 4  # With Adagrad's slot.
MIB = 1 << 20


@dataclass(frozen=True)
class Server:
    address: str
    pid: int
    start_seconds: float

    def count(self, file: str, key: str) -> int:
        lines = Path(f"/proc/{self.pid}/{file}").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(f"{key}:"))

    def memory(self, key: str = "VmHWM") -> float:
        """Resident MiB, mapped files included: by default at their peak."""
        return self.count("status", key) / 1024

    def status(self) -> Any:
        [report] = json_lines(VARHOLD, "status", "--cluster", self.address, "--json")
        return report["servers"][0]

    def work(self, *words: Word) -> tuple[int, float]:
        """The ids that a client named, and its seconds."""
        [done] = json_lines(BUILD / "bin" / "bench-tables", self.address, *words)
        return done["ids"], done["seconds"]


@contextmanager
def serving(data: Path, memory: int) -> Iterator[Server]:
    words = [str(VARHOLD), "ps", "--data", str(data), "--listen", "127.0.0.1:0"]
    start = time.monotonic()
    with subprocess.Popen([*words, f"--memory={memory}"], stdout=subprocess.PIPE, text=True) as ps:
        try:
            assert ps.stdout
            address = ps.stdout.readline().split()[-1]
            yield Server(address, ps.pid, time.monotonic() - start)
        finally:
            ps.kill()


@contextmanager
def evicting(data: Path) -> Iterator[None]:
    """Empties the store's page cache four times a second."""
    ended = threading.Event()

    def keep_evicting() -> None:
        while not ended.wait(0.25):
            evict(data / "data.mdb")

    evict(data / "data.mdb")
    thread = threading.Thread(target=keep_evicting)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def train(server: Server, rows: int, seconds: float) -> tuple[float, float]:
    """Ids a second, and the bytes read from the disk for each."""
    before = server.count("io", "read_bytes")
    ids, took = server.work("train", rows, seconds)
    return ids / took, (server.count("io", "read_bytes") - before) / ids


def machine_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")


def disk_bytes(data: Path) -> int:
    return (data / "data.mdb").stat().st_blocks * 512


def larger_than_memory(bench: Bench, rows: int, memory: int) -> None:
    seconds = 2 * bench.seconds
    runs: dict[str, tuple[float, float, float]] = {}
    with bench.folder() as data:
        with serving(data, memory) as server:
            fill_seconds = server.work("fill", rows)[1]
            filled_bytes = disk_bytes(data)
            server.work("train", rows, 5 * seconds)  # Until the hot rows fill the memory.
            runs["bounded, with the page cache"] = (*train(server, rows, seconds), server.memory())
            with evicting(data):
                runs["bounded, page cache evicted"] = (
                    *train(server, rows, seconds),
                    server.memory(),
                )
            index_bytes = server.status()["table_index_bytes"]
        evict(data / "data.mdb")
        with serving(data, memory) as server:
            cold_restart = server.start_seconds
        with serving(data, machine_memory() * 7 // 8) as server:
            warm_restart = server.start_seconds
            server.work("read", rows)
            server.work("train", rows, seconds / 4)
            unbounded = (*train(server, rows, seconds), server.memory())
            cold = server.status()["table_cold_bytes"] / disk_bytes(data)
            runs[f"the machine's memory, with {cold:.0%} on disk"] = unbounded
        trained_bytes = disk_bytes(data)

    best = unbounded[0]
    print_table(
        [
            f"{rows:,} rows, --memory {memory // MIB}M",
            "Ids/s",
            "Ratio",
            "Disk bytes/id",
            "Peak MiB",
        ],
        [
            [name, f"{rate:,.0f}", f"{rate / best:.2f}", f"{read:,.0f}", f"{peak:,.0f}"]
            for name, (rate, read, peak) in runs.items()
        ],
    )
    print_table(
        [f"Rows of {ROW_BYTES} bytes, with the slot", "Result"],
        [
            ["made and stored", f"{rows / fill_seconds:,.0f} rows/s"],
            ["index", f"{index_bytes / rows:.1f} bytes a row"],
            ["disk, when made", f"{filled_bytes / rows:.0f} bytes a row"],
            ["disk, after training", f"{trained_bytes / rows:.0f} bytes a row"],
            ["restart after kill -9, page cache evicted", f"{cold_restart:.2f} s"],
            ["restart again", f"{warm_restart:.2f} s"],
        ],
    )


def expiry(bench: Bench, rows: int, memory: int) -> None:
    kept = rows // 50
    lines, total = [], 0
    with bench.folder() as data, serving(data, memory) as server:
        for _ in range(5):
            total += server.work("churn", kept, bench.seconds)[0]
            disk = disk_bytes(data) / MIB
            lines.append([f"{total:,}", f"{server.memory('VmRSS'):,.0f}", f"{disk:,.0f}"])
    print_table([f"New ids, of which {kept:,} are unexpired", "Memory MiB", "Disk MiB"], lines)


def run(bench: Bench) -> None:
    rows = int(float(os.environ.get("VARHOLD_BENCH_ROWS", FULL_ROWS)))
    memory = max(FULL_MEMORY * rows // FULL_ROWS, 100 * MIB)
    if bench.wants("larger than memory"):
        larger_than_memory(bench, rows, memory)
    if bench.wants("expiry"):
        expiry(bench, rows, memory)
