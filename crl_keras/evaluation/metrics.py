"""The metrics, as functions of (N, size) arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn import metrics, preprocessing

from crl_keras.method.kernel_ridge import KernelRidge


def correlation_matrix(latent: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Pearson's r, (coordinates, joints). A constant column correlates with nothing."""
    first, second = (
        preprocessing.StandardScaler().fit_transform(array.astype(float))
        for array in (latent, angles)
    )
    return first.T @ second / len(latent)


def errors(estimated: np.ndarray, angles: np.ndarray) -> dict[str, Any]:
    """MSE in rad^2, MCC (Appendix D) and R^2 of calibrated angles, by joint and on average.

    With `KernelRidge` as the calibration, this R^2 is the predictability of Eq. 11. The standard
    errors are those of the two means, if other poses were drawn for the same model.
    """
    squared = (estimated - angles.astype(float)) ** 2
    per_joint = {
        "mse": squared.mean(axis=0),
        "mcc": np.abs(np.diagonal(correlation_matrix(estimated, angles))),
        "r2": metrics.r2_score(angles, estimated, multioutput="raw_values"),
    }
    spread = (angles - angles.mean(axis=0, dtype=float)) ** 2
    variance = np.where(np.ptp(angles, axis=0) > 0, spread.mean(axis=0), np.inf)
    # How far each pose pulls each mean. That of R^2 is the first-order change of its ratio.
    pulls = {"mse": squared, "r2": (squared - (1 - per_joint["r2"]) * spread) / variance}
    return _with_means(per_joint) | {
        f"{name}_standard_error": float(pull.mean(axis=1).std() / np.sqrt(len(pull)))
        for name, pull in pulls.items()
    }


def intervals(estimated: np.ndarray, reach: np.ndarray, angles: np.ndarray) -> dict[str, Any]:
    """How often `estimated` +- `reach` holds the true angle, and how wide it is in radians."""
    covered = np.abs(estimated - angles) <= reach
    return _with_means({"coverage": covered.mean(axis=0), "width": 2 * reach.mean(axis=0)})


def _with_means(per_joint: dict[str, np.ndarray]) -> dict[str, Any]:
    return {name: float(values.mean()) for name, values in per_joint.items()} | {
        f"{name}_per_joint": values.tolist() for name, values in per_joint.items()
    }


def leakage(active: np.ndarray, angles: np.ndarray, block: Sequence[int]) -> float:
    """The R^2 gained in predicting the active coordinates when all joints join the block's.

    Both regressions are cross-validated on these very poses, so that neither has to extrapolate.
    """
    active = preprocessing.StandardScaler().fit_transform(active.astype(float))
    without, with_all = (KernelRidge.fit(x, active).errors for x in (angles[:, block], angles))
    return float(np.mean(without - with_all))


def own_r2(estimated: np.ndarray, angles: np.ndarray) -> list[float]:
    """For each joint, the share recovered of the variance that earlier joints leave unexplained.

    In causal order, an estimate that merely guesses a joint from its parents scores 0 or less.
    """
    left = [np.var(angles[:, 0])] + [
        KernelRidge.fit(angles[:, :joint], angles[:, [joint]]).errors[0]
        for joint in range(1, angles.shape[1])
    ]
    return (1 - np.mean((estimated - angles) ** 2, axis=0) / np.array(left, float)).tolist()
