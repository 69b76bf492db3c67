"""The table of targets: each row beside its peers and the machine's limit, with a verdict.

A row holds if the slower of C and Python meets its target. It is near the limit if it takes at most
1.2 times as long as the bare machine does for the same bytes or products.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from benchmarks import _chart, _sides, training
from benchmarks._models import GOALS
from benchmarks._work import MIB, TARGET_WORK, WORK, Work
from benchmarks.frame import ROOT, Bench, Figures, json_lines, print_table


class Training(NamedTuple):
    workload: str
    size: int  # Servers, and as many workers.
    ratio: float


TRAINING = {
    f"train {workload} {size}+{size}": Training(workload, size, ratio)
    for workload, ratio in GOALS.items()
    for size in ((1,) if workload.startswith("keras-") else (1, 2))
}
START = "start an empty server"
PEERS = ("C", "Python", "TensorFlow", "PyTorch RPC", "Redis", "TCP", "ZeroMQ", "LMDB")
NEAR = 1.2
FAIR_SHARE = 0.5  # Of the mean client's turns. One with fewer is starved.
CHART = ROOT / "docs" / "speed.svg"


@dataclass
class Row:
    """Times are seconds for each call or example."""

    label: str
    goals: dict[str, float | None]  # The longest that each allows; None if its peer did not run.
    ours: list[float]
    theirs: float
    limit: tuple[str, float] | None
    show: Callable[[float], str]
    is_fair: bool = True

    def eased(self, share: float) -> "Row":
        """The same row, if `share` of each goal's speed is enough."""
        goals = {
            f"{share:.0%} of {name}": goal and goal / share for name, goal in self.goals.items()
        }
        return self if share == 1 else replace(self, goals=goals)

    def verdict(self) -> str:
        slower = max(self.ours)
        if not self.is_fair:
            return "short"
        if all(slower <= goal for goal in self.goals.values() if goal):
            return "holds" if all(self.goals.values()) else "no baseline"
        return "near the limit" if self.limit and slower <= NEAR * self.limit[1] else "short"

    def cells(self) -> list[str]:
        ours = [*map(self.show, self.ours), ""][:2]
        needed = self.show(min(goal for goal in self.goals.values() if goal))
        lead = f"{self.theirs / max(self.ours):.2f}x"
        limit = f"{self.show(self.limit[1])} {self.limit[0]}" if self.limit else ""
        beside = [self.show(self.theirs), lead, limit, self.verdict()]
        return [self.label, " and ".join(self.goals), needed, *ours, *beside]


def microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:,.{int(seconds < 1e-4)}f}"


def duration(seconds: float) -> str:
    return f"{microseconds(seconds)} µs"


def rate(seconds: float) -> str:
    return f"{1 / seconds:,.0f}/s"


def goals_of(work: Work, times: Figures) -> dict[str, float | None]:
    goals: dict[str, float | None] = {}
    if work.ratio:
        goals[f"{work.ratio:g}x"] = times["TensorFlow"] / work.ratio
    if work.kind == "stream":
        goals["90% of TCP"] = times["TCP"] / 0.9
    if work.kind == "waiting":
        goals["1.3 (LMDB + TCP)"] = 1.3 * (times["LMDB"] + times["TCP"])
    if work.kind == "waiting" and work.size >= MIB:
        goals["2x Redis"] = times["Redis"] / 2 if "Redis" in times else None
    return goals


def limit_of(times: Figures) -> tuple[str, float] | None:
    if "LMDB" in times:
        return "LMDB + ZeroMQ", times["LMDB"] + times["ZeroMQ"]
    bounds = [(name, times[name]) for name in ("ZeroMQ", "Disk") if name in times]
    return max(bounds, key=lambda bound: bound[1], default=None)


def store_row(label: str, found: dict[str, dict[str, float]]) -> Row:
    work, times = WORK[label], {side: figures["median"] for side, figures in found.items()}
    is_fair = all(found[side].get("share", 1) >= FAIR_SHARE for side in ("C", "Python"))
    ours, show = [times["C"], times["Python"]], rate if work.kind == "crowd" else duration
    goals = goals_of(work, times)
    return Row(label, goals, ours, times["TensorFlow"], limit_of(times), show, is_fair)


def measure_store(bench: Bench, labels: Sequence[str]) -> dict[str, dict[str, dict[str, float]]]:
    def flat(side: Callable[[Bench, Sequence[str]], _sides.Found]) -> Figures:
        return {
            f"{label}|{column}|{key}": value
            for label, columns in side(bench, labels).items()
            for column, figures in columns.items()
            for key, value in figures.items()
        }

    sides = (_sides.varhold, _sides.tensorflow, _sides.pytorch, _sides.redis, _sides.bare)
    found: dict[str, dict[str, dict[str, float]]] = {label: defaultdict(dict) for label in labels}
    runs = {side.__name__: partial(flat, side) for side in sides if labels}
    for figures in bench.medians(runs).values():
        for name, value in figures.items():
            label, column, key = name.split("|")
            found[label][column][key] = value
    return found


def products(bench: Bench, workload: str) -> Figures:
    script = "env", "OPENBLAS_NUM_THREADS=1", bench.python, "-m", "benchmarks._products"
    return dict(json_lines(*script, workload, _sides.budget(bench))[0])


def training_row(bench: Bench, label: str, setting: Training) -> tuple[Row, list[str]]:
    """With the row's last losses."""
    workload, size, ratio = setting
    race = training.Race(bench, workload, training.exported(bench, workload), size)
    sides = {"theirs": race.tensorflow, "ours": race.varhold}
    found = bench.medians({**sides, "limit": partial(products, bench, workload)})
    theirs, ours, limit = (1 / figures["rate"] for figures in found.values())
    row = Row(label, {f"{ratio}x": theirs / ratio}, [ours], theirs, ("products", limit), rate)
    return row, [label, *(f"{found[side]['loss']:.3f}" for side in ("ours", "theirs"))]


def start_cells(bench: Bench) -> list[str]:
    found = bench.medians({START: partial(_sides.start, bench)})[START]
    holds = found["seconds"] <= 0.05 and found["MiB"] <= 20 and found["idle"] < 1e-4
    ours = f"{found['seconds'] * 1e3:.0f} ms, {found['MiB']:.0f} MiB, {found['idle']:.2%}"
    return [START, "50 ms, 20 MiB, no CPU", ours, "holds" if holds else "short"]


def print_peers(found: dict[str, dict[str, dict[str, float]]]) -> None:
    def cell(figures: Figures | None) -> str:
        return " / ".join(microseconds(figures[k]) for k in ("median", "p99")) if figures else ""

    calls = [label for label in found if WORK[label].kind != "crowd"]
    rows = [[label, *(cell(found[label].get(peer)) for peer in PEERS)] for label in calls]
    print_table(["µs, median / 99th percentile", *PEERS], rows)
    crowds = [
        [side, rate(each["median"]), f"{each['share']:.0%}", duration(each["p99"])]
        for label in found.keys() - calls
        for side, each in found[label].items()
    ]
    titles = ["Many clients", "Turns", "Slowest client, of the mean", "Worst 99th percentile"]
    print_table(titles, crowds)


def report(
    bench: Bench, trainings: Mapping[str, Training], work: Iterable[str], share: float = 1
) -> list[Row]:
    """Measures and prints those of the rows that are wanted."""
    trained = [training_row(bench, *each) for each in trainings.items() if bench.wants(each[0])]
    found = measure_store(bench, list(filter(bench.wants, work)))
    rows = [row for row, _ in trained] + [store_row(*each) for each in found.items()]
    titles = ["Work", "Target", "Needs", "C", "Python", "TensorFlow", "Lead", "Limit", "Verdict"]
    print_table(titles, [row.eased(share).cells() for row in rows])
    print_peers(found)
    print_table(["Last loss", "varhold", "TensorFlow"], [losses for _, losses in trained])
    return rows


def run(bench: Bench) -> None:
    rows = report(bench, TRAINING, TARGET_WORK)
    if bench.wants(START):
        print_table(["Work", "Target", "Measured", "Verdict"], [start_cells(bench)])
    if not bench.rows:
        cores = len(os.sched_getaffinity(0))
        title = f"Speed over TensorFlow's parameter server, on {cores} cores. Only varhold syncs."
        _chart.draw({row.label: row.theirs / max(row.ours) for row in rows}, title, CHART)
        print(f"\nThe chart is in {CHART.relative_to(ROOT)}.")
