"""`train` in each mode of consistency, with real servers and workers that are killed."""

import json
import random
import signal
import time

import numpy as np
import pytest
from test_training import _data, step_in, train  # noqa: F401

ENDLESS = 10**6


def start_ranks(shell, words, ranks=range(4)):
    started = []
    for rank in ranks:
        shell.environment.update(VARHOLD_RANK=str(rank), VARHOLD_WORKERS="4")
        started.append(shell.start(*words))
    del shell.environment["VARHOLD_RANK"], shell.environment["VARHOLD_WORKERS"]
    return started


def launch(shell, data, words):
    shape = ["--data", data, "--ps", 2, "--workers", 4]
    return shell("launch", *shape, "--", "varhold", *words)


def variables(shell, *store):
    shell("save", "variables.npz", *store)
    with np.load(shell.folder / "variables.npz") as saved:
        return {name: saved[name] for name in saved if "varhold" not in name}


def test_four_synchronous_workers_follow_one_at_four_times_the_batch(shell):
    output = launch(shell, "four", train(10, "--sync", "--json"))
    assert [json.loads(line)["steps"] for line in output.splitlines()] == [10] * 4
    shell(*train(10, "--batch", 32, "--data", "one"))
    four, one = variables(shell, "--data", "four"), variables(shell, "--data", "one")
    assert four.keys() == one.keys()
    assert four["global_step"] == 10
    for name, value in one.items():
        assert np.linalg.norm(four[name] - value) <= 1e-4 * np.linalg.norm(value), name


def test_kills_of_the_servers_and_a_stop_change_no_bit_of_a_synchronous_run(shell):
    servers = [shell.server("a"), shell.server("b")]
    cluster = ["--cluster", ",".join(server.address for server in servers)]
    workers = start_ranks(shell, train(ENDLESS, "--sync", *cluster))
    shell.wait_for(lambda: step_in(shell, *cluster) > 0)
    rng = random.Random(0)
    for kill in range(4):
        time.sleep(rng.uniform(0.03, 0.1))
        servers[kill % 2].kill_and_restart()
    for worker in workers:
        worker.send_signal(signal.SIGINT)
    assert [worker.wait(60) for worker in workers] == [-signal.SIGINT] * 4

    steps = step_in(shell, *cluster) + 10
    workers = start_ranks(shell, train(steps, "--sync", *cluster))
    assert [worker.wait(60) for worker in workers] == [0] * 4
    launch(shell, "calm", train(steps, "--sync"))
    shaken, calm = variables(shell, *cluster), variables(shell, "--data", "calm")
    assert calm["global_step"] == steps
    assert {k: v.tobytes() for k, v in shaken.items()} == {k: v.tobytes() for k, v in calm.items()}


def test_a_synchronous_run_goes_on_from_its_checkpoint_with_the_same_bits(shell):
    launch(shell, "first", train(8, "--sync", "--checkpoint", "run/m", "--checkpoint-steps", 5))
    for path in (shell.folder / "run").glob("m-8*"):
        path.unlink()
    launch(shell, "second", train(8, "--sync", "--checkpoint", "run/m"))
    assert shell.contents("--data", "second") == shell.contents("--data", "first")


@pytest.mark.parametrize("mode", [[], ["--staleness", 2], ["--sync"], ["--quorum", 3]])
def test_killing_a_worker_hangs_no_mode(shell, mode):
    cluster = ["--cluster", f"{shell.server('a').address},{shell.server('b').address}"]
    victim, *others = start_ranks(shell, train(ENDLESS, "--wait", 0.3, *mode, *cluster))
    shell.wait_for(lambda: step_in(shell, *cluster) > 12)
    victim.kill()
    victim.wait()
    reached = step_in(shell, *cluster)
    shell.wait_for(lambda: step_in(shell, *cluster) > reached + 20)
    assert [worker.poll() for worker in others] == [None] * 3


def test_the_others_train_on_the_share_of_a_worker_that_never_comes(shell):
    cluster = ["--cluster", shell.server().address]
    words = train(10, "--wait", 0.3, "--json", *cluster)
    others = start_ranks(shell, words, [0, 2, 3])
    assert [json.loads(worker.communicate(timeout=60)[0])["steps"] for worker in others] == [10] * 3
    assert step_in(shell, *cluster) == 40
    (late,) = start_ranks(shell, words, [1])
    assert "already at step 10" in late.communicate(timeout=60)[1]


def test_modes_that_cannot_be_get_one_line(shell):
    store = ["--data", "store"]
    assert "cannot go with" in shell.error(*train(5, "--sync", "--staleness", 1, *store))
    assert "quorum of 2" in shell.error(*train(5, "--quorum", 2, *store))
    assert not (shell.folder / "store").exists()
