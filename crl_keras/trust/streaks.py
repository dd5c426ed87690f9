"""Faults of a camera that show only in a run of frames."""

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


class Streaks:
    """Takes a recording's frames in order, a batch at a time."""

    def __init__(self) -> None:
        # For each camera, every camera's view from when that one last changed.
        self._since: dict[int, np.ndarray] = {}
        self._last = np.zeros((), np.int16)
        self._latest: collections.deque[bool] = collections.deque(maxlen=_DISAGREEING[1])

    def __call__(self, found: Columns) -> Columns:
        """The columns of `Estimator.measure`, with further marks, and `changed` for `glimpse`.

        That is the share of a frame's coarse pixels that differ from the frame before.
        """
        glimpses, disagree = (found.pop(name) for name in ("glimpse", "disagree"))
        if glimpses.ndim < 4:
            return found
        glimpses = glimpses.astype(np.int16)
        steps = np.diff(glimpses, axis=0, prepend=self._last + np.zeros_like(glimpses[:1]))
        self._last, marks = glimpses[-1], np.zeros(len(glimpses), bool)
        for row, views in enumerate(glimpses if glimpses.shape[1] > 1 else ()):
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
        changed = np.mean(np.abs(steps) > CHANGE, axis=(1, 2, 3), dtype="f")
        return found | {"unfamiliar": found["unfamiliar"] | marks, "changed": changed}
