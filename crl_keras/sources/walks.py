"""Continuous random motion of all joints at once, for the simulator and for real arms."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import numpy as np

from crl_keras.errors import InputError

_ATTEMPTS = 2000


@dataclasses.dataclass(frozen=True)
class Gait:
    """Each joint, on its own, holds a command of -1, 0 or 1 for a while, at a speed of its own.

    Attributes:
        holds: The fewest and the most frames for which it does.
        fastest: The most radians a frame, for all joints or for each. The least is a third of it.
    """

    holds: tuple[int, int]
    fastest: float | tuple[float, ...]

    def walk(
        self,
        ends: np.ndarray,
        frames: int,
        random: np.random.Generator,
        collides: Callable[[np.ndarray], bool],
    ) -> np.ndarray:
        """(frames, joints) poses within the (joints, 2) `ends`, none of which `collides`."""
        low, high = ends.T
        velocity, left = np.zeros(len(low)), np.zeros(len(low), int)

        def step(pose: np.ndarray) -> np.ndarray:
            """Joints draw again when their hold ends, and before a limit or a collision."""
            again = left <= 0
            for _ in range(_ATTEMPTS):
                signs = random.choice([-1, 0, 1], len(low), p=[0.4, 0.2, 0.4])
                speeds = np.multiply(self.fastest, random.uniform(1 / 3, 1, len(low)))
                velocity[again] = (signs * speeds)[again]
                left[again] = random.integers(*self.holds, again.sum(), endpoint=True)
                moved = pose + velocity
                again = (moved < low) | (moved > high)
                if not again.any():
                    if not collides(moved):
                        left[:] -= 1
                        return moved
                    again[:] = True
            return pose

        starts = (random.uniform(low, high, len(low)) for _ in range(_ATTEMPTS))
        start = next((pose for pose in starts if not collides(pose)), None)
        if start is None:
            raise InputError("Nearly every pose in these ranges hits something. Narrow the ranges.")
        poses = [np.asarray(start)]
        while len(poses) < frames:
            poses.append(step(poses[-1]))
        return np.array(poses)
