"""What every section shares: options, set-up, servers, interleaved repeats and tables."""

import argparse
import importlib
import json
import os
import pkgutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
VARHOLD = BUILD / "bin" / "varhold"
REFERENCE = ROOT.parent / "shared" / "reference"

Figures = Mapping[str, float]
Word = str | int | float | Path


@dataclass(frozen=True)
class Bench:
    """One run's settings. `python` has TensorFlow, and imports varhold from the build."""

    python: Path
    repeats: int
    seconds: float
    rows: Sequence[str]
    scratch: Path

    def wants(self, row: str) -> bool:
        return not self.rows or any(fnmatch(row, f"*{pattern}*") for pattern in self.rows)

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """An empty folder on the build's disk, since /tmp may be memory."""
        with tempfile.TemporaryDirectory(dir=self.scratch) as name:
            yield Path(name)

    @contextmanager
    def servers(self, count: int = 1) -> Iterator[str]:
        """Fresh servers on loopback, as a cluster's list."""
        with self.folder() as data:
            words: list[Word] = [VARHOLD, "launch", "--data", data, "--ps", count, "--workers", 0]
            with subprocess.Popen([*map(str, words), "--json"], stdout=subprocess.PIPE) as launch:
                try:
                    assert launch.stdout
                    yield ",".join(json.loads(launch.stdout.readline())["cluster"]["ps"])
                finally:
                    launch.terminate()

    def medians(self, sides: Mapping[str, Callable[[], Figures]]) -> dict[str, dict[str, float]]:
        """Runs the sides in turn, so that a slow spell hits them all, and gives medians."""
        rounds = [{name: side() for name, side in sides.items()} for _ in range(self.repeats)]
        return {
            name: {key: statistics.median(each[name][key] for each in rounds) for key in figures}
            for name, figures in rounds[0].items()
        }


def output_of(*words: Word) -> str:
    """Runs a command. What it says on standard error shows only if it fails."""
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, words))} failed:\n{done.stderr}")
    return done.stdout


def json_lines(*words: Word) -> list[Any]:
    return [json.loads(line) for line in output_of(*words).splitlines() if line.startswith("{")]


def print_table(titles: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Prints Markdown that also reads well as it is."""
    widths = [max(map(len, column)) for column in zip(titles, *rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    print()
    for first, *rest in [titles, rule, *rows] if rows else []:
        cells = (cell.rjust(width) for cell, width in zip(rest, widths[1:], strict=True))
        print("|", " | ".join([first.ljust(widths[0]), *cells]), "|", flush=True)


def parse_arguments(sections: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description="Times varhold beside TensorFlow's parameter server, and prints the ratios.",
        epilog="example: scripts/bench training --row mlp --repeats 5",
    )
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help=f"of {', '.join(sections)} (default: all)")
    add("--row", action="append", default=[], help="only rows whose names hold this pattern")
    add("--repeats", type=int, default=3, help="runs of each side (default: 3)")
    add("--seconds", type=float, default=5, help="the length of a timed run (default: 5)")
    add("--python", type=Path, help="a Python that has TensorFlow (default: install one in build/)")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(sections):
        parser.error(f"there is no section {', '.join(sorted(unknown))}")
    if arguments.repeats < 1 or not arguments.seconds > 0:
        parser.error("--repeats and --seconds must be above 0")
    return arguments


def install(what: str, folder: str, requirements: str) -> Path:
    """Gives a Python in build/bench/FOLDER that has what REQUIREMENTS.txt, here, lists."""
    print(f"Setting up {what} in build/bench/{folder}", file=sys.stderr)
    script = f"make_venv build/bench/{folder} scripts/benchmarks/{requirements}.txt"
    subprocess.run(["bash", "-ec", f"source scripts/setup.sh; {script}"], cwd=ROOT, check=True)
    return BUILD / "bench" / folder / "bin" / "python"


def set_environment(scratch: Path) -> None:
    # Both sides get the kernels that their libraries pick for this processor.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "VARHOLD_CLUSTER", "TF_CONFIG"):
        os.environ.pop(name, None)
    os.environ["VARHOLD_KEY_FILE"] = str(scratch / "key")
    os.environ["PYTHONPATH"] = os.pathsep.join(map(str, (BUILD / "python", ROOT / "scripts")))


def blas_kernel() -> str:
    """Asks a new process, since OpenBLAS starts threads when it is loaded."""
    program = (
        "import ctypes, sys; kernel = ctypes.CDLL(sys.argv[1]).vh_blas_kernel;"
        "kernel.restype = ctypes.c_char_p; print(kernel().decode())"
    )
    return output_of(sys.executable, "-c", program, BUILD / "lib" / "libvarhold-graph.so").strip()


def main() -> None:
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    sections = [each.name for each in modules if each.name != "frame" and each.name[0] != "_"]
    arguments = parse_arguments(sections)
    if not REFERENCE.is_dir():
        sys.exit(f"the TensorFlow baselines are not in {REFERENCE}")
    output_of(ROOT / "scripts" / "build", "-DVARHOLD_PYTHON=ON")
    python = (arguments.python or install("TensorFlow", "venv", "requirements")).absolute()
    (BUILD / "bench").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=BUILD / "bench") as scratch:
        set_environment(Path(scratch))
        bench = Bench(python, arguments.repeats, arguments.seconds, arguments.row, Path(scratch))
        cores = len(os.sched_getaffinity(0))
        print(f"{cores} cores, OpenBLAS kernel {blas_kernel()}, medians of {bench.repeats} runs")
        for name in arguments.sections or sections:
            importlib.import_module(f"benchmarks.{name}").run(bench)
