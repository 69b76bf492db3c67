"""`varhold join`, given the environments of schedulers. scripts/check-clusters runs real ones."""

import json
import socket

import numpy as np
import pytest

from conftest import ROOT

REPORT = ("sh", "-c", 'varhold ls && echo "$VARHOLD_RANK/$VARHOLD_WORKERS $VARHOLD_JOB"')


def slurm(task, tasks):
    numbers = {"PROCID": task, "STEP_NUM_TASKS": tasks, "STEP_NUM_NODES": 1, "JOB_ID": 12}
    return {f"SLURM_{name}": str(number) for name, number in numbers.items()}


def open_mpi(task, tasks):
    numbers = {"RANK": task, "SIZE": tasks, "LOCAL_SIZE": tasks}
    own = {f"OMPI_COMM_WORLD_{name}": str(number) for name, number in numbers.items()}
    return {**slurm(0, 1), **own, "PMIX_NAMESPACE": "prterun-a/b@1"}


def start(shell, variables, *words):
    usual, shell.environment = shell.environment, {**shell.environment, **variables}
    process = shell.start("join", "--data", "store", *words)
    shell.environment = usual
    return process


def finish(process):
    output, errors = process.communicate(timeout=120)
    return process.returncode, output, errors


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return f"127.0.0.1:{taken.getsockname()[1]}"


@pytest.mark.parametrize("scheduler", [slurm, open_mpi])
def test_one_command_line_gives_each_task_its_role_and_the_job_ends_with_its_workers(
    shell, scheduler
):
    tasks = [start(shell, scheduler(i, 4), "--ps", 2, "--", *REPORT) for i in (3, 2, 1, 0)]
    results = [finish(task) for task in tasks]
    assert [status for status, _, _ in results] == [0] * 4, results
    (second, job), (first, same_job) = (output.split() for _, output, _ in results[:2])
    assert (first, second, job) == ("0/2", "1/2", same_job)
    assert "server 1 starts a new shard in 'store/shard-1'" in results[2][2]
    assert not list((shell.folder / ".varhold/jobs").iterdir())
    shell("launch", "--data", "store", "--ps", 2, "--", "varhold", "ls")


def test_servers_end_after_a_worker_that_failed(shell):
    server, worker = (
        start(shell, slurm(i, 2), "--ps", 1, "--", "sh", "-c", "exit 7") for i in (0, 1)
    )
    assert (finish(worker)[0], finish(server)[0]) == (7, 0)


def test_workers_end_after_a_server_that_cannot_start(shell):
    shell("put", "w", shell.save("w.npy", [1.0]), "--data", "store")
    results = [finish(t) for t in [start(shell, slurm(i, 3), "--ps", 2, "true") for i in range(3)]]
    assert "has 1 shard, not 2" in results[0][2]
    assert results[2][0] == 1 and "server 0 has ended" in results[2][2]


def test_a_folder_that_is_not_shared_is_named(shell):
    shell.environment.update(slurm(1, 2))
    command = ("join", "--ps", 1, "--timeout", 0.1, "--meet", "mine", "true")
    assert "task 0 did not show up in 'mine/slurm-12.0-0'" in shell.error(*command)
    assert "left from another job" in shell.error(*command)


def test_without_ps_every_task_works_for_the_named_servers(shell):
    address = shell.server().address
    worker = start(shell, slurm(2, 3), "--cluster", address, "--", *REPORT)
    assert finish(worker)[:2] == (0, "2/3 slurm-12.0\n")
    variables = {"JOB_COMPLETION_INDEX": "1", "VARHOLD_CLUSTER": address, "VARHOLD_JOB": "uid"}
    pod = start(shell, variables, "--workers", 2, "--", *REPORT)
    assert finish(pod)[:2] == (0, "1/2 uid\n")


def test_tf_config_gives_roles_and_its_servers_outlive_the_workers(shell):
    cluster = {"ps": [free_address()], "chief": ["c:1"], "worker": ["w:1"]}

    def task(kind):
        config = json.dumps({"cluster": cluster, "task": {"type": kind, "index": 0}})
        return start(shell, {"TF_CONFIG": config}, "--", *REPORT)

    worker, chief, server = task("worker"), task("chief"), task("ps")
    assert (finish(chief)[:2], finish(worker)[:2]) == ((0, "0/2 \n"), (0, "1/2 \n"))
    shell("stop", "--cluster", cluster["ps"][0])
    assert finish(server)[:2] == (0, f"listening on {cluster['ps'][0]}\n")


@pytest.mark.parametrize(
    ("variables", "words", "cause"),
    [
        ({}, (), "give --ps N under srun"),
        ({"SLURM_PROCID": "0", "SLURM_NTASKS": "4"}, ("--ps", 1), "use `varhold launch`"),
        (slurm(0, 2), ("--ps", 2), "none of the job's 2 tasks"),
        (slurm(0, 4), ("--ps", 1, "--workers", 2), "do not add up"),
        (slurm(2, 2), ("--ps", 1), "no task 2 among 2"),
        (slurm("x", 2), ("--ps", 1), "SLURM_PROCID is 'x'"),
        ({"JOB_COMPLETION_INDEX": "0"}, ("--cluster", "127.0.0.1:1"), "--workers"),
        ({}, ("--cluster", "127.0.0.1:1"), "nothing gives this process a role"),
    ],
)
def test_mistakes_are_named(shell, variables, words, cause):
    shell.environment.update(variables)
    assert cause in shell.error("join", *words, "true")


def test_a_live_client_follows_its_cluster_file_to_a_server_that_moved(shell):
    def write_cluster(*servers):
        (shell.folder / "cluster.json").write_text(json.dumps({"ps": [s.address for s in servers]}))

    random = np.random.default_rng(0)
    shell.save("x.npy", random.integers(256, size=(64, 28, 28), dtype="uint8"))
    shell.save("y.npy", random.integers(10, size=64, dtype="uint8"))
    train = ["train", ROOT / "examples/fashion/model.meta", "--feed=images=x.npy"]
    train += ["--feed=labels=y.npy", "--batch=2", "--target=train", "--steps=1000000"]
    first, second = shell.server("first"), shell.server("second")
    write_cluster(first, second)
    trainer = shell.start(*train, "--cluster", "cluster.json")

    def steps():
        done = shell.run("get", "global_step", "--json", "--cluster", "cluster.json")
        return json.loads(done.stdout)["values"] if done.returncode == 0 else 0

    shell.wait_for(steps)
    address = free_address()
    first.process.kill()
    first.process.wait()
    write_cluster(second, shell.server("first", address))
    shell.wait_for(lambda: "a server has moved" in trainer.stderr.readline() or trainer.poll())
    before = steps()
    shell.wait_for(lambda: steps() > before + 20 or trainer.poll())
    assert trainer.poll() is None, trainer.stderr.read()
