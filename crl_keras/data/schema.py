"""The record and the metadata that every dataset shares (docs/datasets.md).

A record is a group of frames that belong together: an anchor with its interventions, or an episode.
Render workers import this module, so the TFDS side of the schema is in `features`.
"""

from __future__ import annotations

import dataclasses
import zlib
from typing import Any

import numpy as np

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


def compress(views: np.ndarray) -> bytes:
    """A record's `views` as they are stored.

    TFDS would compress them in the one writing process, at a level that takes half as long as
    rendering them. This lets each worker do it, three times as fast.
    """
    return zlib.compress(views.tobytes(), 3)
