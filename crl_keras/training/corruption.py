"""Random faults for training images.

No occluder is white or nearly so. The paper tests on white squares that its training never saw, and
this keeps the comparison fair.
"""

from __future__ import annotations

import functools
import io
import zlib

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

LIGHTEST_OCCLUDER = 200
# The share of poses that phase `harden` corrupts.
HARDENING_SHARE = 0.8
# Noise is cut from a longer run of it, at one of so many places.
_GRAINS = 63 * 128**2


def corrupt(images: np.ndarray, share: float = HARDENING_SHARE) -> np.ndarray:
    """That share of uint8 (N, cameras, H, W, 1 or 3) poses. A pose's pixels seed its faults."""
    if not share:
        return images
    corrupted = images.copy()
    for views in corrupted if images.shape[-1] == 3 else corrupted[..., 0]:
        random = np.random.default_rng(zlib.crc32(views))
        for view in views if random.random() >= 1 - share else ():
            picture = Image.fromarray(view)
            for fault, chance in _FAULTS:
                if random.random() < chance:
                    picture = fault(picture, random)
            view[:] = np.asarray(picture)
    return corrupted


def _picture(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(np.clip(pixels + 0.5, 0, 255).astype(np.uint8))


def _tremble(picture: Image.Image, random: np.random.Generator) -> Image.Image:
    pixels = np.asarray(picture)
    padded = Image.fromarray(np.pad(pixels, [(2, 2), (2, 2), (0, 0)][: pixels.ndim], "edge"))
    left, top = random.uniform(0.5, 3.5, 2)
    box = (left, top, left + picture.width, top + picture.height)
    return padded.resize(picture.size, Image.Resampling.BILINEAR, box)


def _shade(picture: Image.Image, random: np.random.Generator) -> Image.Image:
    """Uneven light."""
    coarse = Image.fromarray(random.uniform(random.uniform(0.5, 0.95), 1.05, (3, 3)).astype("f"))
    light = np.asarray(coarse.resize(picture.size, Image.Resampling.BILINEAR))
    return _picture(np.asarray(picture) * (light[..., None] if picture.mode == "RGB" else light))


def _tone(picture: Image.Image, random: np.random.Generator) -> Image.Image:
    gamma, gain = np.exp(random.normal(0, (0.15, 0.25)))
    curve = 255 * gain * np.linspace(0, 1, 256) ** gamma + random.normal(0, 10)
    if picture.mode == "RGB":
        curve = np.outer(np.exp(random.normal(0, 0.06, 3)), curve).ravel()
    return picture.point(np.clip(curve.round(), 0, 255).astype(int).tolist())


def _occlude(picture: Image.Image, random: np.random.Generator) -> Image.Image:
    """A box, an ellipse or a bar, plain or patterned."""
    size = np.array(picture.size)
    middle, half = size * random.uniform(0.1, 0.9, 2), size * random.uniform(0.04, 0.19, 2)
    corners = [*(middle - half), *(middle + half)]
    mask = Image.new("1", picture.size)
    draw, shape = ImageDraw.Draw(mask), random.random()
    if shape < 0.65:
        draw.rectangle(corners, 1)
    elif shape < 0.85:
        draw.ellipse(corners, 1)
    else:
        reach = size * random.normal(0, 0.3, 2)
        draw.line([*(middle - reach), *(middle + reach)], 1, int(half[0]) + 1)
    grain = 1 if random.random() < 0.7 else int(size.max() ** random.uniform(0.5, 1))
    # In a darkened view the limit is lower, since AE1 undoes the change of light.
    lightest = LIGHTEST_OCCLUDER * int(np.asarray(picture).max()) // 255
    channels = [3] * (picture.mode == "RGB")
    levels = random.integers(lightest + 1, size=(grain, grain, *channels), dtype=np.uint8)
    pattern = Image.fromarray(levels).resize(picture.size, Image.Resampling.NEAREST)
    return Image.composite(pattern, picture, mask)


def _blur(picture: Image.Image, random: np.random.Generator) -> Image.Image:
    if random.random() < 0.3:
        return picture.filter(
            ImageFilter.BoxBlur(random.permutation([0, random.uniform(0.5, 2.5)]).tolist())
        )
    return picture.filter(ImageFilter.GaussianBlur(random.uniform(0.3, 1.3)))


@functools.cache
def _grain(count: int) -> np.ndarray:
    """Drawing new Gaussian noise for every view would take longer than all other faults."""
    return np.random.default_rng(0).standard_normal(count + _GRAINS, np.float32)


def _noise(picture: Image.Image, random: np.random.Generator) -> Image.Image:
    pixels = np.asarray(picture)
    start = random.integers(_GRAINS)
    grain = _grain(pixels.size)[start : start + pixels.size].reshape(pixels.shape)
    return _picture(pixels + grain * random.uniform(1, 12))


def _speckle(picture: Image.Image, random: np.random.Generator) -> Image.Image:
    """Dead and hot pixels."""
    pixels = np.array(picture)
    count = int(pixels.size * random.uniform(0, 0.14) ** 2)
    pixels.flat[random.integers(pixels.size, size=count)] = 255 * random.integers(2, size=count)
    return Image.fromarray(pixels)


def _compress(picture: Image.Image, random: np.random.Generator) -> Image.Image:
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=int(random.integers(20, 90)))
    return Image.open(buffer, formats=["JPEG"])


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
