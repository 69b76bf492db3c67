#!/usr/bin/env python3
"""Writes model.meta, the graph that scripts/run-example trains. Only this needs TensorFlow.

The graph takes `images` and `labels` as bytes, and has `loss`, `accuracy` and the target `train`.
It comes with no checkpoint: varhold runs the variables' initializers.

`make_model.py WIDTH FILE` writes one with another hidden layer; tests/docs/files has a width of 2.
"""

import sys
from pathlib import Path
from typing import Any

import tensorflow.compat.v1 as tf

SIDE, HIDDEN, CLASSES = 28, 256, 10


def layer(name: str, inputs: Any, width: int) -> Any:
    with tf.variable_scope(name, use_resource=True):
        kernel = tf.get_variable("kernel", [inputs.shape[1], width])
        bias = tf.get_variable("bias", [width], initializer=tf.zeros_initializer())
        return tf.nn.bias_add(inputs @ kernel, bias)


def build(hidden: int) -> None:
    images = tf.placeholder(tf.uint8, [None, SIDE, SIDE], name="images")
    labels = tf.cast(tf.placeholder(tf.uint8, [None], name="labels"), tf.int64)
    pixels = tf.cast(tf.reshape(images, [-1, SIDE * SIDE]), tf.float32) * (1 / 255)
    scores = layer("output", tf.nn.relu(layer("hidden", pixels, hidden)), CLASSES)

    hits = tf.equal(tf.argmax(scores, axis=1), labels)
    tf.reduce_mean(tf.cast(hits, tf.float32), name="accuracy")
    errors = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=scores)
    loss = tf.reduce_mean(errors, name="loss")

    # A falling rate lets the accuracy settle, whatever order the workers' updates came in.
    step = tf.train.get_or_create_global_step()
    rate = tf.train.exponential_decay(2e-3, step, decay_steps=1500, decay_rate=0.5)
    tf.train.AdamOptimizer(rate).minimize(loss, step, name="train")


if __name__ == "__main__":
    width, file = sys.argv[1:] or (str(HIDDEN), str(Path(__file__).with_name("model.meta")))
    with tf.Graph().as_default():
        build(int(width))
        tf.train.Saver()  # So that TensorFlow can load what `varhold export` writes.
        tf.train.export_meta_graph(file)
