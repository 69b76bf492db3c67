"""Examples a second if training were only its matrix products, with every core at its own.

_products.py WORKLOAD BATCH SECONDS, with OPENBLAS_NUM_THREADS=1.
"""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks._timing import timing

# For each layer: rows for each example, inputs, outputs, and whether its input needs a gradient.
LAYERS = {
    "mlp": [(1, 784, 512, False), (1, 512, 10, True)],
    "cnn": [(784, 9, 32, False), (196, 288, 64, True), (1, 3136, 128, True), (1, 128, 10, True)],
    "recsys": [(1, 429, 256, True), (1, 256, 128, True), (1, 128, 1, True)],
}


def rate(workload: str, batch: int, seconds: float) -> float:
    products = []
    for rows, inputs, outputs, passes_back in LAYERS[workload]:
        shapes = (rows * batch, inputs), (inputs, outputs), (rows * batch, outputs)
        x, w, y = (np.ones(shape, np.float32) for shape in shapes)
        products += [(x, w, y.copy()), (x.T, y, w.copy())] + [(y, w.T, x.copy())] * passes_back
    return batch / timing(lambda: [np.matmul(*each) for each in products], seconds)["median"]


if __name__ == "__main__":
    cores = len(os.sched_getaffinity(0))
    with ThreadPoolExecutor(cores) as pool:
        arguments = sys.argv[1], int(sys.argv[2]), float(sys.argv[3])
        rates = [pool.submit(rate, *arguments) for _ in range(cores)]
    print(json.dumps({"rate": sum(each.result() for each in rates)}))
