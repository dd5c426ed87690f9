"""One optimiser step, which is the same however its batch is divided.

A batch is divided among replicas, and each replica's share into micro-batches. That changes nothing
in a loss that is a mean over examples. Eq. 9 and Eq. 10 are functions *of* such means, so they take
two passes. The first finds the whole batch's means. In the second each piece uses those values,
with the gradient of its own. By the chain rule, the pieces' gradients average to the whole batch's.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from crl_keras.method import losses
from crl_keras.method.networks.base import Tensor, Tensors
from crl_keras.settings import Phase, Schedule
from crl_keras.training import optimizers
from crl_keras.training.cluster import Cluster

# From the phase, a batch and the way to average, an object that has a method for each term.
Terms = Callable[[Phase, Tensors, losses.Average], object]
_FEWEST_IN_A_LANE = 32


def pieces(schedule: Schedule, poses: int) -> int:
    """The fewest equal micro-batches of whole clips into which a replica's `poses` can be cut."""
    clips = poses // schedule.clip
    most = math.ceil(schedule.micro_batch / schedule.clip) or clips
    return next(n for n in range(math.ceil(clips / most), clips + 1) if clips % n == 0)


def _lanes(phase: Phase, poses: int, most: int) -> int:
    """Only AE1's steps are long enough to gain, and not if that would cost a second pass."""
    if phase.stage != "ae1" or phase.pools or phase.schedule.micro_batch:
        return 1
    clips, most = poses // phase.schedule.clip, min(most, poses // _FEWEST_IN_A_LANE)
    return next((n for n in range(most, 1, -1) if clips % n == 0), 1)


class Step:
    """What each replica does with its share of `size` poses. Both methods return every term."""

    def __init__(
        self,
        cluster: Cluster,
        phase: Phase,
        variables: Sequence[keras.Variable],
        terms: Terms,
        size: int,
    ) -> None:
        self._cluster, self._phase, self._terms, self._variables = cluster, phase, terms, variables
        self._lanes = _lanes(phase, size, cluster.lanes)
        self._pieces = self._lanes * pieces(phase.schedule, size // cluster.replicas)
        self._two_passes = phase.pools and self._pieces * cluster.replicas > 1
        self._rate: Tensor = None
        with cluster.strategy.scope():
            self.optimizer = optimizers.make(phase.schedule, variables, lambda: self._rate)

    def train(self, batch: Tensors) -> Tensor:
        # Replicas can talk to each other only between compiled functions.
        alone = not tf.distribute.has_strategy()
        return (self._compiled(self._update) if alone else self._update)(batch)

    def validate(self, batch: Tensors) -> Tensor:
        return self._over_pieces(self._values, batch, self._whole_means(batch))

    def _update(self, batch: Tensors) -> Tensor:
        means = self._whole_means(batch)
        values, gradients = self._over_pieces(self._gradients, batch, means, self._weights())
        self._rate = optimizers.learning_rate(self._phase.schedule, self.optimizer.iterations)
        self.optimizer.apply(gradients, self._variables)
        return values

    def _weights(self) -> Tensor:
        schedule, done = self._phase.schedule, tf.cast(self.optimizer.iterations, tf.float32)
        grown = tf.minimum((done + 1) / max(schedule.ramp * schedule.steps, 1.0), 1.0)
        weights = self._phase.weights.items()
        return tf.stack([w * (grown if name in schedule.ramped else 1.0) for name, w in weights])

    def _whole_means(self, batch: Tensors) -> list[Tensor]:
        if not self._two_passes:
            return []
        context = tf.distribute.get_replica_context()
        return context.all_reduce("MEAN", self._over_pieces(self._means, batch))

    def _means(self, batch: Tensors) -> list[Tensor]:
        """What the terms average, in the order in which they do."""
        seen: list[Tensor] = []

        def note(mean: Tensor) -> Tensor:
            seen.append(mean)
            return mean

        self._computed(batch, note)
        return seen

    def _values(self, batch: Tensors, means: Sequence[Tensor]) -> Tensor:
        whole = iter(means)

        def substitute(mean: Tensor) -> Tensor:
            return next(whole) + (mean - tf.stop_gradient(mean))

        return self._computed(batch, substitute if means else losses.undivided)

    def _computed(self, batch: Tensors, average: losses.Average) -> Tensor:
        terms = self._terms(self._phase, batch, average)
        return tf.stack([getattr(terms, name)() for name in self._phase.weights])

    def _gradients(
        self, batch: Tensors, means: Sequence[Tensor], weights: Tensor
    ) -> tuple[Tensor, list[Tensor]]:
        with tf.GradientTape() as tape:
            values = self._values(batch, means)
            # The optimiser adds up the replicas' gradients.
            loss = tf.reduce_sum(values * weights) / self._cluster.replicas
        gradients = tape.gradient(loss, self._variables)
        return values, [
            tf.zeros(variable.shape) if gradient is None else tf.convert_to_tensor(gradient)
            for gradient, variable in zip(gradients, self._variables, strict=True)
        ]

    def _compiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        xla = self._cluster.xla
        return tf.function(function, autograph=False, jit_compile=True) if xla else function

    def _over_pieces(self, function: Callable[..., Any], batch: Tensors, *rest: Any) -> Any:
        """The mean of `function` over the micro-batches, of which `_lanes` run at once."""
        count = self._pieces
        if count == 1:
            return self._compiled(function)(batch, *rest)
        parts = {name: tf.reshape(c, (count, -1, *c.shape[1:])) for name, c in batch.items()}
        traced = tf.function(function, autograph=False, jit_compile=self._cluster.xla or None)

        def piece(index: Tensor) -> tuple[Any, ...]:
            return {name: column[index] for name, column in parts.items()}, *rest

        def add(index: Tensor, total: Any) -> tuple[Tensor, Any]:
            return index + 1, tf.nest.map_structure(tf.add, total, traced(*piece(index)))

        outputs = traced.get_concrete_function(*piece(0)).structured_outputs
        zeros = tf.nest.map_structure(lambda output: tf.zeros(output.shape, output.dtype), outputs)
        _, total = tf.while_loop(
            lambda i, _: i < count, add, (0, zeros), parallel_iterations=self._lanes
        )
        return tf.nest.map_structure(lambda value: value / count, total)
