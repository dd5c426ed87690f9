"""What each format version stored must always open. Never change a folder of `formats/`."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from ai_edge_litert.interpreter import Interpreter
from running import ROOT

import crl_keras
from crl_keras.cli import evaluate
from crl_keras.data import reading, schema
from crl_keras.jobs import options
from crl_keras.runs import run_record

FORMATS = sorted((ROOT / "tests/formats").glob("[0-9]*"))
every_format = pytest.mark.parametrize("stored", FORMATS, ids=lambda path: path.name)


def test_the_present_formats_are_kept():
    record = json.loads((FORMATS[-1] / "run/run.json").read_bytes())
    assert record["format_version"] == run_record.FORMAT_VERSION
    assert record["metadata"]["format_version"] == schema.FORMAT_VERSION


@every_format
def test_datasets_open(stored):
    folders = [file.parent for file in stored.glob("data/**/dataset_info.json")]
    assert len(folders) == 2
    for folder in folders:
        dataset = reading.Dataset(folder)
        dataset.verify()
        plain = tfds.builder_from_directory(folder).as_dataset("train").as_numpy_iterator()
        views = np.concatenate([record["views"] for record in plain])
        np.testing.assert_array_equal(dataset.read("train", ["views"])["views"], views)
    own = options.resolve(["--dataset=arm", f"--data_dir={stored}/data"])
    assert own.design.name == "video"


@every_format
def test_a_run_scores_what_it_scored(stored, tmp_path):
    run = shutil.copytree(stored / "run", tmp_path / "run")
    evaluate.main([f"--model_dir={run}", f"--data_dir={stored}/data"])
    found, expected = (json.loads((r / "metrics.json").read_bytes()) for r in (run, stored / "run"))
    assert found["test"]["mse_per_joint"] == pytest.approx(expected["test"]["mse_per_joint"], 0.01)
    assert found["curves"]["mcc"] == pytest.approx(expected["curves"]["mcc"], abs=0.01)


@every_format
def test_a_run_and_its_exports_give_the_angles_that_they_gave(stored):
    with np.load(stored / "expected.npz") as expected:
        images, angles = expected["images"], expected["angles"]
    lite = Interpreter(str(stored / "model.tflite")).get_signature_runner()
    saved = tf.saved_model.load(str(stored / "saved_model"))
    for found in (
        crl_keras.load(stored / "run").estimate(images).angles,
        saved.serve(images)["angles"],
        np.concatenate([lite(images=pose[None])["angles"] for pose in images]),
    ):
        np.testing.assert_allclose(found, angles, atol=0.01)
