"""The smooth activation of every network."""

from __future__ import annotations

import keras

from crl_keras.method.losses import Tensor


@keras.saving.register_keras_serializable("crl_keras")
def silu(x: Tensor) -> Tensor:
    """TensorFlow's own has a custom gradient, for which it keeps every graph: 160 MB a run."""
    return x * keras.ops.sigmoid(x)
