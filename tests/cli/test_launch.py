"""launch: the workers' environment, restarts, and leaving nothing behind."""

import json
import os
import signal

import numpy as np
import pytest

LAUNCH = ["launch", "--data", "store"]


def servers_of(shell):
    return [pid for pid, words in shell.processes().items() if words[1:2] == ["ps"]]


def test_each_worker_gets_the_cluster_its_rank_and_a_share_of_the_cores(shell):
    script = "echo $VARHOLD_RANK $VARHOLD_WORKERS $VARHOLD_THREADS $VARHOLD_CLUSTER; varhold ls"
    output = shell(*LAUNCH, "--ps", 2, "--workers", 3, "--", "sh", "-c", script)
    lines = sorted(line.split() for line in output.splitlines())
    threads = str(max(2 * len(os.sched_getaffinity(0)) // 3, 1))
    assert [line[:3] for line in lines] == [[rank, "3", threads] for rank in "012"]
    assert all(line[3] == lines[0][3] and line[3].count(",") == 1 for line in lines)
    assert shell.processes() == {}
    assert "2 shards" in shell.error(*LAUNCH, "--ps", 3, "--", "true")


def test_lines_pass_through_whole(shell):
    script = "for i in $(seq 3000); do printf $VARHOLD_RANK; done; echo; printf end"
    output = shell(*LAUNCH, "--workers", 2, "--", "sh", "-c", script)
    assert sorted(output.splitlines()) == ["0" * 3000, "1" * 3000, "end", "end"]


def test_a_failing_worker_ends_the_others_and_gives_its_status(shell):
    script = '[ "$VARHOLD_RANK" = 1 ] && exit 7; sleep 600'
    done = shell.run(*LAUNCH, "--workers", 2, "--", "sh", "-c", script)
    assert (done.returncode, done.stderr) == (7, "varhold launch: worker 1 exited with status 7\n")
    shell.wait_for(lambda: not shell.processes())
    assert "'nope'" in shell.error(*LAUNCH, "--workers", 2, "--", "varhold", "get", "nope")
    assert "no-such-program" in shell.error(*LAUNCH, "--", "no-such-program")


def test_a_killed_worker_is_restarted_a_bounded_number_of_times(shell):
    done = shell.run(*LAUNCH, "--restarts", 2, "--", "sh", "-c", "echo born; kill -9 $$")
    assert done.returncode == 1
    assert done.stdout == "born\n" * 3
    assert "--restarts" in done.stderr.splitlines()[-1]


def test_a_killed_server_comes_back_on_its_port_and_stop_ends_it_all(shell):
    launch = shell.start(*LAUNCH, "--ps", 2, "--workers", 0, "--json")
    (shell.folder / "cluster.json").write_text(launch.stdout.readline())
    cluster = ["--cluster", "cluster.json"]
    shell("put", "w", shell.save("w.npy", np.arange(4)), "--partitions", 2, *cluster)
    killed = servers_of(shell)
    assert len(killed) == 2
    for pid in killed:
        os.kill(pid, signal.SIGKILL)
    assert json.loads(shell("get", "w", "--json", *cluster))["values"] == [0, 1, 2, 3]
    shell("stop", *cluster)
    assert launch.wait(60) == 0
    assert launch.stderr.read().count("restarting") == 2
    assert shell.processes() == {}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_it(shell, number):
    script = "sleep 600 & echo ready; wait"
    launch = shell.start(*LAUNCH, "--ps", 2, "--workers", 2, "--", "sh", "-c", script)
    assert [launch.stdout.readline() for _ in range(2)] == ["ready\n"] * 2
    assert len(servers_of(shell)) == 2
    launch.send_signal(number)
    assert launch.wait(60) == -number
    shell.wait_for(lambda: not shell.processes())
