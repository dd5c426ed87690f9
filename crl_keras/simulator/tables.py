"""The paper's pose distributions: Tables 3 to 6 and the equations of Appendix D.1.2."""

from __future__ import annotations

import dataclasses

from crl_keras.simulator.distributions import CausalModel, Joint, TruncatedNormal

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
