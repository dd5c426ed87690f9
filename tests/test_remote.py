"""Folders that only TensorFlow's file systems reach. `ram://` stands for `gs://`."""

import numpy as np
import pytest
import tensorflow as tf
from filmed import write_video
from running import TINY, train, weights

import crl_keras
from crl_keras import files
from crl_keras.cli import evaluate, export, ingest, predict
from crl_keras.errors import InputError, TrainingError
from crl_keras.jobs import options
from crl_keras.runs.run_folder import RunFolder

RUN, DATA = files.path("ram://bucket/run/"), "ram://bucket/data"


@pytest.fixture(scope="module")
def remote_run():
    """A run that failed in its second stage, and then went on."""
    with pytest.raises(TrainingError):
        train(RUN, DATA, *TINY, "--ldr_learning_rate=1e30", "--checkpoint_seconds=0")
    assert (RUN / "checkpoints/ldr").is_dir()
    return train(RUN, DATA, *TINY)


def test_a_remote_run_is_the_local_one(remote_run, run_dir, dataset):
    np.testing.assert_array_equal(weights(RUN), weights(run_dir))
    assert {entry.name for entry in RUN.iterdir()} == {entry.name for entry in run_dir.iterdir()}
    assert files.entries(RUN / "logs/ae2")
    views = dataset.read("test", ["views"])["views"]
    found, expected = (crl_keras.load(run).encode(views) for run in (str(RUN), run_dir))
    np.testing.assert_array_equal(found, expected)
    with pytest.raises(InputError, match="never overwritten"):
        train(RUN, DATA, *TINY)


def test_commands_read_and_write_remote_files(remote_run, dataset, tmp_path):
    evaluate.main([f"--model_dir={RUN}", "--output_dir=ram://bucket/again"])
    again = files.path("ram://bucket/again/metrics.json")
    assert again.read_bytes() == (RUN / "metrics.json").read_bytes()

    views = dataset.read("test", ["views"])["views"]
    for camera, frames in zip(dataset.metadata.cameras, views.swapaxes(0, 1), strict=True):
        write_video(tmp_path / f"episode/{camera}.mp4", frames.repeat(3, axis=-1))
    files.upload(tmp_path / "episode", files.path("ram://bucket/episode"))
    predict.main(
        [f"--model_dir={RUN}", f"--input={tmp_path}/episode", f"--output={tmp_path}/t.csv"]
    )
    flags = [f"--model_dir={RUN}", "--input=ram://bucket/episode"]
    for _ in range(2):
        predict.main([*flags, "--output=ram://bucket/t.csv"])
    assert files.path("ram://bucket/t.csv").read_bytes() == (tmp_path / "t.csv").read_bytes()
    with pytest.raises(InputError, match="would be lost"):
        predict.main([*flags, f"--output={again}"])

    export.main([f"--model_dir={RUN}", "--output=ram://bucket/model"])
    model = tf.saved_model.load("ram://bucket/model")
    served = model.serve(views)["angles"]
    np.testing.assert_allclose(served, crl_keras.load(RUN).estimate(views).angles, atol=1e-3)


def test_ingest_adds_versions_to_a_remote_folder(tmp_path):
    random = np.random.default_rng(0)
    frames = random.integers(256, size=(20, 32, 32), dtype=np.uint8)
    np.savez(
        tmp_path / "arm.npz",
        images=frames,
        episode=np.arange(20) // 5,
        environment=np.arange(20) // 10,
    )
    for _ in range(2):
        ingest.main([f"--input={tmp_path}/arm.npz", "--name=arm", f"--data_dir={DATA}"])
    # An upload that was cut short is not a version.
    files.write_text(files.path(f"{DATA}/arm/3.0.0/metadata.json"), "{}")
    assert options.resolve(["--dataset=arm", f"--data_dir={DATA}"]).dataset == "arm:2.0.0"


def test_the_later_of_two_commands_takes_a_remote_folder_over(dataset):
    path, settings = files.path("ram://bucket/contested"), options.resolve(TINY)
    description = (settings, "x", dataset.metadata, "x")
    with RunFolder.training(path, *description) as first, RunFolder.training(path, *description):
        with pytest.raises(InputError, match="taken over"):
            first.finish()
        assert not RunFolder(path).record.finished


def test_an_unknown_scheme_is_named():
    with pytest.raises(OSError, match="scheme 'nowhere'"):
        crl_keras.load("nowhere://run")
