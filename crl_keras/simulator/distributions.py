"""Distributions over joint angles, and hard interventions on them (Section 2, Appendix D.1)."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

import numpy as np
from scipy import special


@dataclasses.dataclass(frozen=True)
class TruncatedNormal:
    """TN_[low, high](mean, variance); mean and variance are those before truncation."""

    low: float
    high: float
    mean: float
    variance: float

    def quantile(self, probability: np.ndarray) -> np.ndarray:
        """The inverse distribution function, which turns uniform draws into samples."""
        deviation = self.variance**0.5
        first, last = special.ndtr((np.array([self.low, self.high]) - self.mean) / deviation)
        return self.mean + deviation * special.ndtri(first + probability * (last - first))


@dataclasses.dataclass(frozen=True)
class Joint:
    """One joint's causal mechanism: the sum of its noise terms and its weighted parents.

    Attributes:
        name: The joint's name in the scene.
        noise: Independent terms that are added up.
        interventions: The pair (q, q-bar) of hard interventions, sides 0 and 1.
        parents: Edge weights, by the parent's name.
    """

    name: str
    noise: tuple[TruncatedNormal, ...]
    interventions: tuple[TruncatedNormal, TruncatedNormal]
    parents: Mapping[str, float] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class CausalModel:
    """A linear structural equation model over `joints`, given in causal order."""

    joints: tuple[Joint, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(joint.name for joint in self.joints)

    def sample_anchor(self, random: np.random.Generator) -> np.ndarray:
        """Draws an observational pose and every intervention on it (Appendix D.1).

        All poses share the anchor's noise, so an intervention moves only its joint and that
        joint's descendants.

        Returns:
            (1 + 2 * joints, joints) radians. Row 0 is observational; row 1 + 2 i + s is side s
            of the pair on joint i.
        """
        poses = np.empty((1 + 2 * len(self.joints), len(self.joints)))
        for index, joint in enumerate(self.joints):
            poses[:, index] = sum(term.quantile(random.random(1)) for term in joint.noise)
            for parent, weight in joint.parents.items():
                poses[:, index] += weight * poses[:, self.names.index(parent)]
            for side, intervention in enumerate(joint.interventions):
                poses[1 + 2 * index + side, index] = intervention.quantile(random.random(1))[0]
        return poses
