"""The parts of the checkpoint benchmark that need varhold's package or TensorFlow."""

import importlib
import json
import multiprocessing
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import varhold
from benchmarks import _pauses
from benchmarks._memory import prepare_to_restore, touch_free_memory

VARIABLES = 16


def fill(cluster: str, mebibytes: str) -> None:
    value = np.random.default_rng(0).random((int(mebibytes) << 18) // VARIABLES, np.float32)
    with varhold.connect(cluster) as client:
        for i in range(VARIABLES):
            client.create(f"w{i}", value)


def waits(cluster: str, program: str, prefix: str) -> None:
    """Times updates that span the servers, each until a read shows it, during a save and not."""
    with varhold.connect(cluster) as client:
        one = np.ones(1024, np.float32)
        counter = client.create("counter", one, partitions=2)

        def update() -> _pauses.Span:
            time.sleep(0.001)
            began = time.monotonic()
            counter.add(one, wait=False)
            counter.gather([0, 1023])
            return began, time.monotonic()

        at_rest, in_save = [update() for _ in range(500)], []
        command = [program, "save", prefix, "--cluster", cluster]
        with (
            _pauses.watched() as pauses,
            subprocess.Popen(command, stdout=subprocess.DEVNULL) as save,
        ):
            while save.poll() is None:
                in_save.append(update())
    longest = {
        "wait": max(end - start for start, end in in_save),
        "pause": max((end - start for start, end in pauses), default=0),
        "wait less pauses": max(_pauses.running_time(span, pauses) for span in in_save),
        "wait at rest": max(end - start for start, end in at_rest),
    }
    print(json.dumps(longest))
    sys.exit(save.returncode)


def tensorflow(reference: str, folder: str, mebibytes: str) -> None:
    """Its servers write their own shards. A restore ends in their memory, so it has no sync."""
    sys.path.insert(0, reference)
    baseline = importlib.import_module("tf_train")
    tf = baseline.tf
    cluster = {"ps": [baseline.free_address() for _ in range(2)]}
    spawn = multiprocessing.get_context("spawn")
    servers = [spawn.Process(target=baseline.serve, args=(cluster, task)) for task in range(2)]
    for i in range(VARIABLES):
        with tf.device(f"/job:ps/task:{i % 2}"):
            value = tf.random.uniform([(int(mebibytes) << 18) // VARIABLES])
            tf.Variable(value, name=f"w{i}", use_resource=True)
    saver = tf.train.Saver(sharded=True)
    for server in servers:
        server.start()
    try:
        session = tf.Session(f"grpc://{cluster['ps'][0]}")
        session.run(tf.global_variables_initializer())
        touch_free_memory(2 * int(mebibytes))
        began = time.perf_counter()
        saver.save(session, f"{folder}/c", write_meta_graph=False)
        for path in Path(folder).iterdir():
            with path.open("rb") as file:
                os.fsync(file.fileno())
        save = time.perf_counter() - began
        prepare_to_restore(Path(folder), int(mebibytes))
        began = time.perf_counter()
        saver.restore(session, f"{folder}/c")
        seconds = {"save": save, "restore": time.perf_counter() - began}
        print(json.dumps(seconds), flush=True)
    finally:
        for server in servers:
            server.kill()
    os._exit(0)  # The session would wait for its servers.


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
