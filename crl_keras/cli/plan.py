"""Writes out what to record, from the ranges of your robot's joints.

    python -m crl_keras.plan --ranges=ranges.csv --unit=degrees --output=recordings

ranges.csv has the columns joint, low and high. The plan is ten minutes in which all joints move at
once. Each episode's folder gets poses.csv, to play on the arm, and commands.csv, for `ingest`.
--motion=staged plans moves of one joint at a time instead, in episodes.csv. tour.csv has the poses
of a recording for `calibrate`.
With --urdf, the plan keeps the arm clear of the table and of itself. It knows of no other obstacle.
"""

from __future__ import annotations

import json
from collections.abc import Sequence

import numpy as np
from absl import flags

from crl_keras import files
from crl_keras.cli import command_line
from crl_keras.errors import InputError
from crl_keras.settings import flag_files
from crl_keras.sources.recordings import planning, units

_TOUR_STOPS = 21
# Radians between the poses at which a move is checked for collisions.
_CHECKED = 0.02


def shared_flags() -> flags.FlagValues:
    """Those that `rehearse` has too."""
    values = flags.FlagValues()
    flags.DEFINE_string("ranges", "", "A table with the columns joint, low and high.", values)
    flags.DEFINE_enum(
        "unit", None, units.CHOICES, "That of the ranges, unless they name it.", values
    )
    flags.DEFINE_string("urdf", "", "The robot: a file, or one that PyBullet ships.", values)
    flags.DEFINE_string("output", "", "A new folder.", values)
    doc = "All joints at once (the default), or one at a time."
    flags.DEFINE_enum("motion", None, ("continuous", "staged"), doc, values)
    flags.DEFINE_float("minutes", 10, "Of continuous motion. Default: 10.", 0.01, 600, values)
    flags.DEFINE_integer("rate", 30, "The cameras' frames a second. Default: 30.", 1, 120, values)
    doc = "The most of its range that a joint covers in a second. Default: 0.4."
    flags.DEFINE_float("speed", 0.4, doc, 0.01, 1, values)
    doc = "Staged moves of each joint, which implies --motion=staged. Default: 200."
    flags.DEFINE_integer("episodes", 200, doc, 1, 15_000, values)
    flags.DEFINE_integer("seed", 0, "Seeds the poses.", 0, 2**31 - 1, values)
    return values


def is_staged(values: flags.FlagValues) -> bool:
    """Also refuses the flags of the other kind of motion."""
    staged = values.motion == "staged" or (not values.motion and values["episodes"].present)
    for name in ("minutes", "rate", "speed") if staged else ("episodes",):
        if values[name].present:
            raise InputError(f"--{name} has no effect on {values.motion or 'staged'} motion.")
    return bool(staged)


def _flags() -> flags.FlagValues:
    values = shared_flags()
    doc = "With --urdf, the table's height above the robot's base, in metres. Default: 0."
    flags.DEFINE_float("table", 0, doc, -5, 5, values)
    return values


def _robot(values: flags.FlagValues) -> tuple[planning.Ranges, planning.Collides]:
    if not values.urdf:
        if values["table"].present:
            raise InputError("--table has no effect without --urdf.")
        command_line.require(values, "ranges")
        return planning.read_ranges(files.fetch(values.ranges), values.unit), lambda pose: False
    from crl_keras.sources.simulator import robots, scene

    robot = robots.read(values.urdf, values.ranges, values.unit)
    world = scene.Scene((), robot.joints, robot.urdf)
    for (name, low, high), (lowest, highest) in zip(robot.ranges, world.limits(), strict=True):
        if lowest < highest and (low < lowest - 1e-3 or high > highest + 1e-3):
            raise InputError(
                f"{name} is to go from {low:.3f} to {high:.3f} rad, and its limits in the URDF are "
                f"{lowest:.3f} and {highest:.3f}."
            )
    return robot.ranges, world.obstacles(np.array([e for _, *e in robot.ranges]), values.table)


def main(arguments: Sequence[str]) -> None:
    values = flag_files.parse(_flags(), arguments)
    command_line.require(values, "output")
    output, (ranges, collides) = files.output(values.output, "output"), _robot(values)
    planner = planning.Planner(ranges, values.seed, collides, _CHECKED * bool(values.urdf))
    with files.replacing(output) as scratch:
        scratch.mkdir()
        if is_staged(values):
            planning.write_moves(scratch / "episodes.csv", ranges, planner.moves(values.episodes))
            done = f"{values.episodes * len(ranges)} moves to {output / 'episodes.csv'}"
        else:
            from crl_keras.sources.recordings import free_motion

            options = flag_files.gather(values, free_motion.Options)
            settings = {"rate": values.rate, "joints": [name for name, _, _ in ranges]}
            (scratch / free_motion.SETTINGS).write_text(json.dumps(settings))
            for episode in free_motion.episodes(ranges, options, collides):
                episode.write(scratch, ranges)
                file = scratch / episode.name / free_motion.POSES
                planning.write_poses(file, "frame", ranges, episode.poses[:-1])
            done = (
                f"{values.minutes:g} minutes of motion to {output}/EPISODE/{free_motion.POSES}, "
                f"with {values.rate} rows a second,"
            )
        planning.write_poses(scratch / "tour.csv", "stop", ranges, planner.tour(_TOUR_STOPS))
    print(
        f"Wrote {done} and a tour to {output / 'tour.csv'}, in radians. Film each episode as "
        f"{output}/EPISODE/CAMERA.mp4."
    )


def start() -> None:
    command_line.run(main, __doc__, _flags())
