"""Filters estimates over time, with no labels (docs/live.md).

Around each frame, a line is fitted to each joint over windows that reach back and ahead by several
lengths. The result is the mean of those lines, each weighted by how many frames it explains. A
window that crosses a sudden turn explains few, and none crosses a jump, so neither is smeared.
"""

from __future__ import annotations

import collections

import numpy as np

from crl_keras.data.schema import Columns, joined

# Frames by which a window reaches back, or ahead.
_REACHES = np.array([0, 1, 2, 3, 5, 8, 12, 17, 24])
_FARTHEST = int(_REACHES[-1])
# Half the width of a 90% interval, in standard deviations.
_INTERVAL = 1.645
# A window's log-weight falls by half of each frame's squared miss, in units of that frame's error.
# It rises for each frame by the first of these, and by the second times the share of the error that
# flickers. The rest lasts as long as the pose does, and no filter removes it.
_REWARD, _FLICKER = 0.12, 0.7
# Windows compete more gently than independent errors would have them do.
_SHARPNESS = 0.25
# An unreadable frame's error is taken to be this many times as large as its interval says.
_BLIND = 100.0
# Frames are a video if their steps are below this share of those between unrelated ones, of which
# it takes so many to tell. They are one too if most of their pictures follow on closely.
_SMOOTH, _FEWEST = 0.3, 8
# A step is a jump if it is so many times the errors of its two frames, and the usual step too. The
# first figure is for the joints' root mean square, and the second for any one of them.
_JUMP = (2.3, 4.0)
_CHUNK = 256
_TINY = 1e-12


def _mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Over the frames of each window (N, frames, ...)."""
    return np.sum(values * weights, axis=1) / (np.sum(weights, axis=1) + _TINY)


def _is_video(angles: np.ndarray, sound: np.ndarray, follows: np.ndarray) -> np.ndarray:
    """(N,), from windows (N, frames, joints), and (N, frames, 1) for the other two."""
    pairs = sound[:, 1:] * sound[:, :-1]
    steps = _mean(np.diff(angles, axis=1) ** 2, pairs)
    spread = _mean((angles - _mean(angles, sound)[:, None]) ** 2, sound)
    smooth = np.mean(steps / (2 * spread + _TINY), axis=1) < _SMOOTH
    alike = _mean(follows[:, 1:], pairs)[:, 0] > 0.5
    return alike | (smooth & (pairs.sum(axis=(1, 2)) >= _FEWEST))


def _unbroken(angles: np.ndarray, error: np.ndarray, sound: np.ndarray, own: int) -> np.ndarray:
    """(N, frames, 1): whether no jump lies between a frame and the window's `own`."""
    pairs, steps = sound[:, 1:] * sound[:, :-1], np.abs(np.diff(angles, axis=1))
    usual = np.maximum(np.hypot(error[:, 1:], error[:, :-1]), _mean(steps, pairs)[:, None])
    sizes = pairs * steps / usual
    jumps = (np.mean(sizes**2, axis=2) > _JUMP[0] ** 2) | (sizes.max(axis=2) > _JUMP[1])
    stretch = np.pad(jumps.cumsum(axis=1), [(0, 0), (1, 0)])
    return (stretch == stretch[:, [own]])[..., None]


def _filtered(found: Columns, rows: np.ndarray, ahead: int) -> Columns:
    """`angles`, `low`, `high` and `carried` for those `rows`, from frames up to so far `ahead`."""
    back = 2 * _FARTHEST - ahead
    places = rows[:, None] + np.arange(-back, ahead + 1)
    there = ((places >= 0) & (places < len(found["ticks"])))[..., None]
    near = {name: column.take(places, 0, mode="clip") for name, column in found.items()}
    own, blind = near["angles"][:, back], near["unreadable"][..., None]
    y, sound = near["angles"].astype(float) - own[:, None], 1.0 * (there & ~blind)
    video = _is_video(y, sound, near["follows"][..., None])[:, None]
    error = (near["high"] - near["low"]).astype(float) / (2 * _INTERVAL) + _TINY
    time = (near["ticks"] - near["ticks"][:, [back]])[..., None]

    there &= _unbroken(y, error, sound, back)
    sound *= there

    # The settings: how much of the error flickers, and how fast each joint moves.
    triples, spans = sound[:, 2:] * sound[:, 1:-1] * sound[:, :-2], sound[:, 4:] * sound[:, :-4]
    flicker = _mean(np.minimum(np.abs(np.diff(y, 2, axis=1)) / error[:, 1:-1], 4), triples) / 2
    speed = _mean(((y[:, 4:] - y[:, :-4]) / (time[:, 4:] - time[:, :-4] + _TINY)) ** 2, spans)
    weight = there / np.where(blind, _BLIND * error, error) ** 2

    terms = [weight, weight * time, weight * time**2, weight * y, weight * y * time, weight * y**2]
    sums = np.pad(np.cumsum([*terms, sound + 0 * y], axis=2), [(0, 0), (0, 0), (1, 0), (0, 0)])
    starts, ends = back - _REACHES, back + 1 + _REACHES[ahead >= _REACHES]
    within = sums[:, :, ends, None] - sums[:, :, None, starts]
    w, wt, wtt, wy, wyt, wyy, count = within.reshape(len(sums), len(rows), -1, y.shape[-1])
    w, wtt = w + _TINY, wtt + 1 / (speed[:, None] + _TINY)
    determinant = np.maximum(w * wtt - wt**2, _TINY)
    level, slope = (wtt * wy - wt * wyt) / determinant, (w * wyt - wt * wy) / determinant
    reward = _REWARD + _FLICKER * flicker[:, None] ** 2
    score = _SHARPNESS * (reward * count - (wyy - level * wy - slope * wyt) / 2)
    # A window with no sound frame says nothing.
    score = np.where(count > 0, score, -1 / _TINY)
    chance = np.exp(score - score.max(axis=1, keepdims=True))

    # An unreadable frame is carried by its neighbours, and the arm may have turned since them.
    gap = np.where(sound > 0, np.abs(time), np.inf).min(axis=1)
    frames = np.where(sound[..., 0] > 0, np.abs(np.arange(-back, ahead + 1)), np.inf).min(axis=1)
    carried = video & blind[:, back] & (frames[:, None] <= _FARTHEST // 2)
    used = carried | (video & ~blind[:, back])
    shift = np.where(used, _mean(level, chance), 0)
    reach = _INTERVAL * error[:, back]
    drift = _INTERVAL * np.sqrt(speed) * np.where(carried, gap, 0)
    reach = np.where(carried, 1.2 * _INTERVAL * _mean(error, sound) + drift, reach)
    ends_of = {"low": own + shift - reach, "high": own + shift + reach, "angles": own + shift}
    kept = {n: np.where(used, c, near[n][:, back]).astype("f") for n, c in ends_of.items()}
    return kept | {"carried": carried[:, 0]}


def _read(found: Columns, ticks: np.ndarray) -> Columns:
    names = ("angles", "low", "high", "unreadable", "follows")
    return {name: found[name] for name in names} | {"ticks": ticks.astype(float)}


def both_ways(found: Columns, ticks: np.ndarray | None = None) -> Columns:
    """A whole recording's columns of `Streaks`, taken at those `ticks` or else evenly."""
    if not (count := len(found["angles"])):
        return found
    read = _read(found, np.arange(count) if ticks is None else ticks)
    chunks = np.array_split(np.arange(count), count // _CHUNK + 1)
    after = found | joined(_filtered(read, rows, _FARTHEST) for rows in chunks)
    # One torn frame between two good ones is bridged, with an interval that holds both of theirs.
    marks = np.pad(found["unfamiliar"], 1, constant_values=True)
    rows = np.flatnonzero(after["carried"] & ~marks[:-2] & ~marks[2:])
    for name, widest in (("low", np.min), ("high", np.max)):
        after[name][rows] = widest([after[name][rows + step] for step in (-1, 0, 1)], axis=0)
    return after | {"unfamiliar": found["unfamiliar"] & ~np.isin(np.arange(count), rows)}


class Causal:
    """The same for one frame after another, each from those before it."""

    def __init__(self) -> None:
        self._latest: collections.deque[Columns] = collections.deque(maxlen=2 * _FARTHEST + 1)
        self._count = 0

    def __call__(self, found: Columns, tick: float | None) -> Columns:
        self._count += 1
        self._latest.append(_read(found, np.array([self._count if tick is None else tick])))
        return found | _filtered(joined(self._latest), np.array([len(self._latest) - 1]), 0)
