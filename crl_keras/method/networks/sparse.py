"""An AE1 that reads only the cells of each view that differ from the still background.

An arm covers about 5% of the pixels. Each busy 8 x 8 cell, with a margin of context and its
position, goes through one shared network, and the results are pooled by their maximum.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from crl_keras.method.networks import tiles as tiling
from crl_keras.method.networks.activation import silu
from crl_keras.method.networks.background import Exposure
from crl_keras.method.networks.base import AE1, Tensor, Tensors
from crl_keras.method.networks.tiles import CELL, MARGIN, TILE

# The encoder sees a window that can lie anywhere in a tile.
_WINDOW = 12
# Inference averages over these corners of the window; training draws one for each step.
_CORNERS = ((1, 1), (1, 3), (3, 1), (3, 3))
FREQUENCIES = np.pi * np.array([0.5, 1.0, 2.0, 4.0], np.float32)
_PLACE_FEATURES = 2 + 4 * len(FREQUENCIES)
# For each view of a training step: busy cells that are hidden from the encoder for the decoder to
# fill in, and cells drawn from anywhere, which teach it where the arm is not.
_HIDDEN, _PROBES = 4, 2


def stack(
    name: str, inputs: int, widths: Sequence[int], activation: Any, last: str = "linear"
) -> keras.Model:
    hidden = [layers.Dense(width, activation) for width in widths[:-1]]
    output = layers.Dense(widths[-1], last)
    return keras.Sequential([keras.Input((inputs,)), *hidden, output], name=name)


def _columns(rows: Tensor, start: Any, size: int, step: int = 1) -> Tensor:
    """`size` steps of each of the (N, TILE steps) `rows`, from step `start`."""

    def cut(first: int) -> Tensor:
        return rows[:, first * step : (first + size) * step]

    if isinstance(start, int):
        return cut(start)
    # XLA would compile the whole step again for each new start of a plain slice.
    return ops.switch(start, [functools.partial(cut, first) for first in range(TILE - size + 1)])


@keras.saving.register_keras_serializable("crl_keras")
class SparseAE1(AE1):
    """Features (N, `features`) of all views together, from the `cells` busiest cells of each.

    With `unplaced`, the first layer is not told where a cell is, so what it learns of a link in one
    part of the picture serves in all. Files that do not name it were trained without.
    """

    inference_batch = 32

    def __init__(
        self,
        image_shape: Sequence[int],
        head: keras.Layer | None,
        cells: int,
        cell_width: int,
        width: int,
        features: int,
        unplaced: bool = False,
        **kwargs: Any,
    ) -> None:
        described = (image_shape[0] * 3 * cell_width, image_shape[0])
        super().__init__(image_shape, (features,), head, described, **kwargs)
        self.cells, self.cell_width, self.width = cells, cell_width, width
        self.cameras, self.rows, self.columns = (
            image_shape[0],
            *(n // CELL for n in image_shape[1:3]),
        )
        self.grid = self.rows * self.columns
        places = self.cameras * _PLACE_FEATURES
        pooled, glanced = 3 * cell_width, self.cameras * cell_width
        self.look = stack("look", _WINDOW**2, (cell_width,), "relu", "relu") if unplaced else None
        seen, depth = (cell_width, 1) if unplaced else (_WINDOW**2, 2)
        self.glance = stack("glance", seen + places, (cell_width,) * depth, "relu", "relu")
        self.context = stack("context", glanced, (width, glanced), silu)
        self.cell_code = stack("cell_code", cell_width, (cell_width,), "linear")
        self.study = stack("study", cell_width, (pooled,), "linear")
        self.normalise = layers.LayerNormalization(name="normalise")
        self.normalise.build((None, self.cameras * pooled))
        self.trunk = stack("trunk", self.cameras * pooled, (width, width, width, features), silu)
        self.view_code = stack("view_code", features, (self.cameras * width,), "linear")
        self.place_code = stack("place_code", places, (width,), "linear")
        self.painter = stack("painter", width, (width, 2 * CELL**2), "relu")

    def get_config(self) -> dict[str, Any]:
        sizes = {"cells": self.cells, "cell_width": self.cell_width, "width": self.width}
        sizes |= {"features": self.feature_shape[0], "unplaced": self.look is not None}
        return super().get_config() | sizes

    def extract(self, images: Tensor, light: Exposure) -> dict[str, Tensor]:
        return tiling.cut(images, light, self.image_shape, self.background, self.cells)

    def augmentation(self, random: np.random.Generator, count: int) -> dict[str, np.ndarray]:
        views = (count, self.cameras)
        corner = random.integers(TILE - _WINDOW + 1, size=2, dtype=np.int32)
        return {
            "order": random.random((*views, self.cells)).argsort().astype(np.int32),
            "probes": random.integers(self.grid, size=(*views, _PROBES), dtype=np.int32),
            "corner": np.tile(corner, (count, 1)),
        }

    def describe(self, prepared: Tensors) -> tuple[Tensor, Tensor]:
        tiles, places = prepared["tiles"], prepared["places"]
        windows = ops.concatenate([self._windows(tiles, places, corner) for corner in _CORNERS])
        features, description = (
            ops.mean(ops.reshape(found, (len(_CORNERS), -1, found.shape[-1])), axis=0)
            for found in self._encode(windows, self.cells)
        )
        return features, description

    def decode(self, features: Tensor) -> Tensor:
        every = ops.arange(self.grid, dtype="int32")
        cells = self._paint(
            features, ops.broadcast_to(every, (ops.shape(features)[0], self.cameras, self.grid))
        )
        cells = ops.reshape(cells, (-1, self.rows, self.columns, CELL, CELL))
        return ops.reshape(ops.transpose(cells, (0, 1, 3, 2, 4)), (-1, *self.image_shape))

    def encoder_variables(self) -> list[keras.Variable]:
        parts = (self.glance, self.context, self.cell_code, self.study, self.normalise, self.trunk)
        return [v for part in (self.look, *parts) if part for v in part.trainable_variables]

    def training_features(self, batch: Tensors) -> Tensor:
        tiles, places = self._pick(batch, batch["order"][..., _HIDDEN:])
        return self._encode(self._windows(tiles, places, batch["corner"][0]), places.shape[-1])[0]

    def pixel_error(self, features: Tensor, batch: Tensors) -> Tensor:
        hidden = self._pick(batch, batch["order"][..., :_HIDDEN])[1]
        targets = ops.concatenate([hidden, batch["probes"]], axis=-1)
        # A place to paint that is not among the busy cells is taken to be all background.
        match = ops.cast(ops.equal(targets[..., None], batch["places"][:, :, None]), "int32")
        truth = self._pick(batch, ops.argmax(match, axis=-1))[0]
        truth = self._crop(truth, (MARGIN, MARGIN), CELL)
        truth *= ops.reshape(ops.cast(ops.max(match, axis=-1), truth.dtype), (-1, 1))
        truth = ops.where(truth > 0, truth, self._background_cells(targets)) / 255
        return ops.mean(ops.square(self._paint(features, targets) - truth))

    def _pick(self, batch: Tensors, slots: Tensor) -> tuple[Tensor, Tensor]:
        """The tiles and the places in each view's (N, cameras, K) `slots`."""
        view = ops.reshape(ops.arange(ops.shape(slots)[0] * self.cameras), (-1, self.cameras, 1))
        rows = view * self.cells + slots
        tiles = ops.take(ops.reshape(batch["tiles"], (-1, TILE**2)), rows, axis=0)
        return tiles, ops.take(ops.reshape(batch["places"], (-1,)), rows, axis=0)

    def _crop(self, tiles: Tensor, corner: Any, size: int) -> Tensor:
        # In two slices of matrices, which are much quicker than one in three dimensions.
        strips = _columns(ops.reshape(tiles, (-1, TILE**2)), corner[0], size, TILE)
        windows = _columns(ops.reshape(strips, (-1, TILE)), corner[1], size)
        return ops.cast(ops.reshape(windows, (-1, size * size)), "float32")

    def _rows(self, table: Tensor, places: Tensor) -> Tensor:
        """Looks (N, cameras, K) places up in a table with a row for each camera and cell."""
        camera = np.arange(self.cameras, dtype="int32")[:, None]
        return ops.take(table, ops.reshape(places + camera * self.grid, (-1,)), axis=0)

    def _background_cells(self, places: Tensor) -> Tensor:
        cells = ops.reshape(self.background.image, (-1, CELL, self.columns, CELL))
        return self._rows(ops.reshape(ops.transpose(cells, (0, 2, 1, 3)), (-1, CELL**2)), places)

    def _place_table(self, corner: Any) -> Tensor:
        """Fourier features of every window's position, in a separate block for each camera."""
        origins = CELL * np.indices((self.rows, self.columns), "float32").reshape(2, -1).T
        extent = np.array(self.image_shape[1:3], "float32") - _WINDOW + MARGIN
        position = (
            2 * (ops.cast(ops.stack([corner[0], corner[1]]), "float32") + origins) / extent - 1
        )
        angles = ops.reshape(position[..., None] * FREQUENCIES, (self.grid, -1))
        table = ops.concatenate([2 * position, ops.sin(angles), ops.cos(angles)], axis=-1)
        blocks = np.eye(self.cameras, dtype="float32")[:, None, :, None]
        return ops.reshape(table[None, :, None] * blocks, (self.cameras * self.grid, -1))

    def _windows(self, tiles: Tensor, places: Tensor, corner: Any) -> Tensor:
        """A row for each cell: what its window shows, and where that is."""
        windows = self._crop(tiles, corner, _WINDOW) * (1 / 128)
        where = self._rows(self._place_table(corner), places)
        return ops.concatenate([self.look(windows) if self.look else windows, where], axis=-1)

    def _encode(self, windows: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """`count` windows of each view are looked at twice, the second time knowing the whole."""
        cells = self.glance(windows)

        def pool(cells: Tensor) -> Tensor:
            # `max_pool` has a much quicker gradient than `max`.
            pooled = ops.max_pool(ops.reshape(cells, (-1, count, 1, cells.shape[-1])), (count, 1))
            return ops.reshape(pooled, (-1, self.cameras * cells.shape[-1]))

        context = ops.reshape(self.context(pool(cells)), (-1, 1, self.cell_width))
        cells = ops.relu(ops.reshape(self.cell_code(cells), (-1, count, self.cell_width)) + context)
        cells = self.study(ops.reshape(cells, (-1, self.cell_width)))
        pooled = self.normalise(pool(cells))
        return ops.cast(self.trunk(pooled), "float32"), pooled

    def _paint(self, features: Tensor, places: Tensor) -> Tensor:
        """The pixels of the cells at `places`, from 0 to 1: (N * cameras * K, 64)."""
        view = ops.reshape(self.view_code(features), (-1, 1, self.width))
        where = self.place_code(self._rows(self._place_table((2, 2)), places))
        hidden = ops.relu(view + ops.reshape(where, (-1, places.shape[-1], self.width)))
        painted = self.painter(ops.reshape(hidden, (-1, self.width)))
        cover, shade = ops.split(ops.cast(painted, "float32"), 2, axis=-1)
        return (1 - cover) * (self._background_cells(places) / 255) + shade / 2
