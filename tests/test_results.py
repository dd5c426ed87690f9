import base64
import io
import json
import re
import shutil
import zipfile

import keras
import numpy as np
import PIL.Image
import pytest
from running import command, contents

import crl_keras
from crl_keras.errors import InputError, UnfamiliarFramesWarning
from crl_keras.evaluation.faults import Fault
from crl_keras.jobs import options, results
from crl_keras.runs.run_folder import RunFolder, _digest


@pytest.fixture(scope="module")
def estimator(run_dir):
    return crl_keras.load(run_dir)


@pytest.fixture
def copy(run_dir, tmp_path):
    return shutil.copytree(run_dir, tmp_path / "run")


def edit_record(run, change):
    record = json.loads((run / "run.json").read_text())
    change(record)
    (run / "run.json").write_text(json.dumps(record))


def test_predict_reproduces_the_reported_error(estimator, dataset, run_dir):
    test = dataset.read("test", ["views", "joints"])
    reported = json.loads((run_dir / "metrics.json").read_text())["test"]["mse_per_joint"]
    errors = np.mean((estimator.predict(test["views"]) - test["joints"]) ** 2, axis=0)
    np.testing.assert_allclose(errors, reported, rtol=1e-3)


def test_estimate_gives_the_reported_intervals_and_marks(estimator, dataset, run_dir):
    test = dataset.read("test", ["views", "joints"])
    reported, found = (
        json.loads((run_dir / "metrics.json").read_text()),
        estimator.estimate(test["views"]),
    )
    covered = (found.low <= test["joints"]) & (test["joints"] <= found.high)
    assert covered.mean() == pytest.approx(reported["test"]["coverage"])
    assert np.mean(found.high - found.low) == pytest.approx(reported["test"]["width"], rel=1e-3)
    assert found.unfamiliar.mean() == reported["test"]["unfamiliar"] < 0.2
    assert estimator.verdicts == ["failed"] * 6


@pytest.mark.parametrize("fault", [Fault(swapped=True), Fault(covered=0), Fault(covered=255)])
def test_a_broken_camera_is_marked_and_predict_warns(estimator, dataset, fault):
    views = fault(dataset.read("test", ["views"])["views"], np.random.default_rng(0))
    assert estimator.unfamiliar(views).all()
    with pytest.warns(UnfamiliarFramesWarning):
        estimator.predict(views)


def test_encode_takes_grey_or_colour_in_any_number(estimator, dataset):
    views = dataset.read("train", ["views"])["views"]
    latent = estimator.encode(views)
    assert (latent.shape, latent.dtype) == ((len(views), 6), np.float32)
    assert latent[:, estimator.active_block].shape == (len(views), 6)
    np.testing.assert_allclose(estimator.encode(views[-1:]), latent[-1:], atol=1e-3)
    np.testing.assert_array_equal(estimator.encode(np.repeat(views, 3, axis=-1)), latent)
    assert estimator.predict(views[:0]).shape == (0, 6)


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        (np.zeros((1, 2, 128, 128, 1), np.float32), "uint8.*float32"),
        (np.zeros((2, 128, 128, 1), np.uint8), r"\(N, 2, 128, 128, 1 or 3\).*\(2, 128, 128, 1\)"),
        (np.zeros((1, 1, 128, 128, 1), np.uint8), "shape"),
        (np.zeros((1, 2, 64, 64, 1), np.uint8), "shape"),
        (np.zeros((1, 2, 128, 128, 4), np.uint8), "shape"),
        ([np.zeros((2, 3), np.uint8), np.zeros(4, np.uint8)], "one shape"),
        ("frame.png", "uint8"),
    ],
)
def test_wrong_images_are_refused(estimator, images, cause):
    with pytest.raises(InputError, match=cause):
        estimator.encode(images)


def test_encode_needs_no_calibration_and_predict_does(copy, dataset):
    (copy / "calibration.json").unlink()
    uncalibrated, views = crl_keras.load(copy), dataset.read("test", ["views"])["views"]
    assert np.isfinite(uncalibrated.encode(views)).all()
    with pytest.raises(InputError, match="no calibration"):
        uncalibrated.predict(views)


def test_evaluate_repeats_the_metrics_and_leaves_the_model_alone(copy):
    before = contents(copy)
    (copy / "metrics.json").unlink()
    finished = command("evaluate", f"--model_dir={copy}")
    assert finished.returncode == 0, finished.stderr
    assert "MSE" in finished.stdout
    assert contents(copy) == before


def test_the_resolved_flags_give_the_same_settings_back(run_dir):
    again = options.resolve([f"--flagfile={run_dir / 'flags.txt'}"])
    assert again.flags == RunFolder(run_dir).record.flags


def test_the_report_is_self_contained(run_dir):
    page = (run_dir / "report.html").read_text()
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert len(sources) == 8
    for source in sources:
        png = base64.b64decode(source.removeprefix("data:image/png;base64,"), validate=True)
        assert np.asarray(PIL.Image.open(io.BytesIO(png))).std() > 5
    mse = json.loads((run_dir / "metrics.json").read_text())["test"]["mse"]
    assert f"the MSE is {mse:.4f}" in page


def test_names_stay_text_in_the_report(copy, dataset, tmp_path):
    folder = shutil.copytree(dataset.folder, tmp_path / "data")
    metadata = folder / "metadata.json"
    metadata.write_text(metadata.read_text().replace("joint_1", "<script>$^$"))
    run = RunFolder(copy)
    (copy / "calibration.json").unlink()
    results.write(run, run.pipeline(), type(dataset)(folder), copy)
    page = (copy / "report.html").read_text()
    assert "<script>" not in page
    assert "&lt;script&gt;$^$" in page


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (shutil.rmtree, "does not exist"),
        (lambda run: (run / "run.json").unlink(), "no run.json"),
        (lambda run: (run / "run.json").write_text("{"), "run.json is damaged"),
        (lambda run: (run / "run.json").write_text("[]"), "run.json is damaged"),
        (lambda run: (run / "ldr.keras").unlink(), "ldr.keras is missing"),
        (lambda run: (run / "ae1.keras").write_bytes(b"PK"), "ae1.keras is damaged"),
        (
            lambda run: (run / "calibration.json").write_text(
                '{"kind": "Affine", "joints": ["a", "b"], "angles": {"slope": [1], "offset": [0]},'
                ' "intervals": {"width": 1, "power": 0}}'
            ),
            "each joint",
        ),
        (lambda run: edit_record(run, lambda r: r.update(format_version=99)), "version 99"),
        (lambda run: edit_record(run, lambda r: r["stages"].pop("ae2")), "not finished stage ae2"),
    ],
)
def test_a_damaged_run_is_named(copy, damage, cause):
    damage(copy)
    with pytest.raises(InputError, match=cause):
        crl_keras.load(copy)


def test_loading_runs_no_code_from_the_run(copy, tmp_path):
    marker = str(tmp_path / "marker")
    layer = keras.layers.Lambda(lambda x: (open(marker, "w").close(), x)[1], output_shape=(64,))
    keras.Sequential([keras.Input((64,)), layer]).save(copy / "ldr.keras")
    (tmp_path / "marker").unlink(missing_ok=True)
    assert zipfile.is_zipfile(copy / "ldr.keras")
    changed = {"ldr.keras": _digest(copy / "ldr.keras")}
    edit_record(copy, lambda r: r["stages"]["ldr"]["files"].update(changed))
    with pytest.raises(InputError, match=r"Cannot load .*ldr.keras"):
        crl_keras.load(copy)
    assert not (tmp_path / "marker").exists()
