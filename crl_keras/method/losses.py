"""The losses, as pure functions of tensors. Each returns a scalar."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from keras import ops

Tensor = Any
# Turns a mean over the examples at hand into the mean over the whole batch, of which replicas and
# micro-batches see only a part. Where a loss squares a mean, that must come first.
Average = Callable[[Tensor], Tensor]


def squared_distance(estimate: Tensor, target: Tensor) -> Tensor:
    """E[||estimate - target||^2] over the first axis: the reconstruction loss of Eq. 9 and 10."""
    error = ops.square(estimate - target)
    return ops.mean(ops.sum(error, axis=tuple(range(1, len(error.shape)))))


def undivided(mean: Tensor) -> Tensor:
    """The `Average` of a batch that is at hand whole."""
    return mean


def sparsity(latent_differences: Tensor, whole_batch: Average = undivided) -> Tensor:
    """The sparsity loss of Eq. 9: the sum over i of ||E[|J_g^T d^i|] - e_i||^2.

    Args:
        latent_differences: (N, d_b, K); column i is pair i's score difference in the latent.
        whole_batch: See `Average`.
    """
    matrix = whole_batch(ops.mean(ops.abs(latent_differences), axis=0))
    return ops.sum(ops.square(matrix - ops.eye(*matrix.shape, dtype=matrix.dtype)))


def block_sparsity(
    latent_differences: Tensor, active_size: int, whole_batch: Average = undivided
) -> Tensor:
    """The block sparsity loss of Eq. 10: ||E[|J_g^T D|]||_F^2 over the nuisance rows.

    Args:
        latent_differences: (N, d_b, K).
        active_size: m. The first m rows are the active block.
        whole_batch: See `Average`.
    """
    matrix = whole_batch(ops.mean(ops.abs(latent_differences), axis=0))
    return ops.sum(ops.square(matrix[active_size:]))


def scale(latent: Tensor, whole_batch: Average = undivided) -> Tensor:
    """The scale loss of Eq. 10, (E[||h(x)||] - 1)^2, of an (N, d_b) latent."""
    return ops.square(whole_batch(ops.mean(ops.norm(latent, axis=1))) - 1)


def log_ratio(logits: Tensor, contrast: Tensor, side: Tensor) -> Tensor:
    """The binary cross-entropy whose minimum has each logit at its log-density ratio (Section 5).

    Args:
        logits: (N, K). Only the logit of an example's own contrast counts.
        contrast: (N,) integers below K. An example at -1 adds a constant.
        side: (N,); 0 for an example of the ratio's numerator, 1 for one of its denominator.
    """
    own = ops.sum(logits * ops.one_hot(contrast, logits.shape[1], dtype=logits.dtype), axis=1)
    return ops.mean(ops.softplus(own * ops.cast(2 * side - 1, own.dtype)))


def environment(logits: Tensor, contrast: Tensor, side: Tensor) -> Tensor:
    """The cross-entropy over all environments.

    Args:
        logits: (N, K, sides), each against the observational environment.
        contrast: (N,) integers below K; negative for an observational example.
        side: (N,), 0 or 1 within a pair, and otherwise negative.
    """
    _, count, sides = logits.shape
    logits = ops.pad(ops.reshape(logits, (-1, count * sides)), [(0, 0), (1, 0)])
    label = ops.where(contrast < 0, 0, 1 + sides * contrast + ops.maximum(side, 0))
    chosen = ops.one_hot(label, logits.shape[1], dtype=logits.dtype)
    return -ops.mean(ops.sum(chosen * ops.log_softmax(logits), axis=1))


def acyclicity(edges: Tensor) -> Tensor:
    """The weight of all closed walks in a (K, K) graph, which is 0 just if it has no cycle."""
    step, total = ops.square(edges), 0.0
    walks = step
    for length in range(2, edges.shape[0] + 1):
        walks = ops.matmul(walks, step) / length
        total += ops.trace(walks)
    return total + 0 * ops.sum(edges)


def invariance(estimates: Tensor, contrast: Tensor, whole_batch: Average = undivided) -> Tensor:
    """The variance of each coordinate among the poses of an anchor that leave its joint alone.

    It is a share of the coordinate's whole variance, so that shrinking gains nothing.

    Args:
        estimates: (anchors, poses, K).
        contrast: (anchors, poses): the coordinate that each pose intervenes on, or -1.
        whole_batch: See `Average`.
    """
    shared = 1 - ops.one_hot(contrast, estimates.shape[-1], dtype=estimates.dtype)
    count = ops.maximum(ops.sum(shared, axis=1, keepdims=True), 1)
    anchor = ops.sum(shared * estimates, axis=1, keepdims=True) / count
    # A new head's variance is a small difference between these moments, which float32 would lose.
    wide = ops.cast(estimates, "float64")
    spread, mean, square = (
        whole_batch(ops.mean(values, axis=(0, 1)))
        for values in (shared * ops.square(estimates - anchor), wide, ops.square(wide))
    )
    variance = ops.cast(square - ops.square(mean), estimates.dtype)
    return ops.mean(spread / (ops.maximum(variance, 0) + 1e-4))


def commanded_move(estimates: Tensor, commanded: Tensor, surprise: Tensor = 0.0) -> Tensor:
    """The latent is to move as it was told to: the variance of its error within each clip.

    Taking each clip's mean out leaves only changes, so nothing says where a joint is.

    Args:
        estimates: (clips, frames, joints).
        commanded: The same shape: the running sum of each joint's commands, or NaN if unknown.
        surprise: `Speeds.surprise`. It costs in proportion to the joint's error, so the speeds of
            a joint that is not yet seen well stay near the usual one.
    """
    error = estimates - ops.nan_to_num(commanded)
    error -= ops.mean(error, axis=1, keepdims=True)
    errors = ops.mean(ops.where(ops.isnan(commanded), 0.0, ops.square(error)), axis=(0, 1))
    return ops.mean(errors + ops.stop_gradient(errors) * surprise)
