"""A trained run, as a function from images to joint state."""

from __future__ import annotations

import dataclasses
import os
import warnings

import numpy as np

from crl_keras import calibration as calibrations
from crl_keras import images as image_arrays
from crl_keras.calibration import Calibrated
from crl_keras.data.schema import Columns
from crl_keras.errors import InputError, UnfamiliarFramesWarning
from crl_keras.pipeline import Batched
from crl_keras.run_folder import RunFolder
from crl_keras.trust import familiarity

# Colour is turned to grey this many poses at a time, since that needs eight times their memory.
_CHUNK = 128


@dataclasses.dataclass(frozen=True)
class Estimate:
    """Angles in radians, each float32 (N, joints).

    Attributes:
        low: With `high`, an interval that holds the true angle 90% of the time.
        unfamiliar: bool (N,). Neither the angles nor the interval of such a frame can be relied on.
    """

    angles: np.ndarray
    low: np.ndarray
    high: np.ndarray
    unfamiliar: np.ndarray


class Estimator:
    """What `crl_keras.load` returns.

    Attributes:
        pipeline: The Keras models `ae1`, `ldr` and `ae2`.
        cameras: The views that an image array must hold, in order.
        joints: The name of each column of `predict`: the joints that were intervened on.
        active_block: The latent's active coordinates. Under Eq. 9, entry i belongs to `joints[i]`.
        verdicts: "trusted", "doubtful" or "failed", for each of those coordinates.
    """

    def __init__(self, model_dir: str | os.PathLike[str]) -> None:
        run = RunFolder(model_dir)
        self.pipeline = pipeline = run.pipeline()
        self.cameras = list(run.record.metadata.cameras)
        self.joints = list(run.record.metadata.block)
        self.active_block = list(range(pipeline.ae2.active_size))
        with run.findings() as findings:
            self.verdicts = [found["verdict"] for found in findings["verdicts"]]
            self._limits = familiarity.Limits(**findings["familiar"])
        self._calibrated: Calibrated | None = calibrations.load(run)
        self._latent = pipeline.batched(pipeline.latent)
        self._checked = pipeline.batched(pipeline.checked)

    def encode(self, images: np.ndarray) -> np.ndarray:
        """uint8 (N, cameras, H, W, 1 or 3) to AE2's latent, float32 (N, d_b). Uses no labels."""
        return self._apply(self._latent, images)["latent"]

    def unfamiliar(self, images: np.ndarray) -> np.ndarray:
        """Which of the same images are unlike the training data, bool (N,). Uses no labels."""
        return self._limits.exceeded(self._apply(self._checked, images))

    def estimate(self, images: np.ndarray) -> Estimate:
        """Their joint angles, each with an interval, and the marks of `unfamiliar`."""
        if self._calibrated is None:
            raise InputError(
                "This run has no calibration.json. `python -m crl_keras.evaluate` writes one."
            )
        found = self._apply(self._checked, images)
        angles = self._calibrated.angles(found["latent"])
        reach = self._calibrated.intervals(found["residual"])
        return Estimate(angles, angles - reach, angles + reach, self._limits.exceeded(found))

    def predict(self, images: np.ndarray) -> np.ndarray:
        """Their joint angles alone, float32 (N, joints) radians. Warns of unfamiliar frames."""
        found = self.estimate(images)
        if found.unfamiliar.any():
            warnings.warn(
                "Some frames are unlike the training data, so their angles may be wrong. Check the "
                "cameras; `estimate` says which frames.",
                UnfamiliarFramesWarning,
                stacklevel=2,
            )
        return found.angles

    def _apply(self, function: Batched, images: np.ndarray) -> Columns:
        shape = self.pipeline.ae1.image_shape
        images = image_arrays.check(images, shape)
        # With no images, a blank one gives the results their shapes.
        chunks = [images[start : start + _CHUNK] for start in range(0, len(images), _CHUNK)]
        parts = [
            function({"views": image_arrays.to_grey(views) if views.shape[-1] == 3 else views})
            for views in chunks or [np.zeros((1, *shape), np.uint8)]
        ]
        return {name: np.concatenate([p[name] for p in parts])[: len(images)] for name in parts[0]}
