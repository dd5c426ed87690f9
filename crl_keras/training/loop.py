"""The one training loop. It knows nothing of any stage."""

from __future__ import annotations

import math
import pathlib
import time
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from crl_keras import console
from crl_keras.errors import InputError, TrainingError
from crl_keras.networks.base import Tensor, Tensors
from crl_keras.settings import Phase, Schedule
from crl_keras.training.batches import Batches

# Steps run in one traced call: as many as take about this long, which hides Python's overhead.
_SECONDS_A_CALL = 0.5
# A phase is watched this many times. It is validated then too, if enough steps have passed.
_WATCHES, _STEPS_A_VALIDATION, _VALIDATION_BATCHES = 8, 500, 16
# Tracing the validation step would take longer than a shorter phase than this does.
FEWEST_VALIDATED_STEPS = 100


def choose_strategy(name: str) -> tf.distribute.Strategy:
    """`auto` mirrors over several GPUs, and otherwise uses the one default device."""
    gpus = tf.config.list_logical_devices("GPU")
    if name == "mirrored" or (name == "auto" and len(gpus) > 1):
        return tf.distribute.MirroredStrategy(gpus or tf.config.list_logical_devices("CPU"))
    return tf.distribute.get_strategy()


def check_divisible(phase: Phase, size: int, strategy: tf.distribute.Strategy) -> None:
    replicas, clip = strategy.num_replicas_in_sync, phase.schedule.clip
    if size == 0 or size % (replicas * clip):
        clips = f" in clips of {clip} frames" if clip > 1 else ""
        raise InputError(
            f"--{phase.name}_batch_size gives {size} poses a step, which do not divide "
            f"evenly among {replicas} replica(s){clips}."
        )


def _optimizer(schedule: Schedule, variables: Sequence[keras.Variable]) -> keras.Optimizer:
    rate: Any = schedule.learning_rate
    if schedule.decay == "cosine":
        warmup = min(100, schedule.steps // 10 + 1)
        rate = keras.optimizers.schedules.CosineDecay(
            rate / warmup, schedule.steps, warmup_target=rate, warmup_steps=warmup
        )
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


def _distribute(
    strategy: tf.distribute.Strategy, batches: Batches, steps: int
) -> tf.distribute.DistributedDataset:
    names, examples = zip(*batches(0).items(), strict=True)

    def load(step: tf.Tensor) -> dict[str, tf.Tensor]:
        columns = tf.numpy_function(
            lambda step: list(batches(int(step)).values()), [step], [e.dtype for e in examples]
        )
        return {
            name: tf.ensure_shape(column, example.shape)
            for name, column, example in zip(names, columns, examples, strict=True)
        }

    def per_replica(context: tf.distribute.InputContext) -> tf.data.Dataset:
        dataset = tf.data.Dataset.range(steps).map(load)
        if context.num_replicas_in_sync > 1:
            share = context.get_per_replica_batch_size(batches.size)
            dataset = dataset.rebatch(share, drop_remainder=True)
        return dataset.prefetch(4)

    return strategy.distribute_datasets_from_function(per_replica)


class _Steps:
    """A phase's traced functions. Each returns the mean of every term over its steps."""

    def __init__(
        self,
        strategy: tf.distribute.Strategy,
        phase: Phase,
        variables: Sequence[keras.Variable],
        terms: Callable[[Phase, Tensors], object],
    ) -> None:
        self._strategy, self._phase, self._terms = strategy, phase, terms
        self._variables = variables
        with strategy.scope():
            self._optimizer = _optimizer(phase.schedule, self._variables)
        self.train = self._repeated(self._update)
        self.validate = self._repeated(lambda batch: self._over_pieces(self._values, batch))

    def _values(self, batch: Tensors) -> Tensor:
        computed = self._terms(self._phase, batch)
        return tf.stack([getattr(computed, name)() for name in self._phase.weights])

    def _weights(self) -> Tensor:
        schedule, done = self._phase.schedule, tf.cast(self._optimizer.iterations, tf.float32)
        grown = tf.minimum((done + 1) / max(schedule.ramp * schedule.steps, 1.0), 1.0)
        weights = self._phase.weights.items()
        return tf.stack([w * (grown if name in schedule.ramped else 1.0) for name, w in weights])

    def _gradients(self, batch: Tensors) -> tuple[Tensor, list[Tensor]]:
        with tf.GradientTape() as tape:
            values = self._values(batch)
            # The optimiser adds up the replicas' gradients.
            loss = tf.reduce_sum(values * self._weights())
            loss /= self._strategy.num_replicas_in_sync
        gradients = tape.gradient(loss, self._variables)
        return values, [
            tf.zeros(variable.shape) if gradient is None else tf.convert_to_tensor(gradient)
            for gradient, variable in zip(gradients, self._variables, strict=True)
        ]

    def _over_pieces(self, function: Callable[[Tensors], Any], batch: Tensors) -> Any:
        """The mean of `function` over the micro-batches, run one after another."""
        schedule = self._phase.schedule
        clips = next(iter(batch.values())).shape[0] // schedule.clip
        most = math.ceil(schedule.micro_batch / schedule.clip) or clips
        count = next(n for n in range(math.ceil(clips / most), clips + 1) if clips % n == 0)
        if count == 1:
            return function(batch)
        pieces = {name: tf.stack(tf.split(column, count)) for name, column in batch.items()}
        function = tf.function(function, autograph=False)
        first = function({name: column[0] for name, column in pieces.items()})

        def add(index: Tensor, total: Any) -> tuple[Tensor, Any]:
            result = function({name: column[index] for name, column in pieces.items()})
            return index + 1, tf.nest.map_structure(tf.add, total, result)

        # The index depends on the first result, so that two pieces are never in memory at once.
        with tf.control_dependencies(tf.nest.flatten(first)):
            start = tf.identity(1)
        _, total = tf.while_loop(lambda i, _: i < count, add, (start, first), parallel_iterations=1)
        return tf.nest.map_structure(lambda value: value / count, total)

    def _update(self, batch: Tensors) -> Tensor:
        values, gradients = self._over_pieces(self._gradients, batch)
        self._optimizer.apply(gradients, self._variables)
        return values

    def _repeated(self, step: Callable[[Tensors], Tensor]) -> Callable[[Any, int], np.ndarray]:
        @tf.function(autograph=False)
        def traced(iterator: Any, count: Tensor) -> Tensor:
            def once(index: Tensor, total: Tensor) -> tuple[Tensor, Tensor]:
                values = self._strategy.run(step, (next(iterator),))
                return index + 1, total + self._strategy.reduce("MEAN", values, axis=None)

            zeros = tf.zeros(len(self._phase.weights))
            return tf.while_loop(lambda i, _: i < count, once, (0, zeros), parallel_iterations=1)[1]

        return lambda iterator, count: traced(iterator, tf.constant(count)).numpy() / count


def train(
    strategy: tf.distribute.Strategy,
    phase: Phase,
    variables: Sequence[keras.Variable],
    terms: Callable[[Phase, Tensors], object],
    batches: Batches,
    validation: Batches | None,
    log_dir: pathlib.Path,
    watch: Callable[[int, dict[str, float]], None] | None = None,
) -> dict[str, float]:
    """Trains for one phase.

    Args:
        strategy: The strategy in whose scope the networks were made.
        phase: The schedule, and the terms with their weights.
        variables: The weights that change.
        terms: From the phase and a batch, an object that has a method for each term.
        batches: The training batches.
        validation: Held-out batches, which are only logged.
        log_dir: For TensorBoard.
        watch: Called at the start and at intervals, with the steps since its last call and the
            terms' latest values.

    Returns:
        Each term's last value on the held-out batches, if there are any and the phase is not brief.

    Raises:
        TrainingError: If a term or a weight stops being finite.
    """
    steps = _Steps(strategy, phase, variables, terms)
    total = phase.schedule.steps
    iterator = iter(_distribute(strategy, batches, total))
    interval = math.ceil(total / _WATCHES)
    held_out_batches = min(_VALIDATION_BATCHES, math.ceil(total / 20))
    held_out = None
    if validation and total >= FEWEST_VALIDATED_STEPS:
        held_out = _distribute(strategy, validation, held_out_batches)
    last: dict[str, float] = {}
    writer = tf.summary.create_file_writer(str(log_dir))

    def log(split: str, values: np.ndarray) -> dict[str, float]:
        named = dict(zip(phase.weights, values.tolist(), strict=True))
        for name, value in named.items():
            if not math.isfinite(value):
                raise TrainingError(
                    f"The {name} loss became {value} by step {done} of phase {phase.name}. "
                    f"Lower --{phase.name}_learning_rate or --{name}_weight."
                )
            tf.summary.scalar(f"{phase.name}/{split}/{name}", value, step=done)
        return named

    done, count, watched, validated = 0, 1, 0, 0
    if watch:
        watch(0, {})
    with writer.as_default(), console.progress(f"Training {phase.name}", total, "steps") as bar:
        while done < total:
            count = min(count, total - done, interval - done % interval)
            started = time.monotonic()
            values = steps.train(iterator, count)
            done += count
            latest = log("train", values)
            bar.set_postfix(latest, refresh=False)
            bar.update(count)
            count = math.ceil(count * _SECONDS_A_CALL / max(time.monotonic() - started, 0.01))
            if done % interval and done < total:
                continue
            if watch:
                watch(done - watched, latest)
                watched = done
            if held_out is not None and (done - validated >= _STEPS_A_VALIDATION or done == total):
                last = log("validation", steps.validate(iter(held_out), held_out_batches))
                validated = done
    writer.close()
    return last
