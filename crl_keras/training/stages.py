"""The three stages of Figure 1: what each is fed, and what it hands to the next."""

from __future__ import annotations

import functools
import time
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from crl_keras import networks, scores
from crl_keras.data import reading, schema
from crl_keras.errors import InputError
from crl_keras.history import History
from crl_keras.networks import heads
from crl_keras.networks.base import AE1, Tensors
from crl_keras.pipeline import Batched, Pipeline
from crl_keras.run_folder import RunFolder
from crl_keras.settings import Phase, Settings
from crl_keras.training import (
    active_block,
    contrasts,
    distractors,
    headings,
    inputs,
    loop,
    storage,
    terms,
)
from crl_keras.training.batches import Augmentation, Batches
from crl_keras.trust import assessment

# A table for each of `train` and `validation`.
Tables = dict[str, storage.Table]
_SPLITS = ("train", "validation")
# By phase, the last value of each term on `validation`.
Losses = dict[str, dict[str, float]]

# Frames whose features set the units of the LDR and AE2.
_SAMPLE = 200_000


def poses_a_step(phase: Phase, metadata: schema.Metadata) -> int:
    """Appendix D.2 counts AE1's batch in images, and the LDR's for each contrast's classifier."""
    size = phase.schedule.batch_size
    per_stage = {"ae1": size // len(metadata.cameras), "ldr": size * len(metadata.contrasts)}
    return per_stage.get(phase.stage, size) // phase.schedule.clip * phase.schedule.clip


def known_active_size(settings: Settings, metadata: schema.Metadata) -> int | None:
    """The size of the active block, unless it is to be found. Fails if it cannot fit."""
    given, count = settings.networks.active_size, len(metadata.contrasts)
    if given == "auto":
        return None
    size = len(metadata.block) if given == "known" else int(given)
    if size > count:
        raise InputError(f"--active_size must be at most {count}, the number of interventions.")
    _check_latent_size(settings, size)
    return size


def _check_latent_size(settings: Settings, active_size: int) -> None:
    if 0 < settings.networks.latent_size < active_size:
        raise InputError(f"--latent_size must be at least {active_size}, the active block's size.")


class Trainer:
    """Trains the stages that `folder` does not hold yet, and saves each as it finishes.

    `encoded` keeps the last AE1's features, so that runs which share that AE1 read no image again.
    """

    def __init__(
        self,
        settings: Settings,
        dataset: reading.Dataset,
        folder: RunFolder,
        strategy: tf.distribute.Strategy,
        encoded: dict[str, Tables] | None = None,
    ) -> None:
        self._settings, self._dataset, self._metadata = settings, dataset, dataset.metadata
        self._folder, self._strategy = folder, strategy
        self._encoded = {} if encoded is None else encoded
        self._phases = {phase.name: phase for phase in settings.phases}
        self._architecture = networks.ARCHITECTURES[settings.networks.architecture]

    def run(self) -> Pipeline:
        if not self._folder.has_stage("ae2"):
            recipe = self._folder.recipes["ae1"]
            if not (self._folder.has_stage("ae1") and recipe in self._encoded):
                self._encoded.clear()
                self._encoded[recipe] = self._ae1()
            self._ae2(*self._ldr(self._encoded[recipe]))
        return self._folder.pipeline()

    def _ae1(self) -> Tables:
        """Returns the labels, Y, each view's `mismatch`, and the head's estimates if it has one."""
        knowledge = self._settings.knowledge
        frames = {split: inputs.Frames(self._dataset, split, knowledge) for split in _SPLITS}

        def make() -> AE1:
            sizes, metadata = self._settings.networks, self._metadata
            head = heads.head(metadata, sizes) if self._settings.has_head else None
            return self._architecture.ae1(sizes, metadata.image_shape, head)

        def encode(batch: Tensors) -> Tensors:
            features = ae1.encode(batch)
            head = {"head": ae1.head_logits(features)} if ae1.head else {}
            kept = (*frames["train"].labels, "mismatch")
            return {"features": features, **head} | {name: batch[name] for name in kept}

        ae1, new = self._network("ae1", make), not self._folder.has_stage("ae1")
        if new:
            ae1.adapt(frames["train"].sample)
        prepare = inputs.preparer(ae1.prepare)
        tables = {split: found.table(prepare) for split, found in frames.items()}
        encoder, started = Batched(encode, ae1.inference_batch), time.monotonic()
        if new:
            stage_terms = functools.partial(terms.AE1Terms, ae1)
            if "travel" in self._settings.terms:
                self._add_headings(ae1, tables)
            count = self._settings.networks.distractors
            augment = distractors.added(ae1.augmentation, tables["train"], count)
            losses = self._fit("ae1", ae1.trainable_variables, stage_terms, tables, augment)
            if "harden" in self._phases:
                clean = _apply(encoder, tables, "Encoding")
                losses |= self._harden(ae1, prepare, frames, clean, augment)
            self._folder.save_stage("ae1", ae1, time.monotonic() - started, losses)
        return _apply(encoder, tables, "Encoding")

    def _add_headings(self, ae1: AE1, tables: Tables) -> None:
        """Adds the column `heading`: the `direction` where it is known, and else a guess or 0."""
        for table in tables.values():
            table["heading"] = table.get("direction", np.zeros_like(table["group"]))
        train = tables["train"]
        first = inputs.group_ends(train["group"])[0]
        scene = np.reshape(ae1.background.image.numpy(), ae1.image_shape[:3])
        found = headings.guess(
            self._dataset, scene, train["contrast"][first], train["heading"][first]
        )
        train["heading"] = found[train["group"]]

    def _harden(
        self,
        ae1: AE1,
        prepare: Batched,
        frames: dict[str, inputs.Frames],
        clean: Tables,
        augment: Augmentation,
    ) -> Losses:
        """Teaches AE1's encoder to make of a corrupted image what it has made of the clean one."""
        names = sorted(clean["train"].keys() & {"features", "head"})
        units = {name: clean["train"][name][:_SAMPLE].std(axis=0) + 1e-6 for name in names}
        tables = {
            split: found.table(prepare, corrupt=True) | {n: clean[split][n] for n in names}
            for split, found in frames.items()
        }
        stage_terms = functools.partial(terms.HardeningTerms, ae1, units)
        return self._fit("harden", ae1.encoder_variables(), stage_terms, tables, augment)

    def _ldr(self, tables: Tables) -> tuple[keras.Model, Tables]:
        """Returns the LDR, and the tables with its logits and score differences."""
        make = functools.partial(
            self._architecture.ldr,
            self._settings.networks,
            tables["train"]["features"][:_SAMPLE],
            len(self._metadata.contrasts),
        )
        ldr, started = self._network("ldr", make), time.monotonic()
        if not self._folder.has_stage("ldr"):
            design, stage_terms = self._metadata.design, functools.partial(terms.LDRTerms, ldr)
            examples = {split: contrasts.examples(design, table) for split, table in tables.items()}
            losses = self._fit("ldr", ldr.trainable_variables, stage_terms, examples)
            self._folder.save_stage("ldr", ldr, time.monotonic() - started, losses)

        def differentiate(batch: Tensors) -> Tensors:
            features = batch["features"]
            return {"logits": ldr(features), "differences": scores.score_differences(ldr, features)}

        scored = _apply(Batched(differentiate, 1024), tables, "Scoring")
        return ldr, {split: table | scored[split] for split, table in tables.items()}

    def _ae2(self, ldr: keras.Model, tables: Tables) -> None:
        sizes = self._settings.networks
        findings: dict[str, Any] = {}
        logits = tables["train"]["logits"][:_SAMPLE]
        active_size = known_active_size(self._settings, self._metadata)
        if active_size is None:
            findings["unexplained_by_size"] = active_block.unexplained(logits)
            active_size = active_block.size(findings["unexplained_by_size"])
            _check_latent_size(self._settings, active_size)
        latent_size = sizes.latent_size or active_size

        # Under Eq. 9 the logits are left as they are: a latent equal to them has J_g^T d^i = e_i.
        guess = np.asarray
        if self._metadata.design != "paired":
            guess = active_block.first_guess(logits, active_size, latent_size).transform
        tables = {split: t | {"first_guess": guess(t["logits"][:])} for split, t in tables.items()}

        features = tables["train"]["features"][:_SAMPLE]
        ae2 = self._network(
            "ae2", lambda: self._architecture.ae2(sizes, features, latent_size, active_size)
        )
        stage_terms, history = functools.partial(terms.AE2Terms, ldr, ae2), History()
        losses: Losses = {}
        started = time.monotonic()
        for name, phase in self._phases.items():
            if phase.stage == "ae2":
                watch = functools.partial(history.add, ae2.encoder, name)
                losses |= self._fit(name, ae2.trainable_variables, stage_terms, tables, watch=watch)
        seconds = time.monotonic() - started
        findings |= assessment.assess(ae2, tables, self._metadata)
        self._folder.save_stage("ae2", ae2, seconds, losses, findings, history)

    def _network(self, stage: str, make: Callable[[], keras.Model]) -> keras.Model:
        """The stage's finished network, or else a new one whose weights the seed decides."""
        with self._strategy.scope():
            if self._folder.has_stage(stage):
                return self._folder.network(stage)
            keras.utils.set_random_seed(zlib.crc32(f"{self._settings.seed} {stage}".encode()))
            return make()

    def _fit(
        self,
        name: str,
        variables: Sequence[keras.Variable],
        stage_terms: Callable[[Phase, Tensors], object],
        tables: Tables,
        augmentation: Augmentation | None = None,
        watch: Callable[[int, dict[str, float]], None] | None = None,
    ) -> Losses:
        """Runs the phase of that name."""
        phase = self._phases[name]
        size = poses_a_step(phase, self._metadata)
        seed = (self._settings.seed, zlib.crc32(name.encode()))
        schedule = phase.schedule
        focused_from = schedule.steps - round(schedule.focus * schedule.steps)
        batches = Batches(tables["train"], size, seed, augmentation, schedule.clip, focused_from)
        validation = Batches(tables["validation"], size, seed, augmentation, schedule.clip)
        logs = self._folder.fresh_logs(name)
        return {
            name: loop.train(
                self._strategy, phase, variables, stage_terms, batches, validation, logs, watch
            )
        }


def _apply(function: Batched, tables: Tables, verb: str) -> Tables:
    return {
        split: storage.collect(
            function.batches(table), np.arange(len(table["contrast"])), f"{verb} {split}"
        )
        for split, table in tables.items()
    }
