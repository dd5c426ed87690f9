"""The one training loop. It knows nothing of any stage."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from crl_keras import files
from crl_keras.errors import TrainingError
from crl_keras.method.networks.base import Tensor, Tensors
from crl_keras.runs.history import Progress
from crl_keras.runtime import console, interruption
from crl_keras.settings import Phase
from crl_keras.training.batches import Batches
from crl_keras.training.checkpoints import Checkpoints
from crl_keras.training.cluster import Cluster
from crl_keras.training.steps import Step, Terms

# Steps run in one traced call: as many as take about this long, which hides Python's overhead.
_SECONDS_A_CALL = 0.5
# Small batches are drawn several steps at a time, for the same reason.
_BYTES_A_LOAD, _STEPS_A_LOAD = 2**21, 32
# A phase is watched this many times. It is validated then too, if enough steps have passed.
_WATCHES, _STEPS_A_VALIDATION, _VALIDATION_BATCHES = 8, 500, 16
# Tracing the validation step would take longer than a shorter phase than this does.
FEWEST_VALIDATED_STEPS = 100


@dataclasses.dataclass(frozen=True)
class Lesson:
    """What a phase trains, and on what.

    Attributes:
        variables: The weights that change.
        validation: Held-out batches, which are only logged.
        watched: Weights of which to keep snapshots.
    """

    phase: Phase
    variables: Sequence[keras.Variable]
    terms: Terms
    batches: Batches
    validation: Batches | None = None
    watched: Sequence[keras.Variable] = ()


def _feed(cluster: Cluster, batches: Batches, first: int, end: int) -> Any:
    """Those steps' batches. A worker reads only the rows that its own replicas take."""

    def per_worker(context: tf.distribute.InputContext) -> tf.data.Dataset:
        shard = (context.input_pipeline_id, context.num_input_pipelines)
        names, examples = zip(*batches(0, *shard).items(), strict=True)

        together = math.ceil(min(_BYTES_A_LOAD / sum(e.nbytes for e in examples), _STEPS_A_LOAD))

        def stacked(start: int) -> list[np.ndarray]:
            drawn = [batches(step, *shard) for step in range(start, min(start + together, end))]
            if len(drawn) == 1:
                return list(drawn[0].values())
            return [np.concatenate([batch[name] for batch in drawn]) for name in names]

        @tf.autograph.experimental.do_not_convert
        def load(start: tf.Tensor) -> dict[str, tf.Tensor]:
            columns = tf.numpy_function(stacked, [start], [example.dtype for example in examples])
            return {
                name: tf.ensure_shape(column, (None, *example.shape[1:]))
                for name, column, example in zip(names, columns, examples, strict=True)
            }

        loads = tf.data.Dataset.range(first, end, together).map(load).prefetch(3)
        share = context.get_per_replica_batch_size(batches.size)
        return loads.rebatch(share, drop_remainder=True)

    return cluster.strategy.distribute_datasets_from_function(per_worker)


def _repeated(
    cluster: Cluster, phase: Phase, step: Callable[[Tensors], Tensor]
) -> Callable[[Any, int], tuple[dict[str, float], float]]:
    """Runs a number of steps, and gives each term's mean and the seconds of waiting for input."""
    strategy = cluster.strategy

    @tf.function(autograph=False)
    def traced(iterator: Any, count: Tensor) -> list[Tensor]:
        def once(index: Tensor, total: Tensor, waited: Tensor) -> tuple[Tensor, ...]:
            with tf.control_dependencies([total]):
                asked = tf.timestamp()
            with tf.control_dependencies([asked]):
                batch = next(iterator)
            with tf.control_dependencies(tf.nest.flatten(batch, expand_composites=True)):
                waited += tf.timestamp() - asked
            with tf.control_dependencies([waited]):
                batch = tf.nest.map_structure(tf.identity, batch, expand_composites=True)
            values = strategy.reduce("MEAN", strategy.run(step, (batch,)), axis=None)
            return index + 1, total + values, waited

        start = (0, tf.zeros(len(phase.weights)), tf.zeros((), tf.float64))
        return tf.while_loop(lambda i, *_: i < count, once, start, parallel_iterations=1)[1:]

    def run(iterator: Any, count: int) -> tuple[dict[str, float], float]:
        total, waited = traced(iterator, tf.constant(count))
        means = dict(zip(phase.weights, (total.numpy() / count).tolist(), strict=True))
        for name, value in means.items():
            if not math.isfinite(value):
                raise TrainingError(
                    f"The {name} loss became {value} in phase {phase.name}. "
                    f"Lower --{phase.name}_learning_rate or --{name}_weight."
                )
        return means, float(waited)

    return run


@contextlib.contextmanager
def _logging(
    phase: Phase, folder: files.Path | None
) -> Iterator[Callable[[str, int, dict[str, float]], None]]:
    """Yields a function that writes a split's terms at a step, for TensorBoard."""
    writer = tf.summary.create_file_writer(str(folder)) if folder else None

    def log(split: str, step: int, values: dict[str, float]) -> None:
        with (writer or tf.summary.create_noop_writer()).as_default(step):
            for name, value in values.items():
                tf.summary.scalar(f"{phase.name}/{split}/{name}", value)

    try:
        yield log
    finally:
        if writer:
            writer.close()


def train(
    cluster: Cluster,
    lesson: Lesson,
    log_dir: files.Path | None = None,
    checkpoints: Checkpoints | None = None,
) -> Progress:
    """Trains for one phase, or for what its `checkpoints` leave of it. Only the chief writes.

    The networks must have been made in the scope of the cluster's strategy.

    Raises:
        TrainingError: If a term stops being finite.
        Interrupted: If any worker is asked to stop, once a checkpoint holds all that was done.
    """
    phase, total = lesson.phase, lesson.phase.schedule.steps
    step = Step(cluster, phase, lesson.variables, lesson.terms, lesson.batches.size)
    state = [*lesson.variables, *step.optimizer.variables]
    progress = checkpoints.restore(state) if checkpoints else Progress()
    if progress.steps == total:
        return progress
    advance, validate = (_repeated(cluster, phase, work) for work in (step.train, step.validate))
    iterator = iter(_feed(cluster, lesson.batches, progress.steps, total))
    held_out, held_out_batches = None, min(_VALIDATION_BATCHES, math.ceil(total / 20))
    if lesson.validation and total >= FEWEST_VALIDATED_STEPS:
        held_out = _feed(cluster, lesson.validation, 0, held_out_batches)
    interval = math.ceil(total / _WATCHES)
    validation_interval = interval * math.ceil(_STEPS_A_VALIDATION / interval)

    def watch(values: dict[str, float]) -> None:
        if lesson.watched:
            progress.watches.append((progress.steps, values))
            progress.snapshots.append(np.concatenate([w.numpy().ravel() for w in lesson.watched]))

    log_dir = log_dir if cluster.is_chief else None
    if progress.steps == 0:
        watch({})
        if log_dir:
            files.remove(log_dir)
    count, saved = 1, progress.seconds
    with (
        interruption.deferred() as asked_to_stop,
        _logging(phase, log_dir) as log,
        console.progress(f"Training {phase.name}", total, "steps", progress.steps) as bar,
    ):
        while progress.steps < total:
            count = min(count, total - progress.steps, interval - progress.steps % interval)
            started = time.monotonic()
            values, waited = advance(iterator, count)
            # Workers must take the same number of steps before they next agree on anything.
            seconds, stop = cluster.most(time.monotonic() - started, asked_to_stop())
            progress.steps += count
            progress.seconds += seconds
            progress.input_seconds += waited
            log("train", progress.steps, values)
            bar.set_postfix(values, refresh=False)
            bar.update(count)
            count = math.ceil(count * _SECONDS_A_CALL / max(seconds, 0.01))
            last = progress.steps == total
            if last or progress.steps % interval == 0:
                watch(values)
            if held_out is not None and (last or progress.steps % validation_interval == 0):
                progress.validation = validate(iter(held_out), held_out_batches)[0]
                log("validation", progress.steps, progress.validation)
            if checkpoints and (last or stop or progress.seconds - saved >= checkpoints.seconds):
                saved = progress.seconds
                if cluster.is_chief:
                    checkpoints.save(progress, state)
            if stop:
                raise interruption.Interrupted(int(stop))
    return progress
