"""The frozen trunk: MobileNetV3-Large up to its last layer at a sixteenth of the image's size."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from crl_keras.method.losses import Tensor

STRIDE, CHANNELS = 16, 112
_MEAN, _SPREAD = np.array([[123.675, 116.28, 103.53], [58.395, 57.12, 57.375]], "f")


class _Block(NamedTuple):
    """An inverted residual block. `squeezed` is the width of its gate, if it has one."""

    name: str
    kernel: int
    stride: int
    expanded: int
    outputs: int
    squeezed: int = 0
    swish: bool = False


_BLOCKS = (
    _Block("1.0", 3, 2, 64, 24),
    _Block("1.1", 3, 1, 72, 24),
    _Block("2.0", 5, 2, 72, 40, 24),
    _Block("2.1", 5, 1, 120, 40, 32),
    _Block("2.2", 5, 1, 120, 40, 32),
    _Block("3.0", 3, 2, 240, 80, swish=True),
    _Block("3.1", 3, 1, 200, 80, swish=True),
    _Block("3.2", 3, 1, 184, 80, swish=True),
    _Block("3.3", 3, 1, 184, 80, swish=True),
    _Block("4.0", 3, 1, 480, CHANNELS, 120, swish=True),
    _Block("4.1", 3, 1, 672, CHANNELS, 168, swish=True),
)


class _Convolution(keras.Layer):
    """One of the original's, with the batch normalisation `norm` that follows it folded in."""

    def __init__(
        self, source: str, norm: str, inputs: int, outputs: int, size: int = 1, stride: int = 1
    ) -> None:
        """With 0 `outputs`, each channel is filtered on its own."""
        super().__init__(name=source.replace(".", "_"))
        self.source, self.norm, self.stride, self.depthwise = source, norm, stride, not outputs
        shape = (size, size, inputs, outputs or 1)
        self.kernel = self.add_weight(shape, "zeros", trainable=False, name="kernel")
        self.bias = self.add_weight((outputs or inputs,), "zeros", trainable=False, name="bias")
        self.built = True

    def load(self, stored: Mapping[str, np.ndarray]) -> None:
        kernel = stored[f"{self.source}.weight"]
        if self.norm:
            gain, shift, mean, variance = (
                stored[f"{self.norm}.{part}"]
                for part in ("weight", "bias", "running_mean", "running_var")
            )
            gain = gain / np.sqrt(variance + 1e-5)
            kernel, bias = kernel * gain[:, None, None, None], shift - mean * gain
        else:
            bias = stored[f"{self.source}.bias"]
        self.kernel.assign(kernel.transpose((2, 3, 0, 1) if self.depthwise else (2, 3, 1, 0)))
        self.bias.assign(bias)

    def call(self, x: Tensor) -> Tensor:
        padding = "same"
        if self.stride > 1:
            # "same" would pad unevenly here, and the weights were trained with even padding.
            reach = (self.kernel.shape[0] // 2,) * 2
            x, padding = ops.pad(x, [(0, 0), reach, reach, (0, 0)]), "valid"
        convolve = ops.depthwise_conv if self.depthwise else ops.conv
        return ops.add(convolve(x, self.kernel, self.stride, padding), self.bias)


def _gate(x: Tensor) -> Tensor:
    return ops.relu6(x + 3.0) * (1 / 6)


def _hard_swish(x: Tensor) -> Tensor:
    return x * _gate(x)


class Trunk(keras.Layer):
    """RGB (N, H, W, 3), from 0 to 255, to features (N, H / 16, W / 16, 112). Sizes round up."""

    def __init__(self) -> None:
        super().__init__(name="trunk")
        self.parts = [
            _Convolution("conv_stem", "bn1", 3, 16, 3, 2),
            _Convolution("blocks.0.0.conv_dw", "blocks.0.0.bn1", 16, 0, 3),
            _Convolution("blocks.0.0.conv_pw", "blocks.0.0.bn2", 16, 16),
        ]
        inputs = 16
        for block in _BLOCKS:
            at, wide = f"blocks.{block.name}", block.expanded
            self.parts += [
                _Convolution(f"{at}.conv_pw", f"{at}.bn1", inputs, wide),
                _Convolution(f"{at}.conv_dw", f"{at}.bn2", wide, 0, block.kernel, block.stride),
            ]
            if block.squeezed:
                self.parts += [
                    _Convolution(f"{at}.se.conv_reduce", "", wide, block.squeezed),
                    _Convolution(f"{at}.se.conv_expand", "", block.squeezed, wide),
                ]
            self.parts += [_Convolution(f"{at}.conv_pwl", f"{at}.bn3", wide, block.outputs)]
            inputs = block.outputs
        self.built = True

    def load(self, stored: Mapping[str, np.ndarray]) -> None:
        """From the arrays of `weights.FILE`."""
        for part in self.parts:
            part.load(stored)

    def call(self, images: Tensor) -> Tensor:
        parts = iter(self.parts)

        def convolve(x: Tensor) -> Tensor:
            return next(parts)(x)

        x = _hard_swish(convolve((images - _MEAN) * (1 / _SPREAD)))
        x += convolve(ops.relu(convolve(x)))
        for block in _BLOCKS:
            activation = _hard_swish if block.swish else ops.relu
            y = activation(convolve(activation(convolve(x))))
            if block.squeezed:
                y *= _gate(convolve(ops.relu(convolve(ops.mean(y, axis=(1, 2), keepdims=True)))))
            y = convolve(y)
            x = x + y if block.stride == 1 and x.shape[-1] == block.outputs else y
        return x
