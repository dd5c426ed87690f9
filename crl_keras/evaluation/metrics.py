"""The paper's metrics, as functions of (N, size) arrays."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.spatial import distance
from sklearn import kernel_approximation, linear_model, metrics, preprocessing

from crl_keras.calibration import Calibration

# The kernel's centres. With no more calibration poses than this, the regression is exact.
_MOST_CENTRES = 1000


def correlation_matrix(latent: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Pearson's r, (coordinates, joints). A constant column correlates with nothing."""
    first, second = (
        preprocessing.StandardScaler().fit_transform(array.astype(float))
        for array in (latent, angles)
    )
    return first.T @ second / len(latent)


def elementwise(calibration: Calibration, latent: np.ndarray, angles: np.ndarray) -> dict[str, Any]:
    """MSE in rad^2 and MCC (Appendix D), for each joint and on average.

    Coordinate i is held to joint i, as Eq. 9 asks. Searching permutations could only raise the MCC.
    """
    errors = np.mean((calibration(latent) - angles.astype(float)) ** 2, axis=0)
    correlations = np.abs(np.diagonal(correlation_matrix(latent, angles)))
    return {
        "mse": float(errors.mean()),
        "mcc": float(correlations.mean()),
        "mse_per_joint": errors.tolist(),
        "mcc_per_joint": correlations.tolist(),
    }


def predictability(
    fit_inputs: np.ndarray, fit_angles: np.ndarray, inputs: np.ndarray, angles: np.ndarray
) -> np.ndarray:
    """Each joint's R^2 given `inputs` (Eq. 11), by kernel ridge regression as in Appendix C.3.

    Inputs are standardised, the RBF bandwidth is their median distance, and each joint's penalty is
    chosen by leave-one-out cross-validation on the fitting set.
    """
    fit_inputs, inputs = (x.reshape(len(x), -1).astype(float) for x in (fit_inputs, inputs))
    scaler = preprocessing.StandardScaler().fit(fit_inputs)
    fit_inputs, inputs = scaler.transform(fit_inputs), scaler.transform(inputs)
    bandwidth = np.median(distance.pdist(fit_inputs[:_MOST_CENTRES])) or 1.0
    kernel = kernel_approximation.Nystroem(
        gamma=0.5 / bandwidth**2, n_components=min(len(fit_inputs), _MOST_CENTRES), random_state=0
    )
    ridge = linear_model.RidgeCV(np.logspace(-6, 2, 9), alpha_per_target=True)
    ridge.fit(kernel.fit_transform(fit_inputs), fit_angles.astype(float))
    predicted = ridge.predict(kernel.transform(inputs))
    return metrics.r2_score(angles, predicted, multioutput="raw_values")
