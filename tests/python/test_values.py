"""What goes in comes out, and what would change on the way is refused."""

import array
import math

import ml_dtypes
import numpy as np
import pytest

import varhold

NUMBERS = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64"
DTYPES = [*NUMBERS.split(), "complex64", "complex128", "object"]
SHAPES = [(), (0,), (3, 0, 2), (7,), (4, 5), (2, 1, 3, 2, 2)]


def random_bits(rng, dtype, shape):
    """Any bit patterns, so NaNs with payloads, subnormals and NULs are among them."""
    count = math.prod(shape)
    if dtype == "object":
        strings = [rng.bytes(i % 5) + b"\0" * (i % 3) for i in range(count)]
        return np.array(strings, object).reshape(shape)
    if dtype == "bool":
        return np.asarray(rng.integers(0, 2, shape) == 1)
    return np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype).reshape(shape)


def assert_same_bits(got, want):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    assert (
        got.tolist() == want.tolist() if want.dtype == object else got.tobytes() == want.tobytes()
    )


def test_every_type_and_shape_round_trips_bit_for_bit_and_survives_sigkill(servers):
    rng = np.random.default_rng(0)
    values = {}
    with varhold.connect(servers.addresses) as client:
        for dtype in DTYPES:
            for shape in SHAPES:
                name, first = f"{dtype} {shape} é", random_bits(rng, dtype, shape)
                variable = client.create(name, first, partitions=2 if shape == (4, 5) else None)
                assert (variable.dtype, variable.shape) == (first.dtype, shape)
                assert_same_bits(variable.read(), first)
                values[name] = random_bits(rng, dtype, shape)
                variable.assign(values[name])
        servers.kill()
        servers.start()
        for got, want in zip(client.read(values), values.values(), strict=True):
            assert_same_bits(got, want)
    with varhold.connect(servers.addresses) as client:
        assert client.names() == sorted(values)
        for name, want in values.items():
            assert_same_bits(client[name].read(), want)


class OnlyDLPack:
    def __init__(self, values):
        self.__dlpack__ = values.__dlpack__


class LazilyNegated(OnlyDLPack):
    def is_neg(self):
        return True


def test_any_layout_and_protocol_gives_the_same_value(client):
    want = np.arange(12, dtype=np.float32).reshape(3, 4)
    w = client.create("w", shape=(3, 4))
    unaligned = np.frombuffer(b"\0" + want.tobytes(), np.float32, offset=1).reshape(3, 4)
    for value in (
        np.asfortranarray(want),
        want[::-1].copy()[::-1],
        want.astype(">f4"),
        want.astype(np.float16),
        want.astype(ml_dtypes.bfloat16),
        unaligned,
        memoryview(want),
        OnlyDLPack(want),
        OnlyDLPack(np.asfortranarray(want)),
        want.tolist(),
    ):
        w.multiply(0)
        w.assign(value)
        assert_same_bits(w.read(), want)
    assert_same_bits(client.create("a", array.array("h", [1, -2])).read(), np.int16([1, -2]))
    assert client.create("s", ["é", b"a\0"]).read().tolist() == ["é".encode(), b"a\0"]


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("float32", np.zeros(2)),
        ("float64", np.zeros(2, np.int64)),
        ("int32", np.zeros(2, np.uint32)),
        ("int32", np.zeros(2, bool)),
        ("bfloat16", np.zeros(2, np.float16)),
        ("int32", [1.5, 0]),
        ("int32", [math.nan, 0]),
        ("uint8", [256, 0]),
        ("uint64", [-1, 0]),
        ("int64", [2**63, 0]),
        ("bool", [2, 0]),
        ("float16", [1e6, 0]),
        ("float32", [1j, 0]),
        ("float32", ["1", "2"]),
        ("float32", [None, 1]),
        ("float32", [[1], [1, 2]]),
        ("float32", [1, 2, 3]),
        ("float32", np.ma.array(np.float32([1, 2]), mask=[0, 1])),
        ("float32", {"a": 1}),
        ("float32", LazilyNegated(np.float32([1, 2]))),
        ("string", [1, 2]),
        ("string", np.zeros(2)),
    ],
)
def test_a_value_that_would_change_is_refused(client, dtype, value):
    w = client.create("w", shape=[2], dtype=dtype)
    version = w.version
    with pytest.raises(varhold.InvalidArgumentError, match="'w'"):
        w.assign(value)
    assert w.version == version


def test_python_numbers_take_the_variables_type_exactly(client):
    assert client.create("u", [2**64 - 1, 1.0], dtype="uint64").read().tolist() == [2**64 - 1, 1]
    assert client.create("i", [2**53 + 1, 2.0], dtype="int64").read().tolist() == [2**53 + 1, 2]
    assert client.create("f", 2**70, dtype="float32").read() == 2.0**70
    assert client.create("b", 0.5, dtype="bfloat16").read() == 0.5
    with pytest.raises(varhold.InvalidArgumentError, match="datetime64"):
        client.create("d", np.zeros(2, "datetime64[s]"))


def test_out_is_filled_and_returned_whatever_its_layout(client):
    want = np.arange(6, dtype=np.int32).reshape(2, 3)
    w = client.create("w", want)
    for out in (np.zeros((2, 3), "i4"), np.zeros((3, 2), "i4").T, np.zeros((2, 3), ">i4")):
        assert w.read(out) is out
        assert out.tolist() == want.tolist()
    behind = np.zeros((2, 3), "i4")
    w.gather([1, 0], out=OnlyDLPack(behind))
    assert behind.tolist() == want[::-1].tolist()
    assert w.read(np.zeros(3, "i4"), index=1).tolist() == [3, 4, 5]

    frozen = np.broadcast_to(np.int32(0), (2, 3))
    with pytest.raises(varhold.InvalidArgumentError, match="broadcast"):
        w.read(np.lib.stride_tricks.as_strided(behind, strides=(0, 4)))
    for out in (np.zeros((2, 3)), np.zeros(6, "i4"), np.zeros((2, 6), "i4")[:, ::3], frozen, [0]):
        with pytest.raises(varhold.InvalidArgumentError):
            w.read(out)
