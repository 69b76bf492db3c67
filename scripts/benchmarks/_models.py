"""The shapes of the training workloads, and of the variants that look for cliffs beside them."""

from typing import NamedTuple

SIDE, CLASSES = 28, 10  # Of Fashion-MNIST.
FIELDS, NUMBERS = 26, 13  # Of a click.


class Product(NamedTuple):
    rows: int  # For each example.
    inputs: int
    outputs: int


class Model(NamedTuple):
    family: str
    batch: int
    optimizer: str
    hidden: tuple[int, ...]  # The dense layers' widths.
    channels: tuple[int, ...] = ()  # Of the convolutions. Each is followed by a pooling of 2.
    kernel: int = 3
    embedding: int = 0  # The width of a field's row.

    def products(self) -> list[Product]:
        """The forward pass, with convolutions as plain products."""
        found, side, depth = [], SIDE, 1
        for channels in self.channels:
            found.append(Product(side * side, self.kernel**2 * depth, channels))
            side, depth = side // 2, channels
        inputs = FIELDS * self.embedding + NUMBERS if self.embedding else side * side * depth
        for width in (*self.hidden, 1 if self.embedding else CLASSES):
            found.append(Product(1, inputs, width))
            inputs = width
        return found


# As in the reference's workloads.py.
MLP = Model("mlp", 128, "Adam", (512,))
CNN = Model("cnn", 64, "Momentum", (128,), (32, 64))
RECSYS = Model("recsys", 512, "Adagrad", (256, 128), embedding=16)
WORKLOADS = {"mlp": MLP, "cnn": CNN, "recsys": RECSYS, "keras-mlp": MLP, "keras-cnn": CNN}
GOALS = {"mlp": 3, "recsys": 3, "cnn": 2, "keras-mlp": 2, "keras-cnn": 2}

VARIANTS = {
    "mlp-width-100": MLP._replace(hidden=(100,)),
    "mlp-width-2000": MLP._replace(hidden=(2000,)),
    "mlp-width-12000": MLP._replace(hidden=(12000,)),
    "mlp-depth-8": MLP._replace(hidden=(200,) * 8),
    "mlp-batch-10": MLP._replace(batch=10),
    "mlp-batch-1000": MLP._replace(batch=1000),
    "mlp-sgd": MLP._replace(optimizer="GradientDescent"),
    "mlp-rmsprop": MLP._replace(optimizer="RMSProp"),
    "cnn-channels-20-50": CNN._replace(channels=(20, 50)),
    "cnn-kernel-5": CNN._replace(kernel=5),
    "cnn-depth-3": CNN._replace(channels=(16, 48, 96)),
    "cnn-batch-10": CNN._replace(batch=10),
    "cnn-batch-200": CNN._replace(batch=200),
    "cnn-adam": CNN._replace(optimizer="Adam"),
    "recsys-width-5": RECSYS._replace(embedding=5),
    "recsys-width-50": RECSYS._replace(embedding=50),
    "recsys-depth-1": RECSYS._replace(hidden=(64,)),
    "recsys-batch-100": RECSYS._replace(batch=100),
    "recsys-batch-3000": RECSYS._replace(batch=3000),
    "recsys-ftrl": RECSYS._replace(optimizer="Ftrl"),
    "recsys-adam": RECSYS._replace(optimizer="Adam"),
}
MODELS = WORKLOADS | VARIANTS
