"""Whether recordings can identify the joints, judged before training (docs/own-robot.md).

It finds what is plain to see in the pictures. A run's verdicts judge the rest.
"""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterator

import numpy as np

from crl_keras.data import commands, schema
from crl_keras.data.images import CHANGE, gain
from crl_keras.sources.recordings import names
from crl_keras.sources.recordings.records import Record

_FEWEST_EPISODES, _FEWEST_STILLS, _FEWEST_LOGGED = 20, 100, 300
# Records whose glimpses are kept, of all classes together and at least of each.
_KEPT, _KEPT_OF_A_CLASS = 768, 32
# A step between neighbours of this share of a view's mean level is an edge.
_EDGE = 0.12
# A view has a large move from this share of changed pixels.
_LARGE_MOVE = 0.02

# A finding, and whether it keeps the joints from being identified.
Finding = tuple[str, bool]


class Evidence:
    """Takes every record, and keeps a bounded amount of them all."""

    def __init__(self, metadata: schema.Metadata, joints: int) -> None:
        self._metadata, self._joints = metadata, joints
        self._video = metadata.design.staged
        self._records: collections.Counter[tuple[int, int]] = collections.Counter()
        self._frames: collections.Counter[tuple[int, int]] = collections.Counter()
        self._kept: dict[tuple[int, int], list[Record]] = collections.defaultdict(list)
        self._stride: dict[tuple[int, int], int] = collections.defaultdict(lambda: 1)
        self._commands: list[np.ndarray] = []
        self._changes: list[tuple[str, np.ndarray]] = []

    def add(self, record: Record) -> None:
        kind = (record.episode.environment, record.episode.side)
        if self._records[kind] % self._stride[kind] == 0:
            self._kept[kind].append(dataclasses.replace(record, columns={}))
            if len(self._kept[kind]) > max(
                _KEPT // len(self._metadata.environments), _KEPT_OF_A_CLASS
            ):
                del self._kept[kind][1::2]
                self._stride[kind] *= 2
        self._records[kind] += 1
        self._frames[kind] += len(record)
        told = record.columns.get("commands")
        if told is not None:
            self._commands.append(told.copy())
        # An arm that was told to rest may well look frozen.
        if self._video or (len(record) > 1 and (told is None or told[1:].any())):
            self._changes.append((record.episode.name, record.change))

    def findings(self) -> list[Finding]:
        kept = [record for records in self._kept.values() for record in records]
        glimpses = np.array([record.glimpse for record in kept])
        frozen = list(self._frozen())
        found = [*(self._logged() if self._commands else self._amounts()), *frozen]
        episodes = [record.episode.name for record in kept]
        for index, camera in enumerate(self._metadata.cameras):
            moved = _moving_camera(camera, glimpses[:, :, index], episodes)
            # Commands can be checked on held-out footage, which shows if such a move did harm.
            found += [(text, fatal and not self._commands) for text, fatal in moved]
        if self._commands or any(fatal for _, fatal in frozen):
            return found
        classes = np.repeat(np.arange(len(self._kept)), list(map(len, self._kept.values())))
        if self._video:
            return found + list(_moves(glimpses, classes))
        if _alike(_cells(glimpses[:, 0], 16), classes):
            found.append(
                ("The environments do not differ: nothing in a picture tells which.", True)
            )
        return found

    def _logged(self) -> Iterator[Finding]:
        told, joints = np.concatenate(self._commands), self._metadata.block
        if len(told) < _FEWEST_LOGGED:
            yield (
                f"There is too little footage: {len(told)} frames were kept, and at least "
                f"{_FEWEST_LOGGED} are needed. Film the arm moving for several minutes.",
                True,
            )
            return
        twins = commands.twins(commands.moves(commands.running_sum(told), commands.stretches(told)))
        for group in twins:
            yield (
                f"The commands of {' and '.join(joints[index] for index in group)} are nearly the "
                "same, so those joints cannot be told apart. Move them independently.",
                sum(map(len, twins)) == len(joints),
            )

    def _amounts(self) -> Iterator[Finding]:
        metadata, count = self._metadata, len(self._metadata.contrasts)
        if count < max(self._joints, 2 if self._video else 1):
            yield (
                f"There are too few environments: {count}, where "
                f"{self._joints or 'each of two or more'} joints need one each.",
                True,
            )
        if self._video:
            amounts, least, what = self._records, _FEWEST_EPISODES, "episodes"
            if self._frames.total() < 3 * self._records.total():
                yield "The episodes are too short: each needs three frames or more.", True
        else:
            amounts, least, what = self._frames, _FEWEST_STILLS, "pictures"
        few = [
            f"{name}{f' side {side}' * (side >= 0)} has {amounts[index, side]}"
            for index, name in enumerate(metadata.environments)
            for side in ((0, 1) if name in metadata.paired else (schema.UNPAIRED,))
            if amounts[index, side] < least and (name in metadata.paired or not metadata.paired)
        ]
        if few:
            yield f"There are too few {what}: {names.some(few)}. Each needs at least {least}.", True

    def _frozen(self) -> Iterator[Finding]:
        if not self._changes:
            return
        change = np.array([change for _, change in self._changes])
        still = change == 0
        dead = still.mean(axis=0) > 0.8
        for camera in np.array(self._metadata.cameras)[dead]:
            yield (
                f"The video of camera {camera} is frozen, or does not show the arm. Film again, or "
                "name the other cameras with --cameras.",
                True,
            )
        # A small move can be hidden from one camera, and a large one hardly.
        odd = still.all(axis=1) | (still.any(axis=1) & (change.max(axis=1) > _LARGE_MOVE))
        if odd.any() and not dead.any():
            episodes = dict.fromkeys(
                name for (name, _), o in zip(self._changes, odd, strict=True) if o
            )
            yield (
                f"A video is frozen, or shows no move, in {names.some(episodes)}.",
                bool(odd.mean() > 0.4),
            )


def _edges(views: np.ndarray) -> np.ndarray:
    """Steps up and down to the pixel below and to the right: bool (..., 4, H - 1, W - 1)."""
    levels = views.astype(np.int16)
    least = _EDGE * views.mean(axis=(-2, -1), keepdims=True, dtype=np.float32) + 4
    steps = [
        levels[..., 1:, :-1] - levels[..., :-1, :-1],
        levels[..., :-1, 1:] - levels[..., :-1, :-1],
    ]
    return np.stack(
        [sign * step > least.astype(np.int16) for step in steps for sign in (1, -1)], -3
    )


def _moving_camera(camera: str, views: np.ndarray, episodes: list[str]) -> list[Finding]:
    """A still camera sees the scene's edges in one place in all `views` (episodes, 3, H, W).

    Webcams tear a frame now and then. So one odd view of three counts for nothing, and an episode
    is named only if all three are odd.
    """
    edges = _edges(views)
    marked = edges.max(axis=2)
    # One object on a plain ground gives nothing to tell a camera's move by.
    if max(np.median(marked.max(axis=axis).mean(axis=-1)) for axis in (-1, -2)) < 0.6:
        return []
    fixed = edges.mean(axis=(0, 1)) > 0.6
    odd = np.ones(views.shape[:2], bool)
    if fixed.sum() > 0.05 * edges.sum() / odd.size:
        odd = edges[:, :, fixed].mean(axis=-1) < 0.5
    if np.mean(odd.sum(axis=1) > 1) > 0.2:
        remedy = "Fix it in place, or name the other cameras with --cameras."
        return [(f"Camera {camera} moves, during episodes or between them. {remedy}", True)]
    where = names.some(dict.fromkeys(np.array(episodes)[odd.all(axis=1)]))
    return [(f"Camera {camera} may have been moved or covered in {where}.", False)] * bool(where)


def _cells(views: np.ndarray, side: int) -> np.ndarray:
    """The means of a grid of at most `side` x `side` cells: (N, cameras * cells)."""
    for axis in (-1, -2):
        starts = np.unique(np.arange(side) * views.shape[axis] // side)
        views = np.add.reduceat(views, starts, axis, dtype=np.float32)
    return views.reshape(len(views), -1)


def _alike(features: np.ndarray, classes: np.ndarray) -> bool:
    """Whether a forest that is shown the `features` guesses the classes no better than chance."""
    counts = np.bincount(classes)
    if len(counts) < 2 or len(classes) < 2 * _FEWEST_EPISODES:
        return False
    from sklearn import ensemble

    forest = ensemble.ExtraTreesClassifier(
        60, min_samples_leaf=2, bootstrap=True, oob_score=True, random_state=0
    )
    chance = counts.max() / len(classes)
    error = np.sqrt(chance * (1 - chance) / len(classes))
    return bool(forest.fit(features, classes).oob_score_ < chance + 2.5 * error)


def _moves(glimpses: np.ndarray, classes: np.ndarray) -> Iterator[Finding]:
    first, middle, last = np.swapaxes(glimpses, 0, 1).astype(np.int16)
    usual = np.median(first[:: len(first) // 64 + 1], axis=0).astype(np.float32)
    arm = np.abs(first - np.minimum(gain(first, usual).astype("f") * usual, 255)) > CHANGE
    halfway, moved = (np.abs(frame - first) > CHANGE for frame in (middle, last))

    def area(pixels: np.ndarray) -> np.ndarray:
        return np.count_nonzero(pixels.reshape(len(pixels), -1), axis=1)

    if np.mean(area(moved) < 0.3 * area(halfway)) > 0.5:
        yield "Most episodes end where they began. Each must be one move, in one direction.", True
        return
    if np.median(area(arm)) < 0.05 * np.quantile(area(moved), 0.9):
        yield (
            "The episodes all start from one pose, so no joint is seen to move while the others "
            "stand elsewhere. Start each from a pose of its own.",
            True,
        )
        return
    # The links before a joint stay where they are when it alone moves.
    share = area(arm & moved) / np.maximum(area(arm), 1)
    whole = min(np.median(share[classes == kind]) for kind in np.unique(classes)) > 0.5
    features = np.c_[share, area(moved), area(halfway), area(arm & moved), _cells(moved, 4)]
    alike = _alike(np.c_[features, _cells(arm & ~moved, 4)], classes)
    if alike:
        yield "The environments do not differ: nothing in an episode's move tells which.", True
    # The first few joints each move the whole arm, even alone.
    if whole and (alike or classes.max() > 2):
        yield (
            "The whole arm moves in every environment, as when all joints move at once. Move one "
            "joint in each episode, or log the commands and use --commands.",
            alike,
        )
