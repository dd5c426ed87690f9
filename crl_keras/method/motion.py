"""Losses on how codes move through an episode. None takes the direction of the move."""

from __future__ import annotations

from keras import ops

from crl_keras.method.losses import Tensor

# A move slows as it nears its goal, so its progress is taken to be this power of the time.
_PACE = 0.7
# The usual variance of progress in a clip. Dividing by it puts a spread in units of a whole move.
_PROGRESS_VARIANCE = 0.1


class Motion:
    """Fits a straight line in time to each code, over each clip.

    Args:
        codes: (clips, frames, K, size).
        time: (clips, frames), from 0 to 1 over the whole episode.
        moving: (clips, K): 1 for a code that is to move in that clip, 0 for one that is not.
    """

    def __init__(self, codes: Tensor, time: Tensor, moving: Tensor) -> None:
        self._moving = moving
        self._codes = codes - ops.mean(codes, axis=1, keepdims=True)
        progress = ops.power(time, _PACE)[..., None, None]
        progress -= ops.mean(progress, axis=1, keepdims=True)
        self._span = ops.mean(ops.square(progress), axis=1) + 1e-6
        self._velocity = ops.mean(self._codes * progress, axis=1) / self._span
        self._speed = ops.sqrt(_squared(self._velocity) + 1e-4)

    def displacement(self) -> Tensor:
        """A moving code is to travel a distance of 1 over the episode."""
        span = self._span[..., 0] / _PROGRESS_VARIANCE
        return _mean(span * ops.square(self._speed - 1), self._moving)

    def straightness(self) -> Tensor:
        """It is to do so along a line, at whatever pace."""
        heading = (self._velocity / self._speed[..., None])[:, None]
        return _mean(_spread(_across(self._codes, heading)), self._moving)

    def stillness(self) -> Tensor:
        """The other codes are to stay where they are. The root forgives a few large slips."""
        return _mean(ops.sqrt(_spread(self._codes) + 0.01), 1 - self._moving)

    def axis(self, axes: Tensor) -> Tensor:
        """Turns the (K, size) unit `axes` along the moves. It leaves the codes alone."""
        missed = _squared(_across(ops.stop_gradient(self._velocity), axes))
        return _mean(missed, ops.stop_gradient(self._moving))


def _squared(vectors: Tensor) -> Tensor:
    return ops.sum(ops.square(vectors), axis=-1)


def _across(vectors: Tensor, unit: Tensor) -> Tensor:
    return vectors - ops.sum(vectors * unit, axis=-1, keepdims=True) * unit


def _spread(centred: Tensor) -> Tensor:
    return ops.mean(_squared(centred), axis=1) / _PROGRESS_VARIANCE


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    """The weighted mean over codes, averaged over clips."""
    return ops.mean(ops.sum(values * weights, axis=1) / ops.maximum(ops.sum(weights, axis=1), 1e-6))
