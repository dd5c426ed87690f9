"""What to record: moves of one joint for training, and tours of all joints for calibration."""

from __future__ import annotations

import dataclasses
import pathlib
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from crl_keras.data.schema import MOST_ENVIRONMENTS
from crl_keras.errors import InputError
from crl_keras.sources.recordings import names, spreadsheet, units

# Each joint's name, and its lowest and highest angle in radians.
Ranges = tuple[tuple[str, float, float], ...]
# Whether the arm would hit something in a pose.
Collides = Callable[[np.ndarray], bool]

# A move covers at least this share of its joint's range.
_SHORTEST = 1 / 6
_ATTEMPTS = 2000
_WIDEST = 4.01 * np.pi


def read_ranges(path: pathlib.Path, unit: str | None = None) -> Ranges:
    """From a table with the columns `joint`, `low` and `high`. It or `unit` must give the unit."""
    sheet = spreadsheet.read(path, "joint", "low", "high")
    joints = sheet.text("joint")
    column = sheet.text("unit") if sheet.has("unit") else [""] * len(joints)
    (lows, low_units), (highs, high_units) = map(sheet.measures, ("low", "high"))
    ends = []
    for row, cell in enumerate(column):
        said = {units.named(cell), low_units[row], high_units[row], unit or ""} - {""}
        if not said:
            raise InputError(
                f"{path} does not say whether its angles are degrees or radians. Say so in its "
                "header, as in `low (deg)`, or with --unit."
            )
        if len(said) > 1 or units.OTHER in said:
            raise sheet.fault(row, f"{joints[row]} needs one unit, and it must be an angle's.")
        ends.append((np.array([lows[row], highs[row]]) * units.ANGLES[said.pop()]).tolist())
        if ends[-1][1] - ends[-1][0] > _WIDEST:
            raise sheet.fault(row, f"{joints[row]} spans more than two turns. Is its unit right?")
    if len(joints) > MOST_ENVIRONMENTS:
        raise InputError(f"{path} has more joints than the limit, {MOST_ENVIRONMENTS}.")
    for row, (name, (low, high)) in enumerate(zip(joints, ends, strict=True)):
        if not name or names.key(name) in map(names.key, joints[:row]):
            raise sheet.fault(row, "each joint needs a name of its own.")
        if names.key(name) in {"total", "sum"}:
            raise sheet.fault(row, f"{name} is not a joint. Delete that row.")
        if not low < high:
            raise sheet.fault(row, f"{name} needs a low angle, and a high one above it.")
    return tuple((name, low, high) for name, (low, high) in zip(joints, ends, strict=True))


@dataclasses.dataclass(frozen=True)
class Move:
    """An episode, in which `joint` alone differs between the poses `start` and `goal`."""

    name: str
    joint: int
    start: np.ndarray
    goal: np.ndarray


class Planner:
    """Draws poses evenly from the `ranges`, keeping to moves in which nothing `collides`."""

    def __init__(self, ranges: Ranges, seed: int, collides: Collides, step: float = 0.0) -> None:
        """A move is checked every `step` radians, or else at nine poses."""
        self._low, self._high = np.transpose([ends for _, *ends in ranges])
        self._random, self._collides, self._step = np.random.default_rng(seed), collides, step

    def moves(self, each: int) -> Iterable[Move]:
        """`each` for every joint. The joints take turns, so a plan can be cut short anywhere."""
        count = each * len(self._low)
        for index in range(count):
            joint = index % len(self._low)
            yield Move(f"episode_{index:0{len(str(count))}}", joint, *self._leg(joint=joint))

    def tour(self, stops: int) -> np.ndarray:
        """(stops, joints) poses, to be visited in order."""
        poses = list(self._leg())
        while len(poses) < stops:
            poses.append(self._leg(start=poses[-1])[1])
        return np.array(poses)

    def _leg(
        self, start: np.ndarray | None = None, joint: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        for _ in range(_ATTEMPTS):
            first, goal = self._random.uniform(self._low, self._high, (2, len(self._low)))
            first = first if start is None else start
            if joint is not None:
                goal = np.where(np.arange(len(goal)) == joint, goal, first)
            far = np.max(np.abs(goal - first) / (self._high - self._low)) >= _SHORTEST
            checks = 2 + int(np.abs(goal - first).max() / self._step) if self._step else 9
            if far and not any(map(self._collides, np.linspace(first, goal, checks))):
                return first, goal
        raise InputError("Nearly every move in these ranges hits something. Narrow the ranges.")


def write_table(
    path: pathlib.Path, header: Sequence[str], rows: Iterable[Sequence[object]]
) -> None:
    with spreadsheet.writing(path, header) as write:
        write(rows)


def write_moves(path: pathlib.Path, ranges: Ranges, moves: Iterable[Move]) -> None:
    """An `episodes.csv` that also says where each move starts, and where its joint goes."""
    joints = [name for name, _, _ in ranges]
    header = ["episode", "environment", "direction", "goal", *(f"start {name}" for name in joints)]
    rows = (
        [
            move.name,
            spreadsheet.as_text(joints[move.joint]),
            int(np.sign(np.sum(move.goal - move.start))),
            *np.round([move.goal[move.joint], *move.start], 4).tolist(),
        ]
        for move in moves
    )
    write_table(path, header, rows)


def write_poses(path: pathlib.Path, count: str, ranges: Ranges, poses: np.ndarray) -> None:
    """A row for each pose, numbered in the column `count`."""
    rows = ([index, *pose] for index, pose in enumerate(poses.round(4).tolist()))
    write_table(path, [count, *(name for name, _, _ in ranges)], rows)
