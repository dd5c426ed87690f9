"""Measures of pictures, and the images that networks take: uint8 (N, cameras, H, W, channels)."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from crl_keras.data.schema import Crop, Metadata
from crl_keras.errors import InputError

if TYPE_CHECKING:
    from crl_keras.data.steadying import Steadier

GREY_WEIGHTS = (0.299, 0.587, 0.114)
# Grey levels by which a pixel must change for noise and compression not to explain it.
CHANGE = 16
# The size of the batch of a caller's images that each thread takes.
_BATCH_VALUES = 2**21


def to_grey(colour: np.ndarray) -> np.ndarray:
    """uint8 (..., 3) RGB to uint8 (..., 1)."""
    return np.round(colour @ np.array(GREY_WEIGHTS)).astype(np.uint8)[..., None]


def coarse(views: np.ndarray, side: int = 128) -> np.ndarray:
    """A quick look at (..., H, W, 1 or 3) views: grey or green, and about `side` pixels across."""
    step = max(round(max(views.shape[-3:-1]) / side), 1)
    return views[..., ::step, ::step, views.shape[-1] // 2]


def gain(views: np.ndarray, usual: np.ndarray, step: int = 4) -> np.ndarray:
    """How much brighter (..., H, W) views are than `usual`, whatever is in front: (..., 1, 1)."""
    ratios = (views[..., ::step, ::step] + 1.0) / (usual[..., ::step, ::step] + 1)
    return np.median(ratios, axis=(-2, -1), keepdims=True)


def fingerprint(first_views: np.ndarray) -> int:
    """Tells a recording by the views of its first frame."""
    return zlib.crc32(np.ascontiguousarray(first_views))


def evenly(count: int, wanted: int) -> np.ndarray:
    """The places of so many of `count` frames, from the first to the last."""
    return np.linspace(0, count - 1, wanted).round().astype(np.int32)


def at_most(count: int, most: int) -> np.ndarray:
    """The same, but never one frame twice."""
    return evenly(count, min(count, most))


def _array(images: object, wanted: str) -> np.ndarray:
    try:
        array = np.asarray(images)
    except ValueError as error:
        raise InputError(f"Images must all have one shape, {wanted}.") from error
    if array.dtype != np.uint8:
        raise InputError(f"Images must be uint8, from 0 to 255; got {array.dtype}.")
    return array


def as_views(x: object) -> np.ndarray:
    """Float vectors (N, D) as (N, 1, D), or uint8 images as (N, cameras, H, W, 1 or 3).

    Images may leave out their cameras, their channels or both.
    """
    try:
        array = np.asarray(x)
    except ValueError as error:
        raise InputError("The rows of x must all have one shape.") from error
    if array.ndim == 2 and array.dtype.kind in "biuf" and array.shape[1]:
        array = array.astype(np.float32)
        for row in np.flatnonzero(~np.isfinite(array).all(axis=1)):
            raise InputError(f"Row {row} of x holds a NaN or an infinite number.")
        return array[:, None]
    views = (
        array[..., None] if array.ndim == 3 or (array.ndim == 4 and array.shape[3] > 4) else array
    )
    views = views[:, None] if views.ndim == 4 else views
    if (
        array.dtype != np.uint8
        or views.ndim != 5
        or views.shape[4] not in {1, 3}
        or min(views.shape[2:4]) < 8
    ):
        raise InputError(
            "x must be float vectors (N, D), or uint8 images (N, cameras, H, W, 1 or 3) of 8 "
            "pixels a side or more, which may leave out the cameras or the channels; got "
            f"{array.dtype} {array.shape}."
        )
    return views


class Vectors:
    """A caller's vectors, once they are known to suit a model. See `Given`."""

    def __init__(self, x: object, metadata: Metadata) -> None:
        self._views = as_views(x)
        self.crops: list[Crop] = []
        if self._views.shape[1:] != metadata.image_shape:
            raise InputError(
                f"x must have shape (N, {metadata.image_size[0]}); got {np.asarray(x).shape}."
            )

    def __len__(self) -> int:
        return len(self._views)

    def batches(self, cameras: Sequence[Steadier]) -> Iterator[np.ndarray]:
        yield self._views if len(self) else np.zeros((1, *self._views.shape[1:]), "f")


class Given:
    """A caller's images, once they are known to suit a model.

    They have the shape at which the cameras recorded, or else are the model's own cropped views.
    `crops` has what is still to be cut from each camera's.
    """

    def __init__(self, images: object, metadata: Metadata) -> None:
        self._size, recorded = metadata.image_size[:2], metadata.recorded
        self._channels = metadata.image_size[2]
        count, height, width = len(recorded), recorded[0].height, recorded[0].width
        wanted = (
            f"(N, {count}, {height}, {width}, 1 or 3), that is (poses, cameras, H, W, channels)"
        )
        if len({(crop.height, crop.width) for crop in recorded}) > 1:
            wanted = "(N, H, W, 1 or 3), in a dictionary with an array for each camera"
        if isinstance(images, Mapping):
            if set(images) != set(metadata.cameras):
                raise InputError(
                    f"Images are needed for the cameras {', '.join(metadata.cameras)}."
                )
            self._cameras = [_array(images[name], wanted) for name in metadata.cameras]
            got: object = [array.shape for array in self._cameras]
        else:
            array = _array(images, wanted)
            got = array.shape
            if array.shape[1:] in {
                (height, width),
                (height, width, 1),
                (height, width, 3),
                (count, height, width),
            }:
                array = as_views(array)
            self._cameras = list(array.swapaxes(0, 1)) if array.ndim == 5 else []
        fault = InputError(f"Images must have shape {wanted}; got {got}.")
        if len(self._cameras) != count or len({array.shape[:1] for array in self._cameras}) > 1:
            raise fault
        self.crops = []
        for array, crop in zip(self._cameras, recorded, strict=True):
            if array.ndim != 4 or array.shape[3] not in {1, 3}:
                raise fault
            if array.shape[1:3] == self._size != (crop.height, crop.width):
                crop = Crop.whole(self._size[0], self._size[1], crop.channels)
            elif not (
                crop.fits(*array.shape[1:3]) if metadata.crops else array.shape[1:3] == self._size
            ):
                raise fault
            if array.shape[3] < min(crop.channels, self._channels):
                raise InputError("This model was trained in colour, so its images must be RGB.")
            self.crops.append(crop)

    def __len__(self) -> int:
        return len(self._cameras[0])

    def batches(self, cameras: Sequence[Steadier]) -> Iterator[np.ndarray]:
        """The poses as the networks take them. With none, a blank one gives results a shape."""
        shape = (len(self.crops), *self._size, self._channels)
        size = math.ceil(_BATCH_VALUES / math.prod(shape))
        for start in range(0, len(self), size):
            views = np.empty((min(size, len(self) - start), *shape), np.uint8)
            for index, camera in enumerate(cameras):
                camera.fill(self._cameras[index][start : start + size], views[:, index])
            yield views
        if not len(self):
            yield np.zeros((1, *shape), np.uint8)
