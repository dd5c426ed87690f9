"""The commands of docs/own-robot.md in real processes, and calibration."""

import csv
import os
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
from filmed import write_video
from running import ROOT, TINY, command, contents

import crl_keras
from crl_keras import calibrate, predict
from crl_keras.errors import InputError
from crl_keras.recordings import labels, recording

PAGE = (ROOT / "docs/own-robot.md").read_text()
SMALLER = {"rehearse": ["--episodes=2", "--labelled=20", "--workers=1"], "train": TINY}
JOINTS = ["épaule gauche", "=1+1", "<script>", "joint_4"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    (folder / "ranges.csv").write_text(re.search(r"```csv\n(.*?)```", PAGE, re.S)[1])
    env = os.environ | {"TFDS_DATA_DIR": str(folder / "data"), "PYTHONPROFILEIMPORTTIME": "1"}
    for line in re.findall(r"^    \./run (.*)", PAGE, re.M):
        module, *flags = shlex.split(line)
        if module == "calibrate":
            table = folder / "rehearsal/calibration.csv"
            _, *rows = table.read_text().splitlines()
            table.write_text("\n".join([",".join(["frame", *JOINTS]), *rows]))
        finished = command(module, *flags, *SMALLER.get(module, ()), cwd=folder, env=env)
        assert finished.returncode == 0, finished.stderr[-3000:]
        assert bool(re.search("pybullet$|simulator.scene", finished.stderr, re.M)) == (
            module == "rehearse"
        )
        (folder / f"{module}.txt").write_text(finished.stdout)
    return folder


def frames(path):
    timeline = recording.at(path).timeline()
    return np.array(list(timeline.frames(np.arange(len(timeline)))))


@pytest.fixture(scope="module")
def estimator(folder):
    return crl_keras.load(folder / "runs/my_arm")


def test_too_little_footage_is_never_passed_off_as_enough(folder):
    for name in ("ingest", "train", "calibrate", "export"):
        assert re.search(
            "not identifiable.*too few episodes", (folder / f"{name}.txt").read_text(), re.S
        )
    assert len((folder / "recordings/episodes.csv").read_text().splitlines()) == 1 + 4 * 200


def test_the_csv_holds_what_the_estimator_gives_and_names_stay_text(folder, estimator):
    images = frames(folder / "rehearsal/test")
    header, *rows = csv.reader((folder / "joints.csv").read_text().splitlines())
    assert header[:7] == [
        "frame",
        JOINTS[0],
        "'=1+1",
        *JOINTS[2:],
        "épaule gauche_low",
        "épaule gauche_high",
    ]
    found = estimator.estimate(images)
    ends = np.stack([found.low, found.high], axis=-1).reshape(40, -1)
    expected = np.c_[np.arange(40), found.angles, ends, found.unfamiliar]
    np.testing.assert_allclose(np.array(rows, float), expected, atol=1e-4)
    assert estimator.joints == JOINTS
    assert "<script>" not in (folder / "runs/my_arm/calibration.html").read_text()
    assert frames(folder / "joints.mp4").shape == (40, 1, 360, 1260, 3)


def test_the_estimator_sees_what_training_saw_at_any_resolution(folder, estimator):
    from crl_keras.data import reading

    seen = reading.Dataset(folder / "data/my_arm/1.0.0").read("train", ["views", "frame_index"])
    images = frames(folder / "rehearsal/episodes/episode_0")[seen["frame_index"][:3]]
    expected = estimator.encode(seen["views"][:3])
    np.testing.assert_array_equal(estimator.encode(images), expected)
    named = {"side": images[:, 1], "front": images[:, 0].repeat(8, 1).repeat(8, 2)}
    np.testing.assert_allclose(estimator.encode(named), expected, atol=0.2 * np.abs(expected).max())
    with pytest.raises(InputError, match="240, 320"):
        estimator.encode(images.swapaxes(2, 3))


@pytest.mark.parametrize("example", re.findall(r"```python\n(.*?)```", PAGE, re.S))
def test_an_export_gives_the_same_answers_without_this_package(example, folder, estimator):
    images = frames(folder / "rehearsal/test")
    np.save(folder / "images.npy", images)
    script = (
        "import sys, numpy as np; sys.modules['crl_keras'] = None; images = np.load('images.npy')\n"
        f"{example}np.savez('found.npz', **found)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=folder, check=True)
    found = np.load(folder / "found.npz")
    images = images[: len(found["latent"])]
    expected = vars(estimator.estimate(images)) | {"latent": estimator.encode(images)}
    assert set(found) == set(expected)
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, atol=2e-3)


def test_bad_input_changes_nothing(folder, tmp_path):
    run = f"--model_dir={folder}/runs/my_arm"
    short = shutil.copytree(folder / "rehearsal/test", tmp_path / "short")
    write_video(short / "side.mp4", frames(short)[:9, 1])
    (tmp_path / "mine.csv").write_text("frame,a\n0,1\n")
    before = contents(folder) | contents(tmp_path)
    test, tour = (f"--input={folder}/rehearsal/{name}" for name in ("test", "calibration"))
    for module, flags, cause in [
        (predict, [test, f"--output={tmp_path}/mine.csv"], "would be lost"),
        (
            predict,
            [test, f"--output={tmp_path}/a.csv", f"--video={short}/front.mp4"],
            "would be lost",
        ),
        (predict, [f"--input={short}", f"--output={folder}/joints.csv"], "side.mp4 has 9 frames"),
        (predict, [f"--input={short}/side.mp4", f"--output={tmp_path}/a.csv"], "no camera 'front'"),
        (calibrate, [tour, f"--labels={folder}/rehearsal/test.csv"], "has only 20"),
        (calibrate, [tour, f"--labels={tmp_path}/mine.csv"], "Only 1 frames"),
        (calibrate, [tour, test, f"--labels={tmp_path}/mine.csv"], "once for each"),
    ]:
        with pytest.raises(InputError, match=cause):
            module.main([run, *flags])
    assert contents(folder) | contents(tmp_path) == before


def walk(random, joints):
    """200 frames of a tour through 20 stops."""
    stops = random.uniform(-1.5, 1.5, (joints, 21))
    return np.transpose([np.interp(np.arange(200) / 10, np.arange(21), s) for s in stops])


def test_calibration_finds_each_joints_coordinate_and_straightens_it():
    random = np.random.default_rng(0)
    angles, fresh = walk(random, 3), random.uniform(-1.3, 1.3, (500, 3))

    def latent(poses):
        return np.sinh(1.5 * poses[:, ::-1]) + random.normal(0, 0.02, poses.shape)

    found, held_out = labels.calibrate(list("abc"), latent(angles), np.ones(200), angles)
    assert np.abs(found.angles(latent(fresh)) - fresh).mean() < 0.05
    assert np.mean(np.abs(held_out - angles) <= found.intervals(np.ones(200))) == pytest.approx(
        0.9, abs=0.02
    )


def test_neighbouring_frames_do_not_flatter_a_latent_that_knows_nothing():
    random = np.random.default_rng(0)
    angles, unrelated = walk(random, 4), walk(random, 6)
    _, held_out = labels.calibrate(list("abcd"), unrelated, np.ones(200), angles)
    assert np.mean((held_out - angles) ** 2) > angles.var(axis=0).mean()
