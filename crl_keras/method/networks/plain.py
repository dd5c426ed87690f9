"""An AE1 for any data, around any Keras encoder. The LDR and AE2 are the compact ones.

It assumes no still background. Its own encoders are a perceptron for vectors, and a small
convolutional network for images.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from crl_keras.errors import InputError
from crl_keras.method.networks.activation import silu
from crl_keras.method.networks.base import AE1, Tensor, Tensors
from crl_keras.method.networks.compact import ae2, ldr
from crl_keras.method.networks.sparse import stack
from crl_keras.settings import NetworkSettings

__all__ = ["ae1", "ae2", "ldr"]

# The decoder draws each view with about so many pixels a side, and the encoder halves a view until
# it has no more.
_COARSE = 12


@keras.saving.register_keras_serializable("crl_keras")
class PlainAE1(AE1):
    """`encoder` takes a batch as `given` makes it, and gives features (N, size).

    Attributes:
        mean: With `spread`, standardises vectors, and the coarse images that are reconstructed.
    """

    preparing_batch, inference_batch = 1024, 512
    fewest_compiled = math.inf
    scene_shrink = 0

    def __init__(
        self,
        image_shape: Sequence[int],
        head: keras.Layer | None,
        encoder: keras.Model,
        width: int,
        **kwargs: Any,
    ) -> None:
        shape = tuple(image_shape[image_shape[0] == 1 :])
        try:
            size = encoder(keras.Input(shape)).shape
        except Exception as error:
            raise InputError(
                f"The encoder fails on a batch of shape (N, {str(shape)[1:]}: {error}"
            ) from error
        if len(size) != 2:
            raise InputError(
                f"The encoder must give features (N, size); got (N, {str(size[1:])[1:]}."
            )
        super().__init__(image_shape, size[1:], head, (size[1], 1), **kwargs)
        self.encoder, self.width = encoder, width
        self.drawn = self._coarse(np.zeros((1, *image_shape), "f")).shape[1:]
        self.mean = self.add_weight(self.drawn, "zeros", trainable=False, name="mean")
        self.spread = self.add_weight(self.drawn, "ones", trainable=False, name="spread")
        self.painter = stack("painter", size[1], (width, math.prod(self.drawn)), silu)

    def get_config(self) -> dict[str, Any]:
        encoder = keras.saving.serialize_keras_object(self.encoder)
        return {**super().get_config(), "encoder": encoder, "width": self.width}

    @property
    def of_vectors(self) -> bool:
        return len(self.image_shape) == 2

    def adapt(self, images: np.ndarray) -> None:
        coarse = ops.convert_to_numpy(self._coarse(images))
        self.mean.assign(coarse.mean(axis=0))
        spread = coarse.std(axis=0)
        # A pixel that hardly changes is not to count as much as the others.
        spread = spread if self.of_vectors else np.full_like(spread, np.sqrt(np.mean(spread**2)))
        self.spread.assign(np.where(spread > 0, spread, 1))

    def prepare(self, images: Tensor) -> dict[str, Tensor]:
        unchanged = ops.zeros((ops.shape(images)[0], self.image_shape[0], 2))
        return {"views": images, "mismatch": unchanged}

    def given(self, views: Tensor) -> Tensor:
        """Vectors standardised, or images from 0 to 1. One camera has no axis of its own."""
        views = ops.cast(views, "float32")
        views = (views - self.mean) / self.spread if self.of_vectors else views / 255
        return views[:, 0] if self.image_shape[0] == 1 else views

    def describe(self, prepared: Tensors) -> tuple[Tensor, Tensor]:
        features = ops.cast(self.encoder(self.given(prepared["views"])), "float32")
        return features, features

    def training_features(self, batch: Tensors) -> Tensor:
        return ops.cast(self.encoder(self.given(batch["views"]), training=True), "float32")

    def encoder_variables(self) -> list[keras.Variable]:
        return self.encoder.trainable_variables

    def pixel_error(self, features: Tensor, batch: Tensors) -> Tensor:
        wanted = (self._coarse(batch["views"]) - self.mean) / self.spread
        return ops.mean(ops.square(self._paint(features) - wanted))

    def decode(self, features: Tensor) -> Tensor:
        drawn = self._paint(features) * self.spread + self.mean
        if self.of_vectors:
            return drawn
        views = ops.image.resize(ops.reshape(drawn, (-1, *self.drawn[1:])), self.image_shape[1:3])
        return ops.reshape(views, (-1, *self.image_shape)) / 255

    def _paint(self, features: Tensor) -> Tensor:
        return ops.reshape(ops.cast(self.painter(features), "float32"), (-1, *self.drawn))

    def _coarse(self, views: Tensor) -> Tensor:
        views = ops.cast(views, "float32")
        if self.of_vectors:
            return views
        boxes = [math.ceil(side / _COARSE) for side in self.image_shape[1:3]]
        means = ops.average_pool(ops.reshape(views, (-1, *self.image_shape[1:])), boxes, boxes)
        return ops.reshape(means, (-1, self.image_shape[0], *means.shape[1:]))


@keras.saving.register_keras_serializable("crl_keras")
class Places(keras.Layer):
    """Adds each cell's two coordinates to the channels of (N, H, W, channels)."""

    def call(self, cells: Tensor) -> Tensor:
        axes = (np.linspace(-2, 2, side, dtype="f") for side in cells.shape[1:3])
        grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
        return ops.concatenate([cells, ops.zeros_like(cells[..., :2]) + grid], axis=-1)


def _convolutional(settings: NetworkSettings, image_shape: Sequence[int]) -> keras.Model:
    """Cells are described with their places, and pooled."""
    cameras, height, width, channels = image_shape
    x = inputs = keras.Input(image_shape[cameras == 1 :])
    if cameras > 1:
        x = layers.Reshape((height, width, cameras * channels))(layers.Permute((2, 3, 1, 4))(x))
    x, filters = layers.Rescaling(4, -2)(x), 16
    while filters == 16 or max(x.shape[1:3]) > _COARSE:
        x = layers.Conv2D(min(filters, 64), 4, 2, "same", activation="relu")(x)
        filters *= 2
    x = layers.Dense(settings.cell_width, "relu")(Places()(x))
    pooled = [layers.MaxPooling2D(x.shape[1:3])(x), layers.AveragePooling2D(x.shape[1:3])(x)]
    x = layers.LayerNormalization()(layers.Flatten()(layers.Concatenate()(pooled)))
    x = layers.Dense(settings.features)(layers.Dense(settings.width, silu)(x))
    return keras.Model(inputs, x, name="encoder")


def ae1(
    settings: NetworkSettings,
    image_shape: Sequence[int],
    head: keras.Layer | None,
    encoder: keras.Model | None = None,
) -> AE1:
    if encoder is None and len(image_shape) == 2:
        x = keras.Input(image_shape[1:])
        bend = layers.Dense(settings.features, kernel_initializer="zeros")
        parts = [layers.Dense(settings.features)(x), bend(layers.Dense(settings.width, silu)(x))]
        encoder = keras.Model(x, layers.Add()(parts), name="encoder")
    return PlainAE1(
        image_shape,
        head,
        encoder or _convolutional(settings, image_shape),
        settings.width,
        name="ae1",
    )
