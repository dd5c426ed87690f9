"""Marks frames that are unlike the training data.

A view's `mismatch` says how much of the still scene has changed, which a moved, swapped or covered
camera raises (`networks/background.py`). A frame's `residual` is how badly AE2 reconstructs its
features, which rises when no pose that training saw would explain them.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from keras import ops

from crl_keras.networks.base import Tensor

# A limit is this quantile of the held-out frames, with room to spare.
_QUANTILE, _MISMATCH_ROOM, _RESIDUAL_ROOM = 0.995, (0.02, 0.25), 1.5
# A held-out frame whose mismatch is this far past the upper quartile is itself unfamiliar.
_GROSS = (0.12, 0.25)


def residual(features: Tensor, reconstructed: Tensor) -> Tensor:
    """The root mean square error of each pose's Y, (N,)."""
    error = ops.square(features - reconstructed)
    return ops.sqrt(ops.mean(error, axis=tuple(range(1, len(error.shape)))))


@dataclasses.dataclass(frozen=True)
class Limits:
    """The most that a familiar frame has of each measure."""

    mismatch: list[float]
    residual: float

    @classmethod
    def fit(cls, held_out: Mapping[str, Any]) -> Limits:
        mismatch = held_out["mismatch"][:].max(axis=1)
        # Real footage has some torn or covered frames, which must not widen the limits.
        sound = np.all(mismatch <= np.quantile(mismatch, 0.75, axis=0) + _GROSS, axis=1)
        worst = np.quantile(mismatch[sound], _QUANTILE, axis=0)
        error = np.quantile(held_out["residual"][sound], _QUANTILE)
        return cls((worst + _MISMATCH_ROOM).tolist(), float(error * _RESIDUAL_ROOM))

    def exceeded(self, measured: Mapping[str, Tensor], xp: Any = np) -> Tensor:
        """bool (N,), from `mismatch` (N, cameras, 2) and `residual` (N,). `xp` is as NumPy."""
        scene = xp.max(measured["mismatch"] - np.array(self.mismatch, "f"), axis=(1, 2)) <= 0
        return ~(scene & (measured["residual"] <= self.residual))
