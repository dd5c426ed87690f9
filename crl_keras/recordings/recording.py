"""Several cameras' footage of one episode, in step."""

from __future__ import annotations

import dataclasses
import itertools
import pathlib
from collections.abc import Iterator, Sequence

import numpy as np

from crl_keras import framing
from crl_keras.data.schema import Crop
from crl_keras.errors import InputError
from crl_keras.recordings import footage, names
from crl_keras.recordings.footage import Footage

# The camera of a recording that has only one, and does not name it.
SOLE_CAMERA = "camera"
BATCH = 64


@dataclasses.dataclass(frozen=True)
class Recording:
    name: str
    cameras: dict[str, Footage]

    def select(self, wanted: Sequence[str]) -> Recording:
        """The `wanted` cameras, in that order. One camera needs no name."""
        if len(wanted) == len(self.cameras) == 1 and SOLE_CAMERA in {*wanted, *self.cameras}:
            return Recording(self.name, dict(zip(wanted, self.cameras.values(), strict=True)))
        known = {names.key(name): found for name, found in self.cameras.items()}
        for name in wanted:
            if names.key(name) not in known:
                raise InputError(
                    f"{self.name} has no camera {name!r}; it has {names.some(self.cameras, 10)}."
                )
        return Recording(self.name, {name: known[names.key(name)] for name in wanted})

    def timeline(self) -> Timeline:
        """Pairs frames by their number or, if the cameras ran at different rates, by their time."""
        sources = list(self.cameras.values())
        clock, *others = times = [source.times() for source in sources]
        shortest = min(map(len, times))
        if not shortest:
            raise InputError(f"{self.name} has a camera with no frames.")
        if max(map(len, times)) - shortest <= footage.SLACK:
            same = np.arange(shortest)
            return Timeline(sources, np.tile(same, (len(times), 1)), clock[:shortest])
        rows = [np.arange(len(clock))]
        for source, own in zip(sources[1:], others, strict=True):
            gap = max(np.diff(t).max(initial=0) for t in (clock, own))
            if not abs(own[-1] - clock[-1]) <= footage.SLACK * gap:
                raise InputError(
                    f"{source.name} has {len(own)} frames and {sources[0].name} has {len(clock)}. "
                    "The cameras must start and stop together: is one file cut short?"
                )
            rows.append(np.interp(clock, own, np.arange(len(own))).round().astype(int))
        return Timeline(sources, np.array(rows), clock)


@dataclasses.dataclass(frozen=True)
class Timeline:
    """Frame i of a recording is frame `rows[camera, i]` of each camera, taken at `times[i]`."""

    sources: list[Footage]
    rows: np.ndarray
    times: np.ndarray

    def __len__(self) -> int:
        return self.rows.shape[1]

    @property
    def rate(self) -> float:
        """Frames a second on average, or a usual figure if there is no clock."""
        return (len(self) - 1) / self.times[-1] if self.times[-1] > 0 else 30.0

    def camera(self, index: int) -> Timeline:
        return Timeline([self.sources[index]], self.rows[[index]], self.times)

    def frames(self, indices: Sequence[int] | np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        """Each camera's frame, as recorded."""
        pairs = zip(self.sources, self.rows[:, indices].tolist(), strict=True)
        return zip(*(source.frames(rows) for source, rows in pairs), strict=True)

    def views(
        self, indices: Sequence[int] | np.ndarray, crops: Sequence[Crop], size: Sequence[int]
    ) -> Iterator[np.ndarray]:
        """What the networks see, in uint8 batches (N, cameras, *size)."""
        frames = self.frames(indices)
        for start in range(0, len(indices), BATCH):
            shape = (min(BATCH, len(indices) - start), len(crops), *size)
            batch = np.empty(shape, np.uint8)
            for views, pictures in zip(batch, itertools.islice(frames, len(batch)), strict=True):
                cameras = zip(self.sources, pictures, crops, views, strict=True)
                for source, picture, crop, view in cameras:
                    try:
                        framing.apply(picture, crop, view)
                    except InputError as error:
                        raise InputError(f"{source.name}: {error}") from error
            yield batch


def _pictures(folder: pathlib.Path) -> list[pathlib.Path]:
    return [p for p in names.entries(folder) if p.suffix.lower() in footage.PICTURE_SUFFIXES]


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
            name, found = entry.name, footage.Pictures(str(entry), pictures)
        else:
            continue
        if names.key(name) in map(names.key, cameras):
            raise InputError(f"{path} holds the camera {name!r} twice. Remove one of the two.")
        cameras[names.tidy(name)] = found
    if not cameras and loose_pictures and (pictures := _pictures(path)):
        cameras[SOLE_CAMERA] = footage.Pictures(str(path), pictures)
    if not cameras:
        raise InputError(
            f"{path} holds no footage. It needs CAMERA.mp4, or a folder CAMERA of pictures, for "
            "each camera."
        )
    return Recording(str(path), cameras)
