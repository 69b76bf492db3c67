"""Redis with `appendfsync always`, over a plain socket, so that no client library slows it."""

import socket
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks._work import Work


@contextmanager
def redis(folder: Path) -> Iterator[socket.socket]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        host, port = probe.getsockname()
    words = ["redis-server", "--bind", host, "--port", str(port), "--dir", str(folder)]
    words += ["--appendonly", "yes", "--appendfsync", "always", "--save", ""]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            if not any("Ready to accept" in line for line in server.stdout):
                raise SystemExit("redis-server did not start")
            with socket.create_connection((host, port)) as line:
                line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                yield line
        finally:
            server.terminate()  # It ends its own children.


def command(*words: bytes) -> bytes:
    return b"*%d\r\n" % len(words) + b"".join(map(bulk, words))


def bulk(data: bytes) -> bytes:
    return b"$%d\r\n%s\r\n" % (len(data), data)


def exchange(line: socket.socket, request: bytes, answer: bytes) -> Callable[[], None]:
    buffer = bytearray(len(answer))

    def call() -> None:
        line.sendall(request)
        line.recv_into(buffer, 0, socket.MSG_WAITALL)
        if buffer[:5] != answer[:5]:
            raise SystemExit(f"Redis answered {bytes(buffer[:80])!r}")

    return call


def burst_of(line: socket.socket, work: Work) -> Callable[[], None]:
    value = b"\x01" * work.size
    assign = exchange(line, command(b"SET", b"w", value) * work.burst, b"+OK\r\n" * work.burst)
    assign()
    is_read = work.kind in ("read", "stream")
    return exchange(line, command(b"GET", b"w"), bulk(value)) if is_read else assign
