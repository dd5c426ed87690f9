"""Distributions over joint angles, and interventions on them (Section 2, Appendix D.1)."""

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

    @property
    def labels(self) -> list[tuple[int, int]]:
        """The environment and the side of each row of `sample`. Outside a pair, the side is -1."""
        return [(0, -1), *((1 + i, s) for i in range(len(self.joints)) for s in (0, 1))]

    def scaled(self, strength: float) -> CausalModel:
        """The same model, with the means of each pair `strength` times as far apart."""
        joints = []
        for joint in self.joints:
            first, second = joint.interventions
            step = (strength - 1) * (first.mean - second.mean) / 2
            pair = (
                dataclasses.replace(first, mean=first.mean + step),
                dataclasses.replace(second, mean=second.mean - step),
            )
            joints.append(dataclasses.replace(joint, interventions=pair))
        return CausalModel(tuple(joints))

    def sample(self, random: np.random.Generator) -> np.ndarray:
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


@dataclasses.dataclass(frozen=True)
class Gaussian:
    """A mechanism: the weighted `parents`, plus noise N(mean, deviation^2)."""

    mean: float
    deviation: float
    parents: Mapping[str, float] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class SoftModel:
    """A linear Gaussian model, and soft interventions on it (Eq. 3).

    Attributes:
        mechanisms: The observational ones, by joint, in causal order.
        interventions: For each environment, the mechanisms that it replaces.
    """

    mechanisms: Mapping[str, Gaussian]
    interventions: tuple[Mapping[str, Gaussian], ...]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.mechanisms)

    @property
    def targets(self) -> tuple[str, ...]:
        """The active block: the joints that some environment intervenes on."""
        return tuple(n for n in self.names if any(n in changed for changed in self.interventions))

    @property
    def labels(self) -> list[tuple[int, int]]:
        """The environment and the side of each row of `sample`. Outside a pair, the side is -1."""
        return [(environment, -1) for environment in range(1 + len(self.interventions))]

    def affine(self) -> tuple[np.ndarray, np.ndarray]:
        """Each environment's pose as mean + scale @ standard normal noise, observational first.

        Returns:
            The means (1 + K, joints) and the scales (1 + K, joints, joints).
        """
        means, scales = [], []
        for changed in ({}, *self.interventions):
            mechanisms = list({**self.mechanisms, **changed}.values())
            edges = [[m.parents.get(name, 0.0) for name in self.names] for m in mechanisms]
            total = np.linalg.inv(np.eye(len(edges)) - edges)
            means.append(total @ [m.mean for m in mechanisms])
            scales.append(total * [m.deviation for m in mechanisms])
        return np.array(means), np.array(scales)

    def sample(self, random: np.random.Generator) -> np.ndarray:
        """One independent pose from each environment: (1 + K, joints) radians."""
        means, scales = self.affine()
        return means + np.einsum("kij,kj->ki", scales, random.standard_normal(means.shape))

    def score_differences(self, poses: np.ndarray) -> np.ndarray:
        """The exact matrix D(z) of Eq. 7 at (N, joints) poses: (N, joints, K)."""
        means, scales = self.affine()
        precisions = np.linalg.inv(scales @ scales.swapaxes(1, 2))
        scores = np.einsum("kij,nkj->nik", precisions, means - poses[:, None])
        return scores[..., 1:] - scores[..., :1]
