"""From what a robot logged to the changes of command that training may see."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence

import numpy as np

from crl_keras.data.schema import MOST_ENVIRONMENTS
from crl_keras.errors import InputError
from crl_keras.recordings import footage, names
from crl_keras.recordings.sources.base import Log, Source

_BITS = 14


@dataclasses.dataclass(frozen=True)
class Steps:
    """An episode's commands: row i of `values` is the move that was asked for at frame i."""

    name: str
    values: np.ndarray

    def check_length(self, frames: int, recording: str) -> None:
        if abs(len(self.values) - frames) > footage.SLACK:
            raise InputError(
                f"{self.name} has commands for {len(self.values)} frames, and {recording} has "
                f"{frames}. Is the log cut short, or of another episode?"
            )

    def done_by(self, frames: np.ndarray, lag: int) -> np.ndarray:
        """The sum of the commands that an arm which is `lag` frames late has followed by then."""
        total = np.cumsum(np.pad(self.values, [(1, 0), (0, 0)]), axis=0, dtype=float)
        return total[np.clip(frames - lag, 0, len(self.values))]


@dataclasses.dataclass(frozen=True)
class Commands:
    """The `steps` of each episode, for the same `joints`, and what the user should know."""

    joints: tuple[str, ...]
    steps: list[Steps]
    notes: list[str]

    @property
    def distances(self) -> bool:
        """Whether they say how far to move, where bare signs say only which way."""
        sizes = np.abs(np.concatenate([each.values for each in self.steps]))
        return bool(np.any((sizes > 0) & (sizes < 0.99 * sizes.max(axis=0))))


def _chosen(every: Sequence[str], typed: Sequence[str]) -> list[str]:
    """The joints that --joints names, or counts from 0, as in 7-13."""
    known, found = {names.key(name): name for name in every}, []
    for entry in typed:
        span = re.fullmatch("([0-9]+)(?:-([0-9]+))?", entry.strip())
        if names.key(entry) in known:
            found.append(known[names.key(entry)])
        elif span and int(span[1]) <= int(span[2] or span[1]) < len(every):
            found += every[int(span[1]) : int(span[2] or span[1]) + 1]
        else:
            raise InputError(
                f"--joints names {entry!r}, and the commands are for {names.some(every, 40)}, "
                f"which are numbers 0 to {len(every) - 1}."
            )
    return list(dict.fromkeys(found or every))


def _columns(log: Log, joints: Sequence[str]) -> np.ndarray:
    keys = [names.key(name) for name in log.joints]
    if missing := [name for name in joints if names.key(name) not in keys]:
        raise InputError(
            f"{log.name} has no commands for {names.some(missing)}, and other episodes have. Add "
            "them, or name the joints to use with --joints."
        )
    values = log.values[:, [keys.index(names.key(name)) for name in joints]]
    for row, joint in np.argwhere(~np.isfinite(values)):
        raise InputError(
            f"{log.name} has no command for {joints[joint]} at frame {log.first + row}."
        )
    if log.first > footage.SLACK:
        raise InputError(f"{log.name} starts at frame {log.first}. Every frame needs a row.")
    return values


def _changes(positions: np.ndarray) -> np.ndarray:
    """Each target's distance to the next, rounded so that its last bits say nothing of the target.

    The odd fractions keep round numbers from lying just where the rounding turns.
    """
    changes = np.diff(positions, axis=0, append=positions[-1:])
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


def read(
    source: Source, indices: Sequence[int], kind: str, field: str, typed: Sequence[str]
) -> Commands:
    """Those episodes' commands, of the `kind` "velocity" or "position". `typed` is --joints."""
    logs = list(source.logs(field, indices))
    every: dict[str, str] = {}
    for name in (name for log in logs for name in log.joints):
        every.setdefault(names.key(name), name)
    joints = _chosen(list(every.values()), typed)
    tables = [_columns(log, joints) for log in logs]
    _check_kind(kind, tables)
    tables = [_changes(table) if kind == "position" else table for table in tables]
    moved = np.any([table.any(axis=0) for table in tables], axis=0)
    if not 0 < moved.sum() <= MOST_ENVIRONMENTS:
        raise InputError(
            f"The commands move {moved.sum()} joints, and must move from 1 to {MOST_ENVIRONMENTS}. "
            "Choose them with --joints."
        )
    idle = names.some(np.compress(~moved, joints), 40)
    return Commands(
        tuple(np.compress(moved, joints).tolist()),
        [
            Steps(log.name, np.pad(table[:, moved], [(log.first, 0), (0, 0)]))
            for log, table in zip(logs, tables, strict=True)
        ],
        [f"The commands never move {idle}, so that was left out."] * bool(idle),
    )
