"""From latent coordinates to radians, fitted on labelled poses after training."""

from __future__ import annotations

import dataclasses
import json
import math

import numpy as np
from scipy import linalg
from scipy.spatial import distance

from crl_keras import folders
from crl_keras.run_folder import RunFolder

_FILE = "calibration.json"
# The kernel's centres. With no more calibration poses than this, the regression is exact.
_MOST_CENTRES = 1000

COVERAGE = 0.9
_FOLDS = 5
_STEEPEST, _TINY = 1.5, 1e-9


@dataclasses.dataclass(frozen=True)
class Affine:
    """angle[i] = slope[i] * latent[i] + offset[i], for Eq. 9's elementwise latent (Section 5)."""

    slope: np.ndarray
    offset: np.ndarray

    def __post_init__(self) -> None:
        if self.slope.shape != self.offset.shape:
            raise ValueError("it needs one slope and one offset for each joint")

    @classmethod
    def fit(cls, latent: np.ndarray, angles: np.ndarray) -> Affine:
        """Least squares on (N, joints or more) coordinates. A constant one gives the mean angle."""
        latent = latent[:, : angles.shape[1]].astype(float)
        centred = latent - latent.mean(axis=0)
        varies = np.ptp(latent, axis=0) > 0
        variance = np.where(varies, np.mean(centred**2, axis=0), np.inf)
        slope = np.mean(centred * (angles - angles.mean(axis=0)), axis=0) / variance
        return cls(slope, angles.mean(axis=0, dtype=float) - slope * latent.mean(axis=0))

    def __call__(self, latent: np.ndarray) -> np.ndarray:
        return (latent[:, : len(self.slope)] * self.slope + self.offset).astype(np.float32)


@dataclasses.dataclass(frozen=True)
class KernelRidge:
    """The regression of Appendix C.3, since Eq. 10 finds a block only up to a smooth mixing.

    Attributes:
        scale: (inputs,). Standardises each input and divides it by the RBF bandwidth, which is the
            median distance between standardised inputs.
        centres: (centres, inputs), scaled.
        weights: (centres, joints).
        offset: (joints,).
        errors: (joints,). The leave-one-out squared error, which chose each joint's penalty.
    """

    scale: np.ndarray
    centres: np.ndarray
    weights: np.ndarray
    offset: np.ndarray
    errors: np.ndarray

    @classmethod
    def fit(cls, inputs: np.ndarray, angles: np.ndarray) -> KernelRidge:
        # Imported here so that loading a run does not wait for it.
        from sklearn import linear_model, preprocessing

        inputs = inputs.reshape(len(inputs), -1).astype(float)
        scale = 1 / preprocessing.StandardScaler().fit(inputs).scale_
        scale /= np.median(distance.pdist(scale * inputs[:_MOST_CENTRES])) or 1.0
        centres = scale * inputs[:_MOST_CENTRES]
        # Ridge regression on these features is kernel ridge regression.
        root = linalg.cholesky(_rbf(centres, centres) + 1e-9 * np.eye(len(centres)))
        features = linalg.solve_triangular(root, _rbf(centres, scale * inputs), trans="T").T
        ridge = linear_model.RidgeCV(np.logspace(-6, 2, 9), alpha_per_target=True)
        ridge.fit(features, angles.astype(float))
        weights = linalg.solve_triangular(root, np.atleast_2d(ridge.coef_).T)
        return cls(scale, centres, weights, *np.atleast_1d(ridge.intercept_, -ridge.best_score_))

    def __call__(self, latent: np.ndarray) -> np.ndarray:
        """Reads as many leading coordinates as it was fitted on."""
        width = len(self.scale)
        inputs = latent.reshape(len(latent), np.prod(latent.shape[1:]))[:, :width] * self.scale
        # In parts, because the kernel has a thousand numbers for each pose.
        parts = np.array_split(inputs, len(inputs) // 4096 + 1)
        angles = np.concatenate([_rbf(part, self.centres) @ self.weights for part in parts])
        return (angles + self.offset).astype(np.float32)


def _rbf(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * distance.cdist(first, second, "sqeuclidean"))


Calibration = Affine | KernelRidge


def kind(design: str) -> type[Calibration]:
    return Affine if design == "paired" else KernelRidge


@dataclasses.dataclass(frozen=True)
class Intervals:
    """Half the width of each joint's interval is `width` * residual ** `power`.

    The residual is AE2's own reconstruction error, which grows as a frame gets harder to read.
    The width is conformal: it covers `COVERAGE` of the errors made on poses held out of the fit.
    """

    width: np.ndarray
    power: np.ndarray

    @classmethod
    def fit(cls, residual: np.ndarray, errors: np.ndarray) -> Intervals:
        """From (N,) residuals and (N, joints) absolute errors."""
        logs = np.log(residual + _TINY)[:, None].repeat(errors.shape[1], axis=1)
        power = np.clip(Affine.fit(logs, np.log(errors + _TINY)).slope, 0, _STEEPEST)
        scaled = np.sort(errors / np.exp(logs * power), axis=0)
        return cls(scaled[min(math.ceil(COVERAGE * (len(scaled) + 1)), len(scaled)) - 1], power)

    def __call__(self, residual: np.ndarray) -> np.ndarray:
        return (self.width * (residual[:, None] + _TINY) ** self.power).astype(np.float32)


@dataclasses.dataclass(frozen=True)
class Calibrated:
    """All that labelled poses add to a run."""

    angles: Calibration
    intervals: Intervals

    @classmethod
    def fit(
        cls, design: str, active: np.ndarray, residual: np.ndarray, angles: np.ndarray
    ) -> Calibrated:
        errors = np.empty(angles.shape)
        for held in np.array_split(np.arange(len(angles)), min(_FOLDS, len(angles))):
            fitted = kind(design).fit(np.delete(active, held, 0), np.delete(angles, held, 0))
            errors[held] = np.abs(fitted(active[held]) - angles[held])
        return cls(kind(design).fit(active, angles), Intervals.fit(residual, errors))


def save(calibrated: Calibrated, run: RunFolder) -> None:
    text = json.dumps(dataclasses.asdict(calibrated), default=np.ndarray.tolist)
    folders.write_text(run.path / _FILE, text + "\n")


def load(run: RunFolder) -> Calibrated | None:
    """The run's calibration, if it has one."""
    if not (run.path / _FILE).exists():
        return None
    metadata = run.record.metadata
    with run.reading(_FILE) as stored:
        angles, intervals = (
            {name: np.array(value, float) for name, value in stored[part].items()}
            for part in ("angles", "intervals")
        )
        found = Calibrated(kind(metadata.design)(**angles), Intervals(**intervals))
        latent = np.zeros((1, max(array.size for array in angles.values())))
        for example in (found.angles(latent), found.intervals(np.ones(1))):
            if example.shape != (1, len(metadata.block)) or not np.isfinite(example).all():
                raise ValueError("it must give one finite angle and interval for each joint")
        return found
