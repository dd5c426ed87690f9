"""Changes to test images (Appendices D.4 and D.5). They never touch `calibration`."""

from __future__ import annotations

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True)
class Fault:
    """What happens to each view.

    Attributes:
        square: The side of a white square, at a uniformly random place inside the view.
        brightness: Multiplies every pixel.
        noise: The standard deviation of Gaussian noise, in grey levels.
    """

    square: int = 0
    brightness: float = 1.0
    noise: float = 0.0

    def __call__(self, views: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """uint8 (N, cameras, H, W, channels), and the same again."""
        changed = views * np.float32(self.brightness)
        if self.noise:
            changed += self.noise * random.standard_normal(views.shape, np.float32)
        for view in changed.reshape(-1, *views.shape[2:]):
            top, left = random.integers(np.array(view.shape[:2]) - self.square + 1)
            view[top : top + self.square, left : left + self.square] = 255
        return np.clip(changed.round(), 0, 255).astype(np.uint8)
