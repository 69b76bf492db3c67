"""Whole programs, under the launchers."""

import json
import math
import re
import subprocess
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

SCRIPT = Path(__file__).with_name("loader_script.py")


@pytest.fixture
def launch(programs, tmp_path):
    def run(store, workers, *arguments):
        shape = ["--data", tmp_path / store, "--ps", "2", "--workers", str(workers)]
        command = [programs / "varhold", "launch", *shape, "--", sys.executable, *arguments]
        return subprocess.check_output(command, text=True, timeout=300)

    return run


def test_two_synchronous_workers_of_torchrun_follow_one_with_both_batches(launch, tmp_path):
    launch("one", 1, SCRIPT, tmp_path, "2")
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    launch("two", 1, *torchrun, *rendezvous, SCRIPT, tmp_path, "1")
    alone, first, second = (
        torch.load(tmp_path / f"{n}.pt") for n in ("0-of-1", "0-of-2", "1-of-2")
    )
    assert alone["steps"] == 20
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    torch.testing.assert_close(first, alone, rtol=1e-4, atol=1e-4)


def test_the_click_example_learns_while_a_third_process_scores_it(launch, root):
    script = root / "examples" / "clicks" / "train.py"
    output = launch("store", 2, script, "--steps=150", "--publish-every=30", "--with-scorer")
    reports = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    assert sorted((r["rank"], r["examples"]) for r in reports) == [(0, 38400), (1, 38400)]
    final = re.search(r"version 6, 100% trained: held-out loss (\S+)", output)
    assert max(float(final[1]), *(r["held_out_loss"] for r in reports)) < 0.85 * math.log(2)
