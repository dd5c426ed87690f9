"""What `predict` writes: a table of angles, and a video with them drawn on."""

from __future__ import annotations

import contextlib
import csv
import pathlib
import re
import sys
from collections.abc import Callable, Iterator

import numpy as np

from crl_keras.data.schema import Columns
from crl_keras.errors import InputError
from crl_keras.inference.calibration import Calibrated
from crl_keras.sources.recordings import footage, labels, spreadsheet, units
from crl_keras.sources.recordings.recording import Timeline

_MAKER = "Estimates by crl-keras"
_ANGLES = ("angles", "low", "high")
# Rows that are turned into text at a time.
_ROWS = 4096


def is_table(path: pathlib.Path) -> bool:
    """Whether it has the columns and rows that a recording gives, and no others."""
    if not path.is_file():
        return False
    with path.open(encoding="utf-8", errors="replace") as file:
        (header,) = csv.reader([file.readline(10**5)])
        joints = header[1 : 1 + sum(name.endswith("_high") for name in header)]
        lost = [name for name in joints if f"{name}_unrecovered" in header]
        row = re.compile(rf"[0-9]+(,[-+.0-9aefin]+){{{len(header) - 2}}},[01]\n")
        return header == labels.output_columns(joints, lost) and all(map(row.fullmatch, file))


def is_video(path: pathlib.Path) -> bool:
    return footage.Video(path).is_only(_MAKER)


class Table:
    """Takes the columns of an `Estimate`, and gives them in the `unit`."""

    def __init__(self, calibrated: Calibrated, unit: str | None) -> None:
        if unit and calibrated.own_scale == calibrated.joints:
            raise InputError(
                f"The run's labels named no unit, so it cannot give {unit}. Leave --unit out for "
                "the labels' own scale, or calibrate again with --unit."
            )
        self._calibrated, self._unit = calibrated, unit or "radians"
        own = np.isin(calibrated.joints, calibrated.own_scale)
        self._factors = np.where(own, 1, 1 / units.ANGLES[self._unit])
        self._rows = self._marked = 0

    def blank(self) -> Columns:
        """A marked row with no angles."""
        nothing = np.full((1, len(self._factors)), np.nan)
        return dict.fromkeys(_ANGLES, nothing) | {"unfamiliar": np.array([True])}

    @contextlib.contextmanager
    def writing(
        self, path: pathlib.Path | None, live: bool = False
    ) -> Iterator[Callable[[np.ndarray, Columns], None]]:
        """Yields a function that appends frames of those numbers to a file or standard output."""
        first, *others = labels.output_columns(
            self._calibrated.joints, self._calibrated.unrecovered
        )
        lost = [1] * len(self._calibrated.unrecovered)
        with spreadsheet.writing(path or sys.stdout, [first, *["time"] * live, *others]) as write:

            def add(frames: np.ndarray, found: Columns) -> None:
                for start in range(0, len(frames), _ROWS):
                    part = self._scaled({n: c[start : start + _ROWS] for n, c in found.items()})
                    ends = np.stack([part["low"], part["high"]], -1).reshape(len(part["low"]), -1)
                    numbers = np.c_[part["angles"], ends]
                    numbers = np.c_[part["time"], numbers] if live else numbers
                    columns = (frames[start : start + _ROWS], numbers.round(5), part["unfamiliar"])
                    rows = zip(*(column.tolist() for column in columns), strict=True)
                    write([frame, *row, *lost, int(mark)] for frame, row, mark in rows)
                self._rows += len(frames)
                self._marked += int(found["unfamiliar"].sum())

            yield add

    def film(self, path: pathlib.Path, timeline: Timeline, found: Columns) -> None:
        from crl_keras.report import overlay
        from crl_keras.runtime import console

        painter, found = overlay.Overlay(self._calibrated, self._unit), self._scaled(found)
        with (
            footage.writing(path, timeline.rate, _MAKER) as write,
            console.progress("Drawing", len(timeline), "frames") as bar,
        ):
            for row, frames in enumerate(timeline.frames(np.arange(len(timeline)))):
                write(painter.draw(frames, {name: c[row] for name, c in found.items()}))
                bar.update()

    def summary(self, output: object) -> str:
        own = self._calibrated.own_scale
        scales = [f"in {self._unit}"] * (own != self._calibrated.joints)
        scales += [f"with {', '.join(own)} on the labels' own scale"] * bool(own)
        return (
            f"Wrote {self._rows} frames to {output or 'standard output'}, {', '.join(scales)}. "
            f"{self._marked} are marked unfamiliar."
        )

    def _scaled(self, found: Columns) -> Columns:
        return found | {name: found[name] * self._factors for name in _ANGLES}
