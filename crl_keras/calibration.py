"""One affine map for each joint, from its latent coordinate to radians (Section 5)."""

from __future__ import annotations

import dataclasses
import json

import numpy as np

from crl_keras import folders
from crl_keras.run_folder import RunFolder

_FILE = "calibration.json"


@dataclasses.dataclass(frozen=True)
class Calibration:
    """angle[i] = slope[i] * latent[i] + offset[i]."""

    slope: np.ndarray
    offset: np.ndarray

    @classmethod
    def fit(cls, latent: np.ndarray, angles: np.ndarray) -> Calibration:
        """Least squares on (N, joints or more) coordinates. A constant one gives the mean angle."""
        latent = latent[:, : angles.shape[1]].astype(float)
        centred = latent - latent.mean(axis=0)
        varies = np.ptp(latent, axis=0) > 0
        variance = np.where(varies, np.mean(centred**2, axis=0), np.inf)
        slope = np.mean(centred * (angles - angles.mean(axis=0)), axis=0) / variance
        return cls(slope, angles.mean(axis=0, dtype=float) - slope * latent.mean(axis=0))

    def __call__(self, latent: np.ndarray) -> np.ndarray:
        return (latent[:, : len(self.slope)] * self.slope + self.offset).astype(np.float32)

    def save(self, run: RunFolder) -> None:
        stored = {"slope": self.slope.tolist(), "offset": self.offset.tolist()}
        folders.write_text(run.path / _FILE, json.dumps(stored, indent=2) + "\n")

    @classmethod
    def load(cls, run: RunFolder) -> Calibration | None:
        """The run's calibration, if it has one."""
        if not (run.path / _FILE).exists():
            return None
        with run.reading(_FILE) as stored:
            numbers = np.array([stored["slope"], stored["offset"]], float)
            if (
                numbers.shape[1:] != (len(run.record.metadata.joints),)
                or not np.isfinite(numbers).all()
            ):
                raise ValueError("it needs one finite slope and offset for each joint")
            return cls(*numbers)
