"""ps, ls, get, put, rm and stop."""

import json
import signal
import socket

import numpy as np
import pytest

NUMPY_TYPES = ["bool", "float16", "float32", "float64", "complex64", "complex128"]
NUMPY_TYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
SHAPES = [(), (0,), (2, 0, 3), (5,), (3, 1, 2, 2)]

# What .npy cannot hold goes as JSON.
OTHERS = [
    {"dtype": "bfloat16", "shape": [3], "values": [1.5, -0.0, 256.0]},
    {"dtype": "bfloat16", "shape": [], "values": -2.0},
    {"dtype": "string", "shape": [2, 2], "values": [["", "a\0b\0"], ["é", "\n"]]},
    {"dtype": "string", "shape": [], "values": "\0"},
    {"dtype": "string", "shape": [0], "values": []},
]


def random_bits(rng, dtype, shape):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return rng.integers(0, 2 if dtype == "bool" else 256, size, np.uint8).view(dtype).reshape(shape)


def names_in(shell, *words):
    return [each["name"] for each in shell.json("ls", *words)["variables"]]


@pytest.fixture
def server(shell):
    started = shell.server()
    shell.environment["VARHOLD_CLUSTER"] = started.address
    shell("put", "w", shell.save("w.npy", np.arange(6, dtype=np.float32).reshape(2, 3)))
    return started


def test_every_type_and_shape_round_trips_and_survives_sigkill(shell):
    servers = [shell.server("a"), shell.server("b")]
    shell.environment["VARHOLD_CLUSTER"] = ",".join(each.address for each in servers)
    rng = np.random.default_rng(0)
    cases = [(dtype, (4, 3)) for dtype in NUMPY_TYPES]
    cases += zip(NUMPY_TYPES, SHAPES * 3, strict=False)
    arrays = {f"{dtype} {shape}": random_bits(rng, dtype, shape) for dtype, shape in cases}
    for name, array in arrays.items():
        split = ["--partitions", 2] if array.shape == (4, 3) else []
        shell("put", name, shell.save("in.npy", array), *split)
    for index, other in enumerate(OTHERS):
        (shell.folder / "in.json").write_text(json.dumps(other))
        shell("put", f"other{index}", "in.json")

    for each in servers:
        each.kill_and_restart()

    for name, array in arrays.items():
        shell("get", name, "-o", "out.npy")
        got = np.load(shell.folder / "out.npy")
        assert (got.dtype, got.shape, got.tobytes()) == (array.dtype, array.shape, array.tobytes())
    for index, other in enumerate(OTHERS):
        assert shell.json("get", f"other{index}") == other


def test_get_prints_like_numpy_and_text_takes_the_variables_type(shell, server):
    assert shell("get", "w") == "[[0. 1. 2.]\n [3. 4. 5.]]\n"
    (shell.folder / "w.csv").write_bytes(b"\xef\xbb\xbf6,5,4\r\n3,2,1\r\n")
    shell("put", "w", "w.csv")
    want = {"dtype": "float32", "shape": [2, 3], "values": [[6, 5, 4], [3, 2, 1]]}
    assert shell.json("get", "w") == want


def test_any_name_works_and_stays_text(shell, server):
    names = ["a/1", "a/é", "a*", "名前", 'line\nbreak "\x1b[2J', "-dash"]
    for name in names:
        shell("put", "--", name, "w.npy")
    assert names_in(shell) == sorted([*names, "w"], key=str.encode)
    assert names_in(shell, "a/?", "*1") == ["a/1", "a/é"]
    table = shell("ls")
    assert table.count("\n") == len(names) + 2
    assert "\x1b" not in table

    assert shell.json("rm", "a*") == {"deleted": ["a*"]}
    assert "'nothing*'" in shell.error("rm", "a/*", "nothing*")
    assert shell.json("rm", "-f", "a/*", "nothing*") == {"deleted": ["a/1", "a/é"]}


def test_ls_shows_slices_and_their_servers(shell):
    servers = [shell.server("a").address, shell.server("b").address]
    (shell.folder / "cluster.json").write_text(json.dumps({"cluster": {"ps": servers}}))
    shell.environment["VARHOLD_CLUSTER"] = "cluster.json"
    shell("put", "w", shell.save("w.npy", np.zeros((2, 4))), "--partitions", 2, "--axis", 1)
    (listed,) = shell.json("ls")["variables"]
    assert [(each["offset"], each["shape"]) for each in listed["slices"]] == [
        ([0, 0], [2, 2]),
        ([0, 2], [2, 2]),
    ]
    assert {each["server"] for each in listed["slices"]} == set(servers)
    assert "slice [0:2,2:4]" in shell("ls", "--long")


def test_mistakes_get_one_line_and_change_nothing(shell, server):
    before = shell.contents()
    shell.save("ints.npy", np.zeros((2, 3), np.int32))
    shell.save("long.npy", np.zeros(7, np.float32))
    (shell.folder / "cut.npy").write_bytes((shell.folder / "w.npy").read_bytes()[:-3])
    (shell.folder / "wrong.key").write_text("ab" * 32)
    (shell.folder / "wrong.key").chmod(0o600)

    assert "'nope'" in shell.error("get", "nope")
    assert "int32" in shell.error("put", "w", "ints.npy")
    assert "[7]" in shell.error("put", "w", "long.npy")
    assert "cut.npy" in shell.error("put", "w", "cut.npy")
    assert "wrong.key" in shell.error("rm", "w", "--key-file", "wrong.key")
    assert "absent.key" in shell.error("stop", "--key-file", "absent.key")
    assert "in use" in shell.error("ps", "--data", "other", "--listen", server.address)
    assert "in use" in shell.error("ps", "--data", "store", "--listen", "127.0.0.1:0")
    assert "in use" in shell.error("rm", "w", "--data", "store")
    assert "in use" in shell.error("launch", "--data", "store", "--", "true")
    assert "no store" in shell.error("ls", "--data", "typo")
    assert "--timeout" in shell.error("ls", "--timeout", "soon")
    assert "--bogus" in shell.error("ls", "--bogus")
    assert "NAME FILE" in shell.error("put", "w")
    assert "not a command" in shell.error("list")
    assert shell.contents() == before


def test_a_missing_server_is_named(shell):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{held.getsockname()[1]}"
        line = shell.error("ls", "--cluster", address, "--timeout", 0.3)
    assert address in line
    assert "nothing is listening" in line


def test_ctrl_c_ends_a_wait_for_a_server(shell):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        waiting = shell.start("ls", "--cluster", f"127.0.0.1:{silent.getsockname()[1]}")
        with silent.accept()[0]:
            waiting.send_signal(signal.SIGINT)
            assert waiting.wait(30) == -signal.SIGINT


def test_the_first_run_makes_a_private_key_and_stop_ends_the_server(shell, server):
    assert (shell.folder / ".varhold" / "key").stat().st_mode & 0o777 == 0o600
    assert "openblas" not in (shell.folder / f"/proc/{server.process.pid}/maps").read_text()
    shell("stop")
    assert server.process.wait(30) == 0
    assert names_in(shell, "--data", "store") == ["w"]


def test_every_command_has_help_with_an_example(shell):
    commands = [line.split()[0] for line in shell("--help").split("\n\n")[1].splitlines()]
    assert "launch" in commands
    for command in commands:
        assert f"varhold {command} " in shell(command, "--help").split("Example:")[1]
