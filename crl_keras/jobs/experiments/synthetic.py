"""Theorem 1 with nothing estimated: a known invertible f, and exact score differences."""

from __future__ import annotations

import dataclasses
import functools

import keras
import numpy as np

from crl_keras.evaluation import metrics
from crl_keras.method import terms
from crl_keras.method.kernel_ridge import KernelRidge
from crl_keras.method.networks import compact
from crl_keras.settings import NetworkSettings, Phase, Schedule, Settings
from crl_keras.sources.simulator import tables
from crl_keras.sources.simulator.distributions import SoftModel
from crl_keras.training import loop
from crl_keras.training.batches import Batches
from crl_keras.training.cluster import Cluster

_SHIFTS = tables.soft_model((2, 3, 4), shifts_only=True)
CASES = {
    "conditions hold": tables.soft_model((2, 3, 4)),
    # Joint 3's parent, joint 2, is outside the block.
    "no ancestral closure": tables.soft_model((3, 4)),
    # Two shifts span the same plane at every pose, and the block has three joints.
    "no rank diversity": dataclasses.replace(_SHIFTS, interventions=_SHIFTS.interventions[:2]),
}
WEIGHTS = {"feature_reconstruction": 1.0, "block_sparsity": 0.1, "scale": 1.0}


def observe(model: SoftModel, poses: np.ndarray) -> dict[str, np.ndarray]:
    """x = f(z) as `features`, and its exact score `differences` by Eq. 6, (N, K, joints)."""
    size = poses.shape[1]
    inner, outer = np.linalg.qr(np.random.default_rng(0).normal(size=(2, size, size)))[0]
    mixed = (poses - model.affine()[0][0]) @ inner.T
    jacobians = (outer * (1 + np.cosh(mixed)[:, None] ** -2)) @ inner
    differences = np.linalg.solve(jacobians.swapaxes(1, 2), model.score_differences(poses))
    return {
        "features": ((mixed + np.tanh(mixed)) @ outer.T).astype(np.float32),
        "differences": differences.swapaxes(1, 2).astype(np.float32),
    }


def schedule(settings: Settings) -> Schedule:
    steps = min(max(2 * settings.phases[-1].schedule.steps, loop.FEWEST_VALIDATED_STEPS), 4000)
    return Schedule(steps=steps, batch_size=128, learning_rate=0.01)


def run(case: str, settings: Settings, weights: dict[str, float] = WEIGHTS) -> dict[str, float]:
    """Trains AE2 on Eq. 10 from random weights, with d_b = n, and scores its active block."""
    model, random = CASES[case], np.random.default_rng(settings.seed)
    block = [model.names.index(name) for name in model.targets]
    train, fit, test = (
        np.concatenate([model.sample(random) for _ in range(count // len(model.labels))])
        for count in (9000, 1000, 1000)
    )
    table = observe(model, train)
    keras.utils.set_random_seed(settings.seed)
    ae2 = compact.ae2(NetworkSettings(width=64), table["features"], len(model.names), len(block))
    phase = Phase("ae2", schedule(settings), weights)
    batches = Batches(table, phase.schedule.batch_size, (settings.seed,))
    stage_terms = functools.partial(terms.AE2Terms, None, ae2)
    lesson = loop.Lesson(phase, ae2.trainable_variables, stage_terms, batches, batches)
    last = loop.train(Cluster(), lesson).validation
    fit_active, active = (
        ae2.encoder(observe(model, poses)["features"]).numpy()[:, : len(block)]
        for poses in (fit, test)
    )
    estimated = KernelRidge.fit(fit_active, fit[:, block])(active)
    return {
        "block size": len(block),
        "rank of D": float(np.median(np.linalg.matrix_rank(model.score_differences(test)))),
        "active_r2": metrics.errors(estimated, test[:, block])["r2"],
        "leakage": metrics.leakage(active, test, block),
        **{name: last[name] for name in ("feature_reconstruction", "block_sparsity")},
    }
