"""What every baseline is given."""

from __future__ import annotations

import dataclasses
import zlib
from collections.abc import Callable, Mapping

import keras
import numpy as np

from crl_keras import files
from crl_keras.data import schema, storage
from crl_keras.settings import Knowledge, Phase, Schedule, Settings
from crl_keras.training import inputs, loop
from crl_keras.training.batches import Augmentation, Batches
from crl_keras.training.cluster import Cluster
from crl_keras.training.steps import Terms


@dataclasses.dataclass(frozen=True)
class Task:
    """The dataset and settings of the run to compare with, and a folder for finished networks."""

    settings: Settings
    dataset: schema.Data
    folder: files.Path

    def kept(self, name: str, train: Callable[[], keras.Model]) -> keras.Model:
        """The network of that name, trained now unless the folder holds it."""
        file = self.folder / f"{name}.keras"
        if not file.exists():
            keras.utils.set_random_seed(zlib.crc32(f"{self.settings.seed} {name}".encode()))
            network = train()
            with files.replacing(file) as scratch:
                network.save(scratch)
        with files.local_copy(file) as local:
            return keras.saving.load_model(local, compile=False, safe_mode=True)

    def frames(self) -> inputs.Frames:
        """The training frames, with no more known of them than the paper knows."""
        return inputs.Frames(self.dataset, "train", Knowledge())

    def angles(self, frames: inputs.Frames) -> np.ndarray:
        """The true angles of the training `frames`, in their order."""
        return self.dataset.read("train", ["joints"])["joints"][np.argsort(frames.rank)]

    def fit(
        self,
        name: str,
        network: keras.Model,
        terms: Terms,
        weights: Mapping[str, float],
        schedule: Schedule,
        batches: tuple[storage.Table, int, Augmentation | None],
    ) -> None:
        """Trains on one device. `batches` is the table, the poses a step and their augmentation."""
        table, size, augmentation = batches
        drawn = Batches(table, size, (self.settings.seed,), augmentation)
        lesson = loop.Lesson(
            Phase(name, schedule, weights), network.trainable_variables, terms, drawn
        )
        loop.train(Cluster(), lesson, self.folder / "logs" / name)
