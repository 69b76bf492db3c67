"""Records where PyTorch's and TensorFlow's optimizers stand after 100 steps, for the tests.

Run it once with each framework, which need not share an environment:

    python scripts/record-optimizers.py torch
    python scripts/record-optimizers.py tensorflow

Row-wise Adagrad is in neither, so it is recorded from its formula along with PyTorch's.
"""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
sys.path.append(str(ROOT / "tests" / "python"))
from optimizer_inputs import COLUMNS, ROWS, STEPS, ids_at, values_at  # noqa: E402

Record = dict[str, Any]

ADAGRAD = {"lr_decay": 0.01, "initial_accumulator_value": 0.1, "weight_decay": 0.1, "eps": 1e-3}
OPTIMIZERS: list[tuple[str, Record]] = [
    ("SGD", {}),
    ("SGD", {"lr": 0.05, "momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}),
    ("SGD", {"lr": 0.05, "momentum": 0.8, "nesterov": True, "maximize": True}),
    ("Adagrad", {}),
    ("Adagrad", {**ADAGRAD, "maximize": True}),
    ("RMSprop", {}),
    ("RMSprop", {"momentum": 0.5, "weight_decay": 0.1}),
    ("RMSprop", {"centered": True, "alpha": 0.9, "eps": 1e-2}),
    ("RMSprop", {"centered": True, "momentum": 0.5, "maximize": True}),
    ("Adam", {}),
    ("Adam", {"lr": 0.02, "betas": [0.8, 0.9], "eps": 1e-2, "maximize": True}),
    ("Adam", {"lr": 0.02, "betas": [0.8, 0.9], "weight_decay": 0.1, "amsgrad": True}),
    ("AdamW", {}),
    ("AdamW", {"lr": 0.02, "eps": 1e-2, "weight_decay": 0.2, "amsgrad": True}),
]


def gradients(by_rows: bool) -> Iterator[tuple[Any, Any]]:
    """Each step's distinct rows, and a whole gradient in which repeated ids are summed."""
    for step in range(1, STEPS + 1):
        ids = ids_at(step) if by_rows else np.arange(ROWS)
        summed = np.zeros((ROWS, COLUMNS))
        np.add.at(summed, ids, values_at(step, len(ids)))
        yield np.unique(ids), summed


def record(name: str, settings: Record, by_rows: bool, value: Any, slots: Record) -> Record:
    arrays = {slot: np.asarray(array).ravel().tolist() for slot, array in slots.items()}
    found = {"value": np.asarray(value).ravel().tolist(), "slots": arrays}
    return {"optimizer": name, "settings": settings, "by_rows": by_rows, **found}


def run_torch(name: str, settings: Record, by_rows: bool) -> Record:
    import torch

    weight = torch.tensor(values_at(0, ROWS))
    sparse = by_rows and name == "Adam" and "amsgrad" not in settings
    optimizer = getattr(torch.optim, "SparseAdam" if sparse else name)([weight], **settings)
    group = optimizer.param_groups[0]
    slots: Record = {}
    eps = group.get("eps")
    for step, (rows, gradient) in enumerate(gradients(by_rows), 1):
        weight.grad = torch.tensor(gradient)
        if sparse:
            weight.grad = torch.sparse_coo_tensor(rows[None], gradient[rows], weight.shape)
        elif by_rows and name.startswith("Adam"):
            # SparseAdam has neither decay nor AMSGrad. This puts eps where it would.
            group["eps"] = eps / (1 - group["betas"][1] ** step) ** 0.5
        before = [(array, array.clone()) for array in (weight, *slots.values())]
        optimizer.step()
        state = optimizer.state[weight]
        fresh = [] if slots else [v for k, v in state.items() if k != "step" and v is not None]
        slots = {k: v for k, v in state.items() if k != "step" and v is not None}
        # By rows, whatever the step did to the other rows is undone.
        others = np.setdiff1d(np.arange(ROWS), rows)
        for array, old in before:
            array[others] = old[others]
        for array in fresh:
            array[others] = settings.get("initial_accumulator_value", 0)
    return record(name, settings, by_rows, weight, slots)


def run_rowwise_adagrad(settings: Record, by_rows: bool) -> Record:
    s = {"lr": 0.01, **dict.fromkeys(ADAGRAD, 0.0), "eps": 1e-10, **settings}
    weight, total = values_at(0, ROWS), np.full(ROWS, s["initial_accumulator_value"])
    for done, (rows, gradient) in enumerate(gradients(by_rows)):
        g = gradient[rows] + s["weight_decay"] * weight[rows]
        total[rows] += (g * g).mean(axis=1)
        rate = s["lr"] / (1 + done * s["lr_decay"])
        weight[rows] -= rate * g / (np.sqrt(total[rows, None]) + s["eps"])
    return record("RowwiseAdagrad", settings, by_rows, weight, {"sum": total})


def run_ftrl(settings: Record, by_rows: bool) -> Record:
    import tensorflow as tf

    names = {
        "lr": "learning_rate",
        "lr_power": "learning_rate_power",
        "l1": "l1_regularization_strength",
        "l2": "l2_regularization_strength",
    }
    arguments = {names.get(key, key): value for key, value in {"lr": 1e-3, **settings}.items()}
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        weight = tf.Variable(values_at(0, ROWS))
        gradient, ids = (tf.compat.v1.placeholder(dtype) for dtype in (tf.float64, tf.int64))
        optimizer = tf.compat.v1.train.FtrlOptimizer(**arguments)
        pushed = tf.IndexedSlices(gradient, ids) if by_rows else gradient
        train = optimizer.apply_gradients([(pushed, weight)])
        session.run(tf.compat.v1.global_variables_initializer())
        for step in range(1, STEPS + 1):
            rows = ids_at(step) if by_rows else np.arange(ROWS)
            session.run(train, {gradient: values_at(step, len(rows)), ids: rows})
        slots = {"accumulator": "accum", "linear": "linear"}
        found = session.run({k: optimizer.get_slot(weight, v) for k, v in slots.items()})
        return record("FTRL", settings, by_rows, session.run(weight), found)


# Each op's name in TensorFlow, in the order of the rules in include/varhold/rule.h.
APPLY_OPS = [
    *("GradientDescent", "ProximalGradientDescent", "Momentum", "KerasMomentum", "Adagrad"),
    *("AdagradV2", "ProximalAdagrad", "AdagradDA", "Adadelta", "Adam", "AdamWithAmsgrad", "AdaMax"),
    *("RMSProp", "CenteredRMSProp", "Ftrl", "FtrlV2", "AddSign", "PowerSign"),
]
FIRST_APPLY_RULE = 10
SCALARS = {
    **{"lr": 0.05, "alpha": 0.07, "l1": 0.02, "l2": 0.3, "l2_shrinkage": 0.1, "lr_power": -0.5},
    **{"momentum": 0.8, "rho": 0.9, "epsilon": 0.01, "beta1": 0.8, "beta2": 0.95, "beta": 0.7},
    **{"beta1_power": 0.5, "beta2_power": 0.6, "global_step": 7, "sign_decay": 0.6, "logbase": 0.9},
}


def run_apply_op(name: str, rule: int, flag: bool, changes: Record) -> Record | None:
    """Runs the op on every row, or gives None if there is no such op or variant of it."""
    import tensorflow as tf
    from tensorflow.python.framework import op_def_registry

    op = op_def_registry.get(name)
    if op is None:
        return None
    inputs = [argument.name for argument in op.input_arg]
    flags = {a.name: flag for a in op.attr if a.type == "bool" and a.name != "use_locking"}
    if (flag and not flags) or not changes.keys() <= set(inputs):
        return None
    updated = [a.name for a in op.input_arg if a.type == tf.resource.as_datatype_enum]
    start = values_at(0, 3)
    variables = [
        tf.Variable(np.full_like(start, 0.25) if i else start) for i in range(len(updated))
    ]
    numbers = {key: {**SCALARS, **changes}[key] for key in inputs if key in SCALARS}
    fixed = {k: tf.constant(v, tf.int64 if k == "global_step" else tf.float64)
             for k, v in numbers.items()}  # fmt: skip
    fixed |= {key: variable.handle for key, variable in zip(updated, variables, strict=True)}
    for step in range(1, STEPS + 1):
        given = {"indices": [0, 1, 2], "grad": values_at(step, 3), "delta": values_at(step, 3)}
        getattr(tf.raw_ops, name)(
            **{k: v for k, v in given.items() if k in inputs}, **fixed, **flags
        )
    return {
        "op": name,
        "rule": rule,
        "by_rows": "indices" in inputs,
        "scalars": [*numbers.values(), *map(int, flags.values())],
        "variables": [variable.numpy().ravel().tolist() for variable in variables],
    }


def write(path: str, records: Iterable[Record | None]) -> None:
    lines = ",\n".join(json.dumps(r, separators=(",", ":")) for r in records if r)
    rounded = re.sub(r"\d+\.\d{12,}(e-?\d+)?", lambda number: f"{float(number[0]):.11g}", lines)
    (ROOT / path).write_text(f"[\n{rounded}\n]\n")


def main() -> None:
    modes = (False, True)
    if sys.argv[1:] == ["torch"]:
        records = [run_torch(*optimizer, mode) for optimizer in OPTIMIZERS for mode in modes]
        records += [run_rowwise_adagrad(s, mode) for s in ({}, ADAGRAD) for mode in modes]
        write("tests/python/optimizers_torch.json", records)
    elif sys.argv[1:] == ["tensorflow"]:
        write(
            "tests/paramserver/apply_ops.json",
            (
                run_apply_op(f"Resource{form}Apply{name}", rule, flag, changes)
                for rule, name in enumerate(APPLY_OPS, FIRST_APPLY_RULE)
                for form in ("", "Sparse")
                for flag in modes
                for changes in ({}, {"lr_power": -0.3, "l1": 0.0})
            ),
        )
        tuned = {"lr": 0.125, "lr_power": -0.25, "l1": 0.5, "l2": 0.25, "beta": 0.5}
        records = [run_ftrl(settings, mode) for settings in ({}, tuned) for mode in modes]
        write("tests/python/optimizers_tensorflow.json", records)
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main()
