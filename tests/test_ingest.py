"""Every layout of recordings, files as people save them, and the diagnosis."""

import shutil

import filmed
import numpy as np
import pytest
import tensorflow_datasets as tfds
from filmed import ingested_from, picture, write_video
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from running import ROOT, SEEDS, TINY, train, trained

import crl_keras
from crl_keras.data import commands, framing, reading, schema
from crl_keras.data.images import GREY_WEIGHTS
from crl_keras.errors import InputError
from crl_keras.evaluation import metrics
from crl_keras.settings import Knowledge
from crl_keras.sources.recordings import recording
from crl_keras.training import directions, inputs

COLUMNS = ["views", "environment", "direction", "frame_index"]
FRAMES = np.array([picture((angle, 0)) for angle in np.linspace(-1, 1, 12)])


def everything(dataset):
    splits = [dataset.read(split, COLUMNS) for split in ("train", "validation")]
    return {name: np.concatenate([split[name] for split in splits]) for name in COLUMNS}


def assert_is_the_toy(dataset):
    """Of four episodes, each environment's second is held out, so they stay in order."""
    joints, signs, poses = zip(*filmed.moves(4), strict=True)
    found = everything(dataset)
    assert [dataset.metadata.environments[e] for e in found["environment"][::6]] == list(joints)
    assert found["direction"][::6].tolist() == list(signs)
    expected = np.array([picture(pose) for pose in np.concatenate(poses)])
    assert np.abs(found["views"][:, 0] - expected.astype(int)).mean(axis=(1, 2, 3)).max() < 2


def test_a_folder_as_people_keep_it_gives_a_dataset_that_tfds_opens(tmp_path):
    root = tmp_path / "mes vidéos"
    filmed.folder(root, cameras=("caméra 1", "camera 2"))
    clean = ingested_from(root, tmp_path / "data", "--cameras=caméra 1,camera 2")
    assert_is_the_toy(clean)
    assert len(tfds.builder("arm", data_dir=tmp_path / "data").as_dataset()["train"]) == 2

    for stray in ("Thumbs.db", "take 0/._caméra 1.mp4", "take 1/.DS_Store", "__MACOSX/x"):
        (root / stray).parent.mkdir(exist_ok=True)
        (root / stray).write_text("x")
    (root / "take 2/caméra 1.mp4").rename(root / "take 2/Came\N{COMBINING ACUTE ACCENT}ra 1.MP4")
    table = (root / "episodes.csv").read_text().replace("take 3,elbow", "Take 3, Elbow ")
    (root / "episodes.csv").unlink()
    (root / "Episodes.CSV").write_text("My arm\n\n" + table.replace(",", ";").replace("e", "E", 1))
    messy = ingested_from(root, tmp_path / "data", "--cameras=caméra 1,camera 2")
    assert (clean.folder.name, messy.folder.name) == ("1.0.0", "2.0.0")
    assert messy.metadata == clean.metadata


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_lerobot_in_av1(version, tmp_path):
    filmed.lerobot(tmp_path / "in", version)
    assert_is_the_toy(
        ingested_from(tmp_path / "in", tmp_path, "--environment=task", "--direction=sign")
    )
    with pytest.raises(InputError, match=r"action takes \d+ values in episode 0"):
        ingested_from(tmp_path / "in", tmp_path, "--environment=action")


def test_rlds(tmp_path):
    path = filmed.rlds(tmp_path / "in")
    assert_is_the_toy(
        ingested_from(path, tmp_path, "--environment=instruction", "--direction=sign")
    )
    with pytest.raises(InputError, match=r"--environment.*steps/instruction"):
        ingested_from(path, tmp_path, "--commands=none")
    metadata = ingested_from(path, tmp_path, "--environment=instruction").metadata
    assert metadata.cameras == ("image",)
    assert "depth holds depth" in metadata.notes[0]


def arrays(path, episodes):
    joints, signs, frames = zip(*episodes, strict=True)
    columns = {"episode": range(len(joints)), "environment": joints, "direction": signs}
    np.savez(
        path,
        images=np.concatenate(frames),
        **{n: np.repeat(c, len(frames[0])) for n, c in columns.items()},
    )
    return path


def drawn(count):
    return [(joint, sign, np.array([*map(picture, p)])) for joint, sign, p in filmed.moves(count)]


def test_arrays_of_video_in_floats(tmp_path):
    episodes = [(joint, sign, frames / 255) for joint, sign, frames in drawn(4)]
    assert_is_the_toy(ingested_from(arrays(tmp_path / "a.npz", episodes), tmp_path))
    np.savez(tmp_path / "b.npz", images=np.array([print], object))
    with pytest.raises(InputError, match="never loaded"):
        ingested_from(tmp_path / "b.npz", tmp_path)


@pytest.mark.parametrize("design", ["paired", "unpaired"])
def test_stills_from_arrays_train(design, tmp_path):
    random = np.random.default_rng(0)
    joint, side = random.integers(2, size=(2, 600))
    poses = random.normal(0, 0.3, (600, 2)) + np.eye(2)[joint] * (0.7 - 1.4 * side[:, None])
    images = np.array([picture(pose)[..., 0] for pose in poses])
    columns = (
        {"side": side, "environment": joint}
        if design == "paired"
        else {"environment": 2 * joint + side}
    )
    for name, column in {"images": images, **columns}.items():
        np.save(tmp_path / name, column)
    metadata = ingested_from(tmp_path, tmp_path / "data").metadata
    assert (metadata.design.name, metadata.problems) == (design, ())
    results = train(tmp_path / "run", tmp_path / "data", "--dataset=arm", *TINY)
    latent = crl_keras.load(tmp_path / "run").encode(images[:5, None, ..., None])
    assert len(latent) == 5
    assert len(results["verdicts"]) == results["active_size"] <= latent.shape[1]


def seen(path):
    timeline = recording.at(path).timeline()
    return np.array(list(timeline.frames(np.arange(len(timeline)))), int)


def pictures(folder, frames):
    folder.mkdir()
    for index, frame in enumerate(frames):
        exif = Image.Exif()
        exif[0x0112] = 6
        Image.fromarray(np.rot90(frame)).save(folder / f"frame{index}.png", exif=exif)


@pytest.mark.parametrize(
    "second",
    [
        lambda path: write_video(path / "b.mov", np.rot90(FRAMES, -1, (1, 2)), rotation=90),
        lambda path: write_video(path / "b.mkv", FRAMES, times=100 * np.arange(12) + [0, 30] * 6),
        lambda path: write_video(path / "b.webm", [*FRAMES, FRAMES[-1]], "libvpx-vp9"),
        lambda path: write_video(path / "b.mp4", FRAMES.repeat(2, 0), times=np.arange(24) * 50),
        lambda path: pictures(path / "b", FRAMES),
    ],
    ids=["rotated", "variable rate", "a frame more", "twice the rate", "pictures"],
)
def test_cameras_stay_in_step_and_upright(second, tmp_path):
    write_video(tmp_path / "a.mp4", FRAMES)
    second(tmp_path)
    assert np.abs(seen(tmp_path) - FRAMES[:, None]).mean(axis=(2, 3, 4)).max() < 3


def cut(path, **options):
    write_video(
        path, np.random.default_rng(0).integers(256, size=(20, 64, 96, 3), dtype="u1"), **options
    )
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda take: cut(take / "left.mp4"), r"take 3/left.mp4 is cut short"),
        (
            lambda take: cut(take / "left.mp4", muxer={"movflags": "faststart"}),
            r"left.mp4 is cut short",
        ),
        (
            lambda take: ((take / "left.mp4").unlink(), cut(take / "left.mkv")),
            r"left.mkv is cut short",
        ),
        (lambda take: write_video(take / "left.mp4", FRAMES), r"right.mp4 has 6 frames .* 12"),
        (
            lambda take: write_video(take / "left.mp4", FRAMES[:6].swapaxes(1, 2)),
            "left.mp4.*another shape",
        ),
        (lambda take: (take / "left.mp4").unlink(), "take 3 has no camera 'left'"),
        (shutil.rmtree, "line 5: .* episode named 'take 3'"),
        (lambda take: (take.parent / "episodes.csv").unlink(), "has no episodes.csv"),
    ],
)
def test_a_bad_file_is_named_and_nothing_is_written(damage, cause, tmp_path):
    filmed.folder(tmp_path / "in")
    damage(tmp_path / "in/take 3")
    with pytest.raises(InputError, match=cause):
        ingested_from(tmp_path / "in", tmp_path / "data")
    assert not list(tmp_path.glob("data/*"))


def test_waiting_is_trimmed_and_the_crop_holds_the_whole_arm(tmp_path):
    wide = [
        (joint, sign, np.pad(frames, [(9, 9), (0, 0), (150, 10), (0, 0)], "edge"))
        for joint, sign, frames in drawn(30)
    ]
    dataset = ingested_from(arrays(tmp_path / "a.npz", wide), tmp_path, "--size=48")
    (crop,) = dataset.metadata.crops
    columns = np.flatnonzero(np.ptp(np.concatenate([f for *_, f in wide]), axis=0).any(axis=(0, 2)))
    assert 120 < crop.left <= columns[0] < columns[-1] < crop.right
    assert set(everything(dataset)["frame_index"]) == set(range(9, 15))


@given(
    st.integers(8, 70),
    st.integers(8, 70),
    st.sampled_from([(1, 1), (3, 1), (1, 3), (3, 3)]),
    st.integers(0, 7),
)
def test_a_view_is_the_mean_of_its_boxes(height, width, colours, corner):
    channels, kept = colours
    frame = np.random.default_rng(0).integers(256, size=(height, width, channels), dtype=np.uint8)
    crop = schema.Crop(height, width, channels, corner, corner, width, height)
    framing.apply(frame, crop, view := np.empty((16, 24, kept), np.uint8))
    rows, columns = framing.boxes(crop, (16, 24), height, width)
    planes = frame if kept == 3 else np.sum(frame * np.array(GREY_WEIGHTS), -1, keepdims=True)
    expected = (
        framing.matrix(rows, height) @ np.moveaxis(planes, 2, 0) @ framing.matrix(columns, width).T
    )
    assert np.abs(np.moveaxis(view, 2, 0) - expected).max() <= 0.501
    assert (rows[0, 0], rows[-1, 1]) == (corner, height)


def shaken(episodes):
    shifts = np.random.default_rng(0).integers(-6, 7, (len(episodes), 2))
    pairs = zip(filmed.moves(len(episodes)), shifts, strict=True)
    return [(j, s, np.array([picture(p, shift) for p in poses])) for (j, s, poses), shift in pairs]


def from_poses(change):
    return lambda episodes: [
        (joint, sign, np.array([*map(picture, change(poses))]))
        for joint, sign, poses in filmed.moves(len(episodes))
    ]


RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (list, None),
        (lambda episodes: episodes[:10], "too few episodes"),
        (lambda episodes: episodes[::2], "too few environments"),
        (lambda e: [(RANDOM.choice(filmed.JOINTS), s, f) for _, s, f in e], "do not differ"),
        (
            from_poses(
                lambda p: np.linspace(
                    *RANDOM.permutation([[-1], [1]]) * RANDOM.uniform(0.2, 1, (2, 2)), 6
                )
            ),
            "all joints move at once",
        ),
        (shaken, "Camera camera moves"),
        (lambda episodes: [(j, s, f[[0] * 6]) for j, s, f in episodes], "is frozen"),
        (from_poses(lambda poses: poses - poses[0]), "all start from one pose"),
        (from_poses(lambda poses: poses[[0, 2, 4, 5, 3, 0]]), "end where they began"),
    ],
)
def test_the_diagnosis(spoil, cause, tmp_path):
    problems = ingested_from(
        arrays(tmp_path / "a.npz", spoil(drawn(60))), tmp_path
    ).metadata.problems
    assert cause in " ".join(problems) if cause else not problems


def test_directions_are_guessed_among_objects(tmp_path):
    random, episodes = np.random.default_rng(0), drawn(120)
    for *_, frames in episodes:
        left = random.integers(80)
        frames[:, 56:63, left : left + 9] = 255
    dataset = ingested_from(arrays(tmp_path / "a.npz", episodes), tmp_path, "--crop=none")
    frames = inputs.Frames(dataset, "train", Knowledge("directions"))
    first = commands.group_ends(frames.labels["group"])[0]
    environment, true = (frames.labels[name][first] for name in ("contrast", "direction"))
    found = directions.guess(dataset, frames.sample, environment, np.where(first < 24, true, 0))
    assert np.mean(found == true) > 0.8
    assert np.mean(found == -true) < 0.03


@pytest.mark.parametrize("seed", SEEDS)
def test_guided_learns_from_recordings_and_owes_that_to_the_guessed_moves(seed, tmp_path):
    ingested_from(arrays(tmp_path / "a.npz", drawn(160)), tmp_path, "--frames=4")
    flags = ["--dataset=arm", f"--data_dir={tmp_path}", *TINY, "--method=guided", f"--seed={seed}"]
    flags += [
        "--cells=16",
        "--width=32",
        "--cell_width=32",
        "--ae1_steps=600",
        "--ae1_batch_size=48",
    ]
    flags += ["--warm_start_steps=200", "--ldr_steps=200"]
    dataset = reading.Dataset(tmp_path / "arm/1.0.0")
    poses = np.random.default_rng(0).uniform(-1, 1, (200, 2))

    def recovered(name, *more):
        estimator = crl_keras.load(trained(dataset, tmp_path / name, *flags, *more).path)
        latent = estimator.encode(np.array([[picture(pose)] for pose in poses]))
        return np.abs(np.diagonal(metrics.correlation_matrix(latent, poses[:, ::-1]))).min()

    assert recovered("on") > 0.9
    assert recovered("off", "--commanded_move_weight=0") < 0.7


@pytest.mark.parametrize(
    "name", ["franka_real", pytest.param("rlds_bridge", marks=pytest.mark.exhaustive)]
)
def test_real_recordings_train_and_are_found_not_identifiable(name, tmp_path):
    path = ROOT.parent / "shared/data" / name
    if not path.exists():
        pytest.skip(f"The public sample {name} is not beside the checkout.")
    (tmp_path / "e.csv").write_text(
        "episode,environment\n" + "".join(f"{n},task\n" for n in range(1, 10))
    )
    flag = (
        f"--episodes={tmp_path}/e.csv"
        if name == "franka_real"
        else "--environment=language_instruction"
    )
    # A model this small would fail on any data, so the cause must be the one that `ingest` found.
    problems = ingested_from(path, tmp_path, flag).metadata.problems
    assert any("too few" in problem for problem in problems)
    results = train(tmp_path / "run", tmp_path, "--dataset=arm", *TINY)
    assert results["objections"] == list(problems)
    assert all("cannot identify" in verdict["reasons"][0] for verdict in results["verdicts"])
    assert "not identifiable" in (tmp_path / "run/report.html").read_text()
