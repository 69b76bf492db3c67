"""Lookup tables, stacks, tensor arrays, lists and optionals."""

import tempfile
from typing import Any

import numpy as np
import tensorflow as tf

from .draw import Array, Draw, draws
from .ops_arrays import unknown_as_none
from .ops_text import scalar, strings

TYPES = ("float32", "int64", "string")
PAIRS = (("string", "int64"), ("int64", "string"), ("int64", "float32"), ("int32", "int32"))


def versions(names: str) -> list[str]:
    return [name + version for name in names.split() for version in ("", "V2")]


def after(node: Any) -> Any:
    return tf.control_dependencies([node])


def distinct(d: Draw, dtype: str) -> Array:
    return np.unique(d.array(dtype, [d.size(1, 9)]))


@draws(*versions("HashTable InitializeTable LookupTableImport LookupTableFind LookupTableSize"))
def fixed_table(d: Draw, op: str) -> Any:
    v2, (key, value) = "V2" * op.endswith("V2"), d.pick(PAIRS)
    table = d.call("HashTable" + v2, key_dtype=key, value_dtype=value)
    keys = distinct(d, key) if d.chance(0.9) else d.array(key, [9])
    fill = "LookupTableImport" if "Import" in op else "InitializeTable"
    d.step(d.call(fill + v2, table, keys, d.array(value, keys.shape)))
    found = d.call("LookupTableFind" + v2, table, d.array(key, d.shape()), d.array(value, []))
    return found, d.call("LookupTableSize" + v2, table)


@draws(
    *versions("MutableHashTable MutableHashTableOfTensors LookupTableInsert LookupTableExport"),
    "LookupTableRemoveV2",
)
def mutable_table(d: Draw, op: str) -> Any:
    v2, (key, value) = "V2" * op.endswith("V2"), d.pick(PAIRS)
    row = [d.size(1)] if "OfTensors" in op else []
    options = {"value_shape": row} if row else {}
    kind = op if op.startswith("Mutable") else "MutableHashTable" + v2
    table = d.call(kind, key_dtype=key, value_dtype=value, **options)
    for keys in (d.array(key, [d.size()]) for _ in range(2)):
        d.step(d.call("LookupTableInsert" + v2, table, keys, d.array(value, [len(keys), *row])))
    if v2:
        d.step(d.call("LookupTableRemoveV2", table, d.array(key, [2])))
    # Entries are exported in no order, so each is compared with what its key finds.
    keys, values = d.call("LookupTableExport" + v2, table, Tkeys=key, Tvalues=value)
    default = d.array(value, row)
    again = d.call("LookupTableFind" + v2, table, keys, default)
    found = d.call("LookupTableFind" + v2, table, d.array(key, d.shape()), default)
    return found, tf.equal(again, values)


@draws(*versions("InitializeTableFromTextFile"))
def vocabulary(d: Draw, op: str) -> Any:
    v2, count = "V2" * op.endswith("V2"), d.size(1)
    file = tempfile.NamedTemporaryFile()  # noqa: SIM115 (The graph keeps it open.)
    tf.compat.v1.get_default_graph().vocabulary = file
    end = d.pick(("\n", "\r\n"))
    file.write((end.join(f"w{i},{i * 7}" for i in range(count)) + d.pick(("", end))).encode())
    file.flush()
    table = d.call("HashTable" + v2, key_dtype="string", value_dtype="int64")
    d.step(
        d.call(
            op,
            table,
            scalar(file.name),
            key_index=d.pick((-2, 0)),
            value_index=d.pick((-1, 1, 1, 2)),
            vocab_size=d.pick((-1, -1, 2)),
            delimiter=",",
            offset=d.pick((0, 3)),
        )
    )
    keys = strings([b"w0", b"w2", b"w1,7"], [3])
    return d.call("LookupTableFind" + v2, table, keys, d.of("int64", -1))


@draws(*versions("Stack StackPush StackPop StackClose"))
def stack(d: Draw, op: str) -> Any:
    v2, dtype = "V2" * op.endswith("V2"), d.pick(TYPES)
    last = handle = d.call(
        "Stack" + v2, *[d.of("int32", d.integer(-1, 4))] * bool(v2), elem_type=dtype
    )
    results = []
    for push in (True, d.chance(), d.chance(), False):
        value = d.feed(d.array(dtype, d.shape()))
        with after(last):
            if push:
                last = d.call("StackPush" + v2, handle, value)
            else:
                last = d.call("StackPop" + v2, handle, elem_type=dtype)
        results.append(last)
    with after(last):
        return results, d.call("StackClose" + v2, handle)


def partly(d: Draw, shape: list[int]) -> list[int]:
    return [n if d.chance(0.7) else -1 for n in shape]


@draws(
    "TensorArrayV3 TensorArrayGradV3 TensorArrayWriteV3 TensorArrayReadV3 TensorArrayGatherV3",
    "TensorArrayScatterV3 TensorArrayConcatV3 TensorArraySplitV3 TensorArraySizeV3",
    "TensorArrayCloseV3",
)
def tensor_array(d: Draw, op: str) -> Any:
    dtype, shape, size = (
        "float32" if "Grad" in op else d.pick(TYPES),
        d.shape(1, 2, least=1),
        d.size(1),
    )
    handle, flow = d.call(
        "TensorArrayV3",
        d.of("int32", size),
        dtype=dtype,
        element_shape=unknown_as_none(partly(d, shape)),
        dynamic_size=d.chance(),
        clear_after_read=d.chance(0.3),
        identical_element_shapes=d.chance(),
    )
    order = d.of("int32", d.rng.permutation(size + d.chance(0.2)))
    if "Split" in op:
        whole = d.array(dtype, [size * shape[0], *shape[1:]])
        flow = d.call(op, handle, whole, d.of("int64", [shape[0]] * size), flow)
    else:
        rows = d.array(dtype, [len(order) - 1, *shape])
        flow = d.call("TensorArrayScatterV3", handle, order[1:].copy(), rows, flow)
        flow = d.call(
            "TensorArrayWriteV3", handle, d.of("int32", order[0]), d.array(dtype, shape), flow
        )
    if "Grad" in op:
        handle, flow = d.call(op, handle, flow, source="gradients")
        for _ in range(2):
            flow = d.call(
                "TensorArrayWriteV3", handle, d.of("int32", 0), d.array(dtype, shape), flow
            )
    count = d.call("TensorArraySizeV3", handle, flow)
    if "Read" in op:
        values = d.call(op, handle, d.of("int32", d.integer(0, size)), flow, dtype=dtype)
    elif "Concat" in op:
        values = d.call(op, handle, flow, dtype=dtype)
    else:
        values = d.call(
            "TensorArrayGatherV3", handle, d.uniform("int32", [3], 0, size), flow, dtype=dtype
        )
    with tf.control_dependencies([count, *tf.nest.flatten(values)]):
        return values, count, d.call("TensorArrayCloseV3", handle)


def new_list(d: Draw, op: str, dtype: str, shape: list[int], size: int) -> Any:
    """A list from `op` if that makes lists, else from any op that does."""
    makers = (
        "EmptyTensorList",
        *(f"TensorList{n}" for n in ("Reserve", "FromTensor", "Scatter", "ScatterV2", "Split")),
    )
    maker = op if op in makers else d.pick(makers[1:])
    pattern = d.index(-1 if d.chance(0.2) else partly(d, shape))
    rows = d.array(dtype, [size, *shape])
    if maker in makers[:2]:
        count = size if maker == makers[1] else d.pick((-1, size))
        return d.call(maker, pattern, d.of("int32", count), element_dtype=dtype)
    if maker.endswith("FromTensor"):
        return d.call(maker, rows, pattern)
    if maker.endswith("Split"):
        return d.call(maker, np.concatenate(rows), pattern, d.of("int64", [shape[0]] * size))
    indices = d.of("int32", d.rng.permutation(size + 1)[:size])
    return d.call(
        maker,
        rows,
        indices,
        pattern,
        *[d.of("int32", d.pick((-1, size + 1)))] * maker.endswith("V2"),
    )


@draws(
    "EmptyTensorList TensorListReserve TensorListFromTensor TensorListScatter TensorListScatterV2",
    "TensorListSplit TensorListResize TensorListLength TensorListElementShape TensorListPushBack",
    "TensorListPopBack TensorListGetItem TensorListSetItem TensorListStack TensorListGather",
    "TensorListScatterIntoExistingList TensorListConcat TensorListConcatV2 TensorListConcatLists",
)
def tensor_list(d: Draw, op: str) -> Any:
    dtype, shape, size = d.pick(TYPES), d.shape(1, 2, least=1), d.size(1)
    handle = new_list(d, op, dtype, shape, size)
    name, typed = op.removeprefix("TensorList"), {"element_dtype": dtype}
    index, pattern = d.of("int32", d.integer(0, size)), d.of("int32", partly(d, shape))
    some = d.of("int32", d.rng.permutation(size)[:2])
    results = []
    if name == "Resize":
        handle = d.call(op, handle, d.of("int32", d.size()))
    elif name in ("PushBack", "EmptyTensorList"):
        handle = d.call("TensorListPushBack", handle, d.array(dtype, shape))
    elif name == "PopBack":
        handle, *results = d.call(op, handle, pattern, **typed)
    elif name == "SetItem":
        handle = d.call(
            op, handle, index, d.array(dtype, shape), resize_if_index_out_of_bounds=d.chance()
        )
    elif name == "ScatterIntoExistingList":
        d.may_spoil = False  # TensorFlow checks neither the rows' shape nor gaps past the end.
        handle = d.call(op, handle, d.array(dtype, [len(some), *shape]), some + 1)
    elif name == "ConcatLists":
        handle = d.call(op, handle, handle, **typed)
    elif name in ("GetItem", "Gather"):
        results = [d.call(op, handle, index if name == "GetItem" else some, pattern, **typed)]
    elif name == "Concat":
        results = d.call(op, handle, element_shape=shape, **typed)
    elif name == "ConcatV2":
        results = d.call(
            op, handle, d.index([-1, *shape[1:]]), d.of("int64", [shape[0]] * (size + 1)), **typed
        )
    return (
        results,
        d.call("TensorListStack", handle, pattern, **typed),
        d.call("TensorListLength", handle),
        d.call("TensorListElementShape", handle, shape_type="int32"),
    )


@draws("OptionalNone OptionalFromValue OptionalHasValue OptionalGetValue")
def optional(d: Draw, op: str) -> Any:
    if op == "OptionalNone":
        return d.call("OptionalHasValue", d.call(op))
    types = [d.pick(TYPES) for _ in range(d.integer(1, 3))]
    some = d.call("OptionalFromValue", [d.array(dtype, d.shape()) for dtype in types])
    values = d.call("OptionalGetValue", some, output_types=types, output_shapes=[None] * len(types))
    return values, d.call("OptionalHasValue", some)
