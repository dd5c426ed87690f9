"""Compares the gradients of every phase on some devices with those on one CPU, in float32."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from crl_keras import files
from crl_keras.data import reading
from crl_keras.runs.history import Progress
from crl_keras.runs.run_folder import RunFolder
from crl_keras.settings import Settings
from crl_keras.training import stages
from crl_keras.training.cluster import Cluster


class _Recorder:
    """Stands in for a phase's checkpoints. The optimiser's momentum is its mean gradient."""

    seconds = np.inf
    gradient = np.zeros(0)

    def restore(self, variables: Sequence[keras.Variable]) -> Progress:
        # New networks are partly zero, which would leave Eq. 9 nothing to differentiate twice.
        random = np.random.default_rng(0)
        for variable in (variable for variable in variables if variable.trainable):
            variable.assign(variable.numpy() + random.normal(0, 0.03, variable.shape).astype("f"))
        return Progress()

    def save(self, progress: Progress, variables: Sequence[keras.Variable]) -> None:
        momenta = [variable for variable in variables if variable.name.endswith("momentum")]
        self.gradient = np.concatenate([variable.numpy().ravel() for variable in momenta])


def gradients(
    settings: Settings, dataset: reading.Dataset, cluster: Cluster
) -> dict[str, np.ndarray]:
    """Each phase's, over two steps that leave the weights as they are. Only on the chief."""
    still = {"steps": 2, "learning_rate": 1e-12}
    like: Any = dataclasses.replace
    phases = tuple(like(p, schedule=like(p.schedule, **still)) for p in settings.phases)
    settings, recorders = like(settings, phases=phases), {p.name: _Recorder() for p in phases}

    class Trainer(stages.Trainer):
        def checkpoints(self, phase: str) -> Any:
            return recorders[phase]

    with (
        files.scratch() as scratch,
        RunFolder.training(scratch, settings, "", dataset.metadata, "") as folder,
    ):
        Trainer(settings, dataset, folder, cluster, lambda *_: {}).run()
    return {name: recorder.gradient for name, recorder in recorders.items()}


def reference(settings: Settings, dataset: reading.Dataset) -> dict[str, np.ndarray]:
    """The `gradients` of whole batches, on one CPU, in float32 and without XLA."""
    like = dataclasses.replace
    phases = tuple(like(p, schedule=like(p.schedule, micro_batch=0)) for p in settings.phases)
    plain = like(settings, phases=phases, networks=like(settings.networks, precision="float32"))
    with tf.device("CPU:0"):
        return gradients(plain, dataset, Cluster())


def errors(found: dict[str, np.ndarray], expected: dict[str, np.ndarray]) -> dict[str, float]:
    """For each phase, the length of the difference as a share of the expected length."""
    norm = np.linalg.norm
    return {name: float(norm(found[name] - e) / norm(e)) for name, e in expected.items()}
