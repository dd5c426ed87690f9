"""Guesses which way each episode's move went, from its pixels alone (docs/method.md).

A network that is not told the directions can learn each episode's by heart, when there are few.
But two moves through similar poses sweep their silhouettes either the same way or opposite ways,
and those comparisons settle all directions of an environment at once, up to one common sign.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np
from scipy import linalg, ndimage

from crl_keras.data import schema
from crl_keras.data.images import CHANGE, coarse, evenly, gain

_MOMENTS, _GRID = 5, 16
# Episodes of an environment with which the others are compared.
_ANCHORS = 400
_ROUNDS, _SHARPNESS, _SURE = 10, 4.5, 0.97


def _silhouettes(views: np.ndarray, background: np.ndarray) -> np.ndarray:
    """Where the moving part is at each of an episode's moments: blurred unit vectors."""
    frames = views[evenly(len(views), _MOMENTS)].astype(np.float32)
    # The episode's own empty scene, so that whatever lies about in it drops out.
    emptiest = np.abs(frames - gain(frames[0], background) * background).argmin(axis=0)
    moving = np.abs(frames - np.take_along_axis(frames, emptiest[None], axis=0)) > CHANGE
    rows, columns = (
        ndimage.gaussian_filter1d(np.eye(size, dtype="f"), 0.75 * size / _GRID)[:: size // _GRID]
        for size in frames.shape[2:]
    )
    blurred = np.sqrt(rows @ moving.astype(np.float32) @ columns.T).reshape(_MOMENTS, -1)
    return blurred / (np.linalg.norm(blurred, axis=1, keepdims=True) + 1e-6)


def _sweeps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For two sets of episodes: positive where a pair goes the same way, negative if opposite.

    It is an inner product of the areas that they sweep, so it tells the sense of a rotation even
    where a link looks the same after half a turn.
    """
    alike = np.einsum("...ad,...bd->...ab", first, second, optimize=True) ** 4
    along = alike[..., :-1, :-1] * alike[..., 1:, 1:]
    return np.sum(along - alike[..., :-1, 1:] * alike[..., 1:, :-1], axis=(-2, -1))


def _synchronised(episodes: np.ndarray) -> np.ndarray:
    """From one environment's silhouettes, each episode's direction, with a size for its surety."""
    stride = -(-len(episodes) // _ANCHORS)
    sizes = np.sqrt(np.abs(_sweeps(episodes, episodes))) + 1e-6
    parts = np.array_split(episodes, -(-len(episodes) // _ANCHORS))
    cosines = np.concatenate([_sweeps(part[:, None], episodes[None, ::stride]) for part in parts])
    cosines /= sizes[:, None] * sizes[::stride]
    votes = cosines * np.abs(cosines)
    np.fill_diagonal(votes[::stride], 0)
    weight = np.abs(votes).sum(axis=1)
    # An episode that is like no other stays unsure.
    weight += 0.3 * np.median(weight) + 1e-12
    root = np.sqrt(weight[::stride])
    found = linalg.eigh(votes[::stride] / root / root[:, None])[1][:, -1]
    found /= np.abs(found).mean()
    for _ in range(_ROUNDS):
        every = np.tanh(_SHARPNESS * (votes @ found) / weight)
        found = every[::stride]
    return every


def _episodes(dataset: schema.Data) -> Iterator[np.ndarray]:
    batches = dataset.frames("train", ["record", "views"])
    frames = (row for b in batches for row in zip(b["record"], coarse(b["views"]), strict=True))
    for _, rows in itertools.groupby(frames, key=lambda row: row[0]):
        yield np.array([views for _, views in rows])


def guess(
    dataset: schema.Data, sample: np.ndarray, environment: np.ndarray, known: np.ndarray
) -> np.ndarray:
    """For each training episode 1 or -1, or 0 if it is unsure.

    Args:
        dataset: Of video.
        sample: Some of its frames, which show the still scene.
        environment: Each episode's.
        known: The directions that were given, which are kept, and 0 for the others.
    """
    if known.all():
        return known
    background = np.median(coarse(sample), axis=0).astype(np.float32)
    silhouettes = np.array([_silhouettes(views, background) for views in _episodes(dataset)])
    found = np.zeros(len(known), np.int32)
    for rows in (environment == each for each in np.unique(environment)):
        surety = _synchronised(silhouettes[rows])
        surety *= -1 if surety @ known[rows] < 0 else 1
        found[rows] = np.sign(surety) * (np.abs(surety) > _SURE)
    return np.where(known, known, found)
