"""One server across a virtual cable between two network namespaces. It needs root."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks import _sides, growth, training
from benchmarks._models import MLP
from benchmarks._work import MIB, WORK
from benchmarks.frame import (
    BUILD,
    VARHOLD,
    Bench,
    Figures,
    Word,
    json_lines,
    output_of,
    print_table,
)

SERVER, CLIENT = "10.0.0.1", "10.0.0.2"
SMALL, LARGE, WRITE = "read 4 KiB", "read 16 MiB into a buffer", "assign 1 MiB, pipelined"
STEPS_PER_SECOND = 20  # For each of --seconds; about half of what the capped link carries.


class Link(NamedTuple):
    shaping: str = ""  # A queueing discipline for each end, as tc takes it.
    settings: tuple[str, ...] = ()
    options: tuple[str, ...] = ()  # For `train`.
    delay: int = 0  # Microseconds each way.


CAPPED = "tbf rate 1gbit burst 256kb latency 20ms"
LINKS = {
    "not encrypted": Link(settings=("VARHOLD_ENCRYPTION=off",)),
    "encrypted": Link(),
    "encrypted, 1 Gbit/s": Link(CAPPED),
    "encrypted, 1 Gbit/s, steps in bfloat16": Link(CAPPED, options=("--bfloat16",)),
    "encrypted, 1 ms round trip": Link(delay=500),
}


class Unavailable(Exception):
    """This kernel cannot shape a link so."""


@contextmanager
def namespace() -> Iterator[Path]:
    """A network with nothing in it, which ends with the process that holds it."""
    holder = ["unshare", "--net", "sh", "-c", "echo made; exec cat"]
    with subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        if not (process.stdout and process.stdout.readline()):
            raise SystemExit("cannot make a network namespace")
        yield Path(f"/proc/{process.pid}/ns/net")


def inside(network: Path, link: Link) -> list[Word]:
    return ["nsenter", f"--net={network}", "env", *link.settings]


@contextmanager
def delay_line(near: Path, far: Path, link: Link) -> Iterator[None]:
    words = [BUILD / "bin" / "bench-delay", link.delay, near, far]
    with subprocess.Popen([*map(str, words)], stdout=subprocess.PIPE) as line:
        try:
            if not (line.stdout and line.stdout.readline()):
                raise Unavailable("a delay needs /dev/net/tun")
            for network in (near, far):
                # Packets as large as those that a veth pair carries, so that copying them is cheap.
                output_of(*inside(network, link), "ip", "link", "set", "eth0", "mtu", 65000)
            yield
        finally:
            line.kill()


@contextmanager
def cable(link: Link) -> Iterator[tuple[Path, Path]]:
    """The server's network and the client's."""
    with namespace() as near, namespace() as far, ExitStack() as stack:
        if link.delay:
            stack.enter_context(delay_line(near, far, link))
        else:
            pair = f"ip link add name eth0 type veth peer name eth0 netns {far}"
            output_of(*inside(near, link), *pair.split())
        for network, address in ((near, SERVER), (far, CLIENT)):
            there = inside(network, link)
            output_of(*there, "ip", "address", "add", f"{address}/24", "dev", "eth0")
            output_of(*there, "ip", "link", "set", "dev", "eth0", "up")
            if link.shaping:
                words = [*map(str, there), *f"tc qdisc add dev eth0 root {link.shaping}".split()]
                if (done := subprocess.run(words, capture_output=True, text=True)).returncode:
                    raise Unavailable(f"tc {link.shaping}: {done.stderr.strip()}")
        yield near, far


@contextmanager
def server(bench: Bench, there: list[Word]) -> Iterator[str]:
    with bench.folder() as data:
        words = [*there, VARHOLD, "ps", "--data", data, "--listen", f"{SERVER}:0", "--json"]
        command = [*map(str, words), "--log", "error"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            try:
                assert process.stdout
                yield json.loads(process.stdout.readline())["listening"]
            finally:
                process.terminate()


def time_steps(bench: Bench, cluster: str, client: list[Word], link: Link) -> Figures:
    steps = max(round(bench.seconds * STEPS_PER_SECOND), 10)
    folder = training.exported(bench, "mlp")
    output_of(*client, *training.train_words("mlp", folder, 1), "--cluster", cluster)
    marks = [growth.totals(cluster, *client)]
    for last in (2, 3 + steps):
        words = training.train_words("mlp", folder, last)
        (result,) = json_lines(*client, *words, *link.options, "--cluster", cluster)
        marks.append(growth.totals(cluster, *client))
    reads = marks[2]["reads"] - 2 * marks[1]["reads"] + marks[0]["reads"]
    return {"step": MLP.batch / result["examples_per_second"], "trips": reads / steps}


def measure(bench: Bench, link: Link) -> Figures:
    with cable(link) as (near, far), server(bench, inside(near, link)) as cluster:
        client = inside(far, link)
        calls = _sides.on_cluster(bench, [SMALL, LARGE, WRITE], cluster, *client)
        found = {label: timings["C"]["median"] for label, timings in calls.items()}
        for label in (SMALL, LARGE):
            words = _sides.line_words(bench, "tcp", WORK[label])
            found[f"bare {label}"] = json_lines(*client, *words, SERVER, near)[0]["median"]
        return {**found, **time_steps(bench, cluster, client, link)}


def cells(found: Figures) -> list[str]:
    small = [f"{found[key] * 1e6:,.0f}" for key in (SMALL, f"bare {SMALL}")]
    flows = [(LARGE, LARGE), (LARGE, f"bare {LARGE}"), (WRITE, WRITE)]
    rates = [f"{WORK[label].size / MIB / found[key]:,.0f}" for label, key in flows]
    return [*small, *rates, f"{found['step'] * 1e3:.2f}", f"{found['trips']:.2f}"]


def run(bench: Bench) -> None:
    rows, left_out = [], []
    for name in filter(bench.wants, LINKS):
        try:
            if os.geteuid() != 0:
                raise Unavailable("namespaces need root")
            found = bench.medians({name: partial(measure, bench, LINKS[name])})[name]
            rows.append([name, *cells(found)])
        except Unavailable as cause:
            left_out.append(f"Not measured: {name}; {cause}")
    titles = ["Link", "Read 4 KiB, µs", "Bare TCP", "Read 16 MiB, MiB/s", "Bare TCP"]
    print_table([*titles, "Assign 1 MiB, MiB/s", "mlp step, ms", "Round trips a step"], rows)
    print(*left_out, sep="\n")
