"""`varhold check`, from finding damage to saving the rest."""

import json
import subprocess

import numpy as np

from conftest import ROOT

MARK = np.float32(1234.5)


def damaged_store(shell):
    shell("put", "good", shell.save("good.npy", np.arange(5.0)), "--data", "store")
    shell("put", "bad\nname", shell.save("bad.npy", np.full(5000, MARK)), "--data", "store")
    assert shell("check", "--data", "store") == "2 variables are whole\n"
    data = shell.folder / "store" / "data.mdb"
    whole = data.read_bytes()
    data.write_bytes(whole.replace(MARK.tobytes() * 4, bytes(16), 1))
    assert data.read_bytes() != whole
    return data


def test_damage_is_named_and_the_rest_is_saved(shell):
    data = damaged_store(shell)
    before = data.read_bytes()
    refusal = shell.error("ps", "--data", "store", "--listen", "127.0.0.1:0")
    assert "'store'" in refusal
    assert "the variable 'bad\\x0aname'" in refusal

    checked = shell.run("check", "--data", "store", "--json")
    assert checked.returncode == 1
    assert json.loads(checked.stdout) == {
        "whole": False,
        "faults": ["the shard in 'store': a checksum differs"],
        "variables": ["bad\nname"],
        "topics": [],
        "jobs": [],
        "whole_variables": 1,
    }

    assert "affected variable: bad\\x0aname\n" in shell(
        "check", "--data", "store", "--salvage", "new"
    )
    assert shell.contents("--data", "new") == {"good": np.arange(5.0).tobytes()}
    assert data.read_bytes() == before
    assert "not a missing or empty" in shell.error("check", "--data", "store", "--salvage", "new")


def test_a_store_in_use_is_checked_through_its_servers(shell):
    assert "no store in 'store'" in shell.error("check", "--data", "store")
    server = shell.server()
    shell("put", "w", shell.save("w.npy", np.ones(3)), "--cluster", server.address)
    assert "in use" in shell.error("check", "--data", "store")
    assert shell.json("check", "--cluster", server.address)["whole_variables"] == 1


def test_running_servers_find_a_store_with_every_kind_of_record_whole(shell):
    fixture = ROOT / "tests" / "fixtures" / "format-1.tar.gz"
    subprocess.run(["tar", "xzmof", fixture], cwd=shell.folder, check=True)
    stopped = shell.json("check", "--data", "store")
    shards = sorted((shell.folder / "store").glob("shard-*"))
    cluster = ",".join(shell.server(shard).address for shard in shards)
    assert stopped["whole"]
    assert shell.json("check", "--cluster", cluster) == stopped
