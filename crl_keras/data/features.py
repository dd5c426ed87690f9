"""The schema's record, as TFDS features."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from crl_keras.data import schema

# Builders show their own, with the time left.
tfds.disable_progress_bar()


class _Views(tfds.features.Tensor):
    """A zlib tensor that may arrive compressed. It is stored as the plain kind, for any reader."""

    def encode_example(self, example_data: Any) -> Any:
        if isinstance(example_data, bytes):
            return example_data
        return super().encode_example(example_data)

    def to_proto(self) -> Any:
        plain = tfds.features.Tensor(
            shape=self.shape, dtype=self.np_dtype, encoding="zlib", doc=self.doc
        )
        return plain.to_proto()


def record(metadata: schema.Metadata) -> tfds.features.FeaturesDict:
    """Every column but `name` has a row for each frame."""

    def column(dtype: type, doc: str, *shape: int) -> tfds.features.Tensor:
        return tfds.features.Tensor(shape=(None, *shape), dtype=dtype, doc=doc)

    optional = {
        "direction": column(np.int32, "Sign of the commanded move: 1, -1, or 0 if unknown."),
        "commands": column(
            np.float32,
            "How far each joint was told to move since the frame before; NaN if there is none.",
            len(metadata.block),
        ),
        "joints": column(np.float32, "True angles, radians.", len(metadata.joints)),
    }
    shape, dtype = (None, *metadata.image_shape), np.float32 if metadata.vectors else np.uint8
    return tfds.features.FeaturesDict(
        {
            "name": tfds.features.Text(doc="Identifies the anchor or episode."),
            "views": _Views(shape=shape, dtype=dtype, encoding="zlib", doc="Images."),
            "frame_index": column(np.int32, "Place in the anchor, or in the original video."),
            "environment": column(np.int32, "Index into the metadata's environments."),
            "side": column(np.int32, "0 for q, 1 for q-bar, -1 outside a pair."),
            **{name: optional[name] for name in metadata.optional_columns},
        }
    )
