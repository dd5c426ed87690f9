"""From latent coordinates to radians, fitted on labelled poses after training.

Each map takes NumPy arrays or, for an exported model, tensors with `keras.ops` as `xp`.
"""

from __future__ import annotations

import dataclasses
import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, get_args

import numpy as np

from crl_keras import files
from crl_keras.errors import InputError
from crl_keras.method.kernel_ridge import KernelRidge
from crl_keras.runs.run_folder import RunFolder
from crl_keras.settings.designs import Design

if TYPE_CHECKING:
    from crl_keras.method.losses import Tensor
    from crl_keras.trust.familiarity import Limits

_FILE = "calibration.json"
COVERAGE = 0.9
_FOLDS = 5
# A joint's estimate is of no use below this R^2.
USEFUL = 0.5
# The share of the labelled poses that lie inside their `Extent`. Then the distances from which a
# pose's intervals widen, since labels are few near the edge, and from which it is marked.
_INSIDE, _NEAR_EDGE, _OUTSIDE = 0.97, 0.75, 1.8
_STEEPEST, _TINY, _SURE_OF_POWER = 1.5, 1e-9, 100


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

    def __call__(self, latent: Tensor, xp: Any = np) -> Tensor:
        return latent[:, : len(self.slope)] * self.slope + self.offset


@dataclasses.dataclass(frozen=True)
class Additive:
    """A sum of one smooth curve in each coordinate, for the few distinct poses of a recording.

    A curve is a line plus some bumps, so past the labelled poses it goes on straight. A spline of
    scikit-learn's could be neither exported nor read from the calibrations that users have stored.

    Attributes:
        centre: With `spread`, (inputs,), standardises each coordinate.
        weights: (inputs * TERMS, joints).
    """

    KNOTS: ClassVar = np.arange(-2, 3, dtype=np.float32)
    TERMS: ClassVar = 1 + len(KNOTS)

    centre: np.ndarray
    spread: np.ndarray
    weights: np.ndarray
    offset: np.ndarray

    def terms(self, latent: Tensor, xp: Any = np) -> Tensor:
        """Each coordinate, followed by its bumps."""
        inputs = xp.expand_dims((latent[:, : len(self.centre)] - self.centre) / self.spread, -1)
        terms = xp.concatenate([inputs, xp.exp(-xp.square(inputs - self.KNOTS))], axis=-1)
        return xp.reshape(terms, (-1, len(self.centre) * self.TERMS))

    def __call__(self, latent: Tensor, xp: Any = np) -> Tensor:
        return xp.matmul(self.terms(latent, xp), self.weights) + self.offset


Calibration = Affine | KernelRidge | Additive


def kind(design: Design) -> type[Affine | KernelRidge]:
    """The benchmark's calibration."""
    return Affine if design.affine else KernelRidge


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
        # A slope from a few dozen errors is mostly noise.
        power *= min(len(errors) / _SURE_OF_POWER, 1)
        scaled = np.sort(errors / np.exp(logs * power), axis=0)
        return cls(scaled[min(math.ceil(COVERAGE * (len(scaled) + 1)), len(scaled)) - 1], power)

    def __call__(self, residual: Tensor, xp: Any = np) -> Tensor:
        return xp.exp(xp.log(residual[:, None] + _TINY) * self.power) * self.width


@dataclasses.dataclass(frozen=True)
class Extent:
    """The poses that were labelled, as an ellipsoid in the latent, where distance is 1 at its edge.

    A curved calibration flattens past the labels, so its angles would hide how far out a pose is.
    """

    centre: np.ndarray
    axes: np.ndarray

    @classmethod
    def fit(cls, active: np.ndarray, estimated: np.ndarray, counted: np.ndarray) -> Extent:
        """From coordinates and their (N, joints) angles. Only joints that are `counted` matter."""
        centre, size = active.mean(axis=0, dtype=float), estimated.shape[1]
        centred = active - centre
        lines = np.linalg.lstsq(centred, estimated - estimated.mean(axis=0))[0]
        scale = lines * counted / ((centred @ lines).std(axis=0) + _TINY)
        scaled = centred @ scale
        # A few poses would make any thin direction too thin.
        spread = scaled.T @ scaled / len(scaled) + (0.01 + size / len(scaled)) * np.eye(size)
        axes = scale @ np.linalg.cholesky(np.linalg.inv(spread))
        edge = np.quantile(np.linalg.norm(centred @ axes, axis=1), _INSIDE)
        return cls(centre, axes / max(edge, 1))

    def __call__(self, latent: Tensor, xp: Any = np) -> Tensor:
        centred = latent[:, : len(self.centre)] - self.centre
        return xp.sqrt(xp.sum(xp.square(xp.matmul(centred, self.axes)), axis=1))


@dataclasses.dataclass(frozen=True)
class Calibrated:
    """All that labelled poses add to a run. `joints` names the angles.

    Attributes:
        own_scale: The joints that keep the scale of their labels. The others are in radians.
        unrecovered: Those whose estimates were of no use on held-out labels.
        extent: None in a calibration of format 1, which did not record `unrecovered` either.
    """

    joints: list[str]
    angles: Calibration
    intervals: Intervals
    own_scale: list[str] = dataclasses.field(default_factory=list)
    unrecovered: list[str] = dataclasses.field(default_factory=list)
    extent: Extent | None = None

    @classmethod
    def fit(
        cls,
        design: Design,
        active: np.ndarray,
        residual: np.ndarray,
        angles: np.ndarray,
        joints: Sequence[str],
    ) -> Calibrated:
        """By the benchmark's protocol, on poses that are independent of each other."""
        fit = kind(design).fit
        errors = np.abs(held_out(fit, active, angles) - angles)
        found = cls(list(joints), fit(active, angles), Intervals.fit(residual, errors))
        return found.judged(active, np.mean(errors**2, axis=0) / (angles.var(axis=0) + _TINY))

    def judged(self, active: np.ndarray, missed: np.ndarray) -> Calibrated:
        """Completed from the labelled poses, and the share of each joint's variance `missed`."""
        recovered = missed <= 1 - USEFUL
        return dataclasses.replace(
            self,
            unrecovered=np.compress(~recovered, self.joints).tolist(),
            extent=Extent.fit(active, self.angles(active), recovered),
        )

    def __call__(
        self, found: Mapping[str, Tensor], limits: Limits, xp: Any = np
    ) -> dict[str, Tensor]:
        """From the columns of `Pipeline.checked`, those of an `Estimate`."""
        angles, marks = self.angles(found["latent"], xp), limits.exceeded(found, xp)
        wider = limits.doubt(found, xp)
        if self.extent:
            distance = self.extent(found["latent"], xp)
            wider, marks = (
                wider * xp.square(xp.maximum(distance / _NEAR_EDGE, 1.0)),
                marks | (distance > _OUTSIDE),
            )
        reach = self.intervals(found["residual"], xp) * wider[:, None]
        sound = np.isin(self.joints, self.unrecovered, invert=True).astype("f")
        return {
            "angles": angles,
            "low": angles - reach,
            "high": angles + reach,
            "recovered": xp.ones_like(angles) * sound > 0,
            "unfamiliar": marks,
        }

    def in_float32(self) -> Calibrated:
        parts: dict[str, Any] = {
            name: type(part)(**{key: value.astype("f") for key, value in vars(part).items()})
            for name in ("angles", "intervals", "extent")
            if (part := getattr(self, name))
        }
        return dataclasses.replace(self, **parts)

    def cautions(self) -> list[str]:
        """What anyone who uses the angles should be told."""
        lost = f"Calibration did not recover {', '.join(self.unrecovered)}. Do not use its angles."
        return [lost] * bool(self.unrecovered)


def folds(count: int) -> list[np.ndarray]:
    """The rows of each of the contiguous stretches that cross-validation holds out in turn."""
    return np.array_split(np.arange(count), min(_FOLDS, count))


def held_out(
    fit: Callable[[np.ndarray, np.ndarray], Calibration], active: np.ndarray, angles: np.ndarray
) -> np.ndarray:
    """Each pose's angles, from a calibration that never saw that pose's stretch."""
    estimates = np.empty(angles.shape)
    for rows in folds(len(angles)):
        estimates[rows] = fit(np.delete(active, rows, 0), np.delete(angles, rows, 0))(active[rows])
    return estimates


def missing(run: RunFolder) -> InputError:
    if run.record.dataset == "arrays":
        return InputError("This estimator has no calibration. Its method `calibrate` fits one.")
    command = "evaluate" if run.record.metadata.simulated else "calibrate"
    return InputError(f"{run.path} has no {_FILE}. `python -m crl_keras.{command}` writes one.")


def as_file(calibrated: Calibrated, run: RunFolder) -> dict[files.Path, str]:
    """What to write for the run to have that calibration."""
    stored = {"kind": type(calibrated.angles).__name__, **dataclasses.asdict(calibrated)}
    return {run.path / _FILE: json.dumps(stored, default=np.ndarray.tolist) + "\n"}


def load(run: RunFolder) -> Calibrated | None:
    """The run's calibration, if it has one."""
    if not (run.path / _FILE).exists():
        return None
    with run.reading(_FILE) as stored:
        angles, intervals, extent = (
            {name: np.array(value, float) for name, value in (stored.get(part) or {}).items()}
            for part in ("angles", "intervals", "extent")
        )
        make = {known.__name__: known for known in get_args(Calibration)}[stored["kind"]]
        joints, own_scale, unrecovered = (
            [str(name) for name in stored.get(part, ())]
            for part in ("joints", "own_scale", "unrecovered")
        )
        ellipsoid = Extent(**extent) if extent else None
        found = Calibrated(
            joints, make(**angles), Intervals(**intervals), own_scale, unrecovered, ellipsoid
        )
        latent = np.zeros((1, max(array.size for array in (angles | extent).values())))
        for example in (found.angles(latent), found.intervals(np.ones(1))):
            far = ellipsoid(latent) if ellipsoid else 0
            if example.shape != (1, len(joints)) or not np.isfinite(example + far).all():
                raise ValueError("it must give one finite angle and interval for each joint")
        return found
