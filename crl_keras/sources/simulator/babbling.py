"""The records of the regime in which all joints move at once (docs/datasets.md)."""

from __future__ import annotations

import dataclasses
import functools
import math
from typing import Any

import numpy as np

from crl_keras.data import schema
from crl_keras.settings import MOST_FRAMES, DataSettings
from crl_keras.sources.simulator import regime, tables
from crl_keras.sources.simulator.cameras import Camera
from crl_keras.sources.walks import Gait

_GAIT = Gait(holds=(4, 15), fastest=0.225)


@dataclasses.dataclass(frozen=True)
class Split:
    """A `regime.Split` of one walk of `frames` frames, or else of a frame from each of so many."""

    name: str
    frames: int
    continuous: bool
    ranges: tuple[tuple[str, float, float], ...]
    gait: Gait
    cameras: tuple[Camera, ...]
    renderer: str
    seed: int

    @property
    def records(self) -> int:
        return math.ceil(self.frames / schema.FRAMES_A_RECORD) if self.continuous else self.frames

    def record(self, index: int) -> dict[str, Any]:
        if self.continuous:
            poses = _walk(self, 0, self.frames)
            rows = np.arange(self.frames)[index * schema.FRAMES_A_RECORD :][
                : schema.FRAMES_A_RECORD
            ]
        else:
            poses = _walk(self, index, MOST_FRAMES)
            rows = np.array([MOST_FRAMES - 1])
        signs = np.sign(poses[rows] - poses[rows - 1])
        if rows[0] == 0 or not self.continuous:
            signs[0] = np.nan
        world = regime.scene(self.cameras, tuple(name for name, _, _ in self.ranges))
        return {
            "name": f"{self.name}_{index}",
            "views": regime.views(world, self.renderer, poses[rows]),
            "frame_index": rows.astype(np.int32),
            "environment": np.zeros(len(rows), np.int32),
            "side": np.full(len(rows), schema.UNPAIRED, np.int32),
            "commands": signs.astype(np.float32),
            "joints": poses[rows].astype(np.float32),
        }


@functools.lru_cache(maxsize=1)
def _walk(split: Split, index: int, frames: int) -> np.ndarray:
    world = regime.scene(split.cameras, tuple(name for name, _, _ in split.ranges))
    random = regime.random_stream(split.seed, split.name, index)
    return split.gait.walk(world.allowed(split.ranges), frames, random, world.collides)


@dataclasses.dataclass(frozen=True)
class Babbling:
    """A `regime.Regime` whose only labels are the signs of the joints' commands."""

    cameras: tuple[Camera, ...]

    def metadata(self, data: DataSettings) -> schema.Metadata:
        joints = tuple(tables.EPISODE_RANGES)
        return schema.Metadata(
            grouping="log",
            **regime.camera_metadata(self.cameras),
            environments=(schema.OBSERVATIONAL,),
            paired=(),
            joints=joints,
            block=joints,
            optional_columns=("commands", "joints"),
        )

    def splits(self, data: DataSettings) -> list[Split]:
        ranges = tuple((name, *ends) for name, ends in tables.EPISODE_RANGES.items())
        rest = (ranges, _GAIT, self.cameras, data.renderer, data.data_seed)
        test = Split("test", data.test_poses, False, *rest)
        test = dataclasses.replace(test, renderer="panda_gym")
        return [
            Split("train", data.logged_frames, True, *rest),
            Split("validation", max(data.test_poses, schema.FRAMES_A_RECORD), True, *rest),
            dataclasses.replace(test, name="calibration"),
            test,
        ]
