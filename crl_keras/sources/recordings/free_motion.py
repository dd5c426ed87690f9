"""A plan of continuous motion of all joints, in episodes of a minute."""

from __future__ import annotations

import dataclasses
import math
import pathlib

import numpy as np

from crl_keras.sources.recordings import planning
from crl_keras.sources.recordings.layouts.folder import LOG
from crl_keras.sources.walks import Gait

POSES, SETTINGS = "poses.csv", "plan.json"
# Seconds for which a joint holds a command.
_HOLDS = (0.4, 1.5)


@dataclasses.dataclass(frozen=True)
class Episode:
    """`poses` (frames + 1, joints) ends with the one at which the next episode starts."""

    name: str
    poses: np.ndarray

    def write(self, folder: pathlib.Path, ranges: planning.Ranges) -> None:
        """Makes the episode's folder, with its command log."""
        (folder / self.name).mkdir(parents=True)
        signs = np.sign(np.diff(self.poses, axis=0)).astype(int)
        planning.write_poses(folder / self.name / LOG, "frame", ranges, signs)


@dataclasses.dataclass(frozen=True)
class Options:
    """The flags of `plan` and `rehearse` of these names."""

    minutes: float
    rate: int
    speed: float
    seed: int


def episodes(
    ranges: planning.Ranges, options: Options, collides: planning.Collides
) -> list[Episode]:
    """One unbroken walk, so the arm never has to jump from one episode to the next."""
    ends, rate = np.array([ends for _, *ends in ranges]), options.rate
    fewest, most = (max(round(seconds * rate), 1) for seconds in _HOLDS)
    gait = Gait((fewest, most), tuple(np.ptp(ends, axis=1) * options.speed / rate))
    frames, each = max(round(options.minutes * 60 * rate), 1), 60 * rate
    poses = gait.walk(ends, frames + 1, np.random.default_rng(options.seed), collides)
    count = math.ceil(frames / each)
    return [
        Episode(f"episode_{index:0{len(str(count))}}", poses[index * each : (index + 1) * each + 1])
        for index in range(count)
    ]
