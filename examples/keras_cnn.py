"""Takes a Keras CNN through `varhold train` and back into Keras, on Fashion-MNIST.

Needs Keras 3 with TensorFlow, the `varhold` command, and Debian's dataset-fashion-mnist.
"""

import argparse
import gzip
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import keras
import numpy as np

import varhold
import varhold.keras

DATA = Path("/usr/share/datasets/fashion-mnist")


def load(part: str) -> tuple[Any, Any]:
    images = gzip.decompress((DATA / f"{part}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((DATA / f"{part}-labels-idx1-ubyte.gz").read_bytes())
    pixels = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28)
    return pixels, np.frombuffer(labels, np.uint8, offset=8)


def make_model() -> Any:
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input((28, 28)),
            layers.Reshape((28, 28, 1)),
            layers.Rescaling(1 / 255),
            layers.Conv2D(16, 3, activation="relu"),
            layers.MaxPooling2D(),
            layers.Conv2D(32, 3, activation="relu"),
            layers.MaxPooling2D(),
            layers.Flatten(),
            layers.Dense(128, activation="relu"),
            layers.Dense(10),
        ]
    )
    rate = keras.optimizers.schedules.CosineDecay(3e-3, 4000)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(rate), loss, metrics=["accuracy"])
    return model


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", default="2000", help="for each of the two workers")
    parser.add_argument("--require", type=float, default=0.88, help="the least test accuracy")
    options = parser.parse_args()

    keras.utils.set_random_seed(0)
    images, labels = load("t10k")
    with tempfile.TemporaryDirectory() as folder:
        exported, store = f"{folder}/model", f"{folder}/store"
        varhold.keras.export(make_model(), exported, x=images, y=labels)

        launch = ["varhold", "launch", "--data", store, "--ps", "2", "--workers", "2", "--"]
        train = ["varhold", "train", exported, "--signature", "train", "--batch", "64"]
        train += ["--feed", f"x={DATA}/train-images-idx3-ubyte.gz", "--steps", options.steps]
        train += ["--feed", f"y={DATA}/train-labels-idx1-ubyte.gz"]
        subprocess.run(launch + train, check=True)

        model = make_model()
        with varhold.open(store) as client:
            varhold.keras.load_weights(model, exported, client)

    accuracy = model.evaluate(images, labels, batch_size=500, verbose=0)[1]
    print(f"test accuracy in Keras after {int(model.optimizer.iterations)} steps: {accuracy:.2%}")
    return 0 if accuracy >= options.require else 1


if __name__ == "__main__":
    sys.exit(main())
