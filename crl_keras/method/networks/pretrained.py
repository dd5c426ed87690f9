"""An AE1 for real pictures, on a frozen pretrained trunk. The LDR and AE2 are the compact ones.

The trunk describes each 16 x 16 cell of a view in terms that shadows, noise and drifting light
change little. Only the cells that are least like the still scene go on, with their positions,
through one shared network, and are pooled.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import safetensors.numpy
from keras import layers, ops

from crl_keras.method.networks import weights
from crl_keras.method.networks.activation import silu
from crl_keras.method.networks.background import Exposure
from crl_keras.method.networks.base import AE1, Tensor, Tensors
from crl_keras.method.networks.compact import ae2, ldr
from crl_keras.method.networks.sparse import FREQUENCIES, stack
from crl_keras.method.networks.trunk import CHANNELS, STRIDE, Trunk
from crl_keras.settings import NetworkSettings

__all__ = ["ae1", "ae2", "ldr"]

# Smaller views are enlarged to this many pixels a side, so that an arm covers enough cells.
_SIDE = 256
# Features are kept as bytes, in steps of this share of their standard deviation.
_STEP = 1 / 16
# A few minutes of footage are soon learned by heart. So a training step sees only these shares of
# each view's cells and of their channels.
_CELLS_SEEN, _CHANNELS_SEEN = 0.4, 0.7
# The decoder draws so many patches of colour along each side of a view.
_PATCHES = 8
# A squared difference of red and blue below which a scene has no colour to speak of.
_NEUTRAL = 4.0
# A cell's interest is this power of the share of its variance that lies within stretches.
_PREFERENCE = 5


@keras.saving.register_keras_serializable("crl_keras")
class PretrainedAE1(AE1):
    """Features (N, `features`) of all views together, from the `cells` oddest cells of each.

    Attributes:
        usual: The trunk's median features of each cell, (cameras, grid, channels).
        spread: The standard deviation of each channel.
        interest: What each cell's oddness is multiplied by. Only one that is `choosy` has it.
        warmth: How much redder than blue each patch of each view is, on average.
    """

    # The trunk's activations for more poses than this would leave the processor's cache.
    preparing_batch, inference_batch = 2, 4
    fewest_compiled = math.inf
    scene_shrink = 2

    def __init__(
        self,
        image_shape: Sequence[int],
        head: keras.Layer | None,
        cells: int,
        cell_width: int,
        width: int,
        features: int,
        choosy: bool = False,
        **kwargs: Any,
    ) -> None:
        described = (image_shape[0] * 2 * cell_width, image_shape[0])
        super().__init__(image_shape, (features,), head, described, **kwargs)
        self.cameras, sides = image_shape[0], np.array(image_shape[1:3])
        self.seen = tuple(np.round(sides * max(_SIDE / sides.max(), 1)).astype(int).tolist())
        shape = [math.ceil(side / STRIDE) for side in self.seen]
        self.grid = math.prod(shape)
        self.cells, self.cell_width, self.width = min(cells, self.grid), cell_width, width
        self._places = _place_table(shape, self.cameras)

        self.trunk = Trunk()
        fixed = {"trainable": False}
        self.usual = self.add_weight((self.cameras, self.grid, CHANNELS), "zeros", **fixed)
        self.interest = (
            self.add_weight((self.cameras, self.grid), "ones", **fixed) if choosy else None
        )
        self._shape = shape
        self.spread = self.add_weight((CHANNELS,), "ones", **fixed)
        self.warmth = self.add_weight((self.cameras * _PATCHES**2,), "zeros", **fixed)
        inputs, pooled = CHANNELS + self._places.shape[1], 2 * self.cameras * cell_width
        self.reader = stack("reader", inputs, (cell_width, cell_width), silu)
        self.normalise = layers.LayerNormalization(name="normalise")
        self.normalise.build((None, pooled))
        self.combiner = stack("combiner", pooled, (width, width, features), silu)
        self.painter = stack("painter", features, (width, self.cameras * _PATCHES**2 * 3), silu)

    def get_config(self) -> dict[str, Any]:
        sizes = {"cells": self.cells, "cell_width": self.cell_width, "width": self.width}
        return {
            **super().get_config(),
            **sizes,
            "features": self.feature_shape[0],
            "choosy": self.interest is not None,
        }

    def load_pretrained(self, folder: str) -> None:
        self.trunk.load(safetensors.numpy.load(weights.read(folder)))

    def adapt(self, images: np.ndarray) -> None:
        super().adapt(images)
        # Half of the sample gives nearly the same medians, and the trunk is slow.
        parts = np.array_split(images[::2], math.ceil(len(images) / 16))
        found = np.concatenate([ops.convert_to_numpy(self._described(part)) for part in parts])
        self.usual.assign(np.median(found, axis=0))
        self.spread.assign(found.std(axis=(0, 1, 2)) + 1e-3)
        self.warmth.assign(np.concatenate([_warmth(self._patches(p)) for p in parts]).mean(axis=0))

    def prefer(self, variances: np.ndarray) -> None:
        cells = ops.image.resize(variances.astype("f"), self._shape, antialias=True)
        within, whole = ops.unstack(ops.reshape(cells, (self.cameras, self.grid, 2)) + 1e-6, axis=2)
        if self.interest is not None:
            self.interest.assign(ops.clip(within / whole, 0, 1) ** _PREFERENCE)

    def extract(self, images: Tensor, light: Exposure) -> dict[str, Tensor]:
        """The cells' `places`, how they differ from the usual (`tiles`), and the `patches`."""
        change = (self._described(images) - self.usual) / self.spread
        oddness = ops.sum(change * change, axis=-1) * (
            1.0 if self.interest is None else self.interest
        )
        places = ops.cast(ops.top_k(oddness, self.cells)[1], "int32")
        tiles = ops.take(ops.reshape(change, (-1, CHANNELS)), self._rows(places, self.grid), axis=0)
        return {
            "tiles": ops.cast(ops.clip(tiles * (1 / _STEP) + 128.5, 0.0, 255.0), "uint8"),
            "places": places,
            "patches": self._patches(images),
        }

    def augmentation(self, random: np.random.Generator, count: int) -> dict[str, np.ndarray]:
        views, seen = (count, self.cameras), math.ceil(_CELLS_SEEN * self.cells)
        return {
            "order": random.random((*views, self.cells)).argsort()[..., :seen].astype(np.int32),
            "channels": random.random((*views, 1, CHANNELS), np.float32) < _CHANNELS_SEEN,
        }

    def describe(self, prepared: Tensors) -> tuple[Tensor, Tensor]:
        return self._encode(prepared["tiles"], prepared["places"], _STEP)

    def training_features(self, batch: Tensors) -> Tensor:
        rows = self._rows(batch["order"], self.cells)
        tiles = ops.take(ops.reshape(batch["tiles"], (-1, CHANNELS)), rows, axis=0)
        places = ops.take(ops.reshape(batch["places"], (-1,)), rows, axis=0)
        gains = ops.cast(batch["channels"], "float32") * (_STEP / _CHANNELS_SEEN)
        return self._encode(tiles, places, gains)[0]

    def miscoloured(self, prepared: Tensors) -> Tensor:
        """The cosine between the patches' own warmth and the opposite of the usual."""
        warmth = _warmth(prepared["patches"])
        seen, usual = (
            ops.mean(w * w, axis=-1, keepdims=True) + _NEUTRAL for w in (warmth, self.warmth)
        )
        return ops.relu(
            -ops.mean(warmth * self.warmth, axis=1, keepdims=True) / ops.sqrt(seen * usual)
        )

    def encoder_variables(self) -> list[keras.Variable]:
        parts = (self.reader, self.normalise, self.combiner)
        return [variable for part in parts for variable in part.trainable_variables]

    def pixel_error(self, features: Tensor, batch: Tensors) -> Tensor:
        return ops.mean(
            ops.square(self._paint(features) - ops.cast(batch["patches"], "float32") / 255)
        )

    def decode(self, features: Tensor) -> Tensor:
        patches = ops.reshape(self._paint(features), (-1, _PATCHES, _PATCHES, 3))
        return ops.reshape(
            ops.image.resize(patches, self.image_shape[1:3]), (-1, *self.image_shape)
        )

    def _pixels(self, images: Tensor) -> Tensor:
        """RGB (N * cameras, H, W, 3), in floats."""
        pixels = ops.reshape(ops.cast(images, "float32"), (-1, *images.shape[2:]))
        return pixels if images.shape[-1] == 3 else ops.concatenate([pixels] * 3, axis=-1)

    def _described(self, images: Tensor) -> Tensor:
        """The trunk's features, (N, cameras, grid, channels)."""
        pixels = self._pixels(images)
        if self.seen != self.image_shape[1:3]:
            pixels = ops.image.resize(pixels, self.seen)
        return ops.reshape(self.trunk(pixels), (-1, self.cameras, self.grid, CHANNELS))

    def _patches(self, images: Tensor) -> Tensor:
        sides = tuple(side // _PATCHES for side in self.image_shape[1:3])
        means = ops.average_pool(self._pixels(images), sides)
        return ops.cast(ops.reshape(means, (-1, self.cameras * _PATCHES**2 * 3)), "uint8")

    def _paint(self, features: Tensor) -> Tensor:
        return 0.5 + 0.25 * ops.cast(self.painter(features), "float32")

    def _rows(self, slots: Tensor, each: int) -> Tensor:
        """Where (N, cameras, K) `slots` lie in a table with `each` rows for every view."""
        views = ops.arange(ops.shape(slots)[0] * self.cameras, dtype="int32")
        return ops.reshape(views, (-1, self.cameras, 1)) * each + slots

    def _encode(self, tiles: Tensor, places: Tensor, gains: Tensor) -> tuple[Tensor, Tensor]:
        count, first = places.shape[-1], self.grid * np.arange(self.cameras, dtype="int32")[:, None]
        where = ops.take(self._places, places + first, axis=0)
        cells = ops.concatenate([(ops.cast(tiles, "float32") - 128) * gains, where], axis=-1)
        cells = self.reader(ops.reshape(cells, (-1, cells.shape[-1])))
        cells = ops.reshape(cells, (-1, count, 1, self.cell_width))
        # `max_pool` has a much quicker gradient than `max`.
        pooled = [ops.max_pool(cells, (count, 1)), ops.mean(cells, axis=1, keepdims=True)]
        pooled = ops.reshape(ops.concatenate(pooled, -1), (-1, 2 * self.cameras * self.cell_width))
        pooled = self.normalise(pooled)
        return ops.cast(self.combiner(pooled), "float32"), pooled


def _warmth(patches: Tensor) -> Tensor:
    levels = ops.cast(patches, "float32")
    return levels[:, 0::3] - levels[:, 2::3]


def _place_table(shape: Sequence[int], cameras: int) -> np.ndarray:
    """Fourier features of every cell's position, in a separate block for each camera."""
    position = np.indices(shape).reshape(2, -1).T / np.maximum(np.subtract(shape, 1), 1) * 2 - 1
    angles = (position[..., None] * FREQUENCIES).reshape(len(position), -1)
    return np.kron(np.eye(cameras), np.c_[2 * position, np.sin(angles), np.cos(angles)]).astype("f")


def ae1(settings: NetworkSettings, image_shape: Sequence[int], head: keras.Layer | None) -> AE1:
    sizes = (settings.cells, settings.cell_width, settings.width, settings.features)
    return PretrainedAE1((*image_shape[:3], 3), head, *sizes, choosy=True, name="ae1")
