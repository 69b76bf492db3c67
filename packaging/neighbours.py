"""neighbours.py varhold|others: loads that side first, then uses the wheel, PyTorch, TensorFlow and
pyzmq in one process. Each brings its own BLAS, protobuf or ZeroMQ."""

import importlib
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

OURS, THEIRS = ["varhold", "varhold.session"], ["torch", "tensorflow", "zmq"]
order = OURS + THEIRS if sys.argv[1] == "varhold" else THEIRS + OURS
modules = {name: importlib.import_module(name) for name in order}
varhold, torch, tensorflow, zmq = (modules[name] for name in ["varhold", *THEIRS])

matrix = np.random.default_rng(0).integers(-8, 8, (300, 300)).astype("float32")
graph = varhold.Graph()
graph.variable("w", matrix)
graph.node("square", "MatMul", ["w", "w"])

program = Path(varhold.__path__[0], "bin", "varhold")
with tempfile.TemporaryDirectory() as store:
    command = [program, "ps", "--data", store, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            with varhold.connect(server.stdout.readline().split()[-1]) as client:
                ours = client.session(graph).run("square")
        finally:
            server.terminate()

with zmq.Context() as context, context.socket(zmq.PAIR) as near, context.socket(zmq.PAIR) as far:
    far.connect(f"tcp://127.0.0.1:{near.bind_to_random_port('tcp://127.0.0.1')}")
    far.send(ours.tobytes())
    assert near.recv() == ours.tobytes()

np.testing.assert_array_equal(ours, matrix @ matrix)
np.testing.assert_array_equal(ours, torch.from_numpy(matrix) @ torch.from_numpy(matrix))
np.testing.assert_array_equal(ours, tensorflow.matmul(matrix, matrix))
print(f"{', '.join(order)}: all agree")
