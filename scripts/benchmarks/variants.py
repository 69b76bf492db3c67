"""Other sizes, widths, depths, batches and optimizers, against 80% of their neighbours' targets."""

from benchmarks import targets
from benchmarks._models import GOALS, VARIANTS
from benchmarks._work import OTHER_WORK
from benchmarks.frame import Bench

SHARE = 0.8


def run(bench: Bench) -> None:
    trainings = {
        f"train {name}": targets.Training(name, 1, GOALS[model.family])
        for name, model in VARIANTS.items()
    }
    targets.report(bench, trainings, OTHER_WORK, SHARE)
