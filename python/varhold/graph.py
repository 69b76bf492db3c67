"""Building graphs without TensorFlow. Ops and attributes have TensorFlow's names."""

import numbers
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from varhold import _graph
from varhold._arrays import Shape, as_dtype, code_of, pack
from varhold._resource import Path, Resource, listed
from varhold.errors import InvalidArgumentError


@dataclass(frozen=True)
class TensorShape:
    """Marks an attribute as a shape. None is an unknown rank or size."""

    dims: Sequence[int | None] | None


@dataclass(frozen=True)
class Function:
    """Marks an attribute as the name of a function."""

    name: str


def _shape(dims: Sequence[int | None] | None) -> Shape | None:
    return None if dims is None else tuple(-1 if size is None else size for size in dims)


def _attribute(value: Any) -> tuple[str, Any]:
    """The kind of one value, as varhold/graph.h names it, and the value in that kind's form."""
    if isinstance(value, (bool, np.bool_)):
        return "boolean", bool(value)
    if isinstance(value, numbers.Integral):
        return "int64", int(value)
    if isinstance(value, numbers.Real):
        return "float32", float(value)
    if isinstance(value, (str, bytes)):
        return "string", value.encode() if isinstance(value, str) else value
    if isinstance(value, (type, np.dtype)):
        return "type", code_of(as_dtype(value))
    if isinstance(value, TensorShape):
        return "shape", _shape(value.dims)
    if isinstance(value, Function):
        return "function", value.name
    return "tensor", pack(value)


def _attributes(name: str, value: Any) -> tuple[str, list[Any], bool]:
    is_list = isinstance(value, (list, tuple))
    items = [_attribute(item) for item in (value if is_list else [value])]
    kinds = {kind for kind, _ in items} or {"int64"}  # An empty list is of every kind.
    if kinds == {"int64", "float32"}:
        kinds.remove("int64")
    if len(kinds) > 1:
        raise InvalidArgumentError(f"the attribute {name!r} mixes {' and '.join(sorted(kinds))}")
    return kinds.pop(), [item for _, item in items], is_list


class Graph(Resource):
    """Nodes, in any order, for Client.session(). Each method gives back the node's name."""

    def __init__(self) -> None:
        self._handle = _graph.new_graph()
        self._lock = threading.RLock()  # A session reads the graph without the GIL.

    def __repr__(self) -> str:
        return self._repr(f"at {id(self):#x}")

    def placeholder(self, name: str, dtype: Any, shape: Sequence[int | None] | None = None) -> str:
        """A node to feed."""
        with self._lock:
            _graph.add_placeholder(self._handle, name, code_of(as_dtype(dtype)), _shape(shape))
        return name

    def constant(self, name: str, value: Any, dtype: Any = None) -> str:
        return self._add_value(name, value, dtype, False)

    def variable(self, name: str, value: Any, dtype: Any = None) -> str:
        """A variable that starts as `value` if the store lacks it."""
        return self._add_value(name, value, dtype, True)

    def node(
        self,
        name: str,
        op: str,
        inputs: str | Iterable[str] = (),
        /,
        device: str | None = None,
        **attributes: Any,
    ) -> str:
        """Any op. An input is "NODE", "NODE:INDEX" or "^NODE".

        An attribute's kind follows from its value: a bool, int, float, string, NumPy type, array,
        TensorShape or Function, or a list of one of those.
        """
        converted = {key: _attributes(key, value) for key, value in attributes.items()}
        with self._lock:
            _graph.add_node(self._handle, name, op, listed(inputs))
            for key, attribute in converted.items():
                _graph.set_attribute(self._handle, name, key, *attribute)
        return name if device is None else self.place(name, device)

    def place(self, name: str, device: str) -> str:
        """Puts a node on a device, such as "/job:worker/task:1"."""
        with self._lock:
            _graph.set_device(self._handle, name, device)
        return name

    def save(self, path: Path) -> None:
        """Writes a GraphDef, which sessions and the command line load like any model."""
        _graph.save_graph(self._handle, path)

    def _add_value(self, name: str, value: Any, dtype: Any, is_variable: bool) -> str:
        packed = pack(value, None if dtype is None else as_dtype(dtype))
        with self._lock:
            _graph.add_value(self._handle, name, packed, is_variable)
        return name
