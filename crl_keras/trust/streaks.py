"""Faults of a camera that show only in a run of frames."""

from __future__ import annotations

import collections

import numpy as np

from crl_keras.data.images import CHANGE

# A view is frozen while no pixel has changed by the first, in grey levels, and the second share of
# another view's pixels have changed by `CHANGE`.
_STILL, _MOVED = 8, 0.01
# The cameras are out of step while their views disagree in so many of so many latest frames.
_DISAGREEING = (5, 15)


class Streaks:
    """Takes a recording's frames in order, a batch at a time."""

    def __init__(self) -> None:
        # For each camera, every camera's view from when that one last changed.
        self._since: dict[int, np.ndarray] = {}
        self._latest: collections.deque[bool] = collections.deque(maxlen=_DISAGREEING[1])

    def __call__(self, glimpses: np.ndarray, disagree: np.ndarray) -> np.ndarray:
        """Which to mark, from coarse uint8 views (N, cameras, H, W) and `Limits.disagree`."""
        marks = np.zeros(len(glimpses), bool)
        for row, views in enumerate(glimpses.astype(np.int16) if glimpses.shape[1] > 1 else ()):
            self._latest.append(disagree[row])
            marks[row] = sum(self._latest) >= _DISAGREEING[0]
            for camera, view in enumerate(views):
                since = self._since.get(camera)
                if since is None or np.abs(view - since[camera]).max() > _STILL:
                    self._since[camera] = views
                else:
                    marks[row] |= (
                        np.mean(np.abs(views - since) > CHANGE, axis=(1, 2)).max() > _MOVED
                    )
        return marks
