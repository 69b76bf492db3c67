"""Tables, as Python reaches them. What the servers do with them is tested in C."""

import subprocess
import sys

import numpy as np
import pytest

import varhold

FAR = [-(2**63), -1, 0, 7, 2**63 - 1]


def contents(pages):
    return {i: row for p in pages for i, row in zip(p.ids.tolist(), p.values.tolist(), strict=True)}


def test_a_table_is_created_once_and_found_as_a_table(client):
    table = client.create_table("t", 3, optimizer=varhold.SGD(1), seed=np.int64(5), max_rows=None)
    client.create("w", [1.0])
    assert (table.dim, table.dtype, table.optimizer) == (3, np.float32, varhold.SGD(1))
    assert table.settings["seed"] == 5
    assert [type(v) for v in client.variables()] == [varhold.Table, varhold.Variable]
    assert client.names() == client.start_names().result() == ["t", "w"]
    assert repr(client["t"]) == "<varhold.Table 't' float32 dim 3>"
    assert (client.create_table("t", 3, **table.settings)[FAR] == table[FAR]).all()
    with pytest.raises(varhold.MismatchError, match="seed"):
        client.create_table("t", 3)
    with pytest.raises(varhold.MismatchError):
        client.create_table("w", 1)
    del client["t"]
    assert "t" not in client


def test_rows_are_pushed_assigned_and_removed_by_any_id(servers):
    with varhold.connect(servers.addresses) as client:
        table = client.create_table("t", 2, optimizer=varhold.SGD(1), center=1, scale=0)
        assert table.gather([FAR, FAR]).tolist() == [[[1, 1]] * 5] * 2
        table.push([[1, 2], [3, 4], [5, 6]], [7, -1, 7], wait=False)
        client.push({table: [[1, 1]]}, {table: [0]})
        table[FAR[0]] = [8, 9]
        table.scatter_add([FAR[0]], [[1, 1]])
        del table[FAR[-1]]
        assert contents(table) == {FAR[0]: [9, 10], -1: [-2, -3], 0: [0, 0], 7: [-5, -7]}
        assert (table.count(), table.steps, table[7].tolist()) == ((4, 0), 2, [-5, -7])


def test_bags_are_pooled_and_take_their_gradient(client):
    table = client.create_table("t", 1, dtype="float64", optimizer=varhold.SGD(1), scale=0)
    table[[1, 2]] = [[10], [20]]
    bags = {"ids": [1, 2, 2], "offsets": [0, 2, 2]}
    assert table.gather(**bags).tolist() == [[30], [0], [20]]
    assert table.gather(**bags, weights=[1, 2, 3]).tolist() == [[50], [0], [60]]
    out = np.empty((3, 1))
    assert table.start_gather(**bags, pooling="mean", out=out).result() is out
    assert out.tolist() == [[15], [0], [20]]
    table.push([[4], [100], [1]], **bags, pooling="mean")
    assert contents(table) == {1: [8], 2: [17]}


def test_only_a_gather_that_is_not_read_only_admits(client):
    table = client.create_table("t", 2, admit_after=2)
    assert not table[[1, 1, 1]].any() and not table.gather([1, 1], read_only=True).any()
    assert table.count() == (0, 0)
    table.gather([1, 1, 2])
    assert table.count() == (1, 1)
    (page,) = table.scan("candidates")
    assert (page.ids.tolist(), page.sights.tolist(), page.values) == ([2], [1], None)


def test_snapshots_and_published_versions_keep_their_rows(client):
    table, w = client.create_table("t", 1), client.create("w", 1.0)
    table[3] = [1]
    client.publish("model", [table, w])
    with client.snapshot() as snapshot, client.watch("model") as version:
        table[[3, 4]] = [[2], [2]]
        for held in (snapshot, version):
            assert held["t"].gather([3]).tolist() == [[1]]
            assert (held["t"].count().rows, contents(held["t"])) == (1, {3: [1]})
            assert held.read() == {"w": 1}


def test_the_pages_of_a_scan_make_a_table_that_trains_alike(client):
    options = {"optimizer": varhold.Adagrad(0.1), "expire_after_steps": 9}
    old = client.create_table("old", 64, **options)
    ids = np.arange(30_000) * 1_000_003
    gradient = np.random.default_rng(0).standard_normal((len(ids), 64), np.float32)
    old.push(gradient, ids)
    with old.scan("rows") as scan:
        assert scan.count.rows == len(ids)
        new = client.create_table("new", 64, pages=scan, **options)
        assert next(scan, None) is None
    for table in (old, new):
        table.push(gradient, ids)
    assert (new[ids] == old[ids]).all()
    client.create_table("new", 64, pages=[([0], np.ones((1, 64), "float32"))], **options)
    assert (new[0] == old[0]).all()


def test_pages_that_fail_leave_no_table(client):
    def interrupted():
        yield [1], [[1.0]]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        client.create_table("t", 1, pages=interrupted())
    for page in ([1, 2], [[1.0]]), ([1], [[1.0]], {"sum": [[1.0]]}), [1]:
        with pytest.raises(varhold.InvalidArgumentError):
            client.create_table("t", 1, pages=[page])
    assert client.names() == []


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda c, t: c.create_table("u", 0), "dim|0"),
        (lambda c, t: c.create_table("u", 2, admit=3), "admit"),
        (lambda c, t: c.create_table("u", 2, scale=np.nan), "scale"),
        (lambda c, t: c.create_table("u", 2, optimizer="adam"), "optimizer"),
        (lambda c, t: t.gather([1.5]), "integers"),
        (lambda c, t: t.gather([1], weights=[1]), "offsets"),
        (lambda c, t: t.gather([1], offsets=[0], pooling="max"), "sum or mean"),
        (lambda c, t: t.gather([1], offsets=[2]), "offset"),
        (lambda c, t: t.push([[1, 1]]), "ids"),
        (lambda c, t: t[3, 0], "indexed"),
        (lambda c, t: 3 in t, "scan"),
        (lambda c, t: t.read(), "table"),
        (lambda c, t: t.assign(np.zeros((0, 2), "float32")), "table"),
    ],
)
def test_a_wrong_call_names_its_cause(client, call, cause):
    table = client.create_table("t", 2, optimizer=varhold.SGD())
    with pytest.raises(varhold.Error, match=cause):
        call(client, table)


def test_importing_varhold_leaves_pytorch_alone(tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    subprocess.run([sys.executable, "-c", "from varhold import *"], cwd=tmp_path, check=True)
