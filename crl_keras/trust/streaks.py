"""What shows only in a run of frames: faults of a camera, and whether the frames are a video."""

from __future__ import annotations

import collections

import numpy as np

from crl_keras.data.images import CHANGE
from crl_keras.data.schema import Columns

# A view is frozen while no pixel has changed by the first, in grey levels, and the second share of
# another view's pixels have changed by `CHANGE`.
_STILL, _MOVED = 8, 0.01
# The cameras are out of step while their views disagree in so many of so many latest frames.
_DISAGREEING = (5, 15)
# A frame follows the one before if they differ in half as many pixels as it does from the one so
# many frames back, or in less than this share of them.
_BACK, _AT_REST = 12, 0.002


class Streaks:
    """Takes a recording's frames in order, a batch at a time."""

    def __init__(self) -> None:
        # For each camera, every camera's view from when that one last changed.
        self._since: dict[int, np.ndarray] = {}
        self._latest: collections.deque[bool] = collections.deque(maxlen=_DISAGREEING[1])
        self._earlier: np.ndarray | None = None

    def __call__(self, found: Columns) -> Columns:
        """The columns of `Estimator.measure`, with further marks, and whether a frame `follows`."""
        glimpses, disagree = (found.pop(name) for name in ("glimpse", "disagree"))
        if glimpses.ndim < 4:
            return found
        glimpses = glimpses.astype(np.int16)
        earlier = glimpses[[0] * _BACK] if self._earlier is None else self._earlier
        every = np.concatenate([earlier, glimpses])
        self._earlier = every[-_BACK:]
        step, stride = (
            np.mean(np.abs(glimpses - before) > CHANGE, axis=(1, 2, 3))
            for before in (every[_BACK - 1 : -1], every[:-_BACK])
        )
        marks = self._faults(glimpses, disagree) if glimpses.shape[1] > 1 else False
        follows = step < np.maximum(stride / 2, _AT_REST)
        return found | {"unfamiliar": found["unfamiliar"] | marks, "follows": follows}

    def _faults(self, glimpses: np.ndarray, disagree: np.ndarray) -> np.ndarray:
        marks = np.zeros(len(glimpses), bool)
        for row, views in enumerate(glimpses):
            self._latest.append(bool(disagree[row]))
            marks[row] = sum(self._latest) >= _DISAGREEING[0]
            for camera, view in enumerate(views):
                since = self._since.get(camera)
                if since is None or np.abs(view - since[camera]).max() > _STILL:
                    self._since[camera] = views
                else:
                    moved = np.mean(np.abs(views - since) > CHANGE, axis=(1, 2))
                    marks[row] |= moved.max() > _MOVED
        return marks
