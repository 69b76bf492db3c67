"""Tables in ls, get, put, rm, save, restore and inspect."""

import numpy as np
import pytest

STORE = ("--data", "store")
IDS = np.array([7, -(2**63), 2**63 - 1, 0, -1])
VALUES = np.arange(15, dtype="float32").reshape(5, 3)
ROWS = dict(zip(IDS.tolist(), VALUES.tolist(), strict=True))


@pytest.fixture
def users(shell):
    np.savez(shell.folder / "users.npz", ids=IDS, values=VALUES)
    made = shell.json("put", "users", "users.npz", "--table", *STORE)
    assert made == {"name": "users", "dtype": "float32", "shape": [5, 3], "created": True}


def rows_of(shell, *store):
    return {row["id"]: row["values"] for row in shell.json("get", "users", *store)["rows"]}


def test_a_table_is_listed_read_exported_and_deleted(shell, users):
    (listed,) = shell.json("ls", *STORE)["variables"]
    assert (listed["shape"], listed["bytes"], listed["table"]["admit_after"]) == ([5, 3], 60, 1)
    assert "[5,3]" in shell("ls", *STORE) and "admit_after" in shell("ls", "-l", *STORE)
    assert rows_of(shell, *STORE) == ROWS
    assert "7 [0. 1. 2.]" in shell("get", "users", *STORE).splitlines()
    picked = shell.json("get", "users", "--ids=-1,7,99", *STORE)["values"]
    assert picked[:2] == [ROWS[-1], ROWS[7]]

    assert shell.json("get", "users", "-o", "out.npz", *STORE)["shape"] == [5, 3]
    with np.load(shell.folder / "out.npz") as out:
        assert dict(zip(out["ids"].tolist(), out["values"].tolist(), strict=True)) == ROWS
    assert "ids and values" in shell.error("get", "users", "-o", "out.npy", *STORE)
    assert shell.json("rm", "us*", *STORE) == {"deleted": ["users"]}
    assert shell.json("ls", *STORE) == {"variables": []}


def test_put_replaces_the_rows_however_numpy_saved_them(shell, users):
    ids, values = np.array([3, 4], ">i4"), np.asfortranarray(VALUES[:2])
    np.savez_compressed(shell.folder / "new.npz", ids=ids, values=values)
    assert not shell.json("put", "users", "new.npz", *STORE)["created"]
    assert rows_of(shell, *STORE) == {3: [0, 1, 2], 4: [3, 4, 5]}


@pytest.mark.parametrize(
    ("arrays", "complaint"),
    [
        ({"ids": IDS[:4], "values": VALUES}, "needs float32 [4,3]"),
        ({"ids": IDS, "values": VALUES.astype("float64")}, "'values' is float64"),
        ({"ids": IDS.astype("float32"), "values": VALUES}, "'ids' is float32"),
        ({"values": VALUES}, "no tensor 'ids'"),
        ({"ids": IDS, "values": IDS}, "holds no table"),
    ],
)
def test_a_file_that_does_not_fit_changes_nothing(shell, users, arrays, complaint):
    np.savez(shell.folder / "bad.npz", **arrays)
    assert complaint in shell.error("put", "users", "bad.npz", *STORE)
    assert rows_of(shell, *STORE) == ROWS


def test_checkpoints_from_other_servers_compare_by_id(shell, users):
    servers = ("--cluster", ",".join(shell.server(f"shard{i}").address for i in range(2)))
    shell("save", "one.safetensors", *STORE)
    shell("restore", "one.safetensors", *servers)
    shell("save", "two", *servers)
    assert rows_of(shell, *servers) == ROWS
    assert "table users: 5 rows, 0 candidates" in shell("inspect", "two", "--verify")
    assert shell.json("inspect", "two", "--compare", "one.safetensors")["equal"]

    np.savez(shell.folder / "swapped.npz", ids=IDS[::-1], values=VALUES)
    shell("put", "users", "swapped.npz", *servers)
    shell("save", "two", *servers)
    differences = shell.run("inspect", "two", "--compare", "one.safetensors").stdout
    assert "users/values" in differences and "users/ids" not in differences
