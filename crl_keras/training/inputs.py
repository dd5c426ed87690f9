"""What training may see of a dataset."""

from __future__ import annotations

import array
import heapq
import itertools
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from crl_keras.data import commands, schema, storage
from crl_keras.data.schema import Columns
from crl_keras.method.networks.base import AE1
from crl_keras.method.pipeline import Batched
from crl_keras.runtime import console, threads
from crl_keras.settings import Knowledge
from crl_keras.training import corruption
from crl_keras.training.liveliness import Liveliness

# The only columns that methods `paper` and `guided` read from disk.
VISIBLE = ("views", "environment", "side")
VISIBLE_IN_VIDEO = ("views", "environment", "record", "frame_index")
# What each value of `--facts` adds to them.
_FACTS = {"none": (), "anchors": ("record",), "directions": ("direction",)}

_SAMPLE_SIZE, _BATCH = 255, 128


class Frames:
    """A split's frames.

    Unless training may see anchors, stills are put in an order that depends on their content alone:
    the order on disk would reveal which poses share one.

    Attributes:
        sample: The images of a few frames, as good as a random sample.
        rank: The row that each frame on disk is moved to.
        labels: Each frame's `contrast`, which indexes the LDR's logits and is -1 if the frame is
            observational. Stills also have `side`, and video has `time`, which runs from 0 to 1
            through each episode, and `subtlety`, which is large if its environment's episodes
            change few pixels. If they may be seen, `group` counts the episodes, the anchors or a
            log's stretches, and `direction` is the move's sign.
        commands: The dataset's column of that name, if it has one that may be seen.
        variances: For the pictures of a command log, those of `Liveliness`.
    """

    def __init__(self, dataset: schema.Data, split: str, knowledge: Knowledge) -> None:
        self._dataset, self._split = dataset, split
        metadata, video = dataset.metadata, dataset.metadata.design.staged
        names: tuple[str, ...] = (VISIBLE_IN_VIDEO if metadata.design.moving else VISIBLE)[1:]
        present = {"record", *metadata.optional_columns}
        names += tuple(name for name in _FACTS[knowledge.facts] if name in present)
        keys = array.array("q")
        changes, lively, stretches = array.array("d"), Liveliness(), None
        self.commands = None
        if knowledge.facts == "directions" and "commands" in present:
            self.commands = dataset.read(split, ["commands"])["commands"]
            if metadata.design.logged and not metadata.vectors:
                stretches = iter(commands.stretches(self.commands))

        def keyed() -> Iterator[tuple[tuple[int, ...], np.ndarray]]:
            previous = 0
            for batch in dataset.frames(split, ["views", *{"record", *names}]):
                bar.update(batch["record"][-1] + 1 - bar.n)
                labels = np.stack([batch[name] for name in names], axis=1).tolist()
                for views, row in zip(batch["views"], labels, strict=True):
                    key = (zlib.crc32(views), *row)
                    keys.extend(key)
                    if stretches:
                        lively.add(views, next(stretches))
                    if video:
                        coarse = (views[:, ::2, ::2, 0] if views.ndim == 4 else views).astype(float)
                        changes.append(np.abs(coarse - previous).mean())
                        previous = coarse
                    yield key, views.copy()

        with console.progress(title("Listing", split), dataset.records[split], "records") as bar:
            first = heapq.nsmallest(_SAMPLE_SIZE, keyed(), key=lambda frame: frame[0])
        self.sample = np.array([views for _, views in first])
        columns = np.reshape(keys, (-1, 1 + len(names))).T
        order = np.arange(columns.shape[1]) if "record" in names else np.lexsort(columns[::-1])
        self.rank = np.argsort(order)
        found = dict(zip(names, columns[1:, order].astype(np.int32), strict=True))
        if knowledge.environments == "shuffled":
            found |= _shuffled(found)
        contrasts = [
            metadata.contrasts.index(name) if name in metadata.contrasts else -1
            for name in metadata.environments
        ]
        self.labels: Columns = {"contrast": np.array(contrasts, np.int32)[found["environment"]]}
        self.labels |= {name: found[name] for name in ("side", "direction") if name in found}
        if "record" in found:
            self.labels["group"] = found["record"]
        self.variances = lively.variances() if stretches else None
        if self.commands is not None:
            self.labels["group"] = commands.stretches(self.commands)
            if knowledge.environments == "shuffled":
                told = ~np.isnan(self.commands).any(axis=1)
                self.commands[told] = np.roll(self.commands[told][::-1], told.sum() // 3, axis=0)
        if video:
            self.labels["time"] = _time(found)
            self.labels["subtlety"] = _subtlety(np.array(changes), found)

    def table(
        self,
        prepared: Batched,
        corrupted: float = 0.0,
        kept: tuple[Path, str] | None = None,
        rows: np.ndarray | None = None,
    ) -> storage.Table:
        """The columns that a `preparer` makes of the images, with the labels.

        Args:
            prepared: The `preparer`.
            corrupted: The share of the images that get faults first.
            kept: A folder from which a later command can take the result, and AE1's recipe.
            rows: Those to take, in rising order. By default, all.
        """
        rows = np.arange(len(self.rank)) if rows is None else rows
        wanted = np.isin(self.rank, rows)

        def prepare(views: Sequence[np.ndarray]) -> Columns:
            return prepared({"views": corruption.corrupt(np.array(views), corrupted)})

        def collected(folder: Path | None = None) -> storage.Table:
            stream = (v for b in self._dataset.frames(self._split, ["views"]) for v in b["views"])
            batches = itertools.batched(itertools.compress(stream, wanted), _BATCH, strict=False)
            places = np.searchsorted(rows, self.rank[wanted])
            name = title("Corrupting" if corrupted else "Reading", self._split)
            with corruption.unthreaded():
                return storage.collect(threads.mapped(prepare, batches), places, name, folder)

        labels = storage.select(self.labels, rows)
        if not kept:
            return collected() | labels
        folder = kept[0] / f"{self._split}_{len(rows)}_{corrupted}"
        return storage.kept(folder, kept[1], collected) | labels


def title(verb: str, split: str) -> str:
    """That of a progress bar. The held-out frames are too few to need one."""
    return f"{verb} {split}" * (split == "train")


def preparer(ae1: AE1, frames: int = 0) -> Batched:
    """AE1's `prepare`, for about that many `frames`."""
    xla = frames >= ae1.fewest_compiled
    return Batched(lambda batch: ae1.prepare(batch["views"]), ae1.preparing_batch, xla)


def _time(columns: Columns) -> np.ndarray:
    index, episode = columns["frame_index"], columns["record"]
    start, end = (index[rows][episode] for rows in commands.group_ends(episode))
    return ((index - start) / np.maximum(end - start, 1)).astype(np.float32)


def _subtlety(changes: np.ndarray, columns: Columns) -> np.ndarray:
    """For each frame, the inverse of its environment's mean change from one frame to the next."""
    environment, inside = columns["environment"], np.diff(columns["record"], prepend=-1) == 0
    means = np.bincount(environment, changes * inside) / np.maximum(
        np.bincount(environment, inside), 1
    )
    # An environment in which nothing happens is not to take every batch.
    return (1 / np.maximum(means, 0.1 * means.max() + 1e-6))[environment].astype(np.float32)


def _shuffled(columns: Columns) -> Columns:
    """The environments dealt out again, among the stills or among whole episodes."""
    random = np.random.default_rng(0)
    if "side" in columns:
        rows = random.permutation(len(columns["side"]))
    else:
        rows = random.permutation(commands.group_ends(columns["record"])[0])[columns["record"]]
    return {name: columns[name][rows] for name in ("environment", "side") if name in columns}
