"""Where in its pictures a command log can teach anything.

Commands say only how the joints change within a stretch of footage. What differs between stretches
alone, such as an object that was put down elsewhere, would be free to shift the estimates.
"""

from __future__ import annotations

import numpy as np

# Every so many pixels of every so many rows are looked at.
_STEP = 4


class Liveliness:
    """Takes a log's frames in order, and keeps running sums."""

    def __init__(self) -> None:
        self._stretch, self._count, self._frames = -1, 0, 0
        self._own = self._whole = self._squares = self._explained = np.zeros(())

    def add(self, views: np.ndarray, stretch: int) -> None:
        """uint8 (cameras, H, W, channels)."""
        if stretch != self._stretch:
            self._close()
        pixels = views[:, ::_STEP, ::_STEP].astype(float)
        pixels /= pixels.mean(axis=(1, 2, 3), keepdims=True) + 1
        self._own, self._squares = self._own + pixels, self._squares + pixels**2
        self._stretch, self._count = stretch, self._count + 1

    def variances(self) -> np.ndarray:
        """(cameras, h, w, 2): each pixel's variance within the stretches, and over all frames."""
        self._close()
        parts = (self._explained, self._whole**2 / self._frames)
        return np.stack([np.mean(self._squares - p, axis=-1) / self._frames for p in parts], -1)

    def _close(self) -> None:
        self._explained = self._explained + self._own**2 / max(self._count, 1)
        self._whole, self._frames = self._whole + self._own, self._frames + self._count
        self._own, self._count = np.zeros(()), 0
