"""Marks frames that are unlike the training data (docs/trust.md).

A view's `mismatch` says how much of the still scene has changed, which a moved, swapped or covered
camera raises. A frame's `residual` is how badly AE2 reconstructs its features, and its `oddness` is
that of `AE1.watch`.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

# A limit is this quantile of the held-out frames, with room to spare.
_QUANTILE, _MISMATCH_ROOM, _RESIDUAL_ROOM = 0.995, (0.02, 0.25), 1.5
_ODDNESS_ROOM, _MISCOLOURED = (1.3, 1.1, 1.0), 0.2
# A held-out frame whose mismatch is this far past the upper quartile is itself unfamiliar.
_GROSS = (0.12, 0.25)
# Intervals widen once the views disagree more than in this share of the held-out frames.
_AGREEING = 0.9
# A limit on the edges that are gone is this high only if the cameras moved in training.
_RESTLESS = 0.9


@dataclasses.dataclass(frozen=True)
class Limits:
    """The most that a familiar frame has of each measure. A run of format 1 has no `oddness`."""

    mismatch: list[float]
    residual: float
    oddness: list[float] | None = None
    disagreement: float = 0.0

    @classmethod
    def fit(cls, held_out: Mapping[str, Any]) -> Limits:
        mismatch = held_out["mismatch"][:].max(axis=1)
        # Real footage has some torn or covered frames, which must not widen the limits.
        sound = np.all(mismatch <= np.quantile(mismatch, 0.75, axis=0) + _GROSS, axis=1)
        worst = np.quantile(mismatch[sound], _QUANTILE, axis=0)
        error, odd = (held_out[name][:][sound] for name in ("residual", "oddness"))
        return cls(
            (worst + _MISMATCH_ROOM).tolist(),
            float(np.quantile(error, _QUANTILE) * _RESIDUAL_ROOM),
            (np.quantile(odd, _QUANTILE, axis=0) * _ODDNESS_ROOM + [0, 0, _MISCOLOURED]).tolist(),
            float(np.quantile(odd[:, 1], _AGREEING)),
        )

    def exceeded(self, measured: Mapping[str, Any], xp: Any = np) -> Any:
        """bool (N,), from `mismatch`, `residual` and `oddness`. `xp` is NumPy, or like it."""
        usual = xp.max(measured["mismatch"] - np.array(self.mismatch, "f"), axis=(1, 2)) <= 0
        if self.oddness:
            usual &= xp.max(measured["oddness"] - np.array(self.oddness, "f"), axis=1) <= 0
        return ~(usual & (measured["residual"] <= self.residual))

    def doubt(self, measured: Mapping[str, Any], xp: Any = np) -> Any:
        """(N,) factors from 1, by which the views' disagreement widens each frame's intervals."""
        if not self.disagreement:
            return xp.ones_like(measured["residual"])
        return xp.square(xp.maximum(measured["oddness"][:, 1] / self.disagreement, 1.0))

    @property
    def still_cameras(self) -> bool:
        """Whether the scene kept its place in the training data, so that a move would show."""
        return self.mismatch[1] < _RESTLESS

    def disagree(self, measured: Mapping[str, np.ndarray]) -> np.ndarray:
        if not self.oddness:
            return np.zeros(len(measured["residual"]), bool)
        return measured["oddness"][:, 1] > self.oddness[1]
