"""How fast a joint went under each held command, which a bare sign leaves unsaid.

Taking every move to have one speed gives AE1 targets that are a little wrong, and it learns those
errors by heart. So each held command has a speed of its own, which is trained together with AE1.
"""

from __future__ import annotations

import keras
import numpy as np
from keras import ops

from crl_keras.data.schema import Columns
from crl_keras.method.losses import Tensor
from crl_keras.method.networks.base import Tensors


def holds(commanded: np.ndarray, group: np.ndarray) -> Columns:
    """From (N, joints) sums of commands: each frame's `hold`, and how far it has `travelled` in it.

    A hold is a run of frames in which one joint's command keeps its sign.
    """
    first = np.diff(group, prepend=-1)[:, None] != 0
    steps = np.nan_to_num(np.diff(commanded, axis=0, prepend=0)) * ~first
    starts = first | (np.diff(np.sign(steps), axis=0, prepend=0) != 0)
    rows = np.maximum.accumulate(starts * np.arange(len(steps))[:, None])
    total = steps.cumsum(axis=0, dtype=float)
    return {
        "hold": starts.cumsum(axis=0, dtype=np.int32) - 1,
        "travelled": (total - np.take_along_axis(total - steps, rows, axis=0)).astype("f"),
    }


class Speeds:
    """For the `holds` of the training frames, whose speeds are thought to vary by that `spread`."""

    def __init__(self, holds: Columns, spread: float) -> None:
        hold, self._spread = holds["hold"], spread
        self._travel = np.zeros((hold.max() + 1, hold.shape[1]), "f")
        # Of the frames of one hold, the last is written last.
        self._travel[hold, np.arange(hold.shape[1])] = holds["travelled"]
        self._shares = (self._travel != 0) / np.maximum((self._travel != 0).sum(axis=0), 1)
        # A vector, because the optimiser decays and orthogonalises matrices.
        self.variable = keras.Variable(np.zeros(self._travel.size, "f"), name="speeds")

    def _excess(self) -> Tensor:
        """Each speed less the usual one, which stays 1."""
        excess = ops.reshape(self.variable, self._travel.shape)
        return excess - ops.sum(excess * self._shares.astype("f"), axis=0)

    def correction(self, batch: Tensors) -> Tensor:
        """What to add to a batch's sums of commands."""
        excess = self._excess()
        gained = excess * self._travel
        before, own = (
            ops.take_along_axis(each, batch["hold"], axis=0)
            for each in (ops.cumsum(gained, axis=0) - gained, excess)
        )
        return before + own * batch["travelled"]

    def surprise(self) -> Tensor:
        """For each joint, the speeds' variance as a multiple of that which is expected."""
        return ops.sum(ops.square(self._excess() / self._spread) * self._shares.astype("f"), axis=0)
