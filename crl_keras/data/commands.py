"""What the commands say of the joints, with no angle known (docs/method.md).

`commands` are (frames, joints): how far each joint was told to move since the frame before, in any
unit, and NaN at the first frame of each stretch of footage.
"""

from __future__ import annotations

import numpy as np

# Frames over which moves are measured: two seconds, at the rate that `ingest` keeps.
SPAN = 20


def stretches(commands: np.ndarray) -> np.ndarray:
    """For each frame, the number of its stretch."""
    return np.cumsum(np.isnan(commands).any(axis=1), dtype=np.int32) - 1


def group_ends(group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last row of each group, given each row's group in order."""
    first = np.flatnonzero(np.diff(group, prepend=-1))
    return first, np.append(first[1:], len(group)) - 1


def from_directions(
    joint: np.ndarray, direction: np.ndarray, elapsed: np.ndarray, joints: int
) -> np.ndarray:
    """Episodes in which one `joint` moves in one `direction`, as commands. All three are (frames,).

    `elapsed` is the time since the frame before, and NaN where an episode starts.
    """
    return np.eye(joints, dtype="f")[joint] * (direction * elapsed).astype("f")[:, None]


def running_sum(commands: np.ndarray) -> np.ndarray:
    """Where each joint has been told to go, from where it was when its stretch began."""
    total = np.nancumsum(commands, axis=0, dtype=float)
    return total - total[np.isnan(commands).any(axis=1)][stretches(commands)]


def later(stretch: np.ndarray, span: int = SPAN) -> np.ndarray:
    """For each frame, the one `span` frames on, or else the last of its `stretch`."""
    return np.minimum(
        np.arange(len(stretch)) + span, np.searchsorted(stretch, stretch, "right") - 1
    )


def moves(values: np.ndarray, stretch: np.ndarray, span: int = SPAN) -> np.ndarray:
    """How far (frames, columns) `values` change from each frame to the `later` one."""
    return values[later(stretch, span)] - values


def units(commands: np.ndarray) -> np.ndarray:
    """Each joint's usual move. Frames in which it rests do not count."""
    sizes = np.abs(moves(running_sum(commands), stretches(commands)))
    total = sizes.sum(axis=0)
    return np.divide(np.sum(sizes**2, axis=0), total, out=np.ones_like(total), where=total > 0)


def correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Pearson's r between each column of one and each of the other; 0 if either is constant."""
    first, second = (array - array.mean(axis=0, dtype=float) for array in (first, second))
    sizes = np.outer(*(np.linalg.norm(array, axis=0) for array in (first, second)))
    return np.divide(first.T @ second, sizes, out=np.zeros_like(sizes), where=sizes > 1e-12)


def twins(commanded_moves: np.ndarray) -> list[list[int]]:
    """The groups of joints whose commands are so nearly the same that nothing tells them apart."""
    from scipy.sparse import csgraph

    alike = np.abs(correlations(commanded_moves, commanded_moves)) > 0.95
    count, group = csgraph.connected_components(alike)
    found = (np.flatnonzero(group == each).tolist() for each in range(count))
    return [joints for joints in found if len(joints) > 1]
