"""Learning from an arm that moves freely, with a log of its commands."""

import dataclasses
import json
import os
import shutil

import filmed
import numpy as np
import pytest
import safetensors.numpy
from filmed import JOINTS, ingested_from, picture, signs, walks, write_video
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from running import ROOT, SEEDS, TINY, command, train, trained, weights

import crl_keras
from crl_keras.data import commands
from crl_keras.errors import InputError
from crl_keras.evaluation import metrics
from crl_keras.jobs import options
from crl_keras.method import contrasts, losses
from crl_keras.method.networks import trunk
from crl_keras.method.networks import weights as pretrained
from crl_keras.settings import designs
from crl_keras.training.batches import Batches
from crl_keras.trust import familiarity

LAG = 3


def footage(targets, lag=LAG):
    return np.array([picture(targets[max(at - lag, 0), :2]) for at in range(len(targets))])


def write_log(path, values, joints=JOINTS):
    rows = [["frame", *joints], *([frame, *row] for frame, row in enumerate(values.tolist()))]
    path.write_text("\n".join(",".join(map(str, row)) for row in rows))


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    root = tmp_path_factory.mktemp("recordings")
    for index, targets in enumerate(walks(6)):
        write_video(root / f"take{index}/top.mp4", footage(targets))
        write_log(root / f"take{index}/commands.csv", signs(targets))
    return root


@pytest.fixture(scope="module")
def logged(recordings, tmp_path_factory):
    return ingested_from(recordings, tmp_path_factory.mktemp("data"), "--commands=velocity")


def archive(path, episodes, actions, lag=LAG):
    episode = np.repeat(np.arange(len(episodes)), [len(each) for each in episodes])
    images = np.concatenate([footage(targets, lag) for targets in episodes])
    np.savez(path, images=images, episode=episode, action=np.concatenate(actions))
    return path


def test_each_frame_gets_the_command_that_moved_it_and_no_stretch_spans_a_gap(logged):
    metadata = logged.metadata
    assert (metadata.design.name, metadata.contrasts, metadata.lag) == ("commands", JOINTS, LAG)
    assert (metadata.problems, metadata.notes, metadata.distances) == ((), (), False)
    assert Image.open(logged.folder / "preview.png").height > 200
    for split in ("train", "validation"):
        found = logged.read(split, ["commands", "frame_index"])
        starts = np.diff(found["frame_index"], prepend=-9) != 1
        np.testing.assert_array_equal(np.isnan(found["commands"]).all(axis=1), starts)
    first = logged.read("train", ["commands"])["commands"][LAG + 1 : 30]
    np.testing.assert_array_equal(first, signs(walks(1)[0])[: len(first)])
    run = options.resolve(["--dataset=arm", f"--data_dir={logged.folder.parent.parent}"])
    assert (run.method, run.networks.architecture) == ("directed", "pretrained")


@pytest.mark.parametrize("lag", [0, 7])
def test_the_lag_is_found_from_targets_and_fast_video_is_thinned(lag, tmp_path):
    for index, targets in enumerate(walks(3, 120)):
        fine = np.transpose([np.interp(np.arange(360) / 3, np.arange(120), t) for t in targets.T])
        write_video(tmp_path / f"in/{index}/a.mp4", footage(fine, lag), times=np.arange(360) / 0.03)
        write_log(tmp_path / f"in/{index}/commands.csv", fine)
    found = ingested_from(tmp_path / "in", tmp_path, "--commands=position")
    assert abs(found.metadata.lag - lag) <= 1
    assert found.metadata.distances
    assert found.read("train", ["frame_index"])["frame_index"][:3].tolist() == [0, 3, 6]


def test_a_log_as_people_save_it_gives_the_same_dataset(recordings, logged, tmp_path):
    root = shutil.copytree(recordings, tmp_path / "in")
    header, *rows = (row.split(",") for row in (root / "take2/commands.csv").read_text().split())
    (root / "take2/commands.csv").unlink()
    lines = ["My log", "", "Time;Elbow;Frame; SHOULDER"]
    lines += [f"0,{frame};{elbow},0;{frame};{shoulder}" for frame, shoulder, elbow in rows[::-1]]
    (root / "take2/Commands.CSV").write_text("\r\n".join(lines), encoding="utf-8-sig")
    assert header == ["frame", *JOINTS]
    found = ingested_from(root, tmp_path, "--commands=velocity").metadata
    assert dataclasses.replace(found, notes=logged.metadata.notes) == logged.metadata
    assert ["Time" in note for note in found.notes if note not in logged.metadata.notes] == [True]


def rewritten(change):
    def rewrite(take):
        log = take / "commands.csv"
        log.write_text("\n".join(change(log.read_text().splitlines())))

    return rewrite


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (rewritten(lambda rows: [r.rpartition(",")[0] for r in rows]), "no commands for elbow"),
        (rewritten(lambda rows: rows[:100]), "commands for 99 frames, and .*top.mp4 has 150"),
        (rewritten(lambda rows: [*rows[:9], "8,up,1", *rows[10:]]), "line 10: shoulder is 'up'"),
        (
            rewritten(lambda rows: [*rows[:9], "8,1,", *rows[10:]]),
            "no command for elbow at frame 8",
        ),
        (rewritten(lambda rows: rows[:9] + rows[10:]), "no row for frame 8"),
        (rewritten(lambda rows: [*rows, "8,5,5"]), "frame 8 has two rows"),
        (lambda take: (take / "commands.csv").unlink(), "not a folder with a commands.csv"),
        (lambda take: shutil.copy(take.parent / "take1/commands.csv", take), "another episode"),
    ],
)
def test_a_bad_log_is_named_and_nothing_is_written(damage, cause, recordings, tmp_path):
    damage(shutil.copytree(recordings, tmp_path / "in") / "take4")
    with pytest.raises(InputError, match=f"take4.*{cause}"):
        ingested_from(tmp_path / "in", tmp_path / "data", "--commands=velocity")
    assert not list(tmp_path.glob("data/*"))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("", "--commands=velocity for rates.*--commands=position for targets"),
        ("--commands=position", "all -1, 0 or 1"),
        (
            "--commands=velocity --joints=knee",
            "'knee' in the commands. The joints there are shoulder, elbow",
        ),
        ("--commands=velocity --joints=1-2", "numbers 0 to 1"),
        ("--commands=velocity --frames=8", "--frames has no effect with --commands"),
        ("--commands=none", "has no episodes.csv"),
    ],
)
def test_the_kind_of_command_is_never_guessed(flags, cause, recordings, tmp_path):
    with pytest.raises(InputError, match=cause):
        ingested_from(recordings, tmp_path, *flags.split())


@pytest.mark.parametrize("layout", ["v2.1", "v3.0", "rlds"])
def test_a_datasets_actions_are_commands(layout, tmp_path):
    path = filmed.rlds(tmp_path / "in") if layout == "rlds" else tmp_path / "in"
    if layout != "rlds":
        filmed.lerobot(path, layout)
    with pytest.raises(InputError, match="has commands"):
        ingested_from(path, tmp_path)
    found = ingested_from(path, tmp_path, "--commands=position", "--joints=1")
    assert found.metadata.contrasts == ("joint_1" if layout == "rlds" else "elbow",)
    _, (*_, poses), *_ = filmed.moves(4)
    held_out = found.read("validation", ["commands"])["commands"]
    np.testing.assert_allclose(held_out[1:], np.diff(poses[:, 1:], axis=0), atol=1e-4)


def test_where_a_joint_was_told_to_be_never_reaches_the_weights(tmp_path):
    episodes, found = walks(3, 60), []
    offsets = np.random.default_rng(0).normal(0, 50, (3, 2))
    for name, shift in [("plain", 0 * offsets), ("shifted", offsets)]:
        path = archive(tmp_path / f"{name}.npz", episodes, np.add(episodes, shift[:, None]))
        dataset = ingested_from(path, tmp_path / name, "--commands=position")
        flags = ("--dataset=arm", f"--data_dir={tmp_path / name}", *TINY)
        found.append(weights(trained(dataset, tmp_path / name / "run", *flags).path))
    np.testing.assert_array_equal(*found)
    with pytest.raises(InputError, match="--commands=position"):
        ingested_from(
            archive(path, episodes, np.add(episodes, 90)), tmp_path, "--commands=velocity"
        )


def test_joints_with_the_same_commands_are_named_and_idle_ones_left_out(tmp_path):
    episodes = walks(3)
    actions = [np.c_[signs(each), -signs(each)[:, 1], 0 * each[:, 0]] for each in episodes]
    path = archive(tmp_path / "a.npz", episodes, actions)
    metadata = ingested_from(path, tmp_path, "--commands=velocity").metadata
    assert not metadata.problems
    assert "never move joint_3" in metadata.notes[0]
    assert "joint_1 and joint_2 are nearly the same" in metadata.notes[1]
    found = train(tmp_path / "run", tmp_path, "--dataset=arm", *TINY)["verdicts"]
    assert ["nearly the same" in str(each["reasons"]) for each in found] == [False, True, True]
    assert ingested_from(path, tmp_path, "--commands=velocity", "--joints=1,2").metadata.problems


def test_torn_frames_are_no_moved_camera_and_widen_no_limit(tmp_path):
    episodes = walks(4)
    with np.load(archive(tmp_path / "a.npz", episodes, [*map(signs, episodes)])) as stored:
        arrays = dict(stored)
    arrays["images"][::19] = np.roll(arrays["images"][::19], (20, 30), (1, 2))
    np.savez(tmp_path / "a.npz", **arrays)
    assert not ingested_from(tmp_path / "a.npz", tmp_path, "--commands=velocity").metadata.notes
    torn = np.arange(100) % 10 == 0
    measured = {"mismatch": np.tile(0.5 * torn[:, None, None], (1, 2, 2)), "residual": 1.0 + torn}
    measured["oddness"] = np.ones((100, 3))
    np.testing.assert_array_equal(familiarity.Limits.fit(measured).exceeded(measured), torn)


@pytest.mark.parametrize("seed", SEEDS)
def test_directed_learns_each_joint_from_signs_and_owes_that_to_them(seed, logged, tmp_path):
    flags = ["--dataset=arm", f"--data_dir={logged.folder.parent.parent}", "--preset=smoke"]
    flags += ["--cells=20", "--width=64", "--cell_width=48", "--ae1_steps=700", f"--seed={seed}"]
    flags += ["--ldr_steps=300", "--warm_start_steps=300", "--ae2_steps=200"]
    poses = np.random.default_rng(1).uniform(-1, 1, (150, 2))

    def outcome(name, *more):
        estimator = crl_keras.load(trained(logged, tmp_path / name, *flags, *more).path)
        latent = estimator.encode(np.array([[picture(pose)] for pose in poses]))
        return np.diagonal(metrics.correlation_matrix(latent, poses)).min(), estimator

    found, estimator = outcome("on")
    assert found > 0.9
    assert estimator.joints == list(JOINTS)
    # Twelve held-out seconds are too few for trust. `test_trust.py` has a longer log.
    assert min(v["separation"] for v in estimator.run.findings["verdicts"]) > 0.7
    matrix = np.array(estimator.run.findings["score_difference_matrix"])
    assert np.abs(matrix - np.eye(2)).max() < 0.2
    assert outcome("off", "--commanded_move_weight=0")[0] < 0.7
    shuffled = outcome("shuffled", "--environments=shuffled", "--ae1_steps=200")[1]
    assert "trusted" not in shuffled.verdicts
    assert "failed" in shuffled.verdicts


def test_babbling_runs_and_is_scored_as_a_block(data_dir, tmp_path):
    results = train(tmp_path, data_dir, "--regime=babbling", *TINY)
    assert (results["method"], results["active_size"]) == ("directed", 6)
    assert np.isfinite(results["test"]["active_r2"])


@given(seed=st.integers(0, 1000), size=st.floats(0.1, 3))
def test_the_commanded_move_is_met_at_any_offset_and_ignores_unknown_commands(seed, size):
    random = np.random.default_rng(seed)
    told, error = random.normal(size=(2, 5, 4, 3)).astype("f")
    exact = told + np.float32(random.normal(0, 3, (5, 1, 3)))
    assert losses.commanded_move(exact, told) < 1e-9
    wrong = exact + np.float32(size) * error
    assert float(losses.commanded_move(wrong, told)) == pytest.approx(
        size**2 * error.var(1).mean(), 1e-3
    )
    told[..., 0], wrong[..., 1:] = np.nan, exact[..., 1:]
    assert losses.commanded_move(wrong, told) < 1e-9


def test_a_staged_move_is_a_command_log_of_one_joint():
    elapsed = np.array([np.nan, 0.5, 0.5, np.nan, 1])
    told = commands.from_directions(
        np.array([0, 0, 0, 1, 1]), np.array([1, 1, 1, -1, -1]), elapsed, 2
    )
    assert commands.running_sum(told).tolist() == [[0, 0], [0.5, 0], [1, 0], [0, 0], [0, -1]]


@given(lengths=st.lists(st.integers(1, 60), min_size=1, max_size=4), step=st.integers(0, 20))
def test_clips_and_the_ldrs_pairs_stay_within_a_stretch(lengths, step):
    group = np.repeat(np.arange(len(lengths)), lengths)
    row = np.arange(len(group))
    table = {"group": group, "row": row, "commanded": np.c_[row, -row]}
    batch = Batches(table, 40, (0,), clip=4, window=10)(step)
    assert not np.ptp(batch["group"].reshape(-1, 4), axis=1).any()
    assert np.ptp(batch["row"].reshape(-1, 4), axis=1).max() <= 10
    found = contrasts.examples(designs.LOGS, table)
    before, after = ({n: np.split(c, 2)[half] for n, c in found.items()} for half in (0, 1))
    np.testing.assert_array_equal(before["group"], after["group"])
    moved = after["row"] > before["row"]
    # Side 0 is the larger angle, which for the falling joint is the earlier frame.
    np.testing.assert_array_equal(after["side"][moved], after["contrast"][moved])


def test_the_trunk_gives_the_originals_features():
    """The expected values are from timm 1.1.0's own network."""
    network = trunk.Trunk()
    network.load(safetensors.numpy.load(pretrained.read("")))
    y, x, c = np.indices((72, 96, 3))
    found = network(np.float32((7 * x + 13 * y * (c + 1) + x * y // 5) % 256)[None])[0]
    expected = [-0.983, -5.872, -2.314, -3.369, 8.854, 2.173, 8.477, -6.156, 7.567, 14.106]
    np.testing.assert_allclose(np.ravel(found[::2, ::3, ::56])[:10], expected, atol=2e-3)


def test_weights_come_from_a_folder_and_with_none_it_says_what_to_do(logged, tmp_path):
    flags = ["--dataset=arm", f"--data_dir={logged.folder.parent.parent}", *TINY]
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty")}
    finished = command("train", *flags, f"--model_dir={tmp_path}/run", env=offline)
    assert finished.returncode == 1
    assert "name its folder with --trunk_dir" in finished.stderr.splitlines()[-1]
    assert not (tmp_path / "run").exists()
    contents = pretrained.read("")
    (tmp_path / pretrained.FILE).write_bytes(contents)
    assert pretrained.read(str(tmp_path)) == contents
    (tmp_path / pretrained.FILE).write_bytes(contents[:-1])
    with pytest.raises(InputError, match="damaged, or holds another model"):
        pretrained.read(str(tmp_path))


def test_the_real_arms_lag_is_found_and_its_cameras_stand_still(tmp_path):
    path = ROOT.parent / "shared/data/al5d/recordings"
    if not path.exists():
        pytest.skip("The public sample al5d is not beside the checkout.")
    found = ingested_from(path, tmp_path, "--commands=velocity", "--size=128")
    stored = json.loads((found.folder / "metadata.json").read_text())
    assert (stored["lag"], stored["problems"], stored["notes"]) == (3, [], [])
