import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crl_keras.calibration import Calibration
from crl_keras.evaluation import metrics

FIT, TEST = np.random.default_rng(0).normal(size=(2, 300, 3))


def score(representation):
    calibration = Calibration.fit(representation(FIT), FIT)
    return metrics.elementwise(calibration, representation(TEST), TEST)


@given(scale=st.floats(1e-3, 1e3), offset=st.floats(-100, 100))
def test_a_perfect_representation_scores_perfectly_in_any_units(scale, offset):
    result = score(lambda angles: angles * [scale, -scale, 1] + offset)
    assert result["mse"] < 1e-10
    assert result["mcc"] == pytest.approx(1)


def test_a_collapsed_representation_scores_the_variance():
    result = score(lambda angles: np.full(angles.shape, 0.1))
    assert result["mse"] == pytest.approx(np.mean((TEST - FIT.mean(axis=0)) ** 2))
    assert result["mcc"] == pytest.approx(0)


def test_a_duplicated_coordinate_earns_nothing_twice():
    found = score(lambda angles: angles[:, [0, 0, 2]])["mcc_per_joint"]
    np.testing.assert_allclose(found, [1, 0, 1], atol=0.15)


@given(seed=st.integers(0, 1000))
def test_calibration_and_correlation_agree_with_numpy(seed):
    latent = np.random.default_rng(seed).normal(size=(300, 4)) + FIT[:, [0, 1, 2, 0]]
    calibration = Calibration.fit(latent, FIT)
    expected = [np.polyfit(latent[:, joint], FIT[:, joint], 1) for joint in range(3)]
    np.testing.assert_allclose(np.c_[calibration.slope, calibration.offset], expected, atol=1e-9)
    expected = np.corrcoef(latent.T, FIT.T)[:4, 4:]
    np.testing.assert_allclose(metrics.correlation_matrix(latent, FIT), expected, atol=1e-9)


def test_predictability_sees_through_a_mixing_but_not_a_loss():
    def mixed(angles):
        return np.c_[1e3 * np.sinh((angles[:, 0] + angles[:, 1]) / 3), angles[:, 0] - angles[:, 1]]

    found = metrics.predictability(mixed(FIT), FIT, mixed(TEST), TEST)
    assert found[:2].min() > 0.97
    assert abs(found[2]) < 0.1
    collapsed = metrics.predictability(0 * FIT, FIT, 0 * TEST, TEST)
    assert np.abs(collapsed).max() < 0.1
