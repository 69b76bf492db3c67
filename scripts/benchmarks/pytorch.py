"""The click example beside the same model on torch.distributed.rpc: 2 servers and 2 workers.

VARHOLD_BENCH_TORCH names a Python that has PyTorch; without it, one is installed in build/.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.frame import ROOT, VARHOLD, Bench, Figures, install, json_lines, print_table

EXAMPLE = ROOT / "examples" / "clicks"
BATCH = 256
STEPS_PER_SECOND = 160  # Every side runs the same steps, so that their losses compare.
STYLES = {"modules": "RPC, RemoteModule and DistributedOptimizer", "tuned": "RPC, tuned by hand"}


def figures(workers: list[Any]) -> Figures:
    """From the first start to the last end. The last worker has the final model's loss."""
    last = max(workers, key=lambda worker: worker["ended"])
    seconds = last["ended"] - min(worker["started"] for worker in workers)
    return {"rate": sum(w["examples"] for w in workers) / seconds, "loss": last["held_out_loss"]}


def on_varhold(bench: Bench, python: Path, steps: int) -> Figures:
    with bench.folder() as data:
        return figures(
            json_lines(
                *(VARHOLD, "launch", "--data", data, "--ps", 2, "--workers", 2, "--"),
                *(python, EXAMPLE / "train.py", "--steps", steps, "--batch", BATCH),
            )
        )


def on_rpc(bench: Bench, python: Path, steps: int, style: str) -> Figures:
    path = os.pathsep.join([os.environ["PYTHONPATH"], str(EXAMPLE)])
    loopback = {"GLOO_SOCKET_IFNAME": "lo", "TP_SOCKET_IFNAME": "lo"}
    # RPC's own threads do not heed torch.set_num_threads().
    environment = {**os.environ, **loopback, "PYTHONPATH": path, "OMP_NUM_THREADS": "1"}
    with bench.folder() as folder, ExitStack() as stack:
        log = stack.enter_context((folder / "log").open("a"))
        script = Path(__file__).with_name("_rpc_servers.py")
        processes = []
        for rank in range(4):
            words = [python, "-P", script, style, folder / "rendezvous", rank, steps, BATCH]
            process = subprocess.Popen([*map(str, words)], stdout=log, stderr=log, env=environment)
            stack.callback(process.wait)
            stack.callback(process.kill)
            processes.append(process)
        # If one fails, the others would wait for it.
        while None in (statuses := [each.poll() for each in processes]) and not any(statuses):
            time.sleep(0.2)
        output = (folder / "log").read_text()
    if any(statuses):
        sys.exit(f"the RPC baseline failed:\n{output}")
    return figures([json.loads(line) for line in output.splitlines() if line.startswith("{")])


def torch_python() -> Path:
    given = os.environ.get("VARHOLD_BENCH_TORCH")
    return Path(given).absolute() if given else install("PyTorch", "torch", "torch-requirements")


def run(bench: Bench) -> None:
    styles = {style: title for style, title in STYLES.items() if bench.wants(title)}
    if not styles:
        return
    python = torch_python()
    steps = max(1, round(bench.seconds * STEPS_PER_SECOND))
    sides = {title: partial(on_rpc, bench, python, steps, style) for style, title in styles.items()}
    results = bench.medians({"varhold": partial(on_varhold, bench, python, steps), **sides})
    ours = results["varhold"]["rate"]
    rows = [
        [name, f"{side['rate']:,.0f}", f"{ours / side['rate']:.2f}x", f"{side['loss']:.4f}"]
        for name, side in results.items()
    ]
    title = f"Click model, 2+2, {steps} steps each"
    print_table([title, "Examples/s", "varhold's rate over it", "Held-out loss"], rows)
