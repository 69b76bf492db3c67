"""Random ops. The stateless ones must give TensorFlow's numbers, the others its distributions."""

from typing import Any

import numpy as np

from .draw import FLOATS, INDICES, Array, Draw, draws

SAMPLES = 20_000


def seeds(d: Draw) -> dict[str, int]:
    d.random, d.may_spoil = True, False
    return {"seed": d.integer(1, 99), "seed2": d.integer(0, 99)}


def bounds(d: Draw, dtype: str) -> list[Array]:
    low = d.integer(-50, 50)
    return [d.of(dtype, low), d.of(dtype, low + d.pick((0, 1, 7, 7, 1000, 2**30)))]


def seed_input(d: Draw) -> Array:
    return d.uniform(d.pick(INDICES), [2], -(2**31), 2**31)


@draws("RandomUniform RandomStandardNormal TruncatedNormal RandomUniformInt")
def stateful(d: Draw, op: str) -> Any:
    shape = d.index(d.pick(([SAMPLES], [SAMPLES // 10, 5, 2], [3, 0], [])))
    if op == "RandomUniformInt":
        return d.call(op, shape, *bounds(d, d.pick(INDICES)), **seeds(d))
    return d.call(op, shape, dtype=d.pick(FLOATS), **seeds(d))


@draws(
    "StatelessRandomUniform StatelessRandomNormal StatelessTruncatedNormal",
    "StatelessRandomUniformInt StatelessRandomUniformV2 StatelessRandomNormalV2",
    "StatelessTruncatedNormalV2 StatelessRandomUniformIntV2 StatelessRandomUniformFullIntV2",
)
def stateless(d: Draw, op: str) -> Any:
    shape, source = d.index(d.shape()), [seed_input(d)]
    if "V2" in op:
        key, counter = (d.rng.integers(0, 2**64, n, np.uint64) for n in (1, 2))
        if d.chance(0.2):
            counter[0] = 2**64 - 2  # The counter carries.
        source = [key, counter, d.of("int32", d.pick((1, 3)))]
    if "FullInt" in op:
        return d.call(op, shape, *source, dtype=d.pick((*INDICES, "uint32", "uint64")))
    if "Int" in op:
        return d.call(op, shape, *source, *bounds(d, d.pick(INDICES)))
    return d.call(op, shape, *source, dtype=d.pick(FLOATS))


@draws("StatelessRandomGetKeyCounter StatelessRandomGetKeyCounterAlg StatelessRandomGetAlg")
def key_and_counter(d: Draw, op: str) -> Any:
    return d.call(op, *[seed_input(d)] * ("Key" in op))


@draws("Multinomial StatelessMultinomial")
def multinomial(d: Draw, op: str) -> Any:
    logits, index = d.array(d.dtype(FLOATS), [d.size(), d.size(1)], d.chance(0.3)), d.pick(INDICES)
    if op == "Multinomial":
        return d.call(op, logits, d.of("int32", SAMPLES), output_dtype=index, **seeds(d))
    return d.call(op, logits, d.of("int32", d.size()), seed_input(d), output_dtype=index)


@draws("RandomShuffle")
def shuffle(d: Draw, op: str) -> Any:
    rows = d.of(d.pick(("float32", "int64")), np.arange(2 * SAMPLES).reshape(-1, 2))
    shuffled = d.call(op, rows, **seeds(d))
    return shuffled, shuffled - d.feed(rows)


@draws("UniformCandidateSampler LogUniformCandidateSampler")
def candidate_sampler(d: Draw, op: str) -> Any:
    classes, width, unique = d.integer(2000, 5000), d.size(1), d.chance()
    true_classes = d.uniform("int64", [d.size(1), width], 0, classes)
    settings = {"num_true": width, "num_sampled": 1000, "unique": unique, "range_max": classes}
    drawn, expected, _ = d.call(op, true_classes, **settings, **seeds(d))
    d.random = unique or d.chance()  # Without `unique`, the expected counts are fixed.
    return drawn if d.random else expected


@draws("ComputeAccidentalHits")
def accidental_hits(d: Draw, op: str) -> Any:
    width = d.size(1)
    true_classes = d.uniform("int64", [d.size(), width], 0, 8)
    return d.call(op, true_classes, d.uniform("int64", [d.size()], 0, 8), num_true=width)
