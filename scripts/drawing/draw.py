"""What a generator draws its case with.

A generator builds a small TensorFlow graph around its op, and returns the tensors to compare.
TensorFlow and varhold then run that same graph:

    @draws("Neg", "Abs")
    def unary(d: Draw, op: str) -> Any:
        return d.call(op, x=d.array(d.dtype(FLOATS), d.shape()))

Generators draw valid cases. In some of those, `call` then spoils one array, to compare the errors.
"""

import functools
import importlib
import pkgutil
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt
import tensorflow as tf
from tensorflow.python.framework import kernels, op_def_registry

Array = npt.NDArray[Any]
T = TypeVar("T")

FLOATS = ("float32", "float64", "float16", "bfloat16")
COMPLEXES = ("complex64", "complex128")
INDICES = ("int32", "int64")
INTEGERS = (*INDICES, "int8", "int16", "uint8", "uint16", "uint32", "uint64")
REALS = FLOATS + INTEGERS
NUMBERS = REALS + COMPLEXES
EVERY_TYPE = (*NUMBERS, "bool", "string")

SPOILED_SHARE = 0.2
SPECIALS = (0.0, -0.0, 1.0, -1.0, 0.5, 2.5, np.inf, -np.inf, np.nan)


def input_names(op: str) -> list[str]:
    return [argument.name for argument in op_def_registry.get(op).input_arg]


def attribute_names(op: str) -> list[str]:
    return [attribute.name for attribute in op_def_registry.get(op).attr]


@functools.cache
def _offered_types(op: str, attribute: str) -> set[str]:
    numbers = {
        number
        for kernel in kernels.get_registered_kernels_for_op(op).kernel
        for constraint in kernel.constraint
        if kernel.device_type == "CPU" and constraint.name == attribute and not kernel.label
        for number in constraint.allowed_values.list.type
    }
    for declared in op_def_registry.get(op).attr:
        if declared.name == attribute and (allowed := set(declared.allowed_values.list.type)):
            numbers = numbers & allowed or allowed
    return {tf.as_dtype(number).name for number in numbers}


class Draw:
    """One case: its random numbers, its feeds, and the runs to make."""

    def __init__(self, op: str, seed: int, number: int) -> None:
        self.op = op
        self.rng = np.random.default_rng([seed, zlib.crc32(op.encode()), number])
        self.feeds: dict[str, Array] = {}
        self.steps: list[tuple[list[Any], list[Any]]] = []
        self.may_spoil = self.chance(SPOILED_SHARE)
        self.spoiled = False
        self.slack = 1.0
        """Scales the tolerance, for ops that TensorFlow itself computes less exactly."""
        self.sums = False
        """Terms may cancel, so errors count against the largest element and not each one."""
        self.random = False
        """Compare distributions and not elements."""

    def chance(self, probability: float = 0.5) -> bool:
        return bool(self.rng.random() < probability)

    def integer(self, low: int, high: int) -> int:
        """From `low` to `high`, both included."""
        return int(self.rng.integers(low, high + 1))

    def pick(self, choices: Sequence[T]) -> T:
        return choices[self.integer(0, len(choices) - 1)]

    def dtype(self, choices: Sequence[str] = EVERY_TYPE, attribute: str = "T") -> str:
        """One of `choices` that TensorFlow has a kernel for; float32 more often than the rest."""
        names = [name for name in choices if name in _offered_types(self.op, attribute)]
        names = names or list(choices)
        return "float32" if "float32" in names and self.chance(0.3) else self.pick(names)

    def size(self, least: int = 0, most: int = 5) -> int:
        """A dimension, seldom empty."""
        return 0 if least == 0 and self.chance(0.04) else self.integer(max(least, 1), most)

    def shape(self, low: int = 0, high: int = 4, least: int = 0) -> list[int]:
        """A shape with a rank from `low` to `high`. Now and then one dimension is long."""
        shape = [self.size(least) for _ in range(self.integer(low, high))]
        if shape and self.chance(0.15):
            shape[self.integer(0, len(shape) - 1)] = self.integer(6, 70)
        return shape

    def broadcastable(self, shape: Sequence[int]) -> list[int]:
        """A shape that broadcasts to `shape`."""
        if self.chance(0.3):
            return list(shape)
        return [1 if self.chance(0.3) else n for n in shape[self.integer(0, len(shape)) :]]

    def axis(self, rank: int) -> int:
        return self.integer(-rank, rank - 1)

    def uniform(self, dtype: str, shape: Sequence[int], low: float, high: float) -> Array:
        """Numbers in [low, high), or as near as the type allows."""
        kind = tf.as_dtype(dtype)
        values: Any = self.rng.uniform(max(low, 0) if kind.is_unsigned else low, high, shape)
        if kind.is_complex:
            values = values + 1j * self.rng.uniform(low, high, shape)
        return self.of(dtype, np.floor(values) if kind.is_integer else values)

    def array(self, dtype: str, shape: Sequence[int], special: bool = False) -> Array:
        """Small values; with `special`, also zeros, infinities, NaN and the integers' limits."""
        kind = tf.as_dtype(dtype)
        if kind.is_bool:
            return np.asarray(self.rng.random(shape) < 0.5)
        if dtype == "string":
            words = np.array([b"", b"a", b"b", b"ab", b"a\0b", "é".encode()], object)
            return np.asarray(words[self.rng.integers(0, len(words), shape)], object)
        values = self.uniform(dtype, shape, *((-9, 10) if kind.is_integer else (-3, 3)))
        if special and not kind.is_complex:
            odd = self.of(dtype, (kind.min, kind.max, 0, 1) if kind.is_integer else SPECIALS)
            values = np.where(self.rng.random(shape) < 0.2, self.rng.choice(odd, shape), values)
        return values

    def index(self, values: Any, dtype: str | None = None) -> Array:
        """`values` as int32 or int64."""
        return self.of(dtype or self.pick(INDICES), values)

    @staticmethod
    def of(dtype: str, values: Any) -> Array:
        return np.array(values, tf.as_dtype(dtype).as_numpy_dtype)

    def feed(self, array: Array) -> Any:
        """A placeholder for `array`. Its shape is unknown, so that the kernel makes the checks."""
        tensor = tf.compat.v1.placeholder(tf.string if array.dtype == object else array.dtype)
        self.feeds[tensor.name] = array
        return tensor

    def call(self, op: str, /, *inputs: Any, **arguments: Any) -> Any:
        """Adds a node, as tf.raw_ops does; inputs may also come in order.

        Arrays, alone or in lists, are fed.
        """
        arguments = dict(zip(input_names(op), inputs, strict=False)) | arguments
        lists = {k: list(v) if isinstance(v, list) else [v] for k, v in arguments.items()}
        places = [(v, i) for v in lists.values() for i, x in enumerate(v) if type(x) is np.ndarray]
        if places and op == self.op and self.may_spoil and not self.spoiled:
            values, i = self.pick(places)
            values[i] = self._spoil(values[i])
            self.spoiled = True
        for values, i in places:
            values[i] = self.feed(values[i])
        fed = {k: v if isinstance(arguments[k], list) else v[0] for k, v in lists.items()}
        return getattr(tf.raw_ops, op)(**fed)

    def step(self, results: Any, reference: Any = None) -> None:
        """Adds a run of these tensors and nodes, nested in any way, before the generator's result.

        If there is a `reference`, TensorFlow runs that in their place.
        """
        ours = tf.nest.flatten(results)
        self.steps.append((ours, ours if reference is None else tf.nest.flatten(reference)))

    def _spoil(self, array: Array) -> Array:
        if array.dtype.name in INDICES and array.size and self.chance():
            array = array.copy()
            array.flat[self.integer(0, array.size - 1)] = self.pick((-100, -1, 0, 100))
            return array
        shape = list(array.shape)
        if not shape or self.chance(0.25):
            shape.insert(self.integer(0, len(shape)), self.integer(1, 2))
        elif self.chance(0.33):
            del shape[self.axis(len(shape))]
        else:
            shape[self.axis(len(shape))] += 1
        filler = array if array.size else np.full(1, b"" if array.dtype == object else 0)
        return np.resize(filler.astype(array.dtype), shape)


Generator = Callable[[Draw, str], Any]
_GENERATORS: dict[str, Generator] = {}


def draws(*ops: str) -> Callable[[Generator], Generator]:
    """Names the ops that a generator draws cases for. Each string may hold several names."""

    def register(generator: Generator) -> Generator:
        for op in " ".join(ops).split():
            if _GENERATORS.setdefault(op, generator) is not generator:
                raise ValueError(f"{op} has two generators")
        return generator

    return register


def load_generators() -> dict[str, Generator]:
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if module.name.startswith("ops_"):
            importlib.import_module(f"{__package__}.{module.name}")
    return _GENERATORS
