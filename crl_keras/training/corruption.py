"""Random faults for training images.

No occluder is white or nearly so. The paper tests on white squares that its training never saw, and
this keeps the comparison fair.
"""

from __future__ import annotations

import contextlib
import functools
import zlib
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np

LIGHTEST_OCCLUDER = 200
# The share of poses that phase `harden` corrupts.
HARDENING_SHARE = 0.8
# Noise is cut from a longer run of it, at one of so many places.
_GRAINS = 63 * 128**2
_LEVELS = np.linspace(0, 1, 256)


def corrupt(images: np.ndarray, share: float = HARDENING_SHARE) -> np.ndarray:
    """That share of uint8 (N, cameras, H, W, 1 or 3) poses. A pose's pixels seed its faults."""
    if not share:
        return images
    corrupted = images.copy()
    for views in corrupted if images.shape[-1] == 3 else corrupted[..., 0]:
        random = np.random.default_rng(zlib.crc32(views))
        for view in views if random.random() >= 1 - share else ():
            for fault, chance in _FAULTS:
                if random.random() < chance:
                    view[:] = fault(view, random)
    return corrupted


@contextlib.contextmanager
def unthreaded() -> Iterator[None]:
    """For a caller with threads of its own. On small views, OpenCV's nearly double the work."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(before)


def _size(view: np.ndarray) -> tuple[int, int]:
    return view.shape[1], view.shape[0]


def _tremble(view: np.ndarray, random: np.random.Generator) -> np.ndarray:
    move = np.column_stack([np.eye(2), random.uniform(-1.5, 1.5, 2)])
    return cv2.warpAffine(view, move, _size(view), borderMode=cv2.BORDER_REPLICATE)


def _shade(view: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Uneven light."""
    coarse = random.uniform(random.uniform(0.5, 0.95), 1.05, (3, 3)).astype("f")
    light = cv2.resize(np.dstack([coarse] * 3) if view.ndim == 3 else coarse, _size(view))
    return cv2.multiply(view, light, dtype=cv2.CV_8U)


def _tone(view: np.ndarray, random: np.random.Generator) -> np.ndarray:
    gamma, gain = np.exp(random.normal(0, (0.15, 0.25)))
    curve = 255 * gain * _LEVELS**gamma + random.normal(0, 10)
    if view.ndim == 3:
        curve = curve[:, None, None] * np.exp(random.normal(0, 0.06, 3))
    return cv2.LUT(view, curve.round().clip(0, 255).astype(np.uint8))


def _occlude(view: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A box, an ellipse or a bar, plain or patterned."""
    size, mask = np.array(_size(view)), np.zeros(view.shape[:2], np.uint8)
    middle, half = size * random.uniform(0.1, 0.9, 2), size * random.uniform(0.04, 0.19, 2)

    def ends(reach: np.ndarray) -> list[list[int]]:
        return np.array([middle - reach, middle + reach], int).tolist()

    if (shape := random.random()) < 0.65:
        first, last = ends(half)
        cv2.rectangle(mask, first, last, 1, cv2.FILLED)
    elif shape < 0.85:
        cv2.ellipse(mask, (middle.tolist(), (2 * half).tolist(), 0), 1, cv2.FILLED)
    else:
        first, last = ends(size * random.normal(0, 0.3, 2))
        cv2.line(mask, first, last, 1, int(half[0]) + 1)
    grain = 1 if random.random() < 0.7 else int(size.max() ** random.uniform(0.5, 1))
    # In a darkened view the limit is lower, since AE1 undoes the change of light.
    lightest = LIGHTEST_OCCLUDER * int(view.max()) // 255
    levels = random.integers(lightest + 1, size=(grain, grain, *view.shape[2:]), dtype=np.uint8)
    pattern = cv2.resize(levels, _size(view), interpolation=cv2.INTER_NEAREST)
    return cv2.copyTo(pattern, mask, view.copy())


def _blur(view: np.ndarray, random: np.random.Generator) -> np.ndarray:
    if random.random() < 0.3:
        # A smear along one axis, of a length that need not be whole.
        kernels = [np.ones(1), np.clip(random.uniform(1.5, 3.5) - np.abs(np.arange(-3, 4)), 0, 1)]
        across, down = (kernels[n] / kernels[n].sum() for n in random.permutation(2))
        return cv2.sepFilter2D(view, -1, across, down, borderType=cv2.BORDER_REPLICATE)
    return cv2.GaussianBlur(view, (0, 0), random.uniform(0.3, 1.3))


@functools.cache
def _grain(count: int) -> np.ndarray:
    """Drawing new Gaussian noise for every view would take longer than all other faults."""
    return np.random.default_rng(0).standard_normal(count + _GRAINS, np.float32)


def _noise(view: np.ndarray, random: np.random.Generator) -> np.ndarray:
    start = random.integers(_GRAINS)
    grain = _grain(view.size)[start : start + view.size].reshape(view.shape)
    return cv2.addWeighted(view, 1, grain, random.uniform(1, 12), 0, dtype=cv2.CV_8U)


def _speckle(view: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Dead and hot pixels."""
    pixels, count = view.copy(), int(view.size * random.uniform(0, 0.14) ** 2)
    pixels.flat[random.integers(view.size, size=count)] = 255 * random.integers(2, size=count)
    return pixels


def _compress(view: np.ndarray, random: np.random.Generator) -> np.ndarray:
    # OpenCV takes colours as BGR.
    order: Any = np.s_[..., ::-1] if view.ndim == 3 else ...
    quality = (cv2.IMWRITE_JPEG_QUALITY, int(random.integers(20, 90)))
    decoded: Any = cv2.imdecode(cv2.imencode(".jpg", view[order], quality)[1], cv2.IMREAD_UNCHANGED)
    return decoded[order]


# Each with its chance. Occluders come after the light, which could otherwise make them white.
_FAULTS = (
    (_tremble, 0.08),
    (_shade, 0.12),
    (_tone, 0.35),
    (_occlude, 0.4),
    (_blur, 0.15),
    (_noise, 0.25),
    (_speckle, 0.06),
    (_compress, 0.25),
)
