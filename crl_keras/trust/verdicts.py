"""A verdict on each active coordinate, from evidence that needs no labels (docs/trust.md)."""

from __future__ import annotations

import dataclasses

import numpy as np

from crl_keras.data.schema import Metadata
from crl_keras.data.storage import Table
from crl_keras.trust import evidence

# Below this distinctness a coordinate has failed.
_DUPLICATE = 0.01
# Past these it is doubtful.
_MIXED, _SHAKY, _IMPURE = 0.12, 0.03, 0.8


@dataclasses.dataclass(frozen=True)
class Verdict:
    """One coordinate's `verdict`, "trusted", "doubtful" or "failed", and the `reasons` for it.

    Attributes:
        environment: The contrast that the coordinate is judged on.
        separation: The area under the ROC curve with which the coordinate alone tells that
            contrast's two classes apart, on held-out data. Chance is 0.5. With a command log,
            it is the correlation of the coordinate's moves with the commanded ones. Chance is 0.
        training_separation: The same on the training data.
        mixing: About the share of the coordinate that belongs to other joints.
        jitter: The share of its variance by which it changes when AE1 sees only a part of each
            held-out frame. Its error is usually three to five times that.
        purity: The share of that contrast's squared score difference that lies where Eq. 9 or
            Eq. 10 wants it. Training optimises this, so it can only count against a coordinate.
        distinctness: The share of the coordinate's variance that the others do not explain. It is
            0 if the active block falls short of full rank.
    """

    verdict: str
    reasons: list[str]
    environment: str
    separation: float
    training_separation: float
    mixing: float
    jitter: float
    purity: float
    distinctness: float


def judge(train: Table, held_out: Table, matrix: np.ndarray, metadata: Metadata) -> list[Verdict]:
    """`matrix` is the mean absolute score difference, (d_b, K).

    The tables hold `active`, and `held_out` also has it `shaken`.
    """
    found, active = (
        getattr(evidence, metadata.design.evidence)(train, held_out, metadata),
        train["active"],
    )
    shares = matrix**2 / np.maximum(np.sum(matrix**2, axis=0), np.finfo(np.float32).tiny)
    change = np.mean((held_out["shaken"] - held_out["active"]) ** 2, axis=0)
    jitter = change / (active.var(axis=0) + 1e-12)
    verdicts = []
    for index, own in enumerate(found.own):
        least = found.separation[index] - found.error[index]
        distinct = evidence.unexplained(active[:, index], np.delete(active, index, axis=1))
        purity = shares[[index] if metadata.design.elementwise else np.s_[: len(jitter)], own].sum()
        failures = {
            "the data cannot identify the joints": bool(metadata.problems),
            f"it does not follow {found.followed} on held-out data": least < found.levels[0],
            "it is constant, or repeats other coordinates": distinct < _DUPLICATE,
            **{reason: holds[index] for reason, holds in found.faults.items()},
        }
        loose = found.separation[index] < found.levels[1]
        doubts = {
            f"it follows {found.followed} only loosely": loose,
            "too little data was held out to tell": least < found.levels[1] and not loose,
            "it may be a mixture of joints": found.mixing[index] > _MIXED,
            "it rests on a few details of the picture": jitter[index] > _SHAKY,
            "its score difference spills into other coordinates": purity < _IMPURE,
        }
        reasons = [reason for reason, holds in failures.items() if holds]
        verdict = "failed" if reasons else "doubtful" if any(doubts.values()) else "trusted"
        reasons = reasons or [reason for reason, holds in doubts.items() if holds]
        measures = [c[index] for c in (found.separation, found.trained, found.mixing, jitter)]
        name = metadata.contrasts[own]
        verdicts.append(Verdict(verdict, reasons, name, *map(float, (*measures, purity, distinct))))
    return verdicts
