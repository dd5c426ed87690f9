"""Films a robot in the simulator as a user would film theirs: in colour, to H.264 files."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import pathlib
from collections.abc import Iterable, Iterator

import joblib
import numpy as np
from PIL import Image

from crl_keras import console
from crl_keras.data import regime
from crl_keras.recordings import footage, planning
from crl_keras.simulator.cameras import Camcorder
from crl_keras.simulator.robots import Robot
from crl_keras.simulator.scene import Scene

CAMERAS = {"front": Camcorder(yaw=75, pitch=-14), "side": Camcorder(yaw=-10, pitch=-30)}
RATE = 30
# Radians a frame on average, and frames of rest before and after a move.
_SPEED, _REST = 0.05, 2
# Frames from one stop of a tour to the next.
_LEG = {"calibration": 10, "test": 4}


@dataclasses.dataclass(frozen=True)
class Options:
    """The flags of `rehearse` of these names."""

    episodes: int
    labelled: int
    clutter: bool
    seed: int
    workers: int


def _scene(robot: Robot) -> Scene:
    return regime.scene(robot.framed([*CAMERAS.values()]), robot.joints, robot)


def _between(start: np.ndarray, goal: np.ndarray, progress: np.ndarray) -> np.ndarray:
    return start + (goal - start) * progress[:, None]


def _lit(frames: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Under light of another strength and colour, which falls unevenly."""
    tint = random.uniform(0.65, 1.15) * random.uniform(0.92, 1.08, 3)
    corners = Image.fromarray(random.uniform(0.85, 1.1, (2, 2)).astype(np.float32))
    slope = np.asarray(corners.resize(frames.shape[-2:-4:-1], Image.Resampling.BILINEAR))
    gain = (128 * slope[..., None] * tint).astype(np.uint16)
    return np.minimum(frames * gain >> 7, 255).astype(np.uint8)


@dataclasses.dataclass(frozen=True)
class _Studio:
    robot: Robot
    options: Options

    def film(self, folder: pathlib.Path, takes: Iterable[np.ndarray], renderer: str) -> int:
        """Writes a video for each camera. Clutter changes between the (N, joints) `takes`."""
        world = _scene(self.robot)
        random = regime.random_stream(self.options.seed, folder.name, 0)

        def frames() -> Iterator[np.ndarray]:
            for poses in takes:
                if self.options.clutter:
                    world.scatter(random)
                light = random.integers(2**31)
                for part in np.array_split(poses, len(poses) // 64 + 1):
                    drawn = regime.renderer(world, renderer).render(part, colour=True)
                    yield from (
                        _lit(drawn, np.random.default_rng(light)) if self.options.clutter else drawn
                    )

        folder.mkdir(parents=True)
        count = 0
        with contextlib.ExitStack() as stack:
            files = [
                stack.enter_context(footage.writing(folder / f"{n}.mp4", RATE)) for n in CAMERAS
            ]
            for views in frames():
                for write, view in zip(files, views, strict=True):
                    write(view)
                count += 1
        return count

    def episode(self, folder: pathlib.Path, move: planning.Move) -> int:
        steps = max(round(np.abs(move.goal - move.start).max() / _SPEED), 4)
        time = np.clip(np.arange(-_REST, steps + _REST + 1) / steps, 0, 1)
        poses = _between(move.start, move.goal, time**2 * (3 - 2 * time))
        return self.film(folder / move.name, [poses], "fast")

    def tour(self, folder: pathlib.Path, stops: np.ndarray, frames: int) -> int:
        """Drawn by panda-gym, since errors are measured on it. `test` has new clutter each leg."""
        progress = np.arange(_LEG[folder.name]) / _LEG[folder.name]
        poses = np.concatenate([_between(*leg, progress) for leg in itertools.pairwise(stops)])
        poses = poses[:frames]
        planning.write_poses(folder.with_suffix(".csv"), "frame", self.robot.ranges, poses)
        takes = np.array_split(poses, len(stops) - 1 if folder.name == "test" else 1)
        self.film(folder, takes, "panda_gym")
        return 0


def rehearse(robot: Robot, folder: pathlib.Path, options: Options) -> float:
    """Fills a new `folder`, and returns the seconds of episodes that each camera filmed."""
    world = _scene(robot)

    def free(start: np.ndarray, goal: np.ndarray) -> bool:
        return not any(map(world.collides, _between(start, goal, np.linspace(0, 1, 9))))

    planner, studio = planning.Planner(robot.ranges, options.seed, free), _Studio(robot, options)
    jobs = [
        joblib.delayed(studio.tour)(folder / name, planner.tour(-(-count // _LEG[name]) + 1), count)
        for name, count in [("test", 2 * options.labelled), ("calibration", options.labelled)]
    ]
    moves = list(planner.moves(options.episodes))
    (folder / "episodes").mkdir(parents=True)
    planning.write_moves(folder / "episodes/episodes.csv", robot.ranges, moves)
    jobs += [joblib.delayed(studio.episode)(folder / "episodes", move) for move in moves]
    frames = 0
    with console.progress("Filming", len(jobs), "recordings") as bar:
        for count in joblib.Parallel(options.workers or -1, return_as="generator_unordered")(jobs):
            frames += count
            bar.update()
    return frames / RATE
