"""Several cameras' footage of one episode, in step."""

from __future__ import annotations

import dataclasses
import itertools
import pathlib
import re
from collections.abc import Iterator, Sequence

import numpy as np

from crl_keras.data.schema import Crop
from crl_keras.data.steadying import Steadier
from crl_keras.errors import InputError
from crl_keras.sources.recordings import clocks, footage, names
from crl_keras.sources.recordings.clocks import Clock
from crl_keras.sources.recordings.footage import Footage

# The camera of a recording that has only one, and does not name it.
SOLE_CAMERA = "camera"
# The views in a batch, and the frames that are held at their full size.
BATCH, _HELD = 64, 4


@dataclasses.dataclass(frozen=True)
class Recording:
    name: str
    cameras: dict[str, Footage]

    def select(self, wanted: Sequence[str]) -> Recording:
        """The `wanted` cameras, in that order. Those with no names are taken as they come."""
        if len({names.key(name) for name in wanted}) < len(wanted):
            raise InputError(f"A camera is named twice in {', '.join(wanted)}.")
        if len(wanted) == len(self.cameras) and set(wanted) != set(self.cameras):
            unnamed = all(re.fullmatch(f"{SOLE_CAMERA}(_[0-9]+)?", name) for name in self.cameras)
            if unnamed or list(wanted) == [SOLE_CAMERA]:
                return Recording(self.name, dict(zip(wanted, self.cameras.values(), strict=True)))
        known = {names.key(name): found for name, found in self.cameras.items()}
        for name in wanted:
            if names.key(name) not in known:
                raise InputError(
                    f"{self.name} has no camera {name!r}; it has {names.some(self.cameras, 10)}."
                )
        return Recording(self.name, {name: known[names.key(name)] for name in wanted})

    def timeline(self) -> Timeline:
        """Pairs each frame of the first camera with the nearest in time of every other."""
        sources = list(self.cameras.values())
        clock, *others = every = [source.clock() for source in sources]
        if not all(every):
            raise InputError(f"{self.name} has a camera with no frames.")
        rows, unpaired = [np.arange(len(clock))], np.zeros(len(clock), bool)
        for source, own in zip(sources[1:], others, strict=True):
            if (paired := clocks.pair(clock, own)) is None:
                long = [f" in {c.span:.2f} s" * c.timed for c in (own, clock)]
                raise InputError(
                    f"{source.name} has {len(own)} frames{long[0]} and {sources[0].name} has "
                    f"{len(clock)}{long[1]}. The cameras must start and stop together, and only "
                    "timed frames may have gaps. Is one file cut short?"
                )
            rows.append(paired[0])
            unpaired |= paired[1]
        if unpaired.all():
            raise InputError(f"The cameras of {self.name} never film the same moment.")
        # The first camera may outlast the others by a frame or two.
        end = len(clock) - int(np.argmin(unpaired[::-1]))
        end = end if len(clock) - end <= clocks.SLACK else len(clock)
        return Timeline(sources, np.array(rows)[:, :end], clock.only(np.s_[:end]), unpaired[:end])


@dataclasses.dataclass(frozen=True)
class Timeline:
    """Frame i of a recording is frame `rows[camera, i]` of each camera, at tick i of `clock`.

    Attributes:
        unpaired: Whether some camera has no frame of that moment.
    """

    sources: list[Footage]
    rows: np.ndarray
    clock: Clock
    unpaired: np.ndarray

    def __len__(self) -> int:
        return self.rows.shape[1]

    @property
    def rate(self) -> float:
        """The usual frames a second, or a usual figure if the frames are not timed."""
        return 1 / self.clock.period if self.clock.timed else 30.0

    def paired(self) -> np.ndarray:
        """The frames that every camera filmed."""
        return np.flatnonzero(~self.unpaired).astype(np.int32)

    def camera(self, index: int) -> Timeline:
        return dataclasses.replace(self, sources=[self.sources[index]], rows=self.rows[[index]])

    def frames(self, indices: Sequence[int] | np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        """Each camera's frame, as recorded."""
        pairs = zip(self.sources, self.rows[:, indices].tolist(), strict=True)
        return zip(*(source.frames(rows) for source, rows in pairs), strict=True)

    def views(
        self,
        indices: Sequence[int] | np.ndarray,
        cameras: Sequence[Crop | Steadier],
        size: Sequence[int],
    ) -> Iterator[np.ndarray]:
        """What the networks see, in uint8 batches (N, cameras, *size)."""
        steadiers = [Steadier(each) if isinstance(each, Crop) else each for each in cameras]
        frames = self.frames(indices)
        for start in range(0, len(indices), BATCH):
            batch = np.empty((min(BATCH, len(indices) - start), len(cameras), *size), np.uint8)
            for views in np.split(batch, range(_HELD, len(batch), _HELD)):
                for index, own in enumerate(
                    zip(*itertools.islice(frames, len(views)), strict=True)
                ):
                    try:
                        steadiers[index].fill(own, views[:, index])
                    except InputError as error:
                        raise InputError(f"{self.sources[index].name}: {error}") from error
            yield batch


def _pictures(folder: pathlib.Path) -> footage.Pictures | None:
    files = [p for p in names.entries(folder) if p.suffix.lower() in footage.PICTURE_SUFFIXES]
    order, clock = clocks.of_names([file.stem for file in files])
    return footage.Pictures(str(folder), [files[n] for n in order], clock) if files else None


def is_video(path: pathlib.Path) -> bool:
    return path.suffix.lower() in footage.VIDEO_SUFFIXES and not path.is_dir()


def at(path: pathlib.Path, loose_pictures: bool = False) -> Recording:
    """A video file, or a folder with a video or a folder of pictures for each camera.

    With `loose_pictures`, a folder of nothing but pictures is one camera's.
    """
    if not path.is_dir():
        return Recording(str(path), {SOLE_CAMERA: footage.Video(path)})
    cameras: dict[str, Footage] = {}
    for entry in names.entries(path):
        found: Footage
        if is_video(entry):
            name, found = entry.stem, footage.Video(entry)
        elif entry.is_dir() and (pictures := _pictures(entry)):
            name, found = entry.name, pictures
        else:
            continue
        if names.key(name) in map(names.key, cameras):
            raise InputError(f"{path} holds the camera {name!r} twice. Remove one of the two.")
        cameras[names.tidy(name)] = found
    if not cameras and loose_pictures and (pictures := _pictures(path)):
        cameras[SOLE_CAMERA] = pictures
    if not cameras:
        raise InputError(
            f"{path} holds no footage. It needs CAMERA.mp4, or a folder CAMERA of pictures, for "
            "each camera."
        )
    return Recording(str(path), cameras)
