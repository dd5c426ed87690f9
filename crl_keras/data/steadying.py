"""One camera's frames, in order, as the views that it would give if it had never moved."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from crl_keras.data import framing
from crl_keras.data.registration import MOSTLY_THERE, STILL, Move, Scenery, Undoing
from crl_keras.data.schema import Crop

# Registration takes as long as many estimates. It is tried once this share of the scene's edges is
# gone, and from then on only when this many more are gone than it could bring back.
_SUSPECT, _WORSE = 0.2, 0.07
# The most frames between two tries that fail, and between two looks at the light.
_PATIENCE = 16
# Frames for which a move must last to be a knock. Webcams tear one or two now and then.
_LASTING = 3


class Steadier:
    """With no `scenery`, it only crops and shrinks.

    Attributes:
        move: Where the camera stands now.
        knocks: How many times it was found to have moved, and to stay there.
    """

    def __init__(self, crop: Crop, scenery: Scenery | None = None) -> None:
        self.crop, self._scenery = crop, scenery
        self.move, self.knocks = Move(), 0
        self.undoing: Undoing | None = None
        self._tolerated = _SUSPECT
        self._seen = self._due = self._wait = self._since = 0
        self._suspected, self._settled = -1, self.move

    def fill(self, frames: Sequence[np.ndarray] | np.ndarray, views: np.ndarray) -> None:
        """Writes each of the next frames into the uint8 (N, H, W, 1 or 3) `views`."""
        start = 0
        while start < len(views):
            self._cut(frames[start:], views[start:], start)
            gone = self._scenery.gone(views[start:]) if self._scenery else np.zeros(0)
            suspects = (start + np.flatnonzero(gone > self._tolerated)).tolist()
            moved = (n for n in suspects if self._has_moved(frames[n], n, gone[n - start]))
            if (start := next(moved, len(views))) < len(views):
                self._cut(frames[start : start + 1], views[start : start + 1], start)
                start += 1
        self._seen += len(views)
        self._settle(self._seen)

    def _settle(self, now: int) -> None:
        if now - self._since >= _LASTING and self.move != self._settled:
            self.knocks, self._settled = self.knocks + 1, self.move

    def _cut(
        self, frames: Sequence[np.ndarray] | np.ndarray, views: np.ndarray, place: int
    ) -> None:
        if not self.undoing and self.crop.is_whole and getattr(frames, "shape", ()) == views.shape:
            views[:] = frames
            return
        for now, (frame, view) in enumerate(zip(frames, views, strict=True), self._seen + place):
            if self.undoing and self._scenery and now % _PATIENCE == 0:
                self.undoing = Undoing(self._scenery, self.undoing.move, frame)
            framing.apply(self.undoing(frame) if self.undoing else frame, self.crop, view)

    def _has_moved(self, frame: np.ndarray, place: int, gone: float) -> bool:
        if not self._scenery or gone <= self._tolerated:
            return False
        # A lone odd frame is not worth the time, unless it is the first.
        now, before, self._suspected = self._seen + place, self._suspected, self._seen + place
        if before < now - 1 or now < self._due:
            return False
        if found := self._scenery.explain(frame, gone):
            undoing, left = found
            self.undoing = None if undoing.move is STILL else undoing
            self._settle(now)
            self.move, self._since = self._scenery.described(undoing.move), now
            self._tolerated, self._wait = max(left + _WORSE, _SUSPECT), 0
        elif gone < MOSTLY_THERE:
            # It is only the arm, in front of some edges.
            self._tolerated = gone + _WORSE
        else:
            self._due = now + 1 + self._wait
            self._wait = min(2 * self._wait + 1, _PATIENCE)
        return bool(found)
