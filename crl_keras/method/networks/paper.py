"""The networks of Tables 15 to 17, layer for layer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from crl_keras.method.networks.base import AE1, AE2, Tensor, Tensors
from crl_keras.settings import NetworkSettings

# The paper does not give the number of groups; 32 is GroupNorm's usual default.
_GROUPS = 32


def _level(x: Tensor, width: int, residuals: bool) -> Tensor:
    """Conv, then ResBlockGN twice."""
    x = layers.Conv2D(width, 3, padding="same")(x)
    for _ in range(2):
        branch = x
        for _ in range(2):
            branch = layers.ReLU()(layers.GroupNormalization(_GROUPS, epsilon=1e-6)(branch))
            branch = layers.Conv2D(width, 3, padding="same")(branch)
        x = layers.Add()([x, branch]) if residuals else branch
    return x


def _down(x: Tensor, widths: Sequence[int], last: int, residuals: bool = True) -> Tensor:
    for width, out in zip(widths, [*widths[:-1], last], strict=True):
        x = _level(x, width, residuals)
        x = layers.Conv2D(out, 3, 2, padding="same", activation="relu")(x)
    return x


def _up(x: Tensor, widths: Sequence[int], channels: int, residuals: bool = True) -> Tensor:
    for width in widths:
        x = _level(x, width, residuals)
        x = layers.Conv2DTranspose(width, 4, 2, padding="same", activation="relu")(x)
    return layers.Conv2D(channels, 3, padding="same", activation="relu")(x)


@keras.saving.register_keras_serializable("crl_keras")
class PaperAE1(AE1):
    """Table 15. All cameras share it, and their 8 x 8 maps become the channels of Y."""

    inference_batch = 4

    def __init__(self, image_shape: Sequence[int], head: keras.Layer | None, **kwargs: Any) -> None:
        cameras, height, width, channels = image_shape
        shape = (height // 16, width // 16, cameras)
        super().__init__(image_shape, shape, head, (int(np.prod(shape)), cameras), **kwargs)
        view = keras.Input((height, width, channels))
        self.encoder = keras.Model(view, _down(view, (64, 128, 256, 512), last=1), name="encoder")
        code = keras.Input((*self.feature_shape[:2], 1))
        self.decoder = keras.Model(code, _up(code, (512, 256, 128, 64), channels), name="decoder")

    def describe(self, prepared: Tensors) -> tuple[Tensor, Tensor]:
        views = ops.reshape(self._scaled(prepared["views"]), (-1, *self.image_shape[1:]))
        height, width, cameras = self.feature_shape
        codes = ops.reshape(ops.cast(self.encoder(views), "float32"), (-1, cameras, height, width))
        return ops.transpose(codes, (0, 2, 3, 1)), self.flat(codes)

    def decode(self, features: Tensor) -> Tensor:
        codes = ops.reshape(ops.transpose(features, (0, 3, 1, 2)), (-1, *self.feature_shape[:2], 1))
        return ops.cast(ops.reshape(self.decoder(codes), (-1, *self.image_shape)), "float32")

    def encoder_variables(self) -> list[keras.Variable]:
        return self.encoder.trainable_variables

    def pixel_error(self, features: Tensor, batch: Tensors) -> Tensor:
        return ops.mean(ops.square(self.decode(features) - self._scaled(batch["views"])))

    def _scaled(self, views: Tensor) -> Tensor:
        return ops.cast(views, "float32") / 255


def ae1(settings: NetworkSettings, image_shape: Sequence[int], head: keras.Layer | None) -> AE1:
    return PaperAE1((*image_shape[:3], 1), head, name="ae1")


def ldr(settings: NetworkSettings, features: np.ndarray, contrasts: int) -> keras.Model:
    """Table 16: a separate classifier for each contrast, side by side."""
    inputs = keras.Input(features.shape[1:])
    logits = []
    for _ in range(contrasts):
        x = inputs
        for width in (32, 64, 128):
            x = layers.Conv2D(width, 3, activation="relu")(x)
        logits.append(layers.Dense(1)(layers.Dense(128, activation="relu")(layers.Flatten()(x))))
    return keras.Model(inputs, layers.Concatenate()(logits), name="ldr")


def ae2(settings: NetworkSettings, features: np.ndarray, latent_size: int, active_size: int) -> AE2:
    """Table 17."""
    inputs = keras.Input(features.shape[1:])
    residuals = settings.residuals == "on"
    x = _down(inputs, (64, 128, 256), 256, residuals)
    encoded = layers.Dense(latent_size)(layers.Flatten()(x))
    latent = keras.Input((latent_size,))
    x = layers.Reshape((1, 1, 256))(layers.Dense(256, activation="relu")(latent))
    decoded = _up(x, (512, 256, 128), features.shape[-1], residuals)
    return AE2(
        keras.Model(inputs, encoded, name="encoder"),
        keras.Model(latent, decoded, name="decoder"),
        active_size,
        name="ae2",
    )
