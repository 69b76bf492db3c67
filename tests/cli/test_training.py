"""The example's graph, on made-up data, through kills and mistakes."""

import json
import os
import pty
import random
import signal
import time
from pathlib import Path

import numpy as np
import pytest

MODEL = Path(__file__).resolve().parents[2] / "examples" / "fashion" / "model.meta"
FEEDS = ["--feed", "images=images.npy", "--feed", "labels=labels.npy"]


def train(steps, *more, model=MODEL, feeds=FEEDS):
    return ["train", model, *feeds, "--batch", 8, "--steps", steps, "--target", "train", *more]


@pytest.fixture(autouse=True)
def _data(shell):
    """Noise, with one bright row that gives the label away."""
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 10, 200, np.uint8)
    images = rng.integers(0, 40, (200, 28, 28), np.uint8)
    images[np.arange(200), labels] = 255
    shell.save("images.npy", images)
    shell.save("labels.npy", labels)


def step_in(shell, *store):
    done = shell.run("get", "global_step", *store)
    return int(done.stdout) if done.returncode == 0 else -1


def test_two_workers_on_two_servers_learn(shell):
    launch = ["launch", "--data", "store", "--ps", 2, "--workers", 2, "--", "varhold"]
    output = shell(*launch, *train(30, "--fetch", "loss", "--json"))
    assert [json.loads(line)["steps"] for line in output.splitlines()] == [30, 30]
    assert step_in(shell, "--data", "store") == 60
    result = shell.json("eval", MODEL, *FEEDS, "--fetch", "accuracy", "--data", "store")
    assert result["accuracy"] > 0.9


def test_bfloat16_transfer_learns_as_well_with_other_bits(shell):
    for store, options in (("exact", []), ("rounded", ["--bfloat16"])):
        shell(*train(60, *options, "--data", store))
    result = shell.json("eval", MODEL, *FEEDS, "--fetch", "accuracy", "--data", "rounded")
    assert result["accuracy"] > 0.9
    assert shell.contents("--data", "exact") != shell.contents("--data", "rounded")


def test_ten_kills_of_the_server_change_no_bit(shell):
    server = shell.server()
    cluster = ["--cluster", server.address]
    rng = random.Random(0)
    # The run has no end of its own, so that every kill falls inside it on any machine.
    worker = shell.start(*train(10**6), *cluster)
    shell.wait_for(lambda: step_in(shell, *cluster) > 0)
    for _ in range(10):
        time.sleep(rng.uniform(0.03, 0.15))
        server.kill_and_restart()
    reached = step_in(shell, *cluster)
    shell.wait_for(lambda: step_in(shell, *cluster) > reached)
    worker.send_signal(signal.SIGINT)
    assert worker.wait(60) == -signal.SIGINT

    shell(*train(step_in(shell, *cluster)), "--data", "calm")
    assert shell.contents(*cluster) == shell.contents("--data", "calm")


def test_the_same_command_resumes_a_killed_worker(shell):
    cluster = ["--cluster", shell.server().address]
    worker = shell.start(*train(10**6), *cluster)
    shell.wait_for(lambda: step_in(shell, *cluster) > 0)
    worker.kill()
    worker.wait()
    steps = step_in(shell, *cluster) + 20

    resumed = shell.run(*train(steps), *cluster)
    assert resumed.returncode == 0
    assert "resum" in resumed.stderr
    shell(*train(steps), "--data", "calm")
    assert shell.contents(*cluster) == shell.contents("--data", "calm")


def test_a_terminal_gets_a_bar_and_ctrl_c_leaves_nothing_behind(shell):
    ours, theirs = pty.openpty()
    shell.environment["TERM"] = "xterm"
    worker = shell.start(*train(10**6, "--fetch", "loss", "--data", "store"), stderr=theirs)
    os.close(theirs)
    shown = b""
    while shown.count(b"\r[") < 4:
        shown += os.read(ours, 4096)
    worker.send_signal(signal.SIGINT)
    assert worker.wait(60) == -signal.SIGINT
    os.close(ours)
    assert b" left" in shown
    assert b"loss" in shown
    assert shell.processes() == {}
    assert step_in(shell, "--data", "store") > 0


def test_mistakes_get_one_line_and_change_nothing(shell):
    shell.environment["VARHOLD_CLUSTER"] = shell.server().address
    shell("put", "other", "labels.npy")
    before = shell.contents()
    folder, graph = shell.folder, MODEL.read_bytes()
    (folder / "cut.meta").write_bytes(graph[: len(graph) // 2])
    (folder / "odd.meta").write_bytes(graph.replace(b"Relu", b"Rulu").replace(b"Mean", b"Moan"))
    (folder / "cut.npy").write_bytes((folder / "images.npy").read_bytes()[:-100])
    shell.save("floats.npy", np.full((200, 28, 28), 0.5))
    shell.save("flat.npy", np.zeros((200, 27), np.uint8))

    def with_images(name):
        return shell.error(*train(5, feeds=["--feed", f"images={name}", *FEEDS[2:]]))

    assert "labels" in shell.error(*train(5, feeds=FEEDS[:2]))
    assert "float64" in with_images("floats.npy")
    assert "27" in with_images("flat.npy")
    assert "cut.npy" in with_images("cut.npy")
    assert "cut.meta" in shell.error(*train(5, model="cut.meta"))
    assert "nope" in shell.error(*train(5, "--fetch", "nope"))
    unsupported = shell.error(*train(5, "--fetch", "loss", model="odd.meta"))
    assert all(op in unsupported for op in ("Rulu,", "RuluGrad", "Moan"))
    assert shell.contents() == before
