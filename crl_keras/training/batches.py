"""The batches that a phase draws from a table."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from crl_keras.data import commands
from crl_keras.data.schema import Columns
from crl_keras.data.storage import Table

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
        clip: If more than 1, an example is a group, which gives the batch this many frames. An
            episode is cut into equal parts and gives one at random from each, in order.
        focused_from: From this step on, episodes are drawn in proportion to their `subtlety`.
        window: If given, an example is a frame, and its clip comes from this many frames of its
            episode around it.
        ordered: Whether groups are episodes. An anchor gives any of its poses.
    """

    def __init__(
        self,
        table: Table,
        size: int,
        seed: tuple[int, ...],
        augmentation: Augmentation | None = None,
        clip: int = 1,
        focused_from: float = math.inf,
        window: int = 0,
        ordered: bool = True,
    ) -> None:
        self._ordered, self._focused_from = ordered, focused_from
        self.size, self.clip = size, clip
        self._table, self._seed, self._augmentation = table, seed, augmentation
        self._length = len(next(iter(table.values())))
        if clip > 1:
            self._first, last = commands.group_ends(table["group"])
            if window:
                rows, group = np.arange(self._length), table["group"]
                self._first = np.maximum(self._first[group], rows - window // 2)
                last = np.minimum(last[group], rows + window // 2)
            self._frames = last + 1 - self._first
            self._length = len(last)
        self._order = (-1, np.empty(0, int))
        if focused_from < math.inf:
            self._chances = np.cumsum(table["subtlety"][self._first], dtype=float)

    def __call__(self, step: int, shard: int = 0, shards: int = 1) -> Columns:
        """That step's batch, or one of its equal `shards`."""
        count = self.size // self.clip
        random = np.random.default_rng([*self._seed, 1, step])
        if step >= self._focused_from:
            rows = np.searchsorted(self._chances, self._chances[-1] * random.random(count))
        else:
            epochs, places = np.divmod(step * count + np.arange(count), self._length)
            rows = np.concatenate([self._epoch(e)[places[epochs == e]] for e in np.unique(epochs)])
        if self.clip > 1:
            rows = (
                self._first[rows, None] + self._within(self._frames[rows, None], random)
            ).ravel()
        own = slice(self.size * shard // shards, self.size * (shard + 1) // shards)
        batch = {name: column[rows[own]] for name, column in self._table.items()}
        if self._augmentation:
            batch |= {name: c[own] for name, c in self._augmentation(random, self.size).items()}
        return batch

    def _within(self, lengths: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """The places of a clip in each of the groups of (N, 1) `lengths`."""
        if self._ordered:
            edges = lengths * np.arange(self.clip + 1) // self.clip
            low, high = edges[:, :-1], edges[:, 1:]
            return random.integers(low, high + (high == low))
        places = np.arange(max(lengths.max(), self.clip))
        order = (random.random((len(lengths), len(places))) + (places >= lengths)).argsort()
        return order[:, : self.clip] % lengths

    def _epoch(self, epoch: int) -> np.ndarray:
        known, order = self._order
        if known != epoch:
            order = np.random.default_rng([*self._seed, 0, epoch]).permutation(self._length)
            self._order = (epoch, order)
        return order
