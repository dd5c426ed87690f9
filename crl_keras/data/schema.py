"""The record and the metadata that every dataset shares (docs/datasets.md).

A record is a group of frames that belong together: an anchor with its interventions, an episode, or
a few seconds of a command log. Render workers import this module, so the TFDS side of the schema is
in `features`.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from isal import isal_zlib

from crl_keras.errors import InputError
from crl_keras.settings import designs

if TYPE_CHECKING:
    import numpy as np

FORMAT_VERSION = 2

# Named arrays with a row for each frame.
Columns = dict[str, "np.ndarray"]

MOST_ENVIRONMENTS = 64
OBSERVATIONAL = "observational"
# Frames in a record of a command log.
FRAMES_A_RECORD = 40
# The `side` of a frame whose environment is not half of a pair.
UNPAIRED = -1


@dataclasses.dataclass(frozen=True)
class Crop:
    """The size at which a camera recorded, and the box of its pixels that becomes its view."""

    height: int
    width: int
    channels: int
    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def whole(cls, height: int, width: int, channels: int) -> Crop:
        return cls(height, width, channels, 0, 0, width, height)

    @property
    def is_whole(self) -> bool:
        return self == self.whole(self.height, self.width, self.channels)

    def fits(self, height: int, width: int) -> bool:
        """Whether a frame of this size can be the same picture, at any resolution."""
        return abs(width * self.height - height * self.width) < 0.02 * height * self.width


@dataclasses.dataclass(frozen=True)
class Metadata:
    """What a dataset's numbers refer to.

    Attributes:
        grouping: What a record's frames share: an "anchor", an "episode", a command "log", or
            "none".
        cameras: A name for each view.
        image_size: Height, width and channels of a view, or the length of a vector.
        environments: The names that the `environment` column indexes.
        paired: The environments that have two sides. The i-th intervenes on the i-th joint.
        joints: A name for each column of `joints`.
        block: The joints that are intervened on. Training knows only how many, unless it sees
            their `commands`, which has a column for each.
        optional_columns: Which of "direction", "commands" and "joints" the records hold.
        dependent: The joints that move when another is intervened on. Training never sees this.
        crops: If the dataset was ingested, one for each camera.
        problems: What `ingest` found that keeps the data from identifying the joints.
        notes: What else it found that may cost accuracy.
        training_frames: How many frames it put in `train`.
        checksum: Of the records that it wrote.
        lag: Frames by which it found the arm to follow its commands, if it could tell. The
            column `commands` allows for it.
        distances: Whether those commands say how far to move, and not only which way.
        fingerprints: The `images.fingerprint` of each logged recording that is in `train`.
        hard: Whether each environment that is not in a pair is a hard intervention on one latent.
        architecture: If the dataset is a caller's arrays as they were, the networks that suit it.
    """

    grouping: str
    cameras: tuple[str, ...]
    image_size: tuple[int, ...]
    environments: tuple[str, ...]
    paired: tuple[str, ...]
    joints: tuple[str, ...]
    block: tuple[str, ...]
    optional_columns: tuple[str, ...]
    dependent: tuple[str, ...] = ()
    crops: tuple[Crop, ...] = ()
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    training_frames: int = 0
    checksum: int = 0
    lag: int | None = None
    distances: bool = False
    fingerprints: tuple[int, ...] = ()
    hard: bool = False
    architecture: str = ""

    @property
    def design(self) -> designs.Design:
        stills = designs.PAIRS if self.paired else designs.SINGLE if self.hard else designs.UNPAIRED
        return {d.grouping: d for d in (designs.EPISODES, designs.LOGS)}.get(self.grouping, stills)

    @property
    def vectors(self) -> bool:
        return len(self.image_size) == 1

    @property
    def simulated(self) -> bool:
        return not (self.crops or self.architecture)

    @property
    def facts(self) -> set[str]:
        """The values of `--facts` that the records can supply."""
        known = {
            "none": not self.design.logged,
            "anchors": self.grouping == "anchor" and self.paired and not self.dependent,
            "directions": self.design.logged
            or (self.design.staged and "direction" in self.optional_columns),
        }
        return {name for name, holds in known.items() if holds}

    @property
    def contrasts(self) -> tuple[str, ...]:
        """What has a score difference, and a logit of the LDR: environments, or a log's joints."""
        if self.design.logged:
            return self.block
        return self.paired or tuple(name for name in self.environments if name != OBSERVATIONAL)

    @property
    def block_columns(self) -> list[int]:
        """Where the block's joints are in the column `joints`."""
        return [self.joints.index(name) for name in self.block]

    @property
    def image_shape(self) -> tuple[int, ...]:
        """(cameras, H, W, channels): one frame's views."""
        return (len(self.cameras), *self.image_size)

    @property
    def recorded(self) -> tuple[Crop, ...]:
        """The `crops`, or for the simulator's cameras the whole picture."""
        self.require_cameras()
        return self.crops or (Crop.whole(*self.image_size),) * len(self.cameras)

    def require_cameras(self) -> None:
        if self.vectors:
            raise InputError(
                "This run takes vectors and no cameras. Use it through `crl_keras.load`."
            )

    def to_json(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **dataclasses.asdict(self)}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Metadata:
        if stored["format_version"] not in range(1, FORMAT_VERSION + 1):
            raise ValueError(
                f"it has format version {stored['format_version']}, "
                f"and this release reads up to {FORMAT_VERSION}"
            )
        found: dict[str, Any] = {
            name: tuple(v) if isinstance(v, list) else v for name, v in stored.items()
        }
        del found["format_version"]
        found["crops"] = tuple(Crop(**crop) for crop in found.get("crops", ()))
        return cls(**found)


class Data(Protocol):
    """What training reads: a `reading.Dataset` on disk, or `arrays.Arrays`."""

    metadata: Metadata
    records: dict[str, int]

    def frames(self, split: str, columns: Sequence[str]) -> Iterator[Columns]: ...

    def read(self, split: str, columns: Sequence[str]) -> Columns: ...


def joined(batches: Iterable[Columns]) -> Columns:
    """The rows of one batch after another."""
    import numpy as np

    every = list(batches)
    return {name: np.concatenate([batch[name] for batch in every]) for name in every[0]}


def compress(views: np.ndarray) -> bytes:
    """A record's `views` as they are stored.

    TFDS would compress them in the one writing process. This lets each worker do it, with a library
    that writes zlib's format several times as fast.
    """
    return isal_zlib.compress(views.tobytes(), 1)
