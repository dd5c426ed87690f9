"""The images that networks take: uint8 (N, cameras, H, W, channels)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from crl_keras.errors import InputError

GREY_WEIGHTS = (0.299, 0.587, 0.114)


def to_grey(colour: np.ndarray) -> np.ndarray:
    """uint8 (..., 3) RGB to uint8 (..., 1)."""
    return np.round(colour @ np.array(GREY_WEIGHTS)).astype(np.uint8)[..., None]


def check(images: object, image_shape: Sequence[int]) -> np.ndarray:
    """Returns `images` as an array, if they suit a model of (cameras, H, W, 1) views."""
    cameras, height, width, _ = image_shape
    wanted = f"(N, {cameras}, {height}, {width}, 1 or 3), that is (poses, cameras, H, W, channels)"
    try:
        array = np.asarray(images)
    except ValueError as error:
        raise InputError(f"Images must all have one shape, {wanted}.") from error
    if array.dtype != np.uint8:
        raise InputError(f"Images must be uint8, from 0 to 255; got {array.dtype}.")
    if array.shape[1:] not in [(cameras, height, width, 1), (cameras, height, width, 3)]:
        raise InputError(f"Images must have shape {wanted}; got {array.shape}.")
    return array
