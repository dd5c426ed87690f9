"""The records of a regime of video (Appendix C.1 and C.4.3)."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from crl_keras.data import schema
from crl_keras.data.images import at_most
from crl_keras.settings import MOST_FRAMES, DataSettings
from crl_keras.sources.simulator import regime, tables
from crl_keras.sources.simulator.cameras import Camera

if TYPE_CHECKING:
    from crl_keras.sources.simulator.scene import Scene

# Radians: the least distance to a target joint's goal, and the distance that counts as arrived.
_LEAST_MOVE, _TOLERANCE = 0.5, 0.1


@dataclasses.dataclass(frozen=True)
class Split:
    """A `regime.Split` whose records take the environments in turn.

    Attributes:
        ranges: Each joint's name, lowest angle and highest angle.
        targets: For each environment, the joints that it sends far.
        off_target: The most that any other joint's goal differs from its start.
        frames: How many of an episode's frames to keep, evenly spaced from the first to the last.
            With 1, the frame is drawn at random.
    """

    name: str
    records: int
    ranges: tuple[tuple[str, float, float], ...]
    targets: tuple[tuple[int, ...], ...]
    off_target: float
    cameras: tuple[Camera, ...]
    frames: int
    renderer: str
    seed: int

    def record(self, index: int) -> dict[str, Any]:
        random = regime.random_stream(self.seed, self.name, index)
        world = regime.scene(self.cameras, tuple(name for name, _, _ in self.ranges))
        environment = index % len(self.targets)
        targets = list(self.targets[environment])
        poses, signs = self._episode(world, targets, random)
        if self.frames == 1:
            rows = random.integers(len(poses), size=1)
        else:
            rows = at_most(len(poses), self.frames)
        commands = np.diff(rows, prepend=np.nan)[:, None] * signs
        return {
            "name": f"{self.name}_{index}",
            "views": regime.views(world, self.renderer, poses[rows]),
            "frame_index": rows.astype(np.int32),
            "environment": np.full(len(rows), environment, np.int32),
            "side": np.full(len(rows), schema.UNPAIRED, np.int32),
            "direction": np.full(len(rows), signs[targets[0]], np.int32),
            **({"commands": commands.astype(np.float32)} if len(targets) > 1 else {}),
            "joints": poses[rows].astype(np.float32),
        }

    def _episode(
        self, world: Scene, targets: list[int], random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Poses that touch nothing, and the sign of each target's move, with 0 for other joints."""
        low, high = world.allowed(self.ranges).T
        while True:
            start, far = random.uniform(low, high, (2, len(low)))
            goal = np.clip(start + self.off_target * random.uniform(-1, 1, len(low)), low, high)
            while (near := np.abs(far - start) < _LEAST_MOVE).any():
                far[near] = random.uniform(low, high, len(low))[near]
            goal[targets] = far[targets]
            if world.collides(start) or world.collides(goal):
                continue
            poses = world.drive(start, goal, MOST_FRAMES, _TOLERANCE)
            if poses is not None:
                return poses, np.sign(goal - start) * np.isin(np.arange(len(low)), targets)


@dataclasses.dataclass(frozen=True)
class Video:
    """A `regime.Regime` of episodes. `targets` holds each environment's joints, by name."""

    targets: tuple[tuple[str, ...], ...]
    cameras: tuple[Camera, ...]

    def metadata(self, data: DataSettings) -> schema.Metadata:
        joints = tuple(tables.EPISODE_RANGES)
        # One `direction` says all there is to say only where an episode drives one joint.
        several = len(self.targets[0]) > 1
        return schema.Metadata(
            grouping="episode",
            **regime.camera_metadata(self.cameras),
            environments=tuple("+".join(names) for names in self.targets),
            paired=(),
            joints=joints,
            block=tuple(joint for joint in joints if any(joint in t for t in self.targets)),
            optional_columns=("direction", *["commands"] * several, "joints"),
        )

    def splits(self, data: DataSettings) -> list[Split]:
        joints, count = list(tables.EPISODE_RANGES), len(self.targets)
        train = Split(
            "train",
            count * data.episodes,
            tuple((name, *ends) for name, ends in tables.EPISODE_RANGES.items()),
            tuple(tuple(map(joints.index, names)) for names in self.targets),
            data.off_target,
            self.cameras,
            data.frames,
            data.renderer,
            data.data_seed,
        )
        like = dataclasses.replace
        test = like(train, name="test", records=data.test_poses, frames=1, renderer="panda_gym")
        validation = like(train, name="validation", records=count * data.validation_episodes)
        return [train, validation, like(test, name="calibration"), test]
