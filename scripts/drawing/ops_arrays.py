"""Ops that make, reshape, slice, join and rearrange arrays."""

from typing import Any

import numpy as np
import tensorflow as tf

from .draw import FLOATS, INDICES, NUMBERS, Array, Draw, draws

SEQUENCE_TYPES = ("float32", "float64", *INDICES)


def anything(d: Draw, low: int = 0, high: int = 4) -> Array:
    return d.array(d.dtype(), d.shape(low, high))


def with_size(shape: Any, axis: int, size: int) -> list[int]:
    result = list(shape)
    result[axis] = size
    return result


def unknown_as_none(shape: list[int]) -> list[int | None]:
    return [None if size < 0 else size for size in shape]


@draws("Const HostConst")
def constant(d: Draw, op: str) -> Any:
    dtype, shape = d.dtype(attribute="dtype"), d.shape(least=1)
    # One value stands for all.
    value = tf.make_tensor_proto(d.array(dtype, shape if d.chance() else []), dtype, shape)
    attributes = {
        "value": tf.compat.v1.AttrValue(tensor=value),
        "dtype": tf.compat.v1.AttrValue(type=value.dtype),
    }
    return tf.compat.v1.get_default_graph().create_op(op, [], [dtype], attrs=attributes).outputs


@draws("Placeholder PlaceholderV2")
def placeholder(d: Draw, op: str) -> Any:
    x = anything(d, low=1)
    # Importing from an old version makes the graph old enough to have PlaceholderV2.
    tf.import_graph_def(tf.compat.v1.GraphDef(versions={"producer": 22}))
    tensor = d.call(op, dtype=tf.as_dtype(x.dtype), shape=[None, *x.shape[1:]])
    d.feeds[tensor.name] = x
    return tf.identity(tensor)


@draws("PlaceholderWithDefault EnsureShape")
def shaped_identity(d: Draw, op: str) -> Any:
    x = anything(d)
    d.may_spoil &= op == "EnsureShape"
    return d.call(op, x, shape=[d.pick((n, None)) for n in x.shape])


@draws("NoOp")
def nothing(d: Draw, op: str) -> Any:
    return d.call(op)


@draws("RefIdentity")
def reference_identity(d: Draw, op: str) -> Any:
    x = d.array("float32", d.shape(least=1))
    variable = tf.raw_ops.VariableV2(shape=x.shape, dtype=tf.float32)
    return d.call(op, tf.raw_ops.Assign(ref=variable, value=d.feed(x)))


@draws(
    "Identity StopGradient PreventGradient GuaranteeConst Snapshot DeepCopy",
    "Rank ZerosLike OnesLike",
)
def of_one_array(d: Draw, op: str) -> Any:
    return d.call(op, anything(d))


@draws("IdentityN")
def identities(d: Draw, op: str) -> Any:
    return d.call(op, [anything(d) for _ in range(d.integer(1, 3))])


@draws("Shape Size ShapeN")
def measure(d: Draw, op: str) -> Any:
    x = anything(d)
    inputs = [x, d.array(tf.as_dtype(x.dtype).name, d.shape())] if op == "ShapeN" else x
    return d.call(op, inputs, out_type=d.pick(INDICES))


@draws("Reshape")
def reshape(d: Draw, op: str) -> Any:
    x = anything(d)
    shape = [*d.rng.permutation(np.array(x.shape, int)), 1]
    if d.chance():
        shape[d.axis(len(shape))] = -1
    return d.call(op, x, d.index(shape))


@draws("ExpandDims")
def expand_dims(d: Draw, op: str) -> Any:
    x = anything(d)
    return d.call(op, x, axis=d.index(d.axis(x.ndim + 1)))


@draws("Squeeze")
def squeeze(d: Draw, op: str) -> Any:
    shape = [d.pick((1, n)) for n in d.shape()]
    axes = [i - d.pick((0, len(shape))) for i, n in enumerate(shape) if n == 1 and d.chance()]
    return d.call(op, d.array(d.dtype(), shape), axis=axes)


@draws("Bitcast")
def bitcast(d: Draw, op: str) -> Any:
    source, target = d.pick(NUMBERS), d.pick((*INDICES, "uint8", "int16"))
    ratio = tf.as_dtype(target).size // tf.as_dtype(source).size
    return d.call(op, d.array(source, d.shape() + [ratio] * (ratio > 1)), type=target)


@draws("Fill")
def fill(d: Draw, op: str) -> Any:
    return d.call(op, d.index(d.shape()), d.array(d.dtype(), []))


@draws("Empty")
def empty(d: Draw, op: str) -> Any:
    return d.call(op, d.of("int32", d.shape()), dtype=d.dtype(attribute="dtype"), init=True)


@draws("Range RaggedRange")
def ranges(d: Draw, op: str) -> Any:
    dtype, rows = d.pick(SEQUENCE_TYPES), d.size()
    shapes = [[rows] if op == "RaggedRange" and d.chance() else [] for _ in range(3)]
    return d.call(op, *(d.array(dtype, shape) for shape in shapes))


@draws("LinSpace")
def lin_space(d: Draw, op: str) -> Any:
    dtype = d.pick(FLOATS[:2])
    return d.call(op, d.array(dtype, []), d.array(dtype, []), d.index(d.size()))


@draws("OneHot")
def one_hot(d: Draw, op: str) -> Any:
    indices, dtype = d.uniform(d.pick((*INDICES, "uint8", "int8")), d.shape(), -1, 6), d.dtype()
    values = d.array(dtype, []), d.array(dtype, [])
    return d.call(op, indices, d.of("int32", d.size()), *values, axis=d.integer(-1, indices.ndim))


@draws("Slice")
def plain_slice(d: Draw, op: str) -> Any:
    x, index = anything(d), d.pick(INDICES)
    begin = [d.integer(0, n) for n in x.shape]
    size = [d.integer(-1 if n else 0, n - b) for n, b in zip(x.shape, begin, strict=True)]
    return d.call(op, x, d.of(index, begin), d.of(index, size))


def subscripts(d: Draw, shape: Any) -> list[Any]:
    def one(size: int) -> Any:
        if size and d.chance(0.25):
            return d.axis(size)
        start, stop = (None if d.chance(0.4) else d.axis(size + 2) for _ in range(2))
        return slice(start, stop, d.pick((1, 1, 2, 3, -1, -2)))

    items = [one(size) for size in shape]
    first = d.integer(0, len(items))
    if d.chance(0.4):
        items[first : d.integer(first, len(items))] = [...]
    elif d.chance(0.3):
        del items[first:]
    if not items or d.chance(0.3):
        items.insert(d.integer(0, len(items)), None)
    return items


@draws("StridedSlice StridedSliceGrad TensorStridedSliceUpdate")
def strided_slice(d: Draw, op: str) -> Any:
    dtype, index = d.dtype(), d.pick(INDICES)
    x = d.array(dtype, d.shape(1))
    items = subscripts(d, x.shape)
    spans = [
        i if isinstance(i, slice) else slice(i if isinstance(i, int) else 0, 0, 1) for i in items
    ]
    bounds = [
        d.of(index, [getattr(s, end) or 0 for s in spans]) for end in ("start", "stop", "step")
    ]
    flags = {
        "begin_mask": [s.start is None for s in spans],
        "end_mask": [s.stop is None for s in spans],
        "ellipsis_mask": [i is ... for i in items],
        "new_axis_mask": [i is None for i in items],
        "shrink_axis_mask": [isinstance(i, int) for i in items],
    }
    masks = {name: sum(b << i for i, b in enumerate(bits)) for name, bits in flags.items()}
    part = np.empty(x.shape)[tuple(items)].shape
    if op == "StridedSliceGrad":
        return d.call(op, d.of(index, x.shape), *bounds, d.array(dtype, part), **masks)
    values = [] if op == "StridedSlice" else [d.array(dtype, d.broadcastable(part))]
    return d.call(op, x, *bounds, *values, **masks)


@draws("Concat ConcatV2 ConcatOffset")
def concat(d: Draw, op: str) -> Any:
    shape, dtype = d.shape(1), d.dtype()
    axis = d.axis(len(shape))
    shapes = [with_size(shape, axis, d.size()) for _ in range(d.integer(2, 4))]
    parts = [d.of("int32", s) if op == "ConcatOffset" else d.array(dtype, s) for s in shapes]
    if op == "ConcatV2":
        return d.call(op, parts, d.index(axis))
    return d.call(op, d.of("int32", axis), parts)


@draws("Pack")
def pack(d: Draw, op: str) -> Any:
    shape, dtype = d.shape(), d.dtype()
    parts = [d.array(dtype, shape) for _ in range(d.integer(1, 4))]
    return d.call(op, parts, axis=d.axis(len(shape) + 1))


@draws("Unpack Split SplitV")
def split(d: Draw, op: str) -> Any:
    shape, dtype, count = d.shape(1), d.dtype(), d.integer(1, 4)
    axis = d.axis(len(shape))
    if op == "Unpack":
        return d.call(op, d.array(dtype, with_size(shape, axis, count)), num=count, axis=axis)
    sizes = [d.size() if op == "SplitV" else shape[axis] for _ in range(count)]
    x = d.array(dtype, with_size(shape, axis, sum(sizes)))
    if op == "Split":
        return d.call(op, axis=d.of("int32", axis), value=x, num_split=count)
    if d.chance():
        sizes[d.axis(count)] = -1
    return d.call(op, x, d.index(sizes), axis=d.of("int32", axis), num_split=count)


@draws("Transpose")
def transpose(d: Draw, op: str) -> Any:
    x = anything(d, high=5)
    return d.call(op, x, d.index(d.rng.permutation(x.ndim)))


@draws("InvertPermutation")
def invert_permutation(d: Draw, op: str) -> Any:
    return d.call(op, d.index(d.rng.permutation(d.size())))


@draws("Tile")
def tile(d: Draw, op: str) -> Any:
    x = anything(d)
    return d.call(op, x, d.index([d.size(most=3) for _ in x.shape]))


@draws("Reverse ReverseV2")
def reverse(d: Draw, op: str) -> Any:
    x = anything(d)
    flags = d.array("bool", [x.ndim])
    return d.call(
        op, x, flags if op == "Reverse" else d.index(np.flatnonzero(flags) - d.pick((0, x.ndim)))
    )


@draws("ReverseSequence")
def reverse_sequence(d: Draw, op: str) -> Any:
    x = anything(d, low=2)
    time, batch = (int(axis) for axis in d.rng.permutation(x.ndim)[:2])
    lengths = d.uniform(d.pick(INDICES), [x.shape[batch]], 0, x.shape[time] + 1)
    return d.call(op, x, lengths, seq_dim=time, batch_dim=batch)


@draws("Roll")
def roll(d: Draw, op: str) -> Any:
    x, shape = anything(d, low=1), d.shape(high=1)
    return d.call(op, x, d.array("int64", shape), d.uniform("int32", shape, -x.ndim, x.ndim))


def margins(d: Draw, limits: Any) -> Array:
    return d.index([[d.integer(0, n), d.integer(0, n)] for n in limits]).reshape(-1, 2)


@draws("Pad PadV2")
def pad(d: Draw, op: str) -> Any:
    dtype, shape = d.dtype(), d.shape()
    value = [d.array(dtype, [])] if op == "PadV2" else []
    return d.call(op, d.array(dtype, shape), margins(d, [2] * len(shape)), *value)


@draws("MirrorPad MirrorPadGrad")
def mirror_pad(d: Draw, op: str) -> Any:
    shape, mode = d.shape(least=1), d.pick(("REFLECT", "SYMMETRIC"))
    paddings = margins(d, [n - (mode == "REFLECT") for n in shape])
    if op == "MirrorPadGrad":
        shape = list(shape + paddings.sum(1))
    d.sums = True
    return d.call(op, d.array(d.dtype(), shape), paddings, mode=mode)


@draws("SpaceToDepth DepthToSpace")
def depth_blocks(d: Draw, op: str) -> Any:
    size = d.integer(2, 3)
    factors = (1, size, size, 1) if op == "SpaceToDepth" else (1, 1, 1, size * size)
    return d.call(op, d.array(d.dtype(), [d.size(most=3) * n for n in factors]), block_size=size)


@draws("SpaceToBatch BatchToSpace SpaceToBatchND BatchToSpaceND")
def batch_blocks(d: Draw, op: str) -> Any:
    general = op.endswith("ND")
    block = [d.integer(1, 3) for _ in range(d.integer(1, 3))] if general else [d.integer(2, 3)] * 2
    counts = [d.integer(2, 4) for _ in block]
    edges = margins(d, [n - 1 for n in block])
    rest = d.shape(0, 1, least=1) if general else [d.size(1)]
    if op.startswith("Space"):
        shape = [d.size(1), *(np.multiply(counts, block) - edges.sum(1)), *rest]
    else:
        shape = [d.size(1) * int(np.prod(block)), *counts, *rest]
    x = d.array(d.dtype(), shape)
    return (
        d.call(op, x, tf.constant(d.index(block)), edges)
        if general
        else d.call(op, x, edges, block_size=block[0])
    )


@draws("MatrixBandPart")
def band_part(d: Draw, op: str) -> Any:
    x, index = anything(d, low=2), d.pick(INDICES)
    return d.call(op, x, *(d.of(index, d.integer(-1, n)) for n in x.shape[-2:]))


@draws("Diag DiagPart")
def diagonal(d: Draw, op: str) -> Any:
    shape = [d.size() for _ in range(d.integer(1, 2))]
    return d.call(op, d.array(d.dtype(), shape * (2 if op == "DiagPart" else 1)))


@draws(*(f"Matrix{name}{v}" for name in ("Diag", "DiagPart", "SetDiag") for v in ("", "V2", "V3")))
def matrix_diagonals(d: Draw, op: str) -> Any:
    dtype, batch, rows, columns = d.dtype(), d.shape(high=2), d.size(1), d.size(1)
    banded = op[-2] == "V"
    low, high = sorted(d.integer(1 - rows, columns - 1) * banded for _ in range(2))
    longest = min(rows + min(high, 0), columns - max(low, 0))
    packed = d.array(dtype, batch + [high - low + 1] * (low < high) + [longest])
    matrices, padding = d.array(dtype, [*batch, rows, columns]), d.array(dtype, [])
    k = d.of("int32", low if low == high else [low, high])
    sides = ("LEFT", "RIGHT")
    align = {"align": f"{d.pick(sides)}_{d.pick(sides)}"} if op.endswith("V3") else {}
    if "Part" in op:
        return d.call(op, matrices, *[k, padding] * banded, **align)
    if "Set" in op:
        return d.call(op, matrices, packed, *[k] * banded, **align)
    sizes = [d.of("int32", d.pick((n, n, -1))) for n in (rows, columns)]
    return d.call(op, packed, *[k, *sizes, padding] * banded, **align)
