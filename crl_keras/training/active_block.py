"""The size of the active block, and a first guess at it, from the LDR alone."""

from __future__ import annotations

import numpy as np
from sklearn import decomposition, neighbors, pipeline, preprocessing

from crl_keras.training.storage import Table

_MOST_POSES, _PROBES, _NEIGHBOURS = 100_000, 1000, 32
# A direction counts if its singular value is at least this share of the largest.
_LEAST_SHARE = 0.15


def spectrum(table: Table) -> np.ndarray:
    """The median singular values of D(y) along the data, as shares of the largest: (K,).

    By Definition 3, D has the block's size as its rank at every pose. An estimated D also points
    off the data, where it means nothing, so it is applied only to the steps from a pose to its
    nearest neighbours. Averaging D over poses first would overcount, since its span turns.
    """
    stride = -(-len(table["features"]) // _MOST_POSES)
    features = table["features"][::stride]
    features = features.reshape(len(features), -1)
    probes = np.arange(0, len(features), -(-len(features) // _PROBES))
    search = neighbors.NearestNeighbors(n_neighbors=min(_NEIGHBOURS + 1, len(features)))
    near = search.fit(features).kneighbors(features[probes], return_distance=False)
    differences = table["differences"][probes * stride]
    steps = features[near] - features[probes, None]
    along = differences.reshape(*differences.shape[:2], -1) @ steps.swapaxes(1, 2)
    values = np.median(np.linalg.svd(along, compute_uv=False), axis=0)
    return values / max(values[0], np.finfo(values.dtype).tiny)


def size(shares: np.ndarray) -> int:
    """The rank that a `spectrum` shows."""
    return max(1, int(np.sum(shares >= _LEAST_SHARE)))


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
