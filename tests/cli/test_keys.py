"""Who gets in, and what strangers can and cannot do to a server."""

import os
import socket
import stat
import struct
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import pytest

from conftest import PATIENCE, VARHOLD


def share(shell, to, *options):
    text = shell("key", "share", *options)
    taker = shell.start("key", "take", "--key-file", to, stdin=subprocess.PIPE)
    errors = taker.communicate(text, timeout=PATIENCE)[1]
    return errors if taker.returncode else to


def local(server):
    return "127.0.0.1:" + server.address.rsplit(":", 1)[1]


@pytest.mark.parametrize("address", ["127.0.0.1:0", "0.0.0.0:0"])
def test_no_key_or_a_wrong_one_neither_reads_nor_writes_nor_stops(shell, address):
    server = shell.server(address=address)
    store = ("--cluster", local(server))
    shell("put", "w", shell.save("w.npy", np.arange(3)), *store)
    shell("key", "make", "--key-file", "wrong")
    for words in (["get", "w"], ["put", "v", "w.npy"], ["rm", "w"], ["stop"]):
        assert "its key is not the one in" in shell.error(*words, *store, "--key-file", "wrong")
        assert "cannot read the key file" in shell.error(*words, *store, "--key-file", "none")
    assert list(shell.contents(*store)) == ["w"]


def test_a_read_only_key_serves_a_consumer_and_changes_nothing(shell):
    store = ("--cluster", ",".join(shell.server(data).address for data in "ab"))
    reader = (*store, "--key-file", share(shell, "reader", "--read-only"))
    assert "only the full key" in shell.error("ls", *reader)
    shell("put", "w", shell.save("w.npy", np.arange(8)), "--partitions", 2, *store)
    before = shell.contents(*store)

    assert shell("get", "w", *reader) == "[0 1 2 3 4 5 6 7]\n"
    assert "w" in shell("ls", *reader)
    assert shell.contents(*reader) == before
    shell("status", *reader)
    for words in (["put", "w", "w.npy"], ["rm", "w"], ["restore", "contents.npz"], ["stop"]):
        assert "the key is read-only" in shell.error(*words, *reader)
    assert "needs the full key" in shell.error("ps", "--data", "c", *reader[2:])
    assert "read-only" in shell.error("key", "rotate", *reader[2:])
    assert shell.contents(*store) == before

    full, lesser = shell.json("key", "show"), shell.json("key", "show", *reader[2:])
    assert lesser["fingerprint"] == full["fingerprint"]
    assert (full["read_only"], lesser["read_only"]) == (False, True)
    assert "would replace the full key" in share(shell, full["file"], "--read-only")
    assert "does not hold a key" in share(shell, "w.npy")


@pytest.mark.parametrize("address", ["127.0.0.1:0", "0.0.0.0:0"])
def test_a_key_is_rotated_one_server_at_a_time(shell, address):
    servers = [shell.server(data, address) for data in "ab"]
    store = ("--cluster", ",".join(map(local, servers)))
    shell("put", "w", shell.save("w.npy", np.arange(4)), "--partitions", 2, *store)
    share(shell, "old")
    (shell.folder / ".varhold/key").chmod(0o640)

    assert shell.json("key", "rotate")["old_keys"] == 1
    assert stat.S_IMODE((shell.folder / ".varhold/key").stat().st_mode) == 0o640
    share(shell, "reader", "--read-only")
    for server in servers:
        assert shell("get", "w", *store, "--key-file", "reader") == "[0 1 2 3]\n"
        server.kill_and_restart()
    assert shell.json("key", "retire")["old_keys"] == 0
    shell("put", "w", "w.npy", *store)
    assert "its key is not the one in" in shell.error("ls", *store, "--key-file", "old")


def test_a_key_is_in_no_log_command_line_or_environment(shell):
    shell("key", "make")
    secrets = [shell("key", "share").strip(), shell("key", "share", "--read-only")[10:74]]
    shell.environment["VARHOLD_LOG"] = "debug"
    spy = "tr '\\0' ' ' </proc/$$/environ; cat /proc/$PPID/cmdline; \"$0\" status --json"
    done = shell.run("launch", "--data", "store", "--", "sh", "-c", spy, VARHOLD)
    assert done.returncode == 0, done.stderr
    assert "VARHOLD_CLUSTER" in done.stdout
    assert "debug" in done.stderr

    (shell.folder / "typo").write_text(secrets[0] + "x")
    seen = done.stdout + done.stderr + shell.error("key", "show", "--key-file", "typo")
    seen += shell("key", "show") + shell.error("key", secrets[0])
    assert not any(secret[:16] in seen for secret in secrets)


def test_a_key_is_not_shown_on_a_terminal(shell):
    shell("key", "make")
    screen, terminal = os.openpty()
    assert "terminal" in shell.start("key", "share", stdout=terminal).communicate()[1]
    os.close(screen)
    os.close(terminal)


def stranger(server):
    host, port = local(server).split(":")
    return socket.create_connection((host, int(port)), timeout=PATIENCE)


def greeting(mechanism):
    return b"\xff" + bytes(8) + b"\x7f\x03\x00" + mechanism.ljust(52, b"\0")


def wait_for_hang_up(line):
    with suppress(ConnectionError):
        while line.recv(4096):
            pass


def memory_of(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) << 10


@pytest.mark.parametrize(
    ("address", "mechanism"), [("127.0.0.1:0", b"PLAIN"), ("0.0.0.0:0", b"CURVE")]
)
def test_a_stranger_who_announces_much_is_cut_off(shell, address, mechanism):
    server = shell.server(address=address)
    before = memory_of(server)
    for announced, sent in [(1 << 40, 1 << 28), (1 << 30, 1 << 28), (4 << 20, 3 << 20)]:
        with stranger(server) as line:
            line.settimeout(9)  # So it is not for its silence.
            with suppress(ConnectionError):
                line.sendall(greeting(mechanism) + b"\x06" + struct.pack(">Q", announced))
                line.sendall(bytes(sent))
            wait_for_hang_up(line)
    assert memory_of(server) - before < 32 << 20
    shell("ls", "--cluster", local(server))


def test_silent_strangers_give_way_to_a_key_holder(shell):
    command = ["prlimit", "--nofile=200", VARHOLD, "ps", "--data", "s", "--listen", "127.0.0.1:0"]
    server = subprocess.Popen(
        command, cwd=shell.folder, env=shell.environment, stdout=subprocess.PIPE, text=True
    )
    shell.started.append(server)
    server.address = server.stdout.readline().split()[-1]
    with ExitStack() as stack:
        lines = [stack.enter_context(stranger(server)) for _ in range(400)]
        lines[0].settimeout(9)
        wait_for_hang_up(lines[0])
        shell("put", "w", shell.save("w.npy", np.arange(3)), "--cluster", server.address)
