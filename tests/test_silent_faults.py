"""A run that has really learned a drawn arm, given inputs that could make it quietly wrong."""

import json
import os
import resource
import shutil
import subprocess
import sys

import filmed
import numpy as np
import pytest
from filmed import ingested_from
from learned import TEST, TOUR, calibrated, film, images, predicted, table
from running import command, contents

import crl_keras
from crl_keras import calibrate, evaluate, export, files
from crl_keras.errors import InputError, UnrecoveredJointWarning


@pytest.fixture(scope="module")
def folder(arm):
    return arm


@pytest.fixture(scope="module")
def estimator(folder):
    return crl_keras.load(folder / "run")


@pytest.fixture(scope="module")
def seen(folder):
    """The test recording, as it is decoded."""
    return filmed.decoded(folder / "test")


@pytest.fixture
def run(folder, tmp_path):
    return shutil.copytree(folder / "run", tmp_path / "run")


def unmarked_misses(found):
    """The share of all frames that are unmarked and outside their intervals."""
    missed = np.mean((found.low > TEST) | (found.high < TEST), axis=1)
    return np.mean(missed * ~found.unfamiliar)


def test_clean_frames_are_right_and_unmarked(estimator, seen):
    found = estimator.estimate(seen)
    assert found.unfamiliar.mean() < 0.1
    assert np.mean((found.angles - TEST) ** 2) < 0.15 * TEST.var()
    assert found.recovered.all()


FAULTS = {
    "frozen": lambda seen: np.stack([seen[:, 0], seen[[0] * 200, 1]], axis=1),
    "other moments": lambda seen: np.stack([seen[:, 0], np.roll(seen[:, 1], 60, 0)], axis=1),
    "empty": lambda seen: np.broadcast_to(np.uint8(np.median(seen, axis=0)), seen.shape),
    "BGR": lambda seen: seen[..., ::-1],
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_of_the_cameras_is_marked(fault, estimator, seen):
    found = estimator.estimate(FAULTS[fault](seen))
    assert found.unfamiliar.mean() > 0.7
    assert unmarked_misses(found) < 0.1


def test_poses_outside_the_calibrated_range_are_marked(run, seen, tmp_path):
    calibrated(run, film(tmp_path / "t", TOUR / 4), table(tmp_path / "t.csv", TOUR / 4))
    found = crl_keras.load(run).estimate(seen)
    assert found.unfamiliar[np.abs(TEST).max(axis=1) > 0.9].mean() > 0.6
    assert unmarked_misses(found) < 0.1


def test_each_column_comes_back_on_its_own_scale_from_a_log_with_its_own_clock(
    folder, run, tmp_path
):
    seconds = np.arange(-20, 180, 0.25)
    angles = np.transpose([np.interp(seconds, range(200), each) for each in TOUR.T])
    rows = np.c_[900 + seconds / 10, 2048 + 652 * angles[:, 0], np.degrees(angles[:, 1])]
    np.savetxt(tmp_path / "log.txt", rows, header="timestamp shoulder elbow_deg", comments="")
    calibrated(run, folder / "tour", tmp_path / "log.txt")
    found = predicted(run, folder / "test", tmp_path / "out.csv")
    assert np.abs((found["shoulder"] - 2048) / 652 - TEST[:, 0]).mean() < 0.15
    assert np.abs(found["elbow"] - TEST[:, 1]).mean() < 0.2
    with pytest.raises(InputError, match="named no unit"):
        predicted(folder / "run", folder / "test", tmp_path / "out.csv", "--unit=degrees")


def test_a_dataset_calibrates_from_its_own_state(run, tmp_path):
    np.savez(tmp_path / "a.npz", images=images(TOUR)[:, ::-1], state=TOUR)
    calibrate.main([f"--model_dir={run}", f"--input={tmp_path}/a.npz"])
    found = predicted(run, tmp_path / "a.npz", tmp_path / "out.csv")
    assert np.abs(found["joint_0"] - TOUR[:, 0]).mean() < 0.15


def test_every_output_shows_a_joint_that_was_not_recovered(folder, run, seen, tmp_path):
    noise = np.random.default_rng(0).normal(size=200)
    calibrated(run, folder / "tour", table(tmp_path / "t.csv", np.c_[TOUR[:, 0], noise]))
    found = predicted(run, folder / "test", tmp_path / "out.csv", f"--video={tmp_path}/out.mp4")
    assert [name for name in found if "unrecovered" in name] == ["elbow_unrecovered"]
    with pytest.warns(UnrecoveredJointWarning, match="elbow"):
        crl_keras.load(run).predict(seen[:1])
    export.main([f"--model_dir={run}", f"--output={tmp_path}/model"])
    import tensorflow as tf

    model = tf.saved_model.load(str(tmp_path / "model"))
    served = model.serve(seen[:2])
    assert served["recovered"].numpy().tolist() == [[True, False]] * 2

    (tmp_path / "model/assets/notes.txt").write_text("mine")
    with pytest.raises(InputError, match="would be lost"):
        export.main([f"--model_dir={run}", f"--output={tmp_path}/model"])
    text = (tmp_path / "out.csv").read_text()
    for changed in (text + "my remark\n", text.replace("frame,", "frame,mine,")):
        (tmp_path / "mine.csv").write_text(changed)
        with pytest.raises(InputError, match="would be lost"):
            predicted(run, folder / "test", tmp_path / "mine.csv")
    np.save(tmp_path / "short.npy", seen[:3])
    assert len(predicted(run, tmp_path / "short.npy", tmp_path / "out.csv")["frame"]) == 3


def test_a_calibration_that_fails_changes_nothing_and_a_damaged_one_is_replaced(
    folder, run, tmp_path
):
    before = contents(run)
    with pytest.raises(InputError, match="recover no joint"):
        calibrated(run, folder / "tour", table(tmp_path / "t.csv", TOUR[::-1][::2]), "--offset=0")

    def on_a_full_disk(*arguments):
        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192))

        finished = command(*arguments, f"--model_dir={run}", preexec_fn=limit)
        assert finished.returncode == 1
        assert "Traceback" not in finished.stderr

    labels = table(tmp_path / "t.csv", TOUR[:40] + 1)
    on_a_full_disk("calibrate", f"--input={folder}/tour", f"--labels={labels}")
    on_a_full_disk("export", f"--output={tmp_path}/model")
    assert contents(run) == before
    assert sorted(os.listdir(tmp_path)) == ["run", "t.csv"]
    (run / "calibration.json").write_text('{"kind')
    with pytest.raises(InputError, match=r"calibration\.json is damaged"):
        predicted(run, folder / "test", tmp_path / "out.csv")
    calibrated(run, folder / "tour", folder / "tour.csv")
    assert contents(run) == before


def test_evaluate_keeps_a_strangers_files_and_takes_only_the_runs_dataset(folder, tmp_path):
    run = f"--model_dir={folder}/run"
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match="would be lost"):
        evaluate.main([run, f"--output_dir={tmp_path}"])
    ingested_from(folder / "in/0", tmp_path, "--commands=velocity")
    with pytest.raises(InputError, match="not the dataset that"):
        evaluate.main([run, f"--data_dir={tmp_path}"])


def test_evaluate_scores_the_calibration_that_predict_uses(run_dir, tmp_path):
    run = shutil.copytree(run_dir, tmp_path / "run")
    stored = json.loads((run / "calibration.json").read_text())
    stored["angles"]["offset"][0] += 10
    (run / "calibration.json").write_text(json.dumps(stored))
    evaluate.main([f"--model_dir={run}"])
    assert json.loads((run / "metrics.json").read_text())["test"]["mse_per_joint"][0] > 80


def test_a_killed_commands_scratch_goes_with_the_next_and_a_live_ones_stays(tmp_path):
    script = "import os, pathlib; from crl_keras import files\n"
    script += "with files.replacing(pathlib.Path('a').absolute()) as a: a.touch(); os._exit(9)"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path)
    assert os.listdir(tmp_path)
    with files.replacing(tmp_path / "b") as live:
        live.touch()
        files.write_text(tmp_path / "c", "")
    assert sorted(os.listdir(tmp_path)) == ["b", "c"]
