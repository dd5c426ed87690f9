"""One picture of what `ingest` cropped and kept."""

from __future__ import annotations

import pathlib
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from crl_keras.data.schema import Metadata

FILE = "preview.png"
VIEWS = 5
_HEIGHT, _GAP, _CAPTION = 240, 8, 22


def side_by_side(frames: Sequence[np.ndarray], height: int) -> Image.Image:
    """uint8 (H, W, 1 or 3) frames of any sizes, in one row."""
    pictures = [
        Image.fromarray(f if f.shape[-1] == 3 else f[..., 0]).convert("RGB") for f in frames
    ]
    pictures = [ImageOps.contain(picture, (4 * height, height)) for picture in pictures]
    row, left = Image.new("RGB", (sum(p.width + _GAP for p in pictures) - _GAP, height), "white"), 0
    for picture in pictures:
        row.paste(picture, (left, 0))
        left += picture.width + _GAP
    return row


def save(
    path: pathlib.Path, frames: Sequence[np.ndarray], views: np.ndarray, metadata: Metadata
) -> None:
    """A row for each camera: one of its `frames` with the crop, then the (N, cameras) `views`."""
    rows = []
    for frame, crop, kept in zip(frames, metadata.crops, views.swapaxes(0, 1), strict=True):
        whole = side_by_side([frame], _HEIGHT)
        box = np.array([crop.left, crop.top, crop.right, crop.bottom]) * whole.width / crop.width
        ImageDraw.Draw(whole).rectangle((box - [0, 0, 1, 1]).tolist(), outline="red", width=2)
        rows.append(side_by_side([np.asarray(whole), *kept], _HEIGHT))
    step = _CAPTION + _HEIGHT
    sheet = Image.new("RGB", (max(row.width for row in rows), len(rows) * step), "white")
    for index, (camera, row) in enumerate(zip(metadata.cameras, rows, strict=True)):
        caption = f"{camera}: a whole frame with the crop in red, then views that were kept"
        ImageDraw.Draw(sheet).text((2, index * step + 3), caption, "black", font_size=14)
        sheet.paste(row, (0, index * step + _CAPTION))
    sheet.save(path)
