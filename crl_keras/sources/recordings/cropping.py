"""Chooses the part of each camera's picture that the networks see."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterable, Sequence

import numpy as np

from crl_keras.data import framing
from crl_keras.data.images import gain
from crl_keras.data.schema import Crop
from crl_keras.errors import InputError

# Moments that are compared. With fewer than the least, nothing is cut off.
SURVEYED, _LEAST_SURVEYED = 96, 24
_THUMBNAIL, _CHANGE = 64, 40
# The share of changed pixels that may lie past each side of the box, before its margin is added.
_STRAY, _MARGIN = 0.003, 0.05
# A view is made of cells of 8 pixels, and needs a few of them.
_CELL, _SMALLEST = 8, 32


def parse(typed: Sequence[str]) -> list[tuple[int, ...]]:
    """The values of --crop that are boxes."""
    if list(typed) in (["auto"], ["none"]):
        return []
    for box in typed:
        if not re.fullmatch(r"([0-9]+, ?){3}[0-9]+", box):
            raise InputError(f"--crop must be auto, none or LEFT,TOP,RIGHT,BOTTOM; got {box!r}.")
    return [tuple(map(int, box.split(","))) for box in typed]


def _span(changes: np.ndarray, length: int, least: int) -> tuple[int, int]:
    """The pixels around nearly all `changes` of a thumbnail's rows or columns; `least` or more."""
    ends = np.searchsorted(np.cumsum(changes) / changes.sum(), [_STRAY, 1 - _STRAY])
    first, last = np.add(ends, [0, 1]) * length / _THUMBNAIL
    size = min(length, max(least, round((last - first) * (1 + 2 * _MARGIN))))
    start = min(max(round((first + last - size) / 2), 0), length - size)
    return start, start + size


def _around_change(whole: Crop, thumbnails: np.ndarray, least: int) -> Crop:
    usual = np.median(thumbnails, axis=0)
    changed = (
        np.abs(thumbnails - np.minimum(gain(thumbnails, usual, 1) * usual, 255)) > _CHANGE
    ).sum(axis=0)
    if len(thumbnails) < _LEAST_SURVEYED or not changed.any():
        return whole
    top, bottom = _span(changed.sum(axis=1), whole.height, least)
    left, right = _span(changed.sum(axis=0), whole.width, least)
    return dataclasses.replace(whole, left=left, top=top, right=right, bottom=bottom)


def choose(
    sample: Iterable[Sequence[np.ndarray]], typed: Sequence[str], most: int
) -> tuple[tuple[Crop, ...], tuple[int, int]]:
    """Each camera's crop, and the height and width of the views, which are at `most` this.

    `typed` is --crop. "auto" keeps whatever differs within the `sample` of the cameras' frames.
    """
    wholes: list[Crop] = []
    thumbnails = []
    for frames in sample:
        wholes = wholes or [Crop.whole(*frame.shape) for frame in frames]
        if list(typed) != ["auto"]:
            continue
        small = np.empty((len(frames), _THUMBNAIL, _THUMBNAIL, 1), np.uint8)
        for frame, view in zip(frames, small, strict=True):
            framing.apply(frame, Crop.whole(*frame.shape), view)
        thumbnails.append(small[..., 0])
    crops, boxes = wholes, parse(typed)
    if thumbnails:
        cameras = zip(wholes, np.swapaxes(thumbnails, 0, 1), strict=True)
        crops = [_around_change(*camera, most) for camera in cameras]
    elif boxes:
        if len(boxes) not in {1, len(wholes)}:
            raise InputError(f"Give --crop once, or once for each of the {len(wholes)} cameras.")
        pairs = zip(wholes, boxes * len(wholes), strict=False)
        crops = [Crop(whole.height, whole.width, whole.channels, *box) for whole, box in pairs]
    for crop in crops:
        if not (crop.left < crop.right <= crop.width and crop.top < crop.bottom <= crop.height):
            raise InputError(f"--crop must be a box inside the {crop.width} x {crop.height} frame.")
    height, width = (
        min(most, max(_SMALLEST, -(-max(sides) // _CELL) * _CELL))
        for sides in zip(*((c.bottom - c.top, c.right - c.left) for c in crops), strict=True)
    )
    return tuple(crops), (height, width)
