"""Cuts the few tiles that show the arm out of each view. Nothing here is learned."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from keras import ops

from crl_keras.method.networks.background import Background, Exposure, Tensor

# A tile is a cell with its surroundings.
CELL, TILE = 8, 16
MARGIN = (TILE - CELL) // 2
# A step between neighbouring pixels counts as detail from this share of the view's threshold.
_DETAIL = 0.8
# Brighter light makes the background's own edges steeper.
_EDGE_SLACK = 1.25


def cut(
    images: Tensor, light: Exposure, image_shape: Sequence[int], background: Background, count: int
) -> dict[str, Tensor]:
    """The `places` (N, cameras, count) of the busiest cells, and their uint8 `tiles` (..., 256).

    Tiles are brought to the light of the training data, and their highlights are cut off, as
    brighter light would do. They hold 0 for background, so that a link looks the same against any
    part of the scene.
    """
    cameras, height, width, _ = image_shape
    # All in floats, since LiteRT has no arithmetic on plain bytes.
    views = ops.cast(ops.reshape(images, (-1, cameras, height * width)), "float32")
    excess = views - light.lit(background.terms())
    beyond = excess - ops.clip(excess, *ops.unstack(_EDGE_SLACK * background.edges))
    places = _busiest(beyond, light.threshold, height, width, count)
    masked = ops.maximum(views, 1.0) * ops.cast(ops.abs(excess) > light.threshold, "float32")
    tiles = _gather(ops.reshape(masked, (-1, height, width)), places)
    tiles = ops.reshape(tiles, (-1, cameras, count * TILE**2))
    levels = ops.clip((tiles - light.offset) / light.gain + 0.5, 1.0, background.highlight + 1)
    levels = ops.minimum(levels, 255.0) * ops.minimum(tiles, 1.0)
    return {
        "tiles": ops.reshape(ops.cast(levels, "uint8"), (-1, cameras, count, TILE**2)),
        "places": ops.reshape(places, (-1, cameras, count)),
    }


def _busiest(beyond: Tensor, threshold: Tensor, height: int, width: int, count: int) -> Tensor:
    """The cells with most detail that the background lacks: (N * cameras, count).

    Counting detail, and not foreground, keeps a shadow or a plain occluder from taking every cell.
    """
    rows, columns = height // CELL, width // CELL
    # Diagonal neighbours, in views that are kept flat because those slice twice as fast.
    flat = ops.reshape(beyond, (-1, height * width))
    step = ops.abs(flat[:, : -width - 1] - flat[:, width + 1 :])
    step += ops.abs(flat[:, width:-1] - flat[:, 1:-width])
    detail = ops.cast(step > 2 * _DETAIL * ops.reshape(threshold, (-1, 1)), "float32")
    detail = ops.reshape(ops.pad(detail, [(0, 0), (0, width + 1)]), (-1, CELL, width))
    cell_of_column = np.repeat(np.eye(columns, dtype="float32"), CELL, axis=0)
    # The last column's neighbour is on the far side of the view.
    cell_of_column[-1] = 0
    busy = ops.matmul(ops.sum(detail, axis=1), cell_of_column)
    # The fraction breaks ties, which back ends would otherwise each do in their own way.
    ties = np.linspace(0, 0.5, rows * columns, dtype="float32")
    return ops.cast(ops.top_k(ops.reshape(busy, (-1, rows * columns)) - ties, count)[1], "int32")


def _gather(views: Tensor, places: Tensor) -> Tensor:
    """The tiles of (views, H, W) pixels at (views, count) places."""
    rows, columns = (size // CELL for size in views.shape[1:])
    # After padding, a tile is 16 rows of two whole 8-pixel runs, which are quick to gather.
    padded = ops.pad(views, [(0, 0), (MARGIN, MARGIN), (MARGIN, MARGIN)])
    across = columns + 1
    view = ops.arange(ops.shape(places)[0])[:, None] * (rows + 1) * CELL * across
    first = view + places // columns * CELL * across + places % columns
    runs = (np.arange(TILE)[:, None] * across + np.arange(2)).ravel().astype("int32")
    return ops.take(ops.reshape(padded, (-1, CELL)), first[..., None] + runs, axis=0)
