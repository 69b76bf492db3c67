"""A very large variable, and very many small ones. There is no baseline."""

from pathlib import Path

from benchmarks.frame import VARHOLD, Bench, json_lines, print_table


def run(bench: Bench) -> None:
    program = Path(__file__).with_name("_scale_cases.py")
    rows = []
    for case in filter(bench.wants, ["large", "many"]):
        with bench.folder() as data:
            rows += json_lines(bench.python, program, case, VARHOLD, data)
    print_table(["Scale", "Result"], [[row["name"], row["result"]] for row in rows])
