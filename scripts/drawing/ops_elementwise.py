"""Ops that work element by element, and broadcasting."""

from typing import Any

import numpy as np
import tensorflow as tf

from .draw import COMPLEXES, FLOATS, INDICES, INTEGERS, NUMBERS, REALS, Array, Draw, draws


def pair(d: Draw, dtype: str, special: bool) -> list[Array]:
    shape = d.shape()
    return [d.array(dtype, d.broadcastable(shape), special) for _ in range(2)]


def alpha(d: Draw, op: str) -> dict[str, float]:
    return {"alpha": d.pick((0.2, -0.5, 2.0))} if op.startswith("Leaky") else {}


@draws(
    "Abs Neg Sign Square Sqrt Rsqrt Reciprocal Inv Floor Ceil Rint Round Exp Expm1 Log Log1p",
    "Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh Sigmoid Erf Erfc Lgamma Digamma",
    "IsNan IsInf IsFinite Invert PopulationCount Conj",
    "Relu Relu6 LeakyRelu Elu Selu Softplus Softsign",
)
def unary(d: Draw, op: str) -> Any:
    # TensorFlow's Round turns every integer into 0.
    dtype = d.dtype(FLOATS if op in ("LeakyRelu", "Round") else NUMBERS)
    x = d.array(dtype, d.shape(), special=True)
    if op == "Erf" and x.dtype == np.float64:  # TensorFlow gives NaN for infinities.
        x = np.asarray(np.clip(x, -1e10, 1e10))
    if op == "Relu6":
        x = np.asarray(x + x + x)
    d.slack = 10 if op in ("Digamma", "Tan") else 1  # Near their poles.
    return d.call(op, x, **alpha(d, op))


@draws(
    "Add AddV2 Sub Mul SquaredDifference Maximum Minimum Less LessEqual Greater GreaterEqual",
    "DivNoNan MulNoNan Xdivy Xlogy Xlog1py Atan2 BitwiseAnd BitwiseOr BitwiseXor",
    "LeftShift RightShift",
)
def binary(d: Draw, op: str) -> Any:
    return d.call(op, *pair(d, d.dtype(), special=True))


@draws("Div RealDiv FloorDiv TruncateDiv Mod FloorMod TruncateMod")
def division(d: Draw, op: str) -> Any:
    dtype = d.dtype(NUMBERS)
    x, y = pair(d, dtype, special=dtype in FLOATS)
    if d.chance(0.9):
        y = np.where(y == 0, d.of(dtype, 3), y)
    return d.call(op, x=x, y=y)


@draws("Pow")
def power(d: Draw, op: str) -> Any:
    dtype = d.dtype(NUMBERS)
    x, y = pair(d, dtype, special=dtype in FLOATS)
    if dtype in INTEGERS and d.chance(0.9):
        y = np.asarray(np.abs(y))
    return d.call(op, x=x, y=d.of(dtype, 2) if d.chance(0.2) else y)


@draws("Equal NotEqual")
def equality(d: Draw, op: str) -> Any:
    x, y = pair(d, d.dtype(), special=True)
    return d.call(op, x=x, y=y, incompatible_shape_error=d.chance())


@draws("ApproximateEqual")
def approximate(d: Draw, op: str) -> Any:
    dtype, shape = d.dtype(FLOATS), d.shape()
    return d.call(
        op, x=d.array(dtype, shape), y=d.array(dtype, shape), tolerance=d.pick((0.1, 2.0))
    )


@draws("LogicalAnd LogicalOr LogicalNot")
def logic(d: Draw, op: str) -> Any:
    return d.call(op, *pair(d, "bool", False)[op == "LogicalNot" :])


@draws(
    "TanhGrad SigmoidGrad SqrtGrad RsqrtGrad ReciprocalGrad InvGrad",
    "ReluGrad Relu6Grad LeakyReluGrad EluGrad SeluGrad SoftplusGrad SoftsignGrad",
)
def gradient(d: Draw, op: str) -> Any:
    dtype, shape = d.dtype(FLOATS if op == "LeakyReluGrad" else NUMBERS), d.shape()
    d.slack = 4
    return d.call(op, d.array(dtype, shape), d.array(dtype, shape), **alpha(d, op))


@draws("AddN AccumulateNV2")
def add_n(d: Draw, op: str) -> Any:
    dtype, shape = d.dtype(NUMBERS if op == "AddN" else FLOATS[:2]), d.shape()
    d.sums = True
    inputs = [d.array(dtype, shape) for _ in range(d.integer(1, 10))]
    if op == "AddN":
        return d.call(op, inputs=inputs)
    d.may_spoil = False
    d.step(d.call(op, inputs=inputs, shape=shape), d.call("AddN", inputs=inputs))
    return None


@draws("ClipByValue")
def clip(d: Draw, op: str) -> Any:
    dtype, shape = d.dtype(REALS), d.shape()
    low = d.uniform(dtype, shape if d.chance() else [], -2, 1)
    high = d.uniform(dtype, shape if d.chance() else [], 1, 3)
    return d.call(op, t=d.array(dtype, shape), clip_value_min=low, clip_value_max=high)


@draws("CheckNumerics")
def check_numerics(d: Draw, op: str) -> Any:
    return d.call(op, tensor=d.array(d.dtype(FLOATS), d.shape(), d.chance()), message="here")


@draws("Cast")
def cast(d: Draw, op: str) -> Any:
    source, target = d.pick((*NUMBERS, "bool")), d.pick((*NUMBERS, "bool"))
    undefined = source in FLOATS + COMPLEXES and target in INTEGERS  # Outside the target's range.
    low = 0 if tf.as_dtype(target).is_unsigned else -100
    x = d.uniform(source, d.shape(), low, 100) if undefined else d.array(source, d.shape(), True)
    # From float64 to complex64, TensorFlow truncates the whole mantissa away.
    truncate = d.chance(0.3) and (source, target) != ("float64", "complex64")
    return d.call(op, x=x, DstT=target, Truncate=truncate)


@draws("Real Imag Angle ComplexAbs Complex")
def complex_parts(d: Draw, op: str) -> Any:
    part, whole = d.pick((("float32", "complex64"), ("float64", "complex128")))
    if op == "Complex":
        return d.call(op, *pair(d, part, False), Tout=whole)
    return d.call(op, d.array(whole, d.shape()), Tout=part)


@draws("Select SelectV2")
def select(d: Draw, op: str) -> Any:
    dtype, shape = d.dtype(), d.shape()
    shapes = [d.pick(([], shape[:1], shape)), shape, shape]
    if op == "SelectV2":
        shapes = [d.broadcastable(shape) for _ in shapes]
    condition, x, y = map(d.array, ("bool", dtype, dtype), shapes)
    return d.call(op, condition, x, y) if op == "SelectV2" else d.call(op, condition, x=x, y=y)


@draws("BroadcastTo")
def broadcast_to(d: Draw, op: str) -> Any:
    shape = d.shape()
    return d.call(op, input=d.array(d.dtype(), d.broadcastable(shape)), shape=d.index(shape))


@draws("BroadcastArgs BroadcastGradientArgs")
def broadcast_args(d: Draw, op: str) -> Any:
    shape, dtype = d.shape(), d.pick(INDICES)
    return d.call(op, *(d.index(d.broadcastable(shape), dtype) for _ in range(2)))
