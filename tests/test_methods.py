"""What `grouped` and phase `harden` add, on a spot whose two coordinates are the joints."""

import dataclasses

import numpy as np
import pytest
from running import SEEDS, blob, stored, trained, weights

import crl_keras
from crl_keras.data import schema
from crl_keras.evaluation import metrics
from crl_keras.evaluation.faults import Fault

JOINTS = ("x", "y")
TOY = schema.Metadata("anchor", ("a",), (32, 32, 1), ("observational", *JOINTS), *[JOINTS] * 3, ())
SMALL = ["--preset=smoke", "--cells=12", "--width=32", "--cell_width=16", "--features=8"]
SMALL += ["--ae1_steps=500", "--ae1_batch_size=96", "--ae1_learning_rate=0.01"]
SMALL += ["--ldr_steps=150", "--warm_start_steps=150", "--ae2_steps=30", "--head_match_weight=3"]
SOFT = "--phases=ae1,ldr,warm_start,ae2"
PLACES = np.random.default_rng(1).normal(0.5, 0.15, (300, 2))


def toy(folder, count, joints=False):
    def anchors(count):
        random = np.random.default_rng(count)
        for _ in range(count):
            places = np.tile(random.normal(0.5, 0.15, 2), (5, 1))
            places[[1, 2, 3, 4], [0, 0, 1, 1]] = random.normal([0.65, 0.35] * 2, 0.15)
            yield {
                "views": blob(places),
                "frame_index": np.arange(5, dtype=np.int32),
                "environment": np.int32([0, 1, 1, 2, 2]),
                "side": np.int32([-1, 0, 1, 0, 1]),
                **({"joints": np.float32(places)} if joints else {}),
            }

    metadata = dataclasses.replace(TOY, optional_columns=("joints",) * joints)
    return stored(folder, metadata, {"train": anchors(count), "validation": anchors(100)})


def error(run, images):
    """The share of the places' variance that the latent misses."""
    found = metrics.correlation_matrix(crl_keras.load(run.path).encode(images), PLACES)
    return 1 - np.mean(np.diagonal(found) ** 2)


@pytest.mark.parametrize("seed", SEEDS)
def test_grouped_owes_its_precision_to_invariance_and_never_sees_the_joints(seed, tmp_path):
    flags, dataset = (
        (*SMALL, SOFT, "--method=grouped", f"--seed={seed}"),
        toy(tmp_path / "data", 150),
    )
    on = trained(dataset, tmp_path / "on", *flags)
    off = trained(dataset, tmp_path / "off", *flags, "--invariance_weight=0")
    assert error(on, blob(PLACES)) < 0.6 * error(off, blob(PLACES))
    labelled = trained(toy(tmp_path / "labelled", 150, joints=True), tmp_path / "seen", *flags)
    np.testing.assert_array_equal(weights(labelled.path), weights(on.path))


@pytest.fixture(scope="module")
def plenty(tmp_path_factory):
    return toy(tmp_path_factory.mktemp("plenty"), 1000)


@pytest.mark.parametrize("seed", SEEDS)
def test_hardening_is_what_withstands_a_square(plenty, seed, tmp_path):
    hard = trained(
        plenty,
        tmp_path / "hard",
        *SMALL,
        f"--seed={seed}",
        "--harden_steps=700",
        "--harden_learning_rate=0.005",
        "--harden_batch_size=128",
    )
    soft = trained(plenty, tmp_path / "soft", *SMALL, SOFT, f"--seed={seed}")
    occluded = Fault(square=9, square_grey=70)(blob(PLACES), np.random.default_rng(0))
    assert error(hard, occluded) < 0.5 * error(soft, occluded)
    assert error(hard, blob(PLACES)) < 0.1
    assert "failed" not in crl_keras.load(hard.path).verdicts


def test_shuffled_environments_fail(plenty, tmp_path):
    run = trained(plenty, tmp_path, *SMALL, SOFT, "--environments=shuffled")
    assert crl_keras.load(run.path).verdicts == ["failed"] * 2
