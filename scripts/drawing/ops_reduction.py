"""Reductions, order, segments and products of matrices."""

from typing import Any

import numpy as np

from .draw import FLOATS, INDICES, NUMBERS, REALS, Array, Draw, draws

SIXTEEN_BITS = FLOATS[2:]


def summed(d: Draw, choices: tuple[str, ...] = NUMBERS) -> str:
    """A type for an op that accumulates. TensorFlow rounds 16-bit floats at every term."""
    dtype = d.dtype(choices)
    d.sums = True
    d.slack = 8 if dtype in SIXTEEN_BITS else 2
    return dtype


def terms(d: Draw, dtype: str, shape: list[int]) -> Array:
    """Factors stay near 1, so that whether a product overflows does not depend on their order."""
    if "prod" in d.op.lower() and dtype in FLOATS:
        return d.uniform(dtype, shape, 0.8, 1.2)
    if "prod" in d.op.lower() and "complex" in dtype:
        return d.uniform(dtype, shape, 0.6, 0.8)
    return d.array(dtype, shape)


@draws("Sum Mean Prod Max Min All Any")
def reduction(d: Draw, op: str) -> Any:
    dtype, shape = "bool" if op in ("All", "Any") else summed(d), d.shape(0, 3 + ("Prod" not in op))
    axes = [int(a) - len(shape) * d.chance() for a in d.rng.permutation(len(shape)) if d.chance()]
    x = d.array(dtype, shape, True) if op in ("Max", "Min") else terms(d, dtype, shape)
    given = d.index(axes[0] if len(axes) == 1 and d.chance() else axes)
    return d.call(op, input=x, axis=given, keep_dims=d.chance())


@draws("L2Loss")
def l2_loss(d: Draw, op: str) -> Any:
    return d.call(op, d.array(summed(d), d.shape(0, 2)))


@draws("Cumsum Cumprod CumulativeLogsumexp")
def scan(d: Draw, op: str) -> Any:
    shape = d.shape(1)
    x, axis = terms(d, summed(d), shape), d.index(d.axis(len(shape)))
    return d.call(op, x, axis, exclusive=d.chance(), reverse=d.chance())


@draws("ArgMax ArgMin")
def arg_extreme(d: Draw, op: str) -> Any:
    shape = d.shape(1)
    x = d.array(d.dtype((*REALS, "bool")), shape)
    return d.call(op, x, d.index(d.axis(len(shape))), output_type=d.pick(INDICES))


@draws("TopKV2")
def top_k(d: Draw, op: str) -> Any:
    shape = d.shape(1, 3)
    x, k = d.array(d.dtype(REALS), shape), d.integer(0, shape[-1])
    return d.call(op, x, d.index(k), index_type=d.pick((*INDICES, "int16")))


@draws("InTopK InTopKV2")
def in_top_k(d: Draw, op: str) -> Any:
    rows, classes, k, dtype = d.size(), d.size(1), d.integer(0, 4), d.pick(INDICES)
    predictions = np.asarray(d.array("float32", [rows, classes], d.chance(0.3)).round())
    targets = d.uniform(dtype, [rows], -1, classes + 1)
    return d.call(op, predictions, targets, k=d.of(dtype, k) if op == "InTopKV2" else k)


@draws("Bucketize")
def bucketize(d: Draw, op: str) -> Any:
    boundaries = sorted(float(d.integer(-4, 4)) for _ in range(d.integer(0, 5)))
    return d.call(op, d.array(d.dtype(REALS), d.shape(), True), boundaries=boundaries)


def sorted_ids(d: Draw, count: int, segments: int) -> Array:
    return np.sort(d.uniform(d.pick(INDICES), [count], 0, segments))


@draws("SegmentSum SegmentMean SegmentProd SegmentMax SegmentMin")
def segment(d: Draw, op: str) -> Any:
    shape = [d.size(0, 8), *d.shape(0, 2)]
    return d.call(op, terms(d, summed(d), shape), sorted_ids(d, shape[0], 6))


@draws("UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMax UnsortedSegmentMin")
def unsorted_segment(d: Draw, op: str) -> Any:
    shape, segments = d.shape(1, 3), d.size()
    ids = d.uniform(d.pick(INDICES), shape[: d.integer(0, len(shape))], -1, segments)
    return d.call(op, terms(d, summed(d), shape), ids, d.index(segments))


@draws(
    *(
        f"SparseSegment{how}{variant}"
        for how in ("Sum", "Mean", "SqrtN")
        for variant in ("", "WithNumSegments", "Grad", "GradV2")
    )
)
def sparse_segment(d: Draw, op: str) -> Any:
    rows, segments, row = d.size(1), d.size(1), d.shape(0, 2)
    count = d.size(int("Grad" in op), 9)  # TensorFlow leaves a gradient of no rows unset.
    pairs = d.uniform(d.pick(INDICES), [count], 0, rows), sorted_ids(d, count, segments)
    if "Grad" in op:
        return d.call(op, d.array(summed(d), [segments, *row]), *pairs, d.of("int32", rows))
    more = [d.index(segments)] if "With" in op else []
    return d.call(op, d.array(summed(d), [rows, *row]), *pairs, *more)


@draws("Bincount DenseBincount")
def bincount(d: Draw, op: str) -> Any:
    dense = op == "DenseBincount"
    shape, index = d.shape(1, 2), d.pick(INDICES) if dense else "int32"
    binary = {"binary_output": d.chance()} if dense else {}
    weighted = d.chance() and not binary.get("binary_output")
    weights = d.array(summed(d, FLOATS[:2] + INDICES), shape if weighted else [0])
    return d.call(op, d.uniform(index, shape, 0, 7), d.of(index, d.size()), weights, **binary)


def matrices(d: Draw, flips: tuple[bool, bool]) -> list[list[int]]:
    most = 150 if d.chance(0.15) else 6
    rows, depth, columns = (d.size(0, most) for _ in range(3))
    return [[rows, depth][:: 1 - 2 * flips[0]], [depth, columns][:: 1 - 2 * flips[1]]]


@draws("MatMul")
def matmul(d: Draw, op: str) -> Any:
    dtype, flips = summed(d), (d.chance(), d.chance())
    a, b = (d.array(dtype, shape) for shape in matrices(d, flips))
    return d.call(op, a, b, transpose_a=flips[0], transpose_b=flips[1])


@draws("BatchMatMul BatchMatMulV2 BatchMatMulV3")
def batch_matmul(d: Draw, op: str) -> Any:
    dtype, flips = summed(d, FLOATS[:3] + INDICES + ("complex64",)), (d.chance(), d.chance())
    batch = [d.size() for _ in range(d.integer(0, 2))]
    x, y = (
        d.array(dtype, (batch if op == "BatchMatMul" else d.broadcastable(batch)) + shape)
        for shape in matrices(d, flips)
    )
    more = {"Tout": dtype} if op == "BatchMatMulV3" else {}
    return d.call(op, x, y, adj_x=flips[0], adj_y=flips[1], **more)


@draws("SparseTensorDenseMatMul")
def sparse_matmul(d: Draw, op: str) -> Any:
    dtype, flips = summed(d), (d.chance(), d.chance())
    a, b = matrices(d, flips)
    indices = d.index(np.argwhere(d.rng.random(a) < 0.3))
    inputs = indices, d.array(dtype, [len(indices)]), d.of("int64", a), d.array(dtype, b)
    return d.call(op, *inputs, adjoint_a=flips[0], adjoint_b=flips[1])


@draws("Einsum")
def einsum(d: Draw, op: str) -> Any:
    dtype, sizes = summed(d), {letter: d.size() for letter in "abcdE"}
    batch = [d.size(1, 3) for _ in range(d.integer(0, 2))] if d.chance(0.4) else None
    written, inputs = [], []
    for _ in range(d.integer(1, 2)):
        letters = [d.pick(list(sizes)) for _ in range(d.integer(0, 3))]
        shape = [sizes[letter] for letter in letters]
        if batch is not None:
            at = d.integer(0, len(letters))
            letters.insert(at, "...")
            shape[at:at] = d.broadcastable(batch)
        written.append("".join(letters))
        inputs.append(d.array(dtype, shape))
    output = [letter for letter in sizes if letter in "".join(written) and d.chance(0.6)]
    output += output[:1] * d.chance(0.15) + ["..."] * (batch is not None)
    d.rng.shuffle(output)
    return d.call(op, inputs=inputs, equation=f"{','.join(written)}->{''.join(output)}")
