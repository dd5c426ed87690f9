"""Networks that train on a laptop: the sparse AE1, and perceptrons for the LDR and AE2."""

from __future__ import annotations

from collections.abc import Sequence

import keras
import numpy as np
from keras import layers

from crl_keras.method.networks.activation import silu
from crl_keras.method.networks.base import AE1, AE2, Tensor
from crl_keras.method.networks.sparse import SparseAE1
from crl_keras.method.networks.tiles import CELL
from crl_keras.settings import NetworkSettings


def _perceptron(inputs: Tensor, width: int, outputs: int, residuals: bool) -> Tensor:
    """A linear map, plus a smooth correction that starts at zero; or a plain perceptron."""
    x = layers.Dense(width, activation=silu)(layers.Dense(width, activation=silu)(inputs))
    if not residuals:
        return layers.Dense(outputs, name="plain_output")(x)
    correction = layers.Dense(outputs, kernel_initializer="zeros", name="correction_output")(x)
    return layers.Add()([layers.Dense(outputs, name="linear_output")(inputs), correction])


def _units(features: np.ndarray, invert: bool = False) -> layers.Layer:
    """Standardises Y by the statistics of `features`, or undoes that."""
    variance = features.var(axis=0) + 1e-8
    return layers.Normalization(
        mean=features.mean(axis=0).tolist(), variance=variance.tolist(), invert=invert
    )


def _reader(
    features: np.ndarray, width: int, outputs: int, name: str, residuals: bool = True
) -> keras.Model:
    inputs = keras.Input(features.shape[1:])
    read = _perceptron(_units(features)(inputs), width, outputs, residuals)
    return keras.Model(inputs, read, name=name)


def ae1(settings: NetworkSettings, image_shape: Sequence[int], head: keras.Layer | None) -> AE1:
    cells = min(settings.cells, image_shape[1] * image_shape[2] // CELL**2)
    sizes = (cells, settings.cell_width, settings.width, settings.features)
    return SparseAE1((*image_shape[:3], 1), head, *sizes, unplaced=True, name="ae1")


def ldr(settings: NetworkSettings, features: np.ndarray, contrasts: int) -> keras.Model:
    """From Y to one logit a contrast. `features` is a sample of Y."""
    return _reader(features, settings.width, contrasts, "ldr")


def ae2(settings: NetworkSettings, features: np.ndarray, latent_size: int, active_size: int) -> AE2:
    latent, residuals = keras.Input((latent_size,)), settings.residuals == "on"
    decoded = _perceptron(latent, settings.width, features.shape[1], residuals)
    return AE2(
        _reader(features, settings.width, latent_size, "encoder", residuals),
        keras.Model(latent, _units(features, invert=True)(decoded), name="decoder"),
        active_size,
        name="ae2",
    )
