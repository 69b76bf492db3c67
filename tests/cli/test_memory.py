"""--memory: it reaches the servers, and what does not fit is refused."""

import json

import numpy as np

LAUNCH = ["launch", "--data", "store", "--ps", 2]


def limits(shell, *options):
    report = json.loads(shell(*LAUNCH, *options, "--", "varhold", "status", "--json"))
    return [server["variable_limit_bytes"] for server in report["servers"]]


def test_launch_gives_each_server_its_memory_or_a_share_of_the_default(shell):
    assert limits(shell, "--memory", "1.5G") == [1 << 30] * 2
    alone = shell.server("alone")
    [report] = shell.json("status", "--cluster", alone.address)["servers"]
    assert sum(limits(shell)) <= report["variable_limit_bytes"]


def test_a_variable_past_the_budget_is_refused(shell):
    shell.save("large.npy", np.zeros(80 << 20, np.uint8))
    done = shell.run(*LAUNCH, "--memory", "64M", "--", "varhold", "put", "w", "large.npy")
    assert done.returncode != 0
    assert "do not fit" in done.stderr


def test_a_size_that_makes_no_sense_is_named(shell):
    assert "'lots' is no size" in shell.error("ps", "--data", "store", "--memory", "lots")
    assert "at least 64M" in shell.error("ps", "--data", "store", "--memory", "3")
