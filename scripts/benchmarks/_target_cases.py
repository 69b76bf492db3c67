"""Times rows of _work.py from C and from Python. Prints a JSON line for each.

_target_cases.py CLUSTER C_PROGRAM SECONDS ROW...
"""

import json
import multiprocessing
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

import varhold
from benchmarks._store_cases import Case, c_command, time_c, time_python
from benchmarks._work import WORK, Work, crowd_figures

OPERATIONS = {
    "read": "read_new",
    "stream": "read_into",
    "pipelined": "assign",
    "waiting": "assign",
    "gather": "read_new",
    "adagrad": "push",
    "many": "read_many",
    "crowd": "read_assign",
}
Timing = dict[str, float]


def prepare(client: varhold.Client, label: str, work: Work) -> Case:
    """No value is zeros, which a server would not have to keep."""
    for earlier in client.names():
        client.delete(earlier, wait=False)
    client.flush()
    if work.by_rows:
        rows = np.ones((work.rows, work.width), np.float32)
        client.create(name := "table", rows, optimizer=varhold.Adagrad(0.1))
    else:
        ones = np.ones(work.width if work.kind == "many" else work.size // 4, np.float32)
        for number in range(work.items):
            client.create(name := f"each/{number}", ones, wait=False)
    client.flush()
    return Case(label, OPERATIONS[work.kind], name, ids=work.items * work.by_rows, burst=work.burst)


def race(starts: list[Callable[[], object]], results: list[Callable[[], Timing]]) -> Timing:
    """From the first client's start until the last has flushed."""
    began = time.perf_counter()
    for start in starts:
        start()
    timings = [result() for result in results]
    return crowd_figures(timings, time.perf_counter() - began)


def crowd_in_c(cluster: str, program: str, cases: list[Case], seconds: float) -> Timing:
    with ExitStack() as stack:
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        commands = ([*c_command(program, cluster, case, seconds), "wait"] for case in cases)
        clients: list[Any] = [stack.enter_context(subprocess.Popen(c, **pipes)) for c in commands]
        for client in clients:
            client.stdout.readline()
        results: list[Any] = [lambda c=c: json.loads(c.stdout.read()) for c in clients]
        return race([client.stdin.close for client in clients], results)


def one_of_a_crowd(cluster: str, case: Case, seconds: float, line: Connection) -> None:
    with varhold.connect(cluster) as client:
        time_python(client, case, 0)  # First calls import modules.
        line.send("ready")
        line.recv()
        timing = time_python(client, case, seconds)
    line.send(timing)


def crowd_in_python(cluster: str, cases: list[Case], seconds: float) -> Timing:
    """Forked from a process that has imported all but made no client, so that they start fast."""
    context = multiprocessing.get_context("forkserver")
    lines = []
    for case in cases:
        ours, theirs = context.Pipe()
        arguments = cluster, case, seconds, theirs
        context.Process(target=one_of_a_crowd, args=arguments, daemon=True).start()
        theirs.close()
        lines.append(ours)
    for line in lines:
        line.recv()
    starts: list[Any] = [lambda line=line: line.send("go") for line in lines]
    return race(starts, [line.recv for line in lines])


def main(cluster: str, program: str, budget: str, *labels: str) -> None:
    seconds = float(budget)
    multiprocessing.set_forkserver_preload(["varhold", "numpy.random"])
    with varhold.connect(cluster) as client:
        for label in labels:
            case = prepare(client, label, WORK[label])
            if WORK[label].kind == "crowd":
                cases = [case._replace(variable=name) for name in client.names()]
                c = crowd_in_c(cluster, program, cases, 4 * seconds)
                python = crowd_in_python(cluster, cases, 4 * seconds)
            else:
                c = time_c(program, cluster, case, seconds)
                python = time_python(client, case, seconds)
            print(json.dumps({"label": label, "C": c, "Python": python}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
