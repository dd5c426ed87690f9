"""A trained run, as a function from images to joint state."""

from __future__ import annotations

import dataclasses
import os
import shutil
import warnings
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from crl_keras import files
from crl_keras.data import commands
from crl_keras.data import images as image_arrays
from crl_keras.data.schema import Columns
from crl_keras.errors import InputError, UnfamiliarFramesWarning, UnrecoveredJointWarning
from crl_keras.inference import calibration as calibrations
from crl_keras.inference import few_labels
from crl_keras.method.pipeline import Pipeline
from crl_keras.runs.run_folder import RunFolder
from crl_keras.runtime import threads
from crl_keras.trust.familiarity import Limits
from crl_keras.trust.streaks import Streaks

# uint8 (N, cameras, H, W, 1 or 3), or (N, H, W, 1 or 3) for each camera by name.
Images = np.ndarray | Mapping[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Estimate:
    """Angles, each float32 (N, joints): in radians, or on the labels' scale if that had no unit.

    Attributes:
        low: With `high`, an interval that holds the true angle 90% of the time.
        recovered: bool (N, joints). False for a joint that calibration did not recover.
        unfamiliar: bool (N,). Neither the angles nor the interval of such a frame can be relied on.
    """

    angles: np.ndarray
    low: np.ndarray
    high: np.ndarray
    recovered: np.ndarray
    unfamiliar: np.ndarray


def limits(run: RunFolder) -> Limits:
    with run.as_damage("run.json"):
        return Limits(**run.findings["familiar"])


def _truth(given: np.ndarray, rows: int, fewest: int) -> np.ndarray:
    truth = np.asarray(given, float)
    if truth.ndim != 2 or len(truth) != rows or rows < fewest:
        raise InputError(
            f"The truth must have shape (N, latents), with N at least {fewest} and a row for each "
            f"point; got {truth.shape} for {rows} points."
        )
    if not (np.isfinite(truth).all() and np.ptp(truth, axis=0).all()):
        raise InputError("Each column of the truth must be finite, and must vary.")
    return truth


class Estimator:
    """What `crl_keras.load` and `crl_keras.fit` return.

    Its methods take images of the size that the cameras recorded, and crop them as `ingest` did.

    Attributes:
        pipeline: The Keras models `ae1`, `ldr` and `ae2`.
        cameras: The views that an image array must hold, in order.
        joints: The name of each column of `predict`.
        active_block: The latent's active coordinates. Under Eq. 9, entry i belongs to the i-th
            joint that was intervened on.
        verdicts: "trusted", "doubtful" or "failed", for each of those coordinates.
    """

    def __init__(
        self, run: RunFolder, calibrated: bool = True, pipeline: Pipeline | None = None
    ) -> None:
        self.run = run
        self.pipeline = pipeline = pipeline or run.pipeline()
        self.limits = limits(run)
        self.calibrated = calibrations.load(run) if calibrated else None
        self.cameras = list(run.record.metadata.cameras)
        self.joints = self.calibrated.joints if self.calibrated else [*run.record.metadata.block]
        self.active_block = list(range(pipeline.ae2.active_size))
        self.verdicts = [found["verdict"] for found in run.findings["verdicts"]]
        self._latent = pipeline.batched(pipeline.latent)
        self._checked = pipeline.batched(pipeline.checked)

    def encode(self, images: Images) -> np.ndarray:
        """uint8 (N, cameras, H, W, 1 or 3) to AE2's latent, float32 (N, d_b). Uses no labels."""
        return self._apply(lambda views: self._latent({"views": views}), images)["latent"]

    def unfamiliar(self, images: Images) -> np.ndarray:
        """Which of the same images are unlike the training data, bool (N,). Uses no labels."""
        return self._measured(images)["unfamiliar"]

    def estimate(self, images: Images) -> Estimate:
        """Their joint angles, each with an interval, and the marks of `unfamiliar`."""
        if self.calibrated is None:
            raise calibrations.missing(self.run)
        found = self._measured(images)
        return Estimate(**{field.name: found[field.name] for field in dataclasses.fields(Estimate)})

    def predict(self, images: Images) -> np.ndarray:
        """Their joint angles alone, float32 (N, joints). Warns of what cannot be relied on."""
        found = self.estimate(images)
        for caution in self.calibrated.cautions() if self.calibrated else ():
            warnings.warn(caution, UnrecoveredJointWarning, stacklevel=2)
        if found.unfamiliar.any():
            warnings.warn(
                "Some frames are unlike the training data, so their angles may be wrong. Check the "
                "cameras; `estimate` says which frames.",
                UnfamiliarFramesWarning,
                stacklevel=2,
            )
        return found.angles

    @property
    def graph(self) -> list[tuple[int, int]]:
        """The causal graph's edges, each from one active coordinate to another. Uses no labels."""
        if "graph" not in self.run.findings:
            raise InputError("This run has no graph, which needs hard interventions on stills.")
        return sorted((edge["parent"], edge["child"]) for edge in self.run.findings["graph"])

    def score(self, images: Images, truth: np.ndarray) -> dict[str, float]:
        """The `mcc` and `r2` of the active coordinates against the (N, latents) `truth`.

        The first matches each latent with one coordinate. The second is that of a line in all of
        them, fitted on every other row and scored on the rest.
        """
        from scipy import optimize
        from sklearn import linear_model

        active = self.encode(images)[:, self.active_block]
        truth = _truth(truth, len(active), 10)
        alike = np.abs(commands.correlations(active, truth))
        line = linear_model.LinearRegression().fit(active[::2], truth[::2])
        return {
            "mcc": float(alike[optimize.linear_sum_assignment(alike, True)].sum() / truth.shape[1]),
            "r2": float(line.score(active[1::2], truth[1::2])),
        }

    def calibrate(self, images: Images, truth: np.ndarray, joints: Sequence[str] = ()) -> Estimator:
        """Fits `predict` to the (N, joints) `truth`, on its own scale. `save` keeps the result."""
        found = self._apply(self.measure, images)
        truth, own = _truth(truth, len(found["active"]), 20), self.run.record.metadata.contrasts
        names = list(joints) or [f"latent_{index}" for index in range(truth.shape[1])]
        if len(names) != truth.shape[1]:
            raise InputError(f"There are {len(names)} names for {truth.shape[1]} columns.")
        fitted = few_labels.calibrate(names, found["active"], found["residual"], truth, own)[0]
        self.calibrated, self.joints = dataclasses.replace(fitted, own_scale=names), names
        return self

    def save(self, model_dir: str | os.PathLike[str]) -> None:
        """Writes a new run folder, for `crl_keras.load`."""
        target = files.output(os.fspath(model_dir), "folder")
        with files.replacing(target) as made, files.local_copy(self.run.path) as source:
            shutil.copytree(source, made)
            if self.calibrated:
                files.write_texts(calibrations.as_file(self.calibrated, RunFolder(made)))

    def measure(self, views: np.ndarray) -> Columns:
        """From views that are cropped already: `active`, `residual`, and what `Estimate` holds."""
        found = self._checked({"views": views})
        judged = self.calibrated(found, self.limits) if self.calibrated else {}
        return {name: found[name] for name in ("active", "residual")} | {
            "unfamiliar": self.limits.exceeded(found),
            "disagree": self.limits.disagree(found),
            "glimpse": image_arrays.coarse(views, 32).copy() if views.ndim == 5 else views[..., :0],
            **{n: c if c.dtype == bool else c.astype(np.float32) for n, c in judged.items()},
        }

    def _measured(self, images: Images) -> Columns:
        found = self._apply(self.measure, images)
        found["unfamiliar"] |= Streaks()(found["glimpse"], found["disagree"])
        return found

    def _apply(self, function: Callable[[np.ndarray], Columns], images: Images) -> Columns:
        metadata = self.run.record.metadata
        kind = image_arrays.Vectors if metadata.vectors else image_arrays.Given
        given = kind(images, metadata)
        size = self.pipeline.ae1.inference_batch

        def part(start: int) -> Columns:
            return function(given.views(start, start + size))

        parts = list(threads.mapped(part, range(0, max(len(given), 1), size)))
        return {name: np.concatenate([p[name] for p in parts])[: len(given)] for name in parts[0]}
