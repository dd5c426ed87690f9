"""The three trained networks together, and what each stage makes of an image."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from crl_keras.data.schema import Columns, joined
from crl_keras.method import scores
from crl_keras.method.networks.base import AE1, AE2, Tensor, Tensors


class Batched:
    """Applies a function of named tensors to arrays of any length, tracing it once."""

    def __init__(
        self, function: Callable[[Tensors], Tensors], batch_size: int, xla: bool = False
    ) -> None:
        self._function = tf.function(function, autograph=False, jit_compile=xla or None)
        self._batch_size = batch_size
        self._traced: Any = None

    def batches(self, columns: Mapping[str, Any]) -> Iterator[Columns]:
        if self._traced is None:
            self._traced = self._function.get_concrete_function(
                {name: tf.TensorSpec((None, *c.shape[1:]), c.dtype) for name, c in columns.items()}
            )
        for start in range(0, len(next(iter(columns.values()))), self._batch_size):
            rows = slice(start, start + self._batch_size)
            result = self._traced({name: tf.constant(c[rows]) for name, c in columns.items()})
            yield {name: value.numpy() for name, value in result.items()}

    def __call__(self, columns: Mapping[str, np.ndarray]) -> Columns:
        return joined(self.batches(columns))


def through_ae2(ae2: AE2, features: Tensor) -> dict[str, Tensor]:
    """The `latent`, its `active` block, and the `residual`: the RMS error of its reconstruction."""
    latent = ae2.encoder(features)
    error = keras.ops.square(features - ae2.decoder(latent))
    residual = keras.ops.sqrt(keras.ops.mean(error, axis=tuple(range(1, len(error.shape)))))
    return {"latent": latent, "active": latent[:, : ae2.active_size], "residual": residual}


@dataclasses.dataclass(frozen=True)
class Pipeline:
    """Figure 1. Its methods take uint8 images (N, cameras, H, W, 1) as the column `views`."""

    ae1: AE1
    ldr: keras.Model
    ae2: AE2

    def batched(self, method: Callable[[Tensors], Tensors]) -> Batched:
        """One of the methods below, for NumPy arrays."""
        return Batched(method, self.ae1.inference_batch)

    def checked(self, batch: Tensors) -> dict[str, Tensor]:
        """Y and the latent, with the measures of `trust/familiarity.py`."""
        prepared = self.ae1.prepare(batch["views"])
        found = self.ae1.watch(prepared)
        return found | through_ae2(self.ae2, found["features"]) | {"mismatch": prepared["mismatch"]}

    def stages(self, batch: Tensors) -> dict[str, Tensor]:
        """Those, and the head's and the LDR's logits, and the score differences (Eq. 8)."""
        checked = self.checked(batch)
        features, latent = checked["features"], checked["latent"]
        differences = scores.score_differences(self.ldr, features)
        return checked | {
            **({"head": self.ae1.head_logits(features)} if self.ae1.head else {}),
            "logits": self.ldr(features),
            "score_differences": scores.pull_back(self.ae2.decoder, latent, differences)[1],
        }

    def reconstructions(self, batch: Tensors) -> dict[str, Tensor]:
        """The images after a pass through AE1, and through both autoencoders, from 0 to 1."""
        features = self.ae1(batch["views"])
        return {"ae1": self.ae1.decode(features), "ae2": self.ae1.decode(self.ae2(features))}
