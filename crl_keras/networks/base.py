"""What the rest of the pipeline expects of AE1 and AE2. The LDR is any model from Y to logits."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from crl_keras.losses import Tensor
from crl_keras.networks.background import Background, Exposure

Tensors = Mapping[str, Tensor]


class AE1(keras.Model):
    """Stage 1: uint8 images (N, cameras, H, W, 1) to features Y (N, *feature_shape), and back.

    Encoding has two steps. `prepare` has nothing to learn, so training applies it once to each
    frame and keeps only its result; `encode` does the rest. A `head` is one of those in `heads`.
    """

    # Poses to encode at once.
    inference_batch = 128

    def __init__(
        self,
        image_shape: Sequence[int],
        feature_shape: Sequence[int],
        head: keras.Layer | None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.image_shape = tuple(image_shape)
        self.feature_shape = tuple(feature_shape)
        self.background = Background(image_shape)
        self.head = head
        if head:
            head.build((None, math.prod(feature_shape)))
        self.built = True

    def call(self, images: Tensor) -> Tensor:
        return self.encode(self.prepare(images))

    def head_logits(self, features: Tensor) -> Tensor:
        """The head's estimate for each contrast, (N, K)."""
        assert self.head is not None
        return self.head(self.flat(features))

    def flat(self, features: Tensor) -> Tensor:
        return ops.reshape(features, (-1, math.prod(self.feature_shape)))

    def adapt(self, images: np.ndarray) -> None:
        """Learns the background from a sample of training images."""
        self.background.adapt(images)

    def prepare(self, images: Tensor) -> dict[str, Tensor]:
        """What `encode` takes, and how far each view's scene has changed (`mismatch`)."""
        light = self.background.exposure(images)
        return self.extract(images, light) | {"mismatch": self.background.mismatch(images, light)}

    def extract(self, images: Tensor, light: Exposure) -> dict[str, Tensor]:
        """The part of the images that `encode` reads."""
        return {"views": images}

    def augmentation(self, random: np.random.Generator, count: int) -> dict[str, np.ndarray]:
        """Draws the random choices of `training_features`, a row for each of `count` poses."""
        return {}

    def encode(self, prepared: Tensors) -> Tensor:
        raise NotImplementedError

    def decode(self, features: Tensor) -> Tensor:
        """Images (N, cameras, H, W, 1), on a scale from 0 to 1."""
        raise NotImplementedError

    def encoder_variables(self) -> list[keras.Variable]:
        """The trainable weights of `encode`."""
        raise NotImplementedError

    def training_features(self, batch: Tensors) -> Tensor:
        """Y, from the columns of `prepare` and `augmentation`."""
        return self.encode(batch)

    def pixel_error(self, features: Tensor, batch: Tensors) -> Tensor:
        """The mean squared error of the images that Y decodes to, or an estimate of it."""
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        head = keras.saving.serialize_keras_object(self.head)
        return {"name": self.name, "image_shape": self.image_shape, "head": head}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> AE1:
        return cls(**keras.saving.deserialize_keras_object(config))


@keras.saving.register_keras_serializable("crl_keras")
class AE2(keras.Model):
    """Stage 3: the pair (h, g) of Eq. 9 and Eq. 10, from Y to the latent (N, d_b) and back.

    The latent's first `active_size` coordinates are the active block.
    """

    def __init__(
        self, encoder: keras.Model, decoder: keras.Model, active_size: int, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.encoder, self.decoder, self.active_size = encoder, decoder, active_size
        self.built = True

    def call(self, features: Tensor) -> Tensor:
        return self.decoder(self.encoder(features))

    def get_config(self) -> dict[str, Any]:
        parts = {"encoder": self.encoder, "decoder": self.decoder, "active_size": self.active_size}
        return {"name": self.name, **keras.saving.serialize_keras_object(parts)}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> AE2:
        return cls(**keras.saving.deserialize_keras_object(config))
