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

from crl_keras.runtime import console
from crl_keras.sources.recordings import footage, free_motion, planning
from crl_keras.sources.simulator import regime
from crl_keras.sources.simulator.cameras import Camcorder
from crl_keras.sources.simulator.robots import Robot
from crl_keras.sources.simulator.scene import Scene

CAMERAS = {"front": Camcorder(yaw=75, pitch=-14), "side": Camcorder(yaw=-10, pitch=-30)}
# The fewest and the most frames of a staged move, however far it goes, and those of rest around it.
_MOVE, _REST = (15, 45), 2
# Seconds by which the arm follows its commands.
_LAG = 0.1
# Frames from one stop of a tour to the next.
_LEG = {"calibration": 10, "test": 4}


@dataclasses.dataclass(frozen=True)
class Options:
    """The flags of `rehearse` of these names."""

    episodes: int
    rate: int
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

        folder.mkdir(parents=True, exist_ok=True)
        count = 0
        with contextlib.ExitStack() as stack:
            files = [
                stack.enter_context(footage.writing(folder / f"{name}.mp4", self.options.rate))
                for name in CAMERAS
            ]
            for views in frames():
                for write, view in zip(files, views, strict=True):
                    write(view)
                count += 1
        return count

    def episode(self, folder: pathlib.Path, move: planning.Move) -> int:
        steps = regime.random_stream(self.options.seed, move.name, 1).integers(*_MOVE)
        time = np.clip(np.arange(-_REST, steps + _REST + 1) / steps, 0, 1)
        poses = _between(move.start, move.goal, time**2 * (3 - 2 * time))
        return self.film(folder / move.name, [poses], "fast")

    def walk(self, folder: pathlib.Path, episode: free_motion.Episode) -> int:
        """The arm is a little late, as real ones are."""
        episode.write(folder, self.robot.ranges)
        late = np.arange(len(episode.poses) - 1) - round(_LAG * self.options.rate)
        return self.film(folder / episode.name, [episode.poses[np.maximum(late, 0)]], "fast")

    def tour(self, folder: pathlib.Path, stops: np.ndarray, frames: int) -> int:
        """Drawn by panda-gym, since errors are measured on it. `test` has new clutter each leg."""
        progress = np.arange(_LEG[folder.name]) / _LEG[folder.name]
        poses = np.concatenate([_between(*leg, progress) for leg in itertools.pairwise(stops)])
        poses = poses[:frames]
        planning.write_poses(folder.with_suffix(".csv"), "frame", self.robot.ranges, poses)
        takes = np.array_split(poses, len(stops) - 1 if folder.name == "test" else 1)
        self.film(folder, takes, "panda_gym")
        return 0


def rehearse(
    robot: Robot, folder: pathlib.Path, options: Options, motion: free_motion.Options | None
) -> float:
    """Fills a new `folder`, and returns the seconds of episodes that each camera filmed.

    With no continuous `motion`, the episodes are staged moves.
    """
    world, studio = _scene(robot), _Studio(robot, options)
    planner = planning.Planner(robot.ranges, options.seed, world.collides)
    jobs = [
        joblib.delayed(studio.tour)(folder / name, planner.tour(-(-count // _LEG[name]) + 1), count)
        for name, count in [("test", 2 * options.labelled), ("calibration", options.labelled)]
    ]
    (folder / "episodes").mkdir(parents=True)
    if motion:
        walks = free_motion.episodes(robot.ranges, motion, world.collides)
        jobs += [joblib.delayed(studio.walk)(folder / "episodes", walk) for walk in walks]
    else:
        moves = list(planner.moves(options.episodes))
        planning.write_moves(folder / "episodes/episodes.csv", robot.ranges, moves)
        jobs += [joblib.delayed(studio.episode)(folder / "episodes", move) for move in moves]
    frames = 0
    with console.progress("Filming", len(jobs), "recordings") as bar:
        for count in joblib.Parallel(options.workers or -1, return_as="generator_unordered")(jobs):
            frames += count
            bar.update()
    return frames / options.rate
