"""Keras's optimisers, as a phase's schedule sets them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import keras
import tensorflow as tf

from crl_keras.method.networks.base import Tensor
from crl_keras.settings import Schedule


def learning_rate(schedule: Schedule, step: Tensor) -> Tensor:
    rate = schedule.learning_rate
    if schedule.decay == "constant":
        return tf.constant(rate)
    warmup = min(100, schedule.steps // 10 + 1)
    if schedule.decay == "linear":
        done = tf.cast(step, tf.float32)
        return rate * tf.minimum((done + 1) / warmup, 1.0) * (1 - done / schedule.steps)
    return keras.optimizers.schedules.CosineDecay(
        rate / warmup, schedule.steps, warmup_target=rate, warmup_steps=warmup
    )(step)


def make(
    schedule: Schedule, variables: Sequence[keras.Variable], rate: Callable[[], Tensor]
) -> keras.Optimizer:
    """`rate` gives the step's `learning_rate`, which Keras would work out again for each weight."""
    decay = schedule.weight_decay or None
    if schedule.optimizer == "muon":
        # Muon suits hidden layers; those at a network's narrow ends stay with Adam.
        optimizer = keras.optimizers.Muon(
            rate,
            adam_beta_2=0.99,
            weight_decay=decay,
            adam_weight_decay=decay,
            adam_lr_ratio=1.0,
            ns_steps=4,
            exclude_layers=["_input", "_output"],
        )
    else:
        optimizer = keras.optimizers.Adam(rate, weight_decay=decay)
    optimizer.exclude_from_weight_decay([v for v in variables if len(v.shape) < 2])
    optimizer.build(variables)
    return optimizer
