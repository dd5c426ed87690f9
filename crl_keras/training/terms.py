"""The loss terms that a phase can name, grouped by stage.

Each class computes one batch's terms, as methods named as in `settings.TERMS`. What several terms
need is cached, and what no term needs is never computed.
"""

from __future__ import annotations

import functools

import keras
import tensorflow as tf
from keras import ops

from crl_keras import losses, scores
from crl_keras.networks.base import AE1, AE2, Tensor, Tensors


class AE1Terms:
    """Reads the columns of `ae1.prepare` and `ae1.augmentation`, `pair` and `side`."""

    def __init__(self, ae1: AE1, batch: Tensors) -> None:
        self._ae1, self._batch = ae1, batch
        self._features, self._pixel_error = ae1.training_pass(batch)

    def image_reconstruction(self) -> Tensor:
        return self._pixel_error

    def environment(self) -> Tensor:
        logits = self._ae1.environment_logits(self._features)
        return losses.environment(logits, self._batch["pair"], self._batch["side"])

    def side(self) -> Tensor:
        logits = self._ae1.head_logits(self._features)
        return losses.log_ratio(logits, self._batch["pair"], self._batch["side"])


class LDRTerms:
    """Reads `features`, `pair` and `side` of interventional poses, and `head` if there is one."""

    def __init__(self, ldr: keras.Model, batch: Tensors) -> None:
        self._batch = batch
        self._logits = ldr(batch["features"])

    def log_ratio(self) -> Tensor:
        return losses.log_ratio(self._logits, self._batch["pair"], self._batch["side"])

    def head_match(self) -> Tensor:
        return losses.squared_distance(self._logits, self._batch["head"])


class AE2Terms:
    """Reads `features`, and the frozen LDR's `logits` and score `differences` at them."""

    def __init__(self, ldr: keras.Model, ae2: AE2, batch: Tensors) -> None:
        self._ldr, self._ae2, self._batch = ldr, ae2, batch
        self._latent = ae2.encoder(batch["features"])

    def feature_reconstruction(self) -> Tensor:
        return losses.squared_distance(self._decoded[0], self._batch["features"])

    def sparsity(self) -> Tensor:
        context = tf.distribute.get_replica_context()
        return losses.sparsity(self._decoded[1], functools.partial(context.all_reduce, "MEAN"))

    def logit_reconstruction(self) -> Tensor:
        """Keeps the decoder on the data, where the sparsity loss means what the theory says."""
        return losses.squared_distance(self._ldr(self._decoded[0]), self._batch["logits"])

    def encoder_fit(self) -> Tensor:
        """The logits are left unscaled, because a latent equal to them has J_g^T d^i = e_i."""
        return losses.squared_distance(self._active(), self._batch["logits"])

    def decoder_fit(self) -> Tensor:
        logits = self._batch["logits"]
        latent = ops.concatenate([logits, self._latent[:, logits.shape[1] :]], axis=1)
        return losses.squared_distance(self._ae2.decoder(latent), self._batch["features"])

    def _active(self) -> Tensor:
        return self._latent[:, : self._batch["logits"].shape[1]]

    @functools.cached_property
    def _decoded(self) -> tuple[Tensor, Tensor]:
        return scores.pull_back(self._ae2.decoder, self._latent, self._batch["differences"])
