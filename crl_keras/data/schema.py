"""The record and the metadata that every dataset shares (docs/datasets.md).

A record is a group of frames that belong together: an anchor with its interventions, or an episode.
This module stays free of TensorFlow until `features` is called, so render workers can import it.
"""

from __future__ import annotations

import dataclasses
from typing import Any

FORMAT_VERSION = 1

OBSERVATIONAL = "observational"
# The `side` of a frame whose environment is not half of a pair.
UNPAIRED = -1


@dataclasses.dataclass(frozen=True)
class Metadata:
    """What a dataset's numbers refer to.

    Attributes:
        grouping: What a record is: "anchor" or "episode".
        cameras: A name for each view.
        image_size: Height, width and channels of a view.
        environments: The names that the `environment` column indexes.
        paired: The environments that have two sides. The i-th intervenes on the i-th joint.
        joints: A name for each column of `joints`.
        optional_columns: Which of "direction" and "joints" the records hold.
    """

    grouping: str
    cameras: tuple[str, ...]
    image_size: tuple[int, ...]
    environments: tuple[str, ...]
    paired: tuple[str, ...]
    joints: tuple[str, ...]
    optional_columns: tuple[str, ...]

    @property
    def image_shape(self) -> tuple[int, ...]:
        """(cameras, H, W, channels): one frame's views."""
        return (len(self.cameras), *self.image_size)

    def to_json(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **dataclasses.asdict(self)}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Metadata:
        if stored["format_version"] != FORMAT_VERSION:
            raise ValueError(
                f"it has format version {stored['format_version']}, "
                f"and this release reads {FORMAT_VERSION}"
            )
        names = [field.name for field in dataclasses.fields(cls) if field.name != "grouping"]
        return cls(stored["grouping"], **{name: tuple(stored[name]) for name in names})


def features(metadata: Metadata) -> Any:
    """The TFDS features of one record. Every column but `name` has a row for each frame."""
    import numpy as np
    import tensorflow_datasets as tfds

    def column(dtype: type, doc: str, *shape: int, encoding: str = "none") -> Any:
        return tfds.features.Tensor(shape=(None, *shape), dtype=dtype, doc=doc, encoding=encoding)

    optional = {
        "direction": column(np.int32, "Sign of the commanded move: 1, -1, or 0 if unknown."),
        "joints": column(np.float32, "True angles, radians.", len(metadata.joints)),
    }
    return tfds.features.FeaturesDict(
        {
            "name": tfds.features.Text(doc="Identifies the anchor or episode."),
            "views": column(np.uint8, "Images.", *metadata.image_shape, encoding="zlib"),
            "frame_index": column(np.int32, "Place in the anchor, or in the original video."),
            "environment": column(np.int32, "Index into the metadata's environments."),
            "side": column(np.int32, "0 for q, 1 for q-bar, -1 outside a pair."),
            **{name: optional[name] for name in metadata.optional_columns},
        }
    )
