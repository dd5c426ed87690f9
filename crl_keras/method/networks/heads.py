"""Heads on AE1's features, one for each design of experiment.

Each takes (N, features) to one estimate for each contrast, (N, K). Training a head makes AE1 keep
what the interventions change, however few pixels that covers.
"""

from __future__ import annotations

from typing import Any

import keras
from keras import layers, ops

from crl_keras.data.schema import Metadata
from crl_keras.method.networks.activation import silu
from crl_keras.method.networks.base import Tensor
from crl_keras.settings import NetworkSettings

_CODE_SIZE = 8
_SINKHORN_STEPS, _SINKHORN_GAIN = 10, 4.0


class Head(layers.Layer):
    def __init__(self, contrasts: int, name: str = "head", **kwargs: Any) -> None:
        super().__init__(name=name, **kwargs)
        self.contrasts = contrasts

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "contrasts": self.contrasts}


@keras.saving.register_keras_serializable("crl_keras")
class PairHead(Head):
    """Predicts a pose's environment from one scalar for each pair of interventions.

    The scalar is the log-ratio of the pair's two sides, which for a hard intervention depends on
    its joint alone. How likely the pair is as a whole depends on the joint's parents too, so that
    is a network of all the scalars. It must be ample: where a weak one cannot follow the causal
    mechanisms, training bends the scalars away from the joints to make up for it.
    """

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.scalars = layers.Dense(self.contrasts, name="scalars_output")
        self.pair = keras.Sequential(
            [
                keras.Input((self.contrasts,)),
                layers.Dense(128, activation=silu, name="pair_input"),
                layers.Dense(128, activation=silu),
                layers.Dense(self.contrasts, kernel_initializer="zeros", name="pair_output"),
            ],
            name="pair",
        )
        self.slope = self.add_weight(shape=(self.contrasts,), initializer="zeros", name="slope")
        self.scalars.build(input_shape)

    def call(self, features: Tensor) -> Tensor:
        """log q / q-bar."""
        return 2 * self.scalars(features)

    def classify(self, features: Tensor) -> Tensor:
        """Each pair's two sides against the observational data: logits (N, K, 2)."""
        half = self.scalars(features)
        pair = self.pair(half) + self.slope * half
        return ops.stack([pair + half, pair - half], axis=-1)


@keras.saving.register_keras_serializable("crl_keras")
class UnpairedHead(Head):
    """Predicts a pose's environment. It assumes nothing about the size of the block."""

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.logits = layers.Dense(self.contrasts, name="logits_output")
        self.logits.build(input_shape)

    def call(self, features: Tensor) -> Tensor:
        """log q^(k) / p."""
        return self.logits(features)

    def classify(self, features: Tensor) -> Tensor:
        """The same, as logits (N, K, 1)."""
        return self.logits(features)[..., None]


@keras.saving.register_keras_serializable("crl_keras")
class MotionHead(Head):
    """Gives each environment a code that moves in its episodes, and is still in most others.

    Nothing says which way an episode goes, so a scalar could fold back on itself and still move
    in each. A code has spare dimensions in which to unfold; its scalar is its main axis.

    Args:
        moving: How many joints an episode drives, 1 or 2. Which ones is never given.
    """

    def __init__(self, contrasts: int, moving: int, **kwargs: Any) -> None:
        super().__init__(contrasts, **kwargs)
        self.moving = moving

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "moving": self.moving}

    def build(self, input_shape: tuple[int, ...]) -> None:
        count, small = self.contrasts, keras.initializers.RandomNormal(stddev=0.03)
        self.code = layers.Dense(count * _CODE_SIZE, kernel_initializer=small, name="code_output")
        self.code.build(input_shape)
        # Vectors, because the optimiser decays and orthogonalises matrices.
        self.directions = self.add_weight(
            shape=(count * _CODE_SIZE,), initializer="random_normal", name="directions"
        )
        self.affinity = self.add_weight(shape=(count**2,), initializer="zeros", name="affinity")

    def call(self, features: Tensor) -> Tensor:
        return ops.sum(self.codes(features) * self.axes(), axis=-1)

    def codes(self, features: Tensor) -> Tensor:
        """(N, K, size)."""
        return ops.reshape(self.code(features), (-1, self.contrasts, _CODE_SIZE))

    def axes(self) -> Tensor:
        """Unit vectors, (K, size)."""
        return ops.normalize(ops.reshape(self.directions, (self.contrasts, _CODE_SIZE)))

    def incidence(self) -> Tensor:
        """(environments, codes): how far each code is to move in each environment, from 0 to 1.

        With two moving joints, each code takes a second environment too. That is a learned soft
        permutation, which keeps two codes from settling on one joint.
        """
        own = ops.eye(self.contrasts)
        if self.moving == 1:
            return own
        affinity = ops.reshape(self.affinity, own.shape)
        second = ops.exp(ops.clip(_SINKHORN_GAIN * affinity, -15, 15)) * (1 - own)
        for _ in range(_SINKHORN_STEPS):
            second /= ops.sum(second, axis=0, keepdims=True)
            second /= ops.sum(second, axis=1, keepdims=True)
            # Two codes that took each other's environment would both follow the joint they share.
            second /= ops.maximum(second + ops.transpose(second), 1.0)
        return own + second


@keras.saving.register_keras_serializable("crl_keras")
class MechanismHead(Head):
    """Predicts the environment as the true log-ratio of a linear Gaussian model would.

    A hard intervention on z_j takes away the square of z_j less a line in its parents, and puts in
    that of z_j less a mean. So each scalar is a latent itself, whatever the interventions' shapes.

    Args:
        sides: The interventions on each latent, 1 or 2.
    """

    def __init__(self, contrasts: int, sides: int, **kwargs: Any) -> None:
        super().__init__(contrasts, **kwargs)
        self.sides = sides

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "sides": self.sides}

    def build(self, input_shape: tuple[int, ...]) -> None:
        count, small = self.contrasts, keras.initializers.RandomNormal(stddev=0.01)
        self.scalars = layers.Dense(count, kernel_initializer=small, name="scalars_output")
        self.scalars.build(input_shape)
        # Vectors, because the optimiser decays and orthogonalises matrices.
        self.edges = self.add_weight((count**2,), "zeros", name="edges")
        self.levels = self.add_weight((count * self.sides,), "zeros", name="levels")
        self.precisions = self.add_weight((count * self.sides,), "zeros", name="precisions")
        start = keras.initializers.Constant([1.0, -1.0][: self.sides] * count)
        self.slopes = self.add_weight((count * self.sides,), start, name="slopes")

    def call(self, features: Tensor) -> Tensor:
        return self.scalars(features)

    def parents(self) -> Tensor:
        """(parents, children), in units of each child's own noise."""
        return ops.reshape(self.edges, (self.contrasts,) * 2) * (1 - ops.eye(self.contrasts))

    def classify(self, features: Tensor) -> Tensor:
        """Logits (N, K, sides) against the observational data."""
        latent = self.scalars(features)
        level, slope, precision = (
            ops.reshape(each, (self.contrasts, self.sides))
            for each in (self.levels, self.slopes, self.precisions)
        )
        noise, own = (latent - ops.matmul(latent, self.parents()))[..., None], latent[..., None]
        return level + slope * own + (ops.square(noise) - ops.exp(precision) * ops.square(own)) / 2


def head(metadata: Metadata, settings: NetworkSettings) -> Head:
    design = metadata.design
    kind = globals()[(settings.architecture == "plain" and design.plain_head) or design.head]
    sizes: dict[type, list[int]] = {
        MotionHead: [settings.moving_joints],
        MechanismHead: [design.sides],
    }
    return kind(len(metadata.contrasts), *sizes.get(kind, ()))
