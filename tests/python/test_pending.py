"""The pipelined forms of the calls that have a result."""

import gc
import signal
import weakref

import numpy as np
import pytest

import varhold


@pytest.fixture
def remote(servers):
    with varhold.connect(servers.addresses) as client:
        yield client


def test_each_read_sees_the_writes_before_it_and_no_others(remote):
    first = np.arange(24, dtype="float32").reshape(6, 4)
    w = remote.create("w", first, partitions=2)
    names = remote.create("names", [b"a", b"b\0"])
    ids, started = np.array([5, 0]), []
    for step in range(5):
        now = first + step
        started += [
            (w.start_read(), now),
            (w.start_read(index=np.s_[1:5:2, 0]), now[1:5:2, 0]),
            (w.start_gather(ids), now[ids]),
        ]
        ids -= [1, -1]  # A start keeps its own copy.
        w.add(1, wait=False) if step % 2 else w.assign(now + 1, wait=False)
    both = remote.start_read([(w, 0), names])
    for pending, expected in reversed(started):
        np.testing.assert_array_equal(pending.result(), expected)
        assert pending.done() and pending.result() is pending.result()
    assert [value.tolist() for value in both.result()] == [[5, 6, 7, 8], [b"a", b"b\0"]]


def test_a_read_fills_the_callers_array_and_keeps_it_alive(client):
    w = client.create("w", np.arange(6.0))
    for out in (np.zeros(6), np.zeros(12)[::2]):
        assert w.start_read(out).result() is out
        assert out.tolist() == [0, 1, 2, 3, 4, 5]
    out = np.zeros(6)
    alive, pending = weakref.ref(out), w.start_read(out)
    del out
    gc.collect()
    assert alive() is not None
    del pending
    assert alive() is None


def test_counters_creates_swaps_and_listings_give_their_results(remote):
    created = [remote.start_create(f"v{i}", np.full(4, i), partitions=i or None) for i in range(3)]
    again = remote.start_create("v0", np.full(4, 9))
    names, variables = remote.start_names("v"), remote.start_variables("v2")
    remote.delete("v1", wait=False)
    assert names.result() == ["v0", "v1", "v2"] and remote.names() == ["v0", "v2"]
    assert len(variables.result()[0].partitions) == 2
    assert again.result().read().tolist() == [0] * 4
    for w in (created[0].result(), created[2].result()):
        version = w.version
        swaps = [w.start_compare_and_assign(version, np.full(4, n)) for n in (7, 8)]
        assert [swap.result() for swap in swaps] == [True, False] and w[0] == 7
    counter = remote.create("counter", 0)
    counts = [counter.start_add(step) for step in (1, 2, -5)]
    assert [count.result() for count in counts] == [1, 3, -2]
    with pytest.raises(varhold.InvalidArgumentError, match="no counter"):
        w.start_add(1)


def test_a_failure_is_raised_by_result_or_else_by_flush(client):
    w = client.create("w", np.zeros(3))
    with pytest.raises(varhold.InvalidArgumentError, match="no row 3"):
        w.start_gather([3])
    refused = client.start_create("w", np.zeros(4))
    for _ in range(2):
        with pytest.raises(varhold.MismatchError):
            refused.result()
    refused.close()
    client.flush()
    unread = client.start_create("w", np.zeros(4))
    while not unread.done():
        pass
    del unread
    with pytest.raises(varhold.MismatchError, match="an earlier write"):
        client.flush()
    w.delete(wait=False)
    with pytest.raises(varhold.NotFoundError):
        w.start_read().result()


def test_a_read_outlasts_timeouts_interruptions_and_a_restart(servers, remote):
    w = remote.create("w", np.zeros(4), partitions=2)
    servers.kill()
    before = w.start_read()
    w.assign(np.ones(4), wait=False)
    after = w.start_read()
    assert not before.done()
    with pytest.raises(varhold.TimedOutError):
        before.result(timeout=0.01)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            after.result()
    finally:
        signal.signal(signal.SIGALRM, previous)
    servers.start()
    assert (before.result()[0], after.result()[0]) == (0, 1)


def test_a_replacement_outlasts_a_server_that_is_away_for_longer_than_the_timeout(servers, remote):
    w = remote.create("w", np.zeros(4), partitions=2)
    servers.kill()
    remote.timeout = 0.2
    w.assign(np.ones(4), wait=False)
    for _ in range(2):
        with pytest.raises(varhold.UnavailableError):
            remote.flush()
    remote.timeout = 60
    servers.start()
    remote.flush()
    assert w.read().tolist() == [1] * 4


def test_closing_the_client_ends_its_operations(client):
    w = client.create("w", np.ones(2))
    taken, left = w.start_read(), w.start_read()
    taken.result()
    client.close()
    assert taken.result().tolist() == [1, 1] and left.closed
    with pytest.raises(varhold.InvalidArgumentError, match="closed"):
        left.result()
