"""What held-out data says of each coordinate, for each design, with no labels (docs/trust.md).

The tables hold `active` beside the columns that training saw.
"""

from __future__ import annotations

import dataclasses

import numpy as np
from scipy import stats

from crl_keras.data import commands
from crl_keras.data.schema import Metadata
from crl_keras.data.storage import Table
from crl_keras.method import contrasts
from crl_keras.trust import graph


@dataclasses.dataclass(frozen=True)
class Evidence:
    """Each array has an entry for each coordinate.

    Attributes:
        own: The contrast that the coordinate is judged on.
        separation: How well it follows that contrast on held-out data, `error` a bound on the
            standard error of that, and `trained` the same on the training data.
        mixing: About the share of it that belongs to other joints.
        levels: The separations below which it has failed, and below which it is doubtful.
        followed: What it is to follow, for a message.
        faults: Further failures, each with whether it applies to each coordinate.
    """

    own: np.ndarray
    separation: np.ndarray
    error: np.ndarray
    trained: np.ndarray
    mixing: np.ndarray
    levels: tuple[float, float]
    followed: str = "its intervention"
    faults: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)


def unexplained(target: np.ndarray, others: np.ndarray) -> float:
    """The share of the (N,) `target`'s variance that no line in the (N, M) `others` explains."""
    target, others = (each - each.mean(axis=0, dtype=float) for each in (target, others))
    left = target - others @ np.linalg.lstsq(others, target)[0]
    return float(left @ left / (target @ target)) if np.ptp(target) else 0.0


def _area(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each column, the chance that a row of `first` exceeds one of `second`."""
    if not (len(first) and len(second)):
        return np.full(first.shape[1], 0.5)
    wins = stats.mannwhitneyu(first, second, method="asymptotic").statistic
    return wins / len(first) / len(second)


def _areas(
    classes: list[list[tuple[np.ndarray, np.ndarray]]], own: np.ndarray | None, signed: bool
) -> tuple[np.ndarray, ...]:
    """The first four fields of `Evidence`, from each contrast's two classes in both splits."""
    trained, found = (np.transpose([_area(*pair) for pair in split]) for split in classes)
    if signed:
        # A coordinate's sign is arbitrary, so the training data chooses it.
        found, trained = (np.where(trained < 0.5, 1 - a, a) for a in (found, trained))
    own = trained.argmax(axis=1) if own is None else own
    found, trained = (areas[np.arange(len(own)), own] for areas in (found, trained))
    sizes = np.maximum([min(map(len, pair)) for pair in classes[1]], 1)[own]
    return own, found, np.sqrt((found * (1 - found) + 1 / sizes) / sizes), trained


def _sides(table: Table, metadata: Metadata) -> list[tuple[np.ndarray, np.ndarray]]:
    found = contrasts.examples(
        metadata.design, {n: table[n] for n in ("active", "contrast", "side")}
    )
    own = (found["contrast"] == k for k in range(len(metadata.contrasts)))
    return [
        (found["active"][o & (found["side"] == 0)], found["active"][o & (found["side"] == 1)])
        for o in own
    ]


def paired(train: Table, held_out: Table, metadata: Metadata) -> Evidence:
    """A hard intervention makes a joint, and no mixture, independent of its non-descendants."""
    classes = [_sides(table, metadata) for table in (train, held_out)]
    count = len(metadata.contrasts)
    mixing = np.ones(count)
    if all(len(side) for pair in classes[0] for side in pair):
        shifts = np.abs([first.mean(axis=0) - second.mean(axis=0) for first, second in classes[0]])
        effects = shifts / (np.diagonal(shifts) + 1e-12) * (1 - np.eye(count))
        for index, pair in enumerate(classes[0]):
            within = np.concatenate([side - side.mean(axis=0) for side in pair])
            others = (effects[index] <= np.maximum(effects[:, index], 0.1)) & (
                np.arange(count) != index
            )
            # Two joints cannot each cause the other.
            mutual = np.minimum(effects[index], effects[:, index]).max() ** 2
            mixing[index] = max(
                1 - unexplained(within[:, index], within[:, others]), min(mutual, 1)
            )
    own, found, error, trained = _areas(classes, np.arange(count), signed=True)
    return Evidence(own, found, error, trained, mixing, (0.6, 0.9))


def unpaired(train: Table, held_out: Table, metadata: Metadata) -> Evidence:
    """Theorem 1 promises a block, within which any coordinate may mix all the joints."""
    own, found, error, trained = _areas(
        [_sides(t, metadata) for t in (train, held_out)], None, True
    )
    return Evidence(own, found, error, trained, np.full(len(own), 1 - 1 / len(own)), (0.6, 0.7))


def single(train: Table, held_out: Table, metadata: Metadata) -> Evidence:
    """Under its own hard intervention, a latent is independent of those before it."""
    classes = [_sides(table, metadata) for table in (train, held_out)]
    # An intervention may change a latent's spread and not its mean.
    centres = [np.mean([side.mean(axis=0) for side in pair], axis=0) for pair in classes[0]]
    own, order = np.arange(len(centres)), graph.order(train["active"], train["contrast"]).tolist()
    spreads = [
        [tuple(np.abs(side - c) for side in p) for p, c in zip(split, centres, strict=True)]
        for split in classes
    ]
    by_mean, by_spread = (
        np.array(_areas(each, own, signed=True)[1:]) for each in (classes, spreads)
    )
    found, error, trained = np.where(by_mean[2] >= by_spread[2], by_mean, by_spread)
    mixing = [
        1 - unexplained(first[:, k], first[:, order[: order.index(k)]])
        for k, (first, _) in enumerate(classes[0])
    ]
    return Evidence(own, found, error, trained, np.array(mixing), (0.53, 0.7))


def _episodes(table: Table, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each episode's first `active`, how far that moves, and which contrasts the episode drives."""
    first, last = commands.group_ends(table["group"])
    driven = np.eye(count, dtype=bool)[table["contrast"][first]]
    if "commanded" in table:
        driven |= np.abs(table["commanded"][last] - table["commanded"][first]) > 0
    return table["active"][first], np.abs(table["active"][last] - table["active"][first]), driven


def video(train: Table, held_out: Table, metadata: Metadata) -> Evidence:
    """A joint moves in its own episodes, and rests anywhere in its range in the others."""
    seen, (_, moves, driven) = splits = [
        _episodes(t, len(metadata.contrasts)) for t in (train, held_out)
    ]
    # An episode's halves say nothing here, since the model itself puts them in order.
    classes = [[(m[own], m[~own]) for own in d.T] for _, m, d in splits]
    own, found, error, trained = _areas(classes, None, signed=False)
    environment = held_out["contrast"][commands.group_ends(held_out["group"])[0]]
    mixing, stuck = np.ones(len(own)), np.zeros(len(own), bool)
    for index, contrast in enumerate(own):
        squares, its = moves[:, index] ** 2, driven[:, contrast]
        if its.any() and not its.all():
            leak = max(squares[~its & (environment == e)].mean() for e in set(environment[~its]))
            mixing[index] = leak / (leak + squares[its].mean() + 1e-12)
        starts, its = seen[0][:, index], seen[2][:, contrast]
        stuck[index] = its.any() and not its.all() and starts[~its].var() < 0.2 * starts[its].var()
    cause = "it rests in one place in all other episodes, as a part of another joint's range would"
    return Evidence(own, found, error, trained, mixing, (0.6, 0.9), faults={cause: stuck})


def logged(train: Table, held_out: Table, metadata: Metadata) -> Evidence:
    """A joint follows its own commands, and no other joint's."""
    (seen, told_before), (moved, told) = (
        [commands.moves(table[name], table["group"]) for name in ("active", "commanded")]
        for table in (train, held_out)
    )
    trained, found = (
        np.diagonal(commands.correlations(*p)) for p in [(seen, told_before), (moved, told)]
    )
    # Moves overlap, and no two that do are independent.
    moves = np.maximum(np.count_nonzero(told, axis=0) / (commands.SPAN / 2), 1)
    own, joints = np.arange(len(found)), np.array(metadata.contrasts)
    mixing = [unexplained(moved[:, k], told[:, [k]]) - unexplained(moved[:, k], told) for k in own]
    faults = {
        f"{' and '.join(joints[twins])} were given nearly the same commands": np.isin(own, twins)
        for twins in commands.twins(told_before)
    }
    error = np.hypot((1 - found**2) / np.sqrt(moves), 1 / moves)
    return Evidence(
        own, found, error, trained, np.array(mixing), (0.3, 0.82), "its commands", faults
    )
