"""What the rest of the pipeline expects of AE1 and AE2. The LDR is any model from Y to logits."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
from keras import layers, ops

Tensor = Any
Tensors = Mapping[str, Tensor]


@keras.saving.register_keras_serializable("crl_keras")
class EnvironmentHead(layers.Layer):
    """Predicts a pose's environment from one scalar for each pair of interventions.

    The scalar is the log-ratio of the pair's two sides, which for a hard intervention depends on
    its joint alone. How likely the pair is as a whole depends on the joint's parents too, so that
    is a network of all the scalars. It must be ample: where a weak one cannot follow the causal
    mechanisms, training bends the scalars away from the joints to make up for it.
    """

    def __init__(self, features: int, pairs: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.pairs = pairs
        self.scalars = layers.Dense(pairs, name="scalars_output")
        self.pair = keras.Sequential(
            [
                keras.Input((pairs,)),
                layers.Dense(128, activation="silu", name="pair_input"),
                layers.Dense(128, activation="silu"),
                layers.Dense(pairs, kernel_initializer="zeros", name="pair_output"),
            ],
            name="pair",
        )
        self.slope = self.add_weight(shape=(pairs,), initializer="zeros", name="slope")
        self.scalars.build((None, features))
        self.built = True

    def call(self, features: Tensor) -> Tensor:
        """(N, features) to log q / q-bar, (N, pairs)."""
        return 2 * self.scalars(features)

    def classify(self, features: Tensor) -> Tensor:
        """Logits (N, 1 + 2 * pairs): observational, then each pair's sides 0 and 1."""
        half = self.scalars(features)
        pair = self.pair(half) + self.slope * half
        sides = ops.reshape(ops.stack([pair + half, pair - half], axis=-1), (-1, 2 * self.pairs))
        return ops.pad(sides, [(0, 0), (1, 0)])


class AE1(keras.Model):
    """Stage 1: uint8 images (N, cameras, H, W, 1) to features Y (N, *feature_shape), and back.

    Encoding has two steps. `prepare` has nothing to learn, so training applies it once to each
    frame and keeps only its result; `encode` does the rest.
    """

    # Poses to encode at once.
    inference_batch = 128

    def __init__(
        self,
        image_shape: Sequence[int],
        feature_shape: Sequence[int],
        head_pairs: int,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.image_shape = tuple(image_shape)
        self.feature_shape = tuple(feature_shape)
        self.head_pairs = head_pairs
        size = math.prod(feature_shape)
        self.head = EnvironmentHead(size, head_pairs, name="head") if head_pairs else None
        self.built = True

    def call(self, images: Tensor) -> Tensor:
        return self.encode(self.prepare(images))

    def head_logits(self, features: Tensor) -> Tensor:
        """The head's log q / q-bar for each pair, (N, pairs)."""
        assert self.head is not None
        return self.head(self._flat(features))

    def environment_logits(self, features: Tensor) -> Tensor:
        """The head's logits over all environments, (N, 1 + 2 * pairs)."""
        assert self.head is not None
        return self.head.classify(self._flat(features))

    def _flat(self, features: Tensor) -> Tensor:
        return ops.reshape(features, (-1, math.prod(self.feature_shape)))

    def adapt(self, images: np.ndarray) -> None:
        """Takes what `prepare` needs from a sample of training images."""

    def prepare(self, images: Tensor) -> dict[str, Tensor]:
        return {"views": images}

    def augmentation(self, random: np.random.Generator, count: int) -> dict[str, np.ndarray]:
        """Draws the random choices of `training_pass`, a row for each of `count` poses."""
        return {}

    def encode(self, prepared: Tensors) -> Tensor:
        raise NotImplementedError

    def decode(self, features: Tensor) -> Tensor:
        """Images (N, cameras, H, W, 1), on a scale from 0 to 1."""
        raise NotImplementedError

    def training_pass(self, batch: Tensors) -> tuple[Tensor, Tensor]:
        """From `prepare`'s and `augmentation`'s columns, Y and the mean squared pixel error."""
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "image_shape": self.image_shape, "head_pairs": self.head_pairs}


@keras.saving.register_keras_serializable("crl_keras")
class AE2(keras.Model):
    """Stage 3: the pair (h, g) of Eq. 9, from features Y to the latent (N, d_b) and back."""

    def __init__(self, encoder: keras.Model, decoder: keras.Model, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.encoder = encoder
        self.decoder = decoder
        self.built = True

    def call(self, features: Tensor) -> Tensor:
        return self.decoder(self.encoder(features))

    def get_config(self) -> dict[str, Any]:
        parts = {"encoder": self.encoder, "decoder": self.decoder}
        return {"name": self.name, **keras.saving.serialize_keras_object(parts)}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> AE2:
        return cls(**keras.saving.deserialize_keras_object(config))
