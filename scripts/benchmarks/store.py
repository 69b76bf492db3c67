"""The store's operations from C and from Python, beside TensorFlow's server."""

from pathlib import Path

from benchmarks.frame import BUILD, REFERENCE, Bench, Figures, json_lines, print_table

QUICK = 100  # µs. In slower calls, noise hides what Python adds.


def run(bench: Bench) -> None:
    baseline_of: dict[str, str] = {}

    def varhold() -> Figures:
        script, program = Path(__file__).with_name("_store_cases.py"), BUILD / "bin" / "bench-store"
        with bench.servers() as cluster:
            # There are many figures, and each is already the median of many calls.
            found = json_lines(
                bench.python, script, cluster, program, bench.seconds / 20, *bench.rows
            )
        baseline_of.update({case["label"]: case["baseline"] for case in found})
        return {f"{side} {case['label']}": case[side] for case in found for side in ("C", "Python")}

    def tensorflow() -> Figures:
        if not any(baseline_of.values()):
            return {}
        sizes = sorted({name.split()[1] for name in baseline_of.values() if " " in name})
        return dict(json_lines(bench.python, REFERENCE / "tf_store.py", "--bytes", *sizes)[-1])

    seconds = bench.medians({"varhold": varhold, "TensorFlow": tensorflow})
    rows = []
    for label, baseline in baseline_of.items():
        c, python = (seconds["varhold"][f"{side} {label}"] * 1e6 for side in ("C", "Python"))
        theirs = seconds["TensorFlow"].get(baseline, 0) * 1e6
        beside = [f"{theirs:.0f}", f"{theirs / c:.1f}x", f"{theirs / python:.1f}x"]
        ours = [f"{c:.1f}", f"{python:.1f}", f"{python - c:+.1f}" if c < QUICK else ""]
        rows.append([label, *ours, *(beside if theirs else ["", "", ""])])
    titles = ["Median µs", "C", "Python", "Python adds", "TensorFlow", "C's lead", "Python's lead"]
    print_table(titles, rows)
    if rows:
        print(
            "\nvarhold's writes are timed until they are on disk; TensorFlow's only reach memory."
        )
