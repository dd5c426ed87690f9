import dataclasses
import os
import pathlib
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tensorflow_datasets as tfds
from hypothesis import given
from hypothesis import strategies as st
from running import ROOT, built, kill, spawn, wait_for

from crl_keras.data import reading
from crl_keras.errors import InputError
from crl_keras.settings import DataSettings, flag_files
from crl_keras.sources.simulator import cameras, catalogue, rendering, scene

SMALL = DataSettings(anchors=9, validation_anchors=2, test_poses=4)
COLUMNS = ("views", "frame_index", "environment", "side", "joints")
TFDS = pathlib.Path(sys.executable).with_name("tfds")


def test_a_record_is_an_anchor_with_its_interventions(dataset):
    frames = {name: column[:13] for name, column in dataset.read("train", COLUMNS).items()}
    assert frames["views"].shape == (13, 2, 128, 128, 1)
    assert frames["frame_index"].tolist() == list(range(13))
    assert frames["side"].tolist() == [-1] + [0, 1] * 6
    for row in range(1, 13):
        (moved,) = np.flatnonzero(frames["joints"][row] != frames["joints"][0])
        environment = dataset.metadata.environments[frames["environment"][row]]
        assert environment == dataset.metadata.joints[moved]


def test_splits_share_no_pose_and_those_that_score_are_drawn_by_panda_gym(dataset):
    assert set(dataset.records) == {"train", "validation", "calibration", "test", "test_ood"}
    splits = {split: dataset.read(split, ["joints", "views"]) for split in dataset.records}
    angles = np.concatenate([np.unique(columns["joints"]) for columns in splits.values()])
    assert len(np.unique(angles)) == len(angles)
    world = scene.Scene(cameras.TWO_CAMERAS)
    for split in ("calibration", "test", "test_ood"):
        expected = world.render(splits[split]["joints"][:2])
        np.testing.assert_array_equal(splits[split]["views"][:2], expected)


def test_the_interventional_test_split_is_mixed_evenly(tmp_path):
    data = dataclasses.replace(SMALL, anchors=1, test_poses=12)
    causal = built("panda_causal", data, tmp_path)
    found = causal.read("test_interventional", ["environment", "side"])
    expected = [(environment, side) for environment in range(1, 7) for side in (0, 1)]
    assert sorted(zip(found["environment"], found["side"], strict=True)) == expected


def test_any_number_of_workers_or_shards_gives_the_same_data(tmp_path, monkeypatch):
    one = built("panda_single_camera", SMALL, tmp_path / "one")
    monkeypatch.setattr(rendering, "RECORDS_A_SHARD", 2)
    two = built("panda_single_camera", SMALL, tmp_path / "two", workers=2)
    assert len(list(two.folder.glob("*train.tfrecord*"))) == 5
    for split in one.records:
        np.testing.assert_equal(one.read(split, COLUMNS), two.read(split, COLUMNS))


def test_panda_gym_can_draw_the_training_data_too(tmp_path):
    data = dataclasses.replace(SMALL, anchors=1, renderer="panda_gym")
    made = built("panda_single_camera", data, tmp_path)
    frames = made.read("train", ["views", "joints"])
    world = scene.Scene(cameras.SIDE_CAMERA, made.metadata.joints)
    np.testing.assert_array_equal(frames["views"], world.render(frames["joints"]))


def test_every_change_of_settings_or_regime_changes_the_folder(monkeypatch, tmp_path):
    (tmp_path / "ranges.csv").write_text("joint,low (rad),high (rad)\nlbr_iiwa_joint_1,0,1")
    changes = {
        "urdf": {"urdf": "xarm/xarm6_robot.urdf", "ranges": str(tmp_path / "ranges.csv")},
        "causal": {"anchors": 8, "validation_anchors": 3, "test_poses": 5, "strength": 0.5},
        "partial_block": {"block": "2,4", "renderer": "panda_gym", "data_seed": 1},
        "babbling": {"logged_frames": 80},
        "embodied": {"episodes": 3, "validation_episodes": 3, "frames": 5, "off_target": 0.2},
    }
    fields = {field.name for field in dataclasses.fields(DataSettings)}
    assert {name for changed in changes.values() for name in changed} == fields
    variants = [
        (f"panda_{regime}", dataclasses.replace(SMALL, **change))
        for regime, changed in changes.items()
        for change in [{}, *({name: value} for name, value in changed.items())]
    ]
    names = {catalogue.identity(*variant) for variant in variants}
    builder = catalogue.builder_class("panda_causal")
    moved = dataclasses.replace(builder.REGIME, cameras=(cameras.Camera(44), cameras.Camera(135)))
    monkeypatch.setattr(builder, "REGIME", moved)
    assert len(names | {catalogue.identity("panda_causal", SMALL)}) == len(variants) + 1


def test_the_seed_changes_the_poses():
    regime = catalogue.builder_class("panda_single_camera").REGIME
    first, second = (regime.splits(DataSettings(data_seed=seed))[0].record(0) for seed in (0, 1))
    assert not np.isin(first["joints"], second["joints"]).any()


def test_a_bare_build_means_the_default_size_only():
    (config,) = catalogue.builder_class("panda_assumption_matched").BUILDER_CONFIGS
    assert (config.data.anchors, config.data.test_poses) == (10_000, 1000)


def test_beam_builds_the_same_records(tmp_path):
    data = dataclasses.replace(SMALL, anchors=120)
    threaded = ("runner=FnApiRunner", "direct_num_workers=2", "direct_running_mode=multi_threading")
    plain = built("panda_single_camera", data, tmp_path / "plain")
    beam = built("panda_single_camera", data, tmp_path / "beam", beam_pipeline_options=threaded)
    beam.verify()
    assert (beam.records, beam.metadata) == (plain.records, plain.metadata)
    for split in plain.records:
        np.testing.assert_equal(beam.read(split, COLUMNS), plain.read(split, COLUMNS))
    for options, cause in [("project=x", "must name a runner"), ("runner=Absent", "no runner")]:
        with pytest.raises(InputError, match=cause):
            built("panda_causal", data, tmp_path, beam_pipeline_options=(options,))


def test_tfds_build_goes_on_after_a_kill_and_serves_tfds_load_and_training(tmp_path):
    build = [TFDS, "build", "tfds_builders/panda_single_camera", "--config=smoke"]
    build.append(f"--data_dir={tmp_path}")
    smoke = flag_files.preset_data("single_camera", "smoke")
    folder = tmp_path / catalogue.identity("panda_single_camera", smoke)
    process = spawn(build, cwd=ROOT)
    wait_for(process, folder.parent, ".partial-*/*train.tfrecord*")
    kill(process)
    assert not folder.exists()
    (shard,) = folder.parent.glob(".partial-*/*train.tfrecord*")
    rendered = shard.stat().st_mtime_ns

    subprocess.run(build, cwd=ROOT, check=True)
    assert sorted(os.listdir(folder.parent)) == [".lock", "1.0.0"]
    assert (folder / shard.name).stat().st_mtime_ns == rendered
    written = folder.stat().st_mtime_ns
    built("panda_single_camera", smoke, tmp_path).verify()
    assert folder.stat().st_mtime_ns == written

    records, info = tfds.load("panda_single_camera/smoke", data_dir=tmp_path, with_info=True)
    assert info.metadata["joints"] == ["joint_2", "joint_4", "joint_6"]
    assert "Table 3" in info.description
    assert "Block Disentanglement" in info.citation
    assert next(iter(records["train"]))["views"].shape == (7, 1, 128, 128, 1)
    plain = tfds.builder_from_directory(folder).as_dataset("test")
    assert len(list(plain)) == smoke.test_poses


@pytest.fixture(scope="module")
def copy(dataset, tmp_path_factory):
    return shutil.copytree(dataset.folder, tmp_path_factory.mktemp("copy") / "1.0.0")


@given(choice=st.integers(0, 100), place=st.floats(0, 0.99), how=st.sampled_from(range(3)))
def test_a_damaged_file_is_named_and_never_read_as_sound(copy, choice, place, how):
    files = [*sorted(copy.glob("*.tfrecord*")), copy / "metadata.json", copy / "dataset_info.json"]
    file = files[choice % len(files)]
    original = file.read_bytes()
    at = int(place * len(original))
    flipped = original[:at] + bytes([original[at] ^ 0xFF]) + original[at + 1 :]
    file.write_bytes([original[:at], flipped, b""][how])
    if how == 2:
        file.unlink()
    try:
        with pytest.raises(InputError, match=f"Cannot read the dataset {copy}"):
            reading.Dataset(copy).verify()
    finally:
        file.write_bytes(original)
