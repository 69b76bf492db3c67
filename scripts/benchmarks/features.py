"""Every feature at a usual size and at ten times that, from C, from Python and from the shell.

The "Bare" rows do plain work on as many bytes, to show how the machine's own times grow.
"""

import subprocess
from functools import partial

from benchmarks.frame import ROOT, VARHOLD, Bench, Figures, json_lines, print_table

JOBS = ("one variable", "many variables", "table", "text files", "model")
FIGURES = ("seconds", "client", "server")


def measure(bench: Bench, job: str, times: int) -> Figures:
    with bench.folder() as folder:
        script = bench.python, "-m", "benchmarks._feature_cases"
        lines = json_lines(*script, job, times, VARHOLD, folder)
    return {f"{line['label']}|{key}": line[key] for line in lines for key in FIGURES}


def cells(label: str, usual: Figures, tenfold: Figures) -> list[str]:
    seconds, client, server = ((usual[f"{label}|{k}"], tenfold[f"{label}|{k}"]) for k in FIGURES)
    times = [f"{each * 1e3:,.1f}" for each in seconds]
    memory = [f"{small:,.0f} to {large:,.0f}" for small, large in (client, server)]
    return [label, *times, f"{seconds[1] / seconds[0]:.1f}x", *memory]


def run(bench: Bench) -> None:
    script = "source scripts/setup.sh; install_packages time"
    subprocess.run(["bash", "-ec", script], cwd=ROOT, check=True)
    for job in filter(bench.wants, JOBS):
        sides = {str(times): partial(measure, bench, job, times) for times in (1, 10)}
        usual, tenfold = bench.medians(sides).values()
        labels = dict.fromkeys(name.split("|")[0] for name in usual)
        titles = [job.capitalize(), "ms", "At ten times", "Growth", "Client's peak MiB", "Server's"]
        print_table(titles, [cells(label, usual, tenfold) for label in labels])
