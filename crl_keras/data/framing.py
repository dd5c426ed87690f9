"""From a camera's frames to the view that the networks see: crop, shrink, and perhaps turn grey.

Each pixel of the view is the mean of a box of whole pixels, so that the quick loop here and the
matrices of an exported model give the same picture.
"""

from __future__ import annotations

import functools

import numba
import numpy as np

from crl_keras.data.images import GREY_WEIGHTS
from crl_keras.data.schema import Crop
from crl_keras.errors import InputError

# Added before rounding down. The excess sends the many exact halves up, whatever the float error.
HALF = 0.5004
_THOUSANDTHS = 1000
_RED, _GREEN, _BLUE = (np.uint32(round(_THOUSANDTHS * weight)) for weight in GREY_WEIGHTS)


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
    first, width = columns[0, 0], columns[-1, 1] - columns[0, 0]
    sums = np.empty(width * channels, np.uint32)
    greys = np.empty(width, np.uint32)
    # The total of all columns before each. A box is the difference of two of these.
    before = np.zeros(width + 1, np.int64)
    starts, ends = (
        (columns[:, 0] - first).astype(np.uint32),
        (columns[:, 1] - first).astype(np.uint32),
    )
    shares = 1 / (_THOUSANDTHS * (ends - starts))
    for y in range(len(rows)):
        sums[:] = 0
        for row in range(rows[y, 0], rows[y, 1]):
            line = lines[row, first * channels : (first + width) * channels]
            for n in range(len(sums)):
                sums[n] += line[n]
        if channels == 1:
            for n in range(width):
                greys[n] = _THOUSANDTHS * sums[n]
        else:
            for n in range(width):
                greys[n] = _RED * sums[3 * n] + _GREEN * sums[3 * n + 1] + _BLUE * sums[3 * n + 2]
        total = 0
        for n in range(width):
            total += greys[n]
            before[n + 1] = total
        share = 1 / (rows[y, 1] - rows[y, 0])
        for x in range(len(starts)):
            view[y, x] = np.int32((before[ends[x]] - before[starts[x]]) * shares[x] * share + HALF)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _shrink_each(
    lines: np.ndarray, channels: int, rows: np.ndarray, columns: np.ndarray, view: np.ndarray
) -> None:
    """Keeps the three colours apart, or gives all three a grey frame's level."""
    first, width = columns[0, 0], columns[-1, 1] - columns[0, 0]
    sums = np.empty(width * channels, np.uint32)
    for y in range(len(rows)):
        sums[:] = 0
        for row in range(rows[y, 0], rows[y, 1]):
            line = lines[row, first * channels : (first + width) * channels]
            for n in range(len(sums)):
                sums[n] += line[n]
        for x in range(len(columns)):
            start, end = columns[x, 0] - first, columns[x, 1] - first
            share = 1 / ((end - start) * (rows[y, 1] - rows[y, 0]))
            for colour in range(3):
                total = 0
                for n in range(start, end):
                    total += sums[n * channels + min(colour, channels - 1)]
                view[y, x, colour] = np.int32(total * share + HALF)


def apply(frame: np.ndarray, crop: Crop, view: np.ndarray) -> None:
    """Fills the uint8 (H, W, 1 or 3) `view` from a uint8 (height, width, 1 or 3) `frame`."""
    height, width, channels = frame.shape
    if channels < min(crop.channels, view.shape[-1]):
        raise InputError("its frames are grey, and this camera's were in colour.")
    rows, columns = boxes(crop, view.shape[:2], height, width)
    box = frame[rows[0, 0] : rows[-1, 1], columns[0, 0] : columns[-1, 1]]
    if box.shape == view.shape:
        view[:] = box
        return
    lines = np.require(frame, requirements=["C", "W"]).reshape(height, -1)
    if view.shape[-1] == 3:
        _shrink_each(lines, channels, rows, columns, view)
    else:
        _shrink(lines, channels, rows, columns, view.reshape(view.shape[:2], copy=False))
