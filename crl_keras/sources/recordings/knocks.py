"""Finds the episodes in which a camera stood elsewhere, and puts their frames back in place."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from crl_keras.data import framing
from crl_keras.data.images import at_most
from crl_keras.data.registration import MOSTLY_THERE, STILL, Scenery, Undoing
from crl_keras.data.schema import Crop
from crl_keras.runtime import console
from crl_keras.sources.recordings import names
from crl_keras.sources.recordings.clocks import Clock
from crl_keras.sources.recordings.footage import Footage
from crl_keras.sources.recordings.layouts.base import Source
from crl_keras.sources.recordings.recording import Recording

# The most pixels on a side of the pictures that are compared.
_SIDE = 160
# The scene is the median of so many pictures at least and at most. It is sought in that many
# stretches of the survey, since the median of two places would be neither.
_FEWEST, _MOST, _STRETCHES = 8, 24, 6
# How many more of the scene's edges than usual an episode must lack to be registered.
_SUSPECT = 0.12
# If fewer of the episodes than this can be registered, the camera does not stand still at all.
_EXPLAINED = 0.8


@dataclasses.dataclass(frozen=True)
class _Moved:
    """Footage with its `move` undone."""

    footage: Footage
    scenery: Scenery
    move: np.ndarray

    @property
    def name(self) -> str:
        return self.footage.name

    def clock(self) -> Clock:
        return self.footage.clock()

    def frames(self, indices: Sequence[int]) -> Iterator[np.ndarray]:
        undoing = None
        for frame in self.footage.frames(indices):
            undoing = undoing or Undoing(self.scenery, self.move, frame)
            yield undoing(frame)


def _median(pictures: Sequence[np.ndarray], most: int = _MOST) -> np.ndarray:
    some = np.sort([pictures[n] for n in at_most(len(pictures), most)], axis=0, kind="stable")
    return some[len(some) // 2]


def _small(frame: np.ndarray, whole: Crop) -> np.ndarray:
    scale = min(_SIDE / max(whole.height, whole.width), 1)
    shape = (*(max(round(scale * side), 1) for side in (whole.height, whole.width)), 3)
    framing.apply(frame, Crop.whole(*frame.shape), picture := np.empty(shape, np.uint8))
    return picture


class _Camera:
    """Where one camera stood in most of the surveyed episodes, given a picture of each."""

    def __init__(self, whole: Crop, looks: Sequence[Sequence[np.ndarray]]) -> None:
        every = [picture for own in looks for picture in own]
        count = min(len(every) // _FEWEST, _STRETCHES)
        stretches = np.array_split(np.arange(len(every)), count)
        sceneries = [Scenery(_median([every[n] for n in rows]), whole) for rows in stretches]
        greys = np.array([sceneries[0].look(picture) for picture in every])[..., None]
        gone = min((each.gone(greys) for each in sceneries), key=np.mean)
        alike = np.flatnonzero(gone <= np.quantile(gone, 0.25) + _SUSPECT)
        self.scenery = Scenery(_median([every[n] for n in alike]), whole)
        self._usual = np.median(self.scenery.gone(greys[alike]))

    def move(self, pictures: Sequence[np.ndarray]) -> np.ndarray | None:
        """That of an episode, or None if it does not show the scene."""
        picture = _median(pictures, 5)
        gone = self.scenery.gone(picture[None])[0]
        found = self.scenery.explain(picture, gone) if gone > self._usual + _SUSPECT else None
        return found[0].move if found else STILL if gone < MOSTLY_THERE else None


class Registered:
    """A source's recordings of some `cameras`, with their moves undone once `find` has run.

    Attributes:
        moves: For each episode in which any camera had moved, the scene and the move of each.
    """

    def __init__(self, source: Source, cameras: Sequence[str]) -> None:
        self._source, self._cameras = source, cameras
        self._wholes: list[Crop] = []
        self._looks: dict[int, list[list[np.ndarray]]] = collections.defaultdict(list)
        self.moves: dict[int, dict[str, tuple[Scenery, np.ndarray]]] = {}

    def recordings(self, indices: Sequence[int]) -> Iterator[Recording]:
        for index, found in zip(indices, self._source.recordings(indices), strict=True):
            own = found.select(self._cameras).cameras
            moved = {n: _Moved(own[n], *how) for n, how in self.moves.get(index, {}).items()}
            yield Recording(found.name, own | moved)

    def surveyed(self, indices: Sequence[int], looks: int) -> Iterator[Sequence[np.ndarray]]:
        """So many moments of each of those episodes, which `find` will go by."""
        for index, recording in zip(indices, self.recordings(indices), strict=True):
            timeline, self._looks[index] = recording.timeline(), []
            for frames in timeline.frames(at_most(len(timeline), looks)):
                self._wholes = self._wholes or [Crop.whole(*frame.shape) for frame in frames]
                self._looks[index].append(list(map(_small, frames, self._wholes)))
                yield frames

    def find(self, indices: Sequence[int]) -> list[str]:
        """Registers those episodes if the survey shows that a camera moved. Returns notes."""
        if len(self._looks) < 2 or sum(map(len, self._looks.values())) < 2 * _FEWEST:
            return []
        knocked = {}
        for place, whole in enumerate(self._wholes):
            looks = {n: [each[place] for each in own] for n, own in self._looks.items()}
            camera = _Camera(whole, list(looks.values()))
            moves = _until_hopeless(((n, camera.move(own)) for n, own in looks.items()), len(looks))
            if any(move is not None and move is not STILL for move in moves.values()):
                knocked[place] = camera, moves
        rest = [index for index in indices if index not in self._looks] if knocked else []
        with console.progress("Registering" * bool(rest), len(rest), "episodes") as bar:
            for index, _ in zip(rest, self.surveyed(rest, 1), strict=True):
                (pictures,) = self._looks.pop(index)
                for place, (camera, moves) in knocked.items():
                    moves[index] = camera.move([pictures[place]])
                bar.update()
        return [self._note(self._cameras[p], c.scenery, moves) for p, (c, moves) in knocked.items()]

    def _note(self, camera: str, scenery: Scenery, moves: dict[int, np.ndarray | None]) -> str:
        moved = {n: m for n, m in sorted(moves.items()) if m is not None and m is not STILL}
        for index, move in moved.items():
            self.moves.setdefault(index, {})[camera] = scenery, move
        most = max(map(scenery.described, moved.values()), key=lambda m: m.right**2 + m.down**2)
        episodes = names.some(self._source.episodes[n] for n in moved)
        return (
            f"Camera {camera} stood elsewhere in {episodes}, and those frames were put back in "
            f"place. At most it had moved by {most}."
        )


def _until_hopeless(
    moves: Iterable[tuple[int, np.ndarray | None]], count: int
) -> dict[int, np.ndarray | None]:
    """All `count` of them, or none as soon as too many have failed."""
    found = {}
    for index, move in moves:
        found[index] = move
        if sum(each is None for each in found.values()) > (1 - _EXPLAINED) * count:
            return {}
    return found
