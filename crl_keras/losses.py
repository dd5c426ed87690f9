"""The losses, as pure functions of tensors. Each returns a scalar."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from keras import ops

Tensor = Any


def squared_distance(estimate: Tensor, target: Tensor) -> Tensor:
    """E[||estimate - target||^2] over the first axis: the reconstruction loss of Eq. 9."""
    error = ops.square(estimate - target)
    return ops.mean(ops.sum(error, axis=tuple(range(1, len(error.shape)))))


def sparsity(
    latent_differences: Tensor, across_replicas: Callable[[Tensor], Tensor] = lambda mean: mean
) -> Tensor:
    """The sparsity loss of Eq. 9: the sum over i of ||E[|J_g^T d^i|] - e_i||^2.

    Args:
        latent_differences: (N, d_b, K); column i is pair i's score difference in the latent.
        across_replicas: Averages this replica's mean with the others'. That must come before the
            square, or the loss would change with the number of replicas.
    """
    matrix = across_replicas(ops.mean(ops.abs(latent_differences), axis=0))
    return ops.sum(ops.square(matrix - ops.eye(*matrix.shape, dtype=matrix.dtype)))


def log_ratio(logits: Tensor, pair: Tensor, side: Tensor) -> Tensor:
    """The binary cross-entropy whose minimum is logit i = log q^i / q-bar^i (Section 5).

    Args:
        logits: (N, K). Only the logit of an example's own pair counts.
        pair: (N,) integers below K. An observational example, at -1, adds a constant.
        side: (N,); 0 for an example of q, 1 for one of q-bar.
    """
    own = ops.sum(logits * ops.one_hot(pair, logits.shape[1], dtype=logits.dtype), axis=1)
    return ops.mean(ops.softplus(own * ops.cast(2 * side - 1, own.dtype)))


def environment(logits: Tensor, pair: Tensor, side: Tensor) -> Tensor:
    """The cross-entropy over all environments.

    Args:
        logits: (N, 1 + 2 K): observational, then sides 0 and 1 of each pair.
        pair: (N,) integers below K; negative for an observational example.
        side: (N,), 0 or 1 within a pair.
    """
    label = ops.where(pair < 0, 0, 1 + 2 * pair + side)
    chosen = ops.one_hot(label, logits.shape[1], dtype=logits.dtype)
    return -ops.mean(ops.sum(chosen * ops.log_softmax(logits), axis=1))
