"""When each frame or row was taken, and which of another clock's belong with it."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence

import numpy as np

# Frames by which two cameras, or a camera and a log, may differ in length.
SLACK = 2
# Seconds since 1970 lie between these for any recording, which shows their unit.
_DATES = (6e8, 6e9)
_STAMP = re.compile(r"(.*?)([0-9]{10}[_-][0-9]{9}|[0-9]+(?:\.[0-9]+)?)([^0-9]*)")


@dataclasses.dataclass(frozen=True)
class Clock:
    """`ticks` never fall. They are seconds if the clock is `timed`, and otherwise count frames.

    Clocks of one `source`, such as a bag, read alike.
    """

    ticks: np.ndarray
    timed: bool = False
    source: str = ""

    @classmethod
    def counting(cls, frames: int) -> Clock:
        return cls(np.arange(frames, dtype=float))

    def __len__(self) -> int:
        return len(self.ticks)

    @property
    def period(self) -> float:
        """The usual step from one tick to the next."""
        steps = np.diff(self.ticks)
        return float(np.median(steps[steps > 0])) if steps.any() else 1.0

    @property
    def span(self) -> float:
        return float(self.ticks[-1] - self.ticks[0])

    @property
    def dated(self) -> bool:
        """Whether it tells the time of day, and so can be compared with any other that does."""
        return self.timed and _DATES[0] < self.ticks[0] < _DATES[1]

    def shares_with(self, other: Clock) -> bool:
        """Whether the two are known to read alike, and cover much the same time."""
        overlap = min(self.ticks[-1], other.ticks[-1]) - max(self.ticks[0], other.ticks[0])
        alike = (self.dated and other.dated) or (self.source and self.source == other.source)
        return bool(alike and overlap >= min(self.span, other.span) / 2)

    def only(self, rows: np.ndarray | slice) -> Clock:
        return dataclasses.replace(self, ticks=self.ticks[rows])

    def nearest(self, ticks: np.ndarray) -> np.ndarray:
        return np.interp(ticks, self.ticks, np.arange(len(self))).round().astype(int)


def date_unit(first: float) -> float | None:
    """The seconds in a unit of a clock that reads `first`, if it counts from 1970."""
    return next((u for u in (1, 1e-3, 1e-6, 1e-9) if _DATES[0] < first * u < _DATES[1]), None)


def of_names(stems: Sequence[str]) -> tuple[list[int], Clock]:
    """The order of pictures with these naturally sorted names, and their clock in that order.

    Names that differ only in their last number are ordered by its value. It is a time if it has
    decimals or is a date, and otherwise counts frames.
    """
    found = [match for match in map(_STAMP.fullmatch, stems) if match]
    if len(found) < len(stems) or len({(m[1].casefold(), m[3].casefold()) for m in found}) != 1:
        return list(range(len(stems))), Clock.counting(len(stems))
    ticks = np.array([re.sub("[_-]", ".", match[2]) for match in found], float)
    order, unit = np.argsort(ticks, kind="stable").tolist(), date_unit(ticks.min())
    return order, Clock(ticks[order] * (unit or 1), bool(unit or (ticks % 1).any()))


def pair(first: Clock, other: Clock) -> tuple[np.ndarray, np.ndarray] | None:
    """For each tick of `first`, the nearest of `other`, and whether that one is too far away.

    Returns None if the two do not cover one stretch of time.
    """
    if first.timed != other.timed:
        # Pictures beside a video go by their place, which a dropped frame would upset.
        if any(np.diff(c.ticks).max(initial=0) > 1.5 * c.period for c in (first, other)):
            return None
        first, other = Clock.counting(len(first)), Clock.counting(len(other))
    period = max(first.period, other.period)
    starts, ends = other.ticks[[0, -1]] - first.ticks[[0, -1]]
    # Two that stop together share a clock, though one may have lost its first frames.
    if first.shares_with(other) or abs(ends) < min(abs(ends - starts), (SLACK + 0.5) * period):
        shift = 0.0
    elif abs(ends - starts) < (SLACK + 0.5) * period:
        shift = starts
    else:
        return None
    rows = other.nearest(first.ticks + shift)
    apart = np.abs(other.ticks[rows] - shift - first.ticks)
    return rows, apart > (0.75 if first.timed else 0.5) * max(other.period, first.period / 2)
