"""The optimizers against values that scripts/record-optimizers.py recorded."""

import json
from pathlib import Path

import numpy as np
import pytest

import varhold
from optimizer_inputs import ROWS, STEPS, ids_at, values_at

RECORDS = [
    record
    for source in ("torch", "tensorflow")
    for record in json.loads(Path(__file__).with_name(f"optimizers_{source}.json").read_text())
]


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-7), ("float32", 1e-4)])
def test_each_optimizer_follows_its_reference_for_100_steps(client, dtype, tolerance):
    for number, record in enumerate(RECORDS):
        optimizer = getattr(varhold, record["optimizer"])(**record["settings"])
        first = values_at(0, ROWS).astype(dtype)
        w = client.create(f"w{number}", first, optimizer=optimizer, partitions=1 + number % 3)
        for step in range(1, STEPS + 1):
            ids = ids_at(step) if record["by_rows"] else None
            w.push(
                values_at(step, ROWS if ids is None else len(ids)).astype(dtype), ids, wait=False
            )

        assert w.steps == STEPS
        assert w.slots.keys() == record["slots"].keys()
        for variable, want in [(w, record["value"])] + [
            (w.slots[name], values) for name, values in record["slots"].items()
        ]:
            message = f"{variable.name}: {optimizer}, by rows: {record['by_rows']}"
            scale = tolerance * np.abs(want).max()
            np.testing.assert_allclose(variable.read().ravel(), want, 0, scale, err_msg=message)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_16_bit_step_is_the_float32_step_rounded_once(client, dtype):
    for name in ("SGD", "Adagrad", "RowwiseAdagrad", "RMSprop", "Adam", "AdamW", "FTRL"):
        results = []
        for kind in (dtype, "float32"):
            settings = {"initial_accumulator_value": 0.5} if name == "FTRL" else {}
            optimizer = getattr(varhold, name)(0.1, **settings)
            w = client.create(name + kind, values_at(0, ROWS).astype(kind), optimizer=optimizer)
            w.push(values_at(1, ROWS).astype(kind))
            results.append(w.read().astype(dtype).tolist())
        assert results[0] == results[1], name


def test_pythons_defaults_are_the_librarys(client):
    for kind in (*varhold.Optimizer.__subclasses__(), varhold.AdamW, varhold.RowwiseAdagrad):

        class Bare(kind):
            def to_json(self):
                return json.dumps({"kind": self.kind})

        assert client.create(kind.kind, [0.0], optimizer=Bare()).optimizer == kind()


def test_the_learning_rate_changes_and_the_same_create_still_works(client):
    w = client.create("w", 0.0, optimizer=varhold.SGD(1))
    w.push(1)
    w.set_learning_rate(0.25, wait=False)
    w.push(1)
    assert (w.read(), w.optimizer) == (-1.25, varhold.SGD(0.25))
    client.create("w", 0.0, optimizer=varhold.SGD(1))
    with pytest.raises(varhold.MismatchError, match="momentum"):
        client.create("w", 0.0, optimizer=varhold.SGD(1, momentum=0.9))


@pytest.mark.parametrize("settings", [{"lr": -1}, {"lr": np.nan}, {"lr": "1"}, {"betas": (0.9,)}])
def test_a_wrong_setting_is_refused_by_name(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        varhold.Adam(**settings)
