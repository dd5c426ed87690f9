"""Training in bfloat16. Weights, heads, losses and saved networks stay in float32."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

import keras
from keras import layers, ops

from crl_keras.method.networks.base import Tensor

_LOWERED = (
    layers.Dense,
    layers.Conv2D,
    layers.Conv2DTranspose,
    layers.GroupNormalization,
    layers.ReLU,
    layers.Add,
)


def _layers(network: keras.Model) -> Iterator[keras.Layer]:
    for layer in network.layers:
        if isinstance(layer, keras.Model):
            yield from _layers(layer)
        elif isinstance(layer, _LOWERED):
            yield layer


@contextlib.contextmanager
def computing_in(precision: str, network: keras.Model) -> Iterator[None]:
    """Whatever is traced inside the block runs the network's hidden arithmetic in `precision`."""
    lowered = list(_layers(network)) if precision != "float32" else []
    for layer in lowered:
        layer.dtype_policy = f"mixed_{precision}"
    try:
        yield
    finally:
        for layer in lowered:
            layer.dtype_policy = "float32"


def in_float32(network: keras.Model) -> Callable[[Tensor], Tensor]:
    return lambda inputs: ops.cast(network(inputs), "float32")
