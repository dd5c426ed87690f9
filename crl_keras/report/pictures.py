"""The figures that show a dataset or a trained pipeline."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from crl_keras.data import reading, schema
from crl_keras.pipeline import Pipeline
from crl_keras.report import figures

_SHOWN_FRAMES = 4


def _first_records(dataset: reading.Dataset, count: int) -> schema.Columns:
    names = ["views", "environment", "side", "record"]
    batches = []
    with contextlib.closing(dataset.frames("train", names)) as frames:
        for batch in frames:
            batches.append(batch)
            if batch["record"][-1] >= count:
                break
    return {name: np.concatenate([batch[name] for batch in batches]) for name in names}


def interventions(dataset: reading.Dataset, environments: Sequence[str]) -> str:
    """The first training record's observational pose, and its poses in `environments`."""
    metadata, frames = dataset.metadata, _first_records(dataset, 1)

    def views(environment: str, side: int) -> np.ndarray:
        wanted = frames["environment"] == metadata.environments.index(environment)
        return frames["views"][np.argmax(wanted & (frames["side"] == side)), ..., 0] / 255

    sides = {0: "side 0\n", 1: "side 1\n"} if metadata.paired else {schema.UNPAIRED: ""}
    anchor = views(schema.OBSERVATIONAL, schema.UNPAIRED)
    grid = [[anchor, *(views(name, side) for name in environments)] for side in sides]
    return figures.image_grid(
        np.concatenate(np.swapaxes(grid, 1, 2)),
        [label + camera for label in sides.values() for camera in metadata.cameras],
        [schema.OBSERVATIONAL, *environments],
    )


def _episodes(dataset: reading.Dataset) -> str:
    """The first episodes, one a column, from the first camera."""
    metadata = dataset.metadata
    frames = _first_records(dataset, len(metadata.environments))
    columns, names = [], []
    for record in np.unique(frames["record"])[: len(metadata.environments)]:
        rows = np.flatnonzero(frames["record"] == record)
        shown = rows[np.linspace(0, len(rows) - 1, _SHOWN_FRAMES).round().astype(int)]
        columns.append(frames["views"][shown, 0, ..., 0] / 255)
        names.append(metadata.environments[frames["environment"][rows[0]]])
    labels = ["start", *[""] * (_SHOWN_FRAMES - 2), "end"]
    return figures.image_grid(np.swapaxes(columns, 0, 1), labels, names)


def samples(dataset: reading.Dataset) -> str:
    """Something of every environment."""
    if dataset.metadata.design == "video":
        return _episodes(dataset)
    return interventions(dataset, dataset.metadata.contrasts)


def angles(true: np.ndarray, estimated: np.ndarray, joints: Sequence[str]) -> str:
    errors = zip(joints, np.mean((true - estimated) ** 2, axis=0), strict=True)
    return figures.scatter(true, estimated, [f"{name}: MSE {error:.3f}" for name, error in errors])


def graph(edges: Sequence[Mapping[str, Any]], names: Sequence[str]) -> str:
    """`edges` are those of `trust/graph.py`, as metrics.json lists them."""
    arrows = {
        (e["parent"], e["child"]): f"{e['strength']:.2f}\n{e['stability']:.0%}" for e in edges
    }
    return figures.graph(names, arrows)


def reconstructions(
    pipeline: Pipeline, metadata: schema.Metadata, rows: Mapping[str, np.ndarray]
) -> str:
    """Labelled rows of uint8 images, and what each stage makes of the last of them."""
    *_, views = rows.values()
    decoded = pipeline.batched(pipeline.reconstructions)({"views": views})
    images = np.array([*(row / 255 for row in rows.values()), decoded["ae1"], decoded["ae2"]])
    return figures.image_grid(
        images.reshape(len(images), -1, *views.shape[2:4]),
        [*rows, "AE1", "AE1 and AE2"],
        list(metadata.cameras) * len(views),
    )
