"""One clock for cameras, logs and commands, in every container."""

import json
import struct
from fractions import Fraction

import av
import filmed
import numpy as np
import pyarrow as pa
import pytest
from filmed import JOINTS, ingested_from, picture, signs, walks, write_video
from PIL import Image
from pyarrow import parquet
from rosbags import rosbag1, rosbag2, typesys

from crl_keras.errors import InputError
from crl_keras.inference import matching
from crl_keras.sources.recordings import footage, labels, layouts, recording
from crl_keras.sources.recordings.clocks import Clock
from crl_keras.sources.recordings.log import Log


def numbered(moments):
    """Frames whose grey level is their moment."""
    return np.ones((len(moments), 32, 48, 3), np.uint8) * np.uint8(moments)[:, None, None, None]


def levels(timeline):
    frames = timeline.frames(np.arange(len(timeline)))
    return np.array([[frame.mean() for frame in views] for views in frames])


@pytest.mark.parametrize("lost", [(range(5, 13), range(40, 48)), (range(3), ()), ((), range(3))])
def test_cameras_that_drop_frames_are_paired_by_time_and_the_gaps_are_known(lost, tmp_path):
    kept = [np.delete(np.arange(60), list(each)) for each in lost]
    for name, moments in zip("ab", kept, strict=True):
        write_video(tmp_path / f"{name}.mkv", numbered(4 * moments), times=100 * moments)
    timeline = recording.at(tmp_path).timeline()
    np.testing.assert_array_equal(timeline.unpaired, ~np.isin(*kept))
    assert np.ptp(levels(timeline)[timeline.paired()], axis=1).max() < 2


def test_cameras_with_as_many_frames_over_other_times_are_refused(tmp_path):
    for name, step in [("a", 100), ("b", 200)]:
        write_video(tmp_path / f"{name}.mp4", numbered(range(20)), times=step * np.arange(20))
    with pytest.raises(InputError, match=r"20 frames in 3\.80 s and .* 20 in 1\.90 s"):
        recording.at(tmp_path).timeline()


@pytest.mark.parametrize("name", [lambda n: round(17e8 + n / 20, 3), "frame_{:04}".format])
def test_pictures_go_by_the_numbers_in_their_names(name, tmp_path):
    for camera, moments in {"a": range(20), "b": np.delete(range(20), [3, 4])}.items():
        (tmp_path / camera).mkdir()
        for moment in moments:
            Image.new("L", (8, 8), int(moment)).save(tmp_path / camera / f"{name(moment)}.png")
    timeline = recording.at(tmp_path).timeline()
    assert np.flatnonzero(timeline.unpaired).tolist() == [3, 4]
    np.testing.assert_array_equal(levels(timeline)[timeline.paired()].T, [timeline.paired()] * 2)


def test_an_edit_list_hides_frames_and_a_sound_track_hides_no_cut(tmp_path):
    write_video(path := tmp_path / "a.mov", numbered(range(0, 240, 4)), options={"g": "10"})
    data = bytearray(path.read_bytes())
    media, movie = (
        struct.unpack_from(">I", data, data.rindex(b) + 16)[0] for b in (b"mdhd", b"mvhd")
    )
    edit = data.rindex(b"elst") + 12
    delay = struct.unpack_from(">Ii", data, edit)[1]
    struct.pack_into(">Ii", data, edit, 2 * movie, delay + 25 * media // 10)
    path.write_bytes(data)
    np.testing.assert_allclose(
        levels(recording.at(path).timeline())[:, 0], range(100, 180, 4), atol=2
    )

    noise = np.random.default_rng(0).integers(256, size=(40, 32, 48, 3), dtype=np.uint8)
    with av.open(str(path := tmp_path / "b.mkv"), "w") as out:
        video, sound = out.add_stream("libx264", 10), out.add_stream("aac", 8000)
        video.codec_context.height, video.codec_context.width = noise.shape[1:3]
        for index in range(50):
            if index < len(noise):
                out.mux(video.encode(av.VideoFrame.from_ndarray(noise[index], "rgb24")))
            quiet = av.AudioFrame.from_ndarray(np.zeros((1, 800), "f"), "fltp", "mono")
            quiet.sample_rate, quiet.pts, quiet.time_base = 8000, 800 * index, Fraction(1, 8000)
            out.mux(sound.encode(quiet))
        out.mux(video.encode() + sound.encode())
    assert len(recording.at(path).timeline()) == 40
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match="cut short"):
        recording.at(path).timeline()


@pytest.mark.parametrize("rotation", [0, 90])
def test_a_mirrored_video_is_read_as_a_player_shows_it(rotation, tmp_path):
    shown = picture((0.5, 0.5))
    stored = np.rot90(shown[:, ::-1], -rotation // 90)
    write_video(tmp_path / "a.mov", [stored] * 3, rotation=rotation, mirrored=True)
    (found,) = next(recording.at(tmp_path / "a.mov").timeline().frames([0]))
    assert np.abs(found - shown.astype(int)).mean() < 3


@pytest.mark.parametrize(("bits", "layout"), [(12, "gray16be"), (16, "gray16be"), (12, "rgb48be")])
def test_twelve_bits_in_sixteen_are_not_dark(bits, layout):
    shown = picture((0, 0))[..., : 3 if "rgb" in layout else 1]
    encoder = av.CodecContext.create("png", "w")
    encoder.height, encoder.width, encoder.pix_fmt = *shown.shape[:2], layout
    frame = av.VideoFrame.from_ndarray(np.squeeze(shown.astype("u2") << bits - 8), layout)
    contents = b"".join(map(bytes, encoder.encode(frame) + encoder.encode()))
    np.testing.assert_array_equal(next(footage.Pictures("a", [contents]).frames([0])), shown)


def tour(seconds):
    stops = np.random.default_rng(0).uniform(-1, 1, (2, 200))
    return np.transpose([np.interp(seconds, np.arange(-50, 150), each) for each in stops])


def matched(clock, values, motion=tour, unit=None):
    """Labels for 300 frames at ten a second, whose latent is the motion with a little noise."""
    timeline = recording.Timeline(
        [], np.zeros((1, 300)), Clock(np.arange(300) / 10, True), np.zeros(300, bool)
    )

    def measure(_, frames):
        noise = np.random.default_rng(0).normal(0, 0.03, (300, 2))[frames]
        return {"active": 3 * (motion(frames / 10) + noise), "frame": frames}

    log = labels.of(Log("log", ["a", "b"], values, clock), unit)
    found, notes = matching.matched([matching.Labelled("video", timeline, log)], measure)
    return found["true"], motion(found["frame"] / 10), " ".join(notes)


@pytest.mark.parametrize(("start", "end"), [(-7.33, 41), (4.2, 22), (-3, 27)])
def test_a_logs_offset_is_found_from_the_motion(start, end):
    seconds = np.arange(start, end, 1 / 125)
    found, true, notes = matched(Clock(5000 + seconds, True), tour(seconds))
    assert np.abs(found - true).max() < 0.04
    assert float(notes.split(" at ")[1].split()[0]) == pytest.approx(5000, abs=0.02)


@pytest.mark.parametrize("frames", [np.arange(300), np.arange(301), np.arange(5, 290, 12)])
@pytest.mark.parametrize("first", [0, 1])
def test_frames_may_be_counted_from_one(frames, first):
    found, true, notes = matched(Clock(frames + float(first)), tour(frames / 10))
    np.testing.assert_allclose(found, true, atol=1e-9)
    assert bool(notes) == bool(first)


def test_an_offset_that_the_motion_cannot_show_is_refused():
    seconds = np.arange(-10, 45, 0.02)
    for values, motion in [(tour(seconds % 5), lambda t: tour(t % 5)), (tour(seconds + 90), tour)]:
        with pytest.raises(InputError, match="--offset"):
            matched(Clock(seconds + 99, True), values, motion)


@pytest.mark.parametrize(("period", "unit"), [(360, None), (360, "degrees"), (4096, None)])
@pytest.mark.parametrize("frames", [np.arange(300), np.arange(0, 300, 11)])
def test_an_angle_that_wraps_is_unwrapped_and_a_gripper_is_not(period, unit, frames):
    def motion(seconds):
        return np.c_[tour(seconds)[:, 0], tour(seconds)[:, 1] > 0]

    values = motion(frames / 10) * [period / 6, 1000] % [period, 9999]
    found, true, notes = matched(Clock(frames * 1.0), values, motion, unit)
    assert np.diagonal(np.corrcoef(found.T, true.T), 2).min() > 0.9999
    assert notes.startswith("a wraps")


def test_commands_that_go_by_time_are_placed_by_the_motion(tmp_path):
    (targets,) = walks(1, 900)
    write_video(tmp_path / "in/a/top.mp4", [picture(pose) for pose in targets[57:757]])
    rows = (f"{n / 50 + 321},{a},{b}" for n, (a, b) in enumerate(signs(targets).repeat(5, 0)))
    (tmp_path / "in/a/commands.csv").write_text("\n".join(["time,shoulder,elbow", *rows]))
    dataset = ingested_from(tmp_path / "in", tmp_path, "--commands=velocity")
    assert float(dataset.metadata.notes[0].split(" at ")[1].split()[0]) == pytest.approx(
        326.7, abs=0.06
    )
    found = dataset.read("train", ["commands", "frame_index"])
    assert (
        np.nanmean(np.abs(10 * found["commands"] - signs(targets)[56 + found["frame_index"]])) < 0.1
    )
    assert not dataset.metadata.distances


def write_bag(kind, path, targets):
    """A camera at 10 Hz, with depth, and the joints at 50 Hz from a second earlier."""
    store = typesys.get_typestore(typesys.Stores["ROS1_NOETIC" if kind == "bag" else "ROS2_JAZZY"])
    serialise = store.serialize_ros1 if kind == "bag" else store.serialize_cdr
    messages = []

    def add(topic, seconds, name, *fields):
        stamp = store.types["builtin_interfaces/msg/Time"](*divmod(round(seconds * 1e9), 10**9))
        header = store.types["std_msgs/msg/Header"](*[0] * (kind == "bag"), stamp, "")
        name = f"sensor_msgs/msg/{name}"
        messages.append((round(seconds * 1e9), topic, name, store.types[name](header, *fields)))

    for index, pose in enumerate(targets[10:]):
        pixels = picture(pose)[..., ::-1].ravel()
        add("/top/image_raw", 8 + index / 10, "Image", 64, 96, "bgr8", 0, 288, pixels)
        add("/top/depth", 8 + index / 10, "Image", 1, 1, "16UC1", 0, 2, np.zeros(2, "u1"))
    for index in range(5 * len(targets)):
        for topic, lead in [("/joint_states", 0), ("/joint_commands", 2)]:
            pose = np.array([np.interp(index / 5 + lead, range(len(t)), t) for t in targets.T])
            add(topic, 7 + index / 50, "JointState", list(JOINTS), pose, pose[:0], pose[:0])
    plugin = rosbag2.StoragePlugin.MCAP if kind == "mcap" else rosbag2.StoragePlugin.SQLITE3
    path = path.with_suffix(".bag") if kind == "bag" else path
    with (
        rosbag1.Writer(path)
        if kind == "bag"
        else rosbag2.Writer(path, version=9, storage_plugin=plugin) as out
    ):
        kinds = {topic: name for _, topic, name, _ in messages}
        made = {topic: out.add_connection(topic, n, typestore=store) for topic, n in kinds.items()}
        for time, topic, name, message in sorted(messages, key=lambda each: each[0]):
            out.write(made[topic], time, serialise(message, name))
    return next(path.glob("*.mcap")) if kind == "mcap" else path


@pytest.mark.parametrize("kind", ["bag", "db3", "mcap"])
def test_a_bag_gives_its_images_commands_and_angles(kind, tmp_path):
    (targets,) = walks(1, 300)
    path = write_bag(kind, tmp_path / "take", targets)
    dataset = ingested_from(path, tmp_path / "data", "--commands=position", "--crop=none")
    metadata = dataset.metadata
    assert (metadata.cameras, metadata.contrasts) == (("top/image_raw",), JOINTS)
    assert abs(metadata.lag - 2) <= 1
    assert "/top/depth holds depth" in metadata.notes[0]
    np.testing.assert_array_equal(
        dataset.read("train", ["views"])["views"][0, 0], picture(targets[10])
    )
    (log,) = layouts.with_angles(path).logs("", [0], "measured")
    assert log.clock.shares_with(layouts.open_recording(path).timeline().clock)
    np.testing.assert_allclose(log.values[::5], targets)
    file = next(path.glob("*.db3")) if kind == "db3" else path
    file.write_bytes(file.read_bytes()[:5000])
    with pytest.raises(InputError, match="cut short, damaged or not a bag"):
        layouts.open_recording(path).timeline()


def edited(root, change):
    """Changes each row of a LeRobot dataset's table of episodes."""
    if (file := root / "meta/episodes.jsonl").exists():
        rows = [change(json.loads(line)) for line in file.read_text().splitlines()]
        return file.write_text("\n".join(map(json.dumps, rows)))
    (file,) = root.glob("meta/episodes/*/*")
    parquet.write_table(
        pa.Table.from_pylist([*map(change, parquet.read_table(file).to_pylist())]), file
    )


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_lerobots_known_faults_give_the_clean_dataset_or_their_cause(version, tmp_path):
    filmed.lerobot(root := tmp_path / "in", version)

    def ingested():
        dataset = ingested_from(root, tmp_path, "--environment=task")
        return dataset.metadata.environments, dataset.read("validation", ["views"])["views"]

    clean, video = ingested(), sorted(root.rglob("*.mp4"))[-1]
    edited(
        root,
        lambda row: {n: 0 if n == "data/file_index" else v for n, v in row.items() if n != "tasks"},
    )
    if version == "v2.1":
        *_, (_, _, poses) = filmed.moves(4)
        write_video(video, [*map(picture, poses), *numbered(range(9)).repeat(2, 1).repeat(2, 2)])
    assert ingested()[0] == clean[0]
    assert np.abs(ingested()[1] - clean[1].astype(int)).mean() < 3
    if version == "v3.0":
        edited(
            root, lambda row: {n: v + 9 if n.endswith("_timestamp") else v for n, v in row.items()}
        )
        with pytest.raises(InputError, match="wrong, as they can be after a merge"):
            ingested()
    min(root.rglob("*.mp4")).write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0")
    with pytest.raises(InputError, match="git lfs pull"):
        ingested()


def test_arrays_are_used_or_named_and_cameras_are_named_once(tmp_path):
    episode = np.repeat(np.arange(4), 5)
    joints = np.array(["épaule".encode(), b"coude"])[episode % 2]
    images = np.array([[picture((a, 0))] * 2 for a in np.linspace(-1, 1, 20)])
    np.savez(
        path := tmp_path / "a.npz",
        images=images,
        episode=episode[:, None],
        environment=joints,
        q=images,
    )
    metadata = ingested_from(path, tmp_path).metadata
    assert (metadata.design.name, metadata.environments) == ("video", ("coude", "épaule"))
    assert "`q`" in metadata.notes[0]
    assert list(layouts.open_recording(path).select(["front", "side"]).cameras) == ["front", "side"]
    with pytest.raises(InputError, match="named twice"):
        ingested_from(path, tmp_path, "--cameras=camera_0,camera_0")
