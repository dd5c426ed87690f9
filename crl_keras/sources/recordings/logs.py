"""From what a robot logged to the changes of command that training may see."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from crl_keras.data.schema import MOST_ENVIRONMENTS
from crl_keras.errors import InputError
from crl_keras.sources.recordings import names, offsets, units
from crl_keras.sources.recordings.clocks import SLACK, Clock
from crl_keras.sources.recordings.layouts.base import Source
from crl_keras.sources.recordings.log import POSITION, Log, chosen
from crl_keras.sources.recordings.recording import Timeline

_BITS = 14


@dataclasses.dataclass(frozen=True)
class Steps:
    """An episode's commands: `total` is the sum of the moves asked for before each tick.

    Attributes:
        offset: Where the `clock` stands at the first frame.
        seen: Whether the motion showed that offset, which then includes the arm's lag.
    """

    name: str
    clock: Clock
    total: np.ndarray
    offset: float = 0.0
    seen: bool = False

    def check_length(self, timeline: Timeline) -> None:
        frames = int(self.clock.ticks[-1])
        if not self.clock.timed and abs(frames - len(timeline)) > SLACK:
            raise InputError(
                f"{self.name} has commands for {frames} frames, and {timeline.sources[0].name} has "
                f"{len(timeline)}. Is the log cut short, or of another episode?"
            )

    def places(self, timeline: Timeline) -> Clock:
        return offsets.places(timeline, self.clock, self.name)

    def covers(self, places: Clock) -> np.ndarray:
        """Whether the log was running at each of those."""
        first, last = self.clock.ticks[[0, -1]] - self.offset
        slack = (SLACK + 0.5) * max(places.period, self.clock.period)
        return (first - slack < places.ticks) & (places.ticks < last + slack)

    def done_by(self, places: np.ndarray, late: float) -> np.ndarray:
        """The sum of the commands that an arm which is so `late` has followed by then."""
        ticks = places + self.offset - (0 if self.seen else late)
        return np.stack([np.interp(ticks, self.clock.ticks, own) for own in self.total.T], axis=-1)


@dataclasses.dataclass(frozen=True)
class Commands:
    """The `steps` of each episode, for the same `joints`, and what the user should know.

    Attributes:
        distances: Whether they say how far to move, where bare signs say only which way.
    """

    joints: tuple[str, ...]
    steps: list[Steps]
    distances: bool
    notes: list[str]


def _columns(log: Log, joints: Sequence[str]) -> np.ndarray:
    keys, ticks = [names.key(name) for name in log.joints], log.clock.ticks
    if missing := [name for name in joints if names.key(name) not in keys]:
        raise InputError(
            f"{log.name} has no commands for {names.some(missing)}, and other episodes have. Add "
            "them, or name the joints to use with --joints."
        )
    values = log.values[:, [keys.index(names.key(name)) for name in joints]]
    for row, joint in np.argwhere(~np.isfinite(values)):
        raise InputError(
            f"{log.name} has no command for {joints[joint]} at frame {ticks[row]:.0f}."
        )
    if not log.clock.timed:
        for before in [-1] * int(ticks[0] > SLACK) + ticks[:-1][np.diff(ticks) > 1].tolist():
            raise InputError(
                f"{log.name} has no row for frame {before + 1:.0f}. Every frame needs one, unless "
                "the rows go by a column `time`."
            )
    return values * [units.ANGLES.get(log.units.get(name, ""), 1) for name in joints]


def _unwrapped(changes: np.ndarray) -> np.ndarray:
    """A target that creeps along, and then jumps back by nearly a whole turn, has wrapped."""
    for column in changes.T:
        sizes = np.abs(column[column != 0])
        for period in units.PERIODS if sizes.size else ():
            usual = np.median(sizes)
            if usual < 0.05 * period and period - 5 * usual < sizes.max() <= period:
                column -= period * np.round(column / period)
                break
    return changes


def _changes(positions: np.ndarray) -> np.ndarray:
    """Each target's distance to the next, rounded so that its last bits say nothing of the target.

    The odd fractions keep round numbers from lying just where the rounding turns.
    """
    changes = _unwrapped(np.diff(positions, axis=0, append=positions[-1:]))
    grid = 2 ** (np.floor(np.log2(np.abs(changes).max(axis=0) + 1e-30) + 0.3137) - _BITS)
    return np.floor(changes / grid + 0.5003137) * grid


def _check_kind(kind: str, tables: Sequence[np.ndarray]) -> None:
    if kind == "position" and all(np.isin(table, (-1, 0, 1)).all() for table in tables):
        raise InputError("These commands are all -1, 0 or 1, which are signs: --commands=velocity.")
    rises, falls = (np.any([(sign * t > 0).any(axis=0) for t in tables], 0) for sign in (1, -1))
    # Some joint's target nearly always stays on one side of 0, and no velocity can for long.
    if kind == "velocity" and (rises | falls).any() and not (rises & falls).any():
        raise InputError(
            "No joint's command ever changes its sign, so these are not velocities. If they are "
            "targets, use --commands=position."
        )


def _steps(log: Log, moves: np.ndarray, kind: str) -> Steps:
    """A rate holds until the next row."""
    ticks = np.append(log.clock.ticks, log.clock.ticks[-1] + log.clock.period)
    moves = moves if kind == POSITION else moves * np.diff(ticks)[:, None]
    total = np.cumsum(np.pad(moves, [(1, 0), (0, 0)]), axis=0)
    return Steps(log.name, dataclasses.replace(log.clock, ticks=ticks), total)


def read(
    source: Source, indices: Sequence[int], kind: str, field: str, typed: Sequence[str]
) -> Commands:
    """Those episodes' commands, of the `kind` "velocity" or "position". `typed` is --joints."""
    logs = list(source.logs(field, indices, kind))
    every: dict[str, str] = {}
    for name in (name for log in logs for name in log.joints):
        every.setdefault(names.key(name), name)
    held = list(every.values())
    joints = [held[place] for place in chosen(held, typed, "the commands")]
    tables = [_columns(log, joints) for log in logs]
    _check_kind(kind, tables)
    tables = [_changes(table) if kind == POSITION else table for table in tables]
    moved = np.any([table.any(axis=0) for table in tables], axis=0)
    if not 0 < moved.sum() <= MOST_ENVIRONMENTS:
        raise InputError(
            f"The commands move {moved.sum()} joints, and must move from 1 to {MOST_ENVIRONMENTS}. "
            "Choose them with --joints."
        )
    idle, sizes = names.some(np.compress(~moved, joints), 40), np.abs(np.concatenate(tables))
    # Logs are alike, so the first note on left-out columns stands for all.
    notes = next((list(log.notes) for log in logs if log.notes), [])
    return Commands(
        tuple(np.compress(moved, joints).tolist()),
        [_steps(log, table[:, moved], kind) for log, table in zip(logs, tables, strict=True)],
        bool(np.any((sizes > 0) & (sizes < 0.99 * sizes.max(axis=0)))),
        notes + [f"The commands never move {idle}, so that was left out."] * bool(idle),
    )
