"""What varhold.status() sees of real servers, as they work, wait and fail."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import varhold


def look(servers, **options):
    return varhold.status(servers.addresses, **{"interval": 0.01, "timeout": 30, **options})


def wait_seen(addresses, kind):
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        for wait in varhold.status(addresses, interval=0.01)["waits"]:
            if wait["for"] == kind:
                return wait
    pytest.fail(f"no client waits for: {kind}")


@contextmanager
def frozen(process):
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def test_a_variable_is_counted_once_across_its_slices_and_slots(servers):
    with varhold.connect(servers.addresses) as client:
        w = client.create("w", shape=(100,), optimizer=varhold.Adam(), partitions=2)
        client.create("small", shape=(3,))
        for _ in range(3):
            w.push(np.ones(100, np.float32))
        w.read()
        w.assign(np.ones(100, np.float32))
        w.read()
        status = look(servers)
    counts = [(v["name"], v["bytes"], v["reads"], v["writes"]) for v in status["variables"]]
    assert counts == [("w", 1200, 2, 4), ("small", 12, 0, 0)]
    assert [server["shard"] for server in status["servers"]] == [0, 1]
    for server in status["servers"]:
        assert server["clients"] == 1
        assert server["disk_bytes"] > 0
        assert 0 < server["commit_seconds"]["median"] <= server["commit_seconds"]["p99"]


def test_a_small_hot_variable_is_listed_among_many_larger_ones(servers):
    with varhold.connect(servers.addresses) as client, ThreadPoolExecutor() as pool:
        for i in range(200):
            client.create(f"cold{i}", shape=(10 + i,), wait=False)
        hot = client.create("hot", shape=(1,))
        looking = pool.submit(look, servers, interval=0.3)
        while not looking.done():
            hot.read()
    variables = looking.result()["variables"]
    assert len(variables) == 41
    assert variables[0]["name"] == "cold199"
    assert [v["name"] for v in variables if v["read_rate"] > 0] == ["hot"]
    assert sum(server["rates"]["reads"] for server in looking.result()["servers"]) > 0


def test_bytes_are_unconfirmed_until_they_are_on_disk(servers):
    def unconfirmed():
        return sum(server["unconfirmed_bytes"] for server in look(servers)["servers"])

    with varhold.connect(servers.addresses) as client:
        w = client.create("w", shape=(1000,))
        deadline = time.monotonic() + 30
        while unconfirmed() < 4000:
            assert time.monotonic() < deadline
            w.add(np.ones(1000, np.float32), wait=False)
        client.flush()
        assert unconfirmed() == 0


def test_looking_leaves_fresh_servers_fresh(servers):
    for server in look(servers)["servers"]:
        assert (server["shard"], server["clients"], server["totals"]["commits"]) == (None, 0, 1)


def test_servers_that_are_dead_or_stalled_are_down_and_say_why(servers):
    with frozen(servers.processes[1]):
        servers.processes[0].kill()
        servers.processes[0].wait()
        dead, stalled = look(servers, timeout=0.3)["servers"]
    assert (dead["up"], dead["error"]) == (False, "nothing is listening there")
    assert not stalled["up"]
    assert "answer" in stalled["error"]


def test_a_wrong_key_sees_nothing(servers, tmp_path):
    key = tmp_path / "other-key"
    key.touch(0o600)
    key.write_text(os.urandom(32).hex())
    status = look(servers, key_file=key)
    assert all("key" in server["error"] for server in status["servers"])


@pytest.mark.parametrize("kind", ["cut", "lock"])
def test_a_write_that_is_held_up_names_its_obstacle(servers, kind):
    ones = np.ones(100, np.float32)
    with (
        varhold.connect(servers.addresses) as first,
        varhold.connect(servers.addresses) as second,
        ThreadPoolExecutor() as pool,
    ):
        w = first.create("w", ones, partitions=2)
        same = second["w"]
        with frozen(servers.processes[1]):
            stuck = pool.submit(w.read) if kind == "cut" else pool.submit(w.assign, ones)
            seen = pool.submit(wait_seen, servers.addresses[:1], kind)
            while not seen.done():
                same.add(ones, wait=False)
                time.sleep(0.02)
        stuck.result()
    wait = seen.result()
    assert wait["client"].endswith(f"/{os.getpid()}")
    assert wait["holder"] == wait["client"]
    assert wait["subject"] == ("w" if kind == "lock" else None)
    assert wait["server"] == servers.addresses[0]


def test_a_watcher_waits_for_its_topic(servers):
    with varhold.connect(servers.addresses) as client, ThreadPoolExecutor() as pool:
        w = client.create("w", shape=(1,))
        watching = pool.submit(client.watch, "weights")
        wait = wait_seen(servers.addresses, "publish")
        client.publish("weights", [w])
        watching.result().close()
    assert wait["subject"] == "weights"


def test_bad_settings_are_refused():
    with pytest.raises(varhold.InvalidArgumentError, match="above 0"):
        varhold.status("127.0.0.1:1", interval=0)
    with pytest.raises(varhold.NotFoundError, match="VARHOLD_CLUSTER"):
        varhold.status()
