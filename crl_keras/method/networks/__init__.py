"""AE1, the LDR and AE2 of Figure 1, in Keras operations only.

An architecture is a module with the functions `ae1`, `ldr` and `ae2`.
"""

from __future__ import annotations

from collections.abc import Sequence

import keras

from crl_keras.method.networks import compact, heads, paper, plain, pretrained
from crl_keras.method.networks.base import AE1
from crl_keras.settings import NetworkSettings

__all__ = ["ARCHITECTURES", "heads", "new_ae1"]

ARCHITECTURES = {"compact": compact, "pretrained": pretrained, "plain": plain, "paper": paper}


def new_ae1(
    settings: NetworkSettings, image_shape: Sequence[int], head: keras.Layer | None, trunk_dir: str
) -> AE1:
    """An untrained AE1 of the settings' architecture, with whatever pretrained weights it has."""
    ae1 = ARCHITECTURES[settings.architecture].ae1(settings, image_shape, head)
    ae1.load_pretrained(trunk_dir)
    return ae1
