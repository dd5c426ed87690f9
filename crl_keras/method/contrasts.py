"""The two classes of each of the LDR's logits, for each design of experiment."""

from __future__ import annotations

import numpy as np

from crl_keras.data import commands, storage
from crl_keras.data.images import at_most
from crl_keras.data.storage import Table
from crl_keras.settings.designs import Design


def examples(design: Design, table: Table) -> Table:
    """The LDR's table. Logit `contrast` is to be the log-density of `side` 0 over that of 1."""
    rows, labels = globals()[design.classes](table)
    return storage.select(table, rows) | labels


def sides(table: Table) -> tuple[np.ndarray, Table]:
    """q against q-bar (Section 4.2)."""
    return np.flatnonzero(table["contrast"] >= 0), {}


def observational(table: Table) -> tuple[np.ndarray, Table]:
    """Each intervention against the observational poses (Eq. 4)."""
    contrast = table["contrast"]
    intervened, observed = np.flatnonzero(contrast >= 0), np.flatnonzero(contrast < 0)
    every = np.unique(contrast[intervened])
    rows = np.concatenate([intervened, np.tile(observed, len(every))])
    return rows, {
        "contrast": np.concatenate([contrast[intervened], np.repeat(every, len(observed))]),
        "side": (contrast[rows] < 0).astype(np.int32),
    }


def halves(table: Table) -> tuple[np.ndarray, Table]:
    """Each episode's second half against its first (Appendix C.2).

    When moves go both ways, the halves have nearly one distribution. So a falling episode is taken
    backwards, if its direction is given or AE1 has a head to tell it.
    """
    episode, rows = table["group"], np.arange(len(table["group"]))
    first, last = (ends[episode] for ends in commands.group_ends(episode))
    direction = table.get("direction", np.zeros(len(rows)))
    if "head" in table:
        estimate = table["head"][rows][rows, table["contrast"]]
        direction = np.where(direction, direction, estimate[last] - estimate[first])
    side = (rows - first < (last + 1 - first) // 2) ^ (direction < 0)
    return rows, {"side": side.astype(np.int32)}


def rises(table: Table) -> tuple[np.ndarray, Table]:
    """The frame after each of a joint's commanded rises against the one before; a fall backwards.

    If the joints are commanded independently, those two differ in that joint's distribution alone.
    """
    later = commands.later(table["group"])
    moves = table["commanded"][later] - table["commanded"]
    contrast, before = np.nonzero((np.abs(moves) >= np.abs(moves).mean(axis=0)).T)
    # No more moves than frames, however many joints there are.
    kept = at_most(len(before), len(moves))
    contrast, before = contrast[kept], before[kept]
    rose = moves[before, contrast] > 0
    return np.concatenate([before, later[before]]), {
        "contrast": np.tile(contrast, 2).astype(np.int32),
        "side": np.concatenate([rose, ~rose]).astype(np.int32),
    }
