"""What a robot logged of its joints: their angles, or their commands."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from crl_keras.errors import InputError
from crl_keras.sources.recordings import names
from crl_keras.sources.recordings.clocks import Clock

# What may be asked of a log: the angles that were measured, or either kind of command.
MEASURED, POSITION, VELOCITY = "measured", "position", "velocity"


@dataclasses.dataclass(frozen=True)
class Log:
    """`values` is (rows, joints), with NaN where one is missing, and `clock` a tick for each row.

    Attributes:
        name: Says in a message which log is meant.
        units: For each joint that names one, a key of `units.ANGLES`, or `units.OTHER`.
        notes: What was left out, and why.
    """

    name: str
    joints: list[str]
    values: np.ndarray
    clock: Clock
    units: dict[str, str] = dataclasses.field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @classmethod
    def of_rows(cls, name: str, rows: Any, joints: Sequence[str] = ()) -> Log:
        """From a row for each frame. Columns with no names are joint_0, joint_1 and so on."""
        try:
            values = np.asarray(rows, float).reshape(len(rows), -1)
        except (TypeError, ValueError) as error:
            raise InputError(f"{name} must hold a number for each joint and frame.") from error
        count = values.shape[1]
        if not len(set(joints)) == len(joints) == count:
            joints = [f"joint_{n}" for n in range(count)]
        return cls(name, list(joints), values, Clock.counting(len(values)))

    @classmethod
    def of_series(cls, name: str, series: Mapping[str, Any], source: str = "") -> Log:
        """From each joint's own times in seconds and its values. Any order and rate will do."""
        ticks = np.unique(np.concatenate([times for times, _ in series.values()]))
        columns = []
        for times, values in series.values():
            times, first = np.unique(times, return_index=True)
            columns.append(at(Clock(times, True), values[first, None], ticks)[:, 0])
        values = np.transpose(columns)
        whole = ~np.isnan(values).any(axis=1)
        if not whole.any():
            raise InputError(f"{name} never has a value for all of {names.some(series)} at once.")
        return cls(name, list(series), values[whole], Clock(ticks[whole], True, source))

    def rows(self, kept: np.ndarray) -> Log:
        return dataclasses.replace(self, values=self.values[kept], clock=self.clock.only(kept))

    def only(self, typed: Sequence[str]) -> Log:
        """The joints that --joints names, in that order."""
        places = chosen(self.joints, typed, self.name)
        joints = [self.joints[place] for place in places]
        return dataclasses.replace(self, joints=joints, values=self.values[:, places])


def chosen(every: Sequence[str], typed: Sequence[str], holder: str) -> list[int]:
    """The places of the joints that are named, or counted from 0 as in 7-13. With none, all."""
    known, found = {names.key(name): place for place, name in enumerate(every)}, []
    for entry in typed:
        span = re.fullmatch("([0-9]+)(?:-([0-9]+))?", entry.strip())
        if names.key(entry) in known:
            found.append(known[names.key(entry)])
        elif span and int(span[1]) <= int(span[2] or span[1]) < len(every):
            found += range(int(span[1]), int(span[2] or span[1]) + 1)
        else:
            raise InputError(
                f"There is no joint {entry!r} in {holder}. The joints there are "
                f"{names.some(every, 40)}, which are numbers 0 to {len(every) - 1}."
            )
    return list(dict.fromkeys(found or range(len(every))))


def at(clock: Clock, values: np.ndarray, ticks: np.ndarray) -> np.ndarray:
    """The (rows, columns) `values` at other `ticks`, of any shape. Far from any row they are NaN.

    They are interpolated, but not across a jump, which an angle makes where it wraps.
    """
    place = np.interp(ticks, clock.ticks, np.arange(len(clock)))
    before, nearest = place.astype(int), place.round().astype(int)
    step = values[np.minimum(before + 1, len(clock) - 1)] - values[before]
    found = values[before] + (place - before)[..., None] * step
    found = np.where(np.abs(step) > np.ptp(values, axis=0) / 2, values[nearest], found)
    inside = (clock.ticks[0] <= ticks) & (ticks <= clock.ticks[-1])
    reach = np.where(inside, 3.0, 0.5) * clock.period
    return np.where((np.abs(clock.ticks[nearest] - ticks) > reach)[..., None], np.nan, found)
