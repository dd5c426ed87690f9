"""The video builders, in the real physics."""

import dataclasses

import numpy as np
import pytest
from running import built

from crl_keras.settings import DataSettings, flag_files
from crl_keras.sources.simulator import cameras, catalogue, regime, scene, simulated

LOW = np.array([0, -1.5, -1.5, -3, -1.5, 0])
HIGH = np.array([2.9671, 1.5, 1.5, 0, 1.5, 3])
INTO_THE_TABLE = np.array([0, 1.5, 0, -1.5, 0, 1.5])
UPRIGHT = np.array([0, 0, 0, -1.5, 0, 1.5])


@pytest.fixture(scope="module")
def world():
    return scene.Scene(cameras.TWO_CAMERAS)


def train_split(name, preset="paper"):
    data = flag_files.preset_data(name, preset)
    return catalogue.builder_class(f"panda_{name}").REGIME.splits(data)[0]


@pytest.mark.parametrize(
    ("name", "steps", "off_target"), [("embodied", [0], 0.05), ("embodied_multi", [0, 2], 0.1)]
)
def test_episodes_follow_appendix_c(world, name, steps, off_target):
    split = train_split(name)
    assert split.records == 6 * 4000
    records = [split.record(index) for index in range(24)]
    for index, record in enumerate(records):
        poses, targets = record["joints"], [(index + step) % 6 for step in steps]
        assert record["frame_index"].tolist() == list(range(len(poses)))
        assert 30 <= len(poses) <= 40
        assert set(record["environment"]) == {index % 6}
        moved = poses[-1] - poses[0]
        assert np.abs(moved[targets]).min() > 0.35
        assert 0 < np.abs(np.delete(moved, targets)).max() < off_target
        assert set(record["direction"]) == {np.sign(moved[targets[0]])}
        assert np.abs(np.diff(poses, axis=0)).max() < 0.06
        if len(targets) > 1:
            told = np.sign(moved) * np.isin(range(6), targets)
            assert (record["commands"][1:] == told).all()
        assert ((poses > LOW - 0.01) & (poses < HIGH + 0.01)).all()
        assert not any(map(world.collides, poses))
    assert {record["direction"][0] for record in records} == {-1, 1}


def test_babbling_is_one_walk_of_held_commands_that_touches_nothing(world):
    train, _, _, test = simulated.REGIMES["panda_babbling"].splits(DataSettings())
    assert (train.records * 40, test.records, test.renderer) == (12_000, 1000, "panda_gym")
    records = [dataclasses.replace(train, frames=600).record(index) for index in range(15)]
    poses, signs = (np.concatenate([r[name] for r in records]) for name in ("joints", "commands"))
    steps = np.diff(poses, axis=0)
    assert np.isnan(signs[0]).all()
    np.testing.assert_array_equal(np.sign(steps), signs[1:])
    assert 0.0749 < np.abs(steps[steps != 0]).min() < np.abs(steps).max() < 0.2251
    assert 0.15 < np.mean(steps == 0) < 0.35
    assert 4 < 1 / np.mean(np.abs(np.diff(steps, axis=0)) > 1e-5) < 10
    assert ((poses >= LOW - 1e-4) & (poses <= HIGH + 1e-4)).all()
    assert not any(map(world.collides, poses))


def test_an_episode_is_the_same_whatever_came_before_and_a_smaller_preset_thins_it():
    whole = train_split("embodied").record(5)
    regime.scene.cache_clear()
    thinned = train_split("embodied", "default").record(5)
    np.testing.assert_array_equal(thinned["joints"], whole["joints"][thinned["frame_index"]])
    assert thinned["frame_index"][[0, -1]].tolist() == [0, len(whole["joints"]) - 1]


def test_the_table_and_the_floor_reject_a_pose_and_a_path(world):
    assert world.collides(INTO_THE_TABLE)
    assert not world.collides(UPRIGHT)
    assert world.drive(UPRIGHT, INTO_THE_TABLE, 100, 0.1) is None


def test_the_controller_is_proportional_and_stops_near_its_goal(world):
    goal = UPRIGHT + [1.5, 0, 0, 0, 0, 0]  # noqa: RUF005
    left = goal[0] - world.drive(UPRIGHT, goal, 100, 0.1)[:, 0]
    # The motors make most of each commanded step.
    np.testing.assert_allclose(-np.diff(left) / (0.05 * np.minimum(left[:-1], 1)), 0.85, atol=0.15)
    assert left[-1] <= 0.1 < left[-2]


def test_the_splits_that_score_hold_one_frame_an_episode_drawn_by_panda_gym(world, tmp_path):
    data = flag_files.preset_data("embodied", "smoke")
    data = dataclasses.replace(data, episodes=1, test_poses=6)
    dataset = built("panda_embodied", data, tmp_path)
    assert dataset.records == {"train": 6, "validation": 6, "calibration": 6, "test": 6}
    angles = [dataset.read(split, ["joints"])["joints"] for split in dataset.records]
    assert len(np.unique(np.concatenate(angles), axis=0)) == 4 * 6 * 2 + 6 * 2
    test = dataset.read("test", ["views", "joints", "environment", "frame_index"])
    assert test["environment"].tolist() == list(range(6))
    assert len(set(test["frame_index"])) > 2
    np.testing.assert_array_equal(test["views"][:2], world.render(test["joints"][:2]))
