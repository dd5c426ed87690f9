"""The regression of Eq. 11. scikit-learn fits it, and plain arrays let an export apply it."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np

# The kernel's centres. With no more calibration poses than this, the regression is exact.
_MOST_CENTRES = 1000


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
        from scipy import linalg
        from scipy.spatial import distance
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

    def __call__(self, latent: Any, xp: Any = np) -> Any:
        """Reads as many leading coordinates as it was fitted on."""
        flat = xp.reshape(latent, (-1, math.prod(latent.shape[1:])))
        inputs = flat[:, : len(self.scale)] * self.scale
        return xp.matmul(_rbf(inputs, self.centres, xp), self.weights) + self.offset


def _rbf(first: Any, second: np.ndarray, xp: Any = np) -> Any:
    # Centred, so that little cancels in float32.
    first, second = first - second.mean(axis=0), second - second.mean(axis=0)
    halves = xp.sum(first * first, axis=1, keepdims=True) / 2 + np.sum(second**2, axis=1) / 2
    return xp.exp(xp.matmul(first, second.T) - halves)
