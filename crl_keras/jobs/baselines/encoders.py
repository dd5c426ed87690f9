"""Baselines on our own encoder, with AE1's own schedule, and PCA."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import layers, ops
from sklearn import decomposition

from crl_keras.data import storage
from crl_keras.jobs.baselines.task import Task
from crl_keras.method import losses, networks, terms
from crl_keras.method.networks import heads
from crl_keras.method.networks.base import AE1, Tensor
from crl_keras.training import inputs

_PCA_POSES = 4000
SUPERVISED = {"angles": 1.0, "image_reconstruction": 30.0}


@keras.saving.register_keras_serializable("crl_keras")
class Encoder(keras.Model):
    """From images to an AE1's head, or to its features if it has none."""

    def __init__(self, ae1: AE1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.ae1, self.built = ae1, True

    def call(self, views: Tensor) -> Tensor:
        features = self.ae1(views)
        return self.ae1.head_logits(features) if self.ae1.head else features

    def get_config(self) -> dict[str, Any]:
        return {"ae1": keras.saving.serialize_keras_object(self.ae1)}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Encoder:
        return cls(**keras.saving.deserialize_keras_object(config))


@keras.saving.register_keras_serializable("crl_keras")
class ContrastiveHead(heads.UnpairedHead):
    """The classifier of Buchholz et al. (2023), which is exact for a linear Gaussian model.

    Against the observational data, an intervention on z_i has the logit
    a + b z_i + c z_i^2 + <w, z>^2.
    """

    sides = 2

    def build(self, input_shape: tuple[int, ...]) -> None:
        super().build(input_shape)
        count = self.contrasts
        self.polynomial = self.add_weight(
            shape=(3, count, 2), initializer="random_normal", name="polynomial_output"
        )
        self.mechanism = self.add_weight(
            shape=(count, count), initializer="random_normal", name="mechanism_output"
        )

    def classify(self, features: Tensor) -> Tensor:
        latent = self(features)
        (a, b, c), own = ops.unstack(self.polynomial), latent[..., None]
        return a + b * own + c * own**2 + ops.square(latent @ self.mechanism)[..., None]


class _Terms(terms.AE1Terms):
    def angles(self) -> Tensor:
        estimated = self._ae1.head_logits(self._features)
        return losses.squared_distance(estimated, self._batch["angles"])

    def contrastive(self) -> Tensor:
        logits = self._head.classify(self._features)
        contrast, side = self._batch["contrast"], self._batch["side"]
        sides = ops.one_hot(ops.maximum(side, 0), 2)[:, None]
        own = ops.one_hot(contrast, logits.shape[1])[..., None] * sides
        observed = ops.cast(contrast < 0, "float32")[:, None, None]
        each = own * ops.softplus(-logits) + observed * ops.softplus(logits)
        each = each[..., : self._head.sides]
        return ops.mean(ops.sum(each, axis=(1, 2)))


def _train(
    task: Task, name: str, head: type[heads.Head] | None, weights: Mapping[str, float]
) -> keras.Model:
    metadata, sizes = task.dataset.metadata, task.settings.networks
    count, frames = len(metadata.joints), task.frames()
    if head is None:
        sizes = dataclasses.replace(sizes, features=count)
    # The paper's networks are too slow to train again for each baseline.
    ae1 = networks.new_ae1(
        dataclasses.replace(sizes, architecture=sizes.architecture.replace("paper", "compact")),
        metadata.image_shape,
        head(count) if head else None,
        task.settings.placement.trunk_dir,
    )
    if isinstance(ae1.head, ContrastiveHead):
        ae1.head.sides = metadata.design.sides
    ae1.adapt(frames.sample)
    table = frames.table(inputs.preparer(ae1), sizes.corrupted)
    if "angles" in weights:
        table["angles"] = task.angles(frames)
    return fitted(task, name, ae1, table, weights)


def fitted(
    task: Task, name: str, ae1: AE1, table: storage.Table, weights: Mapping[str, float]
) -> keras.Model:
    """Trains a new `ae1` on a `table` of prepared frames."""
    schedule = dataclasses.replace(task.settings.phases[0].schedule, clip=1)
    batches = (table, schedule.batch_size // ae1.image_shape[0], ae1.augmentation)
    task.fit(name, ae1, functools.partial(_Terms, ae1), weights, schedule, batches)
    return Encoder(ae1)


def supervised(task: Task) -> keras.Model:
    """The ceiling: every true angle in place of the environment, and otherwise as `guided`."""
    return _train(task, "supervised", heads.UnpairedHead, SUPERVISED)


def autoencoder(task: Task) -> keras.Model:
    """Reconstruction alone, through a bottleneck of one coordinate a joint."""
    return _train(task, "autoencoder", None, {"image_reconstruction": 1.0})


def contrastive(task: Task) -> keras.Model:
    """Each intervention against the observational data, with no reconstruction."""
    return _train(task, "contrastive", ContrastiveHead, {"contrastive": 1.0})


def pca(task: Task) -> keras.Model:
    """The pixels' first principal components, one for each joint."""
    batches, metadata = [], task.dataset.metadata
    for frames in task.dataset.frames("train", ["views"]):
        batches.append(frames["views"].reshape(len(frames["views"]), -1))
        if sum(map(len, batches)) >= _PCA_POSES:
            break
    found = decomposition.PCA(len(metadata.joints), random_state=task.settings.seed)
    found.fit(np.concatenate(batches, dtype=np.float32))
    project = layers.Dense(len(metadata.joints), use_bias=False)
    steps = [layers.Flatten(), layers.Rescaling(1 / 255), project]
    model = keras.Sequential(
        [keras.Input(metadata.image_shape, dtype=batches[0].dtype.name), *steps]
    )
    project.set_weights([found.components_.T])
    return model
