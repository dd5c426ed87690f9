"""Score differences and Eq. 9 on problems whose answer is known, through the real loop."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf

from crl_keras.evaluation import metrics
from crl_keras.method import networks, scores, terms
from crl_keras.settings import NetworkSettings, Phase, Schedule
from crl_keras.training import loop
from crl_keras.training.batches import Batches
from crl_keras.training.cluster import Cluster

SIZES = NetworkSettings(width=32)


def fit(name, network, stage_terms, table, weights, steps):
    phase = Phase(name, Schedule(steps=steps, learning_rate=0.01), weights)
    batches = Batches(table, 512, (0,))
    loop.train(Cluster(), loop.Lesson(phase, network.trainable_variables, stage_terms, batches))


def test_a_learned_score_difference_matches_the_closed_form_for_gaussians():
    random = np.random.default_rng(0)
    means = np.array([[0.5, -0.3], [-0.4, 0.2]])
    covariances = np.array([[[1.0, 0.3], [0.3, 0.8]], [[0.6, -0.1], [-0.1, 1.2]]])
    samples = [random.multivariate_normal(means[s], covariances[s], 400_000) for s in (0, 1)]
    features = np.concatenate(samples).astype(np.float32)
    side = np.repeat(np.int32([0, 1]), 400_000)
    keras.utils.set_random_seed(0)
    ldr = networks.compact.ldr(SIZES, features, 1)
    points = tf.constant(features[::800])
    first, second = (-(points - means[s]) @ np.linalg.inv(covariances[s]) for s in (0, 1))

    def error():
        learned = scores.score_differences(ldr, points)[:, 0]
        return np.linalg.norm(learned - (first - second)) / np.linalg.norm(first - second)

    assert error() > 0.4
    table = {"features": features, "contrast": 0 * side, "side": side}
    fit("ldr", ldr, functools.partial(terms.LDRTerms, ldr), table, {"log_ratio": 1}, 5000)
    assert error() < 0.12


@pytest.mark.parametrize(("architecture", "shape"), [("compact", (10,)), ("paper", (8, 8, 1))])
def test_the_pull_back_equals_the_product_with_an_explicit_jacobian(architecture, shape):
    random = np.random.default_rng(0)
    keras.utils.set_random_seed(0)
    sample = random.normal(size=(20, *shape)).astype(np.float32)
    decoder = networks.ARCHITECTURES[architecture].ae2(SIZES, sample, 3, 3).decoder
    decoder.set_weights([w + 0.02 * random.normal(size=w.shape) for w in decoder.get_weights()])
    latent = tf.constant(random.normal(size=(2, 3)), tf.float32)
    differences = tf.constant(random.normal(size=(2, 4, *shape)), tf.float32)

    with tf.GradientTape() as tape:
        tape.watch(latent)
        flat = tf.reshape(decoder(latent), (2, -1))
    jacobian = tape.batch_jacobian(flat, latent)
    expected = np.einsum("nyz,nky->nzk", jacobian, tf.reshape(differences, (2, 4, -1)))
    decoded, found = scores.pull_back(decoder, latent, differences)
    assert np.abs(expected).max() > 0.1
    np.testing.assert_allclose(found, expected, atol=1e-3 * np.abs(expected).max())
    np.testing.assert_allclose(tf.reshape(decoded, (2, -1)), flat, atol=1e-5)


def recovery(weight):
    """The best-matched correlations that Eq. 9 reaches from random weights, given exact scores."""
    random = np.random.default_rng(0)
    latent = tf.constant(random.normal(size=(5000, 3)), tf.float32)
    first, second = (np.linalg.qr(random.normal(size=(3, 3)))[0].astype("f4") for _ in range(2))
    with tf.GradientTape() as tape:
        tape.watch(latent)
        hidden = latent @ first
        features = (hidden + 0.8 * tf.tanh(2 * hidden)) @ second
    # Sides N(1/2, 1) and N(-1/2, 1) have the latent score difference e_i; Eq. 6 carries it to X.
    differences = np.linalg.inv(tape.batch_jacobian(features, latent))

    keras.utils.set_random_seed(0)
    ae2 = networks.compact.ae2(SIZES, features.numpy(), 3, 3)
    table = {"features": features.numpy(), "differences": differences}
    weights = {"feature_reconstruction": 1.0, "sparsity": weight}
    fit("ae2", ae2, functools.partial(terms.AE2Terms, None, ae2), table, weights, 2500)
    return np.abs(metrics.correlation_matrix(ae2.encoder(features).numpy(), latent.numpy()))


def test_equation_9_undoes_a_nonlinear_mixing_and_reconstruction_alone_does_not():
    assert np.diagonal(recovery(3.0)).min() > 0.98
    assert recovery(0.0).max(axis=0).mean() < 0.9
