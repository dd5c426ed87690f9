"""True angles for frames of a recording."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Sequence

import numpy as np

from crl_keras.errors import InputError
from crl_keras.sources.recordings import exported, names, units
from crl_keras.sources.recordings.log import MEASURED, Log
from crl_keras.sources.recordings.spreadsheet import Sheet

FEWEST_FRAMES, MOST_JOINTS = 20, 64
# The column by which one table labels several recordings.
RECORDING = "recording"


def output_columns(joints: Sequence[str], unrecovered: Sequence[str] = ()) -> list[str]:
    """The header that `predict` writes."""
    ends = (f"{name}_{end}" for name in joints for end in ("low", "high"))
    return ["frame", *joints, *ends, *(f"{name}_unrecovered" for name in unrecovered), "unfamiliar"]


def of(log: Log, unit: str | None = None) -> Log:
    """The rows that have every joint. A joint is in radians if it or `unit` names an angle's unit.

    Any other keeps the log's own scale, and is left out of the result's `units`.
    """
    if len(log.joints) > MOST_JOINTS:
        raise InputError(f"{log.name} has over {MOST_JOINTS} joints. Choose some with --joints.")
    if len(set(header := output_columns(log.joints, log.joints))) < len(header):
        raise InputError(f"{log.name}: rename the joints, or `predict` would repeat a column.")
    named = {joint: log.units.get(joint) or unit or "" for joint in log.joints}
    if unit and set(named.values()) - {unit, units.OTHER}:
        raise InputError(f"{log.name} gives another unit than --unit={unit}.")
    whole = np.isfinite(log.values).all(axis=1)
    if not whole.any():
        raise InputError(f"No row of {log.name} has an angle for all of {', '.join(log.joints)}.")
    return dataclasses.replace(
        log,
        values=log.values * [units.ANGLES.get(each, 1) for each in named.values()],
        units={joint: "radians" for joint, each in named.items() if each in units.ANGLES},
    ).rows(whole)


def of_each(table: Sheet, joints: Sequence[str]) -> dict[tuple[str, str], Log]:
    """The log of each recording and episode that the table names and has angles for."""
    columns = exported.columns(table, MEASURED, joints)[0]
    episodes = table.text("episode") if table.has("episode") else [""] * len(table.rows)
    whole = np.isfinite([table.numbers(column) for column in columns]).all(axis=0)
    if not (columns and whole.any()):
        raise InputError(f"No row of {table.path} has an angle for each of its joints.")
    rows = collections.defaultdict(list)
    for row, named in enumerate(zip(table.text(RECORDING), episodes, strict=True)):
        if whole[row]:
            if not named[0]:
                raise table.fault(row, f"{RECORDING} is empty.")
            rows[named].append(row)
    return {n: exported.read(table.only(own), MEASURED, list(columns)) for n, own in rows.items()}


def check_alike(logs: Sequence[Log]) -> None:
    for log in logs:
        if [(names.key(n), n in log.units) for n in log.joints] != [
            (names.key(n), n in logs[0].units) for n in logs[0].joints
        ]:
            raise InputError(f"{log.name} and {logs[0].name} differ in their joints or units.")


def check_count(frames: int) -> None:
    if frames < FEWEST_FRAMES:
        raise InputError(
            f"Only {frames} frames are labelled; {FEWEST_FRAMES} are needed. To use several "
            "recordings, repeat --input and --labels within one command."
        )


def check_enough(joints: Sequence[str], angles: np.ndarray) -> None:
    check_count(len(angles))
    if still := names.some(np.compress(np.ptp(angles, axis=0) == 0, joints)):
        raise InputError(
            f"{still} never moves in the labelled frames. Add a recording in which it does, or "
            "name the other joints with --joints."
        )
