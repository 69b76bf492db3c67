"""Layers: biases, softmax, convolution, pooling, normalisation and the LSTM cell."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from .draw import FLOATS, INDICES, REALS, Array, Draw, attribute_names, draws
from .ops_reduction import summed


@draws("BiasAdd BiasAddV1 BiasAddGrad")
def bias(d: Draw, op: str) -> Any:
    dtype, shape = summed(d), d.shape(2, 5 if op != "BiasAddGrad" else 4)
    layout = {} if op == "BiasAddV1" else {"data_format": d.pick(("NHWC", "NCHW"))}
    channels = shape[1 if layout.get("data_format") == "NCHW" else -1]
    vector = [] if op == "BiasAddGrad" else [d.array(dtype, [channels])]
    return d.call(op, d.array(dtype, shape), *vector, **layout)


@draws("Softmax LogSoftmax")
def softmax(d: Draw, op: str) -> Any:
    return d.call(op, d.uniform(summed(d), d.shape(1), -3, d.pick((3, 100))))


@draws("SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits")
def cross_entropy(d: Draw, op: str) -> Any:
    dtype, shape = summed(d), [d.size(0, 80), d.size(1, 12)]
    if op.startswith("Sparse"):
        labels = d.uniform(d.pick(INDICES), shape[:1], 0, shape[1])
    else:
        labels = d.uniform(dtype, shape if d.chance(0.7) else [1, shape[1]], 0, 1)
    return d.call(op, d.array(dtype, shape), labels)


@dataclass
class Window:
    """A window's geometry. Shapes and lists have their channels last, except in `attributes`."""

    image: list[int]
    result: list[int]
    size: list[int]
    lists: dict[str, list[int]]
    padding: str
    pads: list[list[int]]

    def attributes(self, op: str, channels_first: bool) -> dict[str, Any]:
        order = channel_order(len(self.image) + 2, channels_first)
        given: dict[str, Any] = {k: [[1, *v, 1][i] for i in order] for k, v in self.lists.items()}
        given["padding"] = self.padding
        given["data_format"] = "".join(f"N{'DHW'[-len(self.image) :]}C"[i] for i in order)
        if self.padding == "EXPLICIT":
            pairs = [[0, 0], *self.pads, [0, 0]]
            given["explicit_paddings"] = [n for i in order for n in pairs[i]]
        return {name: value for name, value in given.items() if name in attribute_names(op)}


def channel_order(rank: int, channels_first: bool) -> list[int]:
    return [0, rank - 1, *range(1, rank - 1)] if channels_first else list(range(rank))


def draw_window(d: Draw, op: str) -> Window:
    axes = range(3 if "3D" in op else 2)
    size, strides = ([d.integer(1, 3) for _ in axes] for _ in range(2))
    if op.startswith("Depthwise"):
        strides[1] = strides[0]
    if "3D" in op:  # Past that, TensorFlow's SAME padding turns negative, against its manual.
        strides = [min(stride, n + 1) for stride, n in zip(strides, size, strict=True)]
    dilations = [d.pick((1, 1, 2)) if op == "Conv2D" else 1 for _ in axes]
    reach = [(n - 1) * gap + 1 for n, gap in zip(size, dilations, strict=True)]
    image = [n + d.integer(0, 12 - 3 * len(axes)) for n in reach]
    padding = d.pick(
        ("VALID", "SAME", "EXPLICIT")[: 2 + ("explicit_paddings" in attribute_names(op))]
    )
    pads = [[d.integer(0, n - 1) * (padding == "EXPLICIT") for _ in range(2)] for n in size]
    result = [
        (image[i] + (-1 if padding == "SAME" else sum(pads[i]) - reach[i])) // strides[i] + 1
        for i in axes
    ]
    lists = {"ksize": size, "strides": strides, "dilations": dilations}
    return Window(image, result, size, lists, padding, pads)


def in_either_layout(d: Draw, op: str, window: Window, inputs: Sequence[Array], roles: str) -> Any:
    """Calls `op`. A role is "i" for an image, "l" for a list by dimension, or "-"; the last is
    the output's. TensorFlow's kernels have channels last, so it gets the transposed case.
    """
    if d.may_spoil or d.chance(0.7):
        return d.call(op, *inputs, **window.attributes(op, False))
    order = channel_order(len(window.image) + 2, True)
    moved = [
        x.transpose(order) if role == "i" else x[order] if role == "l" else x
        for x, role in zip(inputs, roles, strict=False)
    ]
    reference = d.call(op, *inputs, **window.attributes(op, False))
    reference = tf.transpose(reference, order) if roles[-1] == "i" else reference
    d.step(d.call(op, *moved, **window.attributes(op, True)), reference)
    return None


@draws(
    "Conv2D Conv2DBackpropInput Conv2DBackpropFilter Conv3D Conv3DBackpropInputV2",
    "Conv3DBackpropFilterV2 DepthwiseConv2dNative DepthwiseConv2dNativeBackpropInput",
    "DepthwiseConv2dNativeBackpropFilter",
)
def convolution(d: Draw, op: str) -> Any:
    dtype, window, batch = (summed(d, (*FLOATS, "int32")), draw_window(d, op), d.size(0, 3))
    depthwise = op.startswith("Depthwise")
    batch = max(batch, int(depthwise))  # Else TensorFlow leaves the filter's gradient unset.
    groups = d.pick((1, 1, 2, 3)) if op == "Conv2D" and batch else 1
    channels = d.size(2 if "3D" in op else 1, d.pick((3, 40)))  # It computes 3-D groups wrongly.
    filters = d.size(1, 3 if depthwise else d.pick((3, 40)))
    if op.startswith("Conv2D") and d.chance(0.2):  # The common kind of layer has its own code.
        sides, ones = [d.integer(8, 20), d.integer(8, 20)], [1, 1]
        window = Window(sides, sides, [3, 3], {"strides": ones, "dilations": ones}, "SAME", [])
        batch, groups, channels, filters = d.size(3, 9), 1, 8 * d.size(2, 9), 8 * d.size(2, 9)
    x = d.array(dtype, [batch, *window.image, channels * groups])
    w = d.array(dtype, [*window.size, channels, filters * groups])
    dy = d.array(dtype, [batch, *window.result, filters * (channels if depthwise else groups)])
    if "BackpropInput" in op:
        return in_either_layout(d, op, window, (d.of("int32", x.shape), w, dy), "l-ii")
    if "BackpropFilter" in op:
        return in_either_layout(d, op, window, (x, d.of("int32", w.shape), dy), "i-i-")
    return in_either_layout(d, op, window, (x, w), "i-i")


@draws(
    "MaxPool MaxPoolV2 MaxPool3D MaxPoolGrad MaxPoolGradV2 MaxPool3DGrad",
    "AvgPool AvgPool3D AvgPoolGrad AvgPool3DGrad",
)
def pooling(d: Draw, op: str) -> Any:
    dtype, window = summed(d, (*FLOATS, *INDICES, "uint8")), draw_window(d, op)
    batch, channels = d.size(0, 3), d.size(1, 20)
    x = d.array(dtype, [batch, *window.image, channels])
    dy = d.array(dtype, [batch, *window.result, channels])
    lists = [d.of("int32", [1, *window.lists[k], 1]) for k in ("ksize", "strides") if "V2" in op]
    if op == "MaxPool" and d.chance(0.1):
        across = [1, 1, 1, d.integer(1, 3)]
        return d.call(op, x.repeat(6, -1), ksize=across, strides=across, padding="VALID")
    if "Grad" not in op:
        return in_either_layout(d, op, window, (x, *lists), "i" + "l" * len(lists) + "i")
    if op.startswith("Avg"):
        return in_either_layout(d, op, window, (d.of("int32", x.shape), dy), "lii")
    d.may_spoil &= not lists  # Another window would need another maximum.
    if "3D" in op:  # There TensorFlow gives the gradient to every element near the maximum.
        dtype = "float32"
        x, dy = d.of(dtype, d.rng.permutation(x.size).reshape(x.shape)), d.of(dtype, dy)
    forward = "MaxPool3D" if "3D" in op else "MaxPool"
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        y = session.run(getattr(tf.raw_ops, forward)(input=x, **window.attributes(forward, False)))
    if d.may_spoil:  # Only the gradient: the maxima must stay those of the image.
        x, y = d.feed(x), d.feed(y)
    return in_either_layout(d, op, window, (x, y, dy, *lists), "iii" + "l" * len(lists) + "i")


@draws(*(f"FusedBatchNorm{way}{version}" for way in ("", "Grad") for version in ("", "V2", "V3")))
def batch_norm(d: Draw, op: str) -> Any:
    dtype = summed(d, (FLOATS[0], *FLOATS[2:]))
    layout = d.pick(("NHWC", "NCHW", "NDHWC", "NCDHW")[: 4 if "V3" in op else 2])
    shape = [d.size(2, 5) for _ in layout]
    x, channels = d.array(dtype, shape), [shape[layout.index("C")]]
    scale, offset, mean = (d.array("float32", channels) for _ in range(3))
    variance = d.uniform("float32", channels, 0.1, 3)
    settings = {"epsilon": d.pick((1e-4, 0.1)), "data_format": layout, "is_training": d.chance()}
    if "Grad" in op:
        unused = [tf.zeros([])] if "V3" in op else []
        return d.call(op, d.array(dtype, shape), x, scale, mean, variance, *unused, **settings)
    factor = d.pick((1.0, 0.1))
    out = d.call(op, x, scale, offset, mean, variance, exponential_avg_factor=factor, **settings)
    return out[: 5 if settings["is_training"] else 3]  # TensorFlow leaves the rest unset.


@draws("LRN LRNGrad")
def response_norm(d: Draw, op: str) -> Any:
    dtype, shape = summed(d, FLOATS), d.shape(4, 4, least=1)
    inputs = [d.array(dtype, shape) for _ in range(1 if op == "LRN" else 3)]
    settings = {
        "bias": d.pick((1.0, 2.0)),
        "alpha": d.pick((1.0, 0.01)),
        "beta": d.pick((0.5, 0.75)),
    }
    return d.call(op, *inputs, depth_radius=d.integer(0, 5), **settings)


@draws("LSTMBlockCell LSTMBlockCellGrad")
def lstm(d: Draw, op: str) -> Any:
    dtype, batch, features, cells = (summed(d, FLOATS), d.size(1), d.size(1), d.size(1, 20))
    state = [batch, cells]
    shapes = [[batch, features], state, state, [features + cells, 4 * cells]]
    shapes += [[cells]] * 3 + [[4 * cells]] + [state] * (8 if "Grad" in op else 0)
    inputs = [d.uniform(dtype, shape, -1, 1) for shape in shapes]
    if "Grad" in op:
        return d.call(op, *inputs, use_peephole=d.chance())
    settings = {"forget_bias": d.pick((0.0, 1.0)), "cell_clip": d.pick((-1.0, 0.5, 3.0))}
    return d.call(op, *inputs, use_peephole=d.chance(), **settings)


@draws("ResizeBilinear ResizeBilinearGrad ResizeNearestNeighbor ResizeNearestNeighborGrad")
def resize(d: Draw, op: str) -> Any:
    dtype, shape, size = (summed(d, REALS), d.shape(4, 4, least=1), [d.size(1, 9), d.size(1, 9)])
    mode = d.pick(({}, {"align_corners": True}, {"half_pixel_centers": True}))
    if op == "ResizeBilinearGrad":
        d.slack = 1e7 if dtype == "float64" else d.slack  # Its terms are float32.
        original = d.array(dtype, [shape[0], *size, shape[3]])
        return d.call(op, d.array("float32", shape), original, **mode)
    return d.call(op, d.array(dtype, shape), d.of("int32", size), **mode)
