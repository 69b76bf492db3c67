"""Control flow: branches and loops in both styles, and calls."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from .draw import Draw, draws


def counter(d: Draw) -> Any:
    return tf.ensure_shape(d.feed(d.of("int32", d.integer(-1, 4))), [])


def reference_to(d: Draw, value: Any) -> Any:
    variable = d.call("VariableV2", dtype=value.dtype, shape=list(value.shape))
    d.step(d.call("Assign", variable, d.feed(value)))
    return variable


@draws("Switch Merge RefSwitch RefMerge ControlTrigger")
def branch(d: Draw, op: str) -> Any:
    ref, x = "Ref" * op.startswith("Ref"), d.array(d.pick(("float32", "int32")), d.shape())
    sides = list(d.call(f"{ref}Switch", reference_to(d, x) if ref else x, d.array("bool", [])))
    if not ref:
        sides = [sides[0] * 2, -sides[1]]
    if op == "ControlTrigger":
        with tf.control_dependencies(sides):
            trigger = d.call(op)
        with tf.control_dependencies([trigger]):
            return tf.identity(d.feed(x))
    if "Switch" in op and d.chance(0.2):
        return tf.identity(sides[0])  # An error, if that side is not taken.
    return [tf.identity(output) for output in d.call(f"{ref}Merge", inputs=sides)]


def loop_by_hand(d: Draw, start: Any, limit: Any, ref: str) -> Any:
    """Counts up to `limit`, adding one to `start` in each round."""

    def constant(value: Any) -> Any:
        return d.call("Enter", value, frame_name="loop", is_constant=True)

    kinds = ("", ref)
    entries = [
        d.call(f"{kind}Enter", value, frame_name="loop")
        for kind, value in zip(kinds, (tf.constant(0), start), strict=True)
    ]
    merges = [d.call(f"{k}Merge", inputs=[x, x])[0] for k, x in zip(kinds, entries, strict=True)]
    go_on = d.call("LoopCond", merges[0] < constant(limit))
    count, value = (d.call(f"{k}Switch", x, go_on) for k, x in zip(kinds, merges, strict=True))
    one = constant(tf.ones_like(start))
    nexts = count[1] + constant(1), d.call("AssignAdd" if ref else "AddV2", value[1], one)
    for kind, merge, result in zip(kinds, merges, nexts, strict=True):
        merge.op._update_input(1, d.call(f"{kind}NextIteration", result))
    return d.call("Exit", count[0]), tf.identity(d.call(f"{ref}Exit", value[0]))


@draws("Enter Exit NextIteration LoopCond RefEnter RefExit RefNextIteration")
def dataflow_loop(d: Draw, op: str) -> Any:
    x = d.array(d.pick(("float32", "int32")), d.shape())
    if op.startswith("Ref"):
        return loop_by_hand(d, reference_to(d, x), counter(d), "Ref")
    tf.compat.v1.disable_control_flow_v2()  # For this process, which draws this op alone.
    start, limit = d.feed(x), counter(d)

    def body(i: Any, value: Any) -> tuple[Any, Any]:
        inner = tf.while_loop(lambda j, _: j < i, lambda j, v: (j + 1, v + start), (0, value))[1]
        return i + 1, tf.cond(tf.equal(i % 2, 0), lambda: inner * 2, lambda: start - inner)

    d.sums = True
    return tf.while_loop(lambda i, _: i < limit, body, (0, start), parallel_iterations=d.size(1))


def function(body: Callable[..., Any], inputs: list[Any]) -> Any:
    return tf.function(body, autograph=False).get_concrete_function(
        *(tf.TensorSpec(None, tensor.dtype) for tensor in inputs)
    )


@draws(
    "If StatelessIf Case StatelessCase While StatelessWhile",
    "PartitionedCall StatefulPartitionedCall FakeParam",
)
def functional(d: Draw, op: str) -> Any:
    dtype, shape = d.pick(("float32", "int64")), d.shape()
    inputs = [d.feed(d.array(dtype, shape)) for _ in range(2)]
    branches = [
        function(body, inputs)
        for body in (lambda x, y: (x + y, x), lambda x, y: (y, x * y), lambda x, y: (-x, -x))
    ]
    types = [tf.as_dtype(dtype)] * 2
    if op.endswith("Call"):
        return d.call(op, args=inputs, Tout=types, f=d.pick(branches))
    if op.endswith("Case"):
        return d.call(op, d.of("int32", d.integer(-1, 3)), inputs, Tout=types, branches=branches)
    if op.endswith("While"):
        inputs = [counter(d), *inputs]
        more = function(lambda i, x, y: i > 0, inputs)
        body = function(lambda i, x, y: (i - 1, y, x + y), inputs)
        return d.call(op, inputs, cond=more, body=body)
    condition = d.array(d.pick(("bool", "int32", "string")), d.shape(0, 1) if d.chance(0.3) else [])
    if op == "FakeParam":  # It stands for a result that nothing reads.
        branches[0] = function(lambda x, y: (y, d.call(op, dtype=dtype, shape=shape)), inputs)
    choose = "If" if op == "FakeParam" else op
    results = d.call(
        choose, condition, inputs, Tout=types, then_branch=branches[0], else_branch=branches[1]
    )
    return results[0] if op == "FakeParam" else results
