"""What training may see of a dataset."""

from __future__ import annotations

import heapq
import zlib
from collections.abc import Callable, Iterator

import numpy as np

from crl_keras.data import reading
from crl_keras.data.schema import Columns
from crl_keras.networks.base import Tensor, Tensors
from crl_keras.pipeline import Batched
from crl_keras.training import storage

# The only columns that methods `paper` and `guided` read from disk.
VISIBLE = ("views", "environment", "side")
VISIBLE_IN_VIDEO = ("views", "environment", "record", "frame_index")

_SAMPLE_SIZE = 255


class Frames:
    """A split's frames.

    Stills are put in an order that depends on their content alone: the order on disk would reveal
    which poses share an anchor, which training may not know. Episodes stay in order.

    Attributes:
        sample: The images of a few frames, as good as a random sample.
        rank: The row that each frame on disk is moved to.
        labels: Each frame's `contrast`, which indexes the LDR's logits and is -1 if the frame is
            observational. Stills also have `side`; video has `episode`, and `time`, which runs
            from 0 to 1 through each episode.
    """

    def __init__(self, dataset: reading.Dataset, split: str) -> None:
        self._dataset, self._split = dataset, split
        metadata = dataset.metadata
        names = (VISIBLE_IN_VIDEO if metadata.design == "video" else VISIBLE)[1:]
        keys: list[tuple[int, ...]] = []

        def keyed() -> Iterator[tuple[tuple[int, ...], np.ndarray]]:
            for batch in dataset.frames(split, ("views", *names)):
                labels = np.stack([batch[name] for name in names], axis=1).tolist()
                for views, row in zip(batch["views"], labels, strict=True):
                    keys.append((zlib.crc32(views), *row))
                    yield keys[-1], views.copy()

        first = heapq.nsmallest(_SAMPLE_SIZE, keyed(), key=lambda frame: frame[0])
        self.sample = np.array([views for _, views in first])
        columns = np.array(keys).T
        order = np.arange(len(keys)) if "record" in names else np.lexsort(columns[::-1])
        self.rank = np.argsort(order)
        found = dict(zip(names, columns[1:, order].astype(np.int32), strict=True))
        contrasts = [
            metadata.contrasts.index(name) if name in metadata.contrasts else -1
            for name in metadata.environments
        ]
        self.labels: Columns = {"contrast": np.array(contrasts, np.int32)[found["environment"]]}
        if "record" in names:
            self.labels |= {"episode": found["record"], "time": _time(found)}
        else:
            self.labels["side"] = found["side"]

    def table(self, prepare: Callable[[Tensor], Tensors]) -> storage.Table:
        """The columns that `prepare` makes of the images, and the labels."""
        prepared = Batched(lambda batch: prepare(batch["views"]), 128)
        batches = map(prepared, self._dataset.frames(self._split, ["views"]))
        return storage.collect(batches, self.rank, f"Reading {self._split}") | self.labels


def episode_ends(episode: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last row of each episode, given each row's episode in order."""
    first = np.flatnonzero(np.diff(episode, prepend=-1))
    return first, np.append(first[1:], len(episode)) - 1


def _time(columns: Columns) -> np.ndarray:
    index, episode = columns["frame_index"], columns["record"]
    start, end = (index[rows][episode] for rows in episode_ends(episode))
    return ((index - start) / np.maximum(end - start, 1)).astype(np.float32)
