"""The variants of _models.py as the reference's workloads, made of its layers and its data.

_variant_cases.py REFERENCE export VARIANT FOLDER
_variant_cases.py REFERENCE train VARIANT SIZE SECONDS
"""

import importlib
import json
import sys
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks._models import FIELDS, NUMBERS, VARIANTS, Model

sys.path.insert(0, sys.argv[1])
reference = importlib.import_module("workloads")
tf = reference.tf
SETTINGS = {"Adam": (1e-3,), "RMSProp": (1e-3,), "Momentum": (0.02, 0.9)}


def hidden_layers(model: Model, x: Any) -> Any:
    for number, width in enumerate(model.hidden):
        x = reference.dense(x, width, f"hidden{number}")
    return x


def image_features(model: Model, x: Any) -> Any:
    x = x[..., None] if model.channels else x
    for number, channels in enumerate(model.channels):
        shape = [model.kernel, model.kernel, x.shape[-1], channels]
        kernel = tf.get_variable(f"conv{number}", shape, use_resource=True)
        x = tf.nn.max_pool2d(tf.nn.relu(tf.nn.conv2d(x, kernel, 1, "SAME")), 2, 2, "VALID")
    return hidden_layers(model, tf.reshape(x, [-1, x.shape[1:].num_elements()]))


def click_losses(model: Model) -> Any:
    table = tf.get_variable(
        "embedding",
        [reference.ROWS, model.embedding],
        initializer=tf.random_normal_initializer(stddev=0.01),
        partitioner=tf.fixed_size_partitioner(2),
        use_resource=True,
    )
    ids = tf.placeholder(tf.int64, [None, FIELDS], "ids")
    rows = tf.nn.embedding_lookup(table, ids, partition_strategy="div")
    numbers = tf.placeholder(tf.float32, [None, NUMBERS], "numbers")
    x = tf.concat([tf.reshape(rows, [-1, FIELDS * model.embedding]), numbers], 1)
    logits = reference.dense(hidden_layers(model, x), 1, "out", tf.identity)[:, 0]
    clicks = tf.placeholder(tf.float32, [None], "clicks")
    return tf.nn.sigmoid_cross_entropy_with_logits(labels=clicks, logits=logits)


def build(model: Model) -> None:
    make = getattr(tf.train, f"{model.optimizer}Optimizer")
    optimizer = make(*SETTINGS.get(model.optimizer, (0.05,)))
    if model.embedding:
        reference.minimise(click_losses(model), optimizer)
    else:
        reference.classifier(partial(image_features, model), optimizer)


def workload(variant: str) -> Any:
    model = VARIANTS[variant]
    data = reference.WORKLOADS[model.family].data
    return reference.Workload(partial(build, model), data, model.batch)


def export(variant: str, folder: str) -> None:
    reference.export(workload(variant), Path(folder))


def train(variant: str, size: str, seconds: str) -> None:
    measure = importlib.import_module("tf_train").measure
    print(json.dumps(measure(workload(variant), int(size), int(size), float(seconds))))


if __name__ == "__main__":
    (export if sys.argv[2] == "export" else train)(*sys.argv[3:])
