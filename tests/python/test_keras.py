"""Keras models out and back in. These are skipped where Keras and TensorFlow are not installed."""

import numpy as np
import pytest

import varhold

pytest.importorskip("tensorflow")
keras = pytest.importorskip("keras")

rng = np.random.default_rng(0)
X = {"a": rng.normal(size=(8, 4)).astype("float32"), "b": rng.integers(0, 5, 8, dtype="int32")}
Y = rng.integers(0, 3, 8)


def make_model():
    a, b = keras.Input((4,), name="a"), keras.Input((), dtype="int32", name="b")
    joined = keras.layers.Concatenate()([a, keras.layers.Embedding(5, 3)(b)])
    output = keras.layers.Dense(3, "softmax")(keras.layers.BatchNormalization()(joined))
    model = keras.Model({"a": a, "b": b}, output)
    model.compile(
        keras.optimizers.AdamW(0.01), "sparse_categorical_crossentropy", metrics=["accuracy"]
    )
    return model


def test_steps_in_varhold_are_the_steps_of_keras_and_load_into_a_fresh_copy(client, tmp_path):
    model, copy, path = make_model(), make_model(), tmp_path / "exported"
    varhold.keras.export(model, path)
    session = client.session(path, "run")
    for _ in range(5):
        got = session.call("train", {"x_a": X["a"], "x_b": X["b"], "y": Y})
        model.reset_metrics()
        assert got == pytest.approx(model.train_on_batch(X, Y, return_dict=True), abs=1e-4)

    with pytest.raises(varhold.NotFoundError, match="scope 'other'"):
        varhold.keras.load_weights(copy, path, client, "other")
    varhold.keras.load_weights(copy, path, client, "run")
    assert int(copy.optimizer.iterations) == 5
    for ours, theirs in zip(copy.get_weights(), model.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)

    varhold.keras.load_weights(copy, path)
    assert int(copy.optimizer.iterations) == 0
    session.export(tmp_path / "trained")
    varhold.keras.load_weights(copy, tmp_path / "trained")
    assert int(copy.optimizer.iterations) == 5
