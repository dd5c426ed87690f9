"""Score differences: from the LDR (Section 5), and carried to the latent (Eq. 6 and Eq. 8)."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import tensorflow as tf

Network = Callable[[tf.Tensor], tf.Tensor]


def score_differences(ldr: Network, features: tf.Tensor) -> tf.Tensor:
    """d_Y, the gradient of each of the LDR's logits.

    Args:
        ldr: Takes (N, ...) features to (N, K) log-density ratios, one example at a time.
        features: (N, ...).

    Returns:
        (N, K, ...).
    """
    with tf.GradientTape(persistent=True, watch_accessed_variables=False) as tape:
        tape.watch(features)
        logits = tf.unstack(ldr(features), axis=1)
    return tf.stack([tape.gradient(logit, features) for logit in logits], axis=1)


def pull_back(
    decoder: Network, latent: tf.Tensor, differences: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """J_g(z)^T d_Y, by one vector-Jacobian product for each score difference.

    Args:
        decoder: g.
        latent: (N, d_b).
        differences: (N, K, ...), in the space of g's output.

    Returns:
        g(z), and the latent score-difference matrices of Eq. 8, (N, d_b, K).
    """
    with tf.GradientTape(persistent=True, watch_accessed_variables=False) as tape:
        tape.watch(latent)
        decoded = decoder(latent)
    columns = [
        tape.gradient(decoded, latent, output_gradients=difference)
        for difference in tf.unstack(differences, axis=1)
    ]
    return decoded, tf.stack(columns, axis=-1)


def scaling(features: np.ndarray, differences: np.ndarray) -> np.ndarray:
    """The matrix that scales flat Y so that its score differences are white.

    Y is defined only up to a linear map, and Eq. 9 and Eq. 10 measure their reconstruction in its
    units. In AE1's own, a joint that moves few pixels counts for next to nothing. In these, each
    direction counts by how much the interventions show along it. The variances add up to K.

    Args:
        features: A sample of Y, (N, ...).
        differences: Its score differences, (N, K, ...).
    """
    flat = features.reshape(len(features), -1).astype(float)
    rows = differences.reshape(-1, flat.shape[1]).astype(float)
    squares, directions = np.linalg.eigh(rows.T @ rows)
    matrix = directions * np.sqrt(np.abs(squares))
    variance = (flat @ matrix).var(axis=0).sum() / differences.shape[1]
    return (matrix / np.sqrt(variance + np.finfo(float).tiny)).astype(np.float32)
