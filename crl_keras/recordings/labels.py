"""True angles for frames of a recording."""

from __future__ import annotations

import collections
import dataclasses
import pathlib
from collections.abc import Sequence

import numpy as np

from crl_keras.errors import InputError
from crl_keras.recordings import footage, names, spreadsheet

FEWEST_FRAMES, MOST_JOINTS = 20, 64
# The column by which one table labels several recordings.
RECORDING = "recording"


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
    joints, angles = _angles(sheet, joints, unit)
    return _labels(sheet, joints, angles, np.arange(len(angles)))


def names_recordings(path: pathlib.Path) -> bool:
    return spreadsheet.read(path, "frame").has(RECORDING)


def read_each(
    path: pathlib.Path, joints: Sequence[str], unit: str
) -> dict[tuple[str, str], Labels]:
    """The same, for each recording and episode that the table names and has angles for."""
    sheet = spreadsheet.read(path, "frame", RECORDING)
    joints, angles = _angles(sheet, joints, unit)
    episodes = sheet.text("episode") if sheet.has("episode") else [""] * len(angles)
    rows = collections.defaultdict(list)
    for row, named in enumerate(zip(sheet.text(RECORDING), episodes, strict=True)):
        if not np.isnan(angles[row]).any():
            if not named[0]:
                raise sheet.fault(row, f"{RECORDING} is empty.")
            rows[named].append(row)
    return {named: _labels(sheet, joints, angles, np.array(own)) for named, own in rows.items()}


def _angles(
    sheet: spreadsheet.Sheet, joints: Sequence[str], unit: str
) -> tuple[list[str], np.ndarray]:
    path, columns = sheet.path, list(joints) or sheet.joints()
    joints = [spreadsheet.without_unit(name)[0] for name in columns]
    if not 0 < len(joints) <= MOST_JOINTS:
        raise InputError(
            f"{path} has {len(joints)} columns of angles; it needs 1 to {MOST_JOINTS}."
        )
    if len(set(header := output_columns(joints))) < len(header):
        raise InputError(f"{path}: rename the joints, or `predict` would repeat a column's name.")
    if unit == "auto":
        sheet.check_one_unit(columns)
    angles = sheet.radians(columns, unit)
    if np.isnan(angles).any(axis=1).all():
        raise InputError(f"No row of {path} has an angle for all of {', '.join(joints)}.")
    return joints, angles


def _labels(
    sheet: spreadsheet.Sheet, joints: list[str], angles: np.ndarray, rows: np.ndarray
) -> Labels:
    frames, rows = sheet.counts("frame"), rows[~np.isnan(angles[rows]).any(axis=1)]
    frames, first, same = np.unique(frames[rows], return_index=True, return_inverse=True)
    for row in rows[(angles[rows] != angles[rows][first][same]).any(axis=1)]:
        raise sheet.fault(row, "this frame is labelled twice, with different angles.")
    return Labels(sheet.path, joints, frames, angles[rows][first])


def check_enough(joints: Sequence[str], angles: np.ndarray) -> None:
    if len(angles) < FEWEST_FRAMES:
        raise InputError(
            f"Only {len(angles)} frames are labelled; {FEWEST_FRAMES} are needed. To use several "
            "recordings, repeat --input and --labels within one command."
        )
    if still := [
        name for name, span in zip(joints, np.ptp(angles, axis=0), strict=True) if not span
    ]:
        raise InputError(
            f"{names.some(still)} never moves in the labelled frames. Add a recording in which it "
            "does, or name the other joints with --joints."
        )
