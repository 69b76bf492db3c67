"""Times each case from C and from Python, against the server at CLUSTER. Prints JSON lines.

    _store_cases.py CLUSTER C_PROGRAM SECONDS ROW_PATTERN...

A write is timed until it is on disk: alone, or pipelined in a burst through its flush.
Pipelined reads are timed likewise, until the last of a burst has its result.
"""

import itertools
import json
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from typing import Any, NamedTuple

import numpy as np

import varhold
from benchmarks._timing import timing
from benchmarks._work import IDS, ROWS, WIDTH

SIZES = (4096, 1 << 20, 4 << 20, 16 << 20, 256 << 20)
DRAWS = 1024  # Batches of ids, drawn beforehand.


class Case(NamedTuple):
    label: str
    operation: str  # As store.c names it.
    variable: str
    baseline: str = ""  # As TensorFlow's script names it.
    ids: int = 0
    burst: int = 1


def size_name(size: int) -> str:
    unit = min((size.bit_length() - 1) // 10, 3)
    return f"{size / 1024**unit:g} {('B', 'KiB', 'MiB', 'GiB')[unit]}"


def dense_cases(client: varhold.Client, size: int) -> Iterator[Case]:
    name, shown = f"dense {size}", size_name(size)
    client.create(name, np.ones(size // 4, np.float32), optimizer=varhold.Adam())
    burst = min(max((64 << 20) // size, 2), 1000)
    yield Case(f"read {shown}", "read_new", name, f"read {size}")
    yield Case(f"read {shown} into a buffer", "read_into", name, f"read {size}")
    yield Case(f"read {shown}, pipelined", "start_read", name, f"read {size}", burst=burst)
    for label, operation in (("assign", "assign"), ("add", "add"), ("Adam push", "push")):
        baseline = f"assign {size}" if operation == "assign" else ""
        yield Case(f"{label} {shown}", operation, name, baseline)
        yield Case(f"{label} {shown}, pipelined", operation, name, baseline, burst=burst)
    yield Case(f"version + compare-and-assign {shown}", "swap", name)
    yield Case(f"create + delete {shown}", "create_delete", name)
    yield Case(f"publish {shown}", "publish", name)
    client.publish("topic", [])
    client.delete(name)


def other_cases(client: varhold.Client) -> Iterator[Case]:
    client.create("counter", 0)
    yield Case("counter", "count", "counter")
    yield Case("counter, pipelined", "start_count", "counter", burst=1000)
    # As in the baseline, every row and slot has memory before the timing starts.
    optimizer = varhold.Adagrad(0.1, initial_accumulator_value=1)
    client.create("table", shape=(ROWS, WIDTH), optimizer=optimizer).push(1)
    for ids in (16, IDS):
        gather, adagrad = ("gather", "adagrad") if ids == IDS else ("", "")
        yield Case(f"gather {ids} rows", "read_new", "table", gather, ids)
        yield Case(f"gather {ids} rows, pipelined", "start_read", "table", gather, ids, 64)
        yield Case(f"scatter-update {ids} rows, pipelined", "assign", "table", "", ids, 64)
        yield Case(f"scatter-add {ids} rows, pipelined", "add", "table", "", ids, 64)
        yield Case(f"Adagrad {ids} rows", "push", "table", adagrad, ids)
        yield Case(f"Adagrad {ids} rows, pipelined", "push", "table", adagrad, ids, 64)
        yield Case(
            f"gather + Adagrad {ids} rows, pipelined", "start_read_push", "table", "", ids, 64
        )
    for number in range(998):
        client.create(f"small/{number}", 0, wait=False)
    client.flush()
    yield Case("list 1000 variables", "list", "counter")
    yield Case("list 1000 variables, pipelined", "start_list", "counter", burst=16)


def python_call(client: varhold.Client, case: Case) -> Callable[[], object]:
    w, wait, rng = client[case.variable], case.burst == 1, np.random.default_rng()
    value = np.full((case.ids, *w.shape[1:]) if case.ids else w.shape, 0.01).astype(w.dtype)
    ids = itertools.cycle(
        rng.integers(0, w.shape[0] if case.ids else 1, (DRAWS, case.ids))
    ).__next__

    def start_read_push() -> object:
        batch = ids()
        pending = w.start_gather(batch)
        w.push(value, batch, wait=False)
        return pending

    def read_assign() -> None:
        w.read()
        w.assign(value, wait=False)

    small = (
        [*map(client.__getitem__, client.names("each/"))] if case.operation == "read_many" else []
    )
    by_rows: dict[str, Callable[[], object]] = {
        "read_new": lambda: w.gather(ids()),
        "start_read": lambda: w.start_gather(ids()),
        "start_read_push": start_read_push,
        "assign": lambda: w.scatter_update(ids(), value, wait=wait),
        "add": lambda: w.scatter_add(ids(), value, wait=wait),
        "push": lambda: w.push(value, ids(), wait=wait),
    }
    whole: dict[str, Callable[[], object]] = {
        "read_new": w.read,
        "read_into": lambda: w.read(value),
        "assign": lambda: w.assign(value, wait=wait),
        "add": lambda: w.add(value, wait=wait),
        "push": lambda: w.push(value, wait=wait),
        "swap": lambda: w.compare_and_assign(w.version, value),
        "count": lambda: w.add(1),
        "create_delete": lambda: client.create("passing", value).delete(),
        "publish": lambda: client.publish("topic", [w]),
        "list": client.names,
        "read_many": lambda: client.read(small),
        "read_assign": read_assign,
        "start_read": w.start_read,
        "start_count": lambda: w.start_add(1),
        "start_list": client.start_names,
    }
    return (by_rows if case.ids else whole)[case.operation]


def time_python(client: varhold.Client, case: Case, budget: float) -> dict[str, float]:
    call = python_call(client, case)

    def burst() -> None:
        if case.operation.startswith("start_"):
            started: deque[Any] = deque(call() for _ in range(case.burst))
            while started:
                started.popleft().result()
        else:
            for _ in range(case.burst):
                call()
        client.flush()

    return timing(burst if case.burst > 1 else call, budget, case.burst)


def c_command(program: str, cluster: str, case: Case, budget: float) -> list[str]:
    return [
        program,
        cluster,
        case.operation,
        case.variable,
        *map(str, (case.ids, case.burst, budget)),
    ]


def time_c(program: str, cluster: str, case: Case, budget: float) -> dict[str, float]:
    return dict(json.loads(subprocess.check_output(c_command(program, cluster, case, budget))))


def main() -> None:
    cluster, program, seconds, *patterns = sys.argv[1:]
    with varhold.connect(cluster) as client:
        groups = [dense_cases(client, size) for size in SIZES]
        for case in itertools.chain(*groups, other_cases(client)):
            if patterns and not any(fnmatch(case.label, f"*{each}*") for each in patterns):
                continue
            c = time_c(program, cluster, case, float(seconds))["median"]
            python = time_python(client, case, float(seconds))["median"]
            print(json.dumps({**case._asdict(), "C": c, "Python": python}), flush=True)


if __name__ == "__main__":
    main()
