"""What one step of one worker costs as a cluster grows, by the servers' own counts."""

import os
import resource
import subprocess
from contextlib import ExitStack
from functools import partial

from benchmarks import training
from benchmarks.frame import VARHOLD, Bench, Figures, Word, json_lines, print_table

SHAPES = [(servers, 1) for servers in (1, 2, 4, 8, 16)] + [(2, workers) for workers in (4, 16, 64)]
STEPS_PER_SECOND = 100  # Of all workers together, for each of --seconds.
FEWEST_STEPS = 20


def totals(cluster: str, *prefix: Word) -> dict[str, float]:
    """The servers' counts, and the CPU time of the workers that have ended."""
    words = *prefix, VARHOLD, "status", "--cluster", cluster, "--json"
    servers = json_lines(*words, "--interval", 0.01, "--timeout", 60)[0]["servers"]
    found = {key: sum(each["totals"][key] for each in servers) for key in servers[0]["totals"]}
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return {**found, "worker_seconds": children.ru_utime + children.ru_stime}


def train(words: list[Word], workers: int) -> None:
    with ExitStack() as stack:
        processes = []
        for rank in range(workers):
            place = {**os.environ, "VARHOLD_RANK": str(rank), "VARHOLD_WORKERS": str(workers)}
            command = [*map(str, words), "--log", "warning"]
            process = subprocess.Popen(command, env=place, stdout=subprocess.DEVNULL)
            processes.append(stack.enter_context(process))
    if any(process.returncode for process in processes):
        raise SystemExit("a worker failed")


def step_cost(bench: Bench, workload: str, cluster: str, workers: int, *prefix: Word) -> Figures:
    """A long run less a short one, so that starting and ending do not count."""
    steps = max(round(bench.seconds * STEPS_PER_SECOND / workers), FEWEST_STEPS)
    folder = training.exported(bench, workload)
    marks = []
    for last in (1, 2, 3 + steps):
        words = training.train_words(workload, folder, last)
        train([*prefix, *words, "--cluster", cluster], workers)
        marks.append(totals(cluster, *prefix))
    made, short, long = marks
    return {key: (long[key] - 2 * short[key] + made[key]) / (steps * workers) for key in made}


def measure(bench: Bench, workload: str, servers: int, workers: int) -> Figures:
    with bench.servers(servers) as cluster:
        return step_cost(bench, workload, cluster, workers)


def cells(cost: Figures) -> list[str]:
    messages = [f"{cost[f'{way}_messages']:.1f}" for way in ("received", "sent")]
    sizes = [f"{cost[f'{way}_bytes'] / 1024:,.0f}" for way in ("received", "sent")]
    times = [f"{cost[key] * 1e3:.2f}" for key in ("cpu_seconds", "worker_seconds")]
    return [*messages, *sizes, *times, f"{cost['worker_seconds'] / cost['cpu_seconds']:.1f}"]


def run(bench: Bench) -> None:
    rows = [
        [name, *cells(bench.medians({name: partial(measure, bench, workload, *shape)})[name])]
        for workload in ("mlp", "recsys")
        for shape in SHAPES
        if bench.wants(name := f"{workload} {shape[0]}+{shape[1]}")
    ]
    titles = ["One step, servers+workers", "Requests", "Replies", "KiB up", "KiB down"]
    print_table([*titles, "Servers' CPU ms", "Worker's", "Worker cores per server core"], rows)
