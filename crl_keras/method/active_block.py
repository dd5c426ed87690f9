"""The size of the active block, and a first guess at it, from the LDR alone."""

from __future__ import annotations

import numpy as np
from sklearn import decomposition, pipeline, preprocessing

from crl_keras.method.kernel_ridge import KernelRidge

_POSES = 1000
# The share of the log-ratios' variance that may be put down to the LDR's own error.
_TOLERANCE = 0.05


def unexplained(logits: np.ndarray) -> list[float]:
    """The share of the (N, K) logits' variance that no smooth function of m coordinates explains.

    There is an entry for each m from 1 to K, and the coordinates are the logits' own first
    principal components. The score differences are the logits' gradients, so they have rank m
    (Definition 3) just where the logits depend on m coordinates. The estimated gradients'
    own singular values show no clear gap, and the logits' linear rank counts their curvature too.
    """
    logits = logits[:: -(-len(logits) // _POSES)].astype(float)
    components = decomposition.PCA(svd_solver="full").fit_transform(logits)
    total = max(logits.var(axis=0).sum(), np.finfo(float).tiny)
    return [
        float(KernelRidge.fit(components[:, : count + 1], logits).errors.sum() / total)
        for count in range(logits.shape[1])
    ]


def size(shares: list[float]) -> int:
    """The fewest coordinates that leave little `unexplained`."""
    return next((m for m, share in enumerate(shares, 1) if share <= _TOLERANCE), len(shares))


def first_guess(sample: np.ndarray, active_size: int, latent_size: int) -> pipeline.Pipeline:
    """A map from the (N, K) logits, which depend on the block alone, to `active_size` coordinates.

    These are the logits themselves, or their principal components if there are too many. Their
    variance is what Eq. 10's scale term leaves to each of `latent_size` coordinates.
    """
    fewer = active_size < sample.shape[1]
    return pipeline.make_pipeline(
        decomposition.PCA(active_size, svd_solver="full") if fewer else "passthrough",
        preprocessing.StandardScaler(),
        preprocessing.FunctionTransformer(lambda x: x / np.float32(latent_size**0.5)),
    ).fit(sample)
