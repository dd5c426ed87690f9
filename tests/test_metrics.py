import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import distance
from sklearn import kernel_ridge

from crl_keras.evaluation import faults, metrics
from crl_keras.inference.calibration import Affine
from crl_keras.method.kernel_ridge import KernelRidge

FIT, TEST = np.random.default_rng(0).normal(size=(2, 300, 3))


def score(representation):
    calibration = Affine.fit(representation(FIT), FIT)
    return metrics.errors(calibration(representation(TEST)), TEST)


@given(scale=st.floats(1e-3, 1e3), offset=st.floats(-100, 100))
def test_a_perfect_representation_scores_perfectly_in_any_units(scale, offset):
    result = score(lambda angles: angles * [scale, -scale, 1] + offset)
    assert result["mse"] < 1e-10
    assert result["mcc"] == pytest.approx(1)


def test_a_collapsed_representation_scores_the_variance():
    result = score(lambda angles: np.full(angles.shape, 0.1))
    assert result["mse"] == pytest.approx(np.mean((TEST - FIT.mean(axis=0)) ** 2))
    assert result["mcc"] == pytest.approx(0)


@pytest.mark.parametrize("name", ["mse", "r2"])
def test_a_standard_error_is_the_spread_over_other_draws_of_the_poses(name):
    random, found = np.random.default_rng(0), []
    for _ in range(400):
        angles = random.normal(size=(500, 3)) * [1, 2, 3]
        # The joints of one pose go wrong together.
        found.append(metrics.errors(0.6 * angles + random.laplace(size=(500, 1)), angles))
    stated = np.mean([each[f"{name}_standard_error"] for each in found])
    assert stated == pytest.approx(np.std([each[name] for each in found]), rel=0.15)


def test_a_duplicated_coordinate_earns_nothing_twice():
    found = score(lambda angles: angles[:, [0, 0, 2]])["mcc_per_joint"]
    np.testing.assert_allclose(found, [1, 0, 1], atol=0.15)


@given(seed=st.integers(0, 1000))
def test_calibration_and_correlation_agree_with_numpy(seed):
    latent = np.random.default_rng(seed).normal(size=(300, 4)) + FIT[:, [0, 1, 2, 0]]
    calibration = Affine.fit(latent, FIT)
    expected = [np.polyfit(latent[:, joint], FIT[:, joint], 1) for joint in range(3)]
    np.testing.assert_allclose(np.c_[calibration.slope, calibration.offset], expected, atol=1e-9)
    expected = np.corrcoef(latent.T, FIT.T)[:4, 4:]
    np.testing.assert_allclose(metrics.correlation_matrix(latent, FIT), expected, atol=1e-9)


def predictability(representation):
    estimated = KernelRidge.fit(representation(FIT), FIT)(representation(TEST))
    return np.array(metrics.errors(estimated, TEST)["r2_per_joint"])


def test_predictability_sees_through_a_mixing_but_not_a_loss():
    def mixed(angles):
        return np.c_[1e3 * np.sinh((angles[:, 0] + angles[:, 1]) / 3), angles[:, 0] - angles[:, 1]]

    found = predictability(mixed)
    assert found[:2].min() > 0.97
    assert abs(found[2]) < 0.1
    collapsed = predictability(lambda angles: 0 * angles)
    assert np.abs(collapsed).max() < 0.1


def test_kernel_ridge_agrees_with_scikit_learn_at_one_of_its_penalties():
    noisy = np.sin(2 * FIT[:, :1]) + 0.3 * TEST[:, :1]
    found = KernelRidge.fit(FIT, noisy)
    gamma = 0.5 / np.median(distance.pdist(FIT / FIT.std(axis=0))) ** 2
    differences = [
        kernel_ridge.KernelRidge(alpha, kernel="rbf", gamma=gamma)
        .fit(FIT / FIT.std(axis=0), noisy - found.offset)
        .predict(TEST / FIT.std(axis=0))
        - (found(TEST) - found.offset)
        for alpha in np.logspace(-6, 2, 9)
    ]
    assert min(np.abs(difference).max() for difference in differences) < 1e-3


@given(share=st.floats(0, 1))
@settings(max_examples=5)
def test_leakage_is_the_share_of_variance_that_comes_from_outside_the_block(share):
    active = (1 - share) ** 0.5 * TEST[:, [0]] + share**0.5 * TEST[:, [2]]
    assert metrics.leakage(active, TEST, [0, 1]) == pytest.approx(share, abs=0.08)


def test_a_joint_guessed_from_its_parent_earns_nothing_of_its_own():
    angles = np.c_[TEST[:, 0], TEST[:, 0] + 0.3 * TEST[:, 1]]
    assert metrics.own_r2(angles, angles) == pytest.approx([1, 1])
    assert metrics.own_r2(angles[:, [0, 0]], angles) == pytest.approx([1, 0], abs=0.05)


@given(side=st.integers(0, 16), seed=st.integers(0, 100))
def test_a_square_lies_whole_inside_every_view(side, seed):
    views = np.full((3, 2, 16, 24, 1), 100, np.uint8)
    changed = faults.Fault(square=side, brightness=0.8)(views, np.random.default_rng(seed))
    assert ((changed == 255).sum(axis=(2, 3, 4)) == side**2).all()
    assert set(np.unique(changed)) <= {80, 255}
