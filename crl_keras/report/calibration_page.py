"""What `calibrate` says of each joint, on the terminal and in `calibration.html`."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from crl_keras.inference.calibration import Calibrated
from crl_keras.report import page, pictures


@dataclasses.dataclass(frozen=True)
class Row:
    """A joint's root mean square `error`, and half its interval's mean width.

    They are in radians, or else on the labels' `own_scale`.
    """

    joint: str
    error: float
    r2: float
    reach: float
    own_scale: bool

    def cells(self) -> list[str]:
        error, reach = (
            f"{size:.3g}" if self.own_scale else f"{size:.3f} rad, {np.degrees(size):.1f} deg"
            for size in (self.error, self.reach)
        )
        return [self.joint, error, f"{self.r2:.3f}", reach]


_HEADER = ["joint", "error", "R^2", "90% within"]


def errors(
    calibrated: Calibrated, mse: np.ndarray, angles: np.ndarray, residual: np.ndarray
) -> list[Row]:
    reach = calibrated.intervals(residual).mean(axis=0)
    own_scale = np.isin(calibrated.joints, calibrated.own_scale)
    columns = (np.sqrt(mse), 1 - mse / angles.var(axis=0), reach, own_scale)
    return [Row(*row) for row in zip(calibrated.joints, *columns, strict=True)]


def table(rows: Sequence[Row], frames: int) -> str:
    cells = [_HEADER, *(row.cells() for row in rows)]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    lines = (
        name.ljust(first) + "".join(c.rjust(w + 4) for c, w in zip(rest, widths, strict=True))
        for name, *rest in cells
    )
    return "\n".join([f"Cross-validated over contiguous stretches of {frames} frames:", *lines])


def render(
    rows: Sequence[Row],
    held_out: np.ndarray,
    angles: np.ndarray,
    cautions: Sequence[str],
    remarks: Sequence[str],
) -> str:
    template = page.environment().get_template("calibration.html")
    picture = pictures.angles(angles, held_out, [row.joint for row in rows])
    return template.render(
        header=_HEADER,
        rows=rows,
        frames=len(angles),
        cautions=cautions,
        remarks=remarks,
        picture=picture,
    )
