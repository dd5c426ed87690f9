"""An AE1 that reads only the cells of each view that differ from the still background.

An arm covers about 5% of the pixels. Each busy 8 x 8 cell, with a margin of context and its
position, goes through one shared network, and the results are pooled by their maximum.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from crl_keras.networks.base import AE1, Tensor, Tensors

_CELL = 8
# A tile is a cell with its surroundings. The encoder sees a window that can lie anywhere in it.
_TILE, _WINDOW = 16, 12
_MARGIN = (_TILE - _CELL) // 2
# Inference averages over these corners of the window; training draws one for each step.
_CORNERS = ((1, 1), (1, 3), (3, 1), (3, 3))
# Grey levels by which a pixel must differ from the background to count as foreground: at least
# this many, and at least this multiple of the view's median noise (four standard deviations).
_THRESHOLD, _NOISE_MARGIN = 10.0, 6.0
_EXPOSURE_STRIDE = 5
# A cell with fewer foreground pixels than this, in it and its eight neighbours, holds only specks.
# One speck far from the arm would otherwise win the pooling with a response never trained.
_SPECK = 31.5
_FREQUENCIES = np.pi * np.array([0.5, 1.0, 2.0, 4.0], np.float32)
_PLACE_FEATURES = 2 + 4 * len(_FREQUENCIES)
# For each view of a training step: busy cells that are hidden from the encoder for the decoder to
# fill in, and cells drawn from anywhere, which teach it where the arm is not.
_HIDDEN, _PROBES = 4, 2


def _stack(name: str, inputs: int, widths: Sequence[int], activation: str) -> keras.Model:
    hidden = [layers.Dense(width, activation=activation) for width in widths[:-1]]
    return keras.Sequential([keras.Input((inputs,)), *hidden, layers.Dense(widths[-1])], name=name)


@keras.saving.register_keras_serializable("crl_keras")
class SparseAE1(AE1):
    """Features (N, `features`) of all views together, from the `cells` busiest cells of each."""

    def __init__(
        self,
        image_shape: Sequence[int],
        head: keras.Layer | None,
        cells: int,
        cell_width: int,
        width: int,
        features: int,
        **kwargs: Any,
    ) -> None:
        super().__init__(image_shape, (features,), head, **kwargs)
        self.cells, self.cell_width, self.width = cells, cell_width, width
        self.cameras, self.rows, self.columns = (
            image_shape[0],
            *(n // _CELL for n in image_shape[1:3]),
        )
        self.grid = self.rows * self.columns
        self.background = self.add_weight(
            shape=self.image_shape[:3], initializer="zeros", trainable=False, name="background"
        )
        places = self.cameras * _PLACE_FEATURES
        pooled = cell_width * 3 // 2
        self.cell_network = _stack(
            "cell", _WINDOW**2 + places, (cell_width, cell_width, pooled), "relu"
        )
        self.normalise = layers.LayerNormalization(name="normalise")
        self.normalise.build((None, self.cameras * pooled))
        self.trunk = _stack("trunk", self.cameras * pooled, (width, width, width, features), "silu")
        self.view_code = _stack("view_code", features, (self.cameras * width,), "linear")
        self.place_code = _stack("place_code", places, (width,), "linear")
        self.painter = _stack("painter", width, (width, 2 * _CELL**2), "relu")

    def get_config(self) -> dict[str, Any]:
        sizes = {"cells": self.cells, "cell_width": self.cell_width, "width": self.width}
        return {**super().get_config(), **sizes, "features": self.feature_shape[0]}

    def adapt(self, images: np.ndarray) -> None:
        self.background.assign(np.median(images[..., 0], axis=0).round())

    def prepare(self, images: Tensor) -> dict[str, Tensor]:
        """The busiest cells' `places` (N, cameras, cells) and uint8 `tiles` (..., 16 * 16).

        Tiles hold 0 for background, so that a link looks the same against any part of the scene.
        """
        grey = ops.reshape(images, (-1, *self.image_shape[:3]))
        pixels = ops.cast(grey, "float32")
        gain, threshold = self._exposure(pixels)
        foreground = ops.abs(pixels - ops.minimum(gain * self.background, 255.0)) > threshold
        busy = ops.reshape(ops.cast(foreground, "float32"), (-1, _CELL))
        busy = ops.matmul(busy, ops.ones((_CELL, 1)))
        busy = ops.sum(ops.reshape(busy, (-1, self.rows, _CELL, self.columns)), axis=2)
        around = 9 * ops.average_pool(
            ops.pad(busy[..., None], [(0, 0), (1, 1), (1, 1), (0, 0)]), 3, 1
        )
        busy *= ops.cast(around[..., 0] > _SPECK, "float32")
        # The fraction breaks ties, which back ends would otherwise each do in their own way.
        busy = ops.reshape(busy, (-1, self.grid)) - np.linspace(0, 0.5, self.grid, dtype="float32")
        places = ops.cast(ops.top_k(busy, self.cells)[1], "int32")

        # After padding, a tile is 16 rows of two whole 8-pixel runs, which are quick to gather.
        padded = ops.pad(
            grey * ops.cast(foreground, "uint8"), [(0, 0), (0, 0), *[(_MARGIN, _MARGIN)] * 2]
        )
        across = self.columns + 1
        view = ops.arange(ops.shape(places)[0])[:, None] * (self.rows + 1) * _CELL * across
        first = view + places // self.columns * _CELL * across + places % self.columns
        runs = (np.arange(_TILE)[:, None] * across + np.arange(2)).ravel().astype("int32")
        tiles = ops.take(ops.reshape(padded, (-1, _CELL)), first[..., None] + runs, axis=0)
        tiles = ops.cast(ops.reshape(tiles, (-1, self.cameras, self.cells, _TILE**2)), "float32")
        return {
            "tiles": ops.cast(ops.minimum(tiles / gain + 0.5, 255.0), "uint8"),
            "places": ops.reshape(places, (-1, self.cameras, self.cells)),
        }

    def _exposure(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Each view's brightness relative to the background, and a threshold above its noise.

        Both are medians over the darker half of the background, which brighter light does not
        saturate. Their shape is (N, cameras, 1, 1).
        """
        sample = pixels[..., ::_EXPOSURE_STRIDE, ::_EXPOSURE_STRIDE]
        size = sample.shape[2] * sample.shape[3]
        usual = ops.reshape(self.background[:, ::_EXPOSURE_STRIDE, ::_EXPOSURE_STRIDE], (-1, size))
        darker = (
            ops.top_k(-usual, size // 2)[1] + size * np.arange(self.cameras, dtype="int32")[:, None]
        )
        seen = ops.take(ops.reshape(sample, (-1, self.cameras * size)), darker, axis=1)
        usual = ops.take(ops.reshape(usual, (-1,)), darker, axis=0)

        def median(values: Tensor) -> Tensor:
            return ops.min(ops.top_k(values, size // 4, sorted=False)[0], axis=-1, keepdims=True)

        gain = median(ops.maximum(seen, 1.0) / ops.maximum(usual, 1.0))
        noise = median(ops.abs(seen - gain * usual))
        return gain[..., None], ops.maximum(_NOISE_MARGIN * noise, _THRESHOLD)[..., None]

    def augmentation(self, random: np.random.Generator, count: int) -> dict[str, np.ndarray]:
        views = (count, self.cameras)
        corner = random.integers(_TILE - _WINDOW + 1, size=2, dtype=np.int32)
        return {
            "order": random.random((*views, self.cells)).argsort().astype(np.int32),
            "probes": random.integers(self.grid, size=(*views, _PROBES), dtype=np.int32),
            "corner": np.tile(corner, (count, 1)),
        }

    def encode(self, prepared: Tensors) -> Tensor:
        tiles, places = prepared["tiles"], prepared["places"]
        return sum(self._encode(tiles, places, corner) for corner in _CORNERS) / len(_CORNERS)

    def decode(self, features: Tensor) -> Tensor:
        every = ops.arange(self.grid, dtype="int32")
        cells = self._paint(
            features, ops.broadcast_to(every, (ops.shape(features)[0], self.cameras, self.grid))
        )
        cells = ops.reshape(cells, (-1, self.rows, self.columns, _CELL, _CELL))
        return ops.reshape(ops.transpose(cells, (0, 1, 3, 2, 4)), (-1, *self.image_shape))

    def training_pass(self, batch: Tensors) -> tuple[Tensor, Tensor]:
        order, places = batch["order"], batch["places"]
        tiles = ops.reshape(batch["tiles"], (-1, _TILE**2))
        view = ops.reshape(ops.arange(ops.shape(order)[0] * self.cameras), (-1, self.cameras, 1))

        def pick(slots: Tensor) -> tuple[Tensor, Tensor]:
            rows = view * self.cells + slots
            return ops.take(tiles, rows, axis=0), ops.take(ops.reshape(places, (-1,)), rows, axis=0)

        features = self._encode(*pick(order[..., _HIDDEN:]), batch["corner"][0])

        # A place to paint that is not among the busy cells is taken to be all background.
        targets = ops.concatenate([pick(order[..., :_HIDDEN])[1], batch["probes"]], axis=-1)
        match = ops.cast(ops.equal(targets[..., None], places[:, :, None]), "int32")
        truth = self._crop(pick(ops.argmax(match, axis=-1))[0], (_MARGIN, _MARGIN), _CELL)
        truth *= ops.reshape(ops.cast(ops.max(match, axis=-1), truth.dtype), (-1, 1))
        truth = ops.where(truth > 0, truth, self._background_cells(targets)) / 255
        return features, ops.mean(ops.square(self._paint(features, targets) - truth))

    def _crop(self, tiles: Tensor, corner: Any, size: int) -> Tensor:
        tiles = ops.reshape(tiles, (-1, _TILE, _TILE))
        start = ops.stack([0, corner[0], corner[1]])
        windows = ops.slice(tiles, start, (ops.shape(tiles)[0], size, size))
        return ops.cast(ops.reshape(windows, (-1, size * size)), self.compute_dtype)

    def _rows(self, table: Tensor, places: Tensor) -> Tensor:
        """Looks (N, cameras, K) places up in a table with a row for each camera and cell."""
        camera = np.arange(self.cameras, dtype="int32")[:, None]
        return ops.take(table, ops.reshape(places + camera * self.grid, (-1,)), axis=0)

    def _background_cells(self, places: Tensor) -> Tensor:
        cells = ops.reshape(self.background, (-1, _CELL, self.columns, _CELL))
        return self._rows(ops.reshape(ops.transpose(cells, (0, 2, 1, 3)), (-1, _CELL**2)), places)

    def _place_table(self, corner: Any) -> Tensor:
        """Fourier features of every window's position, in a separate block for each camera."""
        origins = _CELL * np.indices((self.rows, self.columns), "float32").reshape(2, -1).T
        extent = np.array(self.image_shape[1:3], "float32") - _WINDOW + _MARGIN
        position = (
            2 * (ops.cast(ops.stack([corner[0], corner[1]]), "float32") + origins) / extent - 1
        )
        angles = ops.reshape(position[..., None] * _FREQUENCIES, (self.grid, -1))
        table = ops.concatenate([2 * position, ops.sin(angles), ops.cos(angles)], axis=-1)
        blocks = np.eye(self.cameras, dtype="float32")[:, None, :, None]
        table = ops.reshape(table[None, :, None] * blocks, (self.cameras * self.grid, -1))
        return ops.cast(table, self.compute_dtype)

    def _encode(self, tiles: Tensor, places: Tensor, corner: Any) -> Tensor:
        windows = self._crop(tiles, corner, _WINDOW) * (1 / 128)
        where = self._rows(self._place_table(corner), places)
        cells = self.cell_network(ops.concatenate([windows, where], axis=-1))
        count, width = places.shape[-1], cells.shape[-1]
        # `max_pool` has a much quicker gradient than `max`.
        pooled = ops.max_pool(ops.reshape(cells, (-1, count, 1, width)), (count, 1))
        return self.trunk(self.normalise(ops.reshape(pooled, (-1, self.cameras * width))))

    def _paint(self, features: Tensor, places: Tensor) -> Tensor:
        """The pixels of the cells at `places`, from 0 to 1: (N * cameras * K, 64)."""
        view = ops.reshape(self.view_code(features), (-1, 1, self.width))
        where = self.place_code(self._rows(self._place_table((2, 2)), places))
        hidden = ops.relu(view + ops.reshape(where, (-1, places.shape[-1], self.width)))
        cover, shade = ops.split(self.painter(ops.reshape(hidden, (-1, self.width))), 2, axis=-1)
        return (1 - cover) * (self._background_cells(places) / 255) + shade / 2
