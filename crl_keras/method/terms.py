"""The loss terms that a phase can name, grouped by stage.

Each class computes one batch's terms, as methods named as in `settings.TERMS`. What several terms
need is cached, and what no term needs is never computed. `average` is for the terms that are
functions of a mean over the batch, which `Term.pools` must say.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import keras
from keras import ops

from crl_keras.method import losses, motion, scores
from crl_keras.method.losses import Average
from crl_keras.method.networks.base import AE1, AE2, Tensor, Tensors
from crl_keras.method.precision import in_float32
from crl_keras.method.speeds import Speeds
from crl_keras.settings import Phase


class View(NamedTuple):
    """What a user's own term sees of one batch of AE1's.

    Attributes:
        features: Y, (N, size).
        latent: The head's estimate of each latent, (N, K).
        labels: Each (N,). `contrast` is the latent that was intervened on, or -1. Stills have
            `side`, video the `group` of each episode, and a log the (N, K) sums `commanded`.
    """

    features: Tensor
    latent: Tensor
    labels: Tensors


class AE1Terms:
    """Reads the columns of `ae1.prepare`, `ae1.augmentation` and `inputs.Frames`."""

    def __init__(
        self, ae1: AE1, phase: Phase, batch: Tensors, average: Average, speeds: Speeds | None = None
    ) -> None:
        self._ae1, self._batch, self._clip = ae1, batch, phase.schedule.clip
        self._average, self._speeds = average, speeds
        self._head: Any = ae1.head
        self._features = ae1.training_features(batch)

    def image_reconstruction(self) -> Tensor:
        return self._ae1.pixel_error(self._features, self._batch)

    def environment(self) -> Tensor:
        logits = self._head.classify(self._ae1.flat(self._features))
        return losses.environment(logits, self._batch["contrast"], self._batch["side"])

    def acyclicity(self) -> Tensor:
        return losses.acyclicity(self._head.parents())

    def view(self) -> View:
        estimates = self._ae1.head_logits(self._features)
        labels = {
            n: self._batch[n]
            for n in ("contrast", "side", "group", "commanded")
            if n in self._batch
        }
        return View(self._features, estimates, labels)

    def side(self) -> Tensor:
        logits = self._ae1.head_logits(self._features)
        return losses.log_ratio(logits, self._batch["contrast"], self._batch["side"])

    def invariance(self) -> Tensor:
        logits = self._ae1.head_logits(self._features)
        return losses.invariance(
            ops.reshape(logits, (-1, self._clip, logits.shape[1])),
            ops.reshape(self._batch["contrast"], (-1, self._clip)),
            self._average,
        )

    def commanded_move(self) -> Tensor:
        found, told, surprise = self._ae1.head_logits(self._features), self._batch["commanded"], 0.0
        if self._speeds and "hold" in self._batch:
            told, surprise = told + self._speeds.correction(self._batch), self._speeds.surprise()
        found, told = (ops.reshape(c, (-1, self._clip, c.shape[1])) for c in (found, told))
        return losses.commanded_move(found, told, surprise)

    def displacement(self) -> Tensor:
        return self._motion.displacement()

    def straightness(self) -> Tensor:
        return self._motion.straightness()

    def stillness(self) -> Tensor:
        return self._motion.stillness()

    def axis(self) -> Tensor:
        return self._motion.axis(self._head.axes())

    @functools.cached_property
    def _motion(self) -> motion.Motion:
        codes = self._head.codes(self._ae1.flat(self._features))
        return motion.Motion(
            ops.reshape(codes, (-1, self._clip, *codes.shape[1:])),
            ops.reshape(self._batch["time"], (-1, self._clip)),
            ops.take(self._head.incidence(), self._batch["contrast"][:: self._clip], axis=0),
        )


class HardeningTerms:
    """Reads the prepared columns of corrupted images, and the clean ones' `features` and `head`.

    Args:
        units: The standard deviation of each entry of those two.
    """

    def __init__(
        self, ae1: AE1, units: Tensors, phase: Phase, batch: Tensors, average: Average
    ) -> None:
        self._ae1, self._units, self._batch = ae1, units, batch
        self._features = ae1.training_features(batch)

    def clean_features(self) -> Tensor:
        return self._change("features", self._features)

    def clean_head(self) -> Tensor:
        return self._change("head", self._ae1.head_logits(self._features))

    def _change(self, name: str, found: Tensor) -> Tensor:
        return ops.mean(ops.square((found - self._batch[name]) / self._units[name]))


class LDRTerms:
    """Reads `features`, `contrast` and `side`, and `head` if there is one."""

    def __init__(self, ldr: keras.Model, phase: Phase, batch: Tensors, average: Average) -> None:
        self._batch = batch
        self._logits = in_float32(ldr)(batch["features"])

    def log_ratio(self) -> Tensor:
        return losses.log_ratio(self._logits, self._batch["contrast"], self._batch["side"])

    def head_match(self) -> Tensor:
        return losses.squared_distance(self._logits, self._batch["head"])


class AE2Terms:
    """Reads `features`, the frozen LDR's `logits` and score `differences`, and `first_guess`.

    Args:
        scaling: That of `scores.scaling`, if Y is to be reconstructed in other units than its own.
    """

    def __init__(
        self,
        ldr: keras.Model,
        ae2: AE2,
        phase: Phase,
        batch: Tensors,
        average: Average,
        scaling: Tensor = None,
    ) -> None:
        self._ldr, self._ae2, self._batch, self._scaling = ldr, ae2, batch, scaling
        self._average, self._decoder = average, in_float32(ae2.decoder)
        self._latent = in_float32(ae2.encoder)(batch["features"])

    def feature_reconstruction(self) -> Tensor:
        both = [self._decoded[0], self._batch["features"]]
        if self._scaling is not None:
            both = [ops.reshape(each, (-1, len(self._scaling))) @ self._scaling for each in both]
        return losses.squared_distance(*both)

    def sparsity(self) -> Tensor:
        return losses.sparsity(self._decoded[1], self._average)

    def block_sparsity(self) -> Tensor:
        return losses.block_sparsity(self._decoded[1], self._ae2.active_size, self._average)

    def scale(self) -> Tensor:
        return losses.scale(self._latent, self._average)

    def logit_reconstruction(self) -> Tensor:
        """Keeps the decoder on the data, where the sparsity loss means what the theory says."""
        return losses.squared_distance(self._ldr(self._decoded[0]), self._batch["logits"])

    def encoder_fit(self) -> Tensor:
        active = self._latent[:, : self._ae2.active_size]
        return losses.squared_distance(active, self._batch["first_guess"])

    def decoder_fit(self) -> Tensor:
        nuisance = self._latent[:, self._ae2.active_size :]
        latent = ops.concatenate([self._batch["first_guess"], nuisance], axis=1)
        return losses.squared_distance(self._decoder(latent), self._batch["features"])

    @functools.cached_property
    def _decoded(self) -> tuple[Tensor, Tensor]:
        return scores.pull_back(self._decoder, self._latent, self._batch["differences"])
