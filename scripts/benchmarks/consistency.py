"""Consistency: what four workers keep of their rate when one of them is slowed tenfold."""

import os
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks._models import MODELS
from benchmarks.frame import VARHOLD, Bench, Figures, Word, print_table
from benchmarks.training import exported, train_words

WORKLOAD, SERVERS, WORKERS = "mlp", 2, 4
RUNS, PAUSES = 0.005, 0.045  # Seconds: the slow worker is stopped nine tenths of the time.
WARM_UP_STEPS = 20

# The options, and the batches in one count of `global_step`.
MODES: dict[str, tuple[list[Word], int]] = {
    "asynchronous": ([], 1),
    "staleness 4": (["--staleness", 4], 1),
    "synchronous": (["--sync"], WORKERS),
    "quorum 3": (["--quorum", 3], 3),
}


@contextmanager
def worker(words: list[Word], rank: int) -> Iterator["subprocess.Popen[bytes]"]:
    place = {"VARHOLD_RANK": str(rank), "VARHOLD_WORKERS": str(WORKERS)}
    command = [str(word) for word in words]
    with subprocess.Popen(command, env=os.environ | place, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def global_step(cluster: str) -> tuple[int, float]:
    """The count, or 0 if there is none yet, and the time at which it was read."""
    done = subprocess.run(
        [VARHOLD, "get", "global_step", "--cluster", cluster], capture_output=True
    )
    return int(done.stdout or 0), time.monotonic()


def hobble(process: "subprocess.Popen[bytes]", seconds: float) -> None:
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        process.send_signal(signal.SIGSTOP)
        time.sleep(PAUSES)
        process.send_signal(signal.SIGCONT)
        time.sleep(RUNS)


@dataclass
class Trial:
    bench: Bench
    folder: Path
    mode: str
    slowed: bool

    def __call__(self) -> Figures:
        options, batches = MODES[self.mode]
        with self.bench.servers(SERVERS) as cluster, ExitStack() as stack:
            words = [*train_words(WORKLOAD, self.folder, 10**9), *options]
            words += ["--cluster", cluster]
            workers = [stack.enter_context(worker(words, rank)) for rank in range(WORKERS)]
            while (first := global_step(cluster))[0] < WARM_UP_STEPS:
                if any(each.poll() is not None for each in workers):
                    raise SystemExit(f"{' '.join(map(str, words))} failed")
                time.sleep(0.1)
            if self.slowed:
                hobble(workers[-1], self.bench.seconds)
            else:
                time.sleep(self.bench.seconds)
            last = global_step(cluster)
        examples = (last[0] - first[0]) * batches * MODELS[WORKLOAD].batch
        return {"rate": examples / (last[1] - first[1])}


def run(bench: Bench) -> None:
    modes = [mode for mode in MODES if bench.wants(mode)]
    if not modes:
        return
    folder = exported(bench, WORKLOAD)
    sides = {
        f"{mode} {slowed}": Trial(bench, folder, mode, slowed)
        for mode in modes
        for slowed in (False, True)
    }
    rates = {name: figures["rate"] for name, figures in bench.medians(sides).items()}
    rows = []
    for mode in modes:
        calm, slowed = rates[f"{mode} False"], rates[f"{mode} True"]
        # An undisturbed quorum drops batches too, so it is the easier one to keep up with.
        full = f"{slowed / rates['synchronous False']:.0%}" if "synchronous" in modes else ""
        rows.append([mode, f"{calm:,.0f}", f"{slowed:,.0f}", f"{slowed / calm:.0%}", full])
    title = f"{WORKLOAD}, {SERVERS} servers and {WORKERS} workers"
    titles = ["Examples/s applied", "With one slowed tenfold", "Kept", "Of undisturbed synchronous"]
    print_table([title, *titles], rows)
