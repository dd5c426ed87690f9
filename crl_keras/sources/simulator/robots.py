"""Any robot, as data: what its URDF says of its joints and its size."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import math
import pathlib
from collections.abc import Sequence
from xml.etree import ElementTree

import numpy as np

from crl_keras import files
from crl_keras.errors import InputError
from crl_keras.sources.recordings import planning
from crl_keras.sources.simulator import installed, tables, urdf_files
from crl_keras.sources.simulator.cameras import Camera
from crl_keras.sources.simulator.distributions import CausalModel, Joint, TruncatedNormal

# Radians. As in the benchmark: past half a turn, a link can look the same at two angles.
_WIDEST = 3.0
# The `reach` that the benchmark's cameras frame, in metres.
_FRAMED = 1.35
# Ranges are changed if more than the first share of their poses touch the table, and until fewer
# than the second do.
_TOLERATED, _CLEAR, _TRIED, _MOST_CHANGES = 0.15, 0.02, 400, 80


@dataclasses.dataclass(frozen=True)
class Robot:
    """Its `repr` does not depend on where the file lies.

    Attributes:
        urdf: The file, or "" for panda-gym's Panda.
        digest: Of that file and its meshes.
        ranges: Of the joints that move. The others stay at 0.
        reach: The length of its longest chain of joints, in metres.
    """

    urdf: str = dataclasses.field(repr=False)
    digest: str
    ranges: planning.Ranges
    reach: float

    @property
    def joints(self) -> tuple[str, ...]:
        return tuple(name for name, _, _ in self.ranges)

    def framed(self, cameras: Sequence[Camera]) -> tuple[Camera, ...]:
        """The cameras, moved so that they see as much of this robot as of the Panda."""
        scale = self.reach / _FRAMED
        return tuple(
            dataclasses.replace(
                camera,
                distance=scale * camera.distance,
                target=(*camera.target[:2], scale * camera.target[2]),
            )
            for camera in cameras
        )

    def model(self) -> CausalModel:
        """Independent joints with a pair of interventions each: Table 4's, fitted to the ranges."""
        joints = []
        for name, low, high in self.ranges:
            middle, scale = (low + high) / 2, (high - low) / _WIDEST
            observed, first, second = (
                TruncatedNormal(low, high, middle + shift * scale, 0.4 * scale**2)
                for shift in (0.0, 0.8, -0.8)
            )
            joints.append(Joint(name, (observed,), (first, second)))
        return CausalModel(tuple(joints))


def _range(joint: ElementTree.Element) -> tuple[str, float, float]:
    """Its limits, cut to the `_WIDEST` stretch that lies nearest to 0."""
    limit = joint.find("limit")
    low, high = -math.inf, math.inf
    if limit is not None and joint.attrib["type"] == "revolute":
        low, high = (float(limit.get(end, 0)) for end in ("lower", "upper"))
    start = max(low, min(-_WIDEST / 2, high - _WIDEST))
    return joint.attrib["name"], start, min(high, start + _WIDEST)


def _reach(joints: Sequence[ElementTree.Element]) -> float:
    above = {}
    for joint in joints:
        parent, child = (joint.findall(role)[0].attrib["link"] for role in ("parent", "child"))
        offset = [x for origin in joint.findall("origin") for x in origin.get("xyz", "").split()]
        above[child] = (parent, math.hypot(*map(float, offset)))

    def length(link: str) -> float:
        return above[link][1] + length(above[link][0]) if link in above else 0.0

    lengths = sorted(map(length, above))
    # The last link has no joint at its end, and is taken to be a little shorter than the others.
    return lengths[-1] * (1 + 0.5 / len(lengths))


def _digest(path: pathlib.Path, root: ElementTree.Element) -> str:
    digest = hashlib.sha256(path.read_bytes())
    for mesh in root.iterfind("link/visual/geometry/mesh"):
        if file := urdf_files.find(path, mesh.attrib["filename"]):
            digest.update(file.read_bytes())
    return digest.hexdigest()


def _from_file(urdf: str) -> Robot:
    installed.require()
    import pybullet_data

    places = (
        pathlib.Path(urdf).expanduser().absolute(),
        pathlib.Path(pybullet_data.getDataPath(), urdf),
    )
    path = next((place for place in places if place.is_file()), None)
    if path is None:
        raise InputError(f"There is no file {urdf}, here or among those that PyBullet ships.")
    try:
        root = ElementTree.parse(path).getroot()
        joints = root.findall("joint")
        turning = (j for j in joints if j.attrib["type"] in {"revolute", "continuous"})
        ranges = (_range(joint) for joint in turning if joint.find("mimic") is None)
        found = tuple((name, low, high) for name, low, high in ranges if low < high)
        if not found:
            raise InputError(f"{path} has no joint that turns. A .xacro file must be expanded.")
        return Robot(str(path), _digest(path, root), found, _reach(joints) or _FRAMED)
    except InputError:
        raise
    except (ElementTree.ParseError, LookupError, RecursionError, ValueError) as error:
        raise InputError(f"{path} is not a valid URDF: {error}.") from error


@functools.cache
def _above_the_table(robot: Robot) -> Robot:
    """With its ranges moved, or else narrowed, until few of their poses touch the table.

    Refusing those poses instead would make the joints depend on each other.
    """
    from crl_keras.sources.simulator.scene import Scene

    world, random = Scene((), robot.joints, robot.urdf), np.random.default_rng(0)
    ends, (lowest, highest) = np.array([e for _, *e in robot.ranges]), world.limits().T
    # PyBullet gives a continuous joint a low limit above its high one.
    limits = np.where(lowest < highest, [lowest, highest], [[-np.inf], [np.inf]]).T

    def sunk(ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whether each of some poses touches, and how far along each range it lies."""
        along = random.random((_TRIED, len(ends)))
        return np.array([*map(world.collides, ends[:, 0] + along * np.ptp(ends, axis=1))]), along

    touching, along = sunk(ends)
    if touching.mean() <= _TOLERATED:
        return robot
    for _ in range(_MOST_CHANGES):
        at_ends = [along < 0.2, along > 0.8]
        rates = np.array([touching @ near / near.sum(axis=0) for near in at_ends])
        side, joint = np.unravel_index(rates.argmax(), rates.shape)
        step = (-1) ** side * np.ptp(ends[joint]) / 10
        # The far end follows if it is much the safer.
        follows = rates[1 - side, joint] < touching.mean() / 2
        ends[joint] = np.clip(
            ends[joint] + step * np.where(np.arange(2) == side, 1, follows), *limits[joint]
        )
        touching, along = sunk(ends)
        if touching.mean() < _CLEAR:
            ranges = zip(robot.joints, *ends.round(3).T.tolist(), strict=True)
            return dataclasses.replace(robot, ranges=tuple(ranges))
    raise InputError(f"Most poses of {robot.urdf} touch the table. Choose some with --ranges.")


def read(urdf: str, ranges: str = "", unit: str | None = None) -> Robot:
    """With no `urdf`, the Panda. A table of `ranges` chooses the joints that move, and how far."""
    panda = tuple((name, *ends) for name, ends in tables.EPISODE_RANGES.items())
    robot = _from_file(urdf) if urdf else Robot("", "", panda, _FRAMED)
    if not ranges:
        return _above_the_table(robot) if urdf else robot
    chosen = planning.read_ranges(files.fetch(ranges), unit)
    for name, _, _ in chosen:
        if name not in robot.joints:
            raise InputError(
                f"{ranges} names the joint {name!r}, and the robot has {', '.join(robot.joints)}."
            )
    return dataclasses.replace(robot, ranges=chosen)
