"""Logs as people type them, and as ROS, PlotJuggler, Universal Robots and LeRobot export them."""

from __future__ import annotations

import dataclasses
import datetime
import pathlib
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from crl_keras.errors import InputError
from crl_keras.sources.recordings import clocks, footage, log, names, spreadsheet, units
from crl_keras.sources.recordings.clocks import Clock
from crl_keras.sources.recordings.log import MEASURED, POSITION, VELOCITY, Log
from crl_keras.sources.recordings.spreadsheet import Sheet

_FRAME = re.compile("frame(?:[ _]?(?:index|number|no|#))?", re.I)
_TIME = re.compile(
    r"(?:%|__)?(?:t|time|time[ _]?stamp|stamp|seconds)"
    r"(?:[ _/]*[(\[]?(s|secs?|seconds|ms|[uµ]s|ns)[)\]]?)?",
    re.I,
)
# The columns by which one table labels several recordings.
_WORKSHEET = ("picture", "recording", "episode")
_SECONDS = {"ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}
# Columns that are no joint, provided that they hold what such a name suggests.
_COUNTERS = re.compile("|index|unnamed: 0|row|id|seq|episode(_index)?|task_index", re.I)
# The exporters' names for a joint's column, the best first. One with no `joint` keeps its name.
_ROS = (
    r"field\.(?:\w+\.)*{0}(?P<number>[0-9]+)",
    r"/(?:.*/)?(?P<joint>[^/]+)/{0}",
    r"/.*/{0}[\[./](?P<number>[0-9]+)\]?",
)
_ANGLES = [form.format("(?:positions?|data)") for form in _ROS]
_ACTION = r"action[._\[](?:(?P<number>[0-9]+)\]?|(?P<joint>.+))"
_FAMILIES = {
    MEASURED: ["actual_q_[0-9]+", _ACTION.replace("action", r"observation\.state"), *_ANGLES],
    POSITION: ["target_q_[0-9]+", _ACTION, *_ANGLES],
    VELOCITY: ["target_qd_[0-9]+", _ACTION, *(f.format("(?:velocit(?:y|ies)|data)") for f in _ROS)],
}


def _has_clock(header: Sequence[str]) -> bool:
    return len(header) > 1 and any(_FRAME.fullmatch(c) or _TIME.fullmatch(c) for c in header)


def sheet(path: pathlib.Path) -> Sheet:
    """A CSV or Parquet table with a column of frames or of times. A vector becomes columns."""
    if path.suffix.lower() == ".parquet":
        table = parquet(path).to_pydict()
        rows = [[str(cell) for cell in row] for row in zip(*table.values(), strict=True)]
        found = Sheet(path, list(table), rows, list(range(1, len(rows) + 1)))
        if not (rows and _has_clock(found.header)):
            raise InputError(f"{path} needs rows, and the column frame_index or timestamp.")
    else:
        found = spreadsheet.find(
            path,
            _has_clock,
            "the column frame or time, and one for each joint",
        )
    for name in [n for n in found.header if found.rows[0][found.header.index(n)].startswith("[")]:
        vectors = [re.findall(r"[^\s,\[\]]+", cell) for cell in found.text(name)]
        for row in (row for row, each in enumerate(vectors) if len(each) != len(vectors[0])):
            raise found.fault(row, f"{name} has another length than in the first row.")
        place = found.header.index(name)
        found.header[place : place + 1] = [f"{name}[{n}]" for n in range(len(vectors[0]))]
        for cells, vector in zip(found.rows, vectors, strict=True):
            cells[place : place + 1] = vector
    return found


def parquet(path: pathlib.Path, *columns: str) -> Any:
    """Those of the `columns` that the file has, or else all but LeRobot's statistics."""
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            held = [name for name in file.schema_arrow.names if not name.startswith("stats/")]
            return file.read([name for name in held if name in columns or not columns])
    except (pyarrow.ArrowException, OSError) as error:
        raise footage.unreadable(path, f"damaged ({error})") from error


def _seconds(table: Sheet, column: str) -> np.ndarray:
    if not table.is_numeric(column):
        cells = table.text(column)
        for row, cell in enumerate(cells):
            try:
                dated = cell if "-" in cell[:5] else f"1970-01-02T{cell}+00:00"
                cells[row] = repr(datetime.datetime.fromisoformat(dated).timestamp())
            except ValueError as error:
                raise table.fault(row, f"{column} is {cell!r}, which is not a time.") from error
        return np.array(cells, float)
    ticks, match = table.numbers(column), _TIME.fullmatch(column)
    for row in np.flatnonzero(np.isnan(ticks)).tolist():
        raise table.fault(row, f"{column} is empty.")
    named = _SECONDS.get((match[1] or "").lower()) if match else None
    return ticks * (named or (1e-9 if column == "%time" else clocks.date_unit(ticks[0]) or 1))


def _clock_name(table: Sheet) -> str:
    """The column that says when each row was taken. A frame's number is exact, so it wins."""
    return next(n for form in (_FRAME, _TIME) for n in table.header if form.fullmatch(n))


def _clock(table: Sheet) -> Clock:
    """Its ticks are in the table's order."""
    if _FRAME.fullmatch(column := _clock_name(table)):
        return Clock(table.counts(column).astype(float))
    return Clock(_seconds(table, column), timed=True)


def _counts(table: Sheet, column: str) -> bool:
    """Whether a column only numbers or times the rows. A finger may be called `index` too."""
    if _FRAME.fullmatch(column) or (_TIME.fullmatch(column) and column.casefold() != "t"):
        return True
    if not (_COUNTERS.fullmatch(column) or _TIME.fullmatch(column)):
        return False
    steps = np.diff(table.numbers(column))
    steady = not (steps < 0).any() or not (steps > 0).any()
    return not column or column.casefold().endswith(("episode", "_index")) or steady


def columns(table: Sheet, quantity: str, typed: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """Each joint's name by its column, and notes on the columns that are left out."""
    if typed and all(map(table.has, typed)):
        return {column: units.split(column)[0] for column in typed}, []
    filled = [name for name in table.header if name and table.sample(name)]
    for family in _FAMILIES[quantity]:
        if matches := [m for name in filled if (m := re.fullmatch(family, name, re.I))]:
            found = {}
            for match in matches:
                parts = match.groupdict()
                name = parts.get("joint") or match[0]
                found[match[0]] = f"joint_{parts['number']}" if parts.get("number") else name
            if len(set(found.values())) < len(found):
                found = {column: column for column in found}
            others = names.some(name for name in filled if name not in found)
            return found, [f"{table.path}: {names.some(found, 2)} were used, and not {others}."]
    words = [name for name in filled if not table.is_numeric(name)]
    counters = [name for name in filled if name not in words and _counts(table, name)]
    found = {name: units.split(name)[0] for name in filled if name not in words + counters}
    notes = []
    for left, cause in [(words, "holds no numbers"), (counters, "counts rows or time")]:
        if left := [c for c in left if c != _clock_name(table) and c.casefold() not in _WORKSHEET]:
            notes.append(f"{table.path}: {names.some(left, 20)} {cause}, and was left out.")
    return found, notes


def _series(table: Sheet, found: dict[str, str]) -> tuple[dict, dict[str, str]]:
    """Each joint's rows and values, and its unit. ROS names the joints anew in every row."""
    series: dict[str, list[tuple[np.ndarray, np.ndarray]]] = {}
    stated = {}
    for column, joint in found.items():
        values, cells = table.measures(column)
        if len(named := set(cells) - {""}) > 1:
            raise InputError(f"{table.path}: {column} mixes units. Give it one.")
        number = re.sub(r"^field\..*?([0-9]+)$", r"\1", column)
        naming = [c for c in (f"field.name{number}", f"field.joint_names{number}") if table.has(c)]
        joints = np.array(table.text(naming[0]) if naming else [joint] * len(values))
        for name in dict.fromkeys(joints[~np.isnan(values)].tolist()):
            rows = np.flatnonzero((joints == name) & ~np.isnan(values))
            series.setdefault(name, []).append((rows, values[rows]))
            stated[name] = min(named, default="")
    return {
        n: tuple(map(np.concatenate, zip(*parts, strict=True))) for n, parts in series.items()
    }, stated


def read(table: Sheet, quantity: str, typed: Sequence[str] = (), episode: str = "") -> Log:
    """The joints that are `typed`, or else all. A table of many episodes needs one's name."""
    column = next((c for c in ("episode_index", "episode") if table.has(c)), None)
    if column and len(set(episodes := [names.loose(e) for e in table.text(column)])) > 1:
        if names.loose(episode) not in episodes:
            held = names.some(dict.fromkeys(episodes))
            raise InputError(f"{table.path} holds the episodes {held}. Name one with --episode.")
        table = table.only(np.flatnonzero(np.equal(episodes, names.loose(episode))))
    found, notes = columns(table, quantity, typed)
    clock = _clock(table)
    series, stated = _series(table, found)
    if not series:
        raise InputError(f"{table.path} has no column of numbers besides the frame and the time.")
    if not set(found) <= set(typed):
        every = list(series)
        series = {every[n]: series[every[n]] for n in log.chosen(every, typed, str(table.path))}
    if clock.timed:
        timed = {name: (clock.ticks[rows], values) for name, (rows, values) in series.items()}
        made = Log.of_series(str(table.path), timed)
    else:
        frames, place = np.unique(clock.ticks, return_inverse=True)
        merged = np.full((len(frames), len(series)), np.nan)
        for joint, (rows, values) in zip(merged.T, series.values(), strict=True):
            joint[place[rows[::-1]]] = values[::-1]
            for row in rows[joint[place[rows]] != values]:
                raise table.fault(row, f"frame {clock.ticks[row]:.0f} has two rows that differ.")
        made = Log(str(table.path), list(series), merged, Clock(frames))
    return dataclasses.replace(made, units=stated, notes=tuple(notes))
