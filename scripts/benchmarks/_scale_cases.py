"""Usage: _scale_cases.py large|many VARHOLD DATA_DIR. Prints one JSON object for each figure."""

import json
import re
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import varhold

LARGE_BYTES = 5 << 30
MANY = 100_000


def report(name: str, result: str) -> None:
    print(json.dumps({"name": name, "result": result}), flush=True)


@contextmanager
def timed(name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    report(name, f"{time.perf_counter() - start:.2f} s")


class Server:
    """One `varhold ps`, whose anonymous memory is sampled until it is killed."""

    def __init__(self, program: str, data: str) -> None:
        words = [program, "ps", "--data", data, "--listen", "127.0.0.1:0"]
        self.process = subprocess.Popen(words, stdout=subprocess.PIPE, text=True)
        self.peak = 0
        self.sampler = threading.Thread(target=self.sample, daemon=True)
        self.sampler.start()
        assert self.process.stdout
        self.address = self.process.stdout.readline().split()[-1]

    def sample(self) -> None:
        status = Path(f"/proc/{self.process.pid}/status")
        while found := re.search(r"RssAnon:\s+(\d+) kB", status.read_text()):
            self.peak = max(self.peak, int(found[1]) << 10)
            time.sleep(0.01)

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.sampler.join()
        self.process.wait()


def large(program: str, data: str) -> None:
    value = np.arange(LARGE_BYTES // 4, dtype=np.uint32)
    with (
        Server(program, data) as first,
        varhold.connect(first.address) as client,
        timed("Create 5 GiB"),
    ):
        client.create("large", value)
    with timed("Restart after SIGKILL, checking 5 GiB"):
        second = Server(program, data)
    with second, varhold.connect(second.address) as client:
        expected_blocks = np.split(value, 1024)
        got = np.full_like(value, 7)
        with timed("Read 5 GiB"):
            client["large"].read(out=got)
    if not all(map(np.array_equal, np.split(got, 1024), expected_blocks)):
        sys.exit("the value came back changed")
    peak = max(first.peak, second.peak)
    report("Server's peak anonymous memory, over the data", f"{peak / LARGE_BYTES:.2f}x")


def many(program: str, data: str) -> None:
    value = np.zeros(16, np.float32)
    with Server(program, data) as server, varhold.connect(server.address) as client:
        with timed("Create 100,000 variables, pipelined"):
            for number in range(MANY):
                client.create(f"layer{number}/bias", value, wait=False)
            client.flush()
        with timed("List them in Python"):
            names = client.names()
        with timed("List them with `varhold ls`"):
            listing = subprocess.check_output([program, "ls", "--cluster", server.address])
    if len(names) != MANY or listing.count(b"/bias") != MANY:
        sys.exit("some variables were not listed")


if __name__ == "__main__":
    {"large": large, "many": many}[sys.argv[1]](sys.argv[2], sys.argv[3])
