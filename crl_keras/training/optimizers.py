"""Keras's optimisers, in fewer operations: small networks spend half of each step in them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from crl_keras.method.networks.base import Tensor
from crl_keras.settings import Schedule


class FusedAdam(keras.optimizers.Adam):
    """The same update, by TensorFlow's single operation for it."""

    def update_step(self, gradient: Tensor, variable: Any, learning_rate: Tensor) -> None:
        index, step = self._get_variable_index(variable), tf.cast(self.iterations.value, "float32")
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=self._momentums[index].value.handle,
            v=self._velocities[index].value.handle,
            beta1_power=self.beta_1 ** (step + 1),
            beta2_power=self.beta_2 ** (step + 1),
            lr=learning_rate,
            beta1=self.beta_1,
            beta2=self.beta_2,
            epsilon=self.epsilon,
            grad=gradient,
        )


def learning_rate(schedule: Schedule, step: Tensor) -> Tensor:
    rate = schedule.learning_rate
    if schedule.decay == "constant":
        return tf.constant(rate)
    warmup = min(100, schedule.steps // 10 + 1)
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
        optimizer = FusedAdam(rate, weight_decay=decay)
    optimizer.exclude_from_weight_decay([v for v in variables if len(v.shape) < 2])
    optimizer.build(variables)
    return optimizer
