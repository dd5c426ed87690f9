"""A verdict on each active coordinate, from evidence that needs no labels (docs/trust.md)."""

from __future__ import annotations

import dataclasses

import numpy as np
from scipy import stats

from crl_keras.data import commands
from crl_keras.data.schema import Metadata
from crl_keras.data.storage import Table
from crl_keras.method import contrasts
from crl_keras.settings import ELEMENTWISE

# Below these a coordinate has failed.
_NO_SIGNAL = {"paired": 0.6, "unpaired": 0.6, "video": 0.6, "commands": 0.3}
_DUPLICATE = 0.05
# Below these it is doubtful. One soft intervention moves a joint less than a pair of hard ones.
_WEAK = {"paired": 0.88, "unpaired": 0.7, "video": 0.88, "commands": 0.7}
_IMPURE = 0.8
_OVERFITTED = 0.02


@dataclasses.dataclass(frozen=True)
class Verdict:
    """One coordinate's `verdict`, "trusted", "doubtful" or "failed", and the `reasons` for it.

    Attributes:
        environment: The contrast that the coordinate is judged on.
        separation: The area under the ROC curve with which the coordinate alone tells that
            contrast's two classes apart, on held-out data. Chance is 0.5. With a command log,
            it is the correlation of the coordinate's moves with the commanded ones. Chance is 0.
        training_separation: The same on the training data.
        purity: The share of that contrast's squared score difference that lies where Eq. 9 or
            Eq. 10 wants it.
        distinctness: The share of the coordinate's variance that the others do not explain. It is
            0 if the active block falls short of full rank.
    """

    verdict: str
    reasons: list[str]
    environment: str
    separation: float
    training_separation: float
    purity: float
    distinctness: float


def _area(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each column, the chance that a row of `first` exceeds one of `second`."""
    if not (len(first) and len(second)):
        return np.full(first.shape[1], 0.5)
    return (
        stats.mannwhitneyu(first, second, method="asymptotic").statistic / len(first) / len(second)
    )


def _separations(table: Table, metadata: Metadata) -> tuple[np.ndarray, np.ndarray]:
    """The areas (coordinates, K), and the size of each contrast's smaller class."""
    count = len(metadata.contrasts)
    if metadata.design == "video":
        # An episode's halves say nothing here, since the model itself puts them in order.
        first, last = commands.group_ends(table["group"])
        moves, contrast = (
            np.abs(table["active"][last] - table["active"][first]),
            table["contrast"][first],
        )
        classes = [(moves[contrast == k], moves[contrast != k]) for k in range(count)]
    else:
        names = ("active", "contrast", "side")
        found = contrasts.examples(metadata.design, {name: table[name] for name in names})
        classes = [
            tuple(found["active"][(found["contrast"] == k) & (found["side"] == s)] for s in (0, 1))
            for k in range(count)
        ]
    return np.transpose([_area(*pair) for pair in classes]), np.array(
        [min(map(len, pair)) for pair in classes]
    )


def _distinctness(active: np.ndarray) -> np.ndarray:
    centred = active - active.mean(axis=0, dtype=float)
    shares = []
    for index, own in enumerate(centred.T):
        others = np.delete(centred, index, axis=1)
        left = own - others @ np.linalg.lstsq(others, own)[0]
        shares.append(left @ left / (own @ own) if np.ptp(own) else 0.0)
    return np.array(shares)


def _commanded(table: Table) -> np.ndarray:
    return commands.moves(table["commanded"], table["group"])


def _evidence(
    train: Table, held_out: Table, metadata: Metadata
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The separations on `train` and on `held_out`, and a bound on the standard error of those.

    Each is (coordinates, K). The error keeps a few lucky examples from convincing.
    """
    if metadata.design == "commands":
        trained, found = (
            commands.correlations(commands.moves(t["active"], t["group"]), _commanded(t))
            for t in (train, held_out)
        )
        # Moves overlap, and no two that do are independent.
        moves = np.maximum(np.count_nonzero(_commanded(held_out), axis=0) / (commands.SPAN / 2), 1)
        return trained, found, np.sqrt((1 - found**2) ** 2 / moves + 1 / moves**2)
    (trained, _), (found, sizes) = (_separations(table, metadata) for table in (train, held_out))
    if metadata.design != "video":
        # A coordinate's sign is arbitrary, so the training data chooses it.
        found, trained = (np.where(trained < 0.5, 1 - a, a) for a in (found, trained))
    sizes = np.maximum(sizes, 1)
    return trained, found, np.sqrt((found * (1 - found) + 1 / sizes) / sizes)


def judge(train: Table, held_out: Table, matrix: np.ndarray, metadata: Metadata) -> list[Verdict]:
    """`matrix` is the mean absolute score difference, (d_b, K). The tables hold `active`."""
    design, logged = metadata.design, metadata.design == "commands"
    trained, found, errors = _evidence(train, held_out, metadata)
    shares = matrix**2 / np.maximum(np.sum(matrix**2, axis=0), np.finfo(np.float32).tiny)
    twins = commands.twins(_commanded(train)) if logged else []
    cause = "commands" if logged else "intervention"
    verdicts = []
    for index, distinct in enumerate(_distinctness(train["active"])):
        own = index if design in ELEMENTWISE else int(np.argmax(trained[index]))
        area, seen, error = found[index, own], trained[index, own], errors[index, own]
        purity = shares[index, own] if design in ELEMENTWISE else shares[: len(found), own].sum()
        alike = [metadata.contrasts[j] for group in twins if index in group for j in group]
        followed = "its commands" if logged else "any intervention"
        failures = {
            "the data cannot identify the joints": bool(metadata.problems),
            f"it does not follow {followed} on held-out data": area - error < _NO_SIGNAL[design],
            "it is constant, or repeats other coordinates": distinct < _DUPLICATE,
            f"{' and '.join(alike)} were given nearly the same commands": bool(alike),
        }
        doubts = {
            f"it follows its {cause} only loosely": area - error < _WEAK[design],
            # A log's few training frames are always fitted more closely than their signs deserve.
            "it has learned the training data by heart": (
                seen - area > _OVERFITTED + error and not logged
            ),
            "its score difference spills into other coordinates": purity < _IMPURE,
        }
        reasons = [reason for reason, holds in failures.items() if holds]
        verdict = "failed" if reasons else "doubtful" if any(doubts.values()) else "trusted"
        reasons = reasons or [reason for reason, holds in doubts.items() if holds]
        evidence = map(float, (area, seen, purity, distinct))
        verdicts.append(Verdict(verdict, reasons, metadata.contrasts[own], *evidence))
    return verdicts
