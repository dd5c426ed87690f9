"""What training may see of a dataset, and the batches that are drawn from it."""

from __future__ import annotations

import heapq
import zlib
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from crl_keras import console
from crl_keras.data import reading
from crl_keras.data.reading import Columns
from crl_keras.networks.base import AE1
from crl_keras.pipeline import Batched

# The only columns that methods `paper` and `guided` read from disk.
VISIBLE = ("views", "environment", "side")

_SAMPLE_SIZE = 255


class Frames:
    """A split's frames, in an order that depends on their content alone.

    The order on disk would reveal which poses share an anchor, which training may not know.

    Attributes:
        sample: The images of the first few frames, as good as a random sample.
    """

    def __init__(self, dataset: reading.Dataset, split: str) -> None:
        self._dataset, self._split = dataset, split
        keys: list[tuple[int, int, int]] = []

        def keyed() -> Iterator[tuple[tuple[int, int, int], np.ndarray]]:
            for batch in dataset.frames(split, VISIBLE):
                for views, environment, side in zip(*(batch[n] for n in VISIBLE), strict=True):
                    keys.append((zlib.crc32(views), int(environment), int(side)))
                    yield keys[-1], views.copy()

        first = heapq.nsmallest(_SAMPLE_SIZE, keyed(), key=lambda frame: frame[0])
        self.sample = np.array([views for _, views in first])
        columns = np.array(keys).T
        order = np.lexsort(columns[::-1])
        self._rank = np.argsort(order)
        metadata = dataset.metadata
        pairs = [
            metadata.paired.index(name) if name in metadata.paired else -1
            for name in metadata.environments
        ]
        self._labels = {
            "pair": np.array(pairs, np.int32)[columns[1, order]],
            "side": columns[2, order].astype(np.int32),
        }

    def table(self, ae1: AE1) -> Columns:
        """The columns of `ae1.prepare`, with `pair` (-1 if observational) and `side`."""
        prepare = Batched(lambda batch: ae1.prepare(batch["views"]), 128)
        batches = map(prepare, self._dataset.frames(self._split, ["views"]))
        return collect(batches, self._rank, f"Reading {self._split}") | self._labels


def collect(batches: Iterable[Columns], rows: np.ndarray, description: str) -> Columns:
    """Joins batches, putting the i-th example at `rows[i]`, without holding anything twice."""
    table: Columns = {}
    done = 0
    with console.progress(description, len(rows), "poses") as bar:
        for batch in batches:
            for name, column in batch.items():
                if name not in table:
                    table[name] = np.empty((len(rows), *column.shape[1:]), column.dtype)
                table[name][rows[done : done + len(column)]] = column
            done += len(column)
            bar.update(len(column))
    return table


class Batches:
    """A phase's batches. Each is a function of the seed and its step, and of nothing else.

    Rows are visited once an epoch. Random choices for augmentation are drawn for the whole batch, a
    row for each example, so they do not depend on how the batch is later divided.
    """

    def __init__(
        self,
        table: Columns,
        size: int,
        seed: tuple[int, ...],
        augmentation: Callable[[np.random.Generator, int], Columns] | None = None,
    ) -> None:
        self.size = size
        self._table, self._seed, self._augmentation = table, seed, augmentation
        self._length = len(next(iter(table.values())))
        self._order = (-1, np.empty(0, int))

    def __call__(self, step: int) -> Columns:
        epochs, places = np.divmod(step * self.size + np.arange(self.size), self._length)
        rows = np.concatenate([self._epoch(e)[places[epochs == e]] for e in np.unique(epochs)])
        batch = {name: column[rows] for name, column in self._table.items()}
        if self._augmentation:
            batch |= self._augmentation(np.random.default_rng([*self._seed, 1, step]), self.size)
        return batch

    def _epoch(self, epoch: int) -> np.ndarray:
        known, order = self._order
        if known != epoch:
            order = np.random.default_rng([*self._seed, 0, epoch]).permutation(self._length)
            self._order = (epoch, order)
        return order
