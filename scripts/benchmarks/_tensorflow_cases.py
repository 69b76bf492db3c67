"""Times rows of _work.py on TensorFlow's server, by the faster of the baseline's two routes.

_tensorflow_cases.py REFERENCE SECONDS ROW...
"""

import importlib
import json
import multiprocessing
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from benchmarks._timing import timing
from benchmarks._work import WORK, Work, crowd_figures

sys.path.insert(0, sys.argv[1])
baseline = importlib.import_module("tf_store")
tf = baseline.tf
Operation = tuple[Any, dict[Any, Any]]  # What to fetch, and for each feed what makes its value.


def operations_of(work: Work) -> list[Operation]:
    """One, or a read and a write for each client of a crowd."""
    if work.by_rows:
        return [baseline.sparse(work.rows, work.width, work.items)[work.kind]]
    if work.kind == "many":
        with tf.device("/job:ps"):
            ones = tf.ones([work.width])
            variables = [tf.Variable(ones, use_resource=True) for _ in range(work.items)]
            return [([variable.read_value() for variable in variables], {})]
    if work.kind == "crowd":
        return [each for _ in range(work.items) for each in baseline.dense(work.size).values()]
    verb = "read" if work.kind in ("read", "stream") else "assign"
    return [baseline.dense(work.size)[f"{verb} {work.size}"]]


def bound(session: Any, operation: Operation) -> Any:
    fetch, feeds = operation
    call = session.make_callable(fetch, list(feeds))
    return lambda: call(*(make() for make in feeds.values()))


def time_crowd(calls: list[Any], seconds: float) -> dict[str, float]:
    """Threads, since 64 copies of TensorFlow would not fit in memory. Calls release the GIL."""
    turns = [
        partial(lambda read, write: (read(), write()), *calls[i : i + 2])
        for i in range(0, len(calls), 2)
    ]
    for turn in turns:
        turn()
    with ThreadPoolExecutor(len(turns)) as pool:
        began = time.perf_counter()
        timings = list(pool.map(partial(timing, budget=seconds), turns))
        return crowd_figures(timings, time.perf_counter() - began)


def measure(work: Work, routes: list[str], seconds: float) -> dict[str, float]:
    found: list[dict[str, float]] = []
    with tf.Graph().as_default():
        operations = operations_of(work)
        for route in routes:
            with tf.Session(route) as session:
                if not found:
                    session.run(tf.global_variables_initializer())
                calls = [bound(session, operation) for operation in operations]
                is_crowd = work.kind == "crowd"
                found.append(
                    time_crowd(calls, 4 * seconds) if is_crowd else timing(calls[0], seconds)
                )
    tf.Session.reset(routes[0])  # It drops the variables.
    return min(found, key=lambda figures: figures["median"])


def main(budget: str, *labels: str) -> None:
    cluster = {"ps": [baseline.free_address()], "worker": [baseline.free_address()]}
    server = multiprocessing.get_context("spawn").Process(target=baseline.serve, args=(cluster, 0))
    server.start()
    try:
        worker = tf.distribute.Server(tf.train.ClusterSpec(cluster), job_name="worker")
        for label in labels:
            found = measure(
                WORK[label], [worker.target, f"grpc://{cluster['ps'][0]}"], float(budget)
            )
            print(json.dumps({"label": label, "TensorFlow": found}), flush=True)
    finally:
        server.kill()
    os._exit(0)  # TensorFlow's server has no clean shutdown.


if __name__ == "__main__":
    main(*sys.argv[2:])
