import dataclasses
import json
import os
import shutil

import numpy as np
import pytest
from running import SEEDS, TINY, command, contents, stored, train, trained, weights
from tensorboard.backend.event_processing import event_accumulator

from crl_keras.data import storage
from crl_keras.errors import TrainingError
from crl_keras.jobs import options
from crl_keras.runs.run_folder import RunFolder
from crl_keras.training import corruption, inputs


def rewritten(dataset, folder, keep_joints):
    """A copy with the frames dealt into other records, and what is hidden shuffled or absent."""
    random = np.random.default_rng(0)
    optional = ("direction", "joints") if keep_joints else ()

    def records(split):
        frames = dataset.read(split, [*inputs.VISIBLE, "frame_index", "joints"])
        frames["direction"] = random.choice(np.int32([-1, 1]), len(frames["side"]))
        for name in ("frame_index", "joints"):
            frames[name] = random.permutation(frames[name])
        for rows in np.array_split(random.permutation(len(frames["side"])), 7):
            yield {n: frames[n][rows] for n in (*inputs.VISIBLE, "frame_index", *optional)}

    metadata = dataclasses.replace(dataset.metadata, optional_columns=optional)
    return stored(folder, metadata, {split: records(split) for split in ("train", "validation")})


def train_on(dataset, path, *flags):
    return weights(trained(dataset, path, *TINY, *flags).path)


@pytest.mark.parametrize("method", ["guided", "paper"])
def test_hidden_columns_never_reach_the_weights(method, dataset, run_dir, tmp_path):
    expected = weights(run_dir)
    if method != "guided":
        expected = train_on(dataset, tmp_path / "plain", f"--method={method}")
    for keep_joints in (True, False):
        changed = rewritten(dataset, tmp_path / f"data_{keep_joints}", keep_joints)
        found = train_on(changed, tmp_path / f"run_{keep_joints}", f"--method={method}")
        np.testing.assert_array_equal(found, expected)


def test_the_seed_changes_the_weights(dataset, run_dir, tmp_path):
    assert np.mean(train_on(dataset, tmp_path, "--seed=1") == weights(run_dir)) < 0.3


def test_streaming_from_disk_gives_the_same_weights(dataset, run_dir, tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "MOST_BYTES_IN_MEMORY", 2000)
    np.testing.assert_array_equal(train_on(dataset, tmp_path), weights(run_dir))


def test_a_run_that_goes_on_prepares_no_image_again(dataset, run_dir, tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "MOST_BYTES_IN_MEMORY", 2000)
    with pytest.raises(TrainingError):
        train_on(dataset, tmp_path, "--ldr_learning_rate=1e30")
    monkeypatch.delattr(corruption, "corrupt")
    np.testing.assert_array_equal(train_on(dataset, tmp_path), weights(run_dir))


def test_only_stages_with_the_same_settings_are_reused(data_dir, run_dir, tmp_path):
    before = contents(run_dir)
    train(
        tmp_path,
        data_dir,
        *TINY,
        f"--reuse_from={run_dir}",
        "--sparsity_weight=0",
        "--latent_size=8",
    )
    assert sorted(os.listdir(tmp_path / "logs")) == ["ae2", "warm_start"]
    np.testing.assert_array_equal(
        weights(tmp_path, ["ae1", "ldr"]), weights(run_dir, ["ae1", "ldr"])
    )
    assert RunFolder(tmp_path).network("ae2").encoder.output_shape == (None, 8)
    assert contents(run_dir) == before


def test_a_non_finite_loss_stops_the_run_and_a_lower_rate_can_follow(data_dir, run_dir, tmp_path):
    flags = (*TINY, f"--reuse_from={run_dir}")
    with pytest.raises(TrainingError, match=r"became (nan|inf) .* Lower --ldr_learning_rate"):
        train(tmp_path, data_dir, *flags, "--ldr_learning_rate=1e30")
    assert not (tmp_path / "ldr.keras").exists()
    assert not (tmp_path / "metrics.json").exists()
    train(tmp_path, data_dir, *flags)
    np.testing.assert_array_equal(weights(tmp_path), weights(run_dir))


ACCELERATED = ["--xla=on", "--precision=bfloat16", "--ae2_micro_batch=2"]


@pytest.mark.exhaustive
@pytest.mark.parametrize("more", [[], ACCELERATED])
def test_the_papers_networks_take_real_steps(more, tmp_path):
    flags = ["--regime=single_camera", "--preset=paper", "--anchors=1", "--validation_anchors=2"]
    flags += ["--test_poses=4", "--ae1_steps=1", "--ae1_batch_size=2", "--ae1_micro_batch=1"]
    flags += ["--ldr_steps=2", "--ae2_steps=2", "--ae2_batch_size=4", *more]
    fresh = {name: value for name, value in os.environ.items() if "ONEDNN" not in name}
    finished = command(
        "train", *flags, "--data_dir=data", "--model_dir=run", cwd=tmp_path, env=fresh
    )
    assert finished.returncode == 0, finished.stderr
    results = json.loads((tmp_path / "run/metrics.json").read_text())
    assert results["method"] == "paper"
    assert np.isfinite(results["test"]["mse"])
    # Biases start at zero, so only a gradient can have moved them.
    for stage in ("ae1", "ldr", "ae2"):
        network = RunFolder(tmp_path / "run").network(stage)
        moved = [np.any(v.numpy()) for v in network.trainable_variables if v.name == "bias"]
        assert np.mean(moved) > 0.9
    shutil.rmtree(tmp_path / "run")


@pytest.mark.parametrize("seed", SEEDS)
def test_guided_learns_the_joints_and_owes_that_to_the_environments(seed, tmp_path):
    flags = ["--regime=single_camera", "--preset=smoke", "--anchors=1200", "--test_poses=60"]
    flags += ["--ae1_steps=500", "--ae1_batch_size=192", "--ldr_steps=300"]
    flags += ["--warm_start_steps=300", "--ae2_steps=200", "--ae1_optimizer=muon"]
    flags += ["--phases=ae1,ldr,warm_start,ae2", f"--seed={seed}"]
    learned = train(tmp_path / "on", tmp_path / "data", *flags)
    assert learned["test"]["mcc"] > 0.9
    assert np.abs(np.array(learned["score_difference_matrix"]) - np.eye(3)).max() < 0.1
    off = train(
        tmp_path / "off", tmp_path / "data", *flags, "--environment_weight=0", "--side_weight=0"
    )
    assert off["test"]["mcc"] < 0.8
    for phase in options.resolve(flags).phases:
        logs = event_accumulator.EventAccumulator(str(tmp_path / "on/logs" / phase.name)).Reload()
        assert set(logs.Tags()["tensors"]) == {
            f"{phase.name}/{split}/{term}"
            for split in ("train", "validation")
            for term in phase.weights
        }
