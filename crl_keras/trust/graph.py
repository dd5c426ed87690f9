"""The causal graph among the latent coordinates, under hard interventions.

A hard intervention on coordinate j removes its mechanism z_j = w . z + noise. So its score
difference from the observational data points along e_j - w, and is zero outside j and j's parents.

Reading w from that score difference pose by pose fails, because the latent is noisy: a grandparent
that is seen well stands in for a parent that is seen badly. But the mechanism's score has the same
mean on both sides of every other pair, whatever the noise. That gives one linear equation in w for
each pair, and they are what is solved here.
"""

from __future__ import annotations

import dataclasses

import numpy as np

# A weaker effect is put down to the coordinates' own slight mixing.
_WEAKEST, _WEAKEST_SINGLE = 0.08, 0.15
# So many standard errors keep chance from giving an edge among a few dozen candidates.
_ERRORS = 4.0
_RESAMPLES, _LEAST_STABILITY = 100, 0.5


@dataclasses.dataclass(frozen=True)
class Edge:
    """From one coordinate to another.

    Attributes:
        strength: How far the child moves, directly, when the parent goes from one side of its pair
            to the other. The unit is the distance between the sides of the child's own pair.
        stability: The share of random halves of the data in which the edge is found.
    """

    parent: int
    child: int
    strength: float
    stability: float


def _strengths(active: np.ndarray, contrast: np.ndarray, side: np.ndarray) -> np.ndarray:
    """(2, parents, children): each effect, and what is left of it once mixing is taken off."""
    count, classes = active.shape[1], 2 * contrast + side
    sums = np.transpose([np.bincount(classes, column, 2 * count) for column in active.T])
    means = sums / np.maximum(np.bincount(classes, minlength=2 * count), 1)[:, None]
    shifts = means[0::2] - means[1::2]
    own = np.diagonal(shifts)
    total = np.divide(shifts, own, out=np.eye(count), where=own != 0)
    direct = np.linalg.pinv(total)
    # Under its own pair a child ignores its parents, but not what it is mixed with.
    centred = active - means[classes]
    slopes = np.zeros((count, count))
    for child in range(count):
        rows = centred[contrast == child]
        slopes[:, child] = rows.T @ rows[:, child] / (np.sum(rows**2, axis=0) + 1e-12)
    mixed = np.divide(slopes * own[:, None], own, out=np.zeros_like(slopes), where=own != 0)
    return np.minimum(np.abs(direct), np.abs([direct, direct + mixed])) * (1 - np.eye(count))


def _acyclic(strengths: np.ndarray) -> np.ndarray:
    """Which edges to keep: the strong ones, but for the weakest of any cycle."""
    kept, reaches = np.zeros(strengths.shape, bool), np.eye(len(strengths), dtype=bool)
    for parent, child in sorted(np.argwhere(strengths >= _WEAKEST), key=lambda e: -strengths[*e]):
        if not reaches[child, parent]:
            kept[parent, child] = True
            reaches |= np.outer(reaches[:, parent], reaches[child])
    return kept


def paired(active: np.ndarray, contrast: np.ndarray, side: np.ndarray) -> list[Edge]:
    """From (N, K) coordinates, of which the i-th belongs to pair i, and each pose's labels."""
    columns = [column[contrast >= 0] for column in (active, contrast, side)]
    (strengths, unmixed), random = _strengths(*columns), np.random.default_rng(0)
    halves = (random.random(len(columns[0])) < 0.5 for _ in range(_RESAMPLES))
    found = np.array([_strengths(*(column[half] for column in columns)) for half in halves])
    # Taking mixing off weakens true edges too, so it decides which exist and not which way they go.
    stability = np.mean([_acyclic(whole * (left >= _WEAKEST)) for whole, left in found], axis=0)
    strengths *= unmixed >= np.maximum(_ERRORS * found[:, 1].std(axis=0), _WEAKEST)
    return [
        Edge(parent, child, float(strengths[parent, child]), float(stability[parent, child]))
        for parent, child in np.argwhere(
            _acyclic(strengths) & (stability > _LEAST_STABILITY)
        ).tolist()
    ]


def order(active: np.ndarray, contrast: np.ndarray) -> np.ndarray:
    """A causal order, from one hard intervention on each coordinate: it moves the descendants."""
    usual, count = active[contrast < 0], active.shape[1]
    scaled = (active - usual.mean(axis=0)) / (usual.std(axis=0) + 1e-12)
    moved = np.zeros((count, count))
    for index in range(count):
        own = scaled[contrast == index]
        moved[index] = np.hypot(own.mean(axis=0), np.log(own.std(axis=0) + 1e-12))
    net = np.maximum(moved - moved.T, 0)
    found: list[int] = []
    while len(found) < count:
        # The next is the one that the others which are left move least.
        left = [index for index in range(count) if index not in found]
        found.append(left[net[np.ix_(left, left)].max(axis=0).argmin()])
    return np.array(found)


def single(active: np.ndarray, contrast: np.ndarray, side: np.ndarray) -> list[Edge]:
    """From one hard intervention on each coordinate. A strength is in standard deviations.

    Each coordinate is regressed on those before it, in every environment but its own. There it has
    no parents, so what dependence is left comes from mixing, and is taken off.
    """
    scaled = (active - active.mean(axis=0)) / (active[contrast < 0].std(axis=0) + 1e-12)
    ordered, random, edges = order(active, contrast), np.random.default_rng(0), []

    def strengths(place: int, rows: np.ndarray) -> np.ndarray:
        inputs = np.c_[scaled[rows][:, ordered[:place]], np.ones(len(rows))]
        own, target = contrast[rows] == ordered[place], scaled[rows, ordered[place]]
        usual, mixed = (np.linalg.lstsq(inputs[r], target[r])[0][:-1] for r in (~own, own))
        return np.minimum(np.abs(usual), np.abs(usual - mixed))

    for place in range(1, len(ordered)):
        found = strengths(place, np.arange(len(active)))
        halves = [np.flatnonzero(random.random(len(active)) < 0.5) for _ in range(_RESAMPLES // 5)]
        stability = np.mean([strengths(place, half) >= _WEAKEST_SINGLE for half in halves], axis=0)
        for parent in np.flatnonzero((found >= _WEAKEST_SINGLE) & (stability > _LEAST_STABILITY)):
            pair = int(ordered[parent]), int(ordered[place])
            edges.append(Edge(*pair, float(found[parent]), float(stability[parent])))
    return edges
