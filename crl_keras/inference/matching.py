"""Puts each labelled angle beside what the run makes of the frame of that moment."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from crl_keras.data.images import at_most
from crl_keras.data.schema import Columns, joined
from crl_keras.errors import InputError
from crl_keras.sources.recordings import labels, offsets, units
from crl_keras.sources.recordings import log as logs
from crl_keras.sources.recordings.clocks import SLACK, Clock
from crl_keras.sources.recordings.log import Log
from crl_keras.sources.recordings.recording import Timeline

# From a recording and some of its frames to their columns, among which is `active`.
Measure = Callable[[Timeline, np.ndarray], Columns]

# Frames of continuous logs that are measured in all, at least of each, and compared at each offset.
_MEASURED, _OF_EACH, _COMPARED = 3000, 100, 400
# A log is continuous if it has so many rows, and they lie at most so many frames apart.
_CONTINUOUS = (40, 10)
# What a joint must gain in log(1 - R^2) for its labels to be read in another way than as typed.
_GAIN = 0.3


@dataclasses.dataclass(frozen=True)
class Labelled:
    """A recording and its log. `offset` is set if it is known, as for frames that we suggested."""

    name: str
    timeline: Timeline
    log: Log
    offset: float | None = None

    @property
    def places(self) -> Clock:
        return offsets.places(self.timeline, self.log.clock, self.log.name)

    @property
    def continuous(self) -> bool:
        clock = self.log.clock
        return len(clock) >= _CONTINUOUS[0] and clock.period <= _CONTINUOUS[1] * self.places.period


def misfits(active: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """log(1 - R^2) of linear fits, on stretches held out of them.

    Args:
        active: (N, coordinates).
        angles: (trials, N, joints), with NaN in the rows that a trial lacks.

    Returns:
        (trials, joints).
    """
    x = np.c_[(active - active.mean(axis=0)) / (active.std(axis=0) + 1e-9), np.ones(len(active))]
    known = ~np.isnan(angles).any(axis=-1)
    count = np.maximum(known.sum(axis=1), 1)[:, None, None]
    y = np.nan_to_num(angles)
    y = (y - y.sum(axis=1, keepdims=True) / count) * known[..., None]
    stretch, errors = 4 * (known.cumsum(axis=1) - 1) // count[..., 0], 0
    for held in (stretch == each for each in range(4)):
        fitted = ((known & ~held)[..., None] * x).swapaxes(1, 2)
        weights = np.linalg.solve(fitted @ x + 0.01 * count * np.eye(x.shape[1]), fitted @ y)
        errors += np.sum(((known & held)[..., None] * (x @ weights - y)) ** 2, axis=1)
    return np.log(np.clip((errors + 1e-30) / (np.sum(y**2, axis=1) + 1e-30), 1e-4, 1))


@dataclasses.dataclass(frozen=True)
class _Turn:
    """One way to read a `joint`: with its values below `cut` a `period` higher, plus `start`."""

    joint: int
    period: float = 0.0
    cut: float = 0.0
    start: float = 0.0

    def __call__(self, values: np.ndarray) -> np.ndarray:
        own = values[..., self.joint]
        return own + self.period * (own < self.cut) + self.start


def _turns(every: Sequence[Log]) -> list[_Turn]:
    """Each joint as it is, and unwrapped if its values lie at both ends of a whole turn."""
    found = [_Turn(joint) for joint in range(len(every[0].joints))]
    for joint, values in enumerate(np.sort(np.concatenate([log.values for log in every]), 0).T):
        gaps, span = np.diff(values, append=values[-1]), np.ptp(values)
        for period in [2 * np.pi] if every[0].joints[joint] in every[0].units else units.PERIODS:
            if 0.75 * period < span < 1.001 * period and gaps.max() > max(
                period - span, period / 20
            ):
                cut = values[gaps.argmax()] + gaps.max() / 2
                # Most of the values stay as they are.
                found.append(_Turn(joint, period, cut, -period * (np.median(values) < cut)))
    return found


def _rows(columns: Columns, kept: np.ndarray) -> Columns:
    return {name: column[kept] for name, column in columns.items()}


def _extent(clock: Clock) -> str:
    first, last = clock.ticks[[0, -1]]
    return f"{clock.span:.1f} s" if clock.timed else f"frames {first:.0f} to {last:.0f}"


def _continuous(
    each: Labelled, measure: Measure, turns: Sequence[_Turn], most: int, notes: list[str]
) -> Columns:
    log, places, frames = each.log, each.places, each.timeline.paired()
    offset = given = (
        offsets.stated(each.timeline, log.clock) if each.offset is None else each.offset
    )
    if given is not None:
        near = np.abs(places.ticks[frames] + given - np.mean(log.clock.ticks[[0, -1]]))
        frames = frames[near <= log.clock.span + SLACK * places.period]
    if not len(frames):
        raise InputError(f"At that --offset, {log.name} covers no frame of {each.name}.")
    found = measure(each.timeline, frames := frames[at_most(len(frames), most)])
    few = at_most(len(frames), _COMPARED)

    def misfit(tried: np.ndarray) -> np.ndarray:
        values = logs.at(log.clock, log.values, places.ticks[frames[few]] + tried[:, None])
        by_turn = misfits(found["active"][few], np.stack([turn(values) for turn in turns], -1))
        best = np.zeros((len(log.joints), len(tried)))
        np.minimum.at(best, [turn.joint for turn in turns], by_turn.T)
        return best.sum(axis=0)

    if each.offset is None:
        offset = offsets.search(misfit, places.only(frames), log.clock, places.period, given)
        if offset not in {None, given}:
            # So few frames can match by chance.
            shared = logs.at(log.clock, log.values, places.ticks[frames] + offset)
            if np.isfinite(shared).all(axis=1).sum() < labels.FEWEST_FRAMES:
                offset = given
    if offset is None:
        raise InputError(
            f"{log.name} covers {_extent(log.clock)}, and {each.name} has {_extent(places)}. The "
            "motion does not show where the one starts in the other, or fits in several places. Do "
            "they belong together? If so, say with --offset what the log's clock reads at the "
            "first frame."
        )
    if log.clock.timed or offset:
        notes.append(offsets.described(offset, log.clock, log.name))
    angles = logs.at(log.clock, log.values, places.ticks[frames] + offset)
    return _rows(found | {"true": angles}, ~np.isnan(angles).any(axis=1))


def _single(each: Labelled, measure: Measure) -> tuple[Columns, Columns]:
    """The labelled frames, and those before them if the labels may be counted from 1."""
    log, places, video = each.log, each.places, each.timeline.clock
    offset = each.offset
    if offset is None:
        offset = video.ticks[0] if log.clock.shares_with(video) else 0
    ticks = log.clock.ticks - offset
    if ticks[0] < -places.period or ticks[-1] > places.ticks[-1] + (SLACK + 0.5) * places.period:
        raise InputError(
            f"{log.name} labels {'the time' if places.timed else 'frame'} {log.clock.ticks[-1]:g}, "
            f"and {each.name} has only {_extent(places)}. Do they belong together? If the log has "
            "a clock of its own, say with --offset what it reads at the first frame."
        )
    frames = places.nearest(ticks)
    kept = ~each.timeline.unpaired[frames]
    frames, doubted = frames[kept], each.offset is None and not places.timed and ticks[0] >= 1
    earlier = places.nearest(ticks[kept] - doubted)
    measured, place = np.unique([frames, earlier], return_inverse=True)
    found, (own, before) = measure(each.timeline, measured), place.reshape(2, -1)
    columns = _rows(found, own) | {"true": log.values[kept]}
    return columns, _rows(found, before) | {"true": columns["true"]} if doubted else {}


def matched(labelled: Sequence[Labelled], measure: Measure) -> tuple[Columns, list[str]]:
    """The labelled frames' columns, with their `true` angles and which `recording` each is of.

    Also returns what the user should know of how the logs were read.
    """
    every = [each.log for each in labelled]
    labels.check_alike(every)
    labels.check_enough(every[0].joints, np.concatenate([log.values for log in every]))
    turns, notes = _turns(every), list(dict.fromkeys(n for log in every for n in log.notes))
    most, parts, from_one = max(_MEASURED // len(labelled), _OF_EACH), [], []
    for index, each in enumerate(labelled):
        found, earlier = (
            (_continuous(each, measure, turns, most, notes), {})
            if each.continuous
            else _single(each, measure)
        )
        parts.append(found | {"recording": np.full(len(found["true"]), index)})
        from_one.append(earlier and earlier | {"recording": parts[-1]["recording"]})
    found = joined(parts)
    labels.check_count(len(found["true"]))

    def judged(columns: Columns) -> np.ndarray:
        return misfits(columns["active"], np.transpose([t(columns["true"]) for t in turns])[None])[
            0
        ]

    if all(from_one) and judged(other := joined(from_one)).mean() < judged(found).mean() - _GAIN:
        found = other
        notes.append("The motion shows that the labels count frames from 1.")
    scores, best = judged(found), list(range(len(every[0].joints)))
    for place, turn in enumerate(turns):
        if scores[place] < min(scores[best[turn.joint]], scores[turn.joint] - _GAIN):
            best[turn.joint] = place
    for turn in (turns[place] for place in best if turns[place].period):
        low = turn.cut + turn.start
        notes.append(
            f"{every[0].joints[turn.joint]} wraps at a whole turn, and was unwrapped. Its "
            f"estimates run on without a jump, between {low:.4g} and {low + turn.period:.4g}."
        )
    return found | {"true": np.transpose([turns[p](found["true"]) for p in best])}, notes
