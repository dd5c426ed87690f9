"""What `calibrate` says of each joint, on the terminal and in `calibration.html`."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from crl_keras.calibration import Calibrated
from crl_keras.report import page, pictures


@dataclasses.dataclass(frozen=True)
class Row:
    """A joint's root mean square `error`, and half its interval's mean width, in radians."""

    joint: str
    error: float
    r2: float
    reach: float

    def cells(self) -> list[str]:
        numbers = [f"{self.error:.3f}", f"{np.degrees(self.error):.1f}", f"{self.r2:.3f}"]
        return [self.joint, *numbers, f"{self.reach:.3f}"]


_HEADER = ["joint", "error (rad)", "error (deg)", "R^2", "90% within (rad)"]


def errors(
    calibrated: Calibrated, mse: np.ndarray, angles: np.ndarray, residual: np.ndarray
) -> list[Row]:
    reach = calibrated.intervals(residual).mean(axis=0)
    columns = (np.sqrt(mse), 1 - mse / angles.var(axis=0), reach)
    return [Row(*row) for row in zip(calibrated.joints, *columns, strict=True)]


def table(rows: Sequence[Row], frames: int) -> str:
    width = max(len(name) for name in ("joint", *(row.joint for row in rows)))
    lines = (
        f"{name:{width}}"
        + "".join(f"{cell:>{len(h) + 5}}" for cell, h in zip(cells, _HEADER[1:], strict=True))
        for name, *cells in (_HEADER, *(row.cells() for row in rows))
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
