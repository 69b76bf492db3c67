"""From whatever a caller passes to the tensors of the C library, and back to NumPy."""

import cmath
import functools
import numbers
import types
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from varhold import _store
from varhold.errors import InvalidArgumentError, UnsupportedError

Array = NDArray[Any]
DType = np.dtype[Any]
Shape = tuple[int, ...]
Packed = tuple[int, Shape, Any]  # The type's number, the shape, and a buffer or a list of bytes.

STRING: DType = np.dtype(object)
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
_INT64: DType = np.dtype(np.int64)
_TEXT_KINDS = "OSUT"


@functools.cache
def dtype_of(code: int) -> DType:
    name = _store.dtype_name(code)
    if name in ("resource", "variant", "unknown"):
        raise UnsupportedError(f"a tensor of type {name} has no value outside its graph")
    return STRING if name == "string" else np.dtype(name)


@functools.cache
def code_of(dtype: DType) -> int:
    return _store.dtype_code("string" if dtype.kind in _TEXT_KINDS else dtype.name)


def as_dtype(dtype: Any) -> DType:
    """The stored type for anything that np.dtype() takes, or for "string"."""
    try:
        found = STRING if isinstance(dtype, str) and dtype == "string" else np.dtype(dtype)
    except TypeError:
        raise InvalidArgumentError(f"{dtype!r} is no element type") from None
    return dtype_of(code_of(found))


def type_name(dtype: DType) -> str:
    return "string" if dtype.kind in _TEXT_KINDS else dtype.name


def _from_dlpack(value: Any) -> Array:
    if getattr(value, "requires_grad", False):
        value = value.detach()
    if hasattr(value, "is_neg") and value.is_neg():  # PyTorch would export it without the sign.
        raise InvalidArgumentError("the tensor is lazily negated; call resolve_neg() first")
    try:
        capsule = value.__dlpack__()
    except (BufferError, RuntimeError) as error:
        raise InvalidArgumentError(f"cannot take the tensor's memory: {error}") from error
    kind, address, shape, strides = _store.describe_dlpack(capsule)
    dtype = _dlpack_dtype(*kind)
    if 0 in shape:
        return np.empty(shape, dtype)
    layout = {"shape": shape, "strides": strides, "typestr": f"|V{dtype.itemsize}"}
    interface = {"version": 3, "data": (address, False), **layout}
    holder = types.SimpleNamespace(__array_interface__=interface, capsule=capsule)
    return np.asarray(holder).view(dtype)


@functools.cache
def _dlpack_dtype(code: int, bits: int, lanes: int) -> DType:
    family = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}.get(code)
    if family is None or lanes != 1:
        raise InvalidArgumentError(f"DLPack's type {code} of {bits} bits is no element type")
    return dtype_of(_store.dtype_code(family if family == "bool" else f"{family}{bits}"))


def view(value: Any) -> Array | None:
    """An array over the memory of `value`, or None if that has no element type of its own."""
    if isinstance(value, np.ndarray):
        if hasattr(value, "mask") and np.any(value.mask):
            raise InvalidArgumentError("masked elements have no value to store; fill them first")
        return np.asarray(value)
    if isinstance(value, (int, float, complex, list, tuple, str, np.generic)):
        return None
    try:
        return np.asarray(memoryview(value))
    except (TypeError, ValueError, BufferError):
        pass
    if hasattr(value, "__dlpack__"):
        return _from_dlpack(value)
    return np.asarray(value) if hasattr(value, "__array__") else None


def _kind(dtype: DType) -> str:
    return "f" if dtype == BFLOAT16 else dtype.kind


@functools.cache
def _widens(given: DType, wanted: DType) -> bool:
    """Whether `wanted` is the same kind of number, and holds every value of `given`."""
    if given.newbyteorder("=") == wanted:
        return True
    kinds = _kind(given) + _kind(wanted)
    return kinds in ("ii", "uu", "ui", "ff", "cc") and given.itemsize < wanted.itemsize


def _exact_integer(number: Any, dtype: DType) -> int:
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if number.imag == 0 and cmath.isfinite(number.real / 2**64):
        integer = int(number.real)
        if integer == number and low <= integer <= high:
            return integer
    raise InvalidArgumentError(f"{number!r} is no {dtype}")


@functools.cache
def _largest(dtype: DType) -> float:
    """The largest float that `dtype` holds, or -1 if it is not a floating type."""
    return float(ml_dtypes.finfo(dtype).max) if _kind(dtype) == "f" else -1


def _from_numbers(value: Any, dtype: DType) -> Array:
    """Python's numbers in the type wanted. Floats round, but nothing overflows or is cut off."""
    # The usual cases are a number or a flat list, and these checks cost less than NumPy's.
    items = value if type(value) is list else [value]
    if set(map(type, items)) <= {float, int} and sum(map(abs, items)) <= _largest(dtype):
        return np.array(value, float).astype(dtype)
    found = np.asarray(value)
    if found.dtype == dtype:
        return found
    if found.dtype.kind in _TEXT_KINDS:
        for item in np.asarray(value, object).flat:
            if not isinstance(item, numbers.Number):
                raise InvalidArgumentError(f"a {type(item).__name__} is no {dtype}")
        found = np.asarray(value, complex if dtype.kind == "c" else float)
    if _kind(found.dtype) not in "biufc":
        raise InvalidArgumentError(f"the value holds {found.dtype}, not {dtype}")
    if dtype.kind in "biu":
        if found.dtype.kind in "biu":
            converted = found.astype(dtype)
            if (converted == found).all():
                return converted
        # By way of floats, large integers would have lost their last digits.
        exact = [_exact_integer(item, dtype) for item in np.asarray(value, object).flat]
        return np.array(exact, dtype).reshape(found.shape)
    if found.dtype.kind == "c" and dtype.kind != "c":
        raise InvalidArgumentError(f"a complex number is no {dtype}")
    with np.errstate(over="ignore"):
        converted = found.astype(dtype)
    overflowed = np.isinf(converted) & ~np.isinf(found)
    if overflowed.any():
        raise InvalidArgumentError(f"{found[overflowed][0]} is too large for {dtype}")
    return converted


def _from_python(value: Any, dtype: DType | None) -> Array:
    try:
        if dtype is None:
            found = np.asarray(value)
            if found.dtype.kind not in _TEXT_KINDS:
                return found
        elif dtype != STRING:
            return _from_numbers(value, dtype)
        # NumPy's own string types drop NULs from the end.
        return np.asarray(value, object)
    except InvalidArgumentError:
        raise
    except (ValueError, TypeError, OverflowError) as error:
        raise InvalidArgumentError(f"the value is no array: {error}") from error


def _encode(item: Any) -> bytes:
    if isinstance(item, (bytes, bytearray)):
        return bytes(item)
    if isinstance(item, str):
        return item.encode()
    raise InvalidArgumentError(
        f"elements must be all strings, or all numbers of up to 64 bits, not {item!r:.40}"
    )


def pack(value: Any, dtype: DType | None = None) -> Packed:
    """`value` as a tensor of `dtype`, or with None of its own type. Copies only if it must."""
    if type(value) is np.ndarray:
        array = value
    else:
        is_text = isinstance(value, bytes) and dtype != np.uint8
        found = None if is_text else view(value)
        array = _from_python(value, dtype) if found is None else found
    given = array.dtype
    if dtype is None:
        dtype = dtype_of(code_of(given))
    if dtype is STRING and given.kind in _TEXT_KINDS:
        return code_of(STRING), array.shape, [_encode(item) for item in array.flat]
    if given != dtype and not _widens(given, dtype):
        raise InvalidArgumentError(
            f"the value is {type_name(given)}, where {type_name(dtype)} is needed; "
            "convert it first, as with astype()"
        )
    flags = array.flags
    if given != dtype or not (flags.c_contiguous and flags.aligned):
        array = array.astype(dtype, order="C")
    return code_of(dtype), array.shape, array


def pack_ids(ids: Any) -> Packed | None:
    """Row numbers of any integer type. Booleans are refused, since they would mean a mask."""
    if ids is None:
        return None
    array = view(ids)
    if array is None:
        array = _from_python(ids, None)
        if array.size == 0:
            array = array.astype(_INT64)
    if array.dtype.kind not in "iu":
        raise InvalidArgumentError(f"ids must be integers, not {type_name(array.dtype)}")
    if array.dtype.kind == "u" and array.itemsize == _INT64.itemsize:
        array = _from_numbers(array, _INT64)
    return pack(array, None if array.dtype == np.int32 else _INT64)


def unpack(packed: Packed) -> Array:
    code, shape, data = packed
    dtype = dtype_of(code)
    if dtype is STRING:
        return np.array(data, object).reshape(shape)
    return np.ndarray(shape, dtype, data)


def target(out: Any, dtype: DType) -> tuple[Array, Packed | None]:
    """An array over `out` and, if the library can fill that in place, its tensor."""
    array = view(out)
    flags = None if array is None else array.flags
    # What NumPy had to copy out of an object could not carry the values back.
    if array is None or flags is None or not flags.writeable or not _shares(array, out):
        raise InvalidArgumentError("out must be a writable array, buffer or DLPack tensor")
    exact = array.dtype == dtype
    if not exact and array.dtype.newbyteorder("=") != dtype:
        raise InvalidArgumentError(f"out is {array.dtype}, where {type_name(dtype)} is needed")
    in_place = exact and flags.c_contiguous and flags.aligned and dtype is not STRING
    layout = array.shape, array.strides
    if not flags.c_contiguous and any(n > 1 and not step for n, step in zip(*layout, strict=True)):
        raise InvalidArgumentError("out is broadcast, so its elements share their memory")
    return array, (code_of(dtype), array.shape, array) if in_place else None


def _shares(array: Array, out: Any) -> bool:
    return array is out or array.base is not None or array.size == 0
