"""Joint angles from live cameras, one set of frames at a time (docs/live.md)."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence

import numpy as np

from crl_keras.data.registration import Move
from crl_keras.data.steadying import Steadier
from crl_keras.errors import InputError, UnrecoveredJointWarning
from crl_keras.inference import calibration, compiled, filtering
from crl_keras.inference.estimator import Estimate, Estimator
from crl_keras.runs.run_folder import RunFolder
from crl_keras.trust.streaks import Streaks

# One pose is all there is to work on, so the cores share it.
_THREADS = 2


class Tracker:
    """What `crl_keras.track` returns. It remembers the frames before, so use one for each robot.

    Attributes:
        cameras: The order in which it takes the frames.
        joints: The name of each angle.
    """

    def __init__(self, run: RunFolder, filtered: bool = True) -> None:
        if (calibrated := calibration.load(run)) is None:
            raise calibration.missing(run)
        for caution in calibrated.cautions():
            warnings.warn(caution, UnrecoveredJointWarning, stacklevel=3)
        threads = min(os.process_cpu_count() or 1, _THREADS)
        self._estimator = Estimator(run, compiled=compiled.ensure(run, threads))
        self.cameras, self.joints = self._estimator.cameras, self._estimator.joints
        self.steadiers: list[Steadier] = self._estimator.steadiers(run.record.metadata.recorded)
        self._streaks, self._filter = Streaks(), filtering.Causal() if filtered else None

    def __call__(
        self, frames: Sequence[np.ndarray] | Mapping[str, np.ndarray], time: float | None = None
    ) -> Estimate:
        """The estimate for one uint8 (H, W, 1 or 3) frame of each camera, in order or by name.

        Its arrays are (joints,), and `unfamiliar` is one bool. `time` says when the frames were
        taken, in seconds. Without it, the calls are taken to be evenly spaced.
        """
        if isinstance(frames, np.ndarray) and frames.ndim < 4 and len(frames) != len(self.cameras):
            frames = [frames]
        if not isinstance(frames, Mapping):
            if len(frames) != len(self.cameras):
                raise InputError(f"Give one frame for each camera: {', '.join(self.cameras)}.")
            frames = dict(zip(self.cameras, frames, strict=True))
        given = self._estimator.given({n: np.atleast_3d(f)[None] for n, f in frames.items()})
        if given.crops != [each.crop for each in self.steadiers]:
            self.steadiers = self._estimator.steadiers(given.crops)
        found = self._streaks(self._estimator.measure(next(given.batches(self.steadiers))))
        found = self._filter(found, time) if self._filter else found
        return Estimate.of({name: column[0] for name, column in found.items()})

    @property
    def moves(self) -> dict[str, Move]:
        """How far each camera has moved since training."""
        return {name: each.move for name, each in zip(self.cameras, self.steadiers, strict=True)}
