"""The three stages of Figure 1: what each is fed, and what it hands to the next."""

from __future__ import annotations

import functools
import time
import zlib
from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from crl_keras import networks, scores
from crl_keras.data import reading
from crl_keras.data.reading import Columns
from crl_keras.networks.base import AE1, Tensors
from crl_keras.pipeline import Batched, Pipeline
from crl_keras.run_folder import RunFolder
from crl_keras.settings import Phase, Settings
from crl_keras.training import inputs, loop, terms

# A table for each of `train` and `validation`.
Tables = dict[str, Columns]


def poses_a_step(phase: Phase, cameras: int, pairs: int) -> int:
    """Appendix D.2 counts AE1's batch in images, and the LDR's for each pair's classifier."""
    size = phase.schedule.batch_size
    return {"ae1": size // cameras, "ldr": size * pairs, "ae2": size}[phase.stage]


class Trainer:
    """Trains the stages that `folder` does not hold yet, and saves each as it finishes."""

    def __init__(
        self,
        settings: Settings,
        dataset: reading.Dataset,
        folder: RunFolder,
        strategy: tf.distribute.Strategy,
    ) -> None:
        self._settings, self._dataset = settings, dataset
        self._folder, self._strategy = folder, strategy
        self._architecture = networks.ARCHITECTURES[settings.networks.architecture]
        self._pairs = len(dataset.metadata.paired)

    def run(self) -> Pipeline:
        if not self._folder.has_stage("ae2"):
            self._ae2(*self._ldr(self._ae1()))
        return self._folder.pipeline()

    def _ae1(self) -> Tables:
        """Returns the features Y, and the head's logits if there is a head."""
        frames = {split: inputs.Frames(self._dataset, split) for split in ("train", "validation")}

        def make() -> AE1:
            head_pairs = self._pairs if self._settings.has_head else 0
            shape = self._dataset.metadata.image_shape
            return self._architecture.ae1(self._settings.networks, shape, head_pairs)

        ae1 = self._network("ae1", make)
        if not self._folder.has_stage("ae1"):
            ae1.adapt(frames["train"].sample)
        tables = {split: split_frames.table(ae1) for split, split_frames in frames.items()}
        self._fit("ae1", ae1, functools.partial(terms.AE1Terms, ae1), tables, ae1.augmentation)

        def encode(batch: Tensors) -> Tensors:
            features = ae1.encode(batch)
            head = {"head": ae1.head_logits(features)} if ae1.head_pairs else {}
            return {"features": features, "pair": batch["pair"], "side": batch["side"], **head}

        return _apply(Batched(encode, ae1.inference_batch), tables, "Encoding")

    def _ldr(self, tables: Tables) -> tuple[keras.Model, Tables]:
        """Returns the LDR, and Y with its logits and score differences."""
        make = functools.partial(
            self._architecture.ldr,
            self._settings.networks,
            tables["train"]["features"],
            self._pairs,
        )
        ldr = self._network("ldr", make)
        paired = {
            split: {name: column[table["pair"] >= 0] for name, column in table.items()}
            for split, table in tables.items()
        }
        self._fit("ldr", ldr, functools.partial(terms.LDRTerms, ldr), paired)

        def differentiate(batch: Tensors) -> Tensors:
            features = batch["features"]
            differences = scores.score_differences(ldr, features)
            return {"features": features, "logits": ldr(features), "differences": differences}

        return ldr, _apply(Batched(differentiate, 1024), tables, "Scoring")

    def _ae2(self, ldr: keras.Model, tables: Tables) -> None:
        sizes = self._settings.networks
        make = functools.partial(
            self._architecture.ae2,
            sizes,
            tables["train"]["features"],
            sizes.latent_size or self._pairs,
        )
        ae2 = self._network("ae2", make)
        self._fit("ae2", ae2, functools.partial(terms.AE2Terms, ldr, ae2), tables)

    def _network(self, stage: str, make: Callable[[], keras.Model]) -> keras.Model:
        """The stage's finished network, or else a new one whose weights the seed decides."""
        with self._strategy.scope():
            if self._folder.has_stage(stage):
                return self._folder.network(stage)
            keras.utils.set_random_seed(zlib.crc32(f"{self._settings.seed} {stage}".encode()))
            return make()

    def _fit(
        self,
        stage: str,
        network: keras.Model,
        stage_terms: Callable[[Tensors], object],
        tables: Tables,
        augmentation: Callable[[np.random.Generator, int], Columns] | None = None,
    ) -> None:
        if self._folder.has_stage(stage):
            return
        started = time.monotonic()
        held_out = {}
        for phase in self._settings.phases:
            if phase.stage != stage:
                continue
            size = poses_a_step(phase, len(self._dataset.metadata.cameras), self._pairs)
            seed = (self._settings.seed, zlib.crc32(phase.name.encode()))
            batches, validation = (
                inputs.Batches(tables[split], size, seed, augmentation)
                for split in ("train", "validation")
            )
            logs = self._folder.fresh_logs(phase.name)
            held_out[phase.name] = loop.train(
                self._strategy, phase, network, stage_terms, batches, validation, logs
            )
        self._folder.save_stage(stage, network, time.monotonic() - started, held_out)


def _apply(function: Batched, tables: Tables, verb: str) -> Tables:
    return {
        split: inputs.collect(
            function.batches(table), np.arange(len(table["pair"])), f"{verb} {split}"
        )
        for split, table in tables.items()
    }
