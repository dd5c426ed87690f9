"""How unlike the training data AE1's own description of a pose's views is."""

from __future__ import annotations

import keras
import numpy as np
from keras import ops

from crl_keras.method.losses import Tensor

# The directions along which each view best foretells the others, and the share of the mean
# variance that is added to every direction's.
_SHARED, _SHRINKAGE = 16, 0.1


def _whitening(centred: np.ndarray) -> np.ndarray:
    variances, directions = np.linalg.eigh(centred.T @ centred / len(centred))
    return directions / np.sqrt(np.abs(variances) + _SHRINKAGE * variances.mean() + 1e-9)


class Oddness(keras.Layer):
    """From descriptions (N, size), made of equal parts for so many `views`, to (N, 2) measures.

    The first is the Mahalanobis distance from the training data, which an empty scene raises. The
    second is how far the views disagree along their canonical correlations, which views of
    different moments raise. Both are about 1 on usual frames.
    """

    def __init__(self, size: int, views: int) -> None:
        super().__init__(name="oddness")
        self._size, self._views = size, views
        self._shared = min(_SHARED, size // views)
        shape = (size, size + views * self._shared)
        self.mean = self.add_weight((size,), "zeros", trainable=False, name="mean")
        self.directions = self.add_weight(shape, "zeros", trainable=False, name="directions")
        self.built = True

    def adapt(self, descriptions: np.ndarray) -> None:
        self.mean.assign(mean := descriptions.mean(axis=0))
        centred = (descriptions - mean).astype(float)
        view = np.arange(self._size) * self._views // self._size
        differences = np.zeros((self._views, self._size, self._shared))
        for index, difference in enumerate(differences if self._views > 1 else ()):
            own, others = centred[:, view == index], centred[:, view != index]
            first, second = _whitening(own), _whitening(others)
            left, _, right = np.linalg.svd((own @ first).T @ (others @ second))
            difference[view == index] = first @ left[:, : self._shared]
            difference[view != index] = -second @ right[: self._shared].T
            difference /= (centred @ difference).std(axis=0) + 1e-9
        self.directions.assign(np.hstack([_whitening(centred), *differences]).astype("f"))

    def call(self, descriptions: Tensor) -> Tensor:
        squares = ops.square(ops.matmul(descriptions - self.mean, self.directions))
        parts = (squares[:, : self._size], squares[:, self._size :])
        return ops.sqrt(ops.stack([ops.mean(part, axis=1) for part in parts], axis=1))
