"""A caller's arrays as a dataset, which training reads as it does one on disk."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import optimize

from crl_keras.data import images, schema
from crl_keras.data.commands import correlations
from crl_keras.data.schema import Columns
from crl_keras.errors import InputError

LABELS = ("environment", "side", "episode", "direction", "commands")
# Rows of each class, or frames of a log, and episodes of each environment.
_FEWEST_ROWS, _FEWEST_EPISODES = 50, 10
_BATCH = 1024
# About the most rows of `calibration`, and of `test`.
_SCORED = 2000


class Arrays:
    """Training holds one group of rows in ten out, as `validation`.

    Args:
        metadata: Describes the data.
        columns: Those of the schema, and `record`, which counts groups of rows that stay together.
        turn: For each row, its record's place among those of its class.
    """

    def __init__(self, metadata: schema.Metadata, columns: Columns, turn: np.ndarray) -> None:
        self._columns, self._turn = columns, turn
        self._deal(metadata, {"validation": turn % 10 == 1})

    def _deal(self, metadata: schema.Metadata, held: dict[str, np.ndarray]) -> None:
        self._rows = {"train": ~np.any([*held.values()], axis=0), **held}
        self.metadata = dataclasses.replace(
            metadata, training_frames=int(self._rows["train"].sum())
        )
        self.records = {
            s: len(np.unique(self._columns["record"][r])) for s, r in self._rows.items()
        }
        if "commands" in self._columns:
            # The frame before is in another split.
            self._columns["commands"][np.any([r != np.roll(r, 1) for r in held.values()], 0)] = (
                np.nan
            )

    def add_truth(self, typed: Any) -> None:
        """Takes true (N, latents), and holds a further fifth out as `calibration` and `test`.

        Each contrast is given the column that it changes most, which only decides the scores.
        """
        truth, names = np.asarray(typed), self.metadata.contrasts
        rows = len(self._turn)
        if (
            truth.ndim != 2
            or len(truth) != rows
            or truth.shape[1] < len(names)
            or truth.dtype.kind not in "iuf"
        ):
            raise InputError(
                f"The true latents must be numbers of shape ({rows}, {len(names)} or more), with a "
                f"column for each of {', '.join(names)}; got {truth.dtype} {truth.shape}."
            )
        if not (np.isfinite(truth).all() and np.ptp(truth, axis=0).all()):
            raise InputError("Each column of the true latents must be finite, and must vary.")
        effects = self._effects((truth - truth.mean(axis=0)) / truth.std(axis=0))
        # An intervention moves descendants too, but a wrong order must take some effect near 0.
        order = optimize.linear_sum_assignment(np.log(effects + 0.01), maximize=True)[1]
        self._columns["joints"] = truth[:, order].astype(np.float32)
        few = self._turn < np.quantile(self._turn, min(10 * _SCORED / rows, 1)) + 10
        matched = ", ".join(f"{name} by column {n}" for name, n in zip(names, order, strict=True))
        more: dict[str, Any] = {
            "optional_columns": (*self.metadata.optional_columns, "joints"),
            "notes": (
                f"Of the {truth.shape[1]} true latents, counted from 0, these score: {matched}.",
            ),
        }
        held = {"validation": self._rows["validation"]}
        held |= {
            split: few & (self._turn % 10 == n) for split, n in [("calibration", 4), ("test", 7)]
        }
        self._deal(dataclasses.replace(self.metadata, **more), held)

    def _effects(self, truth: np.ndarray) -> np.ndarray:
        """(contrasts, latents): how far each changes each."""
        columns, design, count = self._columns, self.metadata.design, len(self.metadata.contrasts)
        environment, steps = columns["environment"], np.diff(truth, axis=0, prepend=truth[:1])
        if design.logged:
            told = ~np.isnan(columns["commands"][:, 0])
            return np.abs(correlations(columns["commands"][told], steps[told]))
        if design.staged:
            inside = columns["frame_index"] > 0
            return np.array(
                [np.abs(steps[inside & (environment == k)]).mean(0) for k in range(count)]
            )
        effects = []
        for own in (environment == 1 + k for k in range(count)):
            pair = [own & (columns["side"] == s) for s in (0, 1)]
            first, second = (
                truth[r] for r in (pair if design.sides == 2 else (own, environment == 0))
            )
            effects.append(np.hypot(first.mean(0) - second.mean(0), first.std(0) - second.std(0)))
        return np.array(effects)

    def stored(self, split: str) -> Iterator[dict[str, Any]]:
        """The split as records of the schema. Stills are put together, to be read faster."""
        rows, record = np.flatnonzero(self._rows[split]), self._columns["record"]
        starts = np.flatnonzero(np.diff(record[rows], prepend=-1))
        for part in np.split(rows, starts[:: 1 if self.metadata.design.moving else 32][1:]):
            columns = {n: column[part] for n, column in self._columns.items() if n != "record"}
            yield columns | {
                "name": f"rows_from_{part[0]}",
                "views": schema.compress(columns["views"]),
            }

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


def _column(name: str, typed: Any, count: int) -> np.ndarray:
    column = np.asarray(typed)
    column = column[:, 0] if column.shape == (count, 1) else column
    if column.shape != (count,):
        raise InputError(
            f"`{name}` needs one value for each of the {count} rows of x; got {column.shape}."
        )
    if column.dtype.kind == "f" and name != "side" and np.isnan(column).any():
        raise InputError(f"`{name}` is NaN in row {np.isnan(column).argmax()}.")
    return column


def _signs(name: str, typed: Any, count: int, allowed: Sequence[int]) -> np.ndarray:
    """The last of the `allowed` values is that of None and NaN."""
    try:
        column = np.nan_to_num(_column(name, typed, count).astype(float), nan=allowed[-1])
    except InputError:
        raise
    except (TypeError, ValueError):
        column = np.array([np.inf])
    if not np.isin(column, allowed).all():
        raise InputError(f"`{name}` must be {allowed[0]} or {allowed[1]}, or else {allowed[2]}.")
    return column.astype(np.int32)


def _environments(typed: Any, count: int) -> tuple[tuple[str, ...], np.ndarray]:
    """Their names in order, with the observational one first whether or not it has rows."""
    column = _column("environment", typed, count)
    found, index = np.unique(
        column.astype(str) if column.dtype == object else column, return_inverse=True
    )
    spelled = [
        schema.OBSERVATIONAL if n.casefold() == schema.OBSERVATIONAL else n
        for n in found.astype(str).tolist()
    ]
    names = (
        schema.OBSERVATIONAL,
        *sorted(
            set(spelled) - {schema.OBSERVATIONAL},
            key=lambda n: [int(p) if p.isdecimal() else p for p in re.split(r"(\d+)", n)],
        ),
    )
    if not 1 < len(names) <= schema.MOST_ENVIRONMENTS + 1:
        raise InputError(
            f"There are {len(names) - 1} environments besides `observational`, and there must be "
            f"from 1 to {schema.MOST_ENVIRONMENTS}: one for each latent."
        )
    return names, np.array([names.index(name) for name in spelled], np.int32)[index]


def _episodes(typed: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's episode, counted from 0, and its place there."""
    column = _column("episode", typed, count) if typed is not None else np.zeros(count)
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
    columns = _columns(views, index, np.arange(len(views)), 0 * index) | {"side": sides}
    return Arrays(metadata, columns, _turns(classes))


def episodes(x: Any, episode: Any, environment: Any, direction: Any) -> Arrays:
    """One latent moves in each episode."""
    views = images.as_views(x)
    (names, index), (record, place) = (
        _environments(environment, len(views)),
        _episodes(episode, len(views)),
    )
    columns = _columns(views, index - 1, record, place)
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
    return Arrays(metadata, columns, _turns(own)[record])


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
    moves = np.roll(told, 1, axis=0).astype(np.float32)
    moves[place == 0] = np.nan
    joints, sizes = tuple(f"joint_{n}" for n in range(told.shape[1])), np.abs(told)
    more = {
        "optional_columns": ("commands",),
        "distances": bool(np.any((sizes > 0) & (sizes < 0.99 * sizes.max(axis=0)))),
    }
    metadata = _metadata("log", views, (schema.OBSERVATIONAL,), joints, **more)
    return Arrays(
        metadata, _columns(views, 0 * record, record, place) | {"commands": moves}, record
    )


def given(x: Any, labels: Mapping[str, Any]) -> Arrays:
    """From the arguments of `crl_keras.fit` that are among `LABELS`, which show the design."""
    named = {name for name, value in labels.items() if value is not None}
    environment, side, episode, direction, commands = map(labels.get, LABELS)
    if named - {"episode"} == {"commands"}:
        return logged(x, commands, episode)
    if named - {"direction"} == {"episode", "environment"}:
        return episodes(x, episode, environment, direction)
    if named - {"side"} == {"environment"}:
        return stills(x, environment, side)
    raise InputError(
        "Give `environment`, and `side` if its interventions are paired; or `environment` and "
        "`episode`, and any `direction`; or `commands`, and any `episode`."
    )


def _columns(
    views: np.ndarray, environment: np.ndarray, record: np.ndarray, place: np.ndarray
) -> Columns:
    side = np.full(len(views), schema.UNPAIRED)
    labels = {"environment": environment, "record": record, "frame_index": place, "side": side}
    return {"views": views} | {name: column.astype(np.int32) for name, column in labels.items()}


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
    plain = dataclasses.replace(plain, **more)
    return dataclasses.replace(plain, architecture=_architecture(views, plain))


def _architecture(views: np.ndarray, metadata: schema.Metadata) -> str:
    """Large views of a still scene have networks of their own."""
    *sides, channels = metadata.image_size
    if metadata.vectors or metadata.hard or min(sides) < 96 or any(side % 8 for side in sides):
        return "plain"
    sample = images.coarse(views[images.at_most(len(views), 255)]).astype(np.int16)
    if np.mean(np.abs(sample - np.median(sample, axis=0)) > images.CHANGE) > 0.1:
        return "plain"
    return "compact" if channels == 1 else "pretrained" if metadata.design.moving else "plain"


def encoder(architecture: str, metadata: schema.Metadata) -> str:
    """A sentence that says which one it is."""
    plain = "a perceptron" if metadata.vectors else "a small convolutional network"
    kinds = {
        "plain": f"{plain}, which needs no still background",
        "compact": "the one for grey images from still cameras",
        "pretrained": "the one for colour video from still cameras",
        "paper": "the paper's",
    }
    return f"The encoder is {kinds[architecture]} (`{architecture}`)."
