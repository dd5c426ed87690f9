"""A trained run, as a function from images to joint state."""

from __future__ import annotations

import dataclasses
import functools
import os
import shutil
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from crl_keras import files
from crl_keras.data import commands
from crl_keras.data import images as image_arrays
from crl_keras.data.registration import Move, Scenery
from crl_keras.data.schema import Columns, Crop, joined
from crl_keras.data.steadying import Steadier
from crl_keras.errors import InputError, UnfamiliarFramesWarning, UnrecoveredJointWarning
from crl_keras.inference import calibration as calibrations
from crl_keras.inference import compiled as compiling
from crl_keras.inference import filtering
from crl_keras.runs.run_folder import RunFolder
from crl_keras.runtime import threads
from crl_keras.trust.familiarity import Limits
from crl_keras.trust.streaks import Streaks

if TYPE_CHECKING:
    from crl_keras.method.pipeline import Pipeline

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

    @classmethod
    def of(cls, columns: Columns) -> Estimate:
        return cls(**{field.name: columns[field.name] for field in dataclasses.fields(cls)})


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
    They undo any small move of a camera. They run in LiteRT if the run is `compiled`.

    Attributes:
        cameras: The views that an image array must hold, in order.
        joints: The name of each column of `predict`.
        active_block: The latent's active coordinates. Under Eq. 9, entry i belongs to the i-th
            joint that was intervened on.
        verdicts: "trusted", "doubtful" or "failed", for each of those coordinates.
    """

    def __init__(
        self,
        run: RunFolder,
        calibrated: bool = True,
        pipeline: Pipeline | None = None,
        compiled: compiling.Compiled | None = None,
    ) -> None:
        self.run, self._pipeline, self._compiled = run, pipeline, compiled
        self.limits = limits(run)
        self.calibrated = calibrations.load(run) if calibrated else None
        self.cameras = list(run.record.metadata.cameras)
        self.joints = self.calibrated.joints if self.calibrated else [*run.record.metadata.block]
        self.verdicts = [found["verdict"] for found in run.findings["verdicts"]]
        self.active_block = list(range(len(self.verdicts)))
        self._sceneries: dict[tuple[int, Crop], Scenery] = {}

    @property
    def pipeline(self) -> Pipeline:
        """The Keras models `ae1`, `ldr` and `ae2`."""
        self._pipeline = self._pipeline or self.run.pipeline()
        return self._pipeline

    def encode(self, images: Images) -> np.ndarray:
        """uint8 (N, cameras, H, W, 1 or 3) to AE2's latent, float32 (N, d_b). Uses no labels."""
        return self._apply(lambda views: {"z": self._networks(views)["latent"]}, images)["z"]

    def unfamiliar(self, images: Images) -> np.ndarray:
        """Which of the same images are unlike the training data, bool (N,). Uses no labels."""
        return self._apply(self.measure, images, Streaks())["unfamiliar"]

    def moves(self, images: Images) -> dict[str, Move]:
        """How far each camera has moved since training, by the last of the images."""
        given = self.given(images)
        for _ in given.batches(steadiers := self.steadiers(given.crops)):
            pass
        return {name: each.move for name, each in zip(self.cameras, steadiers, strict=False)}

    def estimate(self, images: Images, filtered: bool = True) -> Estimate:
        """Their joint angles, each with an interval, and marks on those that cannot be relied on.

        Where the images are a video, they are `filtered` over time.
        """
        if self.calibrated is None:
            raise calibrations.missing(self.run)
        found = self._apply(self.measure, images, Streaks())
        filtered &= not self.run.record.metadata.vectors
        return Estimate.of(filtering.both_ways(found) if filtered else found)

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
        from crl_keras.inference import few_labels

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

    def steadiers(self, crops: Sequence[Crop]) -> list[Steadier]:
        """One for each camera of a new recording, whose frames need these `crops`."""
        if not (len(self._scenes) and self.limits.still_cameras):
            return [Steadier(crop) for crop in crops]
        for index, crop in set(enumerate(crops)) - set(self._sceneries):
            self._sceneries[index, crop] = Scenery(self._scenes[index], crop)
        return [Steadier(crop, self._sceneries[index, crop]) for index, crop in enumerate(crops)]

    def given(self, images: object) -> image_arrays.Given | image_arrays.Vectors:
        """A caller's images, once they are known to suit the run."""
        metadata = self.run.record.metadata
        return (image_arrays.Vectors if metadata.vectors else image_arrays.Given)(images, metadata)

    def measure(self, views: np.ndarray) -> Columns:
        """From such a batch: `active`, `residual`, and what `Estimate` holds, frame by frame."""
        found = self._networks(views)
        judged = self.calibrated(found, self.limits) if self.calibrated else {}
        unreadable = self.limits.exceeded(found)
        return {
            "active": found["latent"][:, self.active_block],
            "residual": found["residual"],
            "unfamiliar": unreadable,
            "unreadable": unreadable,
            "disagree": self.limits.disagree(found),
            "glimpse": image_arrays.coarse(views, 32).copy() if views.ndim == 5 else views[..., :0],
            **{n: c if c.dtype == bool else c.astype(np.float32) for n, c in judged.items()},
        }

    @functools.cached_property
    def _networks(self) -> Callable[[np.ndarray], Columns]:
        if self._compiled:
            return self._compiled
        batched = self.pipeline.batched(self.pipeline.checked)
        return lambda views: batched({"views": views})

    @functools.cached_property
    def _scenes(self) -> np.ndarray:
        return self._compiled.scenes if self._compiled else self.pipeline.ae1.still_scenes()

    def _apply(
        self,
        function: Callable[[np.ndarray], Columns],
        images: Images,
        after: Callable[[Columns], Columns] = dict,
    ) -> Columns:
        given = self.given(images)
        found = joined(
            map(after, threads.mapped(function, given.batches(self.steadiers(given.crops))))
        )
        return {name: column[: len(given)] for name, column in found.items()}
