"""Examples a second if training were only its matrix products, with every core at its own.

_products.py WORKLOAD SECONDS, with OPENBLAS_NUM_THREADS=1.
"""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks._models import MODELS, Model
from benchmarks._timing import timing


def rate(model: Model, seconds: float) -> float:
    products, batch = [], model.batch
    for layer, (rows, inputs, outputs) in enumerate(model.products()):
        passes_back = layer > 0 or model.embedding > 0
        shapes = (rows * batch, inputs), (inputs, outputs), (rows * batch, outputs)
        x, w, y = (np.ones(shape, np.float32) for shape in shapes)
        products += [(x, w, y.copy()), (x.T, y, w.copy())] + [(y, w.T, x.copy())] * passes_back
    return batch / timing(lambda: [np.matmul(*each) for each in products], seconds)["median"]


if __name__ == "__main__":
    cores = len(os.sched_getaffinity(0))
    with ThreadPoolExecutor(cores) as pool:
        arguments = MODELS[sys.argv[1]], float(sys.argv[2])
        rates = [pool.submit(rate, *arguments) for _ in range(cores)]
    print(json.dumps({"rate": sum(each.result() for each in rates)}))
