"""The store's operations, as Python spells them."""

import numpy as np
import pytest

import varhold


def test_create_keeps_what_exists_and_names_what_differs(client):
    client.create("w", np.float32([1, 2]))
    w = client.create("w", np.float32([3, 4]))
    assert w.read().tolist() == [1, 2]
    assert repr(w) == "<varhold.Variable 'w' float32 [2]>"
    with pytest.raises(varhold.MismatchError, match="float32"):
        client.create("w", np.int8([1, 2]))


def test_a_client_lists_finds_and_deletes_like_a_dict(client):
    for name in ("b/2", "a", "b/1"):
        assert client.create(name, 0, wait=False) is None
    assert list(client) == ["a", "b/1", "b/2"]
    assert [v.name for v in client.variables("b/")] == client.names("b/") == ["b/1", "b/2"]
    del client["a"]
    assert "a" not in client
    with pytest.raises(KeyError, match="'a'"):
        client["a"]


@pytest.mark.parametrize(
    "index",
    np.s_[2, -1, 1:4, ::-2, 3:1, ..., None, (), (1, 2, 0), [4, 0, 4], [[1], [2]], []]
    + (np.s_[..., 1], np.s_[1:99, None, ::3], np.s_[np.int8(1), -3:]),
)
def test_indexing_follows_numpy(client, index):
    values = np.arange(60).reshape(5, 4, 3)
    got = client.create("w", values, partitions=2, axis=-2)[index]
    assert (got.shape, got.tolist()) == (values[index].shape, values[index].tolist())


@pytest.mark.parametrize("index", [2, -3, (0, 0), [2], [0.5], [True, False], True, "a", ([0],)])
def test_a_wrong_index_is_refused(client, index):
    with pytest.raises(varhold.InvalidArgumentError):
        client.create("w", [1, 2])[index]


def test_a_counter_gives_its_new_value(client):
    counter = client.create("n", 10)
    assert (counter.add(5), counter.subtract(1), counter.add(1, wait=False)) == (15, 14, None)
    assert counter.read() == 15


def test_scatters_apply_repeated_ids_in_turn(client):
    w = client.create("w", shape=[3], dtype="int16", partitions=2)
    w.scatter_add([0, 0, 2], [1, 2, 3])
    w.scatter_update(np.uint8([1, 1]), [7, 8])
    w.scatter_min([1], 5)
    w.scatter_max([0, 2], [9, 0])
    w.scatter_subtract([2], [1])
    assert w.read().tolist() == [9, 5, 2]


def test_a_pipelined_write_lets_go_of_its_buffer_and_is_read_at_once(client):
    w, buffer = client.create("w", shape=[100_000]), np.empty(100_000, np.float32)
    for step in range(20):
        buffer[:] = step
        w.add(buffer, wait=False)
    buffer[:] = np.nan
    assert (w.read() == 190).all()


def test_compare_and_assign_takes_only_the_present_version(client):
    w = client.create("w", 1.0)
    version = w.version
    assert w.compare_and_assign(version, 2) is True
    assert w.compare_and_assign(version, 3) is False
    with pytest.raises(varhold.AbortedError):
        w.compare_and_assign(version, 4, wait=False)
        client.flush()
    assert w.read() == 2


def test_many_variables_go_in_one_request(client):
    a = client.create("a", [0.0, 0.0], optimizer=varhold.SGD(1))
    b = client.create("b", [0.0, 0.0], optimizer=varhold.SGD(1))
    client.assign({a: [1, 2], b: [3, 4]})
    client.add({"a": 10, "b": 20})
    client.push({a: [1, 1], b: [4]}, ids={b: [1]})
    assert [v.tolist() for v in client.read([a, "b", (b, 1)])] == [[10, 11], [23, 20], 20]
    with pytest.raises(varhold.InvalidArgumentError):
        client.assign({a: [0, 0], b: [0]})
    assert a.read().tolist() == [10, 11]


def test_partitions_are_described_and_can_change(servers):
    with varhold.connect(servers.addresses) as client:
        w = client.create("w", np.eye(4), partitions=2, axis=1)
        assert [(p.start, p.shape) for p in w.partitions] == [((0, 0), (4, 2)), ((0, 2), (4, 2))]
        assert {p.server for p in w.partitions} == set(client.servers)
        w.repartition(4)
        assert len(w.partitions) == 4
        assert (np.asarray(w) == np.eye(4)).all()


def test_a_watcher_reads_exactly_the_published_version(client):
    w = client.create("w", 1)
    assert client.publish("weights", [w]) == 1
    w.add(1)
    with client.watch("weights") as published:
        assert client.publish("weights", "w") == 2
        assert (published.version, published.read()) == (1, {"w": 1})
        held = published["w"]
    with pytest.raises(varhold.Error, match="snapshot is closed"):
        held.read()
    assert client.watch("weights", after=1)["w"].read() == 2
    with pytest.raises(TimeoutError):
        client.watch("weights", after=2, timeout=0.01)
