"""How much better a run does on the footage that it was trained on.

People label frames of the recordings that they have, which are those that the run learned from. Its
errors there are smaller than on fresh footage, so intervals fitted to them would be too narrow.
"""

from __future__ import annotations

import numpy as np

from crl_keras.data import commands
from crl_keras.data.storage import Table


def variance(train: Table, held_out: Table) -> list[float]:
    """How much more each coordinate strays from its commands on held-out frames, as a variance."""
    errors = []
    for table in (train, held_out):
        moved, told = (commands.moves(table[n], table["group"]) for n in ("active", "commanded"))
        # A move's error is that of two frames.
        errors.append(np.mean((moved - told) ** 2, axis=0, dtype=float) / 2)
    return np.maximum(errors[1] - errors[0], 0).tolist()
