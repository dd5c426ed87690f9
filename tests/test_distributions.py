"""The samplers against the paper's tables, typed again here."""

import functools

import numpy as np
import pytest
from scipy import stats

from crl_keras.sources.simulator import tables

# joint: (low, high, observational mean, mean of intervention 1, mean of intervention 2)
TABLE_3 = {
    2: (-1.5, 1.5, 0, -0.75, 0.75),
    4: (-1.5, 1.5, 0, -0.75, 0.75),
    6: (0, 3, 1.5, 2.25, 0.75),
}
TABLE_4 = {
    1: (0, 3, 1.2, 2.0, 0.6),
    2: (-1.5, 1.5, 0, 0.7, -0.7),
    3: (-1.5, 1.5, 0, 0.7, -0.7),
    4: (-1.5, 1.5, 0, 0.9, -0.9),
    5: (-1.5, 1.5, 0, 0.9, -0.9),
    6: (0, 3, 1.5, 2.4, 0.7),
}
TABLE_5 = TABLE_4 | {4: (-1.5, 1.5, 0.8, 0.9, -0.9), 6: (0, 3, 0.5, 2.4, 0.7)}


@functools.cache
def anchors(name):
    random = np.random.default_rng(0)
    return np.array([getattr(tables, name).sample(random) for _ in range(3000)])


def truncated(low, high, mean, variance):
    scale = variance**0.5
    return stats.truncnorm((low - mean) / scale, (high - mean) / scale, mean, scale)


def follows(samples, distribution):
    return stats.kstest(samples, distribution).pvalue > 1e-4


@pytest.mark.parametrize(
    ("name", "table", "variances"),
    [
        ("TABLE_3", TABLE_3, (1, 0.5, 0.5)),
        ("TABLE_4", TABLE_4, (0.4, 0.4, 0.4)),
        ("TABLE_5", TABLE_5, (0.4, 0.4, 0.4)),
    ],
)
def test_independent_joints_follow_their_table(name, table, variances):
    poses = anchors(name)
    assert getattr(tables, name).names == tuple(f"joint_{number}" for number in table)
    for index, (low, high, *means) in enumerate(table.values()):
        rows = (0, 1 + 2 * index, 2 + 2 * index)
        for row, mean, variance in zip(rows, means, variances, strict=True):
            assert follows(poses[:, row, index], truncated(low, high, mean, variance).cdf)
        others = np.delete(poses[:, :, index], rows[1:], axis=1)
        assert (others == others[:, :1]).all()
    assert np.abs(np.corrcoef(poses[:, 0].T) - np.eye(len(table))).max() < 0.07


def test_the_second_parameter_is_not_a_deviation():
    assert not follows(anchors("TABLE_4")[:, 0, 1], truncated(-1.5, 1.5, 0, 0.4**2).cdf)


def test_causal_joints_follow_the_structural_equations():
    poses = anchors("TABLE_6")
    j1, j2, j3, j4, j5, j6 = np.moveaxis(poses, -1, 0)
    noise = {
        1: j1,
        2: j2,
        3: j3 - 0.88 * j2,
        4: j4,
        5: j5 - 0.26 * j3,
        6: j6 - 0.24 * j1 - 0.31 * j2 - 0.37 * j3 - 0.15 * j5,
    }
    epsilon = truncated(0, 1, 0, 0.1)
    for index, (number, (low, high, observed, *means)) in enumerate(TABLE_4.items()):
        expected = epsilon.rvs(20_000, random_state=1)
        if number in (1, 2, 4):
            expected += truncated(low, high, observed, 0.4).rvs(20_000, random_state=2)
        assert follows(noise[number][:, 0], expected)
        rows = (1 + 2 * index, 2 + 2 * index)
        for row, mean in zip(rows, means, strict=True):
            assert follows(poses[:, row, index], truncated(low, high, mean, 0.4).cdf)
        # Under an intervention on any other joint, the mechanism and its noise are untouched.
        assert np.ptp(np.delete(noise[number], rows, axis=1), axis=1).max() < 1e-12


def test_strength_scales_the_distance_between_a_pairs_means():
    assert tables.TABLE_4.scaled(1) == tables.TABLE_4
    first, second = tables.TABLE_4.scaled(0.5).joints[0].interventions
    assert (first.mean, second.mean) == pytest.approx((1.65, 0.95))


@pytest.mark.parametrize("block", [(2, 3, 4), (2, 4)])
def test_soft_interventions_meet_the_conditions_of_theorem_1(block):
    model = tables.soft_model(block)
    assert model.targets == tuple(f"joint_{number}" for number in block)
    assert len(model.interventions) == 8
    for changed in model.interventions:
        assert len(changed) >= 2
        for name, mechanism in changed.items():
            assert set(mechanism.parents) == set(tables.FIGURE_8.get(name, {})) <= {*model.targets}
    differences = model.score_differences(model.sample(np.random.default_rng(0)))
    assert np.abs(np.delete(differences, np.subtract(block, 1), axis=1)).max() < 1e-9
    assert (np.linalg.matrix_rank(differences, 1e-6) == len(block)).all()


def test_soft_poses_follow_their_mechanisms_and_share_no_noise():
    model, random = tables.soft_model((2, 3, 4)), np.random.default_rng(0)
    poses = np.array([model.sample(random) for _ in range(2000)])
    for environment, changed in enumerate([{}, *model.interventions]):
        angles = dict(zip(model.names, poses[:, environment].T, strict=True))
        for name, mechanism in (model.mechanisms | changed).items():
            noise = angles[name] - sum(w * angles[p] for p, w in mechanism.parents.items())
            assert follows(noise, stats.norm(mechanism.mean, mechanism.deviation).cdf)
    assert np.abs(np.corrcoef(poses[..., 0].T) - np.eye(9)).max() < 0.1


def test_exact_score_differences_are_gradients_of_log_ratios():
    model = tables.soft_model((2, 3, 4))
    densities = [
        stats.multivariate_normal(m, s @ s.T) for m, s in zip(*model.affine(), strict=True)
    ]
    pose, steps = model.sample(np.random.default_rng(1))[0], 1e-4 * np.eye(6)
    scores = np.array([(d.logpdf(pose + steps) - d.logpdf(pose - steps)) / 2e-4 for d in densities])
    found = model.score_differences(pose[None])[0]
    np.testing.assert_allclose(found, (scores[1:] - scores[0]).T, atol=1e-5)
