"""Runs cases on both sides, in child processes, since bad input can crash TensorFlow."""

import multiprocessing
import os
import signal
import tempfile
import traceback
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

import varhold

from .draw import Array, Draw, load_generators
from .verdict import Outcome, Verdict, difference

SECONDS_FOR_A_CASE = 60
GAPS = ("Unimplemented", "No OpKernel was registered", "No registered '", "only support")
"""How TensorFlow says that a case is valid but that it has no kernel for it."""

Results = list[Array] | Exception
Report = Callable[[Verdict], None]
"""Takes the verdict that will stand if the process dies next."""


def op_table() -> list[str]:
    return sorted(varhold.ops())


def _as_array(value: Any) -> Array:
    return np.asarray(value, object if isinstance(value, bytes) else None)


def _split(step: list[Any]) -> tuple[list[str], list[str]]:
    """The names of a step's fetches and of its targets."""
    targets = [item.name for item in step if isinstance(item, tf.Operation)]
    return [item.name for item in step if not isinstance(item, tf.Operation)], targets


def _run_tensorflow(d: Draw, graph: Any) -> Results:
    config = tf.compat.v1.ConfigProto(intra_op_parallelism_threads=1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = tf.compat.v1.OptimizerOptions.L0
    config.graph_options.place_pruned_graph = True
    try:
        with tf.compat.v1.Session(graph=graph, config=config) as session:
            runs = [session.run(_split(step), d.feeds)[0] for _, step in d.steps]
    except tf.errors.OpError as error:
        return RuntimeError(f"{type(error).__name__}: {error.message}")
    return [_as_array(value) for values in runs for value in values]


def _run_varhold(d: Draw, client: Any, path: Path) -> Results:
    values = []
    try:
        with client.session(path, scope=path.stem) as session:
            for step, _ in d.steps:
                fetches, targets = _split(step)
                values += session.run(fetches, feeds=d.feeds, targets=targets)
    except varhold.Error as error:
        return error
    return [_as_array(value) for value in values]


def _judge(d: Draw, got: Results, want: Results) -> Verdict:
    if isinstance(want, Exception):
        cause = " ".join(str(want).split("Original stack")[0].split("Node: ")[-1].split())[:240]
        if isinstance(got, Exception):
            return Verdict(Outcome.BOTH_REFUSE, cause)
        if any(text in str(want) for text in GAPS):
            return Verdict(Outcome.NO_REFERENCE, cause)
        return Verdict(Outcome.FAULT, f"only TensorFlow refuses: {cause}")
    if isinstance(got, Exception):
        # TensorFlow leaves many inputs unchecked, so its accepting a spoiled one shows nothing.
        return Verdict(Outcome.STRICTER if d.spoiled else Outcome.FAULT, f"varhold refuses: {got}")
    for i, (ours, theirs) in enumerate(zip(got, want, strict=True)):
        if how := difference(d, ours, theirs):
            return Verdict(Outcome.FAULT, f"result {i}{' (spoiled)' * d.spoiled}: {how}")
    return Verdict(Outcome.SAME)


def _nodes(graph_def: Any) -> Iterator[Any]:
    yield from graph_def.node
    for function in graph_def.library.function:
        yield from function.node_def


def _run_case(d: Draw, client: Any, path: Path, report: Report, show: bool) -> Verdict:
    report(Verdict(Outcome.NO_REFERENCE, "TensorFlow crashed or hung"))
    with tf.Graph().as_default() as graph:
        if (results := load_generators()[d.op](d, d.op)) is not None:
            d.step(results)
    graph_def = graph.as_graph_def()
    nodes = [node for node in _nodes(graph_def) if node.op == d.op]
    if not nodes:
        return Verdict(Outcome.FAULT, "the generator did not use the op")
    path.write_bytes(graph_def.SerializeToString())
    if show:
        print(nodes[0], *(f"{name} = {array!r}" for name, array in d.feeds.items()), sep="\n")

    report(Verdict(Outcome.FAULT, "varhold crashed or hung"))
    got = _run_varhold(d, client, path)
    report(Verdict(Outcome.NO_REFERENCE, "TensorFlow crashed or hung"))
    want = _run_tensorflow(d, graph)
    if show:
        print(f"varhold: {got!r}\nTensorFlow: {want!r}", flush=True)
    return _judge(d, got, want)


def _serve(pipe: Connection, folder: Path, op: str, seed: int, numbers: range, show: bool) -> None:
    if not show:  # TensorFlow logs whatever its settings say.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    pipe.send((numbers[0], Verdict(Outcome.FAULT, "varhold could not open a store")))
    with varhold.open(folder / "store") as client:
        for number in numbers:

            def report(verdict: Verdict, number: int = number) -> None:
                pipe.send((number, verdict))

            signal.alarm(SECONDS_FOR_A_CASE)
            path = folder / f"case{number}.pb"
            try:
                report(_run_case(Draw(op, seed, number), client, path, report, show))
            except Exception:
                report(Verdict(Outcome.FAULT, "the case did not run: " + traceback.format_exc(-1)))


def run_cases(op: str, seed: int, numbers: range, show: bool) -> dict[int, Verdict]:
    """The verdict on each case. After a crash, a new child goes on with the next."""
    verdicts: dict[int, Verdict] = {}
    context = multiprocessing.get_context("fork")  # Importing TensorFlow takes seconds.
    while left := numbers[len(verdicts) :]:
        reader, writer = context.Pipe(duplex=False)
        with tempfile.TemporaryDirectory() as folder, reader:
            child = context.Process(
                target=_serve, args=(writer, Path(folder), op, seed, left, show)
            )
            child.start()
            writer.close()
            try:
                while True:
                    number, verdict = reader.recv()
                    verdicts[number] = verdict
            except EOFError:
                child.join()
    return verdicts
