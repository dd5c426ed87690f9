"""Our re-implementation of the RoboPEPP-style baseline of Appendix D.4.

A vision transformer is pre-trained by I-JEPA on every training image. It is then tuned, with a
JointNet on both views' embeddings, on a share of the labels.
"""

from __future__ import annotations

import dataclasses
import functools
import math

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops

from crl_keras.data import storage
from crl_keras.data.schema import Columns
from crl_keras.jobs.baselines.task import Task
from crl_keras.method import losses
from crl_keras.method.networks.activation import silu
from crl_keras.method.networks.base import Tensor, Tensors
from crl_keras.method.pipeline import Batched
from crl_keras.settings import Phase, Schedule

_PATCH, _TARGETS, _MOMENTUM, _REFINEMENTS = 16, 4, 0.996, 4
# Appendix D.4's epochs of tuning, for each share of the labels.
_EPOCHS = {0.01: 100, 0.05: 75, 0.1: 25, 1.0: 15}


@dataclasses.dataclass(frozen=True)
class Size:
    """The transformer, and its schedules in poses. Tuning ends early at the paper's epochs."""

    width: int
    depth: int
    heads: int
    pretraining: Schedule
    tuning: Schedule


def _small(width: int, depth: int, steps: int) -> Size:
    tuning = Schedule(steps, 16, optimizer="muon", learning_rate=2e-3, weight_decay=0.05)
    return Size(width, depth, 2, dataclasses.replace(tuning, steps=math.ceil(steps / 4)), tuning)


SIZES = {
    "smoke": _small(8, 1, 4),
    "quick": _small(48, 2, 2000),
    "default": _small(64, 3, 8000),
    "large": _small(96, 4, 20_000),
    # ViT-Huge, with ten epochs of the two-camera data in batches of 32 images.
    "paper": Size(
        1280,
        32,
        16,
        Schedule(81_250, 16, learning_rate=1e-3),
        Schedule(10**8, 8, learning_rate=1e-4, weight_decay=1e-5),
    ),
}


def _transformer(tokens: int, inputs: int, size: Size, depth: int) -> keras.Model:
    """From (N, tokens, inputs), and which tokens may be attended to, to (N, tokens, width)."""
    values, visible = keras.Input((tokens, inputs)), keras.Input((tokens,))
    places = ops.cast(ops.cumsum(ops.ones_like(visible), axis=1) - 1, "int32")
    x = layers.Dense(size.width)(values) + layers.Embedding(tokens, size.width)(places)
    bias, each = (visible[:, None, None, :] - 1) * 1e4, size.width // size.heads
    for _ in range(depth):
        mixed = layers.Dense(3 * size.width)(layers.LayerNormalization()(x))
        mixed = layers.Permute((2, 1, 3))(layers.Reshape((tokens, 3 * size.heads, each))(mixed))
        query, key, value = ops.split(mixed, 3, axis=1)
        attention = ops.softmax(ops.matmul(query, ops.swapaxes(key, 2, 3)) / each**0.5 + bias)
        mixed = layers.Permute((2, 1, 3))(ops.matmul(attention, value))
        x += layers.Dense(size.width)(layers.Reshape((tokens, size.width))(mixed))
        hidden = layers.Dense(4 * size.width, activation=silu)(layers.LayerNormalization()(x))
        x += layers.Dense(size.width)(hidden)
    return keras.Model([values, visible], layers.LayerNormalization()(x))


def _patches(views: Tensor) -> Tensor:
    """Images (N, cameras, H, W, 1), from 0 to 255, as (N * cameras, tokens, pixels)."""
    rows, columns = (n // _PATCH for n in views.shape[2:4])
    cut = ops.reshape(ops.cast(views, "float32") / 32 - 3, (-1, rows, _PATCH, columns, _PATCH))
    return ops.reshape(ops.transpose(cut, (0, 1, 3, 2, 4)), (-1, rows * columns, _PATCH**2))


def masks(grid: tuple[int, int], random: np.random.Generator, count: int) -> Columns:
    """For each pose: a `crop`, four `target` blocks, and a large `context` block without them."""

    def blocks(number: int, areas: tuple[float, float], aspects: tuple[float, float]) -> np.ndarray:
        area, aspect = random.uniform(*areas, number), random.uniform(*aspects, number)
        extent = np.minimum(np.sqrt(area * [aspect, 1 / aspect]).T, 1)
        corner = random.random((number, 2)) * (1 - extent)
        return np.concatenate([corner, corner + extent], axis=1).astype(np.float32)

    def inside(boxes: np.ndarray) -> Tensor:
        centres = (np.indices(grid).reshape(2, -1).T + 0.5) / grid
        return ((centres >= boxes[:, None, :2]) & (centres < boxes[:, None, 2:])).all(axis=-1)

    target = inside(blocks(count * _TARGETS, (0.15, 0.2), (0.75, 1.5)))
    target = target.reshape(count, _TARGETS, -1).any(axis=1)
    return {
        "crop": blocks(count, (0.3, 1.0), (0.75, 4 / 3)),
        "target": target.astype(np.float32),
        "context": (inside(blocks(count, (0.85, 1.0), (1.0, 1.0))) & ~target).astype(np.float32),
    }


class _Pretraining:
    """I-JEPA: from the context, predict what a slow copy of the encoder makes of the targets."""

    def __init__(
        self,
        networks: keras.Model,
        slow: keras.Model,
        _: Phase,
        batch: Tensors,
        average: losses.Average,
    ) -> None:
        self._networks, self._slow, self._batch = networks, slow, batch
        for trailing, weight in zip(slow.weights, networks.encoder.weights, strict=True):
            trailing.assign(_MOMENTUM * trailing + (1 - _MOMENTUM) * weight)

    def prediction(self) -> Tensor:
        views = self._batch["views"]
        crop, target, context = (
            ops.repeat(self._batch[name], views.shape[1], axis=0)
            for name in ("crop", "target", "context")
        )
        images = ops.reshape(views, (-1, *views.shape[2:]))
        images = tf.image.crop_and_resize(images, crop, tf.range(crop.shape[0]), views.shape[2:4])
        patches = _patches(images[:, None])
        wanted = ops.stop_gradient(self._slow([patches, ops.ones_like(target)]))
        seen = self._networks.encoder([patches, context]) * context[..., None]
        predicted = self._networks.predictor([seen, context + target])
        return ops.sum(keras.losses.huber(wanted, predicted) * target) / ops.sum(target)


class _Tuning:
    def __init__(
        self, model: keras.Model, _: Phase, batch: Tensors, average: losses.Average
    ) -> None:
        self._model, self._batch = model, batch

    def angles(self) -> Tensor:
        return losses.squared_distance(self._model(self._batch["views"]), self._batch["angles"])


def _pretrain(task: Task, size: Size, table: storage.Table) -> keras.Model:
    rows, columns = (n // _PATCH for n in task.dataset.metadata.image_size[:2])
    networks = keras.Model()
    networks.encoder, slow = (
        _transformer(rows * columns, _PATCH**2, size, size.depth) for _ in range(2)
    )
    networks.predictor = _transformer(rows * columns, size.width, size, math.ceil(size.depth / 3))
    slow.set_weights(networks.encoder.get_weights())
    terms, schedule = functools.partial(_Pretraining, networks, slow), size.pretraining
    batches = (table, schedule.batch_size, functools.partial(masks, (rows, columns)))
    task.fit("ijepa", networks, terms, {"prediction": 1.0}, schedule, batches)
    return networks.encoder


def _joint_net(encoder: keras.Model, image_shape: tuple[int, ...], mean: np.ndarray) -> keras.Model:
    """Refines a guess of the angles, from their `mean`, given every view's pooled embedding."""
    views = keras.Input(image_shape, dtype="uint8")
    patches, width = _patches(views), encoder.output_shape[-1]
    pooled = ops.mean(encoder([patches, ops.ones_like(patches[..., 0])]), axis=1)
    pooled = ops.reshape(pooled, (-1, image_shape[0] * width))
    hidden = [layers.Dense(min(4 * width, 1024), activation=silu) for _ in range(2)]
    change = layers.Dense(len(mean), kernel_initializer="zeros", name="change_output")
    start = keras.initializers.Constant(mean.tolist())
    angles = layers.Dense(len(mean), kernel_initializer="zeros", bias_initializer=start)(pooled)
    for _ in range(_REFINEMENTS):
        angles += change(hidden[1](hidden[0](layers.Concatenate()([pooled, angles]))))
    return keras.Model(views, angles)


def robopepp(task: Task, share: float) -> keras.Model:
    """Trains with the true angles of a `share` of the training poses: 0.01, 0.05, 0.1 or 1."""
    size = SIZES.get(task.settings.preset, SIZES["default"])
    frames = task.frames()
    table = frames.table(Batched(lambda batch: batch, 64))
    encoder = task.kept("ijepa", lambda: _pretrain(task, size, table))
    keras.utils.set_random_seed(task.settings.seed)
    # The frames are in no particular order, and batches count a table's rows by its first column.
    angles = task.angles(frames)[: math.ceil(share * len(frames.rank))]
    labelled = {"angles": angles, "views": table["views"]}
    model = _joint_net(encoder, task.dataset.metadata.image_shape, angles.mean(axis=0))
    steps = math.ceil(_EPOCHS[share] * len(angles) / size.tuning.batch_size)
    schedule = dataclasses.replace(size.tuning, steps=min(steps, size.tuning.steps))
    terms, batches = functools.partial(_Tuning, model), (labelled, schedule.batch_size, None)
    task.fit(f"robopepp_{share:g}", model, terms, {"angles": 1.0}, schedule, batches)
    return model
