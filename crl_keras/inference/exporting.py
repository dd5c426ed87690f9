"""An estimator as one graph, from the cameras' frames to angles, that runs without this package."""

from __future__ import annotations

import pathlib
from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from crl_keras import files
from crl_keras.data import framing
from crl_keras.data.images import GREY_WEIGHTS
from crl_keras.data.schema import Crop
from crl_keras.data.steadying import Steadier
from crl_keras.errors import InputError
from crl_keras.inference.estimator import Estimator
from crl_keras.method.networks.base import Tensor
from crl_keras.runtime import console


def _steadied(frames: Tensor, steadier: Steadier) -> Tensor:
    """What the steadier's `Undoing` makes of those frames, in the light that it last saw."""
    if steadier.undoing is None:
        return frames
    _, height, width, channels = frames.shape
    undoing = steadier.undoing.resized((height, width, channels))
    y, x = np.indices((height, width)).reshape(2, -1)
    places, last = undoing.matrix[:2] @ [x, y, x**0], np.array([[width - 1], [height - 1]])
    inside = np.all((places >= 0) & (places <= last), axis=0)
    flat = ops.reshape(ops.cast(frames, "float32"), (-1, height * width, channels))
    total = (undoing.backdrop.reshape(-1, channels) * ~inside[:, None]).astype("f") + 0.5
    for corner in np.ndindex(2, 2):
        near = np.floor(places) + np.array(corner)[:, None]
        weights = np.prod(1 - np.abs(places - near), axis=0) * inside
        across, down = np.clip(near, 0, last).astype(np.int32)
        total = ops.take(flat, down * width + across, 1) * weights[:, None].astype("f") + total
    return ops.cast(ops.reshape(total, (-1, height, width, channels)), "uint8")


def _view(frames: Tensor, crop: Crop, size: tuple[int, ...]) -> Tensor:
    """What `framing.apply` makes of uint8 (N, height, width, 1 or 3) frames: (N, *size)."""
    whole = crop.is_whole and size[:2] == (crop.height, crop.width)
    if whole and frames.shape[-1] == size[-1]:
        return frames
    box = ops.cast(frames[:, crop.top : crop.bottom, crop.left : crop.right], "float32")
    if frames.shape[-1] > size[-1]:
        grey = ops.matmul(ops.reshape(box, (-1, 3)), np.array(GREY_WEIGHTS, "f")[:, None])
        box = ops.reshape(grey, (-1, *box.shape[1:3], 1))
    if not whole:
        rows, columns = framing.boxes(crop, size[:2], crop.height, crop.width)
        planes = ops.transpose(box, (0, 3, 1, 2))
        for boxes in (columns - crop.left, rows - crop.top):
            means = ops.matmul(planes, framing.matrix(boxes, planes.shape[3]).T)
            planes = ops.swapaxes(means, 2, 3)
        box = ops.transpose(planes, (0, 2, 3, 1))
    return ops.cast(
        ops.concatenate([box] * (size[-1] // box.shape[-1]), -1) + framing.HALF, "uint8"
    )


def inputs(estimator: Estimator, channels: int, poses: int | None) -> list[tf.TensorSpec]:
    """`images` for all cameras if they have one size, and otherwise `images_0` and so on."""
    metadata = estimator.run.record.metadata
    crops = metadata.recorded
    if channels == 1 and min(max(c.channels for c in crops), metadata.image_size[-1]) == 3:
        raise InputError("This model was trained in colour, so it cannot take --channels=1.")
    shapes = [
        (crop.height, crop.width, channels or max(c.channels for c in crops)) for crop in crops
    ]
    if len(set(shapes)) == 1:
        return [tf.TensorSpec((poses, len(crops), *shapes[0]), tf.uint8, "images")]
    return [tf.TensorSpec((poses, *s), tf.uint8, f"images_{n}") for n, s in enumerate(shapes)]


def _save(
    estimator: Estimator,
    specs: list[tf.TensorSpec],
    path: pathlib.Path,
    steadiers: Sequence[Steadier],
) -> None:
    metadata, pipeline = estimator.run.record.metadata, estimator.pipeline

    def serve(*images: Tensor) -> dict[str, Tensor]:
        cameras = images if len(images) > 1 else ops.unstack(images[0], axis=1)
        if steadiers:
            cameras = [_steadied(*pair) for pair in zip(cameras, steadiers, strict=True)]
        pairs = zip(cameras, metadata.recorded, strict=True)
        views = ops.stack([_view(*pair, metadata.image_size) for pair in pairs], axis=1)
        found = pipeline.checked({"views": views})
        calibrated, limits = estimator.calibrated, estimator.limits
        angles = calibrated.in_float32()(found, limits, ops) if calibrated else {}
        return {"latent": found["latent"], "unfamiliar": limits.exceeded(found, ops), **angles}

    module = tf.Module()
    networks: list[keras.Model] = [pipeline.ae1, pipeline.ae2]
    module.weights = [variable.value for network in networks for variable in network.variables]
    module.joints, module.cameras = (
        tf.Variable(names, trainable=False) for names in (estimator.joints, estimator.cameras)
    )
    module.serve = tf.function(serve, input_signature=specs, autograph=False)
    try:
        tf.saved_model.save(module, str(path), signatures=module.serve)
    except tf.errors.OpError as error:
        cause = error.message.splitlines()[0].rpartition("; ")[2].partition(" [Op")[0]
        raise OSError(f"Cannot write the model to {path.parent}: {cause}.") from error


def saved_model(
    estimator: Estimator, channels: int, path: pathlib.Path, steadiers: Sequence[Steadier] = ()
) -> list[tf.TensorSpec]:
    """For any number of poses, with the moves that any `steadiers` undo. Returns its inputs."""
    specs = inputs(estimator, channels, None)
    _save(estimator, specs, path, steadiers)
    return specs


def litert(
    estimator: Estimator, channels: int, path: pathlib.Path, steadiers: Sequence[Steadier] = ()
) -> list[tf.TensorSpec]:
    """For one pose, in LiteRT's own operations. Returns its inputs."""
    specs = inputs(estimator, channels, 1)
    with files.scratch() as folder, console.silenced():
        _save(estimator, specs, folder, steadiers)
        path.write_bytes(tf.lite.TFLiteConverter.from_saved_model(str(folder)).convert())
    return specs
