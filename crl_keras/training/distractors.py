"""Shows AE1 objects from other episodes, so that it learns to look past those in its own."""

from __future__ import annotations

import numpy as np

from crl_keras.data.schema import Columns
from crl_keras.training import inputs
from crl_keras.training.batches import Augmentation
from crl_keras.training.storage import Table

_EPISODES = 3000
# A tile has stayed if fewer than this share of its pixels changed by more than these grey levels.
_CHANGED, _CHANGE = 0.03, 20
# With fewer objects' cells than this for each episode, the scene is taken to have none.
_FEWEST = 0.5


def _staying(table: Table) -> list[Columns]:
    """For each camera, the `tiles` and `places` of what stays put when the whole arm moves."""
    first, last = (
        rows[:: len(rows) // _EPISODES + 1] for rows in inputs.group_ends(table["group"])
    )
    before, after = ({n: table[n][rows] for n in ("tiles", "places")} for rows in (first, last))
    same = before["places"][..., None] == after["places"][:, :, None]
    later = np.take_along_axis(after["tiles"], same.argmax(axis=-1)[..., None], axis=2)
    changed = np.mean(np.abs(before["tiles"].astype(np.int16) - later) > _CHANGE, axis=-1)
    stays = same.any(axis=-1) & (changed < _CHANGED) & (np.mean(before["tiles"] > 0, -1) > 0.05)
    # The environment in which least stays is the one that moves the most of the arm.
    contrast = table["contrast"][first]
    chosen = contrast == min(np.unique(contrast), key=lambda k: stays[contrast == k].mean())
    stays &= chosen[:, None, None]
    if stays.sum(axis=(0, 2)).min() < _FEWEST * chosen.sum():
        return []
    return [
        {name: column[:, camera][stays[:, camera]] for name, column in before.items()}
        for camera in range(stays.shape[1])
    ]


def added(augmentation: Augmentation, table: Table, count: int) -> Augmentation:
    """Also draws `count` such cells for each view, as `other_tiles` and `other_places`."""
    pools = _staying(table) if count and "tiles" in table else []

    def draw(random: np.random.Generator, size: int) -> Columns:
        rows = [random.integers(len(pool["places"]), size=(size, count)) for pool in pools]
        return augmentation(random, size) | {
            f"other_{name}": np.stack([p[name][r] for p, r in zip(pools, rows, strict=True)], 1)
            for name in ("tiles", "places")
        }

    return draw if pools else augmentation
