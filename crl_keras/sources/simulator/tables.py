"""The benchmark's pose distributions: the paper's Tables 3 to 6, and our own for Theorem 1."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from crl_keras.sources.simulator.distributions import (
    CausalModel,
    Gaussian,
    Joint,
    SoftModel,
    TruncatedNormal,
)

_CENTRED = (-1.5, 1.5)
_POSITIVE = (0.0, 3.0)


def _joint(
    number: int,
    limits: tuple[float, float],
    means: tuple[float, float, float],
    variances: tuple[float, float, float] = (0.4, 0.4, 0.4),
) -> Joint:
    """A joint's three rows of a table: observational, intervention 1, intervention 2."""
    observed, first, second = (
        TruncatedNormal(*limits, mean, variance)
        for mean, variance in zip(means, variances, strict=True)
    )
    return Joint(f"joint_{number}", (observed,), (first, second))


TABLE_3 = CausalModel(
    (
        _joint(2, _CENTRED, (0.0, -0.75, 0.75), (1.0, 0.5, 0.5)),
        _joint(4, _CENTRED, (0.0, -0.75, 0.75), (1.0, 0.5, 0.5)),
        _joint(6, _POSITIVE, (1.5, 2.25, 0.75), (1.0, 0.5, 0.5)),
    )
)

TABLE_4 = CausalModel(
    (
        _joint(1, _POSITIVE, (1.2, 2.0, 0.6)),
        _joint(2, _CENTRED, (0.0, 0.7, -0.7)),
        _joint(3, _CENTRED, (0.0, 0.7, -0.7)),
        _joint(4, _CENTRED, (0.0, 0.9, -0.9)),
        _joint(5, _CENTRED, (0.0, 0.9, -0.9)),
        _joint(6, _POSITIVE, (1.5, 2.4, 0.7)),
    )
)

TABLE_5 = CausalModel(
    tuple(
        dataclasses.replace(joint, noise=(dataclasses.replace(joint.noise[0], mean=mean),))
        for joint, mean in zip(TABLE_4.joints, (1.2, 0.0, 0.0, 0.8, 0.0, 0.5), strict=True)
    )
)

FIGURE_8 = {
    "joint_3": {"joint_2": 0.88},
    "joint_5": {"joint_3": 0.26},
    "joint_6": {"joint_1": 0.24, "joint_2": 0.31, "joint_3": 0.37, "joint_5": 0.15},
}

_EPSILON = TruncatedNormal(0.0, 1.0, 0.0, 0.1)

# Appendix D.1.2 adds epsilon to the roots too, on top of their draw from the table.
TABLE_6 = CausalModel(
    tuple(
        dataclasses.replace(joint, noise=(_EPSILON,), parents=FIGURE_8[joint.name])
        if joint.name in FIGURE_8
        else dataclasses.replace(joint, noise=(*joint.noise, _EPSILON))
        for joint in TABLE_4.joints
    )
)

# Where episodes start and end. Joint 4 keeps to what its controller can reach.
EPISODE_RANGES = {
    "joint_1": _POSITIVE,
    "joint_2": _CENTRED,
    "joint_3": _CENTRED,
    "joint_4": (-3.0, 0.0),
    "joint_5": _CENTRED,
    "joint_6": _POSITIVE,
}

# Figure 8 with Gaussian noise, of Table 6's means and variances.
GAUSSIAN_FIGURE_8 = {
    joint.name: Gaussian(joint.noise[0].mean, joint.noise[0].variance ** 0.5, joint.parents)
    for joint in TABLE_6.joints
}

# One row for each environment, and one column for each joint of a block. A shift moves the mean of
# the joint's noise, in its standard deviations; a joint at 0 is left alone.
_SHIFTS = (
    (1.0, 1.5, 0.5),
    (-1.0, 0.0, 1.0),
    (0.5, -1.5, 1.0),
    (1.0, -1.5, -1.0),
    (-1.0, 1.5, -0.5),
    (-0.5, 1.5, 1.0),
    (0.5, 0.0, -1.0),
    (-1.0, -1.5, -1.0),
)
# A shifted joint also has its noise and its parents' weights multiplied by these.
_DEVIATIONS = (0.8, 0.9, 0.7, 0.8, 0.9, 0.7, 0.8, 0.9)
_WEIGHTS = (0.8, 1.0, 1.2, 1.1, 0.9, 1.1, 1.0, 0.8)


def soft_model(block: Sequence[int], shifts_only: bool = False) -> SoftModel:
    """Soft interventions on two or three joints, by number. Two take the outer columns."""
    interventions = []
    for row, deviation, weight in zip(_SHIFTS, _DEVIATIONS, _WEIGHTS, strict=True):
        changed = {}
        for number, shift in zip(block, row[:: 2 if len(block) == 2 else 1], strict=True):
            usual = GAUSSIAN_FIGURE_8[f"joint_{number}"]
            if shift:
                changed[f"joint_{number}"] = Gaussian(
                    usual.mean + shift * usual.deviation,
                    usual.deviation * (1 if shifts_only else deviation),
                    {
                        name: edge * (1 if shifts_only else weight)
                        for name, edge in usual.parents.items()
                    },
                )
        interventions.append(changed)
    return SoftModel(GAUSSIAN_FIGURE_8, tuple(interventions))
