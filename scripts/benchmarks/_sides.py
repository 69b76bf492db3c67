"""Runs rows of _work.py on varhold, on its peers and on the bare machine.

Each side gives timings by row and column, such as found["read 4 KiB"]["Redis"]["p99"].
"""

import shutil
import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from benchmarks import _redis, checkpoints
from benchmarks._timing import timing
from benchmarks._work import MIB, WORK, Work
from benchmarks.frame import BUILD, REFERENCE, VARHOLD, Bench, Figures, Word, json_lines
from benchmarks.pytorch import torch_python

HEADER_BYTES = 64
ID_BYTES = 8
Found = dict[str, dict[str, Figures]]


def budget(bench: Bench) -> float:
    """Seconds for one figure. There are many, and each is already the median of many calls."""
    return bench.seconds / 10


def by_label(lines: Iterable[Any]) -> Found:
    return {line.pop("label"): line for line in lines}


def on_cluster(bench: Bench, labels: Sequence[str], cluster: str, *prefix: Word) -> Found:
    script = *prefix, bench.python, "-m", "benchmarks._target_cases"
    program = BUILD / "bin" / "bench-store"
    return by_label(json_lines(*script, cluster, program, budget(bench), *labels))


def varhold(bench: Bench, labels: Sequence[str]) -> Found:
    with bench.servers() as cluster:
        return on_cluster(bench, labels, cluster)


def tensorflow(bench: Bench, labels: Sequence[str]) -> Found:
    script = bench.python, "-m", "benchmarks._tensorflow_cases"
    return by_label(json_lines(*script, REFERENCE, budget(bench), *labels))


def pytorch(bench: Bench, labels: Sequence[str]) -> Found:
    labels = [label for label in labels if WORK[label].kind != "crowd"]
    if not labels:
        return {}
    with bench.folder() as folder:
        script = torch_python(), "-m", "benchmarks._rpc_cases"
        return by_label(json_lines(*script, folder / "rendezvous", budget(bench), *labels))


def redis(bench: Bench, labels: Sequence[str]) -> Found:
    found: Found = {}
    for label in labels if shutil.which("redis-server") else []:
        work = WORK[label]
        if work.kind in ("read", "stream", "pipelined", "waiting") and work.size <= 16 * MIB:
            with bench.folder() as folder, _redis.redis(folder) as line:
                burst = _redis.burst_of(line, work)
                found[label] = {"Redis": timing(burst, budget(bench), work.burst)}
    return found


def line_words(bench: Bench, transport: str, work: Work) -> list[Word]:
    """The command that moves the same bytes as `work`."""
    ids = ID_BYTES * work.items * work.by_rows
    writes = work.kind in ("pipelined", "waiting", "adagrad")
    sizes = (work.size + ids, HEADER_BYTES) if writes else (ids or HEADER_BYTES, work.size)
    return [BUILD / "bin" / "bench-bare", transport, *sizes, work.burst, budget(bench)]


def bare(bench: Bench, labels: Sequence[str]) -> Found:
    found: Found = defaultdict(dict)
    for label in labels:
        work = WORK[label]
        if work.kind == "crowd":
            continue
        for column, transport in (("TCP", "tcp"), ("ZeroMQ", "zmq")):
            (found[label][column],) = json_lines(*line_words(bench, transport, work))
        if work.kind == "waiting":
            with bench.folder() as folder:
                words = BUILD / "bin" / "bench-bare", "lmdb", work.size, folder, budget(bench)
                (found[label]["LMDB"],) = json_lines(*words)
        if work.kind == "adagrad":
            with bench.folder() as folder:
                seconds_per_byte = checkpoints.write_plainly(folder / "plain", 256) / (256 * MIB)
            found[label]["Disk"] = {
                "median": seconds_per_byte * (work.size + ID_BYTES * work.items)
            }
    return found


def cpu_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def start_once(bench: Bench, rest: float) -> Figures:
    with bench.folder() as data:
        began = time.perf_counter()
        words = [str(VARHOLD), "ps", "--data", str(data), "--listen", "127.0.0.1:0"]
        with subprocess.Popen(words, stdout=subprocess.PIPE) as server:
            try:
                assert server.stdout and server.stdout.readline()
                seconds = time.perf_counter() - began
                time.sleep(0.05)  # Its threads go to sleep.
                before = cpu_seconds(server.pid)
                time.sleep(rest)
                idle = (cpu_seconds(server.pid) - before) / rest
                status = Path(f"/proc/{server.pid}/status").read_text()
            finally:
                server.terminate()
    memory = int(status.split("VmHWM:")[1].split()[0]) / 1024
    return {"seconds": seconds, "MiB": memory, "idle": idle}


def start(bench: Bench) -> Figures:
    """An empty server's seconds until it listens, its peak memory, and its share of a core."""
    runs = [start_once(bench, budget(bench)) for _ in range(5)]
    return {key: statistics.median(run[key] for run in runs) for key in runs[0]}
