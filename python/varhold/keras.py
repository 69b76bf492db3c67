"""Keras 3 models: out to `varhold train`, and their trained weights back in.

This needs Keras with the TensorFlow backend. Training what it writes needs neither.
"""

import os
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import varhold
from varhold._resource import Path
from varhold.errors import InvalidArgumentError, MismatchError, NotFoundError, UnsupportedError

Tensors = dict[str, Any]


def export(model: Any, path: Path, x: Any = None, y: Any = None) -> None:
    """Writes a compiled model, with its optimizer's state, as a SavedModel with these signatures:

    - `train` takes `x` and `y`, makes one step, and gives the batch's `loss` and metrics.
    - `test` gives the same without a step, for `varhold eval`.
    - `serving_default` takes `x` and gives `output`.
    - `weights` gives every variable, for load_weights().

    Where `x`, `y` or the output is a list or dict, its parts are `x_0`, `x_1` or `x_KEY`. The
    arguments `x` and `y` are batches like the training data, or TensorSpecs, and set the types and
    shapes to feed. By default those follow from the model's inputs, outputs and loss.
    """
    if keras.backend.backend() != "tensorflow":
        raise UnsupportedError("exporting needs Keras's TensorFlow backend; set KERAS_BACKEND")
    if getattr(model, "optimizer", None) is None:
        raise InvalidArgumentError("compile the model with an optimizer and a loss first")
    if type(model).train_step is not keras.Model.train_step:
        raise UnsupportedError("the model has a train_step() of its own, which would be ignored")
    x_specs = _input_specs(model) if x is None else tf.nest.map_structure(_spec_like, x)
    sample = tf.nest.map_structure(_zeros, x_specs)
    predicted = model(sample, training=False)
    y_specs = _label_specs(model, predicted) if y is None else tf.nest.map_structure(_spec_like, y)

    # Nothing may make variables while it is traced.
    _measure(model, sample, tf.nest.map_structure(_zeros, y_specs), predicted)
    if not model.optimizer.built:
        model.optimizer.build(model.trainable_weights)

    def train(x: Any, y: Any) -> Tensors:
        with tf.GradientTape() as tape:
            results = _measure(model, x, y, model(x, training=True))
            loss = model.optimizer.scale_loss(results["loss"])
        weights = model.trainable_weights
        model.optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
        return results

    def test(x: Any, y: Any) -> Tensors:
        return _measure(model, x, y, model(x, training=False))

    def serve(x: Any) -> Tensors:
        return _flatten("output", model(x, training=False))

    def weights() -> Tensors:
        return {key: tf.identity(variable.value) for key, variable in _state(model).items()}

    module = tf.Module()
    module.state = {key: variable.value for key, variable in _state(model).items()}
    signatures = {
        "train": _trace(train, x=x_specs, y=y_specs),
        "test": _trace(test, x=x_specs, y=y_specs),
        "serving_default": _trace(serve, x=x_specs),
        "weights": _trace(weights),
    }
    tf.saved_model.save(module, os.fspath(path), signatures)


def load_weights(
    model: Any, path: Path, client: varhold.Client | None = None, scope: str | None = None
) -> None:
    """Gives `model` the values that the model exported at `path` has reached in a store.

    With no `client` they are those in `path` itself, as after `varhold export`. Variables match by
    position, so `model` may be a fresh copy. A compiled one gets its optimizer's state too.
    """
    if client is None:
        with varhold.open() as temporary, temporary.session(path) as session:
            values = session.call("weights")
    else:
        _require_stored(client, path, scope)
        with client.session(path, scope, read_only=True) as session:
            values = session.call("weights")

    optimizer = getattr(model, "optimizer", None)
    if optimizer is None:
        values = {key: value for key, value in values.items() if key.startswith("model")}
    elif model.built and not optimizer.built:
        optimizer.build(model.trainable_weights)
    state = _state(model)
    if state.keys() != values.keys():
        raise MismatchError(f"the model has {len(state)} variables, and the export {len(values)}")
    for key, variable in state.items():
        if tuple(variable.shape) != values[key].shape:
            shapes = f"{list(variable.shape)}, and the export's {list(values[key].shape)}"
            raise MismatchError(f"the shape of {variable.path!r} is {shapes}")
    for key, variable in state.items():
        variable.assign(values[key])


def _require_stored(client: varhold.Client, path: Path, scope: str | None) -> None:
    """A read-only session would fall back, silently, on the untrained values."""
    with varhold.inspect(path) as checkpoint:
        names = [entry.alias for entry in checkpoint.values() if entry.alias]
    prefix = f"{scope}/" if scope else ""
    if not {prefix + name for name in names} & set(client.names(prefix)):
        where = f" in the scope {scope!r}" if scope else ""
        raise NotFoundError(f"the store holds no variables of {os.fspath(path)!r}{where}")


def _state(model: Any) -> dict[str, Any]:
    """Weights, random seeds and the optimizer's variables, under keys that give their positions."""
    metrics = {id(variable) for variable in model.metrics_variables}
    own = [variable for variable in model.variables if id(variable) not in metrics]
    slots = getattr(getattr(model, "optimizer", None), "variables", [])
    groups = {"model": own, "optimizer": slots}
    return {f"{group}_{i}": v for group, found in groups.items() for i, v in enumerate(found)}


def _measure(model: Any, x: Any, y: Any, predicted: Any) -> Tensors:
    """The loss and metrics of one batch. The metrics' running totals are neither read nor kept."""
    loss = model.compute_loss(x=x, y=y, y_pred=predicted)
    zeros = [(total, tf.zeros(total.shape, total.dtype)) for total in model.metrics_variables]
    with keras.StatelessScope(state_mapping=zeros):
        metrics = model.compute_metrics(x, y, predicted)
    return {**{name: tf.convert_to_tensor(v) for name, v in metrics.items()}, "loss": loss}


def _spec_like(batch: Any) -> Any:
    if isinstance(batch, tf.TensorSpec):
        return batch
    dtype = batch.dtype if tf.is_tensor(batch) else np.dtype(batch.dtype)
    return tf.TensorSpec([None, *batch.shape[1:]], tf.as_dtype(dtype))


def _zeros(spec: Any) -> Any:
    return tf.zeros([1 if size is None else size for size in spec.shape], spec.dtype)


def _input_specs(model: Any) -> Any:
    try:
        inputs = model.inputs[0] if isinstance(model, keras.Sequential) else model.input
    except (AttributeError, ValueError):
        raise InvalidArgumentError("the model has no keras.Input, so give a batch as x") from None
    return tf.nest.map_structure(lambda i: tf.TensorSpec([None, *i.shape[1:]], i.dtype), inputs)


def _label_specs(model: Any, predicted: Any) -> Any:
    if not tf.is_tensor(predicted):
        raise InvalidArgumentError("the model has several outputs, so give a batch of labels as y")
    name = str(getattr(model.loss, "name", None) or getattr(model.loss, "__name__", model.loss))
    if "sparse" in name.lower():
        return tf.TensorSpec([None, *predicted.shape[1:-1]], tf.int64)
    return _spec_like(predicted)


def _flatten(name: str, structure: Any) -> Tensors:
    """The parts of a nest by name, in the order of tf.nest.flatten()."""
    if not tf.nest.is_nested(structure):
        return {name: structure}
    parts = sorted(structure.items()) if isinstance(structure, dict) else enumerate(structure)
    return {k: v for key, part in parts for k, v in _flatten(f"{name}_{key}", part).items()}


def _trace(function: Callable[..., Tensors], **nests: Any) -> Any:
    """A signature whose inputs are the parts of `nests`, for a function that takes them whole."""
    parts = {name: _flatten(name, nest) for name, nest in nests.items()}

    def flat(**tensors: Any) -> Tensors:
        return function(
            *(tf.nest.pack_sequence_as(nests[n], [tensors[k] for k in parts[n]]) for n in nests)
        )

    specs = {k: tf.TensorSpec(s.shape, s.dtype, k) for p in parts.values() for k, s in p.items()}
    return tf.function(flat, autograph=False).get_concrete_function(**specs)
