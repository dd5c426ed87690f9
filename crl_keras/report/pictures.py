"""The figures that show a dataset or a trained pipeline."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from crl_keras.data import reading, schema
from crl_keras.data.images import evenly
from crl_keras.method.pipeline import Pipeline
from crl_keras.report import figures

_SHOWN_FRAMES = 4


def _first_of_each(dataset: reading.Dataset) -> dict[tuple[str, int], np.ndarray]:
    """By environment and side, the views (frames, *image_shape) of its first training record."""
    metadata = dataset.metadata
    count = len(metadata.environments) + len(metadata.paired)
    found: dict[tuple[str, int], tuple[int, list[np.ndarray]]] = {}
    names = ["views", "environment", "side", "record"]
    with contextlib.closing(dataset.frames("train", names)) as batches:
        frames = (row for batch in batches for row in zip(*(batch[n] for n in names), strict=True))
        for views, environment, side, record in frames:
            first, kept = found.setdefault((metadata.environments[environment], side), (record, []))
            if record == first:
                kept.append(views / 255)
            elif len(found) == count:
                break
    return {kind: np.array(kept) for kind, (_, kept) in found.items()}


def interventions(dataset: reading.Dataset, environments: Sequence[str]) -> str:
    """The first observational pose, and the first in each of `environments`: one anchor's."""
    metadata, found = dataset.metadata, _first_of_each(dataset)
    blank = np.full((1, *metadata.image_shape), 0.5)
    sides = {0: "side 0\n", 1: "side 1\n"} if metadata.paired else {schema.UNPAIRED: ""}
    anchor = (schema.OBSERVATIONAL, schema.UNPAIRED)
    grid = [
        [found.get(kind, blank)[0] for kind in (anchor, *((name, side) for name in environments))]
        for side in sides
    ]
    return figures.image_grid(
        np.concatenate(np.swapaxes(grid, 1, 2)),
        [label + camera for label in sides.values() for camera in metadata.cameras],
        [schema.OBSERVATIONAL, *environments],
    )


def _episodes(dataset: reading.Dataset) -> str:
    """Each environment's first episode, one a column, from the first camera; or a log's start."""
    found = _first_of_each(dataset)
    columns = [views[evenly(len(views), _SHOWN_FRAMES), 0] for views in found.values()]
    labels = ["start", *[""] * (_SHOWN_FRAMES - 2), "end"]
    if dataset.metadata.design.logged:
        (views,) = found.values()
        shown = views[evenly(len(views), _SHOWN_FRAMES)].swapaxes(0, 1)
        return figures.image_grid(shown, dataset.metadata.cameras, labels)
    return figures.image_grid(np.swapaxes(columns, 0, 1), labels, [name for name, _ in found])


def samples(dataset: reading.Dataset) -> str:
    """Something of every environment."""
    if dataset.metadata.design.moving:
        return _episodes(dataset)
    return interventions(dataset, dataset.metadata.contrasts)


def angles(true: np.ndarray, estimated: np.ndarray, joints: Sequence[str]) -> str:
    errors = zip(joints, np.mean((true - estimated) ** 2, axis=0), strict=True)
    return figures.scatter(true, estimated, [f"{name}: MSE {error:.3g}" for name, error in errors])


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
    shown = (*(row / 255 for row in rows.values()), decoded["ae1"], decoded["ae2"])
    images = np.array(np.broadcast_arrays(*shown))
    return figures.image_grid(
        images.reshape(len(images), -1, *views.shape[2:]),
        [*rows, "AE1", "AE1 and AE2"],
        list(metadata.cameras) * len(views),
    )
