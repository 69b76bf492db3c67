"""What crosses the cable between two network namespaces, and what a replay of it achieves."""

import os
import socket
import struct
import subprocess
import sys
from collections import defaultdict
from contextlib import suppress

import numpy as np
import pytest

from conftest import PATIENCE, VARHOLD

OWN_NETWORK = ["unshare", "--map-root-user", "--net"]
INSIDE = "CAPTURE_TEST_INSIDE" in os.environ
SERVER, CLIENT, PORT = "10.78.0.1", "10.78.0.2", 7070
NAME = "a-name-that-must-stay-private"
VALUES = np.random.default_rng(0).standard_normal(2048)
EVERY_PROTOCOL = socket.htons(3)
ACK = 0x10

inside_only = pytest.mark.skipif(not INSIDE, reason="the first test runs it in a namespace")


@pytest.mark.skipif(INSIDE, reason="this is what it started")
def test_in_a_network_of_its_own():
    if subprocess.run([*OWN_NETWORK, "sh", "-c", "ip link"], capture_output=True).returncode:
        pytest.skip("it needs network namespaces and the program ip")
    command = [*OWN_NETWORK, sys.executable, "-m", "pytest", "-q", __file__]
    environment = {**os.environ, "CAPTURE_TEST_INSIDE": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert "2 passed" in done.stdout, done.stdout
    assert done.returncode == 0


@pytest.fixture(scope="module")
def far_host():
    """The words that run a command on another host, at the end of the link `cable`."""
    command = ["unshare", "--net", "sh", "-c", "echo; cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as host:
        host.stdout.readline()
        there = ["nsenter", f"--net=/proc/{host.pid}/ns/net"]
        for where, words in [
            ([], "link set lo up"),
            ([], f"link add cable up type veth peer name eth0 netns {host.pid}"),
            ([], f"address add {SERVER}/24 dev cable"),
            (there, f"address add {CLIENT}/24 dev eth0"),
            (there, "link set eth0 up"),
        ]:
            subprocess.run([*where, "ip", *words.split()], check=True)
        yield there


def run_far(shell, far_host, *words):
    command = [*far_host, VARHOLD, *words, "--cluster", f"{SERVER}:{PORT}"]
    return subprocess.run(
        command, cwd=shell.folder, env=shell.environment, capture_output=True, text=True
    )


def streams_in(tap):
    """For each TCP stream, its segments: the bytes that their sender had heard, and their own."""
    streams, origins = defaultdict(dict), {}
    with suppress(BlockingIOError):
        while packet := tap.recv(1 << 17, socket.MSG_DONTWAIT)[14:]:
            if packet[0] == 0x45 and packet[9] == socket.IPPROTO_TCP and packet[33] & ACK:
                ports, sequence, acknowledged = struct.unpack_from(">III", packet, 20)
                heard = (acknowledged - origins.setdefault(ports, acknowledged)) % 2**32
                streams[ports][sequence] = heard, packet[20 + 4 * (packet[32] >> 4) :]
    return [[segment for segment in stream.values() if segment[1]] for stream in streams.values()]


def bytes_of(stream):
    return b"".join(payload for _, payload in stream)


def replay(line, stream):
    """Sends each segment once the server has said as much as it had then. Gives what it said."""
    heard = b""
    with suppress(ConnectionError):
        for acknowledged, payload in stream:
            while len(heard) < acknowledged and SERVER.encode() not in heard:
                if not (more := line.recv(4096)):
                    return heard
                heard += more
            line.sendall(payload)
    return heard


def capture(shell, far_host, *words):
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW, EVERY_PROTOCOL) as tap:
        tap.bind(("cable", 0))
        done = run_far(shell, far_host, *words)
        assert done.returncode == 0, done.stderr
        streams = streams_in(tap)
    assert max(len(bytes_of(stream)) for stream in streams) > VALUES.nbytes
    return streams


def check_traffic(shell, far_host, readable):
    server = shell.server(address=f"{SERVER}:{PORT}")
    writing = capture(shell, far_host, "put", NAME, shell.save("w.npy", VALUES))
    reading = capture(shell, far_host, "get", NAME, "-o", "back.npy")
    assert (np.load(shell.folder / "back.npy") == VALUES).all()
    key = shell("key", "share").strip()
    for streams in writing, reading:
        seen = b"".join(map(bytes_of, streams))
        assert (NAME.encode() in seen) == readable
        assert sum(value.tobytes() in seen for value in VALUES) == readable * len(VALUES)
        assert key.encode() not in seen
        assert bytes.fromhex(key) not in seen

    # To a new store, where only the key check can stop the same requests from working again.
    server.process.kill()
    server.process.wait()
    shell.server("new", f"{SERVER}:{PORT}")
    recording = max(writing, key=lambda stream: len(bytes_of(stream)))
    with socket.create_connection((SERVER, PORT), timeout=PATIENCE) as line:
        # In the clear, the password works again, and earns a challenge that names the server.
        assert (SERVER.encode() in replay(line, recording)) == readable
        assert "no variable" in run_far(shell, far_host, "get", NAME).stderr

    shell("key", "make", "--key-file", "wrong")
    refused = run_far(shell, far_host, "stop", "--key-file", "wrong")
    assert "its key is not the one in" in refused.stderr


@inside_only
def test_a_capture_holds_no_names_or_values_and_cannot_be_replayed(shell, far_host):
    check_traffic(shell, far_host, readable=False)


@inside_only
def test_encryption_is_off_only_where_both_ends_say_so_and_the_key_still_counts(shell, far_host):
    shell.environment["VARHOLD_ENCRYPTION"] = "off"
    check_traffic(shell, far_host, readable=True)
    del shell.environment["VARHOLD_ENCRYPTION"]
    assert "it does not encrypt" in run_far(shell, far_host, "ls").stderr
    shell.environment["VARHOLD_ENCRYPTION"] = "of"
    assert "must be on or off" in run_far(shell, far_host, "ls").stderr
