"""A verdict on each active coordinate, from evidence that needs no labels (docs/trust.md)."""

from __future__ import annotations

import dataclasses

import numpy as np
from scipy import stats

from crl_keras.data.schema import Metadata
from crl_keras.training import contrasts, inputs
from crl_keras.training.storage import Table

# Below these a coordinate has failed.
_NO_SIGNAL, _DUPLICATE = 0.6, 0.05
# Below these it is doubtful. One soft intervention moves a joint less than a pair of hard ones.
_WEAK = {"paired": 0.88, "unpaired": 0.7, "video": 0.88}
_IMPURE = 0.8
_OVERFITTED = 0.02


@dataclasses.dataclass(frozen=True)
class Verdict:
    """One coordinate's `verdict`, "trusted", "doubtful" or "failed", and the `reasons` for it.

    Attributes:
        environment: The contrast that the coordinate is judged on.
        separation: The area under the ROC curve with which the coordinate alone tells that
            contrast's two classes apart, on held-out data. Chance is 0.5.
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
        first, last = inputs.group_ends(table["group"])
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


def judge(train: Table, held_out: Table, matrix: np.ndarray, metadata: Metadata) -> list[Verdict]:
    """`matrix` is the mean absolute score difference, (d_b, K). The tables hold `active`."""
    (trained, _), (areas, sizes) = (_separations(table, metadata) for table in (train, held_out))
    if metadata.design != "video":
        # A coordinate's sign is arbitrary, so the training data chooses it.
        areas, trained = (np.where(trained < 0.5, 1 - a, a) for a in (areas, trained))
    shares = matrix**2 / np.maximum(np.sum(matrix**2, axis=0), np.finfo(np.float32).tiny)
    verdicts = []
    for index, distinct in enumerate(_distinctness(train["active"])):
        paired = metadata.design == "paired"
        own = index if paired else int(np.argmax(trained[index]))
        area, seen = areas[index, own], trained[index, own]
        purity = shares[index, own] if paired else shares[: len(areas), own].sum()
        # A bound on the area's standard error, which keeps a few lucky examples from convincing.
        error = np.sqrt((area * (1 - area) + 1 / max(sizes[own], 1)) / max(sizes[own], 1))
        failures = {
            "the data cannot identify the joints": bool(metadata.problems),
            "it does not follow any intervention on held-out data": area - error < _NO_SIGNAL,
            "it is constant, or repeats other coordinates": distinct < _DUPLICATE,
        }
        doubts = {
            "it follows its intervention only loosely": area - error < _WEAK[metadata.design],
            "it has learned the training data by heart": seen - area > _OVERFITTED + error,
            "its score difference spills into other coordinates": purity < _IMPURE,
        }
        reasons = [reason for reason, found in failures.items() if found]
        verdict = "failed" if reasons else "doubtful" if any(doubts.values()) else "trusted"
        reasons = reasons or [reason for reason, found in doubts.items() if found]
        evidence = map(float, (area, seen, purity, distinct))
        verdicts.append(Verdict(verdict, reasons, metadata.contrasts[own], *evidence))
    return verdicts
