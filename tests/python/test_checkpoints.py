"""Saving, restoring and inspecting, as Python spells them."""

import numpy as np
import pytest

import varhold


@pytest.mark.parametrize("name", ["model", "model.safetensors", "model.npz"])
def test_a_restored_optimizer_goes_on_with_the_same_bits(client, tmp_path, name):
    w = client.create("w", np.float32([1, 2, 3]), optimizer=varhold.Adam(0.1))
    w.push([1, -1, 2])
    assert client.save(tmp_path / name).variables == 1
    assert client.restore(tmp_path / name, "copy", partitions=2).extra == ["copy/w"]
    for variable in (w, client["copy/w"]):
        variable.push([3, 1, -1])
    assert client["copy/w"].read().tobytes() == w.read().tobytes()


def test_a_restore_takes_a_subset_under_other_names(client, tmp_path):
    varhold.write_checkpoint(tmp_path / "c", {"old/a": 1, "old/b": [b"x\0"], "other": 3.0})
    client.restore(tmp_path / "c", only="old/*", rename={"old/": "new/"})
    assert client.names() == ["new/a", "new/b"]
    assert client["new/b"].read().tolist() == [b"x\0"]


def test_a_series_keeps_its_last_members(client, tmp_path):
    client.create("w", 0)
    for number in (1, 2, 10):
        client.save(tmp_path / "run.npz", number=number, keep=2)
    assert sorted(path.name for path in tmp_path.glob("*.npz")) == ["run-10.npz", "run-2.npz"]
    assert varhold.newest_checkpoint(tmp_path / "run.npz") == (str(tmp_path / "run-10.npz"), 10)


def test_an_exception_from_progress_stops_the_save_and_leaves_nothing(client, tmp_path):
    client.create("w", shape=[4 << 20])
    with pytest.raises(ZeroDivisionError):
        client.save(tmp_path / "c", progress=lambda done, total: done / 0)
    with pytest.raises(varhold.NotFoundError):
        varhold.inspect(tmp_path / "c")


def test_inspect_lists_reads_counts_and_compares(tmp_path):
    w = np.float32([[1, np.nan], [np.inf, 4]])
    varhold.write_checkpoint(tmp_path / "a", {"w": w, "n": 1, "same": 0})
    varhold.write_checkpoint(tmp_path / "b.safetensors", {"n": 3, "same": 0})
    with varhold.inspect(tmp_path / "a") as checkpoint:
        assert checkpoint["w"][:4] == ("w", "float32", (2, 2), 16)
        assert checkpoint.read("w", np.s_[1]).tolist() == [np.inf, 4]
        assert checkpoint.count_nonfinite("w") == (1, 1)
        checkpoint.verify()
        assert checkpoint.compare(tmp_path / "b.safetensors") == {
            "n": "1 elements differ, by up to 2",
            "w": f"only in {tmp_path / 'a'}",
        }


def test_a_table_is_exported_as_it_is_or_as_it_was_published(client, tmp_path):
    table = client.create_table("t", dim=2)
    table[[-5]] = [[1, 2]]
    client.publish("rows", [table])
    table[[9]] = [[3, 4]]
    assert table.export(tmp_path / "now.safetensors") == 2
    with client.watch("rows") as version:
        assert version["t"].export(tmp_path / "then.npz") == 1
    with np.load(tmp_path / "then.npz") as then:
        assert (then["ids"].tolist(), then["values"].tolist()) == ([-5], [[1, 2]])
