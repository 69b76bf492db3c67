"""Usage: _feature_cases.py JOB TIMES VARHOLD FOLDER. Prints one JSON object for each feature."""

import json
import multiprocessing
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import varhold
from benchmarks._memory import evict, touch_free_memory

# The usual sizes.
VARIABLE_BYTES = 32 << 20
VARIABLES = 2000
TABLE_ROWS = 200_000
TEXT_ROWS = 5000
LAYERS = 30

WIDTH = 32
FRESH_MEBIBYTES = 200  # More than any call takes at the usual size.
FORMATS = ("bundle", "c.safetensors", "c.npz")


def peak_of(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) / 1024


@dataclass
class Meter:
    program: str
    server: int
    cluster: str
    times: int

    @contextmanager
    def timed(self, label: str) -> Iterator[dict[str, float]]:
        """What the block puts in the dictionary stands in place of this process's figures."""
        # Or else a small file would be cached, and most of a large one would not.
        for path in filter(Path.is_file, Path().iterdir()):
            evict(path)
        touch_free_memory(FRESH_MEBIBYTES * self.times)
        for pid in (self.server, os.getpid()):
            Path(f"/proc/{pid}/clear_refs").write_text("5")  # Starts the peak anew.
        given: dict[str, float] = {}
        began = time.perf_counter()
        yield given
        seconds = time.perf_counter() - began
        own = {"seconds": seconds, "client": peak_of(os.getpid()), "server": peak_of(self.server)}
        print(json.dumps({"label": label, **own, **given}), flush=True)

    def python(self, label: str, call: Callable[[], object], side: str = "Python") -> None:
        with self.timed(f"{side}: {label}"):
            call()

    def child(self, figures: dict[str, float], *words: str) -> bytes:
        # A direct child of this process would report this one's peak memory as its own.
        command = ["/usr/bin/time", "-f", "%M", "-o", "peak", *words]
        place = {**os.environ, "VARHOLD_CLUSTER": self.cluster, "VARHOLD_LOG": "error"}
        output = subprocess.check_output(command, env=place)
        figures["client"] = int(Path("peak").read_text()) / 1024
        return output

    def shell(self, line: str) -> None:
        with self.timed(f"varhold {line.split(' --feed')[0]}") as figures:
            self.child(figures, self.program, *line.split())

    def c(self, *calls: str, ids: int = 0) -> None:
        program = str(Path(self.program).with_name("bench-features"))
        for call in calls:
            with self.timed(f"C: {call}") as figures:
                figures["seconds"] = float(
                    self.child(figures, program, self.cluster, call, str(ids))
                )


def bare_machine(meter: Meter, rows: NDArray[np.float32]) -> None:
    order = np.random.default_rng(0).permutation(len(rows))
    meter.python("copy", rows.copy, "Bare")
    meter.python("take rows at random", lambda: rows.take(order, 0), "Bare")
    with meter.timed("Bare: write and sync"), Path("plain").open("wb", buffering=0) as file:
        file.write(rows.data)
        os.fsync(file)
    meter.python("read the file", lambda: np.fromfile("plain", np.uint8), "Bare")


def whole_store(meter: Meter, client: varhold.Client) -> None:
    meter.c("publish", "snapshot", "save", "restore")
    meter.python("publish", lambda: client.publish("topic", client.variables()))
    meter.python("snapshot", lambda: client.snapshot().close())
    meter.python("save", lambda: client.save("saved"))
    meter.python("restore", lambda: client.restore("saved"))
    for path in FORMATS:
        meter.shell(f"save {path}")
        meter.shell(f"inspect {path} --verify")
        meter.shell(f"restore {path}")
    meter.shell("inspect bundle --compare saved")
    for line in ("ls", "status --interval 0.01", "check", "rm *"):
        meter.shell(line)


def one_variable(meter: Meter, client: varhold.Client, times: int) -> None:
    value = np.ones(times * VARIABLE_BYTES // 4, np.float32)
    bare_machine(meter, value.reshape(-1, WIDTH))
    meter.python("create", lambda: client.create("w", value, optimizer=varhold.Adagrad()))
    meter.python("read", client["w"].read)
    meter.python("assign", lambda: client["w"].assign(value))
    meter.python("push", lambda: client["w"].push(value))
    meter.c("fetch", "assign", "push")
    meter.shell("get w -o w.npy")
    meter.shell("put w w.npy")
    whole_store(meter, client)


def many_variables(meter: Meter, client: varhold.Client, times: int) -> None:
    value = np.ones(WIDTH, np.float32)
    values = {f"layer{number}/bias": value for number in range(times * VARIABLES)}

    def create() -> None:
        for name in values:
            client.create(name, value, optimizer=varhold.Adagrad(), wait=False)
        client.flush()

    meter.python("create", create)
    meter.python("read", lambda: client.read(client.variables()))
    meter.python("push", lambda: client.push(dict.fromkeys(client.variables(), value)))
    meter.c("fetch", "assign", "push")
    whole_store(meter, client)


def table(meter: Meter, client: varhold.Client, times: int) -> None:
    ids = np.random.default_rng(0).integers(1 << 62, size=times * TABLE_ROWS)
    rows = np.ones((len(ids), WIDTH), np.float32)
    bare_machine(meter, rows)
    client.create_table("first", WIDTH, optimizer=varhold.Adagrad())
    meter.c("fetch", "pool", "push", "scan", ids=len(ids))
    client.delete("first")
    users = client.create_table("users", WIDTH, optimizer=varhold.Adagrad())

    def admit() -> None:
        users.gather(ids)
        client.flush()

    meter.python("gather new ids", admit)
    meter.python("pooled gather", lambda: users.gather(ids, offsets=np.arange(0, len(ids), 10)))
    meter.python("push", lambda: users.push(rows, ids))
    meter.python("scan", lambda: sum(len(page.ids) for page in users))
    meter.shell("get users -o users.npz")
    meter.shell("put users users.npz")
    whole_store(meter, client)


def text_files(meter: Meter, client: varhold.Client, times: int) -> None:
    client.create("w", np.random.default_rng(0).random((times * TEXT_ROWS, WIDTH), np.float32))
    for path in ("w.csv", "w.json"):
        meter.shell(f"get w -o {path}")
        meter.shell(f"put w {path}")


def write_model(layers: int) -> None:
    import tensorflow.compat.v1 as tf

    tf.disable_eager_execution()
    x = tf.placeholder(tf.float32, [None, WIDTH], "x")
    for number in range(layers):
        x = tf.tanh(x @ tf.get_variable(f"w{number}", [WIDTH, WIDTH], use_resource=True))
    tf.train.AdamOptimizer().minimize(tf.reduce_mean(x * x, name="loss"), name="train")
    tf.train.Saver().export_meta_graph("model.meta")


def model(meter: Meter, client: varhold.Client, times: int) -> None:
    writer = multiprocessing.get_context("spawn").Process(target=write_model, args=[times * LAYERS])
    writer.start()
    writer.join()
    np.save("x.npy", x := np.ones((1024, WIDTH), np.float32))
    meter.shell("inspect model.meta")
    meter.shell("train model.meta --feed x=x.npy --batch 64 --steps 100 --target train")
    for command in ("run", "eval"):
        meter.shell(f"{command} model.meta --feed x=x.npy --fetch loss")
    meter.shell("export model.meta out/model")
    meter.c("load")
    meter.python("load and run", lambda: client.session("model.meta").run("loss", {"x": x}))


def main(job: str, times: str, program: str, folder: str) -> None:
    os.chdir(folder)
    words = [program, "ps", "--data", "store", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            meter = Meter(program, server.pid, server.stdout.readline().split()[-1], int(times))
            with varhold.connect(meter.cluster) as client:
                globals()[job.replace(" ", "_")](meter, client, int(times))
        finally:
            server.terminate()


if __name__ == "__main__":
    main(*sys.argv[1:])
