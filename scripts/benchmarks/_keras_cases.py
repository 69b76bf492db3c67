"""The workloads `mlp` and `cnn` as Keras models, and their signature on TensorFlow's server.

_keras_cases.py export WORKLOAD FOLDER DATA_FOLDER
_keras_cases.py train REFERENCE FOLDER BATCH SIZE SECONDS
"""

import importlib
import json
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np


def export(workload: str, folder: str, data: str) -> None:
    keras = importlib.import_module("keras")
    layers = keras.layers
    keras.utils.set_random_seed(1)
    if workload == "mlp":
        body = [layers.Flatten(), layers.Dense(512, activation="relu")]
        optimizer = keras.optimizers.Adam(1e-3)
    else:
        body = [layers.Reshape((28, 28, 1))]
        for channels in (32, 64):
            body += [layers.Conv2D(channels, 3, padding="same", activation="relu")]
            body += [layers.MaxPooling2D()]
        body += [layers.Flatten(), layers.Dense(128, activation="relu")]
        optimizer = keras.optimizers.SGD(0.02, 0.9)
    first = [keras.Input((28, 28)), layers.Rescaling(1 / 255)]
    model = keras.Sequential([*first, *body, layers.Dense(10)])
    model.compile(optimizer, keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    x, y = np.load(f"{data}/images.npy"), np.load(f"{data}/labels.npy")
    importlib.import_module("varhold.keras").export(model, f"{folder}/model", x, y)
    np.save(f"{folder}/x.npy", x)
    np.save(f"{folder}/y.npy", y)


def inlining_session(session: Any, target: str, config: Any) -> Any:
    """A function cannot reach remote variables in a session, unless it is inlined."""
    config.graph_options.optimizer_options.do_function_inlining = True
    return session(target, config=config)


def build(folder: str) -> None:
    """Gives the graph the names that the baseline runs. It places the variables on its servers."""
    tf = importlib.import_module("workloads").tf
    tf.Session = partial(inlining_session, tf.Session)
    model = tf.saved_model.load_v2(f"{folder}/model")
    tf.add_to_collection("models", model)  # Its variables go when it does.
    assert all("/job:ps" in variable.device for variable in model.state.values())
    x, y = tf.placeholder(tf.uint8, [None, 28, 28], "x"), tf.placeholder(tf.uint8, [None], "y")
    tf.group(tf.identity(model.signatures["train"](x=x, y=y)["loss"], "loss"), name="train")


def load(folder: str) -> dict[str, Any]:
    return {name: np.load(Path(folder) / f"{name}.npy") for name in "xy"}


def train(reference: str, folder: str, batch: str, size: str, seconds: str) -> None:
    sys.path.insert(0, reference)
    make = importlib.import_module("workloads").Workload
    workload = make(partial(build, folder), partial(load, folder), int(batch))
    measure = importlib.import_module("tf_train").measure
    print(json.dumps(measure(workload, int(size), int(size), float(seconds))))


if __name__ == "__main__":
    (export if sys.argv[1] == "export" else train)(*sys.argv[2:])
