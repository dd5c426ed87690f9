"""From a camera's frames to the view that the networks see: crop, shrink, and perhaps turn grey.

Each pixel of the view is the mean of a box of whole pixels, so that the running sums here and the
matrices of an exported model give the same picture.
"""

from __future__ import annotations

import functools
from typing import Any

import cv2
import numpy as np

from crl_keras.data.images import GREY_WEIGHTS
from crl_keras.data.schema import Crop
from crl_keras.errors import InputError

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


@functools.lru_cache(maxsize=64)
def _plan(
    crop: Crop, shape: tuple[int, ...], height: int, width: int, channels: int
) -> tuple[Any, ...]:
    """The part of the frame that is read, the boxes' ends within it, and their inverse areas."""
    rows, columns = boxes(crop, shape[:2], height, width)
    part = np.s_[rows[0, 0] : rows[-1, 1], columns[0, 0] : columns[-1, 1]]
    shares = 1 / np.outer(np.diff(rows), np.diff(columns)).astype("f")
    # Rows are kept flat, with a colour for each channel of the view, since those are quick to take.
    across = (columns - columns[0, 0]).T[..., None] * channels + np.arange(shape[2]) % channels
    return part, (rows - rows[0, 0]).T.copy(), across.reshape(2, -1), shares.repeat(shape[2], 1)


def apply(frame: np.ndarray, crop: Crop, view: np.ndarray) -> None:
    """Fills the uint8 (H, W, 1 or 3) `view` from a uint8 (height, width, 1 or 3) `frame`."""
    height, width, channels = frame.shape
    if channels < min(crop.channels, view.shape[-1]):
        raise InputError("its frames are grey, and this camera's were in colour.")
    kept = min(channels, view.shape[-1])
    part, rows, columns, shares = _plan(crop, view.shape, height, width, kept)
    box = frame[part]
    if box.shape == view.shape:
        view[:] = box
        return
    if channels > kept:
        box = cv2.transform(box.astype("f"), np.array([GREY_WEIGHTS], "f"))
    if box.shape[:2] == view.shape[:2]:
        view[:] = np.atleast_3d(box) + np.float32(HALF)
        return
    # Sums of bytes may wrap round in a large frame, which their differences do not mind.
    sums = cv2.integral(box).reshape(len(box) + 1, -1)
    for axis, (starts, ends) in enumerate((rows, columns)):
        sums = sums.take(ends, axis, mode="wrap") - sums.take(starts, axis, mode="wrap")
    means = cv2.convertScaleAbs(cv2.multiply(sums, shares, dtype=cv2.CV_32F), beta=HALF - 0.5)
    view[:] = means.reshape(view.shape)
