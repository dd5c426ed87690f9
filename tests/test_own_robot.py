"""The commands of docs/own-robot.md in real processes, and calibration."""

import csv
import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
from filmed import decoded, ingested_from, write_video
from running import ROOT, TINY, command, contents

import crl_keras
from crl_keras.cli import calibrate, plan, predict, rehearse
from crl_keras.errors import InputError
from crl_keras.inference import few_labels
from crl_keras.inference.estimator import Estimator
from crl_keras.runs.run_folder import RunFolder

PAGE = (ROOT / "docs/own-robot.md").read_text()
SMALLER = {"rehearse": ["--minutes=0.15", "--labelled=30", "--workers=1"], "train": TINY}
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HOME": os.devnull}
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
        flags += ["--count=20"] * ("--suggest" in line) + [*SMALLER.get(module, ())]
        finished = command(
            module, *flags, cwd=folder, env=env if module == "train" else env | OFFLINE
        )
        assert finished.returncode == 0, finished.stderr[-3000:]
        assert bool(re.search("pybullet|simulator.scene", finished.stderr, re.M)) == (
            module == "rehearse"
        )
        (folder / f"{module}.txt").write_text(finished.stdout)
    return folder


@pytest.fixture(scope="module")
def estimator(folder):
    return crl_keras.load(folder / "runs/my_arm")


def test_too_little_footage_is_never_passed_off_as_enough(folder):
    for name in ("ingest", "train", "calibrate", "export"):
        assert re.search(
            "not identifiable.*too little footage", (folder / f"{name}.txt").read_text(), re.S
        )


def test_the_plan_is_ten_unbroken_minutes_within_the_ranges_and_its_commands_are_their_signs(
    folder,
):
    poses, signs = (
        np.concatenate(
            [np.loadtxt(f, delimiter=",", skiprows=1)[:, 1:] for f in sorted(folder.glob(pattern))]
        )
        for pattern in ("recordings/*/poses.csv", "recordings/*/commands.csv")
    )
    assert poses.shape == (10 * 60 * 30, 4)
    np.testing.assert_array_equal(np.sign(np.diff(poses, axis=0)), signs[:-1])
    assert np.abs(np.diff(poses, axis=0)).max() < 0.4 * np.radians(170) / 30 + 1e-4
    np.testing.assert_allclose(np.degrees(poses.min(axis=0)), [0, -85, -85, -170], atol=1)
    np.testing.assert_allclose(np.degrees(poses.max(axis=0)), [170, 85, 85, 0], atol=1)
    assert np.abs(np.corrcoef(signs.T) - np.eye(4)).max() < 0.15


def test_staged_moves_are_planned_rehearsed_and_ingested(folder, tmp_path):
    ranges = f"--ranges={folder}/ranges.csv"
    plan.main([ranges, "--motion=staged", f"--output={tmp_path}/moves"])
    assert len((tmp_path / "moves/episodes.csv").read_text().splitlines()) == 1 + 4 * 200
    with pytest.raises(InputError, match="--minutes has no effect on staged"):
        plan.main([ranges, "--episodes=5", "--minutes=2", f"--output={tmp_path}/other"])
    rehearse.main(
        [ranges, "--episodes=2", "--labelled=20", f"--output={tmp_path}/r", "--workers=1"]
    )
    metadata = ingested_from(tmp_path / "r/episodes", tmp_path).metadata
    assert (metadata.design.name, len(metadata.contrasts)) == ("video", 4)
    assert "too few episodes" in metadata.problems[0]


def test_the_suggested_table_calibrates_as_the_same_frames_of_a_log_do(folder, tmp_path):
    header, *rows = csv.reader((folder / "to_measure/angles.csv").read_text().splitlines())
    assert header == ["picture", *(f"joint_{n}" for n in "1234"), "recording", "episode", "frame"]
    assert {p.name for p in (folder / "to_measure").glob("*.png")} == {row[0] for row in rows}
    true = np.loadtxt(folder / "rehearsal/calibration.csv", delimiter=",", skiprows=1)
    filled = [[row[0], *map(str, true[int(row[-1]), 1:3]), *row[3:]] for row in rows]
    (tmp_path / "filled.csv").write_text("\n".join(map(";".join, [header, *filled])))
    plain = [["frame", *header[1:3]], *([row[-1], *row[1:3]] for row in filled)]
    (tmp_path / "plain.csv").write_text("\n".join(map(",".join, plain)))
    run, found = shutil.copytree(folder / "runs/my_arm", tmp_path / "run"), []
    for name, more in [("filled", []), ("plain", [f"--input={folder}/rehearsal/calibration"])]:
        calibrate.main([f"--model_dir={run}", f"--labels={tmp_path}/{name}.csv", *more])
        found.append(json.loads((run / "calibration.json").read_text()))
    assert found[0] == found[1]
    assert found[0]["joints"] == ["joint_1", "joint_2"]


def test_the_csv_holds_what_the_estimator_gives_and_names_stay_text(folder, estimator):
    images = decoded(folder / "rehearsal/test")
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
    ends = np.stack([found.low, found.high], axis=-1).reshape(60, -1)
    lost = ~found.recovered[:, ~found.recovered[0]]
    expected = np.c_[np.arange(60), found.angles, ends, lost, found.unfamiliar]
    np.testing.assert_allclose(np.array(rows, float), expected, atol=1e-4)
    assert estimator.joints == JOINTS
    assert "<script>" not in (folder / "runs/my_arm/calibration.html").read_text()
    assert decoded(folder / "joints.mp4").shape == (60, 1, 360, 1260, 3)


def test_the_estimator_sees_what_training_saw_at_any_resolution(folder, estimator):
    from crl_keras.data import reading

    seen = reading.Dataset(folder / "data/my_arm/1.0.0").read("train", ["views", "frame_index"])
    images = decoded(folder / "rehearsal/episodes/episode_0")[seen["frame_index"][:3]]
    expected = estimator.encode(seen["views"][:3])
    np.testing.assert_array_equal(estimator.encode(images), expected)
    named = {"side": images[:, 1], "front": images[:, 0].repeat(8, 1).repeat(8, 2)}
    np.testing.assert_allclose(estimator.encode(named), expected, atol=0.2 * np.abs(expected).max())
    with pytest.raises(InputError, match="240, 320"):
        estimator.encode(images.swapaxes(2, 3))
    with pytest.raises(InputError, match="trained in colour"):
        estimator.encode(images[..., :1])


@pytest.mark.parametrize("example", re.findall(r"```python\n(.*?)```", PAGE, re.S))
def test_an_export_gives_the_same_answers_without_this_package(example, folder):
    # Through Keras, from which both exports are made.
    estimator = Estimator(RunFolder(folder / "runs/my_arm"))
    images = decoded(folder / "rehearsal/test")
    np.save(folder / "images.npy", images)
    script = (
        "import sys, numpy as np; sys.modules['crl_keras'] = None; images = np.load('images.npy')\n"
        f"{example}np.savez('found.npz', **found)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=folder, check=True)
    found = np.load(folder / "found.npz")
    images = images[: len(found["latent"])]
    # An export takes each pose alone, and so knows nothing of a run of frames.
    alone = [vars(estimator.estimate(pose[None])) for pose in images]
    expected = {name: np.concatenate([each[name] for each in alone]) for name in alone[0]}
    expected["latent"] = estimator.encode(images)
    assert set(found) == set(expected)
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, rtol=1e-4, atol=2e-3)


def test_bad_input_changes_nothing(folder, tmp_path):
    run = f"--model_dir={folder}/runs/my_arm"
    short = shutil.copytree(folder / "rehearsal/test", tmp_path / "short")
    write_video(short / "side.mp4", decoded(short)[:9, 1])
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
        (
            calibrate,
            [tour, f"--labels={folder}/rehearsal/test.csv"],
            "frames 0 to 59, and .* has frames 0 to 29",
        ),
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

    found, held_out, _ = few_labels.calibrate(list("abc"), latent(angles), np.ones(200), angles)
    assert np.abs(found.angles(latent(fresh)) - fresh).mean() < 0.05
    assert np.mean(np.abs(held_out - angles) <= found.intervals(np.ones(200))) == pytest.approx(
        0.9, abs=0.02
    )


def test_neighbouring_frames_do_not_flatter_a_latent_that_knows_nothing():
    random = np.random.default_rng(0)
    angles, unrelated = walk(random, 4), walk(random, 6)
    _, held_out, _ = few_labels.calibrate(list("abcd"), unrelated, np.ones(200), angles)
    assert np.mean((held_out - angles) ** 2) > angles.var(axis=0).mean()


def test_thirty_labels_fit_well_and_their_intervals_allow_for_what_training_saw():
    random, errors, covered = np.random.default_rng(0), [], []
    for _ in range(12):
        angles, fresh = random.uniform(-1, 1, (30, 3)), random.uniform(-1, 1, (500, 3))
        seen, unseen = (
            2 * a + random.normal(0, s, a.shape) for a, s in [(angles, 0.05), (fresh, 0.2)]
        )
        residual = random.uniform(0.5, 2, 500)
        plain, allowed = (
            few_labels.calibrate(list("abc"), seen, residual[:30], angles, "abc", flattery)[0]
            for flattery in (0, 0.2**2 - 0.05**2)
        )
        error = np.abs(plain.angles(unseen) - fresh)
        errors.append(np.mean(error**2))
        covered.append([np.mean(error <= found.intervals(residual)) for found in (plain, allowed)])
    assert np.mean(errors) < 1.1 * 0.1**2
    assert np.mean(covered, axis=0) == pytest.approx([0.36, 0.9], abs=0.06)


def test_the_best_frames_are_spread_over_the_poses_and_not_over_time():
    resting = np.r_[np.zeros((900, 2)), np.random.default_rng(0).uniform(-1, 1, (100, 2))]
    assert np.count_nonzero(few_labels.best_frames(resting, 20) >= 900) >= 19
