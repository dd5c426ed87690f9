"""From a camera's frames to the view that the networks see: crop, shrink, and turn grey.

Each pixel of the view is the mean of a box of whole pixels, so that the quick loop here and the
matrices of an exported model give the same picture.
"""

from __future__ import annotations

import functools

import numba
import numpy as np

from crl_keras.data.schema import Crop
from crl_keras.errors import InputError
from crl_keras.images import GREY_WEIGHTS

# Added before rounding down. The excess sends the many exact halves up, whatever the float error.
HALF = 0.5004


def _boxes(start: float, end: float, count: int) -> np.ndarray:
    """The first pixel of each of `count` boxes, and the one after its last: (count, 2)."""
    edges = np.linspace(start, end, count + 1).astype(np.int64)
    return np.stack([edges[:-1], np.maximum(edges[1:], edges[:-1] + 1)], axis=1)


@functools.lru_cache(maxsize=64)
def boxes(crop: Crop, size: tuple[int, ...], height: int, width: int) -> tuple[np.ndarray, ...]:
    """The rows and the columns of a `height` x `width` frame behind each of a view of `size`."""
    down, across = height / crop.height, width / crop.width
    if not crop.fits(height, width):
        raise InputError(
            f"its frames are {width} x {height}, and this camera's were {crop.width} x "
            f"{crop.height}, which is another shape. Was it turned or replaced?"
        )
    return (
        _boxes(crop.top * down, min(crop.bottom * down, height), size[0]),
        _boxes(crop.left * across, min(crop.right * across, width), size[1]),
    )


def matrix(found: np.ndarray, length: int) -> np.ndarray:
    """float32 (boxes, `length`), which takes the mean of each of the boxes."""
    inside = (found[:, :1] <= np.arange(length)) & (np.arange(length) < found[:, 1:])
    return (inside / inside.sum(axis=1, keepdims=True)).astype(np.float32)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _shrink(
    lines: np.ndarray, channels: int, rows: np.ndarray, columns: np.ndarray, view: np.ndarray
) -> None:
    red, green, blue = GREY_WEIGHTS
    first, end = columns[0, 0] * channels, columns[-1, 1] * channels
    sums = np.empty(end - first, np.uint32)
    for y in range(len(rows)):
        sums[:] = 0
        for row in range(rows[y, 0], rows[y, 1]):
            line = lines[row, first:end]
            for n in range(len(sums)):
                sums[n] += line[n]
        for x in range(len(columns)):
            total = 0.0
            for column in range(columns[x, 0], columns[x, 1]):
                at = np.uint64(column * channels - first)
                if channels == 1:
                    total += sums[at]
                else:
                    one = np.uint64(1)
                    total += red * sums[at] + green * sums[at + one] + blue * sums[at + one + one]
            area = (rows[y, 1] - rows[y, 0]) * (columns[x, 1] - columns[x, 0])
            view[y, x] = np.uint8(total / area + HALF)


def apply(frame: np.ndarray, crop: Crop, view: np.ndarray) -> None:
    """Fills the uint8 (H, W) `view` from a uint8 (height, width, 1 or 3) `frame`."""
    height, width, channels = frame.shape
    lines = np.require(frame, requirements="CW").reshape(height, -1)
    _shrink(lines, channels, *boxes(crop, view.shape, height, width), view)
