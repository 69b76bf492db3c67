"""Gathers, scatters and searches, and sparse and ragged tensors."""

from typing import Any

import numpy as np

from .draw import INDICES, NUMBERS, REALS, Array, Draw, draws
from .ops_arrays import SEQUENCE_TYPES, anything, with_size


def coordinates(d: Draw, batch: list[int], shape: Any) -> Array:
    return d.index(d.rng.integers(0, shape, [*batch, len(shape)]))


@draws("Gather GatherV2")
def gather(d: Draw, op: str) -> Any:
    x = d.array(d.dtype(attribute="Tparams"), d.shape(1, least=1))
    axis = 0 if op == "Gather" else d.integer(0, x.ndim - 1)
    batch = d.integer(0, axis)
    indices = d.uniform(d.pick(INDICES), [*x.shape[:batch], *d.shape(high=2)], 0, x.shape[axis])
    if op == "Gather":
        return d.call(op, x, indices)
    return d.call(op, x, indices, d.index(axis - d.pick((0, x.ndim))), batch_dims=batch)


@draws("GatherNd")
def gather_nd(d: Draw, op: str) -> Any:
    x = d.array(d.dtype(attribute="Tparams"), d.shape(1, least=1))
    indices = coordinates(d, d.shape(high=2), x.shape[: d.integer(1, x.ndim)])
    return d.call(op, x, indices, bad_indices_policy=d.pick(("", "IGNORE")))


@draws("ScatterNd", *(f"TensorScatter{how}" for how in ("Update", "Add", "Sub", "Min", "Max")))
def scatter_nd(d: Draw, op: str) -> Any:
    dtype = d.dtype() if op.endswith("Update") else d.dtype(REALS if op[-3] == "M" else NUMBERS)
    shape, batch = d.shape(1, least=1), d.shape(1, 2)
    depth = d.integer(1, len(shape))
    indices, updates = coordinates(d, batch, shape[:depth]), d.array(dtype, batch + shape[depth:])
    d.sums = True
    policy = d.pick(("", "IGNORE"))
    if op == "ScatterNd":
        return d.call(
            op, indices, updates, d.of(indices.dtype.name, shape), bad_indices_policy=policy
        )
    return d.call(op, d.array(dtype, shape), indices, updates, bad_indices_policy=policy)


@draws("DynamicPartition")
def partition(d: Draw, op: str) -> Any:
    x, count = anything(d), d.integer(1, 4)
    owners = d.uniform("int32", x.shape[: d.integer(0, x.ndim)], 0, count)
    return d.call(op, x, owners, num_partitions=count)


@draws("DynamicStitch ParallelDynamicStitch")
def stitch(d: Draw, op: str) -> Any:
    dtype, row = d.dtype(), d.shape(high=2)
    shapes = [d.shape(high=2) for _ in range(d.integer(1, 3))]
    ends = np.cumsum([int(np.prod(shape)) for shape in shapes])
    rows = d.of("int32", d.rng.permutation(ends[-1]))
    # TensorFlow leaves the rows that no index names uninitialised, so only data may be spoiled.
    indices = [d.feed(r.reshape(s)) for r, s in zip(np.split(rows, ends[:-1]), shapes, strict=True)]
    return d.call(op, indices, [d.array(dtype, shape + row) for shape in shapes])


@draws("Unique UniqueWithCounts UniqueV2 UniqueWithCountsV2")
def unique(d: Draw, op: str) -> Any:
    dtype, out_idx = d.dtype(), d.pick(INDICES)
    if not op.endswith("V2"):
        special = "16" not in dtype  # TensorFlow tells 0 from -0 in the 16-bit floats.
        return d.call(op, d.array(dtype, [d.size(most=70)], special), out_idx=out_idx)
    x = d.array(dtype, d.shape(1, 3, least=1))
    axis = d.axis(x.ndim)
    x = x.take(d.rng.integers(0, x.shape[axis], 6), axis)
    return d.call(op, x, d.index([axis]), out_idx=out_idx)


@draws("ListDiff")
def list_diff(d: Draw, op: str) -> Any:
    x = d.array(d.dtype(), [d.size(most=20)])
    return d.call(op, x, x[::3].copy(), out_idx=d.pick(INDICES))


@draws("Where")
def where(d: Draw, op: str) -> Any:
    return d.call(op, condition=d.array(d.dtype(), d.shape(1), special=True))


@draws("LowerBound UpperBound")
def bound(d: Draw, op: str) -> Any:
    dtype, rows = d.pick(SEQUENCE_TYPES), d.size()
    ordered = d.feed(np.sort(d.array(dtype, [rows, d.size(most=20)])))
    return d.call(op, ordered, d.array(dtype, [rows, d.size()]), out_type=d.pick(INDICES))


def sparse(d: Draw, dtype: str, shape: Any, shuffled: bool = False) -> list[Array]:
    indices = d.of("int64", np.argwhere(d.rng.random(shape) < 0.3))
    indices = d.rng.permutation(indices) if shuffled else indices
    return [indices, d.array(dtype, [len(indices)]), d.of("int64", shape)]


@draws("SparseToDense")
def sparse_to_dense(d: Draw, op: str) -> Any:
    dtype = d.dtype()
    indices, values, shape = sparse(d, dtype, d.shape(1, 3), shuffled=d.chance(0.3))
    values = d.array(dtype, []) if d.chance(0.3) else values
    return d.call(op, indices, shape, values, d.array(dtype, []), validate_indices=d.chance())


@draws("SparseReshape")
def sparse_reshape(d: Draw, op: str) -> Any:
    indices, _, shape = sparse(d, "bool", d.shape(1, 3, least=1))
    return d.call(op, indices, shape, d.of("int64", d.rng.permutation([-1, *shape[1:], 1])))


@draws("SparseFillEmptyRows")
def fill_empty_rows(d: Draw, op: str) -> Any:
    dtype = d.dtype()
    return d.call(op, *sparse(d, dtype, d.shape(1, 3), shuffled=d.chance()), d.array(dtype, []))


@draws("SparseFillEmptyRowsGrad")
def fill_empty_rows_grad(d: Draw, op: str) -> Any:
    count = d.size(most=9)
    places = d.of("int64", d.rng.permutation(count)[: d.integer(0, count)])
    d.sums = True
    return d.call(op, places, d.array(d.dtype(NUMBERS), [count]))


@draws("SparseReorder")
def sparse_reorder(d: Draw, op: str) -> Any:
    return d.call(op, *sparse(d, d.dtype(), d.shape(1, 3), shuffled=True))


@draws("SparseSlice")
def sparse_slice(d: Draw, op: str) -> Any:
    shape = d.shape(1, 3, least=1)
    box = [d.uniform("int64", [len(shape)], 0, most) for most in (3, 7)]
    return d.call(op, *sparse(d, d.dtype(), shape), *box)


def transposed(tensors: list[list[Array]]) -> list[list[Array]]:
    return [[tensor[part] for tensor in tensors] for part in range(3)]


@draws("SparseConcat")
def sparse_concat(d: Draw, op: str) -> Any:
    dtype, shape = d.dtype(), d.shape(1, 3, least=1)
    axis = d.axis(len(shape))
    parts = [sparse(d, dtype, with_size(shape, axis, d.size(1))) for _ in range(d.integer(2, 3))]
    return d.call(op, *transposed(parts), concat_dim=axis)


@draws("SparseCross SparseCrossV2 SparseCrossHashed")
def sparse_cross(d: Draw, op: str) -> Any:
    rows, types = d.size(1), ("int64", "string")
    columns = transposed([sparse(d, d.pick(types), [rows, 6]) for _ in range(d.integer(1, 2))])
    dense = [d.array(d.pick(types), [rows, d.size(1, 2)]) for _ in range(d.integer(0, 2))]
    buckets = d.pick((0, 1000))
    if op == "SparseCrossV2":
        return d.call(op, *columns, dense, d.array("string", []))
    if op == "SparseCrossHashed":
        options = d.of("int64", buckets), d.array("bool", []), d.array("int64", [2])
        return d.call(op, *columns, dense, *options)
    out = d.pick(types)
    return d.call(
        op,
        *columns,
        dense,
        hashed_output=out == "int64",
        num_buckets=buckets,
        hash_key=956888297470,
        out_type=out,
        internal_type=d.pick(types),
    )


def row_splits(d: Draw, rows: int, dtype: str) -> Array:
    return d.of(dtype, np.cumsum([0, *d.rng.integers(0, 4, rows)]))


def ragged(d: Draw, attribute: str = "T") -> tuple[list[Array], Array]:
    index = d.pick(INDICES)
    levels = [row_splits(d, d.size(1), index)]
    if d.chance():
        levels.append(row_splits(d, levels[0][-1], index))
    return levels, d.array(
        d.dtype(attribute=attribute), [levels[-1][-1], *d.shape(high=1, least=1)]
    )


@draws("RaggedTensorToSparse")
def ragged_to_sparse(d: Draw, op: str) -> Any:
    levels, values = ragged(d)
    return d.call(op, levels, d.feed(values))


@draws("RaggedTensorToTensor")
def ragged_to_tensor(d: Draw, op: str) -> Any:
    levels, values = ragged(d)
    sizes = [d.integer(-1, 4) for _ in range(len(levels) + 1)]
    shape = d.index(-1 if d.chance() else [*sizes, *values.shape[1:]])
    types = ["ROW_SPLITS"] * len(levels)
    if d.chance():
        index = levels[0].dtype.name
        ids = [d.of(index, np.repeat(np.arange(len(s) - 1), np.diff(s))) for s in levels]
        types = ["FIRST_DIM_SIZE"] + ["VALUE_ROWIDS"] * len(ids)
        levels = [d.of(index, len(levels[0]) - 1), *ids]
    default = d.array("string" if values.dtype == object else values.dtype.name, [])
    return d.call(
        op, shape, d.feed(values), default, [d.feed(s) for s in levels], row_partition_types=types
    )


@draws("RaggedGather")
def ragged_gather(d: Draw, op: str) -> Any:
    levels, values = ragged(d, "Tvalues")
    indices = d.uniform(d.pick(INDICES), d.shape(1, 2), 0, len(levels[0]) - 1)
    return d.call(op, levels, values, indices, OUTPUT_RAGGED_RANK=len(levels) + indices.ndim - 1)
