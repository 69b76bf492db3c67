"""Variables of both kinds: reads, assignments, scatters and optimizers."""

import itertools
from typing import Any

import numpy as np
import tensorflow as tf

from .draw import (
    EVERY_TYPE,
    FLOATS,
    INDICES,
    NUMBERS,
    REALS,
    Array,
    Draw,
    attribute_names,
    draws,
    input_names,
)


class Variable:
    """A variable of the kind that the drawn op takes. It has no value before `assign`."""

    def __init__(self, d: Draw, dtype: str, shape: list[int], name: str = "v") -> None:
        self.d, self.dtype = d, dtype
        self.is_resource = "Resource" in d.op or d.op.endswith(("Op", "Shape", "OnRead"))
        op = (
            "VarHandleOp"
            if self.is_resource
            else "Variable"
            if d.op == "Variable"
            else "VariableV2"
        )
        self.handle = d.call(op, dtype=dtype, shape=shape, shared_name=name, name=name)

    def assign(self, value: Array) -> "Variable":
        op = "AssignVariableOp" if self.is_resource else "Assign"
        self.d.step(self.d.call(op, self.handle, self.d.feed(value)))
        return self

    def read(self) -> Any:
        if self.is_resource:
            return self.d.call("ReadVariableOp", self.handle, dtype=self.dtype)
        return tf.identity(self.handle)


def filled(d: Draw, dtype: str, shape: list[int]) -> Variable:
    return Variable(d, dtype, shape).assign(d.array(dtype, shape))


@draws(
    "VarHandleOp VariableV2 Variable ReadVariableOp Assign AssignVariableOp",
    "AssignAdd AssignSub AssignAddVariableOp AssignSubVariableOp",
)
def assignment(d: Draw, op: str) -> Any:
    dtype, shape = d.dtype(NUMBERS if "Add" in op or "Sub" in op else EVERY_TYPE), d.shape()
    variable = Variable(d, dtype, shape)
    if op.startswith("Assign") or 0 in shape or d.chance(0.9):
        variable.assign(d.array(dtype, shape))
    if op.startswith("Assign"):
        checked = {"validate_shape": True} if op == "AssignVariableOp" else {}
        d.step(d.call(op, variable.handle, d.array(dtype, shape), **checked))
    return variable.read()


@draws("VarIsInitializedOp IsVariableInitialized VariableShape DisableCopyOnRead")
def question(d: Draw, op: str) -> Any:
    dtype, shape = d.dtype(), d.shape(least=1)  # To TensorFlow, an empty one always has a value.
    variable = Variable(d, dtype, shape)
    if "Initialized" in op:
        d.step(d.call(op, variable.handle))
    variable.assign(d.array(dtype, shape))
    more = {"out_type": d.pick(INDICES)} if op == "VariableShape" else {}
    return d.call(op, variable.handle, **more), variable.read()


def coordinates(d: Draw, shape: list[int], distinct: bool) -> tuple[Array, list[int]]:
    """Indices into the first dimensions of `shape`, and the shape of what they name."""
    depth = d.integer(1, len(shape))
    every = np.argwhere(np.ones(shape[:depth]))
    count = min(d.size(), len(every))
    chosen = every[d.rng.choice(len(every), count, replace=not distinct)]
    return d.index(chosen), [count, *shape[depth:]]


@draws("ResourceGather ResourceGatherNd")
def gather(d: Draw, op: str) -> Any:
    dtype, shape = d.dtype(attribute="dtype"), d.shape(1, least=1)
    handle = filled(d, dtype, shape).handle
    if op == "ResourceGatherNd":
        return d.call(op, handle, coordinates(d, shape, False)[0], dtype=dtype)
    batch = d.integer(0, len(shape) - 1) * d.chance(0.3)
    indices = d.uniform(d.pick(INDICES), shape[:batch] + d.shape(0, 2), 0, shape[batch])
    return d.call(op, handle, indices, dtype=dtype, batch_dims=batch)


def both_kinds(*names: str) -> list[str]:
    return [kind + name for name in " ".join(names).split() for kind in ("", "Resource")]


@draws(
    *both_kinds(
        "ScatterUpdate ScatterAdd ScatterSub ScatterMul ScatterDiv ScatterMin ScatterMax",
        "ScatterNdUpdate ScatterNdAdd ScatterNdSub ScatterNdMin ScatterNdMax",
    )
)
def scatter(d: Draw, op: str) -> Any:
    attribute = "dtype" if "dtype" in attribute_names(op) else "T"
    dtype, shape = d.dtype(EVERY_TYPE if "Update" in op else REALS, attribute), d.shape(1, least=1)
    variable = filled(d, dtype, shape)
    if "Nd" in op:
        indices, named = coordinates(d, shape, "Update" in op)
    else:
        indices = d.uniform(
            d.pick(INDICES), [d.size() for _ in range(d.integer(0, 2))], 0, shape[0]
        )
        named = [] if d.chance(0.2) else [*indices.shape, *shape[1:]]
    updates = d.uniform(dtype, named, 1, 3) if op[-3:] in ("Div", "Mul") else d.array(dtype, named)
    d.sums, d.slack = True, 4
    d.step(d.call(op, variable.handle, indices, updates))
    return variable.read()


@draws(*both_kinds("StridedSliceAssign"))
def slice_assignment(d: Draw, op: str) -> Any:
    dtype, shape, index = d.dtype(), d.shape(1), d.pick(INDICES)
    variable = filled(d, dtype, shape)
    cuts = [(d.integer(-6, 6), d.integer(-6, 6), d.pick((1, 1, 2, -1))) for _ in shape]
    mask = d.integer(0, 2 ** len(shape) - 1)
    slices = [slice(None if mask >> i & 1 else cut[0], *cut[1:]) for i, cut in enumerate(cuts)]
    value = d.array(dtype, np.empty(shape)[tuple(slices)].shape)
    lists = [d.index(column, index) for column in zip(*cuts, strict=True)]
    d.step(d.call(op, variable.handle, *lists, value, begin_mask=mask))
    return variable.read()


DENSE_ONLY = "GradientDescent Adam AdaMax AddSign PowerSign"
ALSO_SPARSE = (
    "ProximalGradientDescent Momentum Adagrad AdagradV2 ProximalAdagrad AdagradDA Adadelta "
    "RMSProp CenteredRMSProp Ftrl FtrlV2"
)
FLAGS = ("use_nesterov", "update_slots", "multiply_linear_by_lr")


def setting(d: Draw, dtype: str, name: str) -> Array:
    if name == "global_step":
        return d.of("int64", d.integer(1, 9))
    if name == "lr_power":
        return d.of(dtype, d.pick((-0.5, -0.3, 0)))
    if name in ("l1", "l2") and d.chance(0.3):
        return d.of(dtype, 0)
    return d.uniform(dtype, [], 0.1, 0.9)


@draws(
    *both_kinds(*(f"Apply{name}" for name in f"{DENSE_ONLY} {ALSO_SPARSE}".split())),
    *both_kinds(*(f"SparseApply{name}" for name in ALSO_SPARSE.split())),
    "ResourceApplyKerasMomentum ResourceSparseApplyKerasMomentum ResourceApplyAdamWithAmsgrad",
)
def optimizer(d: Draw, op: str) -> Any:
    dtype, shape = d.dtype(FLOATS), d.shape(1, 3, least=1) if "Sparse" in op else d.shape(0, 3)
    d.sums, d.slack = True, 10
    d.may_spoil &= "SparseApplyAdagradDA" not in op  # TensorFlow would divide by a step of 0.
    names = input_names(op)
    settings = ("lr", "alpha", "beta1_power", "grad")  # One of these follows the variables.
    variables = []
    for name in itertools.takewhile(lambda name: name not in settings, names):
        low, high = (-1, 1) if name in ("var", "linear", "mg") else (2, 3)
        variables.append(Variable(d, dtype, shape, name).assign(d.uniform(dtype, shape, low, high)))
    flags = {name: d.chance() for name in FLAGS if name in attribute_names(op)}
    for _ in range(2):
        given = {name: setting(d, dtype, name) for name in names[len(variables) :]}
        rows = shape
        if "Sparse" in op:
            given["indices"] = d.uniform(d.pick(INDICES), [d.size()], 0, shape[0])
            rows = [len(given["indices"]), *shape[1:]]
        given["delta" if "delta" in names else "grad"] = d.uniform(dtype, rows, -1, 1)
        d.step(d.call(op, *(variable.handle for variable in variables), **given, **flags))
    return [variable.read() for variable in variables]
