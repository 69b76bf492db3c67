"""`varhold worker` processes, with a small regression that is split in two halves."""

import signal

import numpy as np
import pytest


def node(name, op, inputs=(), task=None, **attributes):
    device = "" if task is None else f"/job:worker/task:{task}"
    rest = "".join(f"attr {{ key: '{k}' value {{ {v} }} }}" for k, v in attributes.items())
    return f"node {{ name: '{name}' op: '{op}' input: {list(inputs)} device: '{device}' {rest} }}\n"


def constant(name, value, shape=""):
    tensor = f"tensor {{ dtype: DT_FLOAT tensor_shape {{ {shape} }} float_val: {value} }}"
    return node(name, "Const", dtype="type: DT_FLOAT", value=tensor)


MATRIX = "dim { size: 4 } dim { size: 1 }"
GRAPH = [
    node("x", "Placeholder", dtype="type: DT_FLOAT"),
    node("w", "VariableV2", dtype="type: DT_FLOAT", shape=f"shape {{ {MATRIX} }}"),
    constant("first", 0.5, MATRIX),
    node("w/Assign", "Assign", ["w", "first"]),
    constant("rate", 0.001),
    node("hidden", "MatMul", ["x", "w"], 0),
    node("error", "Cos", ["hidden"], 1),
    node("gradient", "MatMul", ["x", "error"], 0, transpose_a="b: true"),
    node("train", "ApplyGradientDescent", ["w", "rate", "gradient"]),
]
FEED = ["model.pbtxt", "--feed", "x=x.npy"]
TRAIN = ["train", *FEED, "--batch", 8, "--target", "train", "--steps"]


def start_worker(shell, *words):
    process = shell.start("worker", *(words or ["--listen", "127.0.0.1:0"]))
    line = process.stdout.readline()
    assert line.startswith("listening on "), process.stderr.read()
    return process, line.split()[-1]


@pytest.fixture(autouse=True)
def _model(shell):
    (shell.folder / "model.pbtxt").write_text("".join(GRAPH))
    shell.save("x.npy", np.random.default_rng(0).normal(size=(64, 4)).astype(np.float32))


def test_training_that_loses_a_worker_resumes_to_the_bits_of_one_process(shell):
    store = ["--cluster", shell.server().address]
    (_, first), (victim, second) = start_worker(shell), start_worker(shell)
    workers = ["--worker", first, "--worker", second]

    training = shell.start(*TRAIN, 10**9, *store, *workers)
    shell.wait_for(lambda: shell.run("get", "w", *store).returncode == 0)
    early = shell("get", "w", *store)
    shell.wait_for(lambda: shell("get", "w", *store) != early)
    victim.kill()
    _, errors = training.communicate(timeout=60)
    assert training.returncode > 0
    assert f"worker 1 ({second})" in errors

    start_worker(shell, "--listen", second)
    steps = shell.json(*TRAIN, 1, *store, *workers)["steps"] + 20
    shell(*TRAIN, steps, *store, *workers)
    shell(*TRAIN, steps, "--data", "alone")
    shell("get", "w", "-o", "split.npy", *store)
    shell("get", "w", "-o", "alone.npy", "--data", "alone")
    assert (shell.folder / "split.npy").read_bytes() == (shell.folder / "alone.npy").read_bytes()


def test_a_frozen_worker_is_named_after_the_timeout(shell):
    worker, address = start_worker(shell)
    run = ["run", *FEED, "--fetch", "error", "--worker", address]
    assert shell(*run) == shell(*run[:-2])
    worker.send_signal(signal.SIGSTOP)
    assert f"worker 0 ({address}): no sign of life" in shell.error(*run, "--timeout", 1)


def test_a_worker_with_another_key_is_named(shell):
    start_worker(shell)
    _, address = start_worker(shell, "--listen", "127.0.0.1:0", "--key-file", "other.key")
    assert "another key" in shell.error("run", *FEED, "--fetch", "error", "--worker", address)


def test_a_worker_names_a_port_in_use_and_ends_cleanly_on_a_signal(shell):
    worker, address = start_worker(shell)
    assert address in shell.error("worker", "--listen", address)
    worker.terminate()
    assert worker.wait(60) == 0
