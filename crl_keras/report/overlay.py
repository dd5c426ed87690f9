"""Draws a frame's estimates beside what the cameras saw."""

from __future__ import annotations

import pathlib
from collections.abc import Mapping, Sequence

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from crl_keras.inference.calibration import Calibrated
from crl_keras.sources.recordings import units

_HEIGHT, _PANEL, _ROW, _PAD = 360, 300, 40, 12
_INK, _TRACK, _BAND, _ALARM = (235, 235, 235), (70, 70, 70), (70, 130, 200), (230, 70, 60)


class Overlay:
    """Each joint gets its angle, and a bar on which the 90% interval slides."""

    def __init__(self, calibrated: Calibrated, unit: str) -> None:
        self._joints = joints = calibrated.joints
        own = np.isin(joints, calibrated.own_scale)
        self._units = np.where(own, "", {"degrees": "°", "radians": " rad"}[unit])
        # A bar spans a whole turn, or else twice the labels' range, around the first angle.
        self._spans = np.full(len(joints), 2 * np.pi / units.ANGLES[unit])
        if calibrated.extent:
            sizes = np.linalg.norm(calibrated.extent.axes, axis=1)
            self._spans = np.where(own, 4 / np.maximum(sizes, 1e-9), self._spans)
        self._height = max(_HEIGHT, _ROW * (len(joints) + 1))
        font = pathlib.Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")
        self._font = ImageFont.truetype(font, 14)
        self._middles: np.ndarray | None = None

    def draw(self, frames: Sequence[np.ndarray], found: Mapping[str, np.ndarray]) -> np.ndarray:
        """RGB with even sides, from each camera's frame and one row of `Estimator.measure`."""
        widths = [2 * round(_HEIGHT * f.shape[1] / f.shape[0] / 2) for f in frames]
        canvas, left = Image.new("RGB", (sum(widths) + _PANEL, self._height)), 0
        for frame, width in zip(frames, widths, strict=True):
            picture = Image.fromarray(frame[..., 0] if frame.shape[2] == 1 else frame)
            canvas.paste(picture.resize((width, _HEIGHT), Image.Resampling.BILINEAR), (left, 0))
            left += width
        pen, left, right = ImageDraw.Draw(canvas), left + _PAD, canvas.width - _PAD
        if self._middles is None:
            self._middles = found["angles"]
        shares = [
            (found[name] - self._middles) / self._spans + 0.5 for name in ("low", "angles", "high")
        ]
        places = left + (right - left) * np.clip(shares, 0, 1).T
        for row, (name, angle, (low, at, high)) in enumerate(
            zip(self._joints, found["angles"], places.tolist(), strict=True)
        ):
            top = _PAD + row * _ROW
            value, ink = f"{angle:.2f}{self._units[row]}", _INK
            if not found["recovered"][row]:
                value, ink = "not recovered", _ALARM
            pen.text((left, top), name[:22], _INK, self._font)
            pen.text((right, top), value, ink, self._font, anchor="ra")
            pen.rectangle((left, top + 22, right, top + 28), _TRACK)
            pen.rectangle((low, top + 22, high, top + 28), _BAND)
            pen.rectangle((at - 1, top + 19, at + 1, top + 31), _INK)
        if found["unfamiliar"]:
            pen.rectangle((0, 0, left - _PAD - 1, _HEIGHT - 1), outline=_ALARM, width=4)
            pen.text((left, self._height - 26), "unfamiliar frame", _ALARM, self._font)
        return np.asarray(canvas)
