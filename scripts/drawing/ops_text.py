"""Ops on strings and on serialized examples."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from .draw import COMPLEXES, FLOATS, INDICES, Array, Draw, draws
from .ops_arrays import unknown_as_none
from .ops_indexing import row_splits

LETTERS = "aaabB1  ,\t\néÉ"
NUMERALS = ("0", "-7", " 12 ", "+3", "1.5", "1e3", "-inf", "nan", "4294967296", "0x10", "", "1,5")
PATTERNS = (
    "a*",
    "a|ab",
    r"\w+",
    r"(a)(b)?",
    "[[:punct:] ]",
    r"\s+$",
    "(?i)b.",
    "^",
    r"\pL\b",
    ".*",
)
FEATURE_TYPES = ("int64", "float32", "string")


def strings(values: Sequence[bytes], shape: Sequence[int]) -> Array:
    return np.array(values, object).reshape(shape)


def texts(d: Draw, shape: Sequence[int], longest: int = 8) -> Array:
    def one() -> bytes:
        return "".join(d.pick(LETTERS) for _ in range(d.integer(0, longest))).encode()

    return strings([one() for _ in range(int(np.prod(shape)))], shape)


def scalar(text: str) -> Array:
    return strings([text.encode()], [])


@draws("AsString")
def as_string(d: Draw, op: str) -> Any:
    dtype = d.dtype()
    options: dict[str, Any] = {
        "width": d.pick((-1, 1, 9)),
        "fill": d.pick(("", " ", "0", "+", "-")),
    }
    if dtype in FLOATS + COMPLEXES:
        options |= {"precision": d.integer(-1, 4), d.pick(("scientific", "shortest")): d.chance()}
    x = texts(d, d.shape()) if dtype == "string" else d.array(dtype, d.shape(), special=True)
    return d.call(op, x, **options)


@draws("StringToNumber")
def to_number(d: Draw, op: str) -> Any:
    return d.call(op, scalar(d.pick(NUMERALS)), out_type=d.dtype(attribute="out_type"))


@draws("DecodeRaw")
def decode_raw(d: Draw, op: str) -> Any:
    dtype, shape, count = (
        d.dtype((*FLOATS, *INDICES, "uint8"), "out_type"),
        d.shape(high=2),
        d.size(),
    )
    little = d.chance()
    rows = [
        d.array(dtype, [count]).view(f"u{tf.as_dtype(dtype).size}")
        for _ in range(int(np.prod(shape)))
    ]
    data = strings([(row if little else row.byteswap()).tobytes() for row in rows], shape)
    return d.call(op, data, out_type=dtype, little_endian=little)


@draws("StringToHashBucket StringToHashBucketFast StringToHashBucketStrong")
def hash_bucket(d: Draw, op: str) -> Any:
    key = {"key": [d.integer(-9, 2**62), 7]} if op.endswith("Strong") else {}
    x = texts(d, d.shape(high=2), longest=d.pick((8, 40, 300)))
    return d.call(op, x, num_buckets=d.pick((1, 97, 2**62)), **key)


@draws("StringJoin")
def join(d: Draw, op: str) -> Any:
    shape = d.shape(high=2)
    parts = [texts(d, d.pick((shape, shape, []))) for _ in range(d.integer(1, 3))]
    return d.call(op, parts, separator=d.pick(("", ", ")))


@draws("ReduceJoin")
def reduce_join(d: Draw, op: str) -> Any:
    x = texts(d, d.shape(1, 3), longest=2)
    axes = d.rng.permutation(x.ndim)[: d.integer(0, x.ndim)] - d.pick((0, x.ndim))
    return d.call(op, x, d.of("int32", axes), keep_dims=d.chance(), separator=d.pick(("", "-")))


@draws("StringStrip StringLower StringUpper StringLength")
def each_string(d: Draw, op: str) -> Any:
    options = {"StringStrip": {}, "StringLength": {"unit": d.pick(("BYTE", "UTF8_CHAR"))}}
    return d.call(
        op, texts(d, d.shape(high=2)), **options.get(op, {"encoding": d.pick(("", "utf-8"))})
    )


@draws("Substr")
def substr(d: Draw, op: str) -> Any:
    shape, index = d.shape(high=2), d.pick(INDICES)
    x, places = np.asarray(texts(d, shape) + "aé".encode(), object), d.broadcastable(shape)
    # With characters, TensorFlow does not do what it documents for a negative length.
    unit, shortest = d.pick((("BYTE", -1), ("UTF8_CHAR", 0)))
    lengths = d.feed(d.uniform(index, places, shortest, 6))
    return d.call(op, x, d.uniform(index, places, -2, 3), lengths, unit=unit)


@draws("StringSplit StringSplitV2")
def split(d: Draw, op: str) -> Any:
    option = {"skip_empty": d.chance()} if op == "StringSplit" else {"maxsplit": d.integer(-1, 2)}
    return d.call(op, texts(d, [d.size()]), scalar(d.pick(("", " ", ", ", "aa"))), **option)


@draws("StringNGrams")
def ngrams(d: Draw, op: str) -> Any:
    splits = row_splits(d, d.size(), d.pick(INDICES))
    return d.call(
        op,
        texts(d, [splits[-1]], longest=2),
        splits,
        separator=d.pick(("", "|")),
        ngram_widths=[d.integer(1, 5) for _ in range(d.integer(1, 2))],
        left_pad="<",
        right_pad=">",
        pad_width=d.integer(-1, 2),
        preserve_short_sequences=d.chance(),
    )


@draws("RegexFullMatch StaticRegexFullMatch RegexReplace StaticRegexReplace")
def regex(d: Draw, op: str) -> Any:
    words = {"pattern": d.pick(PATTERNS)}
    options = {}
    if op.endswith("Replace"):
        words["rewrite"] = d.pick(("", "-", r"<\0>", r"\\", r"\2\1" * ("(a)" in words["pattern"])))
        options["replace_global"] = d.chance()
    given = words if op.startswith("Static") else {k: scalar(v) for k, v in words.items()}
    return d.call(op, texts(d, d.shape(high=2), longest=4), **given, **options)


@draws("Assert")
def assertion(d: Draw, op: str) -> Any:
    return d.call(op, d.array("bool", []), [d.array(d.dtype(), d.shape())])


@draws("Print PrintV2")
def quiet_print(d: Draw, op: str) -> Any:
    if op == "PrintV2":
        return d.call(op, scalar(""), end="")
    x = d.array(d.dtype(), d.shape())
    return d.call(op, x, [x], first_n=0)


@draws("StringFormat")
def string_format(d: Draw, op: str) -> Any:
    dtype, shape = d.pick((*FLOATS[:2], *INDICES, "bool", "string")), d.shape(high=3, least=1)
    x = texts(d, shape) if dtype == "string" else d.array(dtype, shape)
    return d.call(op, [x], template="x: {}.", placeholder="{}", summarize=d.pick((-1, 1, 3)))


def example(d: Draw, features: dict[str, tuple[str, int]]) -> bytes:
    """Holds most of the features, each with a multiple of its count of values, or that count."""
    message = tf.train.Example()
    for name, (dtype, count) in features.items():
        if d.chance(0.8):
            feature = message.features.feature[name]
            values = getattr(
                feature, {"int64": "int64", "float32": "float"}.get(dtype, "bytes") + "_list"
            )
            values.value.extend(
                d.array(dtype, [count if count > 0 else -count * d.size()]).tolist()
            )
    return bytes(message.SerializeToString())


@draws("ParseExample ParseExampleV2 ParseSingleExample")
def parse_example(d: Draw, op: str) -> Any:
    def kinds(prefix: str) -> dict[str, str]:
        return {f"{prefix}{i}": d.pick(FEATURE_TYPES) for i in range(d.integer(0, 2))}

    sparse, dense = kinds("s"), kinds("d") | {"x": "float32"}
    ragged = kinds("r") if op.endswith("V2") else {}
    shapes = [d.pick(([], [2], [2, 1], [-1], [-1, 2])) for _ in dense]
    defaults = [
        d.array(dtype, [] if -1 in shape else [0] if d.chance(0.1) else shape)
        for dtype, shape in zip(dense.values(), shapes, strict=True)
    ]
    features = {
        name: (dtype, -1) for name, dtype in (sparse | ragged | {"unasked": "int64"}).items()
    }
    features |= {n: (t, int(np.prod(s))) for (n, t), s in zip(dense.items(), shapes, strict=True)}
    single = op == "ParseSingleExample" or (op.endswith("V2") and d.chance(0.3))
    batch = [] if single else [d.size()]
    serialized = strings([example(d, features) for _ in range(int(np.prod(batch)))], batch)
    common = {
        "dense_defaults": defaults,
        "sparse_types": list(sparse.values()),
        "dense_shapes": [unknown_as_none(shape) for shape in shapes],
    }
    if op == "ParseSingleExample":
        return d.call(
            op,
            serialized,
            num_sparse=len(sparse),
            sparse_keys=list(sparse),
            dense_keys=list(dense),
            **common,
        )
    names = strings([], [0])
    if op == "ParseExample":
        return d.call(
            op, serialized, names, [scalar(k) for k in sparse], [scalar(k) for k in dense], **common
        )
    keys = [strings([k.encode() for k in group], [len(group)]) for group in (sparse, dense, ragged)]
    return d.call(
        op,
        serialized,
        names,
        *keys,
        num_sparse=len(sparse),
        ragged_value_types=list(ragged.values()),
        ragged_split_types=[d.pick(INDICES) for _ in ragged],
        **common,
    )
