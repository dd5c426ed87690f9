"""True angles for frames of a recording, and the calibration that is fitted on them."""

from __future__ import annotations

import dataclasses
import itertools
import pathlib
from collections.abc import Sequence

import numpy as np

from crl_keras import calibration
from crl_keras.calibration import Additive, Calibrated, Intervals
from crl_keras.errors import InputError
from crl_keras.recordings import footage, names, spreadsheet

FEWEST_FRAMES, MOST_JOINTS = 20, 64
# Ridge penalties for each labelled frame. The first leaves a term out.
_PENALTIES = (1e6, 0.1, 0.003)


@dataclasses.dataclass(frozen=True)
class Labels:
    """`angles` (N, joints) in radians, for the rising `frames` (N,) of one recording."""

    path: pathlib.Path
    joints: list[str]
    frames: np.ndarray
    angles: np.ndarray

    def within(self, length: int, recording: str) -> Labels:
        """Without the row or two by which a log may outlast its `recording`."""
        if (self.frames[0], self.frames[-1]) == (1, length):
            raise InputError(
                f"{self.path} has the frames 1 to {length}, and those of {recording} are counted "
                f"from 0 to {length - 1}. Subtract 1 from the column `frame`."
            )
        if self.frames[-1] >= length + footage.SLACK or self.frames[0] >= length:
            raise InputError(
                f"{self.path} labels frame {self.frames[-1]}, and {recording} has only {length}. "
                "Do they belong together, and is the video whole?"
            )
        kept = self.frames < length
        return dataclasses.replace(self, frames=self.frames[kept], angles=self.angles[kept])


def output_columns(joints: Sequence[str]) -> list[str]:
    """The header that `predict` writes."""
    ends = (f"{name}_{end}" for name in joints for end in ("low", "high"))
    return ["frame", *joints, *ends, "unfamiliar"]


def read(path: pathlib.Path, joints: Sequence[str], unit: str) -> Labels:
    """With no `joints` named, they are all columns of numbers but the frame and the time."""
    sheet = spreadsheet.read(path, "frame")
    columns = list(joints) or sheet.joints()
    joints = [spreadsheet.without_unit(name)[0] for name in columns]
    if not 0 < len(joints) <= MOST_JOINTS:
        raise InputError(
            f"{path} has {len(joints)} columns of angles; it needs 1 to {MOST_JOINTS}."
        )
    if len(set(header := output_columns(joints))) < len(header):
        raise InputError(f"{path}: rename the joints, or `predict` would repeat a column's name.")
    if unit == "auto":
        sheet.check_one_unit(columns)
    frames, angles = sheet.counts("frame"), sheet.radians(columns, unit)
    rows = np.flatnonzero(~np.isnan(angles).any(axis=1))
    if not len(rows):
        raise InputError(f"No row of {path} has an angle for all of {', '.join(joints)}.")
    frames, first, same = np.unique(frames[rows], return_index=True, return_inverse=True)
    for row in rows[(angles[rows] != angles[rows][first][same]).any(axis=1)]:
        raise sheet.fault(row, "this frame is labelled twice, with different angles.")
    return Labels(path, list(joints), frames, angles[rows][first])


def check_enough(joints: Sequence[str], angles: np.ndarray) -> None:
    if len(angles) < FEWEST_FRAMES:
        raise InputError(f"Only {len(angles)} frames are labelled; {FEWEST_FRAMES} are needed.")
    if still := [
        name for name, span in zip(joints, np.ptp(angles, axis=0), strict=True) if not span
    ]:
        raise InputError(
            f"{names.some(still)} never moves in the labelled frames. Add a recording in which it "
            "does, or name the other joints with --joints."
        )


def _moments(terms: np.ndarray, angles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return terms.T @ terms, terms.T @ angles


def _fit(active: np.ndarray, angles: np.ndarray) -> Additive:
    """Each joint gets a line in the coordinate that follows it best, and more only if that helps.

    What helps is judged on contiguous stretches. Neighbouring frames are so alike that any curve
    would seem to.
    """
    blank = Additive(active.mean(axis=0), active.std(axis=0) + 1e-9, np.empty(0), np.empty(0))
    terms = np.c_[blank.terms(active), np.ones(len(active))]
    whole, stretches = _moments(terms, angles), calibration.folds(len(active))
    parts = [_moments(terms[rows], angles[rows]) for rows in stretches]
    gram, cross = (w - np.array(p) for w, p in zip(whole, zip(*parts, strict=True), strict=True))
    weights = []
    for joint, true in enumerate(angles.T):
        own = np.argmax(np.abs((true - true.mean()) @ terms[:, : -1 : Additive.TERMS]))
        ridges, errors = [], []
        for own_bumps, lines, bumps in itertools.product(_PENALTIES, repeat=3):
            penalty = np.full((active.shape[1], Additive.TERMS), bumps)
            penalty[own], penalty[:, 0], penalty[own, 0] = own_bumps, lines, 1e-6
            ridges.append(np.diag(np.append(penalty, 0) * len(active)))
            found = np.linalg.solve(gram + ridges[-1], cross[..., [joint]])[..., 0]
            estimates = [terms[rows] @ w for rows, w in zip(stretches, found, strict=True)]
            errors.append(np.mean((np.concatenate(estimates) - true) ** 2))
        weights.append(np.linalg.solve(whole[0] + ridges[np.argmin(errors)], whole[1][:, joint]))
    stacked = np.transpose(weights)
    return dataclasses.replace(blank, weights=stacked[:-1], offset=stacked[-1])


def calibrate(
    joints: list[str], active: np.ndarray, residual: np.ndarray, angles: np.ndarray
) -> tuple[Calibrated, np.ndarray]:
    """The calibration, and each frame's angles from one that never saw that frame's stretch."""
    active = active.astype(float)
    held_out = calibration.held_out(_fit, active, angles)
    intervals = Intervals.fit(residual, np.abs(held_out - angles))
    return Calibrated(joints, _fit(active, angles), intervals), held_out
