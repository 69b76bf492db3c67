"""Checkpoints: saving and restoring, all synced, beside TensorFlow's server and the bare disk."""

import os
import subprocess
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from benchmarks._memory import prepare_to_restore, touch_free_memory
from benchmarks.frame import REFERENCE, VARHOLD, Bench, Figures, Word, json_lines, print_table

CASES = Path(__file__).with_name("_checkpoint_cases.py")
SIZES = {"200 MiB": 200, "2 GiB": 2048}
BLOCK = 4 << 20
WAITS = {
    "wait": "Slowest update in a save, ms",
    "pause": "The machine's longest pause",
    "wait less pauses": "Slowest, less pauses",
    "wait at rest": "At rest",
}


def timed(*words: Word) -> tuple[float, float]:
    """A command's seconds, and its largest memory in MiB."""
    began = time.perf_counter()
    with subprocess.Popen([str(word) for word in words], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{words} failed")
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def varhold(bench: Bench, mebibytes: int) -> Figures:
    with bench.folder() as folder:
        with bench.servers(2) as cluster:
            json_lines(bench.python, CASES, "fill", cluster, mebibytes)
            touch_free_memory(2 * mebibytes)
            save, memory = timed(VARHOLD, "save", folder / "c", "--cluster", cluster)
            (waits,) = json_lines(bench.python, CASES, "waits", cluster, VARHOLD, folder / "busy")
        with bench.servers(2) as cluster:
            prepare_to_restore(folder, mebibytes)
            restore, more = timed(VARHOLD, "restore", folder / "c", "--cluster", cluster)
    return {"save": save, "restore": restore, "memory": max(memory, more), **waits}


def tensorflow(bench: Bench, mebibytes: int) -> Figures:
    with bench.folder() as folder:
        (result,) = json_lines(bench.python, CASES, "tensorflow", REFERENCE, folder, mebibytes)
        return dict(result)


def write_and_sync(path: Path, blocks: Iterable[bytes]) -> float:
    with path.open("wb", buffering=0) as file:
        began = time.perf_counter()
        file.writelines(blocks)
        os.fsync(file.fileno())
        return time.perf_counter() - began


def write_plainly(path: Path, mebibytes: int) -> float:
    blocks = [os.urandom(BLOCK)] * ((mebibytes << 20) // BLOCK)
    touch_free_memory(2 * mebibytes)
    return write_and_sync(path, blocks)


def disk(bench: Bench, mebibytes: int) -> Figures:
    """A save only writes and syncs. A restore must read the same bytes from the disk too."""
    with bench.folder() as folder:
        save = write_plainly(folder / "plain", mebibytes)
        prepare_to_restore(folder, mebibytes)
        with (folder / "plain").open("rb", buffering=0) as file:
            restore = write_and_sync(folder / "copy", iter(partial(file.read, BLOCK), b""))
    return {"save": save, "restore": restore}


def run(bench: Bench) -> None:
    rates, costs = [], []
    for name, size in SIZES.items():
        if not bench.wants(f"checkpoint {name}"):
            continue
        sides = {side.__name__: partial(side, bench, size) for side in (varhold, tensorflow, disk)}
        ours, theirs, bare = bench.medians(sides).values()
        for verb in ("save", "restore"):
            speeds = [f"{size / side[verb]:,.0f}" for side in (ours, theirs, bare)]
            ratios = [f"{theirs[verb] / ours[verb]:.2f}x", f"{bare[verb] / ours[verb]:.0%}"]
            rates.append([f"{verb} {name}", *speeds, *ratios, f"{bare['save'] / ours[verb]:.0%}"])
        waits = [f"{ours[key] * 1000:.1f}" for key in WAITS]
        costs.append([name, f"{ours['memory']:.0f}", *waits])
    titles = ["Checkpoint, 2 servers", "varhold, MiB/s", "TensorFlow", "Disk", "Ratio", "Of disk"]
    print_table([*titles, "Of writing alone"], rates)
    print_table(["Checkpoint", "Client, MiB", *WAITS.values()], costs)
