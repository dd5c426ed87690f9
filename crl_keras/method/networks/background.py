"""What still cameras see of the scene without the arm, and how a view's light differs from it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import keras
import numpy as np
from keras import ops
from scipy import ndimage

from crl_keras.data import images as pictures
from crl_keras.method.losses import Tensor

# Pixels of each view from which its light is measured.
_PROBES = 768
# From this grey level up a pixel may be clipped, so it says nothing of the light.
_SATURATED = 250.0
_REWEIGHTINGS = 4
# Where the background has one grey level, a change of light is put down to gain and not to offset.
_OFFSET_PRIOR = 0.002
_GAINS = (0.25, 4.0)
# Each step of the fit of uneven light ignores pixels that are off by much more than this.
_SHADING_REACHES = (80.0, 50.0, 30.0, 20.0, 15.0)
_HIGHLIGHT = 0.95
# A pixel that the arm covers more often than this is no part of a landmark.
_MOSTLY_SHOWN = 0.1
# Pairs of pixels that watch each view's edges, and the share of its contrast below which an edge
# is gone. Blur leaves more than that.
_LANDMARKS, _FADED = 256, 0.2
# Grey levels by which a pixel must differ from the background to count as foreground: this multiple
# of the view's noise, within these bounds.
_NOISE_MARGIN, _THRESHOLDS = 6.0, (10.0, 32.0)


class Exposure(NamedTuple):
    """A view's pixels are about `gain` * background + `offset`, less some uneven `shading`.

    `shading` is (N, cameras, 6), the terms of a quadratic in place. The rest are (N, cameras, 1).
    """

    gain: Tensor
    offset: Tensor
    shading: Tensor
    threshold: Tensor

    def lit(self, terms: Tensor) -> Tensor:
        """The background as each view would show it, from the `terms` of some of its pixels."""
        factors = ops.concatenate(
            [self.gain * (self.shading + np.eye(6, dtype="float32")[0]), self.offset], -1
        )
        return ops.clip(ops.einsum("nck,ckp->ncp", factors, terms), 0.0, 255.0)


class Background(keras.Layer):
    """Its methods take uint8 views (N, cameras, H, W, 1).

    Attributes:
        image: The median of the training frames, (cameras, H * W).
        edges: How far each pixel's neighbours lie below and above it, (2, cameras, H * W). Blur,
            compression and a trembling camera move a pixel within that range.
        highlight: The grey level that nearly all of the foreground stays below.
    """

    def __init__(self, image_shape: Sequence[int]) -> None:
        super().__init__(name="background")
        cameras, height, width, _ = image_shape
        probes = min(_PROBES, height * width // 2)
        y, x = np.indices((height, width)).reshape(2, -1) / [[height / 2], [width / 2]] - 1
        self._quadratic = np.array([x**0, x, y, x * x, x * y, y * y], np.float32)

        def fixed(name: str, *shape: int) -> keras.Variable:
            return self.add_weight(shape, "zeros", trainable=False, name=name)

        self.image = fixed("image", cameras, height * width)
        self.edges = fixed("edges", 2, cameras, height * width)
        self.highlight = fixed("highlight")
        # Whole numbers, kept as floats because accelerators hold no int32 variables.
        self._probes = fixed("probes", cameras, probes)
        self._probe_terms = fixed("probe_terms", cameras, 7, probes)
        self._least_squares = fixed("least_squares", cameras, probes, 6)
        self._landmarks = fixed("landmarks", cameras, _LANDMARKS, 2)
        self.built = True

    def terms(self) -> Tensor:
        """What `Exposure.lit` needs of every pixel, (cameras, 7, H * W)."""
        image = ops.expand_dims(self.image, 1)
        return ops.concatenate([image * self._quadratic, ops.ones_like(image)], axis=1)

    def adapt(self, images: np.ndarray) -> None:
        """Takes a sample of training images, uint8 (N, cameras, H, W, 1)."""
        image = np.median(images[..., 0], axis=0).round()
        # Where the light varies, the arm would otherwise drag the median wherever it often is.
        gains = pictures.gain(images[..., 0], image)
        images = np.minimum(images / gains[..., None].astype(np.float32), 255)
        image = np.median(images[..., 0], axis=0).round()
        low, high = (f(image, (1, 3, 3)) for f in (ndimage.minimum_filter, ndimage.maximum_filter))
        self.image.assign(image.reshape(self.image.shape))
        self.edges.assign(np.reshape([low - image, high - image], self.edges.shape))

        foreground = np.abs(images[..., 0] - image) > _THRESHOLDS[1]
        levels = images[..., 0][foreground]
        self.highlight.assign(np.quantile(levels, _HIGHLIGHT) if levels.size else 255.0)

        # Probes are spread over the pixels that neither an edge nor the arm is likely to change.
        covered = foreground.mean(axis=0)
        unsteady = (covered + (high - low > _THRESHOLDS[1])).reshape(len(image), -1)
        steady = unsteady <= np.maximum(np.median(unsteady, axis=1, keepdims=True), 0.02)
        random, count = np.random.default_rng(0), self._probes.shape[1]
        chosen = np.sort([random.choice(np.flatnonzero(s), count, replace=False) for s in steady])
        first = steady.shape[1] * np.arange(len(image))[:, None]
        self._probes.assign(first + chosen)
        terms = np.take_along_axis(ops.convert_to_numpy(self.terms()), chosen[:, None], axis=2)
        self._probe_terms.assign(terms)
        self._least_squares.assign(np.linalg.pinv(terms[:, :6], rcond=0.01))
        shown = covered < _MOSTLY_SHOWN
        pairs = [_landmarks(*view, random) for view in zip(image, shown, strict=True)]
        self._landmarks.assign(first[..., None] + pairs)

    def exposure(self, views: Tensor) -> Exposure:
        """A fit to the probes that an occluder or the arm does not bend."""
        seen, usual = self._at(views, self._probes), self._probe_terms[:, 0]
        usable = ops.cast(ops.maximum(seen, usual) < _SATURATED, "float32") + 1e-5

        def mean(values: Tensor) -> Tensor:
            return ops.sum(weights * values, axis=-1, keepdims=True)

        weights = usable
        for _ in range(_REWEIGHTINGS):
            weights /= ops.sum(weights, axis=-1, keepdims=True)
            x, y, keep = mean(usual), mean(seen), 1 / (1 + _OFFSET_PRIOR)
            slope = (mean(usual * seen) - keep * x * y + 1) / (mean(usual**2) - keep * x * x + 1)
            gain = ops.clip(slope, *_GAINS)
            offset = keep * (y - gain * x)
            error = ops.abs(seen - gain * usual - offset)
            noise = mean(error)
            weights = usable / ops.square(1 + ops.square(error / (2 * noise + 1)))

        even = ops.repeat(ops.zeros_like(gain), 6, axis=-1)
        light = Exposure(gain, offset, even, ops.clip(_NOISE_MARGIN * noise, *_THRESHOLDS))
        for reach in _SHADING_REACHES:
            error = seen - light.lit(self._probe_terms)
            error /= gain * ops.square(1 + ops.square(error / reach))
            step = ops.einsum("ncp,cpk->nck", error, self._least_squares)
            light = light._replace(shading=light.shading + step)
        return light

    def mismatch(self, views: Tensor, light: Exposure) -> Tensor:
        """Two measures of how far each view's scene has changed, (N, cameras, 2).

        One is the share of the probes that no light would explain. The other is the share of the
        scene's edges that are gone: an arm hides a few, and a camera's move shifts most.
        """
        error = ops.abs(self._at(views, self._probes) - light.lit(self._probe_terms))
        seen, usual = (self._at(pixels, self._landmarks) for pixels in (views, self.image))
        step, usual_step = (pair[..., 1] - pair[..., 0] for pair in (seen, usual))
        faults = (error > _THRESHOLDS[1], step < _FADED * ops.minimum(light.gain, 1.0) * usual_step)
        return ops.stack([ops.mean(ops.cast(fault, "float32"), axis=-1) for fault in faults], -1)

    def _at(self, views: Tensor, places: Tensor) -> Tensor:
        flat = ops.reshape(views, (-1, np.prod(self.image.shape)))
        return ops.cast(ops.take(flat, ops.cast(places, "int32"), axis=1), "float32")


def _landmarks(image: np.ndarray, steady: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Neighbouring `steady` pixels on the two sides of an edge of `image`, the darker first."""
    places = np.arange(image.size).reshape(image.shape)
    pairs = np.concatenate(
        [np.c_[grid[:-1].ravel(), grid[1:].ravel()] for grid in (places, places.T)]
    )
    levels = image.ravel()[pairs]
    pairs = np.take_along_axis(pairs, levels.argsort(), axis=1)
    pairs = pairs[(np.ptp(levels, axis=1) > _THRESHOLDS[1]) & steady.ravel()[pairs].all(axis=1)]
    # In a scene with no edges, a pixel is compared with itself, and nothing is ever gone.
    return random.choice(pairs, _LANDMARKS) if len(pairs) else np.zeros((_LANDMARKS, 2))
