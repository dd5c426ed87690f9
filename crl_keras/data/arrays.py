"""A caller's arrays as a dataset, which training reads as it does one on disk."""

from __future__ import annotations

import dataclasses
from collections.abc import Generator, Sequence
from typing import Any

import numpy as np

from crl_keras.data import images, schema
from crl_keras.data.schema import Columns
from crl_keras.errors import InputError

# Rows of each class, or frames of a log, and episodes of each environment.
_FEWEST_ROWS, _FEWEST_EPISODES = 50, 10
_BATCH = 1024


class Arrays:
    """One group of rows in ten is held out, as `validation`."""

    def __init__(self, metadata: schema.Metadata, columns: Columns, held: np.ndarray) -> None:
        self.metadata = dataclasses.replace(metadata, training_frames=int(np.sum(~held)))
        self._columns, self._rows = columns, {"train": ~held, "validation": held}
        self.records = {s: len(np.unique(columns["record"][r])) for s, r in self._rows.items()}

    def frames(self, split: str, columns: Sequence[str]) -> Generator[Columns]:
        rows = np.flatnonzero(self._rows[split])
        record = np.unique(self._columns["record"][rows], return_inverse=True)[1]
        for part in (np.s_[start : start + _BATCH] for start in range(0, len(rows), _BATCH)):
            yield {
                n: record[part] if n == "record" else self._columns[n][rows[part]] for n in columns
            }

    def read(self, split: str, columns: Sequence[str]) -> Columns:
        batches = list(self.frames(split, columns))
        return {name: np.concatenate([batch[name] for batch in batches]) for name in columns}


def _column(name: str, given: Any, count: int) -> np.ndarray:
    column = np.asarray(given)
    column = column[:, 0] if column.shape == (count, 1) else column
    if column.shape != (count,):
        raise InputError(
            f"`{name}` needs one value for each of the {count} rows of x; got {column.shape}."
        )
    if column.dtype.kind == "f" and name != "side" and np.isnan(column).any():
        raise InputError(f"`{name}` is NaN in row {np.isnan(column).argmax()}.")
    return column


def _signs(name: str, given: Any, count: int, allowed: Sequence[int]) -> np.ndarray:
    """The last of the `allowed` values is that of None and NaN."""
    try:
        column = np.nan_to_num(_column(name, given, count).astype(float), nan=allowed[-1])
    except InputError:
        raise
    except (TypeError, ValueError):
        column = np.array([np.inf])
    if not np.isin(column, allowed).all():
        raise InputError(f"`{name}` must be {allowed[0]} or {allowed[1]}, or else {allowed[2]}.")
    return column.astype(np.int32)


def _environments(given: Any, count: int) -> tuple[tuple[str, ...], np.ndarray]:
    """Their names in order, with the observational one first whether or not it has rows."""
    column = _column("environment", given, count)
    found, index = np.unique(
        column.astype(str) if column.dtype == object else column, return_inverse=True
    )
    typed = [
        schema.OBSERVATIONAL if n.casefold() == schema.OBSERVATIONAL else n
        for n in found.astype(str).tolist()
    ]
    names = (
        schema.OBSERVATIONAL,
        *sorted(
            set(typed) - {schema.OBSERVATIONAL},
            key=lambda n: (len(n), n) if n[-1:].isdigit() else (0, n),
        ),
    )
    if not 1 < len(names) <= schema.MOST_ENVIRONMENTS + 1:
        raise InputError(
            f"There are {len(names) - 1} environments besides `observational`, and there must be "
            f"from 1 to {schema.MOST_ENVIRONMENTS}: one for each latent."
        )
    return names, np.array([names.index(name) for name in typed], np.int32)[index]


def _episodes(given: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's episode, counted from 0, and its place there."""
    column = _column("episode", given, count) if given is not None else np.zeros(count)
    starts = np.r_[True, column[1:] != column[:-1]]
    if starts.sum() != len(np.unique(column)):
        raise InputError("The rows of each episode must lie together, in the order of their time.")
    episode = np.cumsum(starts) - 1
    return episode, np.arange(count) - np.flatnonzero(starts)[episode]


def _enough(counts: dict[str, int], least: int, what: str) -> None:
    for name, count in counts.items():
        if count < least:
            raise InputError(f"There are too few {what}: {name} has {count}, and needs {least}.")


def _turns(classes: np.ndarray) -> np.ndarray:
    """Each entry's place among those of its class."""
    order, places = np.argsort(classes, kind="stable"), np.empty(len(classes), int)
    places[order] = np.arange(len(classes)) - np.searchsorted(classes[order], classes[order])
    return places


def stills(x: Any, environment: Any, side: Any) -> Arrays:
    """Pairs of interventions if there are sides, and otherwise one on each latent."""
    views = images.as_views(x)
    names, index = _environments(environment, len(views))
    sides = np.full(len(views), schema.UNPAIRED, np.int32)
    if side is not None:
        sides = np.where(index == 0, sides, _signs("side", side, len(views), (0, 1, -1)))
        if side_less := set(index[sides < 0].tolist()) - {0}:
            if side_less & set(index[sides >= 0].tolist()):
                raise InputError("`side` must be 0 or 1 in every row of an intervention.")
            # An environment with no sides is the observational one, whatever it is called.
            kept = [n for n in range(1, len(names)) if n not in side_less]
            names = (names[0], *(names[n] for n in kept))
            index = np.where(sides < 0, 0, np.searchsorted(kept, index) + 1).astype(np.int32)
    elif not (index == 0).any():
        raise InputError("Without `side`, one environment must be named 'observational'.")
    classes = 3 * index + sides + 1
    counts = np.bincount(classes, minlength=3 * len(names)).reshape(-1, 3)
    if side is None:
        _enough(dict(zip(names, counts[:, 0], strict=True)), _FEWEST_ROWS, "points")
    else:
        each = {
            f"side {s} of {n}": c[1 + s]
            for n, c in zip(names[1:], counts[1:], strict=True)
            for s in (0, 1)
        }
        _enough(each or {"any pair": 0}, _FEWEST_ROWS, "points")
    paired = names[1:] * (side is not None)
    metadata = _metadata("none", views, names, names[1:], paired=paired, hard=not paired)
    columns = {"views": views, "environment": index, "side": sides, "record": np.arange(len(views))}
    return Arrays(metadata, columns, _turns(classes) % 10 == 9)


def episodes(x: Any, episode: Any, environment: Any, direction: Any) -> Arrays:
    """One latent moves in each episode."""
    views = images.as_views(x)
    (names, index), (record, place) = (
        _environments(environment, len(views)),
        _episodes(episode, len(views)),
    )
    columns = {"views": views, "environment": index - 1, "record": record, "frame_index": place}
    if direction is not None:
        columns["direction"] = _signs("direction", direction, len(views), (1, -1, 0))
    if views.ndim == 3 and not columns.get("direction", np.zeros(1)).all():
        raise InputError("Episodes of vectors need each one's `direction`, or `commands`.")
    if not index.all() or (np.diff(index)[place[1:] > 0] != 0).any():
        raise InputError(
            "Each episode needs one environment throughout, which is not observational."
        )
    if np.bincount(record).min() < 3:
        raise InputError("Each episode needs three frames or more.")
    own = index[place == 0]
    _enough(dict(zip(names[1:], np.bincount(own)[1:], strict=True)), _FEWEST_EPISODES, "episodes")
    optional = ("direction",) * (direction is not None)
    metadata = _metadata("episode", views, names[1:], names[1:], optional_columns=optional)
    return Arrays(metadata, columns, (_turns(own) % 10 == 9)[record])


def logged(x: Any, commands: Any, episode: Any) -> Arrays:
    """Row i of `commands` is the move that leads from row i of `x` to the next."""
    views, told = images.as_views(x), np.asarray(commands)
    if told.ndim != 2 or len(told) != len(views) or told.dtype.kind not in "biuf":
        raise InputError(
            f"`commands` must be numbers of shape ({len(views)}, joints); got {told.shape}."
        )
    if not np.isfinite(told).all() or not told.any(axis=0).all():
        raise InputError("`commands` must be finite, and must move every joint.")
    _enough({"the log": len(views)}, 6 * _FEWEST_ROWS, "frames")
    place = _episodes(episode, len(views))[1]
    record = np.cumsum(place % schema.FRAMES_A_RECORD == 0) - 1
    held = record % 10 == 1
    moves = np.roll(told, 1, axis=0).astype(np.float32)
    moves[(place == 0) | (held != np.roll(held, 1))] = np.nan
    joints, sizes = tuple(f"joint_{n}" for n in range(told.shape[1])), np.abs(told)
    more = {
        "optional_columns": ("commands",),
        "distances": bool(np.any((sizes > 0) & (sizes < 0.99 * sizes.max(axis=0)))),
    }
    metadata = _metadata("log", views, (schema.OBSERVATIONAL,), joints, **more)
    columns = {"views": views, "environment": 0 * record, "record": record, "frame_index": place}
    return Arrays(metadata, columns | {"commands": moves}, held)


def _metadata(
    grouping: str,
    views: np.ndarray,
    environments: Sequence[str],
    joints: Sequence[str],
    **more: Any,
) -> schema.Metadata:
    cameras = tuple(f"camera_{index}" for index in range(views.shape[1]))
    plain = schema.Metadata(
        grouping,
        cameras,
        views.shape[2:],
        tuple(environments),
        (),
        tuple(joints),
        tuple(joints),
        (),
    )
    return dataclasses.replace(plain, **more)
