"""A trained run, as a function from images to joint state."""

from __future__ import annotations

import os

import numpy as np

from crl_keras import calibration as calibrations
from crl_keras import images as image_arrays
from crl_keras.calibration import Calibration
from crl_keras.data.schema import Metadata
from crl_keras.errors import InputError
from crl_keras.pipeline import Pipeline
from crl_keras.run_folder import RunFolder

# Colour is turned to grey this many poses at a time, since that needs eight times their memory.
_CHUNK = 128


class Estimator:
    """What `crl_keras.load` returns.

    Attributes:
        pipeline: The Keras models `ae1`, `ldr` and `ae2`.
        cameras: The views that an image array must hold, in order.
        joints: The name of each column of `predict`: the joints that were intervened on.
        active_block: The latent's active coordinates. Under Eq. 9, entry i belongs to `joints[i]`.
    """

    def __init__(
        self, pipeline: Pipeline, metadata: Metadata, calibration: Calibration | None
    ) -> None:
        self.pipeline = pipeline
        self.cameras = list(metadata.cameras)
        self.joints = list(metadata.block)
        self.active_block = list(range(pipeline.ae2.active_size))
        self._calibration = calibration
        self._latent = pipeline.batched(pipeline.latent)

    @classmethod
    def from_run(cls, model_dir: str | os.PathLike[str]) -> Estimator:
        run = RunFolder(model_dir)
        return cls(run.pipeline(), run.record.metadata, calibrations.load(run))

    def encode(self, images: np.ndarray) -> np.ndarray:
        """uint8 (N, cameras, H, W, 1 or 3) to AE2's latent, float32 (N, d_b). Uses no labels."""
        images = image_arrays.check(images, self.pipeline.ae1.image_shape)
        latent = np.empty((len(images), self.pipeline.ae2.encoder.output_shape[1]), np.float32)
        for start in range(0, len(images), _CHUNK):
            views = images[start : start + _CHUNK]
            if views.shape[-1] == 3:
                views = image_arrays.to_grey(views)
            latent[start : start + _CHUNK] = self._latent({"views": views})["latent"]
        return latent

    def predict(self, images: np.ndarray) -> np.ndarray:
        """The same images to joint angles in radians, float32 (N, joints)."""
        if self._calibration is None:
            raise InputError(
                "This run has no calibration.json. `python -m crl_keras.evaluate` writes one."
            )
        return self._calibration(self.encode(images))
