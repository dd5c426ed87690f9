"""Each loss against a slow reference."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from crl_keras.method import losses, scores, speeds

cases = given(seed=st.integers(0, 2**31), count=st.integers(1, 6), pairs=st.integers(1, 4))


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(scale=3, size=shape).astype(np.float32)


@cases
def test_squared_distance(seed, count, pairs):
    first, second = normal(seed, 2, count, pairs, 3)
    expected = np.mean([np.linalg.norm(a - b) ** 2 for a, b in zip(first, second, strict=True)])
    assert float(losses.squared_distance(first, second)) == pytest.approx(expected, rel=1e-4)


@cases
def test_sparsity_is_equation_9(seed, count, pairs):
    size = pairs + seed % 3
    differences = normal(seed, count, size, pairs)
    expected = sum(
        np.linalg.norm(np.abs(differences[:, :, i]).mean(axis=0) - np.eye(size)[i]) ** 2
        for i in range(pairs)
    )
    assert float(losses.sparsity(differences)) == pytest.approx(expected, rel=1e-4)


def test_sparsity_is_zero_for_unit_differences_of_either_sign():
    assert float(losses.sparsity(np.array([np.eye(3), -np.eye(3)], np.float32))) == 0


@cases
def test_block_sparsity_and_scale_are_equation_10(seed, count, pairs):
    active, differences = 1 + seed % 5, normal(seed, count, 5, pairs)
    expected = np.linalg.norm(np.abs(differences).mean(axis=0)[active:], "fro") ** 2
    assert float(losses.block_sparsity(differences, active)) == pytest.approx(expected, rel=1e-4)
    latent = differences[..., 0]
    expected = (np.mean([np.linalg.norm(row) for row in latent]) - 1) ** 2
    assert float(losses.scale(latent)) == pytest.approx(expected, rel=1e-3)


@cases
def test_log_ratio(seed, count, pairs):
    random = np.random.default_rng(seed)
    logits = normal(seed, count, pairs)
    pair, side = random.integers(pairs, size=count), random.integers(2, size=count)
    first = special.expit(logits[np.arange(count), pair].astype(float))
    expected = -np.log(np.where(side == 0, first, 1 - first)).mean()
    assert float(losses.log_ratio(logits, pair, side)) == pytest.approx(expected, rel=1e-3)


@cases
def test_environment(seed, count, pairs):
    sides = (0, 1) if seed % 2 else (-1,)
    classes = [(-1, -1)] + [(pair, side) for pair in range(pairs) for side in sides]
    labels = np.random.default_rng(seed).integers(len(classes), size=count)
    logits = normal(seed, count, pairs, len(sides))
    every = np.c_[np.zeros(count), logits.reshape(count, -1)]
    expected = -special.log_softmax(every, axis=1)[np.arange(count), labels].mean()
    found = losses.environment(logits, *np.array(classes, np.int32)[labels].T)
    assert float(found) == pytest.approx(expected, rel=1e-3, abs=1e-6)


@given(seed=st.integers(0, 1000))
def test_the_right_speeds_turn_a_sum_of_signs_into_the_true_move(seed):
    random = np.random.default_rng(seed)
    signs = np.tile([1.0, -1.0], 4).repeat(5)[:, None]
    excess = random.uniform(-0.5, 0.5, 8)
    steps = signs * (1 + excess - excess.mean()).repeat(5)[:, None]
    told, true = (np.cumsum(np.r_[[[0]], each], axis=0) for each in (signs, steps))
    holds = speeds.holds(told, np.zeros(len(told), int))
    found = speeds.Speeds(holds, 0.3)
    assert not np.any(found.correction(holds))
    found.variable.assign(np.r_[0, excess])
    np.testing.assert_allclose(told + np.asarray(found.correction(holds)), true, atol=1e-4)
    np.testing.assert_allclose(found.surprise(), excess.var() / 0.3**2, rtol=1e-3)


@cases
def test_scaled_features_have_white_score_differences(seed, count, pairs):
    sizes = np.logspace(-1, 1, count)
    features, differences = normal(seed, 50, count) * sizes, normal(seed + 1, 50, pairs, count)
    scaling = scores.scaling(features, differences / sizes)
    # A gradient changes by the inverse of what the features do.
    scaled = (differences / sizes).reshape(-1, count) @ np.linalg.inv(scaling).T
    squares = scaled.T @ scaled
    np.testing.assert_allclose(squares / squares[0, 0], np.eye(count), atol=1e-3)
    assert (features @ scaling).var(axis=0).sum() == pytest.approx(pairs, rel=1e-3)
