"""save, restore and inspect, with NumPy as the other tool, and with processes that get killed."""

import random
import time
from pathlib import Path

import numpy as np
import pytest

STORE = ("--data", "store")
CASES = Path(__file__).resolve().parents[3] / "shared" / "cases"


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_numpy_reads_back_what_it_wrote_in_any_order(shell, save):
    matrix = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    arrays = {"a/b": np.asfortranarray(matrix), "é": matrix.astype(">f4"), "s": np.array([b"x"])}
    save(shell.folder / "in.npz", **arrays)
    assert shell.json("restore", "in.npz", *STORE)["extra"] == ["a/b", "s", "é"]
    assert shell.json("save", "out.npz", *STORE)["variables"] == 3
    with np.load(shell.folder / "out.npz") as saved:
        assert {name: saved[name].tolist() for name in saved} == {
            name: array.tolist() for name, array in arrays.items()
        }


def test_inspect_lists_prints_counts_and_compares(shell):
    np.savez(shell.folder / "a.npz", w=[1, np.nan, np.inf], n=1)
    np.savez(shell.folder / "b.npz", w=[3, np.nan, np.inf], m=1)
    _, listed = shell.json("inspect", "a.npz", "--verify", "--nans")["tensors"]
    assert (listed["shape"], listed["nans"], listed["infinities"]) == ([3], 1, 1)
    assert shell("inspect", "a.npz", "--tensor", "w") == "[ 1. nan inf]\n"
    assert "same bits" in shell("inspect", "a.npz", "--compare", "a.npz")
    compared = shell.run("inspect", "a.npz", "--compare", "b.npz")
    assert compared.returncode == 1
    for line in ("only in a.npz", "1 of 3 elements, by up to 2", "only in b.npz"):
        assert line in compared.stdout


def test_restore_picks_renames_and_reports(shell):
    np.savez(shell.folder / "c.npz", **{"old.w": 1, "old.b": 2, "head": 3})
    shell("put", "new.gain", shell.save("one.npy", 1), *STORE)
    words = ("restore", "c.npz", "--only", "old.*", "--rename", "old.=new.", *STORE)
    assert "new.gain" in shell.error(*words, "--strict")
    report = shell.json(*words)
    assert (report["missing"], report["extra"]) == (["new.gain"], ["new.b", "new.w"])


@pytest.mark.skipif(not CASES.is_dir(), reason="needs the shared cases")
@pytest.mark.parametrize("case", ["made-all-dtypes", "made-sliced-checkpoint", "sonnet-*"])
def test_tensorflows_checkpoints_come_out_as_they_went_in(shell, case):
    (index,) = CASES.glob(f"{case}/model/*.index")
    shell("restore", index, *STORE)
    shell("save", "out/", *STORE)
    assert shell.json("inspect", "out", "--compare", index)["equal"]


def test_a_kill_leaves_neither_a_mixed_checkpoint_nor_a_mixed_store(shell):
    dice = random.Random(1)
    servers = [shell.server(f"shard{i}") for i in range(2)]
    cluster = ("--cluster", ",".join(server.address for server in servers))
    for value in (1, 2):
        np.savez(shell.folder / f"{value}.npz", **dict.fromkeys("abc", np.full(1 << 18, value)))
    began = time.monotonic()
    shell("restore", "1.npz", "--partitions", 2, *cluster)
    usual = time.monotonic() - began
    shell("save", "kept", *cluster)

    def is_whole(path):
        compared = (shell.run("inspect", path, "--compare", f"{value}.npz") for value in (1, 2))
        return any(each.returncode == 0 for each in compared)

    for turn in range(4):
        for words in (("restore", f"{2 - turn % 2}.npz"), ("save", "kept")):
            client = shell.start(*words, *cluster)
            time.sleep(dice.uniform(0.3, 1) * usual)
            client.kill() if turn < 2 else dice.choice(servers).kill_and_restart()
            client.communicate()
            assert is_whole("kept")
        shell("save", "now", *cluster)
        assert is_whole("now")
