"""The batches that a phase draws from a table."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from crl_keras.data.schema import Columns
from crl_keras.training import inputs
from crl_keras.training.storage import Table

Augmentation = Callable[[np.random.Generator, int], Columns]


class Batches:
    """A phase's batches. Each is a function of the seed and its step, and of nothing else.

    Examples are visited once an epoch. Random choices for augmentation are drawn for the whole
    batch, a row for each frame, so they do not depend on how the batch is later divided.

    Args:
        table: The frames.
        size: Frames in a batch.
        seed: Decides every batch.
        augmentation: Draws further columns.
        clip: If more than 1, an example is an episode. It is cut into this many equal parts, and
            gives the batch one frame at random from each, in order.
    """

    def __init__(
        self,
        table: Table,
        size: int,
        seed: tuple[int, ...],
        augmentation: Augmentation | None = None,
        clip: int = 1,
    ) -> None:
        self.size, self.clip = size, clip
        self._table, self._seed, self._augmentation = table, seed, augmentation
        self._length = len(next(iter(table.values())))
        if clip > 1:
            self._first, last = inputs.episode_ends(table["episode"])
            self._frames = last + 1 - self._first
            self._length = len(last)
        self._order = (-1, np.empty(0, int))

    def __call__(self, step: int) -> Columns:
        count = self.size // self.clip
        epochs, places = np.divmod(step * count + np.arange(count), self._length)
        rows = np.concatenate([self._epoch(e)[places[epochs == e]] for e in np.unique(epochs)])
        random = np.random.default_rng([*self._seed, 1, step])
        if self.clip > 1:
            edges = self._frames[rows, None] * np.arange(self.clip + 1) // self.clip
            low, high = edges[:, :-1], edges[:, 1:]
            rows = (self._first[rows, None] + random.integers(low, high + (high == low))).ravel()
        batch = {name: column[rows] for name, column in self._table.items()}
        if self._augmentation:
            batch |= self._augmentation(random, self.size)
        return batch

    def _epoch(self, epoch: int) -> np.ndarray:
        known, order = self._order
        if known != epoch:
            order = np.random.default_rng([*self._seed, 0, epoch]).permutation(self._length)
            self._order = (epoch, order)
        return order
