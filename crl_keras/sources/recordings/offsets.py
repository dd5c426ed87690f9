"""Where a log's clock stands at a recording's first frame, which is the log's offset."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from crl_keras.errors import InputError
from crl_keras.sources.recordings.clocks import SLACK, Clock
from crl_keras.sources.recordings.recording import Timeline

# From some offsets to how badly the motion agrees at each: the sum over joints of log(1 - R^2).
Misfit = Callable[[np.ndarray], np.ndarray]

# The best offset must beat the usual one by this, and a stated one by that. A second dip is a rival
# if it comes within this share of the best one's depth.
_CLEAR, _BETTER, _RIVAL = 0.6, 0.15, 0.3
# The least share of the shorter of the two that must overlap the other.
_OVERLAP = 0.6


def places(timeline: Timeline, log: Clock, name: str) -> Clock:
    """Where each frame lies after the first, in seconds or in frames as the `log` counts."""
    if not log.timed:
        return Clock.counting(len(timeline))
    if not timeline.clock.timed:
        raise InputError(
            f"{name} goes by time, and the frames of {timeline.sources[0].name} have none. Name "
            "the pictures by their time in seconds, or give the log a column `frame`."
        )
    return Clock(timeline.clock.ticks - timeline.clock.ticks[0], timed=True)


def stated(timeline: Timeline, log: Clock) -> float | None:
    """The offset that the numbers alone imply, if they imply one."""
    first, last, video = log.ticks[0], log.ticks[-1], timeline.clock
    if not log.timed:
        if first >= 1 and last >= len(video):
            return 1 if (first, last) == (1, len(video)) else None
        return 0 if last < len(video) + SLACK else None
    if log.shares_with(video):
        return float(video.ticks[0])
    together = abs(log.span - video.span) < (SLACK + 0.5) * max(log.period, video.period)
    return float(first) if together else None


def search(
    misfit: Misfit, frames: Clock, log: Clock, step: float, given: float | None
) -> float | None:
    """The offset that the motion clearly shows, or else the `given` one.

    Args:
        misfit: Judges offsets.
        frames: The `places` of the frames that it compares.
        log: The log's clock.
        step: Between the offsets that are tried first.
        given: The `stated` one.
    """
    least, origin = _OVERLAP * min(frames.span, log.span), given or 0
    ends = np.array(
        [log.ticks[0] - frames.ticks[-1] + least, log.ticks[-1] - frames.ticks[0] - least]
    )
    offsets = origin + step * np.arange(
        round((ends[0] - origin) / step), (ends[1] - origin) / step + 0.5
    )
    if len(offsets) < 3:
        return given
    misfits = np.concatenate(
        [misfit(part) for part in np.array_split(offsets, len(offsets) // 200 + 1)]
    )
    depth = np.median(misfits) - misfits.min()
    if depth < _CLEAR or ndimage.label(misfits < misfits.min() + _RIVAL * depth)[1] > 1:
        return given
    near = offsets[misfits.argmin()] + step * np.linspace(-1, 1, 13 if log.timed else 3)
    misfits = misfit(near)
    if given is not None and not misfits.min() < misfit(np.array([given]))[0] - _BETTER:
        return given
    return float(near[misfits.argmin()])


def described(offset: float, log: Clock, name: str) -> str:
    place = f"at {offset:.3f} s" if log.timed else f"frame {offset:.0f}"
    return f"The recording's first frame is {place} in {name}."
