"""Training: examples a second, summed over the workers, with durability and authentication on."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from benchmarks._models import MODELS, VARIANTS, WORKLOADS
from benchmarks.frame import (
    BUILD,
    REFERENCE,
    ROOT,
    VARHOLD,
    Bench,
    Figures,
    Word,
    json_lines,
    output_of,
    print_table,
)

KERAS = ("-m", "benchmarks._keras_cases")
VARIANT = ("-m", "benchmarks._variant_cases", REFERENCE)
UNTIMED_STEPS = 10  # TensorFlow's warm-up. varhold is timed from its first step.


def exported(bench: Bench, workload: str) -> Path:
    folder = BUILD / "bench" / "workloads" / workload
    if not folder.is_dir():
        script = "source scripts/setup.sh; install_packages dataset-fashion-mnist"
        subprocess.run(["bash", "-ec", script], cwd=ROOT, check=True)
        with bench.folder() as draft:
            if workload in VARIANTS:
                output_of(bench.python, *VARIANT, "export", workload, draft / workload)
            elif (plain := workload.removeprefix("keras-")) == workload:
                output_of(bench.python, REFERENCE / "workloads.py", draft, workload)
            else:
                data = exported(bench, plain)
                output_of(bench.python, *KERAS, "export", plain, draft / workload, data)
            folder.parent.mkdir(exist_ok=True)
            (draft / workload).rename(folder)
    return folder


def train_words(workload: str, folder: Path, steps: int) -> list[Word]:
    """The command for one worker, without its store."""
    is_keras = workload.startswith("keras-")
    words: list[Word] = [VARHOLD, "train", folder / ("model" if is_keras else "model.meta")]
    words += [f"--feed={path.stem}={path}" for path in sorted(folder.glob("*.npy"))]
    words += ["--signature" if is_keras else "--target", "train", "--fetch", "loss"]
    return [*words, "--batch", MODELS[workload].batch, "--steps", steps, "--json"]


@dataclass
class Race:
    """varhold runs as many steps as TensorFlow just did, so that their losses compare."""

    bench: Bench
    workload: str
    folder: Path
    size: int  # Servers, and as many workers.
    steps: int = 0

    def tensorflow(self) -> Figures:
        size, seconds = self.size, self.bench.seconds
        batch = MODELS[self.workload].batch
        words: list[Word] = [REFERENCE / "tf_train.py", self.workload, "--seconds", seconds]
        words += ["--ps", size, "--workers", size]
        if self.workload.startswith("keras-"):
            words = [*KERAS, "train", REFERENCE, self.folder, batch, size, seconds]
        if self.workload in VARIANTS:
            words = [*VARIANT, "train", self.workload, size, seconds]
        (result,) = json_lines(self.bench.python, *words)
        rate = result["examples_per_second"]
        timed = rate * self.bench.seconds / (self.size * batch)
        self.steps = UNTIMED_STEPS + round(timed)
        return {"rate": rate, "loss": result["last_loss"]}

    def varhold(self) -> Figures:
        train = train_words(self.workload, self.folder, self.steps)
        with self.bench.folder() as data:
            shape: list[Word] = ["--ps", self.size, "--workers", self.size]
            workers = json_lines(VARHOLD, "launch", "--data", data, *shape, "--", *train)
        rate = sum(worker["examples_per_second"] for worker in workers)
        return {"rate": rate, "loss": workers[0]["loss"]}


def measure(bench: Bench, workload: str, size: int) -> list[str]:
    race = Race(bench, workload, exported(bench, workload), size)
    result = bench.medians({"TensorFlow": race.tensorflow, "varhold": race.varhold})
    ours, theirs = result["varhold"], result["TensorFlow"]
    rates = [f"{ours['rate']:,.0f}", f"{theirs['rate']:,.0f}"]
    losses = [f"{ours['loss']:.3f}", f"{theirs['loss']:.3f}"]
    return [*rates, f"{ours['rate'] / theirs['rate']:.2f}x", *losses]


def run(bench: Bench) -> None:
    rows = [
        [name, *measure(bench, workload, size)]
        for workload in WORKLOADS
        for size in (1, 2)
        if bench.wants(name := f"{workload} {size}+{size}")
    ]
    titles = ["Training, servers+workers", "varhold, examples/s", "TensorFlow", "Ratio"]
    print_table([*titles, "Last loss", "TensorFlow's"], rows)
