"""What the rest of the pipeline expects of AE1 and AE2. The LDR is any model from Y to logits."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from crl_keras.data.images import GREY_WEIGHTS
from crl_keras.method.losses import Tensor
from crl_keras.method.networks.background import Background, Exposure
from crl_keras.method.networks.oddness import Oddness

Tensors = Mapping[str, Tensor]


class AE1(keras.Model):
    """Stage 1: uint8 images (N, cameras, H, W, 1 or 3) to features Y (N, *feature_shape).

    Encoding has two steps. `prepare` has nothing to learn, so training applies it once to each
    frame and keeps only its result; `encode` does the rest. A `head` is one of those in `heads`.
    """

    # Poses to prepare at once, and to encode at once.
    preparing_batch, inference_batch = 64, 128
    # XLA fuses `prepare`'s passes over each image, which repays its compiling from so many frames.
    fewest_compiled: float = 40_000
    # The still scene is watched at this fraction of the views' size, or with 0 not at all.
    scene_shrink = 1

    def __init__(
        self,
        image_shape: Sequence[int],
        feature_shape: Sequence[int],
        head: keras.Layer | None,
        described: tuple[int, int],
        watchful: bool = True,
        **kwargs: Any,
    ) -> None:
        """`described` is the size of the result of `describe`, and how many equal parts it has.

        An AE1 of format 1 is not `watchful`: it has no `oddness`.
        """
        super().__init__(**kwargs)
        self.oddness = Oddness(*described) if watchful else None
        self.image_shape = tuple(image_shape)
        self.feature_shape = tuple(feature_shape)
        if self.scene_shrink:
            sides = (size // self.scene_shrink for size in image_shape[1:3])
            self.background = Background((image_shape[0], *sides, 1))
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

    def load_pretrained(self, folder: str) -> None:
        """Takes any pretrained weights from `folder`, or else from their usual place."""

    def scene(self, images: Tensor) -> Tensor:
        """The uint8 grey views that `background` is given."""
        if images.shape[-1] == 1 and self.scene_shrink == 1:
            return images
        pixels = ops.reshape(ops.cast(images, "float32"), (-1, *images.shape[2:]))
        if self.scene_shrink > 1:
            pixels = ops.average_pool(pixels, self.scene_shrink)
        if images.shape[-1] == 3:
            pixels = ops.conv(pixels, np.array(GREY_WEIGHTS, "f").reshape(1, 1, 3, 1))
        return ops.reshape(
            ops.cast(pixels + 0.5, "uint8"), (-1, images.shape[1], *pixels.shape[1:])
        )

    def still_scenes(self) -> np.ndarray:
        """Each camera's background, uint8 (cameras, h, w, 1). It is empty if none is watched."""
        if not self.scene_shrink:
            return np.zeros(0, np.uint8)
        sides = (size // self.scene_shrink for size in self.image_shape[1:3])
        return self.background.image.numpy().astype(np.uint8).reshape(-1, *sides, 1)

    def adapt(self, images: np.ndarray) -> None:
        """Learns the background from a sample of training images."""
        parts = (self.scene(images[at : at + 16]) for at in range(0, len(images), 16))
        self.background.adapt(np.concatenate([ops.convert_to_numpy(part) for part in parts]))

    def prefer(self, variances: np.ndarray) -> None:
        """May look less where pictures differ only between stretches (`training/liveliness.py`)."""

    def prepare(self, images: Tensor) -> dict[str, Tensor]:
        """What `encode` takes, and how far each view's scene has changed (`mismatch`)."""
        scene = self.scene(images)
        light = self.background.exposure(scene)
        read = images if self.image_shape[-1] == 3 else scene
        return self.extract(read, light) | {"mismatch": self.background.mismatch(scene, light)}

    def extract(self, images: Tensor, light: Exposure) -> dict[str, Tensor]:
        """The part of the images that `encode` reads."""
        return {"views": images}

    def augmentation(self, random: np.random.Generator, count: int) -> dict[str, np.ndarray]:
        """Draws the random choices of `training_features`, a row for each of `count` poses."""
        return {}

    def encode(self, prepared: Tensors) -> Tensor:
        return self.describe(prepared)[0]

    def describe(self, prepared: Tensors) -> tuple[Tensor, Tensor]:
        """Y, and what was made of each view before they were combined, side by side."""
        raise NotImplementedError

    def watch(self, prepared: Tensors) -> dict[str, Tensor]:
        """Y as `features`, and `oddness` (N, 3): that layer's measures, and `miscoloured`."""
        features, description = self.describe(prepared)
        if self.oddness is None:
            return {"features": features}
        measures = self.oddness(description)
        colours = self.miscoloured(prepared) + ops.zeros_like(measures[:, :1])
        return {"features": features, "oddness": ops.concatenate([measures, colours], axis=1)}

    def miscoloured(self, prepared: Tensors) -> Tensor:
        """(N, 1): near 1 if red and blue have changed places, and otherwise near 0."""
        return 0.0

    def decode(self, features: Tensor) -> Tensor:
        """Images (N, *image_shape), on a scale from 0 to 1."""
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
        shape, watchful = self.image_shape, self.oddness is not None
        return {"name": self.name, "image_shape": shape, "head": head, "watchful": watchful}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> AE1:
        return cls(**{"watchful": False} | keras.saving.deserialize_keras_object(config))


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
